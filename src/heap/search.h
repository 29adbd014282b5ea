/* search.h - find blocks that the address map does not lead to. */
#ifndef PIN_SEARCH_H
#define PIN_SEARCH_H

#include "heap/pool.h"

/* NULL past the end of the area. */
struct pin_extent *pin_extent_containing(const struct pin_area *area, const char *address)
	PIN_REQUIRES(pin_any_pool_lock);

/* Passes every live block of an owner in a pool to `release`, with no lock held. */
void pin_blocks_release_owned(struct pin_pool *pool, uint16_t owner, void (*release)(void *));

#endif
