/* register.h - pin a range in place. */
#ifndef PIN_REGISTER_H
#define PIN_REGISTER_H

#include "region/caller-range.h"

/* Before it fails at a limit, it takes back the heap's unused memory, and waits for held blocks.
 * The targets have started. */
bool pin_register_range(struct pin_range_order *order, struct pin_error *error);

#endif
