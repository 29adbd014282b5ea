/* grow.h - what happens when a pool has no room.  No lock may be held. */
#ifndef PIN_GROW_H
#define PIN_GROW_H

#include "heap/pool.h"

/* These call drivers if the pool's policy allows it.  The first returns a live block. */
void *pin_pool_grow(struct pin_pool *pool, struct pin_want *want, struct pin_error *error);
bool pin_pool_reserve(struct pin_pool *pool, size_t size, size_t alignment,
		      struct pin_error *error);

#endif
