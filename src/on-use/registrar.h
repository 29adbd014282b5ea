/* registrar.h - the plugin through which the core registers our blocks. */
#ifndef PIN_ON_USE_REGISTRAR_H
#define PIN_ON_USE_REGISTRAR_H

#include "on-use/driver.h"

/* Registers it in the current context, if that is safe and gains. */
void register_here(struct pin_region *region);

/* For a call in which the driver may wait for the device anyway.  These end one registration for
 * good, and all those of a context, or with NULL of every context. */
void end_registration(struct pin_region *region);
void end_registrations(CUcontext context, bool spares_those_left_alone);

/* Why no device has been worth it, or NULL. */
const char *why_no_gain(void);

#endif
