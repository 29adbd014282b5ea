/* policy.c - the rule by which pools grow.
 *
 * docs/benchmarks.md has what the rule achieves on the workloads that it was tuned on. */
#include "engine/policy.h"

#define SHARED_REGION (2 * PIN_MIB) /* a huge page, and worth a driver's call */
enum { EARLY_STEP_SHARE = 4, STEP_SHARE = 16, KIN_FACTOR = 64, IDLE_SHARE = 5 };

/* Small requests share regions that grow with their kin.  Past its first mapping a pool takes
 * whole huge pages, which spare the TLB. */
static size_t shared_step(const struct pin_pool_figures *figures)
{
	if (figures->can_advance && figures->bytes < PIN_YOUNG_POOL)
		return 0;
	if (figures->can_advance && figures->kin <= SHARED_REGION - PIN_YOUNG_POOL)
		return pin_max(figures->kin / EARLY_STEP_SHARE, PIN_YOUNG_POOL);
	return pin_round_down(pin_clamp(figures->kin / STEP_SHARE, SHARED_REGION, PIN_MOST_STEP),
			      SHARED_REGION);
}

/* A region that is a little too small for the next request must be replaced, and two sizes to each
 * doubling make that rare.  The slack is taken only where the pool has shown such churn: it has as
 * much lying idle, or stays under its peak. */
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
		/* What barred the request is there for larger ones, and would be pinned again. */
		.keep = figures->was_barred ? SIZE_MAX : pin_excess(peak + spare, step),
	};
}

size_t pin_kin_limit(size_t size)
{
	return pin_max(PIN_OWN_REGION_FROM, (size_t)2 << pin_log2(size));
}

size_t pin_largest_area_with_kin(size_t size, size_t kin)
{
	return pin_max(PIN_MOST_STEP, KIN_FACTOR * (size + kin));
}

/* Each time that its share of the region halves, so shrinking by small steps takes linear time.  A
 * block that was small in a shared region strands nothing. */
bool pin_shrinking_strands(size_t area_size, size_t old_size, size_t size)
{
	return old_size >= PIN_OWN_REGION_FROM / 2 && area_size >= PIN_OWN_REGION_FROM &&
	       pin_log2((area_size - 1) / size) > pin_log2((area_size - 1) / old_size | 1);
}
