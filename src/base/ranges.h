/* ranges.h - an index of address ranges, which may overlap.  A zeroed one is empty.
 *
 * Every operation takes logarithmic time.  The caller provides the nodes and the locking. */
#ifndef PIN_RANGES_H
#define PIN_RANGES_H

#include "base/list.h"

struct pin_span {
	uintptr_t start;
	uintptr_t end;
	uintptr_t reach; /* the highest end in its subtree */
	uint64_t serial; /* orders those with one start, and gives the priority */
	struct pin_span *children[2];
};

struct pin_ranges {
	struct pin_span *root;
	uint64_t last_serial;
};

void pin_ranges_add(struct pin_ranges *ranges, struct pin_span *span, const void *start,
		    size_t size);
void pin_ranges_remove(struct pin_ranges *ranges, struct pin_span *span);

/* The first range after `last` that overlaps the given one.  The highest start comes first, and of
 * equal ones the latest. */
struct pin_span *pin_ranges_next(const struct pin_ranges *ranges, const void *start, size_t size,
				 const struct pin_span *last);

/* For a type with a member `span`.  The body must not remove `item` and go on. */
#define pin_for_each_overlap(type, item, ranges, start, size)                                    \
	for (__typeof__(type) *(item) = NULL;                                                    \
	     ((item) = pin_list_entry(                                                           \
		      pin_ranges_next(ranges, start, size, (item) ? &(item)->span : NULL), type, \
		      span));)

#endif
