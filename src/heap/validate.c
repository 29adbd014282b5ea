/* validate.c - recount what the pools keep figures of, and follow every link. */
#include "heap/validate.h"

#include "heap/slab.h"

struct recount {
	size_t bytes;
	size_t idle_bytes;
	size_t idle_areas;
	size_t blocks;
	size_t filed_extents;
	size_t holes;
	size_t taken_by_order[PIN_ADDRESS_BITS];
};

static void check_slab(const struct pin_extent *extent, struct recount *recount)
	PIN_REQUIRES(pin_any_pool_lock)
{
	uint64_t entry = pin_map_entry(extent->base);

	pin_assert(entry && pin_slab_of(entry) == extent->slab);
	pin_assert(pin_map_entry(extent->base + extent->size - 1) == entry);
	pin_assert(!pin_packed_home(entry) == pin_load(&extent->area->is_retired));
	pin_assert(!pin_packed_home(entry) ||
		   pin_pool_of_home[pin_packed_home(entry)] == extent->area->pool->index);
	pin_assert(extent->slab->size_class == pin_packed_class(entry));
	pin_assert(extent->slab->extent == extent && extent->slab->base == extent->base);
	pin_assert(extent->slab->count == extent->size / pin_class_size(pin_packed_class(entry)));
	recount->blocks += extent->slab->count;
}

static void check_extent(const struct pin_extent *extent, struct recount *recount)
	PIN_REQUIRES(pin_any_pool_lock)
{
	const struct pin_area *area = extent->area;
	uint64_t entry = pin_map_entry(extent->base);

	pin_assert(area && extent->size > 0 && extent->size % PIN_GRANULE == 0);
	if (extent->kind == PIN_EXTENT_HOLE) {
		pin_assert(!entry && !pin_map_area(extent->base) && area->users > 0);
		pin_assert(pin_is_linked(&extent->link) != pin_load(&area->is_retired));
		recount->holes += pin_is_linked(&extent->link);
		return;
	}
	pin_assert(pin_packed_record(pin_map_area(extent->base)) == area);
	pin_assert(pin_packed_record(pin_map_area(extent->base + extent->size - 1)) == area);
	if (extent->kind == PIN_EXTENT_FREE) {
		pin_assert(!entry && (!extent->after || extent->after->kind != PIN_EXTENT_FREE));
		pin_assert(pin_is_linked(&extent->link) != pin_load(&area->is_retired));
		recount->filed_extents += pin_is_linked(&extent->link);
		return;
	}
	pin_assert(extent->base + extent->size <= area->region.base + area->untouched);
	recount->taken_by_order[pin_log2(extent->size)] += extent->size;
	if (extent->kind == PIN_EXTENT_SLAB) {
		check_slab(extent, recount);
	} else if (extent->kind == PIN_EXTENT_LARGE) {
		pin_assert(entry == pin_pack(extent, NULL, 0, PIN_ENTRY_LARGE));
		recount->blocks++;
	}
}

/* Its extents cover what is ready, in order, so each block lies inside one region. */
static void check_area(const struct pin_area *area, struct recount *recount)
	PIN_REQUIRES(pin_any_pool_lock)
{
	const struct pin_extent *before = NULL;
	const char *end = area->region.base;
	bool is_retired = pin_load(&area->is_retired);
	size_t users = 0;
	size_t slabs = 0;
	size_t hollow = 0;

	for (const struct pin_extent *extent = area->first; extent; extent = extent->after) {
		pin_assert(extent->area == area && extent->before == before && extent->base == end);
		check_extent(extent, recount);
		users += extent->kind != PIN_EXTENT_FREE && extent->kind != PIN_EXTENT_HOLE;
		hollow += extent->kind == PIN_EXTENT_HOLE ? extent->size : 0;
		slabs += extent->kind == PIN_EXTENT_SLAB;
		end += extent->size;
		before = extent;
	}
	pin_assert(area->last == before && end == area->region.base + area->region.ready);
	pin_assert(area->users == users && area->slabs == slabs &&
		   area->region.hole_bytes == hollow);
	pin_assert(area->users > 0 || !is_retired);
	pin_assert(pin_is_linked(&area->idle_link) == (area->users == 0 && !area->is_reserved));
	pin_assert(area->region.placement == &area->pool->placement);
	recount->bytes += is_retired ? 0 : area->region.ready - hollow;
	recount->idle_areas += pin_is_linked(&area->idle_link);
	recount->idle_bytes += pin_is_linked(&area->idle_link) ? area->region.ready : 0;
}

