/* use-heap.c - when such a region is to be registered, and which freed ones are kept. */
#include "malloc/use-heap.h"

#include "engine/policy.h"
#include "heap/area.h"
#include "malloc/errands.h"
#include "malloc/recut.h"

enum { MOST_DELAYS = 6 };

/* A registration does not end under a user. */
static uint32_t takers(const struct pin_region *region)
{
	if (!region)
		return 0;
	pin_vouch_for(&pin_regions_lock);
	uint32_t target = pin_targets_offering(PIN_OFFER_PRIVATE);

	if (pin_use_of(region)->key)
		return target;
	return pin_use_of(region)->users > 0 ? target & region->recorded_by : 0;
}

static void add_key(const struct pin_region *region, struct pin_range *range)
{
	pin_vouch_for(&pin_regions_lock);
	range->flags |= PIN_RANGE_PASSIVE;
	range->cookie[0] = pin_use_of(region)->key;
}

/* Whoever has ended the registration, the region has to earn the next one anew. */
static void start_over(struct pin_region *region)
{
	pin_vouch_for(&pin_regions_lock);
	struct pin_region_use *use = pin_use_of(region);

	pin_region_refund(region, region->charged);
	*use = (struct pin_region_use){
		.users = use->users,
		.delays = pin_min(use->delays + (region->parked != 0), MOST_DELAYS),
		.is_left_alone = use->is_left_alone,
	};
	region->parked = 0;
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++)
		use->is_left_alone |= region->registrations[slot].state == PIN_REFUSED;
}

struct pin_kind pin_on_use_kind = { .timing = PIN_WHEN_WANTED,
				    .budget_percent = 50,
				    .takers = takers,
				    .complete_range = add_key,
				    .unregistered = start_over };

/* What a region whose block has been freed is worth to the next. */
enum worth { NOTHING, ITS_PAGES, ITS_REGISTRATION };

static enum worth worth_of(const struct pin_region *region)
{
	PIN_GUARD(&pin_regions_lock);
	if (pin_use_of(region)->is_left_alone)
		return NOTHING;
	return pin_counts_as_registered(region) || pin_is_mostly_used(region) ? ITS_REGISTRATION
									      : ITS_PAGES;
}

/* As with glibc, the first block of a size goes back to the kernel, and only later ones stay.
 * They may come to what glibc keeps at the top of its heap, and as much again as is in use, since
 * it keeps the gaps between blocks too. */
static void retire_unless_worth_keeping(struct pin_extent *extent)
{
	static _Atomic size_t largest_freed;
	struct pin_area *area = extent->area;
	enum worth worth = worth_of(&area->region);
	size_t size = area->region.ready;
	size_t most_idle =
		2 * PIN_MOST_IDLE_PAGEABLE + pin_excess(pin_load(&area->pool->taken), size);

	if (worth == ITS_PAGES && (size > pin_load(&largest_freed) ||
				   pin_load(&area->pool->idle_bytes) + size > most_idle))
		worth = NOTHING;
	if (size <= PIN_MOST_IDLE_PAGEABLE && size > pin_load(&largest_freed))
		pin_store(&largest_freed, size);
	if (worth == NOTHING)
		pin_area_retire(area);
	if (pin_load(&area->pool->idle_bytes) > most_idle)
		pin_shed_idle(area->pool, most_idle);
}

const struct pin_pool_policy pin_on_use_policy = { .record_size = sizeof(struct pin_use_area),
						   .has_whole_blocks = true,
						   .least_spare = PIN_MOST_IDLE_PAGEABLE,
						   .delegate = pin_run_errand,
						   .patience = pin_patience_of_malloc,
						   .adapt = pin_recut_idle,
						   .recycle = retire_unless_worth_keeping };

/* Unchecked: a forked child has no other thread.  It never registers a block that it has inherited.
 */
void pin_use_inherit(struct pin_area *area) PIN_UNCHECKED
{
	if (area->region.placement->kind == &pin_on_use_kind)
		*pin_use_of(&area->region) = (struct pin_region_use){ .is_left_alone = true };
}

bool pin_refuse_to_offer_heap(struct pin_error *error)
{
	return pin_fail(error, ENOTSUP,
			"under --on-use, malloc's heap stays pageable in the program's eyes; run "
			"without that option");
}
