/* loops.h - the timed loops, compiled once for each heap.
 *
 * The including file defines the three functions declared first, and puts
 * HEAP_LOOPS in its struct heap. */
#ifndef PIN_WORKLOADS_LOOPS_H
#define PIN_WORKLOADS_LOOPS_H

#include "tool/workloads/harness.h"
#include "tool/workloads/heap.h"
#include "tool/workloads/stamps.h"

#define IN_LOOP static inline __attribute__((always_inline))

IN_LOOP void *heap_alloc(size_t size);
IN_LOOP void heap_free(void *block);
static const char *heap_error(void);

IN_LOOP void *alloc_block(size_t size, bool touches)
{
	char *block = heap_alloc(size);

	if (__builtin_expect(!block, 0))
		give_up("%s", heap_error());
	if (touches)
		*block = 1;
	STAMP(block, size);
	/* The block escapes, or the compiler would drop a malloc with its free. */
	__asm__ volatile("" : : "r"(block) : "memory");
	return block;
}

IN_LOOP void *alloc_and_touch(size_t size)
{
	return alloc_block(size, true);
}

IN_LOOP void check_and_free(void *block)
{
	CHECK_STAMP(block);
	heap_free(block);
}

static void pair_loop(size_t size, size_t count)
{
	for (size_t i = 0; i < count; i++)
		check_and_free(alloc_and_touch(size));
}

static void burst_loop(void **blocks, size_t size, size_t count)
{
	for (size_t i = 0; i < count; i++)
		blocks[i] = alloc_and_touch(size);
	for (size_t i = 0; i < count / 2; i++)
		check_and_free(blocks[i]);
	for (size_t i = count; i > count / 2; i--)
		check_and_free(blocks[i - 1]);
}

static void fill_loop(void **blocks, const struct step *steps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		blocks[i] = alloc_and_touch(steps[i].size);
}

IN_LOOP void replace(void **blocks, const struct step *steps, size_t count, bool touches)
{
	for (size_t i = 0; i < count; i++) {
		struct step step = steps[i];

		check_and_free(blocks[step.slot]);
		blocks[step.slot] = alloc_block(step.size, touches);
	}
}

static void replace_loop(void **blocks, const struct step *steps, size_t count)
{
	replace(blocks, steps, count, true);
}

static void replace_untouched_loop(void **blocks, const struct step *steps, size_t count)
{
	replace(blocks, steps, count, false);
}

static void drain_loop(void *const *blocks, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		(void)*(volatile char *)blocks[i];
		check_and_free(blocks[i]);
	}
}

#define HEAP_LOOPS                                                                          \
	.pair = pair_loop, .burst = burst_loop, .fill = fill_loop, .replace = replace_loop, \
	.replace_untouched = replace_untouched_loop, .drain = drain_loop

#endif
