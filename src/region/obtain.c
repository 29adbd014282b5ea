/* obtain.c - make a region, by mlock or by either of the provider's methods.
 *
 * The order is map, bind, advise, fault in, pin: a page cannot be moved, or made
 * part of a huge one, once it is pinned. */
#include "region/obtain.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/text.h"
#include "region/backlog.h"
#include "region/budget.h"
#include "region/memlock.h"
#include "region/prefault.h"
#include "region/registration.h"
#include "region/room.h"
#include "region/topology.h"
#include "target/start.h"

/* Below this, huge pages and a look at the memlock limit are not worth their system calls. */
#define LARGE_REGION (2 * PIN_MIB)
enum { FEW_REGIONS = 512 };

static pin_method_t method_of(const struct pin_target *provider, pin_method_t wanted)
{
	if (!provider)
		return PIN_METHOD_MLOCK;
	if (!(provider->offer.flags & PIN_OFFER_REGISTER))
		return PIN_METHOD_DRIVER;
	if (wanted != PIN_METHOD_NONE)
		return wanted;
	return provider->offer.flags & PIN_OFFER_PREFER_REGISTER ? PIN_METHOD_REGISTER
								 : PIN_METHOD_DRIVER;
}

pin_method_t pin_effective_method(pin_method_t wanted)
{
	struct pin_target provider = pin_copy_of_provider();

	return method_of(provider.serial ? &provider : NULL, wanted ?: pin_settings()->method);
}

/* Only where a target needs one, as a lead keeps the kernel from merging the mappings of
 * neighbours. */
static bool needs_lead(const struct pin_kind *kind)
{
	return pin_load(&kind->expects_lead) ||
	       pin_targets_for(kind) & pin_targets_offering(PIN_OFFER_NEEDS_LEAD);
}

static void choose_method(struct pin_region *region)
{
	pin_region_vouch_as_maker(region);
	static atomic_bool has_warned;
	const struct pin_placement *placement = region->placement;
	pin_method_t wanted = placement->method;

	region->provider = pin_target_get_provider();
	if (region->provider && !pin_target_registers(region->provider) &&
	    pin_placement_leaves_method_open(placement))
		wanted = PIN_METHOD_DRIVER;
	if (!wanted)
		wanted = pin_placement_needs_own_pages(placement) ? PIN_METHOD_REGISTER
								  : pin_settings()->method;
	if (!wanted && placement->needs_no_fork_copy)
		wanted = PIN_METHOD_DRIVER;
	if (!wanted && placement->spread != PIN_SPREAD_ENVIRONMENT)
		wanted = PIN_METHOD_REGISTER;
	region->method = method_of(region->provider, wanted);
	if (region->method == PIN_METHOD_DRIVER && !placement->method &&
	    pin_settings()->method == PIN_METHOD_REGISTER && !atomic_exchange(&has_warned, true))
		pin_warn("PINALLOC_METHOD=register: plugin %s cannot register; using driver",
			 region->provider->ops.name);
}

static bool accept_misplaced(const struct pin_region *region, const struct pin_error *error)
{
	return pin_accept_misplaced(region->method != PIN_METHOD_NONE, error);
}

/* The kernel allows only so many mappings, and merges neighbours unless a gap parts them.  So a
 * region is aligned for huge pages only if it fills them and there are few regions, or if it is so
 * large that there can be few. */
size_t pin_alignment_for(size_t size)
{
	struct pin_region_totals totals;

	pin_regions_get_totals(&totals);
	bool is_worth_it = size >= LARGE_REGION && size >= pin_huge_page_size() &&
			   ((size % pin_huge_page_size() == 0 && totals.count < FEW_REGIONS) ||
			    size >= 16 * LARGE_REGION);

	return is_worth_it ? pin_huge_page_size() : pin_page_size();
}

