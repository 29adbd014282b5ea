/* upkeep.c - work on the whole heap: starting, reclaiming, and recovery from fork and reset. */
#include "heap/upkeep.h"

#include "base/diag.h"
#include "base/settings.h"
#include "heap/cache.h"
#include "heap/helper.h"
#include "heap/hold.h"
#include "heap/idle.h"
#include "region/budget.h"
#include "region/release.h"
#include "region/share.h"

#include <errno.h>

#define WAIT_FOR_RELEASE PIN_SECOND

atomic_bool pin_heap_is_inherited;
atomic_bool pin_heap_owes_start;

static struct pin_lock retire_lock;
static _Atomic uint64_t losses_retired; /* written under retire_lock */

static void empty_caches(void)
{
	pin_caches_rob();
	pin_for_each_pool(pool)
		pin_centrals_drain(pool);
}

/* With retire_lock held.  The bypass keeps stale blocks from moving to a cache that has
 * already been emptied. */
static void retire_spoiled(void)
{
	pin_caches_begin_bypass();
	pin_for_each_pool(pool) {
		pin_pool_retire_spoiled(pool);
		pin_centrals_withdraw(pool);
	}
	if (pin_load(&pin_heap_is_inherited))
		pin_holds_end_inherited();
	empty_caches();
	pin_caches_end_bypass();
}

void pin_heap_settle(void)
{
	int saved = errno;

	pin_lock(&retire_lock);
	if (pin_load(&pin_heap_is_inherited)) {
		retire_spoiled();
		atomic_store_explicit(&pin_heap_is_inherited, false, memory_order_release);
	}
	pin_unlock(&retire_lock);
	errno = saved;
}

void pin_heap_recover(void)
{
	pin_heap_enter();
	pin_regions_recover();
	uint64_t losses = pin_regions_losses();

	if (losses == atomic_load(&losses_retired))
		return;
	pin_lock(&retire_lock);
	retire_spoiled();
	atomic_store(&losses_retired, losses);
	pin_unlock(&retire_lock);
}

/* A free cannot start the helper, so that is done before one can need it. */
static bool may_pass_idle_cap(void)
{
	struct pin_region_totals totals;

	pin_regions_get_totals(&totals);
	return totals.pinned > pin_idle_cap() / 2;
}

bool pin_heap_meet_targets(struct pin_error *error)
{
	if (pin_active_targets() && (pin_pool_at(PIN_POOL_MALLOC) || may_pass_idle_cap()))
		pin_helper_start();
	return pin_regions_catch_up(error);
}

bool pin_heap_join(const char *plugin, uint64_t deadline)
{
	uint32_t before = pin_active_targets();

	pin_targets_join(plugin, deadline);
	if (!(pin_active_targets() & ~before))
		return false;
	pin_helper_stop_before_drivers();
	return true;
}

enum pin_start_result pin_heap_start(uint64_t patience, struct pin_error *conflict)
{
	enum pin_start_result result = pin_targets_start(patience, conflict);
	struct pin_error already_reported;

	/* Whoever has the turn may be waiting for us, so a latecomer is left for the next time. */
	if (result == PIN_STARTED_NOW ||
	    (result == PIN_STARTED_BEFORE && pin_active_targets() && pin_heap_join(NULL, 0)))
		pin_heap_meet_targets(&already_reported);
	return result;
}

bool pin_heap_start_or_die(uint64_t patience)
{
	struct pin_error conflict;
	enum pin_start_result result = pin_heap_start(patience, &conflict);

	if (result == PIN_IN_CONFLICT)
		pin_fatal("%s", conflict.text);
	return result != PIN_STILL_STARTING;
}

void pin_heap_collect_holds(const struct pin_pool *pool, size_t enough)
{
	if (pool->index == PIN_POOL_MALLOC && pin_helper_is_running())
		pin_helper_collect_holds();
	else
		pin_holds_collect(pool->index != PIN_POOL_MALLOC, enough);
}

size_t pin_heap_reclaim(bool ends_reservations, bool may_call_drivers)
{
	size_t before = pin_pools_released();

	pin_heap_enter();
	if (may_call_drivers) {
		pin_heap_recover();
		pin_holds_collect(true, SIZE_MAX);
	}
	empty_caches();
	pin_for_each_pool(pool)
		pin_pool_trim(pool, ends_reservations);
	if (may_call_drivers)
		pin_regions_release_discarded(pin_now() + WAIT_FOR_RELEASE);
	return pin_pools_released() - before;
}

void pin_heap_after_growth(const struct pin_pool *pool)
{
	pin_heap_keep_to_cap();
	if (!pin_targets_for(pool->placement.kind))
		return;
	if (pool->index == PIN_POOL_MALLOC)
		pin_helper_ring();
	else if (may_pass_idle_cap())
		pin_helper_start();
}

void pin_heap_keep_to_cap(void)
{
	if (!pin_settings()->cache_max.is_set)
		return;
	if (pin_slabs_endanger_cap() && pin_caches_may_have_blocks())
		empty_caches();
	pin_idle_keep_to_cap();
}

void pin_heap_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD)
		pin_store(&pin_heap_is_inherited, true);
	pin_lock_over_fork(&retire_lock, phase);
}
