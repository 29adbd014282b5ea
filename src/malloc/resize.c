/* resize.c - resize large blocks without stranding memory or holding it twice. */
#include "malloc/resize.h"

#include "base/memory.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "engine/idle.h"
#include "engine/policy.h"
#include "engine/reclaim.h"
#include "engine/request.h"
#include "engine/shortage.h"
#include "heap/threads.h"
#include "malloc/alteration.h"
#include "malloc/errands.h"
#include "malloc/remap.h"
#include "region/backlog.h"
#include "region/budget.h"

#include <string.h>

/* A smaller cut stays with the pool, or a loop that fills and shrinks would pin it each time. */
#define WORTH_GIVING_BACK (8 * PIN_MIB)

/* glibc remaps a block from this size, and so touches none of it. */
#define MAY_BE_SPARSE (128 * PIN_KIB)

/* Growing by this share at least, a block takes linear time over small steps. */
enum { GROWTH_SHARE = 8 };

bool pin_exceeds_memory(size_t size)
{
	return size > PIN_SURELY_FITS && size > pin_usable_memory();
}

/* If the block is alone in an area whose region can be remapped, takes that out of its pool. */
static bool lift(struct pin_extent *extent)
{
	struct pin_area *area = extent->area;
	struct pin_pool *pool = area->pool;
	PIN_GUARD(pin_pool_lock(pool));

	if (area->users > 1 || extent != area->first || area->region.hole_bytes > 0 ||
	    pin_area_marks(area, extent->base, extent->size) ||
	    !pin_extents_stock(&pool->extents) || !pin_region_reopen(&area->region))
		return false;
	pin_pool_uncount_block(extent);
	pin_extent_resize(&pool->extents, extent, area->region.ready);
	pin_map_set_entry(extent->base, 0);
	pin_map_set_areas(extent->base, extent->size, 0);
	pin_adjust(&pool->bytes, pin_load(&area->is_retired) ? 0 : -extent->size);
	pin_list_remove(&area->link);
	if (pool->open == area)
		pool->open = NULL;
	return true;
}

/* Puts it back, with the block now as large as the region. */
static void lower(struct pin_area *area)
{
	struct pin_pool *pool = area->pool;
	PIN_GUARD(pin_pool_lock(pool));
	struct pin_extent *extent = area->first;

	extent->base = area->region.base;
	extent->size = area->smallest = area->untouched = area->region.ready;
	area->is_too_large_to_stash = area->region.ready > PIN_LARGEST_STASHED_FROM;
	pin_pool_count_block(extent);
	pin_map_set_areas(extent->base, extent->size, pin_pack(area, NULL, pool->index, 0));
	pin_map_set_entry(extent->base, pin_pack(extent, NULL, 0, PIN_ENTRY_LARGE));
	pin_store(&area->is_retired, pin_load(&area->region.is_spoiled));
	pin_adjust(&pool->bytes, pin_load(&area->is_retired) ? 0 : extent->size);
	pin_list_push(&pool->areas, &area->link);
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

	if (!lift(block->extent))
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
	lower(area);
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
	char *first = pin_align_up(block->base + size, pin_page_size());
	char *end = pin_align_down(block->base + block->size, pin_page_size());

	if (first < end)
		pin_alterations_undo(block->extent->area, first, (size_t)(end - first));
	return true;
}

/* For a block that will move, and whose old extent may then lie unused. */
static void discard_past(const struct pin_block *block, size_t size)
{
	char *first = pin_align_up(block->base + size, pin_page_size());
	char *end = pin_align_down(block->base + block->size, pin_page_size());

	if (!pin_area_marks(block->extent->area, block->base, block->size))
		pin_discard_unless_pinned(first, (size_t)(end - first), MADV_DONTNEED);
}

/* A block that ends up small moves, or it would keep a mapping to itself.  That also leaves its old
 * region for the next request of a program that asks for a bound and keeps what it has needed. */
static bool shrink(struct pin_block *block, size_t size)
{
	bool is_ample = size >= pin_block_note(block) && pin_block_note(block) > 0;

	if (!is_ample && size >= PIN_OWN_REGION_FROM && block->size - size >= WORTH_GIVING_BACK &&
	    remap(block, size, false))
		return true;
	if (is_ample || (size > block->size / 2 && block->size - size < WORTH_GIVING_BACK))
		return keep_room(block, size);
	if (size > PIN_SMALL_MOST && !pin_block_should_move(block, size) &&
	    pin_block_resize(block, size))
		return true;
	if (block->size - size >= WORTH_GIVING_BACK)
		discard_past(block, size);
	return false;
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
	const struct pin_kind *kind = block->extent->area->region.placement->kind;

	if (pin_block_resize(block, size))
		return true;
	if (block->size < PIN_OWN_REGION_FROM || pin_exceeds_memory(size))
		return false;
	if (remap_larger(block, pin_max(size, block->size + block->size / GROWTH_SHARE), false))
		return true;
	if (pin_caches_close_stashes() ||
	    (pin_idle_bytes() > 0 && kind->timing != PIN_WHEN_WANTED &&
	     pin_budget_taken() + size - block->size > pin_budget(kind)))
		pin_reclaim(false, false);
	return remap_larger(block, size, true);
}

bool pin_block_refit(struct pin_block *block, size_t size)
{
	PIN_KEEP_ERRNO;

	pin_assert(block->owner == PIN_OWNER_CLIENT && !block->slab);
	if (block->is_held || size >= PIN_LARGEST ||
	    pin_area_marks(block->extent->area, block->base, block->size) & PIN_PAGE_REPLACED ||
	    !(size <= block->size ? shrink : grow)(block, size))
		return false;
	return pin_block_set_note(block, size);
}

static bool is_all_zero(const char *start, size_t size)
{
	return start[0] == 0 && memcmp(start, start + 1, size - 1) == 0;
}

/* To read an untouched page takes no memory. */
void pin_copy_sparsely(void *to, const void *from, size_t size)
{
	size_t copied = 0;

	for (size_t at = -(uintptr_t)to % PIN_GRANULE;
	     size >= MAY_BE_SPARSE && at + PIN_GRANULE <= size; at += PIN_GRANULE) {
		if (!is_all_zero((const char *)from + at, PIN_GRANULE) ||
		    !is_all_zero((char *)to + at, PIN_GRANULE))
			continue;
		memcpy((char *)to + copied, (const char *)from + copied, at - copied);
		copied = at + PIN_GRANULE;
	}
	memcpy((char *)to + copied, (const char *)from + copied, size - copied);
}
