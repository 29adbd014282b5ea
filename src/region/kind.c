/* kind.c - the core's own kinds of region. */
#include "region/kind.h"

#include "target/target.h"

static uint32_t every_target(const struct pin_region *region)
{
	(void)region;
	return pin_targets_offering(PIN_OFFER_ALLOCATE | PIN_OFFER_REGISTER) &
	       ~pin_targets_offering(PIN_OFFER_PRIVATE);
}

static uint32_t takers_of_callers_ranges(const struct pin_region *region)
{
	return every_target(region) & ~pin_targets_offering(PIN_OFFER_ONLY_BLOCKS);
}

struct pin_lock pin_regions_lock = { .rank = PIN_RANK_REGIONS };

struct pin_kind pin_pinned_kind = { .timing = PIN_WHEN_MADE, .takers = every_target };
struct pin_kind pin_pageable_kind = { .timing = PIN_WHEN_WANTED };
struct pin_kind pin_callers_kind = { .timing = PIN_WHEN_MADE, .takers = takers_of_callers_ranges };
