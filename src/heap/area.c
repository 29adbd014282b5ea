/* area.c - keep a pool's areas, and the figures that the engine decides by. */
#include "heap/area.h"

#include "base/pagesize.h"
#include "heap/checker.h"
#include "heap/holes.h"
#include "heap/sweep.h"
#include "region/backlog.h"

#define BASIC_QUOTAS (32 * PIN_MIB) /* two full stashes */

PIN_TLS uint64_t pin_area_emptied_at;
_Atomic size_t pin_slab_area_bytes;

static PIN_TLS size_t released_here;

/* Each call gives a later time than the last, so that areas which turn idle within one tick of the
 * clock keep their order.  If two threads race and get the same, it does no harm. */
static inline uint64_t note_emptied(void)
{
	static _Atomic uint64_t latest;

	pin_area_emptied_at = pin_max(pin_now_roughly(), pin_load(&latest) + 1);
	pin_store(&latest, pin_area_emptied_at);
	return pin_area_emptied_at;
}

static inline struct pin_queue *idle_queue(const struct pin_area *area)
	PIN_REQUIRES(pin_any_pool_lock)
{
	return &area->pool->idle_by_order[pin_log2(area->region.ready)];
}

static inline void begin_idle(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock)
{
	area->idle_since = note_emptied();
	pin_queue_append(idle_queue(area), &area->idle_link);
	pin_adjust(&area->pool->idle_bytes, area->region.ready);
}

static inline bool end_idle(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock)
{
	if (!pin_is_linked(&area->idle_link))
		return false;
	pin_queue_remove(idle_queue(area), &area->idle_link);
	pin_adjust(&area->pool->idle_bytes, -area->region.ready);
	return true;
}

struct pin_area *pin_pool_idle_area(struct pin_pool *pool, enum pin_idle_choice choice)
{
	struct pin_area *chosen = NULL;

	pin_assert_locked(pin_pool_lock(pool));
	for (int order = PIN_GRANULE_SHIFT; order < PIN_ADDRESS_BITS; order++) {
		struct pin_area *area = pin_list_entry(pool->idle_by_order[order].list.first,
						       struct pin_area, idle_link);

		if (area && (!chosen || choice == PIN_LARGEST_IDLE ||
			     (choice == PIN_OLDEST_IDLE && area->idle_since < chosen->idle_since)))
			chosen = area;
	}
	return chosen;
}

static void recount_slabs(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock)
{
	bool counts = area->slabs > 0 && area->pool->placement.kind != &pin_pageable_kind &&
		      !area->is_reserved && !pin_load(&area->is_retired);
	size_t charge = counts ? area->region.ready : 0;

	if (charge != area->slab_charge)
		pin_add(&pin_slab_area_bytes, charge - area->slab_charge);
	area->slab_charge = charge;
}

static size_t most_quotas(const struct pin_pool *pool, size_t quotas)
{
	return BASIC_QUOTAS + pin_excess(pin_load(&pool->taken), quotas);
}

bool pin_pool_grant_quota(struct pin_pool *pool, size_t bytes)
{
	size_t quotas = pin_load(&pool->stash_quotas);

	do {
		if (quotas + bytes > most_quotas(pool, quotas + bytes))
			return false;
	} while (!atomic_compare_exchange_weak(&pool->stash_quotas, &quotas, quotas + bytes));
	return true;
}

bool pin_pool_has_excess_quotas(const struct pin_pool *pool)
{
	size_t quotas = pin_load(&pool->stash_quotas);
	size_t most = most_quotas(pool, quotas);

	return quotas > most + most / 3;
}

static inline void count_taken(struct pin_pool *pool, struct pin_extent *extent)
	PIN_REQUIRES(pin_any_pool_lock)
{
	struct pin_area *area = extent->area;

	pin_adjust(&pool->taken, extent->size);
	pool->taken_by_order[pin_log2(extent->size)] += extent->size;
	pool->peak_taken = pin_max(pool->peak_taken, pin_load(&pool->taken));
	area->untouched =
		pin_max(area->untouched, (size_t)(extent->base - area->region.base) + extent->size);
}

