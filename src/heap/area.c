/* area.c - add areas to a pool, hand out and take back their extents, and give them up. */
#include "heap/area.h"

#include "base/pagesize.h"
#include "heap/checker.h"
#include "heap/helper.h"
#include "heap/idle.h"

static PIN_TLS size_t released_here;

static inline void note_handed_out(struct pin_extent *extent)
{
	struct pin_area *area = extent->area;

	area->untouched =
		pin_max(area->untouched, (size_t)(extent->base - area->region.base) + extent->size);
}

static inline struct pin_extent *carve(struct pin_pool *pool, struct pin_extent *extent,
				       struct pin_want *want)
{
	struct pin_area *area = extent->area;
	size_t size = want->size;

	if (unlikely(extent->size < size))
		size = pin_round_up(extent->size / want->slab_of * want->slab_of, PIN_GRANULE);
	pin_extent_take(&pool->extents, extent, size, want->alignment);
	if (area->users++ == 0)
		pin_idle_end(area);
	want->is_zero = extent->base >= area->region.base + area->untouched;
	note_handed_out(extent);
	if (!want->slab_of) {
		extent->kind = PIN_EXTENT_LARGE;
		extent->note = 0;
		pin_store(&extent->state, want->owner);
		pin_map_set_entry(extent->base, pin_pack(extent, NULL, 0, PIN_ENTRY_LARGE));
		pool->large_bytes += size;
		pool->peak_large_bytes = pin_max(pool->peak_large_bytes, pool->large_bytes);
	}
	return extent;
}

/* One small block would keep it from the next large request, and from being released. */
static inline bool is_too_good(const struct pin_pool *pool, const struct pin_area *area,
			       size_t size)
{
	return size < PIN_OWN_REGION_FROM && pin_is_linked(&area->idle_link) &&
	       area->region.ready >
		       pin_max(PIN_MOST_STEP, 8 * (pin_load(&pool->bytes) - pool->idle_bytes));
}

struct pin_extent *pin_pool_take(struct pin_pool *pool, struct pin_want *want,
				 enum pin_search search)
{
	struct pin_extents *extents = &pool->extents;
	struct pin_extent *extent;

	pin_lock(&pool->lock);
	if (unlikely(pool->has_whole_blocks))
		extent = pin_extents_find_whole(extents, want->size, want->alignment);
	else
		extent = pin_extents_find(extents, want->size, want->alignment,
					  search != PIN_SEARCH_QUICK);
	if (!extent && want->slab_of)
		extent = pin_extents_find(extents, pin_want_least(want), want->alignment, false);
	if (extent && search != PIN_SEARCH_DESPERATE && !pool->has_whole_blocks &&
	    is_too_good(pool, extent->area, want->size))
		extent = NULL;
	extent = extent && pin_extents_stock(extents) ? carve(pool, extent, want) : NULL;
	pin_unlock(&pool->lock);
	return extent;
}

static void count_bytes(struct pin_area *area, ptrdiff_t change)
{
	pin_add(&area->pool->bytes, (size_t)change);
	pin_store(&area->pool->peak_bytes,
		  pin_max(pin_load(&area->pool->peak_bytes), pin_load(&area->pool->bytes)));
	if (change < 0)
		pin_idle_tick(area->pool);
	if (area->is_shared)
		pin_add(&area->pool->shared_bytes, (size_t)change);
}

/* Hands the heap the last `size` bytes that are ready. */
static void extend(struct pin_pool *pool, struct pin_area *area, size_t size)
{
	char *base = area->region.base + area->region.ready - size;

	pin_extents_append(&pool->extents, area, base, size);
	pin_map_set_areas(base, size, pin_pack(area, NULL, pool->index, 0));
	pin_checker_close(pool, base, size);
	count_bytes(area, (ptrdiff_t)size);
	pin_idle_recount_slabs(area);
}

/* The reverse, for `size` free bytes from `base` to the end. */
static void curtail(struct pin_pool *pool, struct pin_area *area, char *base, size_t size)
{
	pin_extents_shorten(&pool->extents, area, size);
	pin_map_set_areas(base, size, 0);
	pin_checker_forget(pool, base, size);
	released_here += size;
	if (!pin_load(&area->is_retired))
		count_bytes(area, -(ptrdiff_t)size);
	pin_idle_recount_slabs(area);
}

