/* release.h - take discarded regions back from the targets. */
#ifndef PIN_RELEASE_H
#define PIN_RELEASE_H

#include <stdint.h>

/* Calls drivers.  Waits until the deadline for regions that other threads are releasing. */
void pin_regions_release_discarded(uint64_t deadline);

#endif
