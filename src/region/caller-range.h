/* caller-range.h - memory that no pool has, pinned in place: by pin_register, or in an outline. */
#ifndef PIN_CALLER_RANGE_H
#define PIN_CALLER_RANGE_H

#include "region/region.h"

/* A range that pinalloc manages, whether or not it is pinned.  Its maker pins it in pieces, which
 * pin_unregister does not know. */
struct pin_outline;

struct pin_range_order {
	char *start;
	size_t size;
	bool is_pinned; /* it lies in a pinned block, and is only noted */

	/* For a piece, whose maker has brought the pages in. */
	const struct pin_outline *outline;
	const struct pin_placement *placement;
};

/* These call drivers.  A size of 0 means the latest range that begins there. */
bool pin_caller_range_add(const struct pin_range_order *order, struct pin_error *error);
bool pin_caller_range_remove(char *start, size_t size, struct pin_error *error);

/* The size of the range that would be removed, or 0. */
size_t pin_caller_range_size(const char *start, size_t size);

struct pin_outline_order {
	char *start;
	size_t size;
	size_t mapped;
	bool is_to_pin;  /* by its maker, so pin_register must keep out of the way */
	bool omits_fork; /* the mapping has that advice */
};

/* The outline takes the mapping over.  Removing it unpins its pieces, and unmaps it as soon as no
 * driver has any of its pages. */
struct pin_outline *pin_outline_add(const struct pin_outline_order *order, struct pin_error *error);
void pin_outline_remove(struct pin_outline *outline);

/* Outlines count. */
bool pin_caller_ranges_exist(void);
bool pin_caller_ranges_overlap(const void *start, size_t size) PIN_REQUIRES(pin_regions_lock);

/* The region, and the outline, that covers an address; or NULL. */
const struct pin_region *pin_caller_range_at(const void *address) PIN_REQUIRES(pin_regions_lock);
const struct pin_span *pin_outline_at(const void *address) PIN_REQUIRES(pin_regions_lock);

void pin_caller_ranges_fork(enum pin_fork_phase phase);

#endif