static size_t check_bins(const struct pin_extents *extents) PIN_REQUIRES(pin_any_pool_lock)
{
	size_t count = 0;

	for (unsigned int bin = 0; bin < PIN_COUNT_OF(extents->bins); bin++) {
		unsigned int row = bin >> PIN_BIN_SHIFT;
		bool is_marked = extents->bins_in_use[row] >> bin % (1U << PIN_BIN_SHIFT) & 1;

		pin_assert(is_marked == (extents->bins[bin].first != NULL));
		pin_assert((extents->rows_in_use >> row & 1) == (extents->bins_in_use[row] != 0));
		pin_list_for_each(struct pin_extent, extent, &extents->bins[bin], link) {
			pin_assert(extent->kind == PIN_EXTENT_FREE && extent->bin == bin);
			count++;
		}
	}
	return count;
}

static void check_pool(struct pin_pool *pool)
{
	struct recount recount = { 0 };
	size_t idle_areas = 0;
	size_t taken = 0;

	PIN_GUARD(pin_pool_lock(pool));
	pin_list_for_each(struct pin_area, area, &pool->areas, link) {
		pin_assert(area->pool == pool);
		check_area(area, &recount);
	}
	for (unsigned int order = 0; order < PIN_ADDRESS_BITS; order++) {
		pin_assert(pool->taken_by_order[order] == recount.taken_by_order[order]);
		taken += recount.taken_by_order[order];
		pin_list_for_each(struct pin_area, area, &pool->idle_by_order[order].list,
				  idle_link) {
			pin_assert(pin_log2(area->region.ready) == order);
			idle_areas++;
		}
	}
	pin_assert(pin_load(&pool->taken) == taken && pool->peak_taken >= taken);
	pin_assert(pin_load(&pool->bytes) == recount.bytes);
	pin_assert(pin_load(&pool->blocks) == recount.blocks);
	pin_assert(pin_load(&pool->idle_bytes) == recount.idle_bytes);
	pin_assert(idle_areas == recount.idle_areas && pool->hole_count == recount.holes);
	pin_assert(check_bins(&pool->extents) == recount.filed_extents);
	pin_assert(!pool->open || !pin_load(&pool->open->is_retired));
}

static void check_partial_slab(const struct pin_slab *slab) PIN_REQUIRES(pin_any_home_lock)
{
	size_t free_count = 0;

	for (size_t index = 0; index < PIN_SLAB_BLOCKS; index++) {
		if (slab->free_bits[index / 64] >> index % 64 & 1) {
			pin_assert(index < slab->count && pin_load(&slab->states[index]) == 0);
			free_count++;
		}
	}
	pin_assert(free_count == slab->free_count && free_count > 0 && free_count < slab->count);
}

static void check_shelf(struct pin_home *home, unsigned int size_class)
	PIN_REQUIRES(pin_any_home_lock)
{
	const struct pin_shelf *shelf = &home->shelves[size_class];
	size_t free_bytes = 0;

	pin_list_for_each(struct pin_slab, slab, &shelf->partial, link) {
		size_t entered = pin_packed_home(pin_map_entry(slab->base));

		pin_assert(pin_load(&slab->home) == home && slab->size_class == size_class);
		pin_assert(entered == home->index || entered == 0);
		check_partial_slab(slab);
		free_bytes += slab->free_count * pin_class_size(size_class);
	}
	pin_assert(free_bytes <= pin_load(&shelf->unused_bytes));
	pin_assert(pin_load(&shelf->unused_bytes) <= pin_load(&shelf->slab_bytes));
}

static void check_home(struct pin_home *home)
{
	PIN_GUARD(pin_home_lock(home));
	for (unsigned int size_class = 0; size_class < PIN_CLASS_COUNT; size_class++)
		check_shelf(home, size_class);
}

static void check_region(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	bool is_served = false;

	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++) {
		const struct pin_registration *registration = &region->registrations[slot];

		pin_assert((region->recorded_by >> slot & 1) == (registration->state >= PIN_OWN));
		pin_assert(!pin_load(&registration->served) || region->recorded_by >> slot & 1);
		is_served |= pin_load(&registration->served) != NULL;
	}
	if (region->phase == PIN_BUILDING)
		return;
	pin_assert(is_served == (pin_load(&region->state) == PIN_STATE_DEVICE) ||
		   region->phase == PIN_DISCARDED);
	pin_assert(region->ready == region->size || !region->recorded_by ||
		   region->phase == PIN_DISCARDED);
	pin_assert(region->phase == PIN_LIVE || region->queue);
}

void pin_heap_validate(void)
{
	if (!PIN_DEBUG)
		return;
	pin_for_each_pool(pool) {
		check_pool(pool);
		pin_for_each_home(home, pool)
			check_home(home);
	}
	PIN_GUARD(&pin_regions_lock);
	pin_for_each_region(region)
		check_region(region);
}
