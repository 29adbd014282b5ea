/* grow.c - steps 4 to 9 of a request; request.c lists them all. */
#include "engine/grow.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "engine/helper.h"
#include "engine/hold.h"
#include "engine/idle.h"
#include "engine/reclaim.h"
#include "engine/shortage.h"
#include "engine/targets.h"
#include "heap/block.h"
#include "heap/cache.h"
#include "region/backlog.h"
#include "region/budget.h"
#include "region/obtain.h"

enum { MOST_FLUSHES = 16, MOST_COLLISIONS = 4, THOROUGH_LOOKS = 256 };

/* A request of such a pool starts the targets, and has its region registered before it returns. */
static bool pins_at_once(const struct pin_pool *pool)
{
	return pool->placement.kind->timing == PIN_WHEN_MADE;
}

/* Whether mlock alone pins the pool, and so can pin more of a region page by page. */
static bool can_advance(const struct pin_pool *pool, const struct pin_want *want)
{
	return pool->placement.kind->timing != PIN_WHEN_WANTED && !pool->policy.has_whole_blocks &&
	       want->alignment < PIN_OWN_REGION_FROM && !pin_targets_for(pool->placement.kind) &&
	       pin_placement_unit(&pool->placement) == pin_page_size();
}

struct pin_pool_figures pin_pool_figures_for(struct pin_pool *pool, const struct pin_want *want)
{
	struct pin_pool_figures figures = { .was_barred = want->was_barred,
					    .has_whole_blocks = pool->policy.has_whole_blocks,
					    .least_spare = pool->policy.least_spare,
					    .can_advance = can_advance(pool, want) };

	PIN_GUARD(pin_pool_lock(pool));
	figures.bytes = pin_load(&pool->bytes);
	figures.idle = pin_load(&pool->idle_bytes);
	figures.taken = pin_load(&pool->taken);
	figures.peak = pool->peak_taken;
	for (unsigned int order = 0; order < pin_log2(pin_similar_limit(want->size)); order++)
		figures.similar += pool->taken_by_order[order];
	return figures;
}

/* Admits larger areas than the want does, for this one search. */
static void *search_up_to(struct pin_pool *pool, struct pin_want *want, size_t largest_area,
			  size_t looks)
{
	struct pin_want wider = *want;

	wider.largest_area = largest_area;
	void *block = pin_block_from_pool(pool, &wider, looks);

	want->is_zero = wider.is_zero;
	return block;
}

static void *search(struct pin_pool *pool, struct pin_want *want)
{
	void *block = pin_block_from_pool(pool, want, THOROUGH_LOOKS);

	if (block || !want->was_barred)
		return block;
	size_t largest_area =
		pin_largest_area_with_similar(want->size, pin_pool_figures_for(pool, want).similar);

	return search_up_to(pool, want, largest_area, THOROUGH_LOOKS);
}

/* The blocks in this thread's cache keep their slabs from being used for other sizes, so returning
 * them may make room.  A pool that needs this again and again is too small, and is left to grow. */
static void *reuse(struct pin_pool *pool, struct pin_want *want)
{
	void *block = search(pool, want);

	if (block || pin_add(&pool->flushes_since_growth, 1) >= MOST_FLUSHES)
		return block;
	pin_cache_flush(pool);
	return search(pool, want);
}

/* A driver's reset unmaps regions whose blocks the program may yet free, and their addresses
 * can come back to us.  The address map still has the old region there.  So a new one that overlaps
 * it is kept mapped while we ask again, which makes the kernel choose other addresses. */
static struct pin_area *obtain_area(const struct pin_region_order *order, int tries,
				    struct pin_error *error)
{
	struct pin_region *region = pin_region_obtain(order, error);
	struct pin_area *other = NULL;

	if (!region)
		return NULL;
	pin_lock(&pin_regions_lock);
	size_t size = region->size;

	pin_unlock(&pin_regions_lock);
	if (!pin_map_prepare(region->base, size, NULL))
		pin_refuse_metadata(error);
	else if (pin_map_is_vacant(region->base, size))
		return PIN_CONTAINER_OF(region, struct pin_area, region);
	else if (tries > 1)
		other = obtain_area(order, tries - 1, error);
	else
		pin_fail(error, ENOMEM, "new regions keep landing on those lost in a reset");
	pin_backlog_discard(region);
	if (order->placement->kind->timing == PIN_WHEN_MADE)
		pin_backlog_settle(PIN_WORK_RELEASE, true);
	return other;
}

