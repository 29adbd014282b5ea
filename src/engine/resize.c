/* resize.c - resize large blocks without stranding memory or holding it twice. */
#include "engine/resize.h"

#include "base/pagesize.h"
#include "engine/policy.h"
#include "region/backlog.h"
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
	PIN_GUARD(&area->pool->lock);

	return !area->is_reserved && pin_shrinking_strands(area->region.ready, block->size, size);
}

static bool may_occupy(const char *start, size_t size)
{
	return pin_map_prepare(start, size) && pin_map_is_vacant(start, size);
}

static bool remap(struct pin_block *block, size_t size)
{
	struct pin_area *area = block->extent->area;

	if (!pin_area_lift(block->extent))
		return false;
	bool is_remapped =
		pin_region_remap(&area->region, pin_round_up(size, pin_page_size()), may_occupy);

	pin_backlog_admit(&area->region, area->region.ready, NULL);
	pin_area_lower(area);
	if (pin_backlog_has(PIN_WORK_LIVE))
		pin_backlog_ring();
	block->base = block->extent->base;
	block->size = block->extent->size;
	return is_remapped;
}

static bool shrink(struct pin_block *block, size_t size)
{
	bool is_ample = size >= pin_block_note(block) && pin_block_note(block) > 0;

	if (!is_ample && block->size - size >= WORTH_GIVING_BACK && remap(block, size))
		return true;
	if (is_ample || (size > block->size / 2 && block->size - size < WORTH_GIVING_BACK))
		return true;
	return size > PIN_SMALL_MOST && !pin_block_should_move(block, size) &&
	       pin_block_resize(block, size);
}

static bool grow(struct pin_block *block, size_t size)
{
	return pin_block_resize(block, size) ||
	       (block->size >= PIN_OWN_REGION_FROM &&
		remap(block, pin_max(size, block->size + block->size / GROWTH_SHARE)));
}

bool pin_block_refit(struct pin_block *block, size_t size)
{
	PIN_KEEP_ERRNO;

	if (block->is_held || size >= PIN_LARGEST ||
	    !(size <= block->size ? shrink : grow)(block, size))
		return false;
	return pin_block_set_note(block, size);
}
