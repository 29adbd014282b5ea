/* area.c - keep a pool's areas, and the figures that the engine decides by. */
#include "heap/area.h"

#include "base/pagesize.h"
#include "heap/alteration.h"
#include "heap/checker.h"
#include "heap/sweep.h"
#include "region/backlog.h"
#include "region/remap.h"

#define LARGEST_STASHED_FROM (32 * PIN_MIB)
#define BASIC_QUOTAS (32 * PIN_MIB) /* two full stashes */

PIN_TLS uint64_t pin_area_emptied_at;
_Atomic size_t pin_slab_area_bytes;

static PIN_TLS size_t released_here;

/* All writers have the lock, so this needs no atomic addition. */
static inline void adjust(_Atomic size_t *figure, size_t change) PIN_REQUIRES(pin_any_pool_lock)
{
	pin_store(figure, pin_load(figure) + change);
}

/* Distinct times order areas that turn idle within one tick.  A lost update does no harm. */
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
	adjust(&area->pool->idle_bytes, area->region.ready);
}

static inline bool end_idle(struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock)
{
	if (!pin_is_linked(&area->idle_link))
		return false;
	pin_queue_remove(idle_queue(area), &area->idle_link);
	adjust(&area->pool->idle_bytes, -area->region.ready);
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
	bool counts = area->slabs > 0 && area->pool->placement.kind != PIN_KIND_PAGEABLE &&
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

	adjust(&pool->taken, extent->size);
	pool->taken_by_order[pin_log2(extent->size)] += extent->size;
	pool->peak_taken = pin_max(pool->peak_taken, pin_load(&pool->taken));
	area->untouched =
		pin_max(area->untouched, (size_t)(extent->base - area->region.base) + extent->size);
}

static inline void count_given(struct pin_pool *pool, size_t size) PIN_REQUIRES(pin_any_pool_lock)
{
	adjust(&pool->taken, -size);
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
		adjust(&pool->blocks, 1);
	}
	return extent;
}

struct pin_extent *pin_pool_take(struct pin_pool *pool, struct pin_want *want, size_t looks)
{
	PIN_GUARD(pin_pool_lock(pool));
	struct pin_extents *extents = &pool->extents;
	struct pin_extent *extent;

	want->was_barred = false;
	if (unlikely(pool->has_whole_blocks))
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
	adjust(&pool->bytes, size);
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
		adjust(&pool->bytes, -size);
	recount_slabs(area);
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
	area->untouched = area->region.method == PIN_METHOD_DRIVER ? area->region.ready : 0;
	area->smallest = SIZE_MAX;
	area->is_reserved = !want;
	area->is_vast = want && area->region.ready > LARGEST_STASHED_FROM;
	if (!pin_extents_stock(&pool->extents))
		return NULL;
	pin_list_push(&pool->areas, &area->link);
	extend(pool, area, area->region.ready);
	if (is_open)
		pool->open = area;
	return want ? carve(pool, area->first, want) : area->first;
}

void pin_pool_publish_slab(struct pin_extent *extent, struct pin_slab *slab, size_t count,
			   uint64_t entry)
{
	struct pin_area *area = extent->area;

	PIN_GUARD(pin_pool_lock(area->pool));
	extent->kind = PIN_EXTENT_SLAB;
	extent->slab = slab;
	pin_map_set_entries(extent->base, extent->size,
			    pin_load(&area->is_retired) ? entry : entry | PIN_ENTRY_CACHEABLE);
	adjust(&area->pool->blocks, count);
	area->slabs++;
	recount_slabs(area);
}

void pin_area_discard(struct pin_area *area)
{
	struct pin_pool *pool = area->pool;

	pin_assert_locked(pin_pool_lock(pool));
	pin_assert(area->users == 0 && area->first == area->last);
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
		pin_area_vacate(area, extent->base, extent->size,
				pin_load(&area->is_retired) && area->users > 1);
	count_given(pool, extent->size);
	adjust(&pool->blocks, -count);
	pin_extent_give(&pool->extents, extent);
	if (--area->users == 0) {
		area->smallest = SIZE_MAX;
		if (unlikely(pin_load(&area->is_retired) ||
			     (pin_is_any_sweeping() && !area->is_reserved)))
			pin_area_discard(area);
		else if (!area->is_reserved)
			begin_idle(area);
	}
}

