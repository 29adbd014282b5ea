/* stash.h - the large blocks that one thread has freed, kept to spare it the pool's lock.
 *
 * To the pool they are still taken, and their state words say that they are free.
 *
 * A stash keeps no more bytes than its quota, which the pool grants.  So the pool knows that at
 * least its taken bytes less all quotas are in use, and can keep the stashes in proportion to that,
 * although it does not see blocks enter and leave them. */
#ifndef PIN_STASH_H
#define PIN_STASH_H

#include "heap/extent.h"

#define PIN_STASHED_MOST (4 * PIN_MIB)
enum { PIN_STASH_PLACES = 48 };

struct pin_stash {
	uint16_t keys[PIN_STASH_PLACES]; /* see key_of(); 0 where a place is empty */
	struct pin_extent *extents[PIN_STASH_PLACES];
	uint64_t used; /* a bit for each place */
	size_t bytes;
	size_t quota;
	unsigned int hand; /* the place that was last emptied to make room */
};

/* The best fit that is at most a quarter too large, or NULL. */
struct pin_extent *pin_stash_take(struct pin_stash *stash, size_t size);

/* Gives the pool what has to make room.  Returns false if the quota is too small for the extent. */
bool pin_stash_put(struct pin_stash *stash, struct pin_extent *extent);

/* Gives the pool every block, and the quota. */
void pin_stash_empty(struct pin_stash *stash, struct pin_pool *pool);

#endif
