/* sources.c - turn traits into placements, and those into pools. */
#include "api/sources.h"

#include "base/meta.h"
#include "engine/targets.h"
#include "region/obtain.h"
#include "region/topology.h"
#include "target/call.h"

#include <linux/mempolicy.h>
#include <string.h>

static bool choose_pages(struct pin_placement *placement, const struct pin_traits *traits,
			 struct pin_error *error)
{
	if (traits->huge_pages == PIN_ATV_HUGE_OFF)
		placement->huge = PIN_HUGE_OFF;
	else if (traits->huge_pages == PIN_ATV_HUGE_HUGETLB ||
		 traits->huge_pages == PIN_ATV_HUGE_HUGETLB_1G)
		placement->huge = PIN_HUGE_HUGETLB;
	else if (traits->huge_pages == PIN_ATV_HUGE_TRANSPARENT)
		placement->huge = PIN_HUGE_TRANSPARENT;
	placement->hugetlb_page_size = traits->huge_pages == PIN_ATV_HUGE_HUGETLB_1G ? PIN_GIB : 0;
	if (pin_placement_has_its_pages(placement, error))
		return true;
	error->code = ENOTSUP;
	return false;
}

static bool choose_method(struct pin_placement *placement, const struct pin_traits *traits,
			  struct pin_error *error)
{
	if (!pin_is_given(traits->method))
		return true;
	bool is_driver = traits->method == PIN_ATV_METHOD_DRIVER;

	placement->method = is_driver ? PIN_METHOD_DRIVER : PIN_METHOD_REGISTER;
	pin_start_or_die(false);
	/* With no provider, mlock pins the same private pages that register would. */
	return (pin_effective_method(placement->method) == PIN_METHOD_DRIVER) == is_driver ||
	       pin_fail(error, ENOTSUP, "trait method: %s",
			is_driver ? "driver needs a plugin that allocates, and none has a device"
				  : "the provider cannot register memory");
}

/* Stores the device's node, or -1. */
static bool choose_device(struct pin_placement *placement, const struct pin_traits *traits,
			  int *node, struct pin_error *error)
{
	bool is_required = pin_is_given(traits->pin_device);
	uintptr_t device = is_required ? traits->pin_device : traits->preferred_device;
	struct pin_plugin_device description;
	int ordinal;

	*node = -1;
	if (!pin_is_given(device))
		return true;
	pin_start_or_die(false);
	const struct pin_target *target = pin_target_get_device((int)device, &ordinal);

	if (!target)
		return !is_required ||
		       pin_fail(error, ENODEV,
				"trait pin_device: there is no device %d; there are %d",
				(int)device, pin_target_count_devices());
	bool takes_regions = pin_target_takes_regions(target);

	pin_call_describe(target, ordinal, &description);
	*node = description.node;
	placement->device =
		(struct pin_device_ref){ target->serial, target->slot, ordinal, is_required };
	pin_target_put(target, PIN_USE_CALL);
	return takes_regions || !is_required ||
	       pin_fail(error, ENOTSUP, "trait pin_device: device %d cannot pin memory",
			(int)device);
}

static struct pin_pool *pool_on_node(struct pin_placement placement, int node, bool may_spill,
				     struct pin_error *error)
{
	placement.spread = PIN_SPREAD_POLICY;
	pin_policy_for_node(&placement.policy, node, may_spill);
	return pin_pool_for(&placement, error);
}

static bool find_nearest(struct pin_sources *sources, const struct pin_placement *placement,
			 const struct pin_nodes *allowed, struct pin_error *error)
{
	sources->pool = pool_on_node(*placement, pin_nodes_next(allowed, -1), true, error);
	if (!sources->pool || pin_nodes_count(allowed) == 1)
		return sources->pool != NULL;
	sources->node_limit = pin_node_limit();
	sources->nearest = pin_meta_alloc((size_t)sources->node_limit);
	if (!sources->nearest)
		return pin_refuse_metadata(error);
	for (int node = 0; node < sources->node_limit; node++) {
		const struct pin_pool *pool =
			pool_on_node(*placement, pin_nearest_node(node, allowed), true, error);

		if (!pool)
			return false;
		sources->nearest[node] = pool->index;
	}
	return true;
}

/* A block of no more than one part lies on one node wherever it is, so it can share pages. */
static bool find_spread(struct pin_sources *sources, struct pin_placement placement,
			const struct pin_traits *traits, const struct pin_nodes *allowed,
			struct pin_error *error)
{
	size_t unit = pin_placement_unit(&placement);
	size_t part = pin_is_given(traits->part_size) ? pin_min(traits->part_size, PIN_LARGEST) : 0;
	struct pin_placement spread = placement;

