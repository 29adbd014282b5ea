/* modules.h - what the program's modules take from the driver by linking. */
#ifndef PIN_ON_USE_MODULES_H
#define PIN_ON_USE_MODULES_H

#include <stdbool.h>

/* Reads the relocations of the modules that are new since the last call.  Stands down for a
 * function that we do not know, and clears a weak reference that only we have satisfied. */
void survey_modules(void);

bool is_in_executable(const void *address);

#endif
