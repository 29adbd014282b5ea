/* grow.c - find room for a request: reuse first, then pin, then reclaim and pin less.
 *
 * A large request gets a region of its own size, in place of as many idle bytes.
 * Small ones share regions that grow with the pool.  That wastes least of the
 * policies that keep each block inside one registration. */
#include "heap/grow.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "heap/cache.h"
#include "heap/helper.h"
#include "heap/idle.h"
#include "heap/slab.h"
#include "heap/upkeep.h"
#include "region/budget.h"
#include "region/obtain.h"
#include "region/release.h"
#include "target/start.h"

#include <errno.h>

#define SHARED_REGION (2 * PIN_MIB) /* a huge page, and worth a driver's call */
#define MOST_ROUNDED (128 * PIN_MIB)
enum {
	EARLY_STEP_SHARE = 4,
	STEP_SHARE = 16,
	SLACK_SHARE = 32,
	MOST_FLUSHES = 16,
	MOST_COLLISIONS = 4
};

/* Waits are bounded, as the other thread may be waiting for us inside a driver. */
#define WAIT_FOR_GROWER (100 * PIN_MILLISECOND)
#define WAIT_FOR_START (2 * PIN_SECOND)

/* How to pin what a request lacks. */
enum manner {
	AMPLY,    /* with room for the next ones */
	BARELY,   /* the smallest size that serves */
	UNLOCKED, /* amply, and without mlock */
};

static bool is_malloc(const struct pin_pool *pool)
{
	return pool->index == PIN_POOL_MALLOC;
}

static bool has_own_region(const struct pin_pool *pool, const struct pin_want *want)
{
	return pool->has_whole_blocks || want->size >= PIN_OWN_REGION_FROM;
}

/* Only mlock can take a region a page at a time. */
static bool may_advance(const struct pin_pool *pool, const struct pin_want *want,
			enum manner manner)
{
	return manner != UNLOCKED && !has_own_region(pool, want) &&
	       want->alignment < PIN_OWN_REGION_FROM && pool->placement.kind != PIN_KIND_PAGEABLE &&
	       !pin_targets_for(pool->placement.kind) &&
	       pin_placement_unit(&pool->placement) == pin_page_size();
}

/* A region that is a little too small for the next request must be replaced.  Four sizes to each
 * doubling make that several times rarer.  A pool takes them where it stays under its peak, and
 * malloc's, which is for speed, also where it is large enough not to feel the slack. */
static size_t rounded_size(const struct pin_pool *pool, size_t size)
{
	size_t rounded = pin_round_up(size, (size_t)1 << pin_log2(size) >> 2);
	size_t bytes = pin_load(&pool->bytes);
	bool is_cheap = bytes + rounded <= pin_load(&pool->peak_bytes) ||
			(is_malloc(pool) && rounded - size <= bytes / SLACK_SHARE);

	return is_cheap && size <= MOST_ROUNDED && !pool->has_whole_blocks ? rounded : size;
}

/* Past its first mapping a pool takes whole huge pages, which spare the TLB. */
static size_t step_for(const struct pin_pool *pool, const struct pin_want *want, enum manner manner)
{
	size_t bytes = pin_load(&pool->shared_bytes);

	if (manner == BARELY)
		return 0;
	if (has_own_region(pool, want))
		return rounded_size(pool, want->size);
	if (may_advance(pool, want, manner) && bytes <= SHARED_REGION - PIN_YOUNG_POOL)
		return pin_pool_is_young(pool) ? 0
					       : pin_max(bytes / EARLY_STEP_SHARE, PIN_YOUNG_POOL);
	return pin_round_down(pin_clamp(bytes / STEP_SHARE, SHARED_REGION, PIN_MOST_STEP),
			      SHARED_REGION);
}

/* malloc must not call a driver, so it leaves that to the helper. */
static void give_up(struct pin_region *region)
{
	bool is_mallocs = region->placement->kind == PIN_KIND_MALLOC;

	if (pin_region_discard(region))
		return;
	if (is_mallocs)
		pin_helper_ring();
	else
		pin_regions_release_discarded(0);
}

/* A driver's reset unmaps regions whose blocks the program may yet free, and their addresses
 * can come back to us.  Such a region is kept until another has been had. */
static struct pin_area *obtain_area(const struct pin_region_order *order, size_t span,
				    struct pin_error *error)
{
	struct pin_region *colliding[MOST_COLLISIONS];
	struct pin_region *region = NULL;
	size_t count = 0;

