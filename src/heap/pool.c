/* pool.c - keep the pools, their areas, and which of those are idle. */
#include "heap/pool.h"

#include "base/memory.h"
#include "base/meta.h"
#include "base/settings.h"
#include "heap/checker.h"
#include "heap/helper.h"
#include "region/budget.h"

#include <errno.h>

/* Pageable memory is cheap to get again. */
#define MOST_IDLE_PAGEABLE (32 * PIN_MIB)

static struct pin_lock table_lock;
static _Atomic(struct pin_pool *) pools[PIN_POOL_LIMIT]; /* written under table_lock */

/* Of all pools but the pageable ones. */
static _Atomic size_t idle_bytes;
static _Atomic size_t slab_area_bytes;

static PIN_TLS size_t released_here;

struct pin_pool *pin_pool_at(unsigned int index)
{
	/* Acquire, paired with the release in pin_pool_for(): publishes its constants. */
	return atomic_load_explicit(&pools[index], memory_order_acquire);
}

struct pin_pool *pin_pool_after(const struct pin_pool *pool)
{
	if (!pool)
		return pin_pool_at(PIN_POOL_MALLOC) ?: pin_pool_at(PIN_POOL_FIRST);
	return pool->index + 1 < PIN_POOL_LIMIT ? pin_pool_at(pool->index + 1U) : NULL;
}

struct pin_pool *pin_pool_for(const struct pin_placement *placement, struct pin_error *error)
{
	unsigned int index = placement->kind == PIN_KIND_MALLOC ? PIN_POOL_MALLOC : PIN_POOL_FIRST;
	struct pin_pool *pool = NULL;

	pin_lock(&table_lock);
	while (index < PIN_POOL_LIMIT && (pool = pin_pool_at(index)) &&
	       !pin_placement_equals(&pool->placement, placement))
		index++;
	if (index == PIN_POOL_LIMIT) {
		pool = NULL;
		pin_fail(error, ENOMEM, "%d different placements are in use already",
			 PIN_POOL_LIMIT - PIN_POOL_FIRST);
	} else if (!pool && (pool = pin_meta_alloc(sizeof(*pool)))) {
		pool->placement = *placement;
		pool->index = (uint8_t)index;
		pool->has_whole_blocks = placement->spread == PIN_SPREAD_STRIPES;
		atomic_store_explicit(&pools[index], pool, memory_order_release);
	} else if (!pool) {
		pin_refuse_metadata(error);
	}
	pin_unlock(&table_lock);
	return pool;
}

static inline bool is_pageable(const struct pin_pool *pool)
{
	return pool->placement.kind == PIN_KIND_PAGEABLE;
}

static inline void begin_idling(struct pin_pool *pool, struct pin_area *area)
{
	pin_list_push(&pool->idle, &area->idle_link);
	pool->idle_bytes += area->region.ready;
	if (!is_pageable(pool))
		pin_add(&idle_bytes, area->region.ready);
}

static inline void stop_idling(struct pin_pool *pool, struct pin_area *area)
{
	if (!pin_is_linked(&area->idle_link))
		return;
	pin_list_remove(&area->idle_link);
	pool->idle_bytes -= area->region.ready;
	if (!is_pageable(pool))
		pin_sub(&idle_bytes, area->region.ready);
}

static void recount_slab_area(struct pin_area *area)
{
	bool counts = area->slabs > 0 && !is_pageable(area->pool) && !pin_load(&area->is_retired);
	size_t charge = counts ? area->region.ready : 0;

	if (charge != area->slab_charge)
		pin_add(&slab_area_bytes, charge - area->slab_charge);
	area->slab_charge = charge;
}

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
		stop_idling(pool, area);
	want->is_zero = extent->base >= area->region.base + area->untouched;
	note_handed_out(extent);
	if (!want->slab_of) {
		extent->kind = PIN_EXTENT_LARGE;
		extent->note = 0;
		pin_store(&extent->state, want->owner);
		pin_map_set_entry(extent->base, pin_pack(extent, NULL, 0, PIN_ENTRY_LARGE));
		pool->large_bytes += size;
	}
	return extent;
}

