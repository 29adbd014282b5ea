/* pool.c - the table of pools, and the homes of each. */
#include "heap/pool.h"

#include "base/meta.h"
#include "heap/checker.h"

#include <sched.h>

/* Threads that take turns on a CPU lose nothing by sharing a home, and each home has free blocks
 * that the others lack.  The second limit leaves indexes for the other pools. */
enum { MOST_HOMES_OF_CPU = 4, MOST_HOMES_OF_POOL = 128 };

struct pin_lock pin_pools_lock = { .rank = PIN_RANK_POOL_TABLE };
static _Atomic(struct pin_pool *) pools[PIN_POOL_LIMIT]; /* written under pin_pools_lock */

struct pin_home *pin_homes[PIN_HOME_LIMIT];
uint8_t pin_pool_of_home[PIN_HOME_LIMIT];
static unsigned int next_home PIN_GUARDED_BY(pin_pools_lock) = PIN_POOL_LIMIT;

_Atomic(const struct pin_client *) pin_the_client;

struct pin_pool *pin_pool_at(unsigned int index)
{
	/* Acquire, paired with the release in set_up(): publishes its constants. */
	return atomic_load_explicit(&pools[index], memory_order_acquire);
}

struct pin_pool *pin_pool_after(const struct pin_pool *pool)
{
	if (!pool)
		return pin_pool_at(PIN_POOL_CLIENT) ?: pin_pool_at(PIN_POOL_FIRST);
	return pool->index + 1 < PIN_POOL_LIMIT ? pin_pool_at(pool->index + 1U) : NULL;
}

static void set_up_home(struct pin_home *home, struct pin_pool *pool, unsigned int index)
	PIN_REQUIRES(pin_pools_lock)
{
	home->pool = pool;
	home->index = (uint16_t)index;
	pin_lock_init(&home->lock, PIN_RANK_HOME);
	pin_homes[index] = home;
	pin_pool_of_home[index] = pool->index;
}

/* NULL if there are enough, or there is no memory. */
static struct pin_home *add_home(struct pin_pool *pool, int cpu) PIN_REQUIRES(pin_pools_lock)
{
	size_t count = 0;
	size_t of_this_cpu = 0;

	pin_for_each_home(home, pool) {
		of_this_cpu += home->cpu == cpu;
		count++;
	}
	if (of_this_cpu >= MOST_HOMES_OF_CPU || count == MOST_HOMES_OF_POOL ||
	    next_home == PIN_HOME_LIMIT)
		return NULL;
	struct pin_home *added = pin_meta_alloc(sizeof(*added));

	if (added) {
		set_up_home(added, pool, next_home++);
		pin_store(&added->next, pin_load(&pool->home.next));
		atomic_store_explicit(&pool->home.next, added, memory_order_release);
	}
	return added;
}

struct pin_home *pin_home_join(struct pin_pool *pool, struct pin_home *preferred)
{
	struct pin_home *chosen = &pool->home;
	PIN_KEEP_ERRNO;
	int cpu = sched_getcpu();
	PIN_GUARD(&pin_pools_lock);

	for (struct pin_home *home = pin_home_after(chosen); home; home = pin_home_after(home))
		chosen = home->threads < chosen->threads ? home : chosen;
	if (preferred && preferred->threads == chosen->threads)
		chosen = preferred;
	if (chosen->threads > 0)
		chosen = add_home(pool, cpu) ?: chosen;
	if (chosen->threads++ == 0)
		chosen->cpu = cpu;
	return chosen;
}

void pin_home_leave(struct pin_home *home)
{
	PIN_GUARD(&pin_pools_lock);
	pin_assert(home->threads > 0);
	home->threads--;
}

static void set_up(struct pin_pool *pool, const struct pin_placement *placement, unsigned int index)
	PIN_REQUIRES(pin_pools_lock)
{
	pool->placement = *placement;
	pool->index = (uint8_t)index;
	pool->policy.has_whole_blocks |= placement->spread == PIN_SPREAD_STRIPES;
	pin_store(&pool->classes, pin_coarse_classes);
	pin_lock_init(&pool->lock, PIN_RANK_POOL);
	pool->growth.rank = PIN_RANK_GROWTH;
	set_up_home(&pool->home, pool, index);
	atomic_store_explicit(&pools[index], pool, memory_order_release);
}

struct pin_pool *pin_pool_for(const struct pin_placement *placement, struct pin_error *error)
{
	unsigned int index = PIN_POOL_FIRST;
	PIN_GUARD(&pin_pools_lock);

	for (; index < PIN_POOL_LIMIT && pin_pool_at(index); index++)
		if (pin_placement_equals(&pin_pool_at(index)->placement, placement))
			return pin_pool_at(index);
	struct pin_pool *pool = index < PIN_POOL_LIMIT ? pin_meta_alloc(sizeof(*pool)) : NULL;

	if (pool) {
		pool->is_checked = pin_checker_is_present();
		set_up(pool, placement, index);
	} else if (index < PIN_POOL_LIMIT) {
		pin_refuse_metadata(error);
	} else {
		pin_fail(error, ENOMEM, "%d different placements are in use already",
			 PIN_POOL_LIMIT - PIN_POOL_FIRST);
	}
	return pool;
}

void pin_pool_for_client(struct pin_kind *kind, const struct pin_pool_policy *policy,
			 const struct pin_client *client)
{
	PIN_GUARD(&pin_pools_lock);
	struct pin_pool *pool = pin_client() ? NULL : pin_meta_alloc(sizeof(*pool));

	if (!pool)
		return;
	pool->policy = *policy;
	set_up(pool, &(struct pin_placement){ .kind = kind }, PIN_POOL_CLIENT);
	atomic_store_explicit(&pin_the_client, client, memory_order_release);
}

static void inherit(struct pin_pool *pool)
{
	pin_vouch_for(pin_pool_lock(pool));
	pin_store(&pool->growth.is_taken, 0);
	pin_list_for_each(struct pin_area, area, &pool->areas, link)
		if (pin_client())
			pin_client()->inherit(area);
}

void pin_pools_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_PREPARE)
		pin_lock_over_fork(&pin_pools_lock, phase);
	pin_for_each_pool(pool)
		pin_for_each_home(home, pool)
			pin_lock_over_fork(pin_home_lock(home), phase);
	pin_for_each_pool(pool) {
		if (phase == PIN_FORK_CHILD)
			inherit(pool);
		pin_lock_over_fork(pin_pool_lock(pool), phase);
	}
	if (phase != PIN_FORK_PREPARE)
		pin_lock_over_fork(&pin_pools_lock, phase);
}