	while (count < MOST_COLLISIONS && (region = pin_region_obtain(order, error))) {
		size_t size = pin_region_can_advance(region) ? span : region->ready;

		if (!pin_map_prepare(region->base, size))
			pin_refuse_metadata(error);
		else if (pin_map_is_vacant(region->base, size))
			break;
		else
			pin_fail(error, ENOMEM,
				 "new regions keep landing on those lost in a reset");
		colliding[count++] = region;
		region = NULL;
	}
	while (count > 0)
		give_up(colliding[--count]);
	return region ? PIN_CONTAINER_OF(region, struct pin_area, region) : NULL;
}

static struct pin_extent *add_region(struct pin_pool *pool, struct pin_want *want,
				     enum manner manner, struct pin_error *error)
{
	struct pin_region_order order = {
		.placement = &pool->placement,
		.size = pin_max(want->size, step_for(pool, want, manner)),
		.alignment = want->alignment,
		.reserve = may_advance(pool, want, manner) ? SHARED_REGION : 0,
		.stay_unlocked = manner == UNLOCKED,
		.record_size = sizeof(struct pin_area),
	};
	struct pin_area *area = obtain_area(&order, order.reserve, error);
	struct pin_extent *extent = area ? pin_pool_add(pool, area, want) : NULL;

	if (area && !extent) {
		give_up(&area->region);
		pin_refuse_metadata(error);
	}
	return extent;
}

static struct pin_extent *pin_more(struct pin_pool *pool, struct pin_want *want, enum manner manner,
				   struct pin_error *error)
{
	struct pin_want least = *want;
	size_t step = step_for(pool, want, manner);

	least.size = manner == BARELY ? pin_want_least(want) : want->size;
	error->code = 0;
	struct pin_extent *extent = may_advance(pool, want, manner) && step < SHARED_REGION
					    ? pin_pool_advance(pool, &least, step, error)
					    : NULL;

	if (!extent && error->code == 0)
		extent = add_region(pool, &least, manner, error);
	want->is_zero = least.is_zero;
	return extent;
}

/* Cached blocks keep slabs from other sizes.  But a pool that is served by nothing but flush
 * after flush is too small, and must grow in the end. */
static struct pin_extent *reuse(struct pin_pool *pool, struct pin_want *want)
{
	struct pin_extent *extent = pin_pool_take(pool, want, PIN_SEARCH_THOROUGH);

	if (extent || pin_add(&pool->flushes_since_growth, 1) >= MOST_FLUSHES)
		return extent;
	pin_cache_flush(pool);
	pin_centrals_drain(pool);
	return pin_pool_take(pool, want, PIN_SEARCH_THOROUGH);
}

/* malloc must go on at speed when it has run into a limit, so it only reclaims what is known
 * to be there, unless the alternative is to fail. */
static void reclaim(const struct pin_pool *pool, const struct pin_error *error)
{
	bool is_over_budget = error->cause == PIN_CAUSE_BUDGET;

	if (!is_malloc(pool)) {
		if (is_over_budget)
			pin_room_await_others();
		pin_heap_reclaim(false, pool->placement.kind == PIN_KIND_PINNED);
		return;
	}
	if (pin_settings()->strict || (is_over_budget && pin_idle_exists()))
		pin_heap_reclaim(false, false);
	if (is_over_budget && pin_regions_have_discarded())
		pin_helper_await_round();
}

static bool is_malloc_pinned_by_driver(void)
{
	return pin_targets_for_malloc() & ~pin_targets_offering(PIN_OFFER_NEEDS_LOCK);
}

/* A running driver pins past the memlock limit, and one may yet be started. */
static struct pin_extent *go_unlocked(struct pin_pool *pool, struct pin_want *want,
				      struct pin_error *error)
{
	bool is_strict = pin_settings()->strict;

	if (!is_malloc(pool) || error->cause != PIN_CAUSE_MEMLOCK)
		return NULL;
	/* Before we fail or warn: the helper may not have noticed yet that a driver runs. */
	if (!pin_targets_for_malloc() && (is_strict || pin_downgrade_count(PIN_CAUSE_MEMLOCK) == 0))
		pin_helper_await_round();
	if (!is_malloc_pinned_by_driver()) {
		if (is_strict)
			return NULL;
		pin_downgrade(error, "the rest of the heap is pageable until a GPU driver has it");
	}
	return pin_more(pool, want, UNLOCKED, error);
}