/* Without a request, the region is a reservation. */
static struct pin_extent *add_region(struct pin_pool *pool, struct pin_want *want,
				     struct pin_region_order order, struct pin_error *error)
{
	order.placement = &pool->placement;
	order.record_size = pool->policy.record_size ?: sizeof(struct pin_area);
	struct pin_area *area = obtain_area(&order, MOST_COLLISIONS, error);
	struct pin_extent *extent = area ? pin_pool_add(pool, area, want, order.reserve > 0) : NULL;

	if (area && !extent) {
		pin_backlog_discard(&area->region);
		pin_refuse_metadata(error);
	}
	/* A reset or a fork has spoiled the region before it was in the pool, and so could not
	 * retire it. */
	if (extent && atomic_load(&area->region.is_spoiled))
		pin_retire_spoiled();
	return extent;
}

static uint64_t patience_of(const struct pin_pool *pool)
{
	return pool->policy.patience ? pool->policy.patience() : PIN_WAIT_FOR_CALLING_PLUGIN;
}

/* A region that begins pageable counts against no limit, so it need not wait for a shortage. */
static struct pin_pinning begin_pinning(const struct pin_pool *pool)
{
	return pin_pinning_begin(
		pool->placement.kind->timing == PIN_WHEN_WANTED ? 0 : patience_of(pool));
}

/* Makes the request's block of the extent, if there is one. */
static void *block_in(struct pin_extent *extent, const struct pin_want *want,
		      struct pin_error *error)
{
	if (!extent || !want->slab_of)
		return extent ? extent->base : NULL;
	void *block = pin_slab_create(extent, want);

	if (!block)
		pin_refuse_metadata(error);
	return block;
}

void *pin_pool_pin_more(struct pin_pool *pool, struct pin_want *want, struct pin_growth growth,
			bool stay_unlocked, struct pin_error *error)
{
	struct pin_pinning pinning = begin_pinning(pool);
	struct pin_region_order order = { .size = growth.size,
					  .alignment = want->alignment,
					  .reserve = growth.reserve,
					  .stay_unlocked = stay_unlocked,
					  .is_dense =
						  want->slab_of && want->slab_of <= PIN_GRANULE };
	size_t step = growth.size > want->size ? growth.size : 0;
	struct pin_extent *extent = NULL;

	pin_assert(growth.size >= want->size);
	error->code = 0;
	if (!stay_unlocked && can_advance(pool, want))
		extent = pin_pool_refill(pool, want, step, error);
	if (!extent && error->code == 0 && growth.reserve)
		extent = pin_pool_advance(pool, want, step, error);
	if (!extent && error->code == 0)
		extent = add_region(pool, want, order, error);
	void *block = block_in(extent, want, error);

	pin_pinning_end(pinning);
	return block;
}

static void *pin_more(struct pin_pool *pool, struct pin_want *want, struct pin_growth growth,
		      struct pin_error *error)
{
	return pin_pool_pin_more(pool, want, growth, false, error);
}

static void await_releases(const struct pin_pool *pool)
{
	pin_backlog_settle(pins_at_once(pool) ? PIN_WORK_LEFT_BY_OTHERS : PIN_WORK_UNMAP, true);
}

/* Whether its release is queued, under way or to be tried again. */
static bool is_any_region_leaving(void)
{
	struct pin_region_totals totals;

	pin_regions_get_totals(&totals);
	return totals.discarded > 0;
}

static void await_all_releases(const struct pin_pool *pool, bool is_last_try,
			       const struct pin_error *error)
{
	await_releases(pool);
	if (pool->policy.delegate && error->cause == PIN_CAUSE_BUDGET && is_any_region_leaving())
		pool->policy.delegate(is_last_try ? PIN_ERRAND_LAST_RELEASES : PIN_ERRAND_RELEASES);
}

/* The smallest size that serves, once the releases under way have made room. */
static void *pin_least(struct pin_pool *pool, struct pin_want *want, bool is_last_try,
		       struct pin_error *error)
{
	struct pin_want least = *want;
	struct pin_pool_figures young = { .has_whole_blocks = pool->policy.has_whole_blocks,
					  .can_advance = can_advance(pool, want) };