static bool map_and_place(struct pin_region *region, const struct pin_region_order *order,
			  size_t size, bool advances, struct pin_error *error)
{
	pin_region_vouch_as_maker(region);
	const struct pin_placement *placement = region->placement;
	bool is_huge = !advances && size >= LARGE_REGION / 2 &&
		       (placement->kind->timing == PIN_WHEN_MADE || order->is_dense);
	size_t alignment = pin_max(order->alignment, pin_placement_unit(placement));
	size_t lead = needs_lead(placement->kind) ? pin_page_size() : 0;
	char *base;

	if (!pin_placement_map(placement, &base, &lead, size,
			       advances ? alignment : pin_max(alignment, pin_alignment_for(size)),
			       error))
		return false;
	region->base = base;
	region->lead = lead;
	region->size = size;
	region->is_mapped = true;
	if (!pin_placement_apply(placement, base, size, is_huge, error) &&
	    !accept_misplaced(region, error))
		return false;
	/* mmap reserves hugetlb pages on any node, and a touch of one that is missing is SIGBUS. */
	return placement->huge != PIN_HUGE_HUGETLB ||
	       pin_prefault(base, size, pin_placement_unit(placement), true) ||
	       pin_refuse(error, PIN_CAUSE_BUDGET,
			  "cannot get %s of hugetlb pages on the nodes asked for; see "
			  "their nr_hugepages and the cgroup's hugetlb limit",
			  PIN_SIZE(size));
}

static bool may_lock(const struct pin_region *region, size_t size, struct pin_error *error)
{
	PIN_GUARD(&pin_regions_lock);
	return pin_region_may_lock(region, size, error);
}

/* No page comes in, so there is no need to look for room. */
static bool map_untouched(struct pin_region *region, const struct pin_region_order *order,
			  size_t size, struct pin_error *error)
{
	pin_region_vouch_as_maker(region);
	bool locks = region->method == PIN_METHOD_MLOCK;
	bool advances = locks && order->reserve > size;

	if ((locks && !may_lock(region, size, error)) ||
	    !map_and_place(region, order, advances ? order->reserve : size, advances, error) ||
	    (locks && !pin_region_lock(region, region->base, size, error)))
		return false;
	region->is_locked = locks;
	return true;
}

static bool pin_own_pages(struct pin_region *region, const struct pin_region_order *order,
			  size_t size, struct pin_error *error)
{
	pin_region_vouch_as_maker(region);
	const struct pin_placement *placement = region->placement;
	/* hugetlb pages never leave memory, and mlock ignores them. */
	bool locks = region->method == PIN_METHOD_MLOCK && placement->huge != PIN_HUGE_HUGETLB;

	if (locks && size >= LARGE_REGION && !pin_memlock_may_fit(size, error))
		return false;
	bool advances = locks && order->reserve > size;

	if (!map_and_place(region, order, advances ? order->reserve : size, advances, error))
		return false;
	/* For speed alone: whoever pins the pages reports any that are missing.  Pages that come in
	 * before mlock keep their mapping from merging with its neighbours. */
	if (locks ? size >= PIN_PARALLEL_FROM : placement->huge != PIN_HUGE_HUGETLB)
		pin_prefault(region->base, size, pin_placement_unit(placement), true);
	if (locks && !pin_region_lock(region, region->base, size, error))
		return false;
	region->is_locked = region->method == PIN_METHOD_MLOCK;
	return true;
}

static bool call_allocate(struct pin_region *region, struct pin_range *range,
			  struct pin_error *error)
{
	pin_region_vouch_as_maker(region);
	const struct pin_placement *placement = region->placement;
	struct pin_policy saved;
	bool has_adopted = false;

	if (pin_placement_needs_own_pages(placement)) {
		pin_refuse(error, PIN_CAUSE_PLACEMENT,
			   "plugin %s cannot register, and its own memory takes no huge_pages, "
			   "blocked, part_size or fork",
			   region->provider->ops.name);
		if (!accept_misplaced(region, error))
			return false;
	} else if (placement->spread != PIN_SPREAD_ENVIRONMENT && !pin_has_one_node()) {
		has_adopted = pin_placement_adopt(placement, &saved, error);
		if (!has_adopted && !accept_misplaced(region, error))
			return false;
	}
	bool is_allocated = pin_registration_allocate(region, range, error);

