/* holes.h - unlock the free pages between live blocks, and lock them again when they are needed.
 *
 * One block keeps its whole region.  Where only mlock has that region, the free pages around the
 * block need not count against any limit.  They become a hole: an extent that is still mapped, but
 * is not locked, not in memory, and not in the address map. */
#ifndef PIN_HOLES_H
#define PIN_HOLES_H

#include "heap/pool.h"

/* Gives back the pages of an area's free extents as far as its region allows.  Returns the bytes
 * that have become holes. */
size_t pin_holes_make(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock);

/* Locks enough of a hole for the request, or up to `step` bytes, and returns the free extent that
 * has them.  Sets no error code if no hole is large enough. */
struct pin_extent *pin_holes_fill(struct pin_pool *pool, const struct pin_want *want, size_t step,
				  struct pin_error *error) PIN_REQUIRES(pin_any_pool_lock);

/* For an area that is being retired: its holes are not filled again. */
void pin_holes_withdraw(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock);

/* For an empty area that is about to be given up: makes one free extent of it. */
void pin_holes_merge(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock);

#endif
