/* locked.c - the locked heap's share of the limits, what it does past them, and who gets it. */
#include "malloc/locked.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/text.h"
#include "engine/grow.h"
#include "engine/idle.h"
#include "engine/targets.h"
#include "heap/threads.h"
#include "malloc/alteration.h"
#include "malloc/errands.h"
#include "region/backlog.h"
#include "region/caller-pages.h"
#include "region/memlock.h"
#include "region/room.h"

enum { PROGRAMS_SHARE = 4, BUDGET_PERCENT = 50 };

/* glibc gives back a freed block from this size.  Up to twice that, one that has hardly been
 * touched is left as it is, since there is little to give back. */
#define LARGEST_KEPT_IN_MEMORY (32 * PIN_MIB)
#define SAMPLE (64 * PIN_KIB)

static atomic_bool is_offered; /* written under pin_regions_lock */

bool pin_is_heap_offered(void)
{
	return pin_load(&is_offered);
}

static uint32_t takers(const struct pin_region *region)
{
	uint32_t all = pin_targets_for(&pin_pinned_kind);

	(void)region;
	return pin_is_heap_offered() ? all : all & ~pin_targets_offering(PIN_OFFER_HEAP_ON_REQUEST);
}

static bool may_lock(size_t bytes, struct pin_error *error)
{
	pin_vouch_for(&pin_regions_lock);
	size_t locked = pin_locked_kind.locked;
	size_t limit = pin_memlock_soft_limit();

	return locked + bytes <= limit - limit / PROGRAMS_SHARE ||
	       pin_memlock_limit() == SIZE_MAX ||
	       pin_refuse(error, PIN_CAUSE_MEMLOCK,
			  "cannot lock %s: the memlock limit is %s, and malloc has %s and leaves a "
			  "quarter to the program; " PIN_MEMLOCK_REMEDY,
			  PIN_SIZE(bytes), PIN_SIZE(limit), PIN_SIZE(locked));
}

static void make_passive(const struct pin_region *region, struct pin_range *range)
{
	(void)region;
	range->flags |= PIN_RANGE_PASSIVE;
}

struct pin_kind pin_locked_kind = { .timing = PIN_WHEN_TOUCHED,
				    .budget_percent = BUDGET_PERCENT,
				    .takers = takers,
				    .may_lock = may_lock,
				    .complete_range = make_passive };

/* malloc must go on at speed when it has run into a limit, so it only reclaims what is known to be
 * there, unless the alternative is to fail. */
static bool is_worth_reclaiming(const struct pin_error *error)
{
	return pin_settings()->strict || pin_caches_close_stashes() ||
	       (error->cause == PIN_CAUSE_BUDGET && pin_idle_bytes() > 0);
}

/* A driver that has the heap pins past the memlock limit, and one may yet get it. */
static void *go_unlocked(struct pin_pool *pool, struct pin_want *want, struct pin_error *error)
{
	if (!(takers(NULL) & ~pin_targets_offering(PIN_OFFER_NEEDS_LOCK))) {
		if (pin_settings()->strict)
			return NULL;
		pin_downgrade(error, PIN_HEAP_IS_PAGEABLE);
	}
	struct pin_pool_figures figures = pin_pool_figures_for(pool, want);

	figures.can_advance = false;
	struct pin_growth planned = { .size = pin_plan_growth(want->size, &figures).size };
	void *block = pin_pool_pin_more(pool, want, planned, true, error);

	/* The budget may have room for the request, though not for the planned step. */
	if (block || planned.size == want->size)
		return block;
	return pin_pool_pin_more(pool, want, (struct pin_growth){ .size = want->size }, true,
				 error);
}

static void *at_limit(struct pin_pool *pool, struct pin_want *want, struct pin_error *error)
{
	void *block = is_worth_reclaiming(error) ? pin_pool_reclaim_and_retry(pool, want, error)
						 : pin_pool_try_least(pool, want, error);

	return block || error->cause != PIN_CAUSE_MEMLOCK ? block : go_unlocked(pool, want, error);
}

static bool is_mostly_untouched(const struct pin_extent *extent)
{
	struct pin_pages middle = pin_pages_under(extent->base + extent->size / 2, SAMPLE);

	return pin_pages_maybe_absent(&middle) > pin_pages_bytes(&middle) / 2;
}

/* The next block there may be sparse, and would keep all the pages of this one. */
static void discard_if_touched(const struct pin_extent *extent)
{
	char *first = pin_align_up(extent->base, pin_page_size());
	char *end = pin_align_down(extent->base + extent->size, pin_page_size());
	PIN_KEEP_ERRNO;

	if (extent->size > 2 * LARGEST_KEPT_IN_MEMORY || !is_mostly_untouched(extent))
		pin_discard_unless_pinned(first, (size_t)(end - first), MADV_DONTNEED);
}

static void recycle(struct pin_extent *extent)
{
	if (unlikely(pin_load(&extent->area->is_altered)))
		pin_take_back_replaced(extent);
	if (unlikely(extent->size > LARGEST_KEPT_IN_MEMORY) &&
	    pin_load(&extent->area->region.state) != PIN_STATE_DEVICE)
		discard_if_touched(extent);
}

const struct pin_pool_policy pin_locked_policy = { .delegate = pin_run_errand,
						   .patience = pin_patience_of_malloc,
						   .at_limit = at_limit,
						   .recycle = recycle };

static size_t count_untouched(struct pin_pool *pool)
{
	size_t bytes = 0;

	PIN_GUARD(pin_pool_lock(pool));
	pin_list_for_each(struct pin_area, area, &pool->areas, link) {
		struct pin_pages pages = pin_pages_under(area->region.base, area->region.ready);

		bytes += pin_load(&area->is_retired) ? 0 : pin_pages_absent(&pages);
	}
	return bytes;
}

/* A driver brings in every page, so it had better get none of the heap than most of it. */
static bool has_room_for_all(struct pin_pool *pool, struct pin_error *error)
{
	pin_idle_make_way(pool, 0);
	return pin_room_could_fit(&pool->placement, count_untouched(pool), error) ||
	       pin_explain(error, "a driver would bring in the heap's untouched pages: ");
}

static void offer_every_region(void)
{
	PIN_GUARD(&pin_regions_lock);
	pin_store(&is_offered, true);
	pin_for_each_region(region)
		if (region->phase == PIN_LIVE && region->placement->kind == &pin_locked_kind)
			pin_backlog_queue(region);
}

bool pin_offer_locked_heap(struct pin_error *error)
{
	if (pin_is_heap_offered())
		return true;
	pin_join(NULL);
	if (takers(NULL) != pin_targets_for(&pin_pinned_kind) &&
	    !has_room_for_all(pin_pool_at(PIN_POOL_CLIENT), error))
		return false;
	offer_every_region();
	return true;
}
