/* model.h - random operations on the heap, held against a simple model of it. */
#ifndef TEST_MODEL_H
#define TEST_MODEL_H

#include <stddef.h>
#include <stdint.h>

struct model_options {
	uint64_t seed;
	int steps;
	size_t max_size; /* of one block */
	size_t max_live; /* bytes in live and held blocks together */

	/* An outside judge, or NULL.  It sees the usable bytes of each new or resized block, and of
	 * every live or held block after a trim.  It fails the test itself. */
	void (*check_block)(const void *block, size_t size);
};

/* Allocates, resizes, holds, frees, reserves, trims, and makes and destroys allocators.  Fails
 * the test if a request fails, blocks overlap, contents change or a block leaves its region.
 * Frees all that it allocated, without trimming.  Several threads may run it at once. */
void run_model(const struct model_options *options);

#endif
