/* remap.c - grow, move and shrink a region, within the limits that a new one would meet. */
#include "malloc/remap.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "malloc/locked.h"
#include "region/budget.h"
#include "region/caller-range.h"
#include "region/memlock.h"
#include "region/obtain.h"

bool pin_region_reopen(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	if (region->recorded_by || region->queue || pin_region_takers(region) ||
	    pin_caller_ranges_overlap(region->base, region->size))
		return false;
	pin_region_seal(region);
	region->phase = PIN_BUILDING;
	return true;
}

/* Returns the new base, or NULL.  A move that fails may or may not have unmapped its destination,
 * so it must not: the try in place gives ENOMEM if nothing else is wrong, and the slack shows that
 * `ulimit -v` has room for the growth beside both mappings, which is how the kernel counts. */
static char *extend_mapping(const struct pin_region *region, const struct pin_remap *order)
{
	pin_region_vouch_as_maker(region);
	size_t size = order->size;
	char *end = region->base + region->size;
	size_t alignment = pin_alignment_for(size);
	size_t slack = alignment + size - region->size;
	int code = pin_sys_remap(region->base, region->size, region->base, size);
	char *base = region->base;

	if (code == 0 && order->may_occupy(end, size - region->size))
		return base;
	if (code == 0)
		pin_sys_unmap(end, size - region->size);
	if (code != ENOMEM)
		return NULL;
	if (pin_sys_map(&base, region->lead, size, alignment, slack, 0) != 0)
		return order->may_go_anywhere && !region->lead &&
				       pin_sys_remap_anywhere(&base, region->size, size) == 0
			       ? base
			       : NULL;
	if (!order->may_occupy(base, size)) {
		pin_sys_unmap(base - region->lead, region->lead + size);
		return NULL;
	}
	if (pin_sys_remap(region->base, region->size, base, size) != 0)
		return NULL;
	pin_sys_unmap(region->base - region->lead, region->lead);
	return base;
}

static void set_charge(struct pin_region *region, size_t charged)
{
	PIN_GUARD(&pin_regions_lock);
	pin_budget_refund(region->placement->kind, pin_excess(region->charged, charged));
	region->charged = charged;
}

static void set_pinning(struct pin_region *region, bool is_locked, bool is_demoted)
{
	PIN_GUARD(&pin_regions_lock);
	if (region->is_locked && !is_locked && !pin_is_all_locked)
		pin_sys_unlock(region->base, region->size);
	region->is_locked = is_locked;
	region->is_demoted = is_demoted;
}

static bool may_lock(const struct pin_region *region, size_t bytes, struct pin_error *error)
{
	pin_lock(&pin_regions_lock);
	bool leaves_room = pin_region_may_lock(region, bytes, error);

	pin_unlock(&pin_regions_lock);
	return leaves_room && pin_memlock_may_fit(bytes, error);
}

/* Gets all that the region needs to have `size` bytes.  One that was demoted is pinned again. */
static bool prepare(struct pin_region *region, size_t size, struct pin_error *error)
{
	pin_region_vouch_as_maker(region);
	size_t to_lock = region->is_locked ? size - region->size : region->is_demoted ? size : 0;

	if (!pin_budget_take(region->placement->kind, size - region->charged, error))
		return false;
	set_charge(region, size);
	if (to_lock > 0 && !may_lock(region, to_lock, error))
		return false;
	if (!region->is_demoted)
		return true;
	if (!pin_region_lock(region, region->base, region->size, error))
		return false;
	set_pinning(region, true, false);
	return true;
}

static char *grow(struct pin_region *region, const struct pin_remap *order)
{
	pin_region_vouch_as_maker(region);
	struct pin_error error;
	bool was_locked = region->is_locked;
	bool was_demoted = region->is_demoted;
	bool is_prepared = prepare(region, order->size, &error);

	if (!is_prepared && !order->may_downgrade)
		return NULL;
	/* A driver that starts later can pin what only the memlock limit has refused. */
	if (!is_prepared)
		set_pinning(region, false, error.cause != PIN_CAUSE_MEMLOCK);
	char *base = extend_mapping(region, order);

	if (!is_prepared && base)
		pin_downgrade(&error, PIN_HEAP_IS_PAGEABLE);
	else if (!is_prepared)
		set_pinning(region,
			    was_locked &&
				    pin_region_lock(region, region->base, region->size, &error),
			    was_demoted);
	return base;
}

static void set_range(struct pin_region *region, char *base, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
	region->base = base;
	region->size = size;
	pin_region_set_bounds(region, size);
}

bool pin_region_remap(struct pin_region *region, const struct pin_remap *order)
{
	pin_region_vouch_as_maker(region);
	bool is_charged = region->placement->kind->timing != PIN_WHEN_WANTED;
	char *base = order->size <= region->size ? region->base
		     : is_charged                ? grow(region, order)
						 : extend_mapping(region, order);
	size_t size = base ? order->size : region->size;

	pin_assert(size % pin_page_size() == 0);
	if (size < region->size)
		pin_sys_unmap(base + size, region->size - size);
	set_charge(region, is_charged && !region->is_demoted ? size : 0);
	set_range(region, base ?: region->base, size);
	return base;
}
