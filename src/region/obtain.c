/* obtain.c - make a region, by mlock or by either of the provider's methods.
 *
 * The order is map, bind, advise, fault in, pin: a page cannot be moved, or made
 * part of a huge one, once it is pinned. */
#include "region/obtain.h"

#include "base/diag.h"
#include "base/pagesize.h"
#include "base/settings.h"
#include "base/text.h"
#include "region/budget.h"
#include "region/memlock.h"
#include "region/prefault.h"
#include "region/release.h"
#include "region/share.h"
#include "region/topology.h"
#include "target/call.h"
#include "target/start.h"

#include <errno.h>

/* Below this, huge pages and a look at the memlock limit are not worth their system calls. */
#define LARGE_REGION (2 * PIN_MIB)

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
	const struct pin_target *provider = pin_target_get_provider();
	pin_method_t method = method_of(provider, wanted ?: pin_settings()->method);

	if (provider)
		pin_target_put(provider, PIN_USE_PROVIDER);
	return method;
}

static atomic_bool is_lead_expected;

void pin_regions_expect_lead(void)
{
	pin_store(&is_lead_expected, true);
}

/* Not for all: it would keep the kernel from merging the mappings of neighbours. */
static bool needs_lead(enum pin_kind kind)
{
	return kind != PIN_KIND_PAGEABLE &&
	       (pin_load(&is_lead_expected) || pin_targets_offering(PIN_OFFER_NEEDS_LEAD));
}

static bool needs_own_pages(const struct pin_placement *placement)
{
	return placement->huge != PIN_HUGE_AUTO || placement->spread == PIN_SPREAD_STRIPES;
}

static void choose_method(struct pin_region *region, pin_method_t wanted)
{
	static atomic_bool has_warned;
	const struct pin_placement *placement = region->placement;

	if (!wanted)
		wanted = needs_own_pages(placement) ? PIN_METHOD_REGISTER : pin_settings()->method;
	if (!wanted && placement->spread != PIN_SPREAD_ENVIRONMENT)
		wanted = PIN_METHOD_REGISTER;
	region->provider = pin_target_get_provider();
	region->method = method_of(region->provider, wanted);
	if (region->method == PIN_METHOD_DRIVER && !placement->method &&
	    pin_settings()->method == PIN_METHOD_REGISTER && !atomic_exchange(&has_warned, true))
		pin_warn("PINALLOC_METHOD=register: plugin %s cannot register; using driver",
			 region->provider->ops.name);
}

/* Memory in the wrong place is still pinned, so it serves unless the user is strict. */
static bool accept_misplaced(const struct pin_region *region, struct pin_error *error)
{
	if (pin_settings()->strict)
		return false;
	pin_downgrade(error, region->method == PIN_METHOD_NONE
				     ? "the memory is not placed"
				     : "the memory is pinned, but not placed as asked");
	return true;
}

static bool map_and_place(struct pin_region *region, const struct pin_region_order *order,
			  size_t size, struct pin_error *error)
{
	const struct pin_placement *placement = region->placement;
	bool is_huge = !region->can_advance && size >= LARGE_REGION && size >= pin_huge_page_size();
	size_t alignment = pin_max(order->alignment, pin_placement_unit(placement));
	size_t lead = needs_lead(placement->kind) ? pin_page_size() : 0;
	char *base;

	if (!pin_placement_map(placement, &base, &lead, size,
			       is_huge ? pin_max(alignment, pin_huge_page_size()) : alignment,
			       error))
		return false;
	region->base = base;
	region->lead = lead;
	region->size = size;
	region->is_mapped = true;
	if (!pin_placement_apply(placement, base, size,
				 is_huge && region->method != PIN_METHOD_NONE, error) &&
	    !accept_misplaced(region, error))
		return false;
	/* mmap reserves hugetlb pages on any node, and a touch of one that is missing is SIGBUS. */
	return placement->huge != PIN_HUGE_HUGETLB || pin_prefault(base, size, true) ||
	       pin_refuse(error, PIN_CAUSE_BUDGET,
			  "cannot get %s of hugetlb pages on the nodes asked for; see "
			  "their nr_hugepages and the cgroup's hugetlb limit",
			  PIN_SIZE(size));
}

