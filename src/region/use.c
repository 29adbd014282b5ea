/* use.c - count a region's users and its traffic, and say what is wanted of its registration. */
#include "region/use.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "region/backlog.h"
#include "region/budget.h"

static bool is_in_use(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	return region->use.users > 0 || pin_backlog_is_busy(region);
}

static bool counts_as_registered(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	return region->held || region->use.key;
}

bool pin_use_begin(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	while (pin_backlog_is_busy(region) && !region->use.key)
		pin_backlog_await();
	region->use.users++;
	return counts_as_registered(region);
}

void pin_use_end(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	pin_assert(region->use.users > 0);
	region->use.users--;
	/* Here, so that a stream of new users cannot keep the waiter out. */
	if (!is_in_use(region) && region->held && !region->use.key)
		pin_backlog_work_now(region);
	pin_backlog_announce();
}

static bool is_mostly_used(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	return region->use.high - region->use.low >= region->size / 2;
}

/* To register costs about as much as to move the region once, and brings in all its pages. */
enum pin_use_state pin_use_count(struct pin_region *region, const char *start, size_t span,
				 size_t bytes)
{
	struct pin_region_use *use = &region->use;
	size_t offset = (size_t)(start - region->base);
	PIN_GUARD(&pin_regions_lock);
	if (counts_as_registered(region))
		return PIN_USE_REGISTERED;
	if (bytes == 0)
		return PIN_USE_PAGEABLE;
	bool is_due = (use->moved >> use->delays) + pin_page_size() > region->size &&
		      is_mostly_used(region);

	use->low = use->moved ? pin_min(use->low, offset) : offset;
	use->high = pin_max(use->high, offset + span);
	use->moved += bytes;
	return is_due && !use->is_left_alone ? PIN_USE_DUE : PIN_USE_PAGEABLE;
}

static bool try_to_want(struct pin_region *region, uintptr_t key, struct pin_error *error)
{
	PIN_GUARD(&pin_regions_lock);
	if (is_in_use(region) || region->use.is_left_alone || counts_as_registered(region))
		return false;
	pin_assert(region->charged == 0);
	region->use.moved = region->use.low = region->use.high = 0;
	if (!pin_budget_take(region->placement->kind, region->size, error))
		return false;
	region->charged = region->size;
	region->use.key = key;
	pin_backlog_queue(region);
	return true;
}

bool pin_use_want(struct pin_region *region, uintptr_t key)
{
	struct pin_error error = { 0 };
	bool is_wanted = try_to_want(region, key, &error);

	if (error.code)
		pin_downgrade(&error, "copies of that block stay pageable");
	return is_wanted;
}

/* A registration that has not begun is called off, which takes no call of the target. */
bool pin_use_leave_alone(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	region->use.is_left_alone = true;
	if (region->use.key && !region->held && !pin_backlog_is_busy(region)) {
		region->use.key = 0;
		pin_backlog_work_now(region);
	}
	return counts_as_registered(region);
}

void pin_use_end_registration(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	region->use.is_left_alone = true;
	region->use.key = 0;
	while (pin_backlog_is_busy(region) || (region->held && is_in_use(region)))
		pin_backlog_await();
	if (region->charged)
		pin_backlog_work_now(region);
}

/* The highest below `limit` that a target has, or is just being given. */
static struct pin_region *find_registered(uintptr_t key, size_t limit)
	PIN_REQUIRES(pin_regions_lock)
{
	pin_for_each_region_in(region, NULL, limit) {
		uintptr_t its_key =
			region->held
				? region->registrations[__builtin_ctz(region->held)].range.cookie[0]
				: region->use.key;

		if (region->placement->kind == PIN_KIND_ON_USE && its_key &&
		    (!key || its_key == key))
			return region;
	}
	return NULL;
}

void pin_use_end_registrations(uintptr_t key, bool spares_those_left_alone)
{
	size_t limit = SIZE_MAX;
	PIN_GUARD(&pin_regions_lock);

	for (struct pin_region *region; (region = find_registered(key, limit));) {
		if (spares_those_left_alone && region->use.is_left_alone &&
		    region->phase == PIN_LIVE) {
			limit = (uintptr_t)region->base;
			continue;
		}
		if (!pin_backlog_is_busy(region))
			region->use.key = 0;
		if (is_in_use(region)) {
			pin_backlog_await();
			continue;
		}
		limit = (uintptr_t)region->base;
		pin_backlog_work_now(region);
	}
}

enum pin_worth pin_use_worth(const struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	if (region->use.is_left_alone)
		return PIN_WORTH_NOTHING;
	return counts_as_registered(region) || is_mostly_used(region) ? PIN_WORTH_KEEPING
								      : PIN_WORTH_ITS_PAGES;
}
