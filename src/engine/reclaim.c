/* reclaim.c - retire spoiled regions, and take back what is unused. */
#include "engine/reclaim.h"

#include "engine/hold.h"
#include "engine/idle.h"
#include "heap/slab.h"
#include "heap/sweep.h"
#include "heap/threads.h"
#include "heap/validate.h"
#include "region/backlog.h"

static _Atomic uint64_t spoiled_and_retired;

/* Several threads may do this at once, as each does all of it.  If the last to finish stores an old
 * count, it is only done once more.  The sweep keeps stale blocks from moving to a cache that has
 * already been emptied. */
void pin_retire_spoiled(void)
{
	uint64_t spoiled = pin_regions_spoiled();

	pin_sweep_begin();
	pin_for_each_pool(pool) {
		pin_pool_retire_spoiled(pool);
		pin_slabs_withdraw(pool);
	}
	pin_caches_rob();
	pin_sweep_end();
	atomic_store(&spoiled_and_retired, spoiled);
}

void pin_retire_newly_spoiled(void)
{
	if (pin_regions_spoiled() != atomic_load(&spoiled_and_retired))
		pin_retire_spoiled();
	pin_idle_review_if_needed();
}

void pin_recover(void)
{
	static _Atomic uint64_t settled_resets;
	pin_assert_no_lock();
	uint64_t resets = pin_backlog_review_resets();

	if (resets != atomic_load(&settled_resets)) {
		pin_backlog_settle(PIN_WORK_LIVE, true);
		atomic_store(&settled_resets, resets);
	}
	pin_retire_newly_spoiled();
}

static void ask_drivers(void)
{
	pin_recover();
	pin_holds_collect(true, PIN_EVERY_HOLD);
}

static void release_discarded(void)
{
	pin_backlog_retry();
	pin_backlog_settle(PIN_WORK_LEFT_BY_OTHERS, true);
}

size_t pin_reclaim(bool ends_reservations, bool may_call_drivers)
{
	size_t before = pin_pools_released();

	if (pin_is_interrupted())
		return 0;
	if (may_call_drivers)
		ask_drivers();
	pin_caches_rob();
	pin_idle_trim(ends_reservations);
	if (may_call_drivers)
		release_discarded();
	pin_heap_validate();
	return pin_pools_released() - before;
}

void pin_reclaim_all_begin(bool may_call_drivers)
{
	if (may_call_drivers)
		ask_drivers();
	pin_sweep_begin();
	pin_caches_rob();
	pin_idle_trim(false);
}

void pin_reclaim_all_end(bool may_call_drivers)
{
	pin_sweep_end();
	if (may_call_drivers)
		release_discarded();
}