static bool pin_own_pages(struct pin_region *region, const struct pin_region_order *order,
			  size_t size, struct pin_error *error)
{
	const struct pin_placement *placement = region->placement;
	/* hugetlb pages never leave memory, and mlock ignores them. */
	bool locks = region->method == PIN_METHOD_MLOCK && placement->huge != PIN_HUGE_HUGETLB;
	bool is_large = size >= LARGE_REGION;

	if (locks && is_large && !pin_memlock_may_fit(size, error))
		return false;
	region->can_advance = locks && order->reserve > size && !pin_targets_for(placement->kind);
	if (!map_and_place(region, order, region->can_advance ? order->reserve : size, error))
		return false;
	/* For speed alone: whoever pins the pages reports any that are missing. */
	if ((is_large || !locks) && placement->huge != PIN_HUGE_HUGETLB)
		pin_prefault(region->base, size, placement->kind != PIN_KIND_MALLOC);
	if (locks && !pin_memlock(region->base, size, error))
		return false;
	region->is_locked = region->method == PIN_METHOD_MLOCK;
	return true;
}

static bool call_allocate(struct pin_region *region, struct pin_share *share,
			  struct pin_error *error)
{
	const struct pin_placement *placement = region->placement;
	struct pin_policy saved;
	bool has_adopted = false;

	if (needs_own_pages(placement)) {
		pin_refuse(error, PIN_CAUSE_PLACEMENT,
			   "plugin %s cannot register, and its own memory takes no huge_pages, "
			   "blocked or part_size",
			   share->target->ops.name);
		if (!accept_misplaced(region, error))
			return false;
	} else if (placement->spread != PIN_SPREAD_ENVIRONMENT && !pin_has_one_node()) {
		has_adopted = pin_placement_adopt(placement, &saved, error);
		if (!has_adopted && !accept_misplaced(region, error))
			return false;
	}
	bool is_allocated = pin_call_range(share->target, PIN_ALLOCATE, &share->range, error);

	if (has_adopted)
		pin_sys_set_policy(&saved);
	return is_allocated;
}

/* A driver promises no alignment, so `length` has room to spare, which serves as a lead too. */
static bool take_from_driver(struct pin_region *region, size_t size, size_t length,
			     size_t alignment, struct pin_error *error)
{
	/* A provider cannot be detached while we use it as one. */
	const struct pin_target *target = pin_target_get(region->provider->slot);
	struct pin_share share = { .state = PIN_SHARE_ALLOCATED,
				   .target = target,
				   .resets = pin_target_resets(target),
				   .range = pin_range_for(region, target) };
	bool has_lead = needs_lead(PIN_KIND_PINNED);

	share.range.length = length;
	if (!call_allocate(region, &share, error)) {
		pin_target_put(target, PIN_USE_CALL);
		return false;
	}
	pin_lock(&pin_regions_lock);
	region->shares[target->slot] = share;
	region->base = pin_align_up((char *)share.range.base + has_lead, alignment);
	region->size = size;
	pin_unlock(&pin_regions_lock);
	return true;
}

/* hugetlb pages never leave memory. */
static bool lock_for_provider(struct pin_region *region, struct pin_error *error)
{
	if (!region->provider || !pin_target_offers(region->provider, PIN_OFFER_NEEDS_LOCK) ||
	    (region->is_mapped && region->placement->huge == PIN_HUGE_HUGETLB))
		return true;
	region->is_locked = pin_memlock(region->base, region->size, error);
	return region->is_locked || pin_memlock_accept_unlocked(error);
}

static bool fill(struct pin_region *region, const struct pin_region_order *order, size_t size,
		 struct pin_error *error)
{
	const struct pin_placement *placement = region->placement;
	size_t alignment = pin_max(order->alignment, pin_page_size());
	bool is_drivers = region->method == PIN_METHOD_DRIVER;
	size_t bytes = is_drivers ? size + alignment : size;

