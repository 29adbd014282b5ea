/* pool.h - the areas of one placement, shared by all allocators that ask for it. */
#ifndef PIN_POOL_H
#define PIN_POOL_H

#include "base/wait.h"
#include "heap/class.h"
#include "heap/client.h"
#include "heap/home.h"

/* What a request that may call no driver needs done. */
enum pin_errand {
	PIN_ERRAND_HOLDS,        /* collect the holds that have ended */
	PIN_ERRAND_RELEASES,     /* release the regions that are on their way out */
	PIN_ERRAND_LAST_RELEASES /* the same, for a request that will otherwise be refused */
};

/* How a client's pool differs from the core's, whose policy is all zeroes. */
struct pin_pool_policy {
	size_t record_size;    /* of a record that begins with the area */
	bool has_whole_blocks; /* each block is an area */
	size_t least_spare; /* the bytes that the pool may have beyond its peak, however low that is
			     */

	/* If this is set, requests call no driver.  It has another thread run the errand, and
	 * returns false if there is none. */
	bool (*delegate)(enum pin_errand errand);

	/* How long a request waits for another thread's pinning or shortage. */
	uint64_t (*patience)(void);

	/* In place of pin_pool_reclaim_and_retry(), when the pool cannot grow as planned. */
	void *(*at_limit)(struct pin_pool *pool, struct pin_want *want, struct pin_error *error);

	/* Before a request maps a new region.  Returns a block if the client can make one of memory
	 * that the pool has. */
	void *(*adapt)(struct pin_pool *pool, struct pin_want *want);

	/* A large block has been freed, and has no hold left.  No lock is held. */
	void (*recycle)(struct pin_extent *extent);
};

/* Pools are never freed.  The atomic figures are written under the lock, and read without. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): constants keep off the lock's line */
struct pin_pool {
	struct pin_placement placement;
	uint8_t index;
	bool is_checked; /* see checker.h */
	struct pin_pool_policy policy;
	_Atomic(const uint8_t *) classes; /* one of the tables of class.h */

	_Alignas(PIN_CACHE_LINE) struct pin_lock lock;
	_Atomic size_t taken;             /* bytes of extents in use */
	size_t peak_taken PIN_UNDER_POOL; /* since memory was last given back */
	_Atomic size_t blocks;            /* what a search would visit */
	_Atomic size_t idle_bytes;        /* in areas that are empty and not reserved */
	_Atomic size_t bytes;             /* of areas that are not retired, less their holes */
	struct pin_list areas PIN_UNDER_POOL;
	struct pin_area *open PIN_UNDER_POOL; /* the area that mlock is advancing through */
	struct pin_list holes PIN_UNDER_POOL;
	size_t hole_count PIN_UNDER_POOL;

	_Atomic size_t stash_quotas; /* see stash.h; changed without the lock */

	/* By the logarithm of the size. */
	size_t taken_by_order[PIN_ADDRESS_BITS] PIN_UNDER_POOL;
	struct pin_queue idle_by_order[PIN_ADDRESS_BITS] PIN_UNDER_POOL;

	struct pin_extents extents PIN_UNDER_POOL;
	_Atomic(struct pin_home *) next_donors[PIN_CLASS_COUNT]; /* the first to ask for a slab */
	struct pin_home home; /* the first; it also serves threads that use no cache */

	/* The engine's. */
	struct pin_turn growth;
	_Atomic uint64_t next_overtaking;
	_Atomic uint32_t flushes_since_growth;
};

static inline struct pin_lock *pin_pool_lock(struct pin_pool *pool) PIN_KNOWN_AS(pin_any_pool_lock)
{
	return &pool->lock;
}

static inline bool pin_may_call_drivers(const struct pin_pool *pool)
{
	return !pool->policy.delegate;
}

/* Finds or makes the pool of a placement. */
struct pin_pool *pin_pool_for(const struct pin_placement *placement, struct pin_error *error);

/* Makes the client's pool, with the index PIN_POOL_CLIENT, unless it exists or has no memory. */
void pin_pool_for_client(struct pin_kind *kind, const struct pin_pool_policy *policy,
			 const struct pin_client *client);

/* All writers of a pool's figures have its lock, so this needs no atomic addition. */
static inline void pin_adjust(_Atomic size_t *figure, size_t change) PIN_REQUIRES(pin_any_pool_lock)
{
	pin_store(figure, pin_load(figure) + change);
}

/* NULL if there is none.  pin_pool_after(NULL) is the first. */
struct pin_pool *pin_pool_at(unsigned int index);
struct pin_pool *pin_pool_after(const struct pin_pool *pool);

#define pin_for_each_pool(pool) \
	for (struct pin_pool * (pool) = pin_pool_after(NULL); (pool); (pool) = pin_pool_after(pool))

void pin_pools_fork(enum pin_fork_phase phase);

#endif
