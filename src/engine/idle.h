/* idle.h - decide when idle regions go back: past a cap, after a while, or to make way.
 *
 * None of it calls a driver.  A region that one has is left to the helper.  No lock may be held. */
#ifndef PIN_IDLE_H
#define PIN_IDLE_H

#include "heap/area.h"

/* PINALLOC_CACHE_MAX, or its default; and the idle bytes that it is a cap on. */
size_t pin_idle_cap(void);
size_t pin_idle_bytes(void);

/* When the next region is due to decay, or PIN_FOREVER. */
extern _Atomic uint64_t pin_next_decay;

/* For memory that has been out of use since that time. */
void pin_idle_expect_decay(uint64_t idle_since);

void pin_idle_review(void);

/* Follows every call into the heap that may have emptied an area.  Leaves errno alone. */
static inline void pin_idle_review_if_needed(void)
{
	if (pin_area_emptied_at)
		pin_idle_review();
}

/* For after a new slab: see pin_caches_endanger_cap(). */
void pin_idle_keep_slabs_to_cap(void);

/* These give up idle areas: the smallest of a pool until it has at most `keep` bytes; those that
 * have been idle for too long; and all, with the free pages of the others. */
void pin_idle_make_way(struct pin_pool *pool, size_t keep);
void pin_idle_decay(void);
void pin_idle_trim(bool ends_reservations);

#endif
