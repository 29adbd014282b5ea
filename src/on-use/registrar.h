/* registrar.h - the plugin through which the core registers our blocks. */
#ifndef PIN_ON_USE_REGISTRAR_H
#define PIN_ON_USE_REGISTRAR_H

#include "on-use/driver.h"

/* Registers it in the current context, if that is safe and gains. */
void register_here(struct pin_region *region);

/* Why no device has been worth it, or NULL. */
const char *why_no_gain(void);

#endif