static inline void count_given(struct pin_pool *pool, size_t size) PIN_REQUIRES(pin_any_pool_lock)
{
	pin_adjust(&pool->taken, -size);
	pool->taken_by_order[pin_log2(size)] -= size;
	if (unlikely(pin_pool_has_excess_quotas(pool)))
		note_emptied();
}

static inline struct pin_extent *carve(struct pin_pool *pool, struct pin_extent *extent,
				       struct pin_want *want) PIN_REQUIRES(pin_any_pool_lock)
{
	struct pin_area *area = extent->area;
	size_t size = want->slack ? extent->size : want->size;

	pin_assert(!pin_load(&area->is_retired));
	if (unlikely(extent->size < size))
		size = pin_round_up(extent->size / want->slab_of * want->slab_of, PIN_GRANULE);
	pin_extent_take(&pool->extents, extent, size, want->alignment);
	if (area->users++ == 0)
		end_idle(area);
	area->smallest = pin_min(area->smallest, size);
	want->is_zero = extent->base >= area->region.base + area->untouched;
	count_taken(pool, extent);
	if (!want->slab_of) {
		extent->kind = PIN_EXTENT_LARGE;
		extent->note = 0;
		pin_store(&extent->state, want->owner);
		pin_map_set_entry(extent->base, pin_pack(extent, NULL, 0, PIN_ENTRY_LARGE));
		pin_adjust(&pool->blocks, 1);
	}
	return extent;
}

struct pin_extent *pin_pool_take(struct pin_pool *pool, struct pin_want *want, size_t looks)
{
	PIN_GUARD(pin_pool_lock(pool));
	struct pin_extents *extents = &pool->extents;
	struct pin_extent *extent;

	want->was_barred = false;
	if (unlikely(pool->policy.has_whole_blocks))
		extent = pin_extents_find_whole(extents, want);
	else
		extent = pin_extents_find(extents, want->size, want, looks);
	if (!extent && want->slab_of)
		extent = pin_extents_find(extents, pin_want_least(want), want, PIN_QUICK_LOOKS);
	return extent && pin_extents_stock(extents) ? carve(pool, extent, want) : NULL;
}

/* Hands the heap the last `size` bytes that are ready. */
static void extend(struct pin_pool *pool, struct pin_area *area, size_t size)
	PIN_REQUIRES(pin_any_pool_lock)
{
	char *base = area->region.base + area->region.ready - size;

	pin_extents_append(&pool->extents, area, base, size);
	pin_map_set_areas(base, size, pin_pack(area, NULL, pool->index, 0));
	pin_checker_close(pool, base, size);
	pin_adjust(&pool->bytes, size);
	recount_slabs(area);
}

/* The reverse, for `size` free bytes from `base` to the end. */
static void curtail(struct pin_pool *pool, struct pin_area *area, char *base, size_t size)
	PIN_REQUIRES(pin_any_pool_lock)
{
	pin_extents_shorten(&pool->extents, area, size);
	pin_map_set_areas(base, size, 0);
	pin_checker_forget(pool, base, size);
	released_here += size;
	if (!pin_load(&area->is_retired))
		pin_adjust(&pool->bytes, -size);
	recount_slabs(area);
}

struct pin_extent *pin_pool_refill(struct pin_pool *pool, struct pin_want *want, size_t step,
				   struct pin_error *error)
{
	PIN_GUARD(pin_pool_lock(pool));
	struct pin_extent *extent =
		pin_extents_stock(&pool->extents) ? pin_holes_fill(pool, want, step, error) : NULL;

	return extent ? carve(pool, extent, want) : NULL;
}

struct pin_extent *pin_pool_advance(struct pin_pool *pool, struct pin_want *want, size_t step,
				    struct pin_error *error)
{
	PIN_GUARD(pin_pool_lock(pool));
	struct pin_area *area = pool->open;

	if (!area || !pin_extents_stock(&pool->extents))
		return NULL;
	struct pin_extent *last = area->last;
	char *end = last->base + last->size;
	char *start =
		pin_align_up(last->kind == PIN_EXTENT_FREE ? last->base : end, want->alignment);
	size_t least = pin_excess((uintptr_t)start + want->size, (uintptr_t)end);

