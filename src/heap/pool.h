/* pool.h - the areas of one placement, shared by all allocators that ask for it. */
#ifndef PIN_POOL_H
#define PIN_POOL_H

#include "base/wait.h"
#include "heap/class.h"
#include "heap/extent.h"

/* The lock of the central that a record belongs to; see PIN_KNOWN_AS. */
extern struct pin_lock pin_any_central_lock;
#define PIN_UNDER_CENTRAL PIN_GUARDED_BY(pin_any_central_lock)

/* What the threads share of one size class. */
struct pin_central {
	_Alignas(PIN_CACHE_LINE) struct pin_lock lock;
	uint32_t stacked PIN_UNDER_CENTRAL;
	struct pin_slot *stack PIN_UNDER_CENTRAL;  /* batches on their way between threads */
	struct pin_list partial PIN_UNDER_CENTRAL; /* slabs that have free blocks */
	size_t blocks_out PIN_UNDER_CENTRAL;       /* of their slabs */
	_Atomic size_t slab_bytes;
};

/* Pools are never freed.  The atomic figures are written under the lock, and read without. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): constants keep off the lock's line */
struct pin_pool {
	struct pin_placement placement;
	uint8_t index;
	bool has_whole_blocks;  /* each block is an area, with stripes or a registration of its own
				 */
	bool is_checked;        /* see checker.h */
	atomic_bool is_cramped; /* a limit leaves no room for a page to each class */

	_Alignas(PIN_CACHE_LINE) struct pin_lock lock;
	_Atomic size_t taken;             /* bytes of extents in use */
	size_t peak_taken PIN_UNDER_POOL; /* since memory was last given back */
	_Atomic size_t blocks;            /* what a search would visit */
	_Atomic size_t idle_bytes;        /* in areas that are empty and not reserved */
	_Atomic size_t bytes;             /* ready in areas that are not retired */
	struct pin_list areas PIN_UNDER_POOL;
	struct pin_area *open PIN_UNDER_POOL; /* the area that mlock is advancing through */

	_Atomic size_t stash_quotas; /* see stash.h; changed without the lock */

	/* By the logarithm of the size. */
	size_t taken_by_order[PIN_ADDRESS_BITS] PIN_UNDER_POOL;
	struct pin_queue idle_by_order[PIN_ADDRESS_BITS] PIN_UNDER_POOL;

	struct pin_extents extents PIN_UNDER_POOL;
	struct pin_central centrals[PIN_CLASS_COUNT];

	/* The engine's. */
	struct pin_turn growth;
	_Atomic uint64_t next_overtaking;
	_Atomic uint32_t flushes_since_growth;
};

static inline struct pin_lock *pin_pool_lock(struct pin_pool *pool) PIN_KNOWN_AS(pin_any_pool_lock)
{
	return &pool->lock;
}

static inline struct pin_lock *pin_central_lock(struct pin_central *central)
	PIN_KNOWN_AS(pin_any_central_lock)
{
	return &central->lock;
}

/* Finds or makes the pool of a placement. */
struct pin_pool *pin_pool_for(const struct pin_placement *placement, struct pin_error *error);

/* NULL if there is none.  pin_pool_after(NULL) is the first. */
struct pin_pool *pin_pool_at(unsigned int index);
struct pin_pool *pin_pool_after(const struct pin_pool *pool);

#define pin_for_each_pool(pool) \
	for (struct pin_pool * (pool) = pin_pool_after(NULL); (pool); (pool) = pin_pool_after(pool))

void pin_pools_fork(enum pin_fork_phase phase);

#endif
