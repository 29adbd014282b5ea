/* request.h - allocate and free blocks of any size: the ways that leave the thread cache. */
#ifndef PIN_REQUEST_H
#define PIN_REQUEST_H

#include "heap/block.h"

struct pin_request {
	struct pin_pool *pool;
	size_t size;
	size_t alignment; /* a power of two */
	size_t slack;     /* where each block is an area: how much larger that may be */
	uint16_t owner;
	bool is_lenient;    /* a failure only means a pageable block */
	bool may_not_enrol; /* the thread cannot have pthread_setspecific called just now */
	bool is_zero;       /* the answer: whether the block is known to be */
};

/* These leave errno alone.  The second never calls a driver or waits for a hold. */
void *pin_block_alloc(struct pin_request *request, struct pin_error *error);
void pin_block_free(const struct pin_block *block);

/* Whether a block had better move than shrink to `size` where it is. */
bool pin_block_should_move(const struct pin_block *block, size_t size);

/* Whether this thread's lenient requests have lately been refused so often that this one fails
 * untried.  pin_block_alloc() asks too. */
bool pin_is_hopeless(const struct pin_pool *pool, size_t size, struct pin_error *error);

#endif
