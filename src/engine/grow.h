/* grow.h - what happens when a pool has no room.  No lock may be held. */
#ifndef PIN_GROW_H
#define PIN_GROW_H

#include "engine/policy.h"

/* These call drivers if the pool's policy allows it.  The first returns a live block. */
void *pin_pool_grow(struct pin_pool *pool, struct pin_want *want, struct pin_error *error);
bool pin_pool_reserve(struct pin_pool *pool, size_t size, size_t alignment,
		      struct pin_error *error);

/* The steps, for a policy's `at_limit`. */

/* Takes back all unused memory and calls the next.  If that fails, does both again in a shortage.
 */
void *pin_pool_reclaim_and_retry(struct pin_pool *pool, struct pin_want *want,
				 struct pin_error *error);

/* Searches every area, whatever its size, and then pins as little as will serve. */
void *pin_pool_try_least(struct pin_pool *pool, struct pin_want *want, struct pin_error *error);

struct pin_pool_figures pin_pool_figures_for(struct pin_pool *pool, const struct pin_want *want);

/* One try to grow by that plan: into a hole, through the open area, or with a new region. */
void *pin_pool_pin_more(struct pin_pool *pool, struct pin_want *want, struct pin_growth growth,
			bool stay_unlocked, struct pin_error *error);

#endif
