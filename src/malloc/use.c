/* use.c - count a region's users and its traffic, and say what is wanted of its registration. */
#include "malloc/use.h"

#include "base/pagesize.h"
#include "engine/fork.h"
#include "engine/helper.h"
#include "engine/idle.h"
#include "malloc/errands.h"
#include "malloc/use-heap.h"
#include "region/backlog.h"
#include "region/budget.h"
#include "target/call.h"

static bool is_in_use(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	return pin_use_of(region)->users > 0 || pin_backlog_is_busy(region);
}

static bool begin(struct pin_region *region)
{
	pin_enter();
	PIN_GUARD(&pin_regions_lock);
	while (pin_backlog_is_busy(region) && !pin_use_of(region)->key)
		pin_backlog_await();
	pin_use_of(region)->users++;
	return pin_counts_as_registered(region);
}

static void end(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	pin_assert(pin_use_of(region)->users > 0);
	pin_use_of(region)->users--;
	/* Here, so that a stream of new users cannot keep the waiter out.  A registration that was
	 * called off before it began has only its charge to give back. */
	if (!is_in_use(region) && region->charged > 0 && !pin_use_of(region)->key)
		pin_backlog_work_now(region);
	pin_backlog_announce();
}

/* To register costs about as much as to move the region once, and brings in all its pages. */
static enum pin_use_state count(struct pin_region *region, const char *start, size_t span,
				size_t bytes)
{
	size_t offset = (size_t)(start - region->base);

	pin_enter();
	PIN_GUARD(&pin_regions_lock);
	struct pin_region_use *use = pin_use_of(region);

	if (pin_counts_as_registered(region))
		return PIN_USE_REGISTERED;
	if (bytes == 0)
		return PIN_USE_PAGEABLE;
	bool is_due = (use->moved >> use->delays) + pin_page_size() > region->size &&
		      pin_is_mostly_used(region);

	use->low = use->moved ? pin_min(use->low, offset) : offset;
	use->high = pin_max(use->high, offset + span);
	use->moved += bytes;
	return is_due && !use->is_left_alone ? PIN_USE_DUE : PIN_USE_PAGEABLE;
}

static bool try_to_want(struct pin_region *region, uintptr_t key, struct pin_error *error)
{
	PIN_GUARD(&pin_regions_lock);
	if (is_in_use(region) || pin_use_of(region)->is_left_alone ||
	    pin_counts_as_registered(region))
		return false;
	pin_assert(region->charged == 0);
	struct pin_region_use *use = pin_use_of(region);

	use->moved = use->low = use->high = 0;
	if (!pin_budget_take(region->placement->kind, region->size, error))
		return false;
	region->charged = region->size;
	use->key = key;
	pin_backlog_queue(region);
	return true;
}

/* Idle regions give way first. */
static void want(struct pin_region *region, uintptr_t key, bool (*may_wait)(void))
{
	struct pin_error error = { 0 };

	if (pin_budget_taken() + region->ready > pin_budget(&pin_on_use_kind)) {
		pin_idle_make_way(pin_pool_at(PIN_POOL_CLIENT), 0);
		pin_see_backlog_out(may_wait);
	}
	if (try_to_want(region, key, &error))
		pin_see_backlog_out(may_wait);
	else if (error.code)
		pin_downgrade(&error, "copies of that block stay pageable");
}

/* A registration that has not begun is called off, which takes no call of the target. */
static bool leave_alone(struct pin_region *region)
{
	pin_enter();
	PIN_GUARD(&pin_regions_lock);
	pin_use_of(region)->is_left_alone = true;
	if (pin_use_of(region)->key && !region->recorded_by && !pin_backlog_is_busy(region)) {
		pin_use_of(region)->key = 0;
		pin_backlog_work_now(region);
	}
	return pin_counts_as_registered(region);
}

static void end_registration(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	pin_use_of(region)->is_left_alone = true;
	pin_use_of(region)->key = 0;
	while (pin_backlog_is_busy(region) || (region->recorded_by && is_in_use(region)))
		pin_backlog_await();
	if (region->charged)
		pin_backlog_work_now(region);
}

/* The highest below `limit` that a target has, or is just being given. */
static struct pin_region *find_registered(uintptr_t key, size_t limit)
	PIN_REQUIRES(pin_regions_lock)
{
	pin_for_each_region_in(region, NULL, limit) {
		if (region->placement->kind != &pin_on_use_kind)
			continue;
		uintptr_t its_key =
			region->recorded_by
				? region->registrations[__builtin_ctz(region->recorded_by)]
					  .range.cookie[0]
				: pin_use_of(region)->key;

		if (its_key && (!key || its_key == key))
			return region;
	}
	return NULL;
}

static void end_registrations(uintptr_t key, bool spares_those_left_alone)
{
	size_t limit = SIZE_MAX;
	PIN_GUARD(&pin_regions_lock);

	for (struct pin_region *region; (region = find_registered(key, limit));) {
		if (spares_those_left_alone && pin_use_of(region)->is_left_alone &&
		    region->phase == PIN_LIVE) {
			limit = (uintptr_t)region->base;
			continue;
		}
		if (!pin_backlog_is_busy(region))
			pin_use_of(region)->key = 0;
		if (is_in_use(region)) {
			pin_backlog_await();
			continue;
		}
		limit = (uintptr_t)region->base;
		pin_backlog_work_now(region);
	}
}

static bool charge(ptrdiff_t bytes)
{
	struct pin_error ignored;

	if (bytes >= 0)
		return pin_budget_take(&pin_pinned_kind, (size_t)bytes, &ignored);
	pin_budget_refund(&pin_pinned_kind, (size_t)-bytes);
	return true;
}

static bool is_helper(void)
{
	return pin_is_helper;
}

const struct pin_use pin_use = { .begin = begin,
				 .end = end,
				 .count = count,
				 .want = want,
				 .leave_alone = leave_alone,
				 .end_registration = end_registration,
				 .end_registrations = end_registrations,
				 .charge = charge,
				 .idle_cap = pin_idle_cap,
				 .is_helper = is_helper,
				 .print = pin_print,
				 .trace_counters = pin_trace_counters,
				 .is_tracing = &pin_tracing,
				 .host = &pin_plugin_host };
