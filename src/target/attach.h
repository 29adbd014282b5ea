/* attach.h - add and remove the plugins that the program brings. */
#ifndef PIN_ATTACH_H
#define PIN_ATTACH_H

#include "target/target.h"

bool pin_targets_attach(const struct pin_plugin *descriptor, void *user_data,
			struct pin_error *error);

/* `drain` ends every use of the target.  If it fails, the target stays. */
bool pin_targets_detach(const char *name,
			bool (*drain)(const struct pin_target *, struct pin_error *),
			struct pin_error *error);

#endif