	least.largest_area = SIZE_MAX;
	least.size = pin_want_least(want);
	struct pin_growth growth = { least.size, pin_plan_growth(least.size, &young).reserve, 0 };

	await_all_releases(pool, is_last_try, error);
	void *block = pin_more(pool, &least, growth, error);

	want->is_zero = least.is_zero;
	return block;
}

/* The search is part of the sweep.  So if it fails, all that the pools then have is in use, and the
 * rest is being released. */
static void *try_last(struct pin_pool *pool, struct pin_want *want, struct pin_error *error)
{
	bool may_call_drivers = pins_at_once(pool);
	struct pin_shortage shortage = pin_shortage_begin(patience_of(pool));

	pin_reclaim_all_begin(may_call_drivers);
	void *block = search_up_to(pool, want, SIZE_MAX, SIZE_MAX);

	pin_reclaim_all_end(may_call_drivers);
	block = block ?: pin_least(pool, want, true, error);
	while (!block && pins_at_once(pool) && pin_client_yields(pin_want_least(want), error))
		block = pin_least(pool, want, true, error);
	pin_shortage_end(shortage);
	return block;
}

void *pin_pool_try_least(struct pin_pool *pool, struct pin_want *want, struct pin_error *error)
{
	return search_up_to(pool, want, SIZE_MAX, THOROUGH_LOOKS)
		       ?: pin_least(pool, want, false, error);
}

/* A shortage slows every other thread, and as a rule the request is served without one. */
void *pin_pool_reclaim_and_retry(struct pin_pool *pool, struct pin_want *want,
				 struct pin_error *error)
{
	pin_reclaim(false, pins_at_once(pool));
	return pin_pool_try_least(pool, want, error) ?: try_last(pool, want, error);
}

static void pass_on_work(const struct pin_pool *pool)
{
	pin_idle_review();
	if (!pin_backlog_has(PIN_WORK_LIVE | PIN_WORK_RELEASE | PIN_WORK_RETRY))
		return;
	if (pin_may_call_drivers(pool))
		pin_helper_take_backlog();
	else
		pin_backlog_ring();
}

/* A driver's release can wait for a running kernel, so a request waits for one only if it must. */
static void *pin_or_reclaim(struct pin_pool *pool, struct pin_want *want, struct pin_error *error)
{
	struct pin_pool_figures figures = pin_pool_figures_for(pool, want);
	struct pin_growth growth = pin_plan_growth(want->size, &figures);

	pin_idle_make_way(pool, growth.keep);
	pass_on_work(pool);
	size_t taken = pin_budget_taken();
	void *block = pin_more(pool, want, growth, error);

	if (!block && want->size >= PIN_OWN_REGION_FROM && growth.size > want->size) {
		growth.size = want->size;
		block = pin_more(pool, want, growth, error);
	}
	if (!block) {
		await_releases(pool);
		if (pin_budget_taken() < taken)
			block = pin_more(pool, want, growth, error);
	}
	return block ?: (pool->policy.at_limit ?: pin_pool_reclaim_and_retry)(pool, want, error);
}

static void follow_growth(struct pin_pool *pool)
{
	const uint8_t *classes = pin_load(&pool->bytes) < PIN_FINE_CLASSES_FROM ? pin_coarse_classes
										: pin_fine_classes;

	pin_store(&pool->flushes_since_growth, 0);
	if (pin_load(&pool->classes) != classes)
		pin_store(&pool->classes, classes);
	pin_idle_keep_slabs_to_cap();
	pass_on_work(pool);
	if (pin_may_call_drivers(pool))
		pin_provide_helper();
}

/* The thread that has the turn may be inside a driver that waits for the loader's lock, while a
 * thread that waits for the turn has that lock.  So once in each period, one waiter grows the pool
 * without the turn. */
static bool may_overtake(struct pin_pool *pool)
{
	uint64_t next = pin_load(&pool->next_overtaking);

	return !pin_may_wait_for(PIN_RANK_GROWTH) ||
	       (pin_now() >= next &&
		atomic_compare_exchange_strong(&pool->next_overtaking, &next,
					       pin_now() + PIN_WAIT_FOR_CALLING_PLUGIN));
}