	if (!pin_budget_take(placement->kind, bytes, error))
		return false;
	region->charged = bytes;
	if (region->method == PIN_METHOD_NONE) {
		region->is_unfaulted = true;
		return map_and_place(region, order, size, error);
	}
	if (!pin_room_claim(placement, bytes, error))
		return false;
	bool is_filled = is_drivers ? take_from_driver(region, size, bytes, alignment, error)
				    : pin_own_pages(region, order, size, error);

	is_filled = is_filled && lock_for_provider(region, error);
	pin_room_release(bytes);
	return is_filled && (pin_placement_verify(placement, region->base, size, error) ||
			     accept_misplaced(region, error));
}

static bool build(struct pin_region *region, const struct pin_region_order *order,
		  pin_method_t method, struct pin_error *error)
{
	const struct pin_placement *placement = region->placement;
	size_t size = pin_round_up(order->size, pin_placement_unit(placement));

	if (placement->kind == PIN_KIND_PINNED) {
		if (pin_settings()->strict && pin_targets_failure()) {
			*error = *pin_targets_failure();
			return false;
		}
		choose_method(region, method);
	} else if (placement->kind == PIN_KIND_MALLOC && !order->stay_unlocked) {
		region->method = PIN_METHOD_MLOCK;
	}
	if (!fill(region, order, size, error))
		return false;
	pin_lock(&pin_regions_lock);
	if (region->can_advance || placement->kind != PIN_KIND_PINNED)
		pin_region_update(region, size);
	if (placement->kind != PIN_KIND_PINNED)
		region->phase = PIN_REGION_LIVE;
	pin_unlock(&pin_regions_lock);
	return placement->kind != PIN_KIND_PINNED ||
	       pin_region_share(region, pin_settings()->strict, error);
}

/* A driver can offer to register and then refuse to, as in a confidential virtual machine. */
static bool may_ask_driver_instead(const struct pin_region *region, const struct pin_error *error)
{
	if (region->method != PIN_METHOD_REGISTER || error->code != ENOTSUP ||
	    region->placement->method || pin_settings()->method ||
	    needs_own_pages(region->placement))
		return false;
	pin_lock(&pin_regions_lock);
	bool has_refused = region->shares[region->provider->slot].state == PIN_SHARE_REFUSED;

	pin_unlock(&pin_regions_lock);
	return has_refused;
}

/* On failure, `*method` is the one to try next, or PIN_METHOD_NONE. */
static struct pin_region *try_method(const struct pin_region_order *order, pin_method_t *method,
				     struct pin_error *error)
{
	static const char *const how[] = { [PIN_METHOD_NONE] = "not pinned",
					   [PIN_METHOD_MLOCK] = "pinned by mlock",
					   [PIN_METHOD_REGISTER] = "pinned by method register",
					   [PIN_METHOD_DRIVER] = "pinned by method driver" };
	struct pin_region *region = pin_region_new(order->placement, order->record_size, error);
	pin_method_t wanted = *method;

	*method = PIN_METHOD_NONE;
	if (!region)
		return NULL;
	if (build(region, order, wanted, error)) {
		pin_debug("new region at %p: %s, %s", (void *)region->base, PIN_SIZE(region->ready),
			  how[region->method]);
		return region;
	}
	pin_debug("no new region: %s", error->text);
	if (may_ask_driver_instead(region, error))
		*method = PIN_METHOD_DRIVER;
	error->code = ENOMEM;
	if (!pin_region_discard(region))
		pin_regions_release_discarded(0);
	return NULL;
}

struct pin_region *pin_region_obtain(const struct pin_region_order *order, struct pin_error *error)
{
	pin_method_t method = order->placement->method;
	struct pin_region *region = try_method(order, &method, error);

	return region || !method ? region : try_method(order, &method, error);
}