	spread.spread = PIN_SPREAD_POLICY;
	spread.policy = (struct pin_policy){ MPOL_INTERLEAVE, *allowed };
	pin_drop_device_nodes(&spread.policy.nodes);
	if (pin_nodes_count(&spread.policy.nodes) == 1 ||
	    (traits->partition == PIN_ATV_INTERLEAVED && part <= unit))
		return (sources->pool = pin_pool_for(&spread, error)) != NULL;
	spread.spread = PIN_SPREAD_STRIPES;
	spread.part_size = pin_round_up(part, unit);
	sources->stripe = pin_max(spread.part_size, unit);
	sources->striped = pin_pool_for(&spread, error);
	sources->pool = sources->striped ? pin_pool_for(&placement, error) : NULL;
	return sources->pool != NULL;
}

static bool find_placed(struct pin_sources *sources, const struct pin_placement *placement,
			const struct pin_traits *traits, int device_node, struct pin_error *error)
{
	bool is_spread =
		pin_is_given(traits->partition) && traits->partition != PIN_ATV_ENVIRONMENT;
	struct pin_nodes allowed;

	if (!is_spread && device_node < 0 && !pin_is_given(traits->numa_node))
		return (sources->pool = pin_pool_for(placement, error)) != NULL;
	if (!pin_allowed_nodes(&allowed, error))
		return false;
	if (traits->partition == PIN_ATV_NEAREST && device_node < 0)
		return find_nearest(sources, placement, &allowed, error);
	if (is_spread && traits->partition != PIN_ATV_NEAREST)
		return find_spread(sources, *placement, traits, &allowed, error);
	if (device_node >= 0)
		sources->pool = pool_on_node(*placement, pin_nearest_node(device_node, &allowed),
					     true, error);
	else if (pin_nodes_has(&allowed, (int)traits->numa_node))
		sources->pool = pool_on_node(*placement, (int)traits->numa_node, false, error);
	else
		pin_fail(error, ENODEV,
			 "trait numa_node: node %d does not exist, has no memory, "
			 "or is outside this thread's cpuset or membind",
			 (int)traits->numa_node);
	return sources->pool != NULL;
}

bool pin_sources_find(struct pin_sources *sources, const struct pin_traits *traits,
		      struct pin_error *error)
{
	struct pin_placement placement = { .kind = traits->pinned == PIN_ATV_FALSE
							   ? &pin_pageable_kind
							   : &pin_pinned_kind,
					   .omits_fork = traits->fork == PIN_ATV_FORK_OMIT,
					   .needs_no_fork_copy = traits->fork == PIN_ATV_FORK_ANY };
	int device_node;

	*sources = (struct pin_sources){ 0 };
	if (choose_pages(&placement, traits, error) && choose_method(&placement, traits, error) &&
	    choose_device(&placement, traits, &device_node, error) &&
	    find_placed(sources, &placement, traits, device_node, error))
		return true;
	pin_sources_drop(sources);
	return false;
}

void pin_sources_drop(struct pin_sources *sources)
{
	pin_meta_free(sources->nearest, (size_t)sources->node_limit);
	sources->nearest = NULL;
}

struct pin_pool *pin_sources_pick(const struct pin_sources *sources, size_t size)
{
	if (sources->striped && size > sources->stripe)
		return sources->striped;
	int node = sources->nearest ? pin_sys_current_node() : -1;

	return node >= 0 && node < sources->node_limit ? pin_pool_at(sources->nearest[node])
						       : sources->pool;
}

bool pin_sources_include(const struct pin_sources *sources, const struct pin_pool *pool)
{
	return pool == sources->pool || pool == sources->striped ||
	       (sources->nearest &&
		memchr(sources->nearest, pool->index, (size_t)sources->node_limit));
}

bool pin_pool_has_its_device(const struct pin_pool *pool, struct pin_error *error)
{
	const struct pin_device_ref *device = &pool->placement.device;

	return likely(!device->is_required) || pin_target_is_active(device->slot, device->serial) ||
	       pin_refuse(error, PIN_CAUSE_DRIVER,
			  "the allocator's pin_device is gone: it was detached, or this is a "
			  "forked child");
}

struct pin_pool *pin_pageable_pool(struct pin_error *error)
{
	static const struct pin_placement pageable = { .kind = &pin_pageable_kind };

	return pin_pool_for(&pageable, error);
}
