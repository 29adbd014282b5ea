/* obtain.h - make a region: budget, map, place, pin, register, or roll it all back. */
#ifndef PIN_OBTAIN_H
#define PIN_OBTAIN_H

#include "region/region.h"

struct pin_region_order {
	const struct pin_placement *placement; /* must outlive the region */
	size_t size;                           /* to pin now */
	size_t alignment;
	size_t reserve; /* if larger than `size`: room for mlock to advance into */

	/* For a kind that is locked when touched. */
	bool stay_unlocked;
	bool is_dense; /* nearly every page will be touched, so huge ones waste nothing */

	size_t record_size; /* of the record that begins with the region */
};

/* Calls drivers, if the placement's kind is pinned when made. */
struct pin_region *pin_region_obtain(const struct pin_region_order *order, struct pin_error *error);

/* Where a mapping of that size had best begin. */
size_t pin_alignment_for(size_t size);

/* How a region would be pinned if `wanted` were asked for.  Call after starting the targets. */
pin_method_t pin_effective_method(pin_method_t wanted);

#endif
