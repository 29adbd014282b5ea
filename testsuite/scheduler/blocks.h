/* blocks.h - get and give back blocks, and check all that can be checked of each.
 *
 * A block must overlap no other, lie in mapped memory, be pinned if it is pin_alloc's, and keep its
 * contents.  The race detector sees its stamps, so the allocator must also order a block's next
 * user after its last. */
#ifndef TEST_SCHEDULER_BLOCKS_H
#define TEST_SCHEDULER_BLOCKS_H

#include "base/compiler.h"

#include <pinalloc.h>

enum source { FROM_PIN_ALLOC, FROM_MALLOC, FROM_PIN_REGISTER };

struct block {
	char *base; /* NULL if there is none */
	size_t size;
	enum source source;
	pin_allocator_t *allocator;
	uint64_t stamp; /* in its first and its last word */
};

/* The size is a multiple of 16.  A request that is refused gives no block, and fails the run
 * unless a limit or a failing plugin can be the cause. */
struct block get_block(enum source source, size_t size, pin_allocator_t *allocator);
void resize_block(struct block *block, size_t size);

/* Does nothing without a block, and leaves none. */
void put_block(struct block *block);

/* For a block that goes in another way.  The first is its user's last look at it, and from the
 * second on its addresses may be handed out again. */
void check_stamps(const struct block *block);
void disown_block(struct block *block);

#endif