static struct pin_extent *advance(struct pin_pool *pool, struct pin_want *want, size_t step,
				  struct pin_error *error)
{
	struct pin_area *area = pool->open;
	struct pin_extent *last = area->last;
	char *end = last->base + last->size;
	char *start =
		pin_align_up(last->kind == PIN_EXTENT_FREE ? last->base : end, want->alignment);
	size_t least = pin_excess((uintptr_t)start + want->size, (uintptr_t)end);

	if (least > 0) {
		bool was_idle = pin_is_linked(&area->idle_link);

		pin_idle_end(area);
		size_t size = pin_region_advance(&area->region, least, pin_max(least, step), error);

		if (size == 0 && was_idle)
			pin_idle_begin(area);
		if (size == 0)
			return NULL;
		extend(pool, area, size);
	}
	return carve(pool, area->last, want);
}

struct pin_extent *pin_pool_advance(struct pin_pool *pool, struct pin_want *want, size_t step,
				    struct pin_error *error)
{
	struct pin_extent *extent = NULL;

	error->code = 0;
	pin_lock(&pool->lock);
	if (pool->open && pin_extents_stock(&pool->extents))
		extent = advance(pool, want, step, error);
	pin_unlock(&pool->lock);
	return extent;
}

static bool adopt(struct pin_pool *pool, struct pin_area *area)
{
	if (!pin_extents_stock(&pool->extents))
		return false;
	area->pool = pool;
	area->untouched = area->region.method == PIN_METHOD_DRIVER ? area->region.ready : 0;
	pin_list_push(&pool->areas, &area->link);
	extend(pool, area, area->region.ready);
	return true;
}

struct pin_extent *pin_pool_add(struct pin_pool *pool, struct pin_area *area, struct pin_want *want)
{
	struct pin_extent *extent = NULL;

	area->is_shared = want->size < PIN_OWN_REGION_FROM;
	pin_lock(&pool->lock);
	if (adopt(pool, area)) {
		extent = carve(pool, area->first, want);
		if (pin_region_can_advance(&area->region))
			pool->open = area;
	}
	pin_unlock(&pool->lock);
	return extent;
}

bool pin_pool_add_reserved(struct pin_pool *pool, struct pin_area *area)
{
	area->is_reserved = true;
	pin_lock(&pool->lock);
	bool is_added = adopt(pool, area);

	pin_unlock(&pool->lock);
	return is_added;
}

void pin_pool_publish_slab(struct pin_extent *extent, struct pin_slab *slab, uint64_t entry)
{
	struct pin_area *area = extent->area;

	pin_lock(&area->pool->lock);
	extent->kind = PIN_EXTENT_SLAB;
	extent->slab = slab;
	pin_map_set_entries(extent->base, extent->size,
			    pin_load(&area->is_retired) ? entry : entry | PIN_ENTRY_CACHEABLE);
	area->slabs++;
	pin_idle_recount_slabs(area);
	pin_unlock(&area->pool->lock);
}

size_t pin_area_release_and_unlock(struct pin_area *area)
{
	struct pin_pool *pool = area->pool;
	size_t size = area->region.ready;

	pin_idle_end(area);
	curtail(pool, area, area->region.base, size);
	pin_list_remove(&area->link);
	if (pool->open == area)
		pool->open = NULL;
	pin_unlock(&pool->lock);
	if (!pin_region_discard(&area->region))
		pin_helper_ring();
	return size;
}

size_t pin_pools_released(void)
{
	return released_here;
}

static inline void leave_and_unlock(struct pin_pool *pool, struct pin_area *area)
{
	if (--area->users == 0)
		pin_idle_settle_and_unlock(area);
	else
		pin_unlock(&pool->lock);
}

void pin_pool_leave(struct pin_area *area)
{
	pin_lock(&area->pool->lock);
	leave_and_unlock(area->pool, area);
}

