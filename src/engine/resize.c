/* resize.c - resize large blocks without stranding memory or holding it twice. */
#include "engine/resize.h"

#include "base/pagesize.h"
#include "base/settings.h"
#include "engine/idle.h"
#include "engine/policy.h"
#include "engine/reclaim.h"
#include "engine/shortage.h"
#include "heap/alteration.h"
#include "heap/cache.h"
#include "region/backlog.h"
#include "region/budget.h"
#include "region/remap.h"

/* A smaller cut stays with the pool, or a loop that fills and shrinks would pin it each time. */
#define WORTH_GIVING_BACK (8 * PIN_MIB)

/* Growing by this share at least, a block takes linear time over small steps. */
enum { GROWTH_SHARE = 8 };

bool pin_block_should_move(const struct pin_block *block, size_t size)
{
	if (block->slab || size >= block->size)
		return false;
	struct pin_area *area = block->extent->area;
	PIN_GUARD(pin_pool_lock(area->pool));

	return !area->is_reserved && pin_shrinking_strands(area->region.ready, block->size, size);
}

static bool may_occupy(const char *start, size_t size)
{
	return pin_map_prepare(start, size, NULL) && pin_map_is_vacant(start, size);
}

static bool remap(struct pin_block *block, size_t size, bool is_last_try)
{
	struct pin_area *area = block->extent->area;
	struct pin_remap order = { .size = pin_round_up(size, pin_page_size()),
				   .may_occupy = may_occupy,
				   .may_downgrade = is_last_try && !pin_settings()->strict };
	struct pin_map_stock stock = { 0 };

	if (!pin_area_lift(block->extent))
		return false;
	/* Only a driver's reset leaves addresses that the map has and the kernel has not. */
	order.may_go_anywhere =
		is_last_try && !pin_active_targets() && pin_map_stock_up(&stock, size);
	bool is_remapped = pin_region_remap(&area->region, &order);

	if (order.may_go_anywhere) {
		pin_map_prepare(area->region.base, area->region.ready, &stock);
		pin_map_end_stock(&stock);
	}
	pin_backlog_admit(&area->region, area->region.ready, NULL);
	pin_area_lower(area);
	if (pin_backlog_has(PIN_WORK_LIVE))
		pin_backlog_ring();
	block->base = block->extent->base;
	block->size = block->extent->size;
	pin_assert(!is_remapped || block->size >= size);
	return is_remapped;
}

/* Room that is kept must not keep what the program has done to its pages. */
static bool keep_room(const struct pin_block *block, size_t size)
{
	pin_area_vacate(block->extent->area, block->base + size, block->size - size, false);
	return true;
}

static bool shrink(struct pin_block *block, size_t size)
{
	bool is_ample = size >= pin_block_note(block) && pin_block_note(block) > 0;

	if (!is_ample && block->size - size >= WORTH_GIVING_BACK && remap(block, size, false))
		return true;
	if (is_ample || (size > block->size / 2 && block->size - size < WORTH_GIVING_BACK))
		return keep_room(block, size);
	return size > PIN_SMALL_MOST && !pin_block_should_move(block, size) &&
	       pin_block_resize(block, size);
}

static bool remap_larger(struct pin_block *block, size_t size, bool is_last_try)
{
	struct pin_pinning pinning = pin_pinning_begin(pin_patience_of_malloc());
	bool is_remapped = remap(block, size, is_last_try);

	pin_pinning_end(pinning);
	return is_remapped;
}

static bool grow(struct pin_block *block, size_t size)
{
	if (pin_block_resize(block, size))
		return true;
	if (block->size < PIN_OWN_REGION_FROM || pin_exceeds_memory(size))
		return false;
	if (remap_larger(block, pin_max(size, block->size + block->size / GROWTH_SHARE), false))
		return true;
	if (pin_caches_close_stashes() ||
	    (pin_idle_bytes() > 0 && !pin_policy_of(block->extent->area->pool)->is_pinned_on_use &&
	     pin_budget_taken() + size - block->size > pin_budget(PIN_KIND_MALLOC)))
		pin_reclaim(false, false);
	return remap_larger(block, size, true);
}

bool pin_block_refit(struct pin_block *block, size_t size)
{
	PIN_KEEP_ERRNO;

	pin_assert(block->owner == PIN_OWNER_MALLOC && !block->slab);
	if (block->is_held || size >= PIN_LARGEST ||
	    !(size <= block->size ? shrink : grow)(block, size))
		return false;
	return pin_block_set_note(block, size);
}