/* Threads that run out together would otherwise each pin a step. */
static void *pin_in_turn(struct pin_pool *pool, struct pin_want *want, struct pin_error *error)
{
	while (!pin_turn_take(&pool->growth, pin_now() + PIN_WAIT_FOR_CALLING_PLUGIN)) {
		void *block = search(pool, want);

		if (block || may_overtake(pool))
			return block ?: pin_or_reclaim(pool, want, error);
	}
	void *block = search(pool, want) ?: pin_or_reclaim(pool, want, error);

	pin_turn_end(&pool->growth);
	return block;
}

static void *grow(struct pin_pool *pool, struct pin_want *want, struct pin_error *error)
{
	void *block = want->size < PIN_OWN_REGION_FROM && !pool->policy.has_whole_blocks
			      ? pin_in_turn(pool, want, error)
			      : search(pool, want) ?: pin_or_reclaim(pool, want, error);

	follow_growth(pool);
	return block;
}

/* Returns false while there is no provider only because a plugin is still starting. */
static bool prepare_to_pin(const struct pin_pool *pool, bool has_other_way)
{
	if (!pins_at_once(pool))
		return true;
	bool has_started = pin_start_or_die(has_other_way);

	pin_recover();
	return has_started;
}

/* The plugin that is starting may be waiting for this very request, so mlock serves it, and the
 * devices get the region afterwards. */
static void *grow_before_start(struct pin_pool *pool, struct pin_want *want,
			       struct pin_error *error)
{
	if (!pin_targets_are_starting_here()) {
		pin_refuse(error, PIN_CAUSE_REGISTRATION,
			   "another thread is still starting a plugin or loading a library");
		if (pin_settings()->strict)
			return NULL;
		pin_count_downgrade(error->cause);
	}
	return grow(pool, want, error);
}

void *pin_pool_grow(struct pin_pool *pool, struct pin_want *want, struct pin_error *error)
{
	pin_assert_no_lock();
	pin_assert(want->size > 0 && want->size % PIN_GRANULE == 0);
	/* A request above the whole budget fails at once, before idle regions are released for it.
	 */
	if (!pin_budget_could_fit(pool->placement.kind, pin_want_least(want), error))
		return NULL;
	void *block = reuse(pool, want);

	if (!block && pool->policy.adapt)
		block = pool->policy.adapt(pool, want);
	if (block)
		return block;
	if (prepare_to_pin(pool, true))
		return grow(pool, want, error);
	block = grow_before_start(pool, want, error);
	return block || !prepare_to_pin(pool, false) ? block : grow(pool, want, error);
}

struct reservation {
	struct pin_pool *pool;
	struct pin_region_order order;
};

static bool try_last_to_reserve(void *request, struct pin_error *error)
{
	struct pin_pool *pool = ((struct reservation *)request)->pool;
	struct pin_region_order order = ((struct reservation *)request)->order;
	bool may_call_drivers = pins_at_once(pool);
	struct pin_shortage shortage = pin_shortage_begin(patience_of(pool));

	pin_reclaim_all_begin(may_call_drivers);
	pin_reclaim_all_end(may_call_drivers);
	bool is_added = add_region(pool, NULL, order, error);

	while (!is_added && pins_at_once(pool) && pin_client_yields(order.size, error))
		is_added = add_region(pool, NULL, order, error);
	pin_shortage_end(shortage);
	return is_added;
}

bool pin_pool_reserve(struct pin_pool *pool, size_t size, size_t alignment, struct pin_error *error)
{
	struct pin_region_order order = { .size = size, .alignment = alignment };

	prepare_to_pin(pool, false);
	struct pin_pinning pinning = begin_pinning(pool);
	bool is_added = add_region(pool, NULL, order, error);

	pin_pinning_end(pinning);
	struct reservation again = { pool, order };
	bool could_fit = pin_budget_could_fit(pool->placement.kind, size, &(struct pin_error){ 0 });

	is_added = is_added || try_last_to_reserve(&again, error) ||
		   pin_holds_retry(try_last_to_reserve, &again, size, could_fit, error);
	follow_growth(pool);
	return is_added;
}