	if (least > 0) {
		bool was_idle = end_idle(area);
		size_t size = pin_region_advance(&area->region, least, pin_max(least, step), error);

		if (size == 0 && was_idle)
			begin_idle(area);
		if (size == 0)
			return NULL;
		extend(pool, area, size);
	}
	return carve(pool, area->last, want);
}

struct pin_extent *pin_pool_add(struct pin_pool *pool, struct pin_area *area, struct pin_want *want,
				bool is_open)
{
	PIN_GUARD(pin_pool_lock(pool));
	area->pool = pool;
	if (area->region.method == PIN_METHOD_DRIVER)
		area->untouched = area->region.ready;
	area->smallest = SIZE_MAX;
	area->is_reserved = !want;
	area->is_too_large_to_stash = want && area->region.ready > PIN_LARGEST_STASHED_FROM;
	if (!pin_extents_stock(&pool->extents))
		return NULL;
	pin_list_push(&pool->areas, &area->link);
	extend(pool, area, area->region.ready);
	if (is_open)
		pool->open = area;
	return want ? carve(pool, area->first, want) : area->first;
}

/* In a retired area a slab's entry names no home, which keeps its blocks out of every cache. */
static void enter_slab(const struct pin_extent *extent, uint64_t entry)
	PIN_REQUIRES(pin_any_pool_lock)
{
	pin_map_set_entries(extent->base, extent->size,
			    pin_load(&extent->area->is_retired) ? pin_with_home(entry, 0) : entry);
}

void pin_pool_move_slab(const struct pin_extent *extent, size_t home)
{
	PIN_GUARD(pin_pool_lock(extent->area->pool));
	enter_slab(extent, pin_with_home(pin_map_entry(extent->base), home));
}

void pin_pool_publish_slab(struct pin_extent *extent, struct pin_slab *slab, size_t count,
			   uint64_t entry)
{
	struct pin_area *area = extent->area;

	PIN_GUARD(pin_pool_lock(area->pool));
	extent->kind = PIN_EXTENT_SLAB;
	extent->slab = slab;
	enter_slab(extent, entry);
	pin_adjust(&area->pool->blocks, count);
	area->slabs++;
	recount_slabs(area);
}

void pin_area_discard(struct pin_area *area)
{
	struct pin_pool *pool = area->pool;

	pin_assert_locked(pin_pool_lock(pool));
	pin_holes_merge(area);
	pin_assert(area->users == 0 && area->first == area->last);
	released_here -= area->region.hole_bytes; /* counted when they were made */
	end_idle(area);
	curtail(pool, area, area->region.base, area->region.ready);
	pin_list_remove(&area->link);
	if (pool->open == area)
		pool->open = NULL;
	/* Under the lock, so that whoever lacks room finds the region either here or there. */
	pin_backlog_discard(&area->region);
	note_emptied();
}

size_t pin_pools_released(void)
{
	return released_here;
}

/* For bytes that an area's user is giving up.  With `discards`, their pages go back too, unless
 * they are pinned. */
static void vacate(struct pin_area *area, char *start, size_t size, bool discards)
	PIN_REQUIRES(pin_any_pool_lock)
{
	size_t unit = pin_placement_unit(area->region.placement);
	char *first = pin_align_up(start, unit);
	PIN_KEEP_ERRNO;

	size = pin_round_down(pin_excess((uintptr_t)start + size, (uintptr_t)first), unit);
	if (size > 0 && pin_load(&area->is_altered))
		pin_client()->vacate(area, first, size);
	if (size > 0 && discards)
		pin_discard_unless_pinned(first, size, MADV_DONTNEED);
}

