/* heap.h - an allocator as the workloads see it.
 *
 * Each entry runs a whole batch, so that the allocator itself is always called
 * directly.  loops.h supplies the batches. */
#ifndef PIN_WORKLOADS_HEAP_H
#define PIN_WORKLOADS_HEAP_H

#include <stddef.h>
#include <stdint.h>

/* One operation, drawn before the clock starts. */
struct step {
	uint32_t slot;
	uint32_t size;
};

struct heap {
	const char *name;
	/* Optional: runs once, before anything is timed. */
	void (*prepare)(void);
	/* Allocates a block and frees it, count times. */
	void (*pair)(size_t size, size_t count);
	/* Allocates count blocks, then frees half in that order and half in reverse. */
	void (*burst)(void **blocks, size_t size, size_t count);
	/* Allocates blocks[i] with the size of steps[i]. */
	void (*fill)(void **blocks, const struct step *steps, size_t count);
	/* Frees the block in each step's slot and allocates another there. */
	void (*replace)(void **blocks, const struct step *steps, size_t count);
	/* The same, without writing to the new blocks. */
	void (*replace_untouched)(void **blocks, const struct step *steps, size_t count);
	/* Reads and frees each block. */
	void (*drain)(void *const *blocks, size_t count);
	/* Optional: counts the addresses that are pinned. */
	size_t (*count_pinned)(void *const *addresses, size_t count);
};

extern const struct heap pin_heap;
extern const struct heap malloc_heap;

#endif
