/* reclaim.c - retire spoiled regions, and take back what is unused. */
#include "engine/reclaim.h"

#include "engine/hold.h"
#include "engine/idle.h"
#include "heap/cache.h"
#include "heap/validate.h"
#include "region/backlog.h"

static _Atomic uint64_t spoiled_and_retired;

/* Several threads may do this at once, as each does all of it.  If the last to finish stores an old
 * count, it is only done once more.  The bypass keeps stale blocks from moving to a cache that has
 * already been emptied. */
void pin_retire_spoiled(void)
{
	uint64_t spoiled = pin_regions_spoiled();

	pin_caches_begin_bypass();
	pin_for_each_pool(pool) {
		pin_pool_retire_spoiled(pool);
		pin_centrals_withdraw(pool);
	}
	pin_empty_caches();
	pin_caches_end_bypass();
	atomic_store(&spoiled_and_retired, spoiled);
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
	if (pin_regions_spoiled() != atomic_load(&spoiled_and_retired))
		pin_retire_spoiled();
	pin_idle_review_if_needed();
}

size_t pin_reclaim(bool ends_reservations, bool may_call_drivers)
{
	size_t before = pin_pools_released();

	if (pin_is_interrupted())
		return 0;
	if (may_call_drivers) {
		pin_recover();
		pin_holds_collect(true, PIN_EVERY_HOLD);
	}
	pin_empty_caches();
	pin_idle_trim(ends_reservations);
	if (may_call_drivers) {
		pin_backlog_retry();
		pin_backlog_settle(PIN_WORK_LEFT_BY_OTHERS, true);
	}
	pin_heap_validate();
	return pin_pools_released() - before;
}
