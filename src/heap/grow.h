/* grow.h - what happens when a pool has no room. */
#ifndef PIN_GROW_H
#define PIN_GROW_H

#include "heap/area.h"

/* A pool this small locks only the pages that its blocks occupy. */
#define PIN_YOUNG_POOL (64 * PIN_KIB)

static inline bool pin_pool_is_young(const struct pin_pool *pool)
{
	return pin_load(&pool->bytes) < PIN_YOUNG_POOL;
}

/* No lock may be held.  Calls drivers if the pool is a pinned one. */
struct pin_extent *pin_pool_grow(struct pin_pool *pool, struct pin_want *want,
				 struct pin_error *error);
bool pin_pool_reserve(struct pin_pool *pool, size_t size, size_t alignment,
		      struct pin_error *error);

#endif
