/* use-heap.h - the heap that is pinned on use, in which each block is a pageable region. */
#ifndef PIN_MALLOC_USE_HEAP_H
#define PIN_MALLOC_USE_HEAP_H

#include "heap/pool.h"

/* What the front end has told of a region; see use.h. */
struct pin_region_use {
	uintptr_t key; /* not 0 while it is to be registered */
	size_t users;
	size_t moved; /* bytes, between the offsets `low` and `high` */
	size_t low;
	size_t high;
	unsigned int delays; /* how often the target has put the registration off */
	bool is_left_alone;
};

struct pin_use_area {
	struct pin_area area;
	struct pin_region_use use PIN_UNDER_REGIONS;
};

extern struct pin_kind pin_on_use_kind;
extern const struct pin_pool_policy pin_on_use_policy;

static inline struct pin_region_use *pin_use_of(const struct pin_region *region)
	PIN_REQUIRES(pin_regions_lock)
{
	pin_assert(region->placement->kind->unregistered); /* only this kind has that hook */
	return &PIN_CONTAINER_OF(region, struct pin_use_area, area.region)->use;
}

static inline bool pin_counts_as_registered(const struct pin_region *region)
	PIN_REQUIRES(pin_regions_lock)
{
	return region->recorded_by || pin_use_of(region)->key;
}

static inline bool pin_is_mostly_used(const struct pin_region *region)
	PIN_REQUIRES(pin_regions_lock)
{
	return pin_use_of(region)->high - pin_use_of(region)->low >= region->size / 2;
}

/* Hooks of struct pin_client. */
void pin_use_inherit(struct pin_area *area);
bool pin_refuse_to_offer_heap(struct pin_error *error);

#endif