	if (has_adopted)
		pin_sys_set_policy(&saved);
	return is_allocated;
}

/* A driver promises no alignment, so `length` has room to spare, which serves as a lead too. */
static bool take_from_driver(struct pin_region *region, size_t size, size_t length,
			     size_t alignment, struct pin_error *error)
{
	pin_region_vouch_as_maker(region);
	struct pin_range range = pin_range_for(region, region->provider);
	bool has_lead = needs_lead(region->placement->kind);

	range.length = length;
	if (!call_allocate(region, &range, error))
		return false;
	region->base = pin_align_up((char *)range.base + has_lead, alignment);
	region->size = size;
	return true;
}

/* hugetlb pages never leave memory. */
static bool lock_for_provider(struct pin_region *region, struct pin_error *error)
{
	pin_region_vouch_as_maker(region);
	if (!region->provider || !pin_target_offers(region->provider, PIN_OFFER_NEEDS_LOCK) ||
	    (region->is_mapped && region->placement->huge == PIN_HUGE_HUGETLB))
		return true;
	region->is_locked = pin_region_lock(region, region->base, region->size, error);
	return region->is_locked || pin_memlock_accept_unlocked(error);
}

static bool fill(struct pin_region *region, const struct pin_region_order *order, size_t size,
		 struct pin_error *error)
{
	pin_region_vouch_as_maker(region);
	const struct pin_placement *placement = region->placement;
	size_t alignment = pin_max(order->alignment, pin_page_size());
	bool is_drivers = region->method == PIN_METHOD_DRIVER;
	size_t bytes = is_drivers ? size + alignment : size;
	struct pin_claim claim;

	if (placement->kind->timing != PIN_WHEN_WANTED) {
		if (!pin_budget_take(placement->kind, bytes, error))
			return false;
		region->charged = bytes;
	}
	if (placement->kind->timing != PIN_WHEN_MADE)
		return map_untouched(region, order, size, error);
	if (!pin_room_claim(&claim, placement, bytes, error))
		return false;
	uint32_t ranks = pin_enter_rank(PIN_RANK_REGION);
	bool is_filled = is_drivers ? take_from_driver(region, size, bytes, alignment, error)
				    : pin_own_pages(region, order, size, error);

	is_filled = is_filled && lock_for_provider(region, error);
	pin_ranks_held = ranks;
	pin_room_release(&claim);
	return is_filled && (pin_placement_verify(placement, region->base, size, error) ||
			     accept_misplaced(region, error));
}

/* On failure the region is gone.  */
static bool build(struct pin_region *region, const struct pin_region_order *order,
		  struct pin_error *error)
{
	const struct pin_placement *placement = region->placement;
	size_t size = pin_round_up(order->size, pin_placement_unit(placement));

	if (placement->kind->timing == PIN_WHEN_MADE)
		choose_method(region);
	else if (placement->kind->timing == PIN_WHEN_TOUCHED && !order->stay_unlocked)
		region->method = PIN_METHOD_MLOCK;
	if (fill(region, order, size, error))
		return pin_backlog_admit(region, size, error);
	pin_backlog_abandon(region);
	return false;
}

struct pin_region *pin_region_obtain(const struct pin_region_order *order, struct pin_error *error)
{
	static const char *const how[] = { [PIN_METHOD_NONE] = "not pinned",
					   [PIN_METHOD_MLOCK] = "pinned by mlock",
					   [PIN_METHOD_REGISTER] = "pinned by method register",
					   [PIN_METHOD_DRIVER] = "pinned by method driver" };
	struct pin_region *region = NULL;

	if (order->placement->kind->timing == PIN_WHEN_MADE && pin_settings()->strict &&
	    pin_targets_failure()) {
		*error = *pin_targets_failure();
	} else if ((region = pin_region_new(order->placement, order->record_size, error)) &&
		   build(region, order, error)) {
		pin_debug("new region at %p: %s, %s", (void *)region->base, PIN_SIZE(region->ready),
			  how[region->method]);
		return region;
	}
	pin_debug("no new region: %s", error->text);
	error->code = ENOMEM;
	return NULL;
}