struct pin_extent *pin_pool_take(struct pin_pool *pool, struct pin_want *want, bool is_thorough)
{
	struct pin_extents *extents = &pool->extents;
	struct pin_extent *extent;

	pin_lock(&pool->lock);
	if (unlikely(pool->has_whole_blocks))
		extent = pin_extents_find_whole(extents, want->size, want->alignment);
	else
		extent = pin_extents_find(extents, want->size, want->alignment, is_thorough);
	if (!extent && want->slab_of)
		extent = pin_extents_find(extents, pin_want_least(want), want->alignment, false);
	extent = extent && pin_extents_stock(extents) ? carve(pool, extent, want) : NULL;
	pin_unlock(&pool->lock);
	return extent;
}

/* Hands the heap the last `size` bytes that are ready. */
static void extend(struct pin_pool *pool, struct pin_area *area, size_t size)
{
	char *base = area->region.base + area->region.ready - size;

	pin_extents_append(&pool->extents, area, base, size);
	pin_map_set_areas(base, size, pin_pack(area, NULL, pool->index, 0));
	pin_checker_close(pool, base, size);
	pin_add(&pool->bytes, size);
	recount_slab_area(area);
}

/* The reverse, for `size` free bytes from `base` to the end. */
static void curtail(struct pin_pool *pool, struct pin_area *area, char *base, size_t size)
{
	pin_extents_shorten(&pool->extents, area, size);
	pin_map_set_areas(base, size, 0);
	pin_checker_forget(pool, base, size);
	released_here += size;
	if (!pin_load(&area->is_retired))
		pin_sub(&pool->bytes, size);
	recount_slab_area(area);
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

		stop_idling(pool, area);
		size_t size = pin_region_advance(&area->region, least, pin_max(least, step), error);

		if (size == 0 && was_idle)
			begin_idling(pool, area);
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

static uint64_t without_pool(uint64_t entry)
{
	return entry ^ pin_pack(NULL, NULL, pin_packed_pool(entry), 0);
}

void pin_pool_publish_slab(struct pin_extent *extent, struct pin_slab *slab, uint64_t entry)
{
	struct pin_area *area = extent->area;

	pin_lock(&area->pool->lock);
	extent->kind = PIN_EXTENT_SLAB;
	extent->slab = slab;
	pin_map_set_entries(extent->base, extent->size,
			    pin_load(&area->is_retired) ? without_pool(entry) : entry);
	area->slabs++;
	recount_slab_area(area);
	pin_unlock(&area->pool->lock);
}

/* Takes an area with no users out of its pool, unlocks the pool and gives the region up. */
static PIN_NOINLINE size_t unlock_and_release(struct pin_pool *pool, struct pin_area *area)
{
	size_t size = area->region.ready;

	stop_idling(pool, area);
	curtail(pool, area, area->region.base, size);
	pin_list_remove(&area->link);
	if (pool->open == area)
		pool->open = NULL;
	pin_unlock(&pool->lock);
	if (!pin_region_discard(&area->region))
		pin_helper_ring();
	return size;
}

static struct pin_area *oldest_idle(const struct pin_pool *pool)
{
	struct pin_area *oldest = NULL;

	pin_list_for_each(struct pin_area, area, &pool->idle, idle_link)
		oldest = area;
	return oldest;
}

void pin_pool_shed(struct pin_pool *pool, size_t bytes)
{
	size_t released = 0;

	while (released < bytes) {
		pin_lock(&pool->lock);
		struct pin_area *area =
			bytes == SIZE_MAX
				? pin_list_entry(pool->idle.first, struct pin_area, idle_link)
				: oldest_idle(pool);

		if (!area) {
			pin_unlock(&pool->lock);
			break;
		}
		released += unlock_and_release(pool, area);
	}
}

size_t pin_pools_released(void)
{
	return released_here;
}

bool pin_slabs_endanger_cap(void)
{
	const struct pin_size_setting *cap = &pin_settings()->cache_max;

	return cap->is_set && pin_load(&slab_area_bytes) > cap->bytes;
}

static size_t idle_allowance(size_t idle)
{
	const struct pin_settings *settings = pin_settings();
	size_t hidden = pin_load(&slab_area_bytes);

	if (!settings->cache_max.is_set)
		return idle <= PIN_SURELY_FITS && !settings->max.is_set ? idle : pin_idle_cap();
	/* Past the cap, the caches are bypassed and hide nothing. */
	return settings->cache_max.bytes - (hidden > settings->cache_max.bytes ? 0 : hidden);
}

static size_t idle_excess(void)
{
	size_t idle = pin_load(&idle_bytes);

	return pin_excess(idle, idle_allowance(idle));
}

void pin_pools_keep_to_cap(void)
{
	for (struct pin_pool *pool = NULL; idle_excess() > 0 && (pool = pin_pool_after(pool));)
		if (!is_pageable(pool))
			pin_pool_shed(pool, idle_excess());
}

bool pin_pools_have_idle(void)
{
	return pin_load(&idle_bytes) > 0;
}

static PIN_NOINLINE void unlock_emptied(struct pin_pool *pool, struct pin_area *area)
{
	size_t size = area->region.ready;
	size_t allowance = is_pageable(pool) ? MOST_IDLE_PAGEABLE
					     : idle_allowance(pin_load(&idle_bytes) + size);

	if (pin_load(&area->is_retired) || (size > allowance && !area->is_reserved)) {
		unlock_and_release(pool, area);
		return;
	}
	if (!area->is_reserved)
		begin_idling(pool, area);
	size_t idle = is_pageable(pool) ? pool->idle_bytes : pin_load(&idle_bytes);

	pin_unlock(&pool->lock);
	if (idle > allowance && is_pageable(pool))
		pin_pool_shed(pool, idle - allowance);
	else if (idle > allowance)
		pin_pools_keep_to_cap();
}

static inline void leave_and_unlock(struct pin_pool *pool, struct pin_area *area)
{
	if (--area->users == 0)
		unlock_emptied(pool, area);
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

	pin_lock(&pool->lock);
	if (extent->kind == PIN_EXTENT_LARGE) {
		pin_map_set_entry(extent->base, 0);
		pool->large_bytes -= extent->size;
	} else if (extent->kind == PIN_EXTENT_SLAB) {
		pin_map_set_entries(extent->base, extent->size, 0);
		area->slabs--;
		recount_slab_area(area);
	}
	pin_extent_give(&pool->extents, extent);
	leave_and_unlock(pool, area);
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

void pin_pool_trim(struct pin_pool *pool, bool ends_reservations)
{
	pin_lock(&pool->lock);
	pin_list_for_each(struct pin_area, area, &pool->areas, link) {
		if (ends_reservations && area->is_reserved && area->users == 0)
			begin_idling(pool, area);
		area->is_reserved &= !ends_reservations;
		unlock_free_tail(pool, area);
	}
	pin_unlock(&pool->lock);
	pin_pool_shed(pool, SIZE_MAX);
}

static void retire(struct pin_pool *pool, struct pin_area *area)
{
	pin_store(&area->is_retired, true);
	pin_sub(&pool->bytes, area->region.ready);
	recount_slab_area(area);
	pin_extents_withdraw(&pool->extents, area);
	if (pool->open == area)
		pool->open = NULL;
	for (const struct pin_extent *extent = area->first; extent; extent = extent->after)
		if (extent->kind == PIN_EXTENT_SLAB)
			pin_map_set_entries(extent->base, extent->size,
					    without_pool(pin_map_entry(extent->base)));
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
		unlock_and_release(pool, area);
	pin_unlock(&pool->lock);
}

void pin_pools_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_PREPARE)
		pin_lock(&table_lock);
	pin_for_each_pool(pool) {
		for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++)
			pin_lock_over_fork(&pool->centrals[size_class].lock, phase);
		pin_lock_over_fork(&pool->lock, phase);
		if (phase == PIN_FORK_CHILD)
			pin_store(&pool->is_growing, 0);
	}
	if (phase != PIN_FORK_PREPARE)
		pin_unlock(&table_lock);
}
