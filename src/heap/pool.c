/* pool.c - the table of pools. */
#include "heap/pool.h"

#include "base/meta.h"
#include "heap/checker.h"

static struct pin_lock table_lock = { .rank = PIN_RANK_POOL_TABLE };
static _Atomic(struct pin_pool *) pools[PIN_POOL_LIMIT]; /* written under table_lock */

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

static void set_up(struct pin_pool *pool, const struct pin_placement *placement, unsigned int index)
	PIN_REQUIRES(table_lock)
{
	pool->placement = *placement;
	pool->index = (uint8_t)index;
	pool->policy.has_whole_blocks |= placement->spread == PIN_SPREAD_STRIPES;
	pin_store(&pool->classes, pin_coarse_classes);
	pin_lock_init(&pool->lock, PIN_RANK_POOL);
	pool->growth.rank = PIN_RANK_GROWTH;
	for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++)
		pin_lock_init(&pool->centrals[size_class].lock, PIN_RANK_CENTRAL);
	atomic_store_explicit(&pools[index], pool, memory_order_release);
}

struct pin_pool *pin_pool_for(const struct pin_placement *placement, struct pin_error *error)
{
	unsigned int index = PIN_POOL_FIRST;
	PIN_GUARD(&table_lock);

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
	PIN_GUARD(&table_lock);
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
		pin_lock_over_fork(&table_lock, phase);
	pin_for_each_pool(pool)
		for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++)
			pin_lock_over_fork(&pool->centrals[size_class].lock, phase);
	pin_for_each_pool(pool) {
		if (phase == PIN_FORK_CHILD)
			inherit(pool);
		pin_lock_over_fork(pin_pool_lock(pool), phase);
	}
	if (phase != PIN_FORK_PREPARE)
		pin_lock_over_fork(&table_lock, phase);
}
