/* pool.h - the areas of one placement, shared by all allocators that ask for it. */
#ifndef PIN_POOL_H
#define PIN_POOL_H

#include "base/wait.h"
#include "heap/class.h"
#include "heap/extent.h"

/* What the threads share of one size class. */
struct pin_central {
	_Alignas(PIN_CACHE_LINE) struct pin_lock lock;
	uint32_t stacked;        /* under lock */
	struct pin_slot *stack;  /* under lock; batches on their way between threads */
	struct pin_list partial; /* under lock; slabs that have free blocks */
	size_t blocks_out;       /* under lock; of their slabs */
	_Atomic size_t slab_bytes;
};

/* Pools are never freed.  What is not constant is written under the lock. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): constants keep off the lock's line */
struct pin_pool {
	struct pin_placement placement;
	uint8_t index;
	bool has_whole_blocks;  /* each block is an area, with stripes or a registration of its own
				 */
	bool is_checked;        /* see checker.h */
	atomic_bool is_cramped; /* a limit leaves no room for a page to each class */

	_Alignas(PIN_CACHE_LINE) struct pin_lock lock;
	size_t taken;              /* bytes of extents in use */
	size_t peak_taken;         /* since memory was last given back */
	_Atomic size_t blocks;     /* what a search would visit */
	_Atomic size_t idle_bytes; /* in areas that are empty and not reserved */
	_Atomic size_t bytes;      /* ready in areas that are not retired */
	struct pin_list areas;
	struct pin_area *open; /* the area that mlock is advancing through */

	/* By the logarithm of the size. */
	size_t taken_by_order[PIN_ADDRESS_BITS];
	struct pin_queue idle_by_order[PIN_ADDRESS_BITS];

	struct pin_extents extents;
	struct pin_central centrals[PIN_CLASS_COUNT];

	/* The engine's. */
	struct pin_turn growth;
	_Atomic uint64_t next_overtaking;
	_Atomic uint32_t flushes_since_growth;
};

/* Finds or makes the pool of a placement. */
struct pin_pool *pin_pool_for(const struct pin_placement *placement, struct pin_error *error);

/* NULL if there is none.  pin_pool_after(NULL) is the first. */
struct pin_pool *pin_pool_at(unsigned int index);
struct pin_pool *pin_pool_after(const struct pin_pool *pool);

#define pin_for_each_pool(pool) \
	for (struct pin_pool * (pool) = pin_pool_after(NULL); (pool); (pool) = pin_pool_after(pool))

void pin_pools_fork(enum pin_fork_phase phase);

#endif
