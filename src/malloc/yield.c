/* yield.c - choose a region of the locked heap, and leave it pageable. */
#include "malloc/yield.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "engine/reclaim.h"
#include "malloc/alteration.h"
#include "malloc/locked.h"
#include "region/budget.h"
#include "region/caller-range.h"
#include "region/memlock.h"

/* What the program has locked itself stays. */
static void unlock_region(struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	for (size_t done = 0, run; region->is_locked && done < region->ready; done += run) {
		done += pin_marked_run(region->base + done, region->ready - done, PIN_PAGE_LOCKED,
				       true);
		run = pin_marked_run(region->base + done, region->ready - done, PIN_PAGE_LOCKED,
				     false);
		if (run > 0)
			pin_sys_unlock(region->base + done, run);
	}
	region->is_locked = false;
}

/* Under the memlock limit, it is enough to unlock a region.  Under the budget, it must also be one
 * that no driver has or will get. */
static bool yield_region(struct pin_region *region, enum pin_cause limit)
{
	PIN_GUARD(&pin_regions_lock);
	bool has_room =
		limit == PIN_CAUSE_MEMLOCK
			? region->is_locked
			: region->charged > 0 && !pin_region_takers(region) && !region->recorded_by;

	if (!has_room || pin_is_all_locked || region->queue ||
	    pin_caller_ranges_overlap(region->base, region->size))
		return false;
	unlock_region(region);
	if (limit == PIN_CAUSE_BUDGET) {
		pin_region_refund(region, region->charged);
		region->is_demoted = true;
	}
	pin_region_update(region);
	return true;
}

static bool yield_any_region(struct pin_pool *pool, enum pin_cause limit)
{
	PIN_GUARD(pin_pool_lock(pool));
	pin_list_for_each(struct pin_area, area, &pool->areas, link)
		if (yield_region(&area->region, limit))
			return true;
	return false;
}

static size_t locked_by_heap(void)
{
	PIN_GUARD(&pin_regions_lock);
	return pin_locked_kind.locked;
}

/* Whether `size` bytes do not fit under a limit, and would if the heap had none of it. */
static bool is_in_the_way(size_t size, size_t limit, size_t in_use, size_t heaps_part)
{
	size_t room = pin_excess(limit, in_use);

	/* A request takes whole pages, and may need one more. */
	return size + 2 * pin_page_size() > room && size <= room + heaps_part;
}

static bool yield(size_t size, const struct pin_error *error)
{
	size_t limit = pin_memlock_limit();
	bool helps = error->cause == PIN_CAUSE_MEMLOCK
			     ? limit != SIZE_MAX && is_in_the_way(size, limit, pin_memlock_in_use(),
								  locked_by_heap())
			     : error->cause == PIN_CAUSE_BUDGET &&
				       is_in_the_way(size, pin_budget(&pin_pinned_kind),
						     pin_budget_taken(),
						     pin_load(&pin_locked_kind.charged));

	if (!helps || pin_settings()->strict ||
	    !yield_any_region(pin_pool_at(PIN_POOL_CLIENT), error->cause))
		return false;
	if (error->cause == PIN_CAUSE_BUDGET)
		pin_retire_spoiled();
	pin_downgrade(error, "part of malloc's heap is now pageable, so that this can succeed");
	return true;
}

bool pin_yield_to_request(size_t size, const struct pin_error *error)
{
	return error->code == ENOMEM && yield(size, error);
}

bool pin_yield_to_lock(size_t size)
{
	struct pin_error error;

	if (size > pin_memlock_limit() || pin_memlock_may_fit(size, &error))
		return false;
	return pin_reclaim(false, false) > 0 || yield(size, &error);
}
