/* obtain.h - make a region: budget, map, place, pin, register, or roll it all back. */
#ifndef PIN_OBTAIN_H
#define PIN_OBTAIN_H

#include "region/region.h"

struct pin_region_order {
	const struct pin_placement *placement; /* must outlive the region */
	size_t size;                           /* to pin now */
	size_t alignment;
	size_t reserve;     /* if larger than `size`: room for mlock to advance into */
	bool stay_unlocked; /* for malloc, past the memlock limit */
	size_t record_size; /* of the record that begins with the region */
};

/* Calls drivers, unless the placement is malloc's or pageable. */
struct pin_region *pin_region_obtain(const struct pin_region_order *order, struct pin_error *error);

/* Where a mapping of that size had best begin. */
size_t pin_alignment_for(size_t size);

/* Gives later regions a lead, for a target that needs one and has yet to join.  Safe anywhere. */
void pin_regions_expect_lead(void);

/* How a region would be pinned if `wanted` were asked for.  Call after starting the targets. */
pin_method_t pin_effective_method(pin_method_t wanted);

#endif
