/* batch.h - blocks that are stamped when they are allocated, and checked when they are freed. */
#ifndef TEST_STRESS_BATCH_H
#define TEST_STRESS_BATCH_H

#include "crew.h"

/* More than the largest stack of a thread's cache holds. */
enum { BATCH_MOST = 2500 };

struct batch {
	size_t count;
	struct stamped_block {
		uint64_t *words;
		size_t size;
		uint64_t stamp; /* no other block has had it */
	} blocks[BATCH_MOST];
};

/* From now on, blocks come from the heap that the malloc replacement uses. */
void batch_use_mallocs_heap(void);

/* Adds a block whose size is a multiple of 16.  A refusal fails the test, unless the member
 * expects refusals; then it gives false. */
bool batch_add(struct batch *batch, struct member *member, size_t size);

/* Adds `count` blocks of one size, or as many as come before a refusal. */
void batch_add_many(struct batch *batch, struct member *member, size_t size, size_t count);

/* Puts the blocks in the order of allocation, its reverse, or a random one. */
void batch_reorder(struct batch *batch, struct member *member);

/* Frees blocks from the end, until at most `kept` are left. */
void batch_shrink(struct batch *batch, size_t kept);

#endif
