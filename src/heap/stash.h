/* stash.h - the large blocks that one thread has freed, kept to spare it the pool's lock.
 *
 * To the pool they are still taken, and their state words say that they are free. */
#ifndef PIN_STASH_H
#define PIN_STASH_H

#include "heap/extent.h"

#define PIN_STASHED_MOST (4 * PIN_MIB)
enum { PIN_STASH_PLACES = 48 };

struct pin_stash {
	int16_t granules[PIN_STASH_PLACES]; /* 0 where a place is empty */
	struct pin_extent *extents[PIN_STASH_PLACES];
	uint64_t used; /* a bit for each place */
	size_t bytes;
	unsigned int hand; /* the place that was last emptied to make room */
};

/* The best fit that is at most a quarter too large, or NULL. */
struct pin_extent *pin_stash_take(struct pin_stash *stash, size_t size);

/* These give the pool what has to make room, and everything. */
void pin_stash_put(struct pin_stash *stash, struct pin_extent *extent);
void pin_stash_empty(struct pin_stash *stash);

#endif
