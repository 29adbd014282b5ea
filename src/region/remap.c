/* remap.c - grow, move and shrink a region, within the limits that a new one would meet. */
#include "region/remap.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "region/budget.h"
#include "region/caller-range.h"
#include "region/memlock.h"
#include "region/obtain.h"
#include "region/room.h"

typedef bool address_test(const char *start, size_t size);

bool pin_region_reopen(struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	if (region->placement->kind != PIN_KIND_MALLOC || region->held || region->queue ||
	    region->is_inherited || pin_targets_for(PIN_KIND_MALLOC) ||
	    pin_caller_ranges_overlap(region->base, region->size))
		return false;
	pin_region_seal(region);
	region->phase = PIN_BUILDING;
	return true;
}

/* Returns the new base, or NULL.  A move that fails may or may not have unmapped its destination,
 * so the try in place comes first: its ENOMEM says that nothing else is wrong. */
static char *extend_mapping(const struct pin_region *region, size_t size, address_test *may_occupy)
{
	char *end = region->base + region->size;
	size_t alignment = pin_alignment_for(size);
	int code = pin_sys_remap(region->base, region->size, region->base, size);
	char *base;

	if (code == 0 && may_occupy(end, size - region->size))
		return region->base;
	if (code == 0)
		pin_sys_unmap(end, size - region->size);
	if (code != ENOMEM ||
	    pin_sys_map(&base, region->lead, size, alignment, alignment - pin_page_size(), 0) != 0)
		return NULL;
	if (!may_occupy(base, size)) {
		pin_sys_unmap(base - region->lead, region->lead + size);
		return NULL;
	}
	if (pin_sys_remap(region->base, region->size, base, size) != 0)
		return NULL;
	pin_sys_unmap(region->base - region->lead, region->lead);
	return base;
}

/* A copy into unlocked pages would be a downgrade too, and take twice the memory. */
static bool lock_or_downgrade(struct pin_region *region, size_t more)
{
	struct pin_error error;

	pin_lock(&pin_regions_lock);
	bool may_lock = !region->is_locked || pin_malloc_may_lock(more, &error);

	pin_unlock(&pin_regions_lock);
	if (may_lock && (!region->is_locked || pin_memlock_may_fit(more, &error)))
		return true;
	if (pin_settings()->strict || pin_sys_unlock(region->base, region->size) != 0)
		return false;
	pin_lock(&pin_regions_lock);
	region->is_locked = false;
	pin_unlock(&pin_regions_lock);
	pin_downgrade(&error, PIN_HEAP_IS_PAGEABLE);
	return true;
}

static char *grow(struct pin_region *region, size_t size, address_test *may_occupy)
{
	size_t more = size - region->size;
	struct pin_error ignored;
	struct pin_claim claim;
	char *base = NULL;

	if (!pin_budget_take(PIN_KIND_MALLOC, more, &ignored))
		return NULL;
	if (lock_or_downgrade(region, more) &&
	    pin_room_claim(&claim, region->placement, region->is_locked ? more : 0, &ignored)) {
		base = extend_mapping(region, size, may_occupy);
		pin_room_release(&claim);
	}
	if (!base)
		pin_budget_refund(PIN_KIND_MALLOC, more);
	return base;
}

bool pin_region_remap(struct pin_region *region, size_t size, address_test *may_occupy)
{
	char *base = size > region->size ? grow(region, size, may_occupy) : region->base;
	size_t cut = pin_excess(region->size, size);

	pin_assert(region->phase == PIN_BUILDING && size % pin_page_size() == 0);
	if (!base)
		return false;
	pin_sys_unmap(base + size, cut);
	pin_budget_refund(PIN_KIND_MALLOC, cut);
	PIN_GUARD(&pin_regions_lock);
	region->base = base;
	region->size = region->charged = size;
	region->is_unfaulted = !region->is_locked;
	pin_region_set_bounds(region, size);
	return true;
}
