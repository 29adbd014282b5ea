/* rank.h - the order of everything that a thread can wait for.
 *
 * A thread waits only for what ranks below all that it holds, so no cycle can form.  For locks
 * that is a rule of the code, which a debug build checks.  Turns are held while other people's
 * code runs, and that may call us again; so there the waiter asks, and has another way if not. */
#ifndef PIN_RANK_H
#define PIN_RANK_H

#include "base/assert.h"
#include "base/guarded.h"

enum pin_rank {
	/* The loader's lock: a constructor may call us.  So we load our libraries under no turn. */
	PIN_RANK_LOADER,

	PIN_RANK_START,        /* the turn to start or join a plugin file */
	PIN_RANK_GROWTH,       /* the turn to grow a pool for small requests */
	PIN_RANK_SHORTAGE,     /* a shortage or a pinning, which wait for each other */
	PIN_RANK_CALLER_RANGE, /* pages whose pin_register or pin_unregister is under way */
	PIN_RANK_REGION,       /* a region that a thread is making or calling plugins about */

	/* A driver's locks.  Drivers call malloc and free under them, which so rank below. */
	PIN_RANK_DRIVER,

	/* Our locks, in the order in which fork takes them. */
	PIN_RANK_ALLOCATORS,
	PIN_RANK_THREAD_LIST,
	PIN_RANK_THREAD,
	PIN_RANK_POOL_TABLE,
	PIN_RANK_HOME,
	PIN_RANK_POOL,
	PIN_RANK_HOLDS,
	PIN_RANK_REGIONS,
	PIN_RANK_TARGETS,
	PIN_RANK_METADATA,
	PIN_RANK_SETTINGS,
	PIN_RANK_TRACE,
	PIN_RANK_HANDLER,

	/* Between fork's handlers: the thread has every lock, and its own calls pass them. */
	PIN_RANK_ALL_LOCKS
};

/* A bit for each rank that this thread holds. */
extern PIN_PRIVATE PIN_TLS uint32_t pin_ranks_held;

static inline bool pin_may_wait_for(enum pin_rank rank)
{
	return pin_ranks_held >> rank == 0;
}

static inline bool pin_holds_rank(enum pin_rank rank)
{
	return pin_ranks_held >> rank & 1;
}

/* Returns what to store in pin_ranks_held when the rank is given up. */
static inline uint32_t pin_enter_rank(enum pin_rank rank)
{
	uint32_t before = pin_ranks_held;

	pin_ranks_held |= 1U << rank;
	return before;
}

/* Whether this thread is under one of our locks.  At an entry point, that means that it has come
 * back by a signal handler, or by someone's hook on a system call, and must take no other. */
static inline bool pin_is_interrupted(void)
{
	return unlikely(!pin_may_wait_for(PIN_RANK_ALLOCATORS)) &&
	       !pin_holds_rank(PIN_RANK_ALL_LOCKS);
}

/* What a call to a plugin, a callback or the handler needs.  An older fork handler that allocates
 * leaves us no choice. */
#define pin_assert_no_lock() pin_assert(!pin_is_interrupted())

#endif
