/* bursts.c - allocate more than any cache holds, and free it all again. */
#include "heap/cache.h"
#include "heap/pool.h"
#include "steps.h"

enum { LEAST_DEPTH = 200, USUAL_MOST_DEPTH = 500, LARGE_DEPTH = 300 };

/* Only small blocks have stacks that grow to thousands of slots. */
#define DEEPEST_UP_TO ((size_t)256)

/* What a thread's stash holds, and more than that. */
#define STASH_BYTES (16 * MIB)
#define LARGE_BURST_BYTES (20 * MIB)

/* Enough live memory to earn every member a full stash. */
#define VAST_BYTES (64 * MIB)

static struct batch batches[CREW_SIZE];

/* Threads want each other's slabs only if they use the same class at the same time. */
static size_t size_in_turn(void)
{
	static atomic_uint bursts_begun;
	unsigned int burst = atomic_fetch_add_explicit(&bursts_begun, 1, memory_order_relaxed);

	return pin_class_size(burst / CREW_SIZE % PIN_CLASS_COUNT);
}

/* The second rise takes blocks from slabs that are partly free. */
bool small_burst(struct member *member)
{
	struct batch *batch = &batches[member->index];
	size_t size = size_in_turn();
	size_t most = size <= DEEPEST_UP_TO ? BATCH_MOST : USUAL_MOST_DEPTH;
	size_t depth = LEAST_DEPTH + roll(member, most - LEAST_DEPTH + 1);

	batch_add_many(batch, member, size, depth);
	batch_reorder(batch, member);
	batch_shrink(batch, roll(member, depth));
	batch_add_many(batch, member, size, depth - batch->count);
	batch_shrink(batch, 0);
	return true;
}

static void add_large_blocks(struct batch *batch, struct member *member, size_t largest)
{
	size_t bytes = 0;

	for (size_t i = 0; i < batch->count; i++)
		bytes += batch->blocks[i].size;
	while (batch->count < LARGE_DEPTH && bytes < LARGE_BURST_BYTES) {
		size_t size = any_large_size(member, largest);

		if (!batch_add(batch, member, size))
			return;
		bytes += size;
	}
}

/* Hundreds of blocks fill the places of a stash, and a few big ones its bytes.  The biggest are too
 * large to be stashed. */
bool large_burst(struct member *member)
{
	static const size_t limits[] = { 48 * KIB, 128 * KIB, 2 * MIB, 6 * MIB };
	struct batch *batch = &batches[member->index];
	size_t largest = limits[roll(member, COUNT_OF(limits))];

	add_large_blocks(batch, member, largest);
	batch_reorder(batch, member);
	batch_shrink(batch, batch->count / 2);
	add_large_blocks(batch, member, largest);
	batch_shrink(batch, 0);
	return true;
}

/* A stash opens when its thread meets another at the pool's lock.  With few cores that is too rare
 * for all of them to be open at once, so act as if it had happened. */
static void open_stash(void)
{
	crew_checkpoint();
	pin_cache_open_stash(pin_pool_at(PIN_POOL_FIRST));
}

bool fill_stashes(struct member *member)
{
	struct batch *batch = &batches[member->index];

	/* A thread has no cache before its first small request. */
	batch_add(batch, member, PIN_LEAST_ALIGNMENT);
	if (member->index == 0)
		batch_add(batch, member, VAST_BYTES);
	size_t kept = batch->count;

	for (int round = 0; round < (has_sanitizer() ? 5 : 100); round++) {
		batch_add_many(batch, member, 2 * MIB, STASH_BYTES / (2 * MIB));
		open_stash();
		batch_shrink(batch, kept);
	}
	batch_shrink(batch, 0);
	return true;
}

static int has_ended(void *unused)
{
	(void)unused;
	return 1;
}

bool held_burst(struct member *member)
{
	struct batch *batch = &batches[member->index];

	batch_add_many(batch, member, any_class_size(member), LEAST_DEPTH);
	batch_add(batch, member, any_large_size(member, MIB));
	for (size_t i = 0; i < batch->count; i++)
		assert_ok(pin_hold(batch->blocks[i].words, has_ended, NULL));
	batch_shrink(batch, 0);
	return true;
}