void pin_pool_give(struct pin_extent *extent)
{
	struct pin_area *area = extent->area;
	struct pin_pool *pool = area->pool;
	bool had_slabs = false;

	pin_lock(&pool->lock);
	if (extent->kind == PIN_EXTENT_LARGE) {
		pin_map_set_entry(extent->base, 0);
		pool->large_bytes -= extent->size;
	} else if (extent->kind == PIN_EXTENT_SLAB) {
		pin_map_set_entries(extent->base, extent->size, 0);
		had_slabs = --area->slabs == 0;
		pin_idle_recount_slabs(area);
	}
	pin_extent_give(&pool->extents, extent);
	leave_and_unlock(pool, area);
	if (had_slabs)
		pin_idle_keep_to_cap();
}

bool pin_pool_resize(struct pin_extent *extent, size_t size)
{
	struct pin_pool *pool = extent->area->pool;
	size_t old_size = extent->size;

	if (pool->has_whole_blocks)
		return false;
	pin_lock(&pool->lock);
	bool is_resized = pin_extent_resize(&pool->extents, extent, size);

	pool->large_bytes += extent->size - old_size;
	note_handed_out(extent);
	pin_unlock(&pool->lock);
	return is_resized;
}

/* mlock alone can let go of part of a region. */
static void unlock_free_tail(struct pin_pool *pool, struct pin_area *area)
{
	char *start = pin_align_up(area->last->base, pin_page_size());
	size_t ready = (size_t)(start - area->region.base);
	size_t size = area->region.ready - ready;

	if (area->last->kind == PIN_EXTENT_FREE && !area->is_reserved && ready > 0 && size > 0 &&
	    pin_region_retreat(&area->region, ready))
		curtail(pool, area, start, size);
}

void pin_pool_tighten(struct pin_pool *pool, size_t coming)
{
	pin_lock(&pool->lock);
	size_t needed = pin_max(pool->peak_large_bytes, pool->large_bytes + coming) +
			pin_load(&pool->shared_bytes);
	size_t limit = pin_max(needed + needed / 4, pin_load(&pool->peak_bytes));

	pin_list_for_each(struct pin_area, area, &pool->areas, link) {
		if (pin_load(&pool->bytes) + coming <= limit)
			break;
		if (area->last->size >= PIN_OWN_REGION_FROM)
			unlock_free_tail(pool, area);
	}
	pin_unlock(&pool->lock);
}

void pin_pool_trim(struct pin_pool *pool, bool ends_reservations)
{
	pin_lock(&pool->lock);
	pool->peak_large_bytes = pool->large_bytes;
	pin_list_for_each(struct pin_area, area, &pool->areas, link) {
		if (ends_reservations && area->is_reserved && area->users == 0)
			pin_idle_begin(area);
		area->is_reserved &= !ends_reservations;
		pin_idle_recount_slabs(area);
		unlock_free_tail(pool, area);
	}
	pin_unlock(&pool->lock);
	pin_idle_shed(pool, SIZE_MAX);
	pin_store(&pool->peak_bytes, 0);
}

static void retire(struct pin_pool *pool, struct pin_area *area)
{
	pin_store(&area->is_retired, true);
	count_bytes(area, -(ptrdiff_t)area->region.ready);
	pin_idle_recount_slabs(area);
	pin_extents_withdraw(&pool->extents, area);
	if (pool->open == area)
		pool->open = NULL;
	for (const struct pin_extent *extent = area->first; extent; extent = extent->after)
		if (extent->kind == PIN_EXTENT_SLAB)
			pin_map_set_entries(extent->base, extent->size,
					    pin_map_entry(extent->base) &
						    ~(uint64_t)PIN_ENTRY_CACHEABLE);
}

static struct pin_area *find_unused_retired(const struct pin_pool *pool)
{
	pin_list_for_each(struct pin_area, area, &pool->areas, link)
		if (area->users == 0 && pin_load(&area->is_retired))
			return area;
	return NULL;
}

void pin_pool_retire_spoiled(struct pin_pool *pool)
{
	pin_lock(&pool->lock);
	pin_list_for_each(struct pin_area, area, &pool->areas, link) {
		if (pin_load(&area->region.is_spoiled) && !pin_load(&area->is_retired)) {
			pin_region_guard_addresses(&area->region);
			retire(pool, area);
		}
	}
	for (struct pin_area *area; (area = find_unused_retired(pool)); pin_lock(&pool->lock))
		pin_area_release_and_unlock(area);
	pin_unlock(&pool->lock);
}
