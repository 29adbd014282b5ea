/* policy.c - the rule by which pools grow.
 *
 * docs/benchmarks.md has what the rule achieves on the workloads that it was tuned on. */
#include "engine/policy.h"

#define SHARED_REGION (2 * PIN_MIB) /* a huge page, and worth a driver's call */
enum { EARLY_STEP_SHARE = 4, STEP_SHARE = 16, SIMILAR_FACTOR = 64, IDLE_SHARE = 5 };

/* Small requests share regions, which are the larger the more bytes small blocks have.  Past its
 * first mapping a pool takes whole huge pages, which spare the TLB. */
static size_t shared_step(const struct pin_pool_figures *figures)
{
	if (figures->can_advance && figures->bytes < PIN_YOUNG_POOL)
		return 0;
	if (figures->can_advance && figures->similar <= SHARED_REGION - PIN_YOUNG_POOL)
		return pin_max(figures->similar / EARLY_STEP_SHARE, PIN_YOUNG_POOL);
	return pin_round_down(
		pin_clamp(figures->similar / STEP_SHARE, SHARED_REGION, PIN_MOST_STEP),
		SHARED_REGION);
}

/* An idle region that is a little too small for the next request is of no use to it.  That happens
 * less if sizes are rounded up, to 4, 6, 8, 12 MiB and so on.  Rounding pins more, so it is done
 * only in a pool that has been replacing its blocks: one that has at least the extra bytes idle, or
 * that stays under its peak with them. */
static size_t own_region(size_t size, const struct pin_pool_figures *figures)
{
	size_t rounded = pin_round_up(size, (size_t)1 << pin_log2(size) >> 1);
	bool is_cheap =
		rounded - size <= figures->idle || figures->bytes + rounded <= figures->peak;

	return is_cheap && !figures->has_whole_blocks ? rounded : size;
}

struct pin_growth pin_plan_growth(size_t size, const struct pin_pool_figures *figures)
{
	bool is_shared = size < PIN_OWN_REGION_FROM && !figures->has_whole_blocks;
	size_t step = is_shared ? shared_step(figures) : own_region(size, figures);
	size_t peak = pin_max(figures->peak, figures->taken + size);
	size_t spare = pin_max(peak / IDLE_SHARE, figures->least_spare);

	return (struct pin_growth){
		.size = pin_max(size, step),
		.reserve = is_shared && step < SHARED_REGION ? SHARED_REGION : 0,
		/* An idle region that was too large for this request would be pinned again for the
		   next large one, so it stays. */
		.keep = figures->was_barred ? SIZE_MAX : pin_excess(peak + spare, step),
	};
}

size_t pin_similar_limit(size_t size)
{
	return pin_max(PIN_OWN_REGION_FROM, (size_t)2 << pin_log2(size));
}

size_t pin_largest_area_with_similar(size_t size, size_t similar)
{
	return pin_max(PIN_MOST_STEP, SIMILAR_FACTOR * (size + similar));
}

/* A block moves each time that its share of its region falls below a half, a quarter and so on.  So
 * shrinking by small steps copies a linear number of bytes.  A small block in a shared region never
 * does. */
bool pin_shrinking_strands(size_t area_size, size_t old_size, size_t size)
{
	return old_size >= PIN_OWN_REGION_FROM / 2 && area_size >= PIN_OWN_REGION_FROM &&
	       pin_log2((area_size - 1) / size) > pin_log2((area_size - 1) / old_size | 1);
}
