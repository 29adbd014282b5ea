/* resident.h - the static library's way to outlast dlclose. */
#ifndef PIN_RESIDENT_H
#define PIN_RESIDENT_H

#include "base/compiler.h"

void pin_stay_resident(void);

#endif