bool pin_pool_resize(struct pin_extent *extent, size_t size)
{
	struct pin_pool *pool = extent->area->pool;

	if (pool->has_whole_blocks)
		return false;
	PIN_GUARD(pin_pool_lock(pool));
	size_t old_size = extent->size;

	count_given(pool, old_size);
	bool is_resized = pin_extent_resize(&pool->extents, extent, size);

	if (is_resized && size < old_size)
		pin_area_vacate(extent->area, extent->base + size, old_size - size,
				old_size - size >= PIN_MIB);
	count_taken(pool, extent);
	return is_resized;
}

bool pin_area_lift(struct pin_extent *extent)
{
	struct pin_area *area = extent->area;
	struct pin_pool *pool = area->pool;
	PIN_GUARD(pin_pool_lock(pool));

	if (area->users > 1 || extent != area->first ||
	    pin_area_marks(area, extent->base, extent->size) ||
	    !pin_extents_stock(&pool->extents) || !pin_region_reopen(&area->region))
		return false;
	count_given(pool, extent->size);
	pin_extent_resize(&pool->extents, extent, area->region.ready);
	pin_map_set_entry(extent->base, 0);
	pin_map_set_areas(extent->base, extent->size, 0);
	adjust(&pool->bytes, pin_load(&area->is_retired) ? 0 : -extent->size);
	adjust(&pool->blocks, -(size_t)1);
	pin_list_remove(&area->link);
	if (pool->open == area)
		pool->open = NULL;
	return true;
}

void pin_area_lower(struct pin_area *area)
{
	struct pin_pool *pool = area->pool;
	PIN_GUARD(pin_pool_lock(pool));
	struct pin_extent *extent = area->first;

	extent->base = area->region.base;
	extent->size = area->smallest = area->untouched = area->region.ready;
	area->is_vast = area->region.ready > LARGEST_STASHED_FROM;
	count_taken(pool, extent);
	pin_map_set_areas(extent->base, extent->size, pin_pack(area, NULL, pool->index, 0));
	pin_map_set_entry(extent->base, pin_pack(extent, NULL, 0, PIN_ENTRY_LARGE));
	pin_store(&area->is_retired, pin_load(&area->region.is_spoiled));
	adjust(&pool->bytes, pin_load(&area->is_retired) ? 0 : extent->size);
	adjust(&pool->blocks, 1);
	pin_list_push(&pool->areas, &area->link);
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

void pin_pool_seal(struct pin_pool *pool)
{
	PIN_GUARD(pin_pool_lock(pool));
	PIN_GUARD(&pin_regions_lock);
	pin_list_for_each(struct pin_area, area, &pool->areas, link)
		if (!area->region.queue)
			pin_region_seal(&area->region);
}

void pin_area_unlock_free_tail(struct pin_area *area)
{
	char *start = pin_align_up(area->last->base, pin_page_size());
	size_t ready = (size_t)(start - area->region.base);
	size_t size = area->region.ready - ready;

	pin_assert_locked(pin_pool_lock(area->pool));
	if (area->last->kind == PIN_EXTENT_FREE && !area->is_reserved && ready > 0 && size > 0 &&
	    pin_region_retreat(&area->region, ready))
		curtail(area->pool, area, start, size);
}

static void retire(struct pin_pool *pool, struct pin_area *area) PIN_REQUIRES(pin_any_pool_lock)
{
	pin_store(&area->is_retired, true);
	adjust(&pool->bytes, -area->region.ready);
	recount_slabs(area);
	pin_extents_withdraw(&pool->extents, area);
	if (pool->open == area)
		pool->open = NULL;
	for (const struct pin_extent *extent = area->first; extent; extent = extent->after)
		if (extent->kind == PIN_EXTENT_FREE && area->users > 0)
			pin_area_vacate(area, extent->base, extent->size, true);
		else if (extent->kind == PIN_EXTENT_SLAB)
			pin_map_set_entries(extent->base, extent->size,
					    pin_map_entry(extent->base) &
						    ~(uint64_t)PIN_ENTRY_CACHEABLE);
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