static struct pin_extent *pin_or_reclaim(struct pin_pool *pool, struct pin_want *want,
					 struct pin_error *error)
{
	if (has_own_region(pool, want))
		pin_idle_shed(pool, want->size);
	if (has_own_region(pool, want) && pool->placement.kind == PIN_KIND_PINNED &&
	    !pin_active_targets())
		pin_pool_tighten(pool, want->size);
	if (pool->placement.kind == PIN_KIND_PINNED)
		pin_regions_release_discarded(0);
	struct pin_extent *extent = pin_more(pool, want, AMPLY, error);

	if (!extent) {
		reclaim(pool, error);
		extent = pin_pool_take(pool, want, PIN_SEARCH_DESPERATE)
				 ?: pin_more(pool, want, BARELY, error);
	}
	return extent ?: go_unlocked(pool, want, error);
}

/* Threads that run out together would otherwise each pin a step. */
static struct pin_extent *grow_in_turn(struct pin_pool *pool, struct pin_want *want,
				       struct pin_error *error)
{
	uint64_t deadline = pin_now() + WAIT_FOR_GROWER;
	struct pin_extent *extent = NULL;
	bool has_turn;

	while (!(has_turn = !atomic_exchange(&pool->is_growing, 1)) &&
	       pin_wait_while(&pool->is_growing, 1, deadline))
		if ((extent = pin_pool_take(pool, want, PIN_SEARCH_QUICK)))
			return extent;
	extent = pin_pool_take(pool, want, PIN_SEARCH_QUICK) ?: pin_or_reclaim(pool, want, error);
	if (has_turn) {
		atomic_store(&pool->is_growing, 0);
		pin_wake_all(&pool->is_growing);
	}
	return extent;
}

/* Returns false while there is no provider only because a plugin is still starting. */
static bool prepare_to_pin(const struct pin_pool *pool, uint64_t patience)
{
	if (pool->placement.kind != PIN_KIND_PINNED)
		return true;
	bool has_started = pin_heap_start_or_die(patience);

	pin_heap_recover();
	return has_started;
}

static struct pin_extent *grow(struct pin_pool *pool, struct pin_want *want,
			       struct pin_error *error)
{
	struct pin_extent *extent = has_own_region(pool, want) ? pin_or_reclaim(pool, want, error)
							       : grow_in_turn(pool, want, error);

	if (extent) {
		pin_store(&pool->flushes_since_growth, 0);
		pin_heap_after_growth(pool);
	}
	return extent;
}

/* The plugin that is starting may be waiting for this very request, so mlock serves it, and the
 * devices get the region afterwards. */
static struct pin_extent *grow_before_start(struct pin_pool *pool, struct pin_want *want,
					    struct pin_error *error)
{
	if (!pin_targets_are_starting_here()) {
		pin_refuse(error, PIN_CAUSE_REGISTRATION,
			   "another thread is still starting a plugin");
		if (pin_settings()->strict)
			return NULL;
		pin_downgrade_again(error->cause);
	}
	pin_store(&pin_heap_owes_start, true);
	return grow(pool, want, error);
}

struct pin_extent *pin_pool_grow(struct pin_pool *pool, struct pin_want *want,
				 struct pin_error *error)
{
	/* Before anything is given up in vain. */
	if (!pin_budget_could_fit(pool->placement.kind, pin_want_least(want), error))
		return NULL;
	struct pin_extent *extent = reuse(pool, want);

	if (extent)
		return extent;
	if (prepare_to_pin(pool, WAIT_FOR_START))
		return grow(pool, want, error);
	extent = grow_before_start(pool, want, error);
	return extent || !prepare_to_pin(pool, PIN_START_PATIENCE) ? extent
								   : grow(pool, want, error);
}

bool pin_pool_reserve(struct pin_pool *pool, size_t size, size_t alignment, struct pin_error *error)
{
	struct pin_region_order order = { .placement = &pool->placement,
					  .size = size,
					  .alignment = alignment,
					  .record_size = sizeof(struct pin_area) };

	prepare_to_pin(pool, PIN_START_PATIENCE);
	struct pin_area *area = obtain_area(&order, 0, error);

	if (!area) {
		reclaim(pool, error);
		area = obtain_area(&order, 0, error);
	}
	if (!area)
		return false;
	if (!pin_pool_add_reserved(pool, area)) {
		give_up(&area->region);
		return pin_refuse_metadata(error);
	}
	pin_heap_after_growth(pool);
	return true;
}
