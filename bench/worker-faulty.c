/* worker-faulty.c - heaps whose blocks overlap, to show that the stamps notice. */
#include "worker.h"

#include "tool/workloads/loops.h"

enum { ARENA_BYTES = 64 << 20, SOUND_BLOCKS = 1000, OVERLAP = 4 };

static char *arena;
static size_t used;
static size_t blocks_served;
static size_t last_size;
static bool repeats_block;

/* It makes one mistake, with a block that follows one which is still live. */
IN_LOOP void *heap_alloc(size_t size)
{
	if (blocks_served++ == SOUND_BLOCKS)
		used -= repeats_block ? last_size : OVERLAP;
	if (used + size > ARENA_BYTES)
		return NULL;
	last_size = size;
	used += size;
	return arena + used - size;
}

IN_LOOP void heap_free(void *block)
{
	(void)block;
}

static const char *heap_error(void)
{
	return "the arena is used up";
}

static void prepare_overlap(void)
{
	arena = map_table(1, ARENA_BYTES);
}

static void prepare_repeat(void)
{
	prepare_overlap();
	repeats_block = true;
}

static const struct heap overlap_heap = { .name = "overlap",
					  .prepare = prepare_overlap,
					  HEAP_LOOPS };
static const struct heap repeat_heap = { .name = "repeat", .prepare = prepare_repeat, HEAP_LOOPS };

const struct heap *const worker_heaps[] = { &overlap_heap, &repeat_heap, NULL };