void pin_pool_give(struct pin_extent *extent, size_t count)
{
	struct pin_area *area = extent->area;
	struct pin_pool *pool = area->pool;

	PIN_GUARD(pin_pool_lock(pool));
	if (extent->kind == PIN_EXTENT_LARGE) {
		pin_map_set_entry(extent->base, 0);
	} else if (extent->kind == PIN_EXTENT_SLAB) {
		pin_map_set_entries(extent->base, extent->size, 0);
		if (--area->slabs == 0)
			note_emptied();
		recount_slabs(area);
	}
	/* Nothing will use a retired area's pages again, and it may have a block for long. */
	if (unlikely(pin_load(&area->is_altered) || pin_load(&area->is_retired)))
		vacate(area, extent->base, extent->size,
		       pin_load(&area->is_retired) && area->users > 1);
	count_given(pool, extent->size);
	pin_adjust(&pool->blocks, -count);
	pin_extent_give(&pool->extents, extent);
	if (--area->users == 0) {
		area->smallest = SIZE_MAX;
		if (unlikely(pin_load(&area->is_retired) || area->region.hole_bytes > 0 ||
			     (pin_is_any_sweeping() && !area->is_reserved)))
			pin_area_discard(area);
		else if (!area->is_reserved)
			begin_idle(area);
	}
}

bool pin_pool_resize(struct pin_extent *extent, size_t size)
{
	struct pin_pool *pool = extent->area->pool;

	if (pool->policy.has_whole_blocks)
		return false;
	PIN_GUARD(pin_pool_lock(pool));
	size_t old_size = extent->size;

	count_given(pool, old_size);
	bool is_resized = pin_extent_resize(&pool->extents, extent, size);

	if (is_resized && size < old_size)
		vacate(extent->area, extent->base + size, old_size - size,
		       old_size - size >= PIN_MIB);
	count_taken(pool, extent);
	return is_resized;
}

void pin_pool_count_block(struct pin_extent *extent)
{
	count_taken(extent->area->pool, extent);
	pin_adjust(&extent->area->pool->blocks, 1);
}

void pin_pool_uncount_block(const struct pin_extent *extent)
{
	count_given(extent->area->pool, extent->size);
	pin_adjust(&extent->area->pool->blocks, -(size_t)1);
}

void pin_area_end_reservation(struct pin_area *area)
{
	bool was_reserved = area->is_reserved;

	pin_assert_locked(pin_pool_lock(area->pool));
	area->is_reserved = false;
	recount_slabs(area);
	if (was_reserved && area->users == 0)
		begin_idle(area);
}

static void unlock_free_tail(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock)
{
	char *start = pin_align_up(area->last->base, pin_page_size());
	size_t ready = (size_t)(start - area->region.base);
	size_t size = area->region.ready - ready;

	if (area->last->kind == PIN_EXTENT_FREE && ready > 0 && size > 0 &&
	    pin_region_retreat(&area->region, ready))
		curtail(area->pool, area, start, size);
}

void pin_area_trim(struct pin_area *area)
{
	pin_assert_locked(pin_pool_lock(area->pool));
	if (area->users == 0 || area->is_reserved || pin_load(&area->is_retired))
		return;
	unlock_free_tail(area);
	released_here += pin_holes_make(area);
}

static void retire(struct pin_pool *pool, struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock)
{
	pin_store(&area->is_retired, true);
	pin_adjust(&pool->bytes, area->region.hole_bytes - area->region.ready);
	pin_holes_withdraw(area);
	recount_slabs(area);
	pin_extents_withdraw(&pool->extents, area);
	if (pool->open == area)
		pool->open = NULL;
	for (const struct pin_extent *extent = area->first; extent; extent = extent->after)
		if (extent->kind == PIN_EXTENT_FREE && area->users > 0)
			vacate(area, extent->base, extent->size, true);
		else if (extent->kind == PIN_EXTENT_SLAB)
			enter_slab(extent, pin_map_entry(extent->base));
	if (area->users == 0)
		pin_area_discard(area);
}

void pin_area_retire(struct pin_area *area)
{
	PIN_GUARD(pin_pool_lock(area->pool));
	if (!pin_load(&area->is_retired))
		retire(area->pool, area);
}

void pin_pool_retire_spoiled(struct pin_pool *pool)
{
	PIN_GUARD(pin_pool_lock(pool));
	pin_list_for_each(struct pin_area, area, &pool->areas, link)
		if (pin_load(&area->region.is_spoiled) && !pin_load(&area->is_retired))
			retire(pool, area);
}
