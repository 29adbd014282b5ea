/* home.h - the slabs of one pool that belong to one thread.
 *
 * 32 state words share a cache line, so two threads with blocks of one slab would keep taking that
 * line from each other.  So each slab has a home, a thread's cache is refilled from its own home,
 * and a block that another thread frees is sent back there.  Only speed depends on that: any thread
 * may use any home under its lock, and past a limit on their number, threads share them. */
#ifndef PIN_HOME_H
#define PIN_HOME_H

#include "base/list.h"
#include "base/lock.h"
#include "heap/class.h"
#include "heap/map.h"
#include "heap/state.h"

struct pin_pool;

/* The lock of the home that a record belongs to; see PIN_KNOWN_AS. */
extern struct pin_lock pin_any_home_lock;
#define PIN_UNDER_HOME PIN_GUARDED_BY(pin_any_home_lock)

/* For making pools and homes.  Only the thread that has it may have the locks of several homes. */
extern struct pin_lock pin_pools_lock;

/* A home's slabs of one size class.  The figures are written under its lock, and read without. */
struct pin_shelf {
	struct pin_list partial PIN_UNDER_HOME; /* the slabs that have free blocks */
	bool has_lost_slab PIN_UNDER_HOME;      /* to another home, since it last made one */
	_Atomic size_t slab_bytes;
	_Atomic size_t unused_bytes; /* of those: free blocks, and what is left over at the ends */
};

/* See inbox.h. */
struct pin_inbox {
	struct pin_slot *slots PIN_UNDER_HOME;
	size_t bytes PIN_UNDER_HOME; /* that have come since it was last empty */
	_Atomic size_t count;        /* written under the lock */
};

/* Homes are never freed. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): constants keep off the lock's line */
struct pin_home {
	struct pin_pool *pool;
	uint16_t index;                  /* which the map has for its slabs */
	_Atomic(struct pin_home *) next; /* in the pool; written under pin_pools_lock */
	_Atomic uint32_t open_caches;    /* with none, it has no use for its free blocks */
	uint32_t threads PIN_GUARDED_BY(pin_pools_lock);
	int cpu PIN_GUARDED_BY(pin_pools_lock); /* that the first of those was on */

	_Alignas(PIN_CACHE_LINE) struct pin_lock lock;
	struct pin_inbox inbox;
	struct pin_shelf shelves[PIN_CLASS_COUNT];
};

/* By a home's index.  Each is written before any entry of the map names that home. */
extern struct pin_home *pin_homes[PIN_HOME_LIMIT];
extern uint8_t pin_pool_of_home[PIN_HOME_LIMIT];

static inline struct pin_lock *pin_home_lock(struct pin_home *home) PIN_KNOWN_AS(pin_any_home_lock)
{
	return &home->lock;
}

static inline struct pin_home *pin_home_after(const struct pin_home *home)
{
	/* Acquire, paired with the release in add_home(): publishes its constants. */
	return atomic_load_explicit(&home->next, memory_order_acquire);
}

#define pin_for_each_home(one, pool) \
	for (struct pin_home * (one) = &(pool)->home; (one); (one) = pin_home_after(one))

/* Chooses this thread's home: `preferred` if that is vacant, or else another that it has to itself,
 * or else the one with the fewest threads.  `preferred` may be NULL. */
struct pin_home *pin_home_join(struct pin_pool *pool, struct pin_home *preferred);
void pin_home_leave(struct pin_home *home);

#endif
