/* ranges.h - an index of address ranges, which may overlap.  A zeroed one is empty.
 *
 * Every operation takes logarithmic time, and a search also a step for each range that it
 * rejects.  The caller provides the nodes and the locking. */
#ifndef PIN_RANGES_H
#define PIN_RANGES_H

#include "base/compiler.h"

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

/* Offers each range that overlaps the given one, and returns the first that is accepted, which
 * without a test is any.  The highest start comes first, and of equal ones the latest. */
typedef bool pin_span_test(struct pin_span *span, const void *arg);
struct pin_span *pin_ranges_overlapping(const struct pin_ranges *ranges, const void *start,
					size_t size, pin_span_test *accepts, const void *arg);

#endif
