/* holes.c - turn free extents into holes, and back. */
#include "heap/holes.h"

#include "base/pagesize.h"

/* Each hole costs the process two mappings, of which the kernel allows about 65,000.  So the more
 * holes a pool has, the larger the next must be: one page more for each 64. */
enum { HOLES_PER_PAGE = 64, MOST_HOLES = 4096 };

static bool is_hole(const struct pin_extent *extent) PIN_REQUIRES(pin_any_pool_lock)
{
	return extent && extent->kind == PIN_EXTENT_HOLE;
}

static void unlist(struct pin_extent *hole) PIN_REQUIRES(pin_any_pool_lock)
{
	if (!pin_is_linked(&hole->link))
		return;
	pin_list_remove(&hole->link);
	hole->area->pool->hole_count--;
}

static size_t whole_pages_in(const struct pin_extent *extent)
{
	return pin_excess(pin_round_down((uintptr_t)extent->base + extent->size, pin_page_size()),
			  pin_round_up((uintptr_t)extent->base, pin_page_size()));
}

static struct pin_extent *join_next(struct pin_pool *pool, struct pin_extent *hole)
	PIN_REQUIRES(pin_any_pool_lock)
{
	unlist(hole->after);
	pin_extent_swallow_next(&pool->extents, hole);
	return hole;
}

/* Makes one hole of a free extent's whole pages and of the holes beside it. */
static struct pin_extent *hollow_out(struct pin_pool *pool, struct pin_extent *extent)
	PIN_REQUIRES(pin_any_pool_lock)
{
	pin_extent_take(&pool->extents, extent, whole_pages_in(extent), pin_page_size());
	extent->kind = PIN_EXTENT_HOLE;
	pin_list_push(&pool->holes, &extent->link);
	pool->hole_count++;
	if (is_hole(extent->after))
		join_next(pool, extent);
	return is_hole(extent->before) ? join_next(pool, extent->before) : extent;
}

static bool is_worth_a_hole(const struct pin_pool *pool, size_t size)
	PIN_REQUIRES(pin_any_pool_lock)
{
	return pool->hole_count < MOST_HOLES &&
	       size >= pin_page_size() * (1 + pool->hole_count / HOLES_PER_PAGE);
}

size_t pin_holes_make(struct pin_area *area)
{
	struct pin_pool *pool = area->pool;
	size_t before = area->region.hole_bytes;
	bool may_discard = pool->placement.kind->timing != PIN_WHEN_MADE &&
			   pin_placement_unit(&pool->placement) == pin_page_size();

	pin_assert(area->users > 0 && !pin_load(&area->is_retired));
	for (struct pin_extent *extent = area->first; extent; extent = extent->after) {
		char *start = pin_align_up(extent->base, pin_page_size());
		size_t size = extent->kind == PIN_EXTENT_FREE ? whole_pages_in(extent) : 0;

		if (is_worth_a_hole(pool, size) && pin_extents_stock(&pool->extents) &&
		    pin_region_make_hole(&area->region, start, size)) {
			pin_map_set_areas(start, size, 0);
			pin_adjust(&pool->bytes, -size);
			extent = hollow_out(pool, extent);
		} else if (size > 0 && may_discard) {
			pin_discard_unless_pinned(start, size, MADV_DONTNEED);
		}
	}
	return area->region.hole_bytes - before;
}

/* Makes the last `size` bytes of a hole free, and returns the extent that has them. */
static struct pin_extent *restore(struct pin_extent *hole, size_t size)
	PIN_REQUIRES(pin_any_pool_lock)
{
	struct pin_area *area = hole->area;
	struct pin_pool *pool = area->pool;

	pin_map_set_areas(hole->base + hole->size - size, size,
			  pin_pack(area, NULL, pool->index, 0));
	pin_adjust(&pool->bytes, pin_load(&area->is_retired) ? 0 : size);
	if (size < hole->size) {
		pin_extent_resize(&pool->extents, hole, hole->size - size);
		return hole->after;
	}
	unlist(hole);
	pin_extent_give(&pool->extents, hole);
	return hole;
}

struct pin_extent *pin_holes_fill(struct pin_pool *pool, const struct pin_want *want, size_t step,
				  struct pin_error *error)
{
	size_t least = pin_round_up(want->size + pin_excess(want->alignment, pin_page_size()),
				    pin_page_size());

	pin_list_for_each(struct pin_extent, hole, &pool->holes, link) {
		if (hole->size < least)
			continue;
		size_t size = pin_clamp(pin_round_up(step, pin_page_size()), least, hole->size);

		if (pin_region_fill_hole(&hole->area->region, hole->base + hole->size - size, size,
					 error))
			return restore(hole, size);
		if (error->code)
			break;
	}
	return NULL;
}

void pin_holes_withdraw(struct pin_area *area)
{
	for (struct pin_extent *extent = area->first; extent; extent = extent->after)
		if (is_hole(extent))
			unlist(extent);
}

void pin_holes_merge(struct pin_area *area)
{
	for (struct pin_extent *extent = area->first; extent; extent = extent->after)
		if (is_hole(extent))
			restore(extent, extent->size);
}
