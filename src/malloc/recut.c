/* recut.c - end neighbouring idle regions without unmapping them, and make two of their pages. */
#include "malloc/recut.h"

#include "heap/area.h"
#include "malloc/use-heap.h"
#include "region/backlog.h"

/* The search is under two locks, so it is cut short where there are many small idle regions. */
enum { MOST_LOOKS = 256 };

struct run {
	char *base;
	size_t size;
};

/* One that is registered, or on its way to that, is worth more whole. */
static bool may_dissolve(const struct pin_area *area)
	PIN_REQUIRES(pin_any_pool_lock, pin_regions_lock)
{
	const struct pin_region *region = &area->region;

	return pin_is_linked(&area->idle_link) && !region->queue && !region->is_withheld &&
	       !pin_load(&region->is_spoiled) && !pin_counts_as_registered(region) &&
	       !pin_is_mostly_used(region);
}

static struct pin_area *area_at(const struct pin_pool *pool, const char *address)
{
	uint64_t word = pin_map_area(address);

	return pin_packed_pool(word) == pool->index ? pin_packed_record(word) : NULL;
}

/* The bytes of the fewest areas from `area` upward that have `size`, or 0. */
static size_t measure_run(const struct pin_area *area, size_t size, int *looks)
	PIN_REQUIRES(pin_any_pool_lock, pin_regions_lock)
{
	size_t bytes = 0;

	for (; area && bytes < size && (*looks)-- > 0 && may_dissolve(area);
	     area = area_at(area->pool, area->region.base + area->region.ready))
		bytes += area->region.ready;
	return bytes < size ? 0 : bytes;
}

static struct run find_best_run(struct pin_pool *pool, const struct pin_want *want)
	PIN_REQUIRES(pin_any_pool_lock, pin_regions_lock)
{
	struct run best = { 0 };
	int looks = MOST_LOOKS;

	for (unsigned int order = PIN_ADDRESS_BITS; order-- > 0;) {
		pin_list_for_each(struct pin_area, area, &pool->idle_by_order[order].list,
				  idle_link) {
			size_t size = measure_run(area, want->size, &looks);

			if (size > 0 && (!best.base || size < best.size) &&
			    (uintptr_t)area->region.base % want->alignment == 0)
				best = (struct run){ area->region.base, size };
			if (looks <= 0)
				return best;
		}
	}
	return best;
}

/* The pages are the caller's afterwards. */
static struct run dissolve(struct pin_pool *pool, const struct pin_want *want)
{
	PIN_GUARD(pin_pool_lock(pool));
	pin_lock(&pin_regions_lock);
	struct run run = find_best_run(pool, want);

	pin_unlock(&pin_regions_lock);
	for (size_t done = 0; done < run.size;) {
		struct pin_area *area = area_at(pool, run.base + done);

		done += area->region.ready;
		pin_lock(&pin_regions_lock);
		area->region.is_mapped = false;
		pin_unlock(&pin_regions_lock);
		pin_area_discard(area);
	}
	return run;
}

/* Unchecked: no other thread knows the area yet. */
static void note_used(struct pin_area *area, size_t size) PIN_UNCHECKED
{
	area->untouched = size;
}

/* Gives the pages to a new region, which serves the want or without one is idle.  Where there is no
 * memory for its records, they go back to the kernel. */
static struct pin_extent *adopt(struct pin_pool *pool, struct run run, struct pin_want *want)
{
	struct pin_error ignored;
	struct pin_region *region =
		pin_region_new(&pool->placement, pool->policy.record_size, &ignored);

	if (!region) {
		pin_sys_unmap(run.base, run.size);
		return NULL;
	}
	struct pin_area *area = PIN_CONTAINER_OF(region, struct pin_area, region);

	pin_lock(&pin_regions_lock);
	region->base = run.base;
	region->size = run.size;
	region->is_mapped = true;
	pin_unlock(&pin_regions_lock);
	pin_backlog_admit(region, run.size, NULL);
	note_used(area, run.size);
	struct pin_extent *extent = pin_pool_add(pool, area, want, false);

	if (!extent)
		pin_backlog_discard(region);
	return extent;
}

/* pin_pool_add() has reserved it, and a trim may have ended that and released it since. */
static void make_idle(struct pin_pool *pool, const char *base)
{
	PIN_GUARD(pin_pool_lock(pool));
	struct pin_area *area = area_at(pool, base);

	if (area)
		pin_area_end_reservation(area);
}

void *pin_recut_idle(struct pin_pool *pool, struct pin_want *want)
{
	struct run run = dissolve(pool, want);

	if (!run.base)
		return NULL;
	struct run rest = { run.base + want->size, run.size - want->size };

	pin_backlog_settle(PIN_WORK_UNMAP, false);
	if (rest.size > 0 && adopt(pool, rest, NULL))
		make_idle(pool, rest.base);
	const struct pin_extent *extent = adopt(pool, (struct run){ run.base, want->size }, want);

	return extent ? extent->base : NULL;
}

void pin_shed_idle(struct pin_pool *pool, size_t most)
{
	PIN_GUARD(pin_pool_lock(pool));
	for (unsigned int order = PIN_ADDRESS_BITS; order-- > 0;) {
		pin_list_for_each(struct pin_area, area, &pool->idle_by_order[order].list,
				  idle_link) {
			if (pin_load(&pool->idle_bytes) <= most)
				return;
			pin_lock(&pin_regions_lock);
			bool may_go = may_dissolve(area);

			pin_unlock(&pin_regions_lock);
			if (may_go)
				pin_area_discard(area);
		}
	}
}
