/* caller-range.h - the caller's own memory, pinned in place by pin_register. */
#ifndef PIN_CALLER_RANGE_H
#define PIN_CALLER_RANGE_H

#include "region/region.h"

/* With `is_pinned`, the range lies in a pinned block, and is only noted.  These call drivers. */
bool pin_caller_range_add(char *start, size_t size, bool is_pinned, struct pin_error *error);
bool pin_caller_range_remove(char *start, size_t size, struct pin_error *error);

bool pin_caller_ranges_exist(void);

/* The second gives the region that covers an address, or NULL. */
bool pin_caller_ranges_overlap(const void *start, size_t size) PIN_REQUIRES(pin_regions_lock);
const struct pin_region *pin_caller_range_at(const void *address) PIN_REQUIRES(pin_regions_lock);

void pin_caller_ranges_fork(enum pin_fork_phase phase);

#endif
