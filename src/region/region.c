/* region.c - keep the records of regions, their index, their state and the totals. */
#include "region/region.h"

#include "base/diag.h"
#include "base/meta.h"
#include "base/pagesize.h"
#include "region/budget.h"
#include "region/memlock.h"
#include "region/room.h"

#include <string.h>

bool pin_is_all_locked;

struct pin_ranges pin_regions;
static struct pin_region_totals totals PIN_UNDER_REGIONS;
static uint64_t last_stamp PIN_UNDER_REGIONS;
static _Atomic uint64_t spoiled_count;

uint32_t pin_region_takers(const struct pin_region *region)
{
	const struct pin_kind *kind = region->placement->kind;

	return kind->takers ? kind->takers(region) : 0;
}

struct pin_region *pin_region_new(const struct pin_placement *placement, size_t record_size,
				  struct pin_error *error)
{
	size_t atomics = offsetof(struct pin_region, base);

	pin_lock(&pin_regions_lock);
	struct pin_region *region =
		pin_list_entry(placement->kind->spare_records.first, struct pin_region, link);

	if (region)
		pin_list_remove(&region->link);
	if (region || (region = pin_meta_alloc(record_size))) {
		memset((char *)region + atomics, 0, record_size - atomics);
		pin_store(&region->has_inner_ranges, false);
		region->placement = placement;
		region->stamp = ++last_stamp;
		pin_ranges_add(&pin_regions, &region->span, NULL, 1);
		pin_region_update(region);
		totals.count++;
	}
	pin_unlock(&pin_regions_lock);
	if (!region)
		pin_refuse_metadata(error);
	return region;
}

/* A caller's range need not begin or end with a page. */
static size_t whole_pages(const struct pin_region *region, size_t size)
{
	return pin_round_up((uintptr_t)region->base % pin_page_size() + size, pin_page_size());
}

static size_t *total_for(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	return pin_load(&region->state) == PIN_STATE_PAGEABLE ? &totals.pageable : &totals.pinned;
}

/* Brings the totals up to date with the region's new state and size.  A driver pins holes too. */
static void recount(struct pin_region *region, pin_state_t state) PIN_REQUIRES(pin_regions_lock)
{
	struct pin_kind *kind = region->placement->kind;
	size_t whole = region->ready ? whole_pages(region, region->ready) : 0;
	size_t solid = pin_excess(whole, region->hole_bytes);

	*total_for(region) -= region->counted;
	kind->locked -= region->counted_as_locked;
	pin_store(&region->state, state);
	region->counted = state == PIN_STATE_DEVICE ? whole : solid;
	region->counted_as_locked = region->is_locked ? solid : 0;
	*total_for(region) += region->counted;
	kind->locked += region->counted_as_locked;
	totals.peak_pinned = pin_max(totals.peak_pinned, totals.pinned);
}

static void set_sizes(struct pin_region *region, size_t ready, size_t hollow)
	PIN_REQUIRES(pin_regions_lock)
{
	pin_assert(hollow <= ready && ready <= region->size);
	region->ready = ready;
	region->hole_bytes = hollow;
	recount(region, pin_load(&region->state));
}

static void file(struct pin_region *region) PIN_REQUIRES(pin_regions_lock)
{
	pin_ranges_remove(&pin_regions, &region->span);
	pin_ranges_add(&pin_regions, &region->span, pin_align_down(region->base, pin_page_size()),
		       whole_pages(region, region->size));
}

void pin_region_set_bounds(struct pin_region *region, size_t ready)
{
	file(region);
	pin_region_update(region);
	set_sizes(region, ready, 0);
}

void pin_region_set_discarded(struct pin_region *region)
{
	pin_assert(region->phase != PIN_DISCARDED);
	region->phase = PIN_DISCARDED;
	totals.discarded++;
	region->stamp = ++last_stamp;
}

bool pin_region_needs(const struct pin_region *region, int slot)
{
	const struct pin_device_ref *device = &region->placement->device;
	const struct pin_target *target = pin_target_at(slot);

	return target == region->provider ||
	       (device->is_required && device->serial == target->serial) ||
	       (region->placement->kind == &pin_pinned_kind && pin_target_only_allocates(target));
}

/* Release, paired with the acquires in pin_region_view(): who sees a name sees its figures, and
 * who sees a later target's figures no longer sees the name before it. */
static void publish(struct pin_registration *registration, const char *name)
	PIN_REQUIRES(pin_regions_lock)
{
	if (name == pin_load(&registration->served))
		return;
	if (name) {
		struct pin_view view = pin_view_of(&registration->range);

		atomic_store_explicit(&registration->handle, view.handle, memory_order_release);
		atomic_store_explicit(&registration->device_offset, view.device_offset,
				      memory_order_release);
	}
	atomic_store_explicit(&registration->served, name, memory_order_release);
}

/* `serving` has a bit for each slot.  One alone needs no look at the targets. */
static int first_of(uint32_t serving)
{
	int order[PIN_MAX_PLUGINS];

	for (int i = 0, count = serving & (serving - 1) ? pin_target_order(order) : 0; i < count;
	     i++)
		if (serving >> order[i] & 1)
			return order[i];
	return __builtin_ctz(serving);
}

void pin_region_update(struct pin_region *region)
{
	pin_state_t state = region->is_locked ? PIN_STATE_LOCKED : PIN_STATE_PAGEABLE;
	bool is_spoiled = region->is_lost || region->is_unfit ||
			  (region->is_demoted && region->placement->kind != &pin_pageable_kind);
	uint32_t serving = 0;

	pin_assert_locked(&pin_regions_lock);
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++) {
		struct pin_registration *registration = &region->registrations[slot];
		bool serves = !region->is_lost && (registration->state == PIN_OWN ||
						   registration->state == PIN_BORROWED);

		publish(registration, serves ? pin_target_at(slot)->ops.name : NULL);
		serving |= (uint32_t)serves << slot;
		is_spoiled |= registration->state == PIN_REFUSED && pin_region_needs(region, slot);
	}
	if (serving)
		pin_store(&region->first_serving, (uint8_t)first_of(serving));
	recount(region, serving ? PIN_STATE_DEVICE : state);
	/* Release, paired with pin_regions_spoiled(): who sees the count sees the flag. */
	if (!atomic_exchange(&region->is_spoiled, is_spoiled) && is_spoiled &&
	    region->phase == PIN_LIVE)
		atomic_fetch_add_explicit(&spoiled_count, 1, memory_order_release);
}

void pin_regions_forget_provider(const struct pin_target *target)
{
	PIN_GUARD(&pin_regions_lock);
	pin_for_each_region(region) {
		if (region->phase != PIN_BUILDING && region->provider == target) {
			region->provider = NULL;
			region->is_unfit = true;
			pin_region_update(region);
		}
	}
}

uint64_t pin_regions_spoiled(void)
{
	return atomic_load_explicit(&spoiled_count, memory_order_acquire);
}

void pin_regions_get_totals(struct pin_region_totals *copy)
{
	PIN_GUARD(&pin_regions_lock);
	*copy = totals;
}

static bool is_locked_on_fault(const struct pin_region *region)
{
	return region->placement->kind->timing == PIN_WHEN_TOUCHED;
}

bool pin_must_keep_pages(const char *start, size_t size)
{
	pin_assert_locked(&pin_regions_lock);
	pin_for_each_region_in(region, start, size)
		if (region->phase == PIN_BUILDING || region->queue || region->recorded_by ||
		    region->is_lost ||
		    (region->is_locked && (pin_is_all_locked || !is_locked_on_fault(region))))
			return true;
	return false;
}

/* MADV_DONTNEED fails on locked pages.  It comes first all the same, as MPI libraries watch for it,
 * and do not know that the other advice ends their registrations too.  That is as new as
 * Linux 5.18. */
static int discard_locked(struct pin_region *region, char *start, size_t size)
	PIN_REQUIRES(pin_regions_lock)
{
	if (pin_sys_advise(start, size, MADV_DONTNEED) == 0 ||
	    pin_sys_advise(start, size, PIN_MADV_DONTNEED_LOCKED) == 0)
		return 0;
	int code = pin_sys_unlock(start, size) ? EBUSY : pin_sys_advise(start, size, MADV_DONTNEED);

	pin_region_lock_again(region, start, size);
	return code;
}

/* A driver keeps the pages that it has pinned, and would no longer see what the program does. */
int pin_discard_unless_pinned(char *start, size_t size, int advice)
{
	PIN_GUARD(&pin_regions_lock);
	if (pin_must_keep_pages(start, size))
		return EBUSY;
	pin_for_each_region_in(region, start, size)
		if (region->is_locked)
			return advice == MADV_DONTNEED || advice == PIN_MADV_DONTNEED_LOCKED
				       ? discard_locked(region, start, size)
				       : EBUSY;
	int code = pin_sys_advise(start, size, advice);

	/* A region that could not be locked again in one part is still locked in the others. */
	return code == EINVAL && pin_sys_has_locked(start, size) ? EBUSY : code;
}

bool pin_region_may_lock(const struct pin_region *region, size_t bytes, struct pin_error *error)
{
	const struct pin_kind *kind = region->placement->kind;

	pin_assert_locked(&pin_regions_lock);
	return !kind->may_lock || kind->may_lock(bytes, error);
}

bool pin_region_lock(const struct pin_region *region, char *start, size_t size,
		     struct pin_error *error)
{
	return pin_memlock(start, size, is_locked_on_fault(region), error);
}

void pin_region_seal(struct pin_region *region)
{
	if (region->ready == region->size)
		return;
	pin_assert(region->is_mapped && !region->recorded_by);
	pin_sys_unmap(region->base + region->ready, region->size - region->ready);
	region->size = region->ready;
	file(region);
}

/* `charge` is the part of `size` that the budget has yet to hear of. */
static bool lock_more(struct pin_region *region, char *start, size_t size, size_t charge,
		      struct pin_error *error) PIN_REQUIRES(pin_regions_lock)
{
	struct pin_kind *kind = region->placement->kind;
	struct pin_claim claim;
	bool is_locked = false;

	if (!pin_region_may_lock(region, size, error) || !pin_budget_take(kind, charge, error))
		return false;
	region->charged += charge;
	if (pin_room_claim(&claim, region->placement, is_locked_on_fault(region) ? 0 : size,
			   error)) {
		is_locked = pin_region_lock(region, start, size, error);
		pin_room_release(&claim);
	}
	if (!is_locked)
		pin_region_refund(region, charge);
	return is_locked;
}

size_t pin_region_advance(struct pin_region *region, size_t least, size_t most,
			  struct pin_error *error)
{
	PIN_GUARD(&pin_regions_lock);
	size_t room = region->is_locked ? region->size - region->ready : 0;
	size_t bytes = pin_min(pin_round_up(most, pin_page_size()), room);

	if (bytes < least || !lock_more(region, region->base + region->ready, bytes, bytes, error))
		return 0;
	set_sizes(region, region->ready + bytes, region->hole_bytes);
	return bytes;
}

/* A driver that has had the region has had it charged whole. */
bool pin_region_fill_hole(struct pin_region *region, char *start, size_t size,
			  struct pin_error *error)
{
	PIN_GUARD(&pin_regions_lock);
	size_t charge = pin_excess(region->ready - region->hole_bytes + size, region->charged);

	if (!region->is_locked || region->queue || !lock_more(region, start, size, charge, error))
		return false;
	set_sizes(region, region->ready, region->hole_bytes - size);
	return true;
}

void pin_region_refund(struct pin_region *region, size_t bytes)
{
	pin_assert(bytes <= region->charged);
	pin_budget_refund(region->placement->kind, bytes);
	region->charged -= bytes;
}

static bool unlock_some(struct pin_region *region, char *start, size_t size)
	PIN_REQUIRES(pin_regions_lock)
{
	if (region->method != PIN_METHOD_MLOCK || !region->is_locked || region->recorded_by ||
	    pin_is_all_locked || region->queue || pin_targets_for(region->placement->kind) ||
	    pin_placement_unit(region->placement) != pin_page_size() ||
	    pin_sys_unlock(start, size) != 0)
		return false;
	pin_sys_advise(start, size, MADV_DONTNEED);
	pin_region_refund(region, size);
	return true;
}

bool pin_region_retreat(struct pin_region *region, size_t ready)
{
	PIN_GUARD(&pin_regions_lock);
	if (!unlock_some(region, region->base + ready, region->ready - ready))
		return false;
	set_sizes(region, ready, region->hole_bytes);
	return true;
}

bool pin_region_make_hole(struct pin_region *region, char *start, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
	if (!unlock_some(region, start, size))
		return false;
	set_sizes(region, region->ready, region->hole_bytes + size);
	return true;
}

/* mlock also fails on pages that the program has protected, and yet locks them. */
void pin_region_lock_again(struct pin_region *region, char *start, size_t size)
{
	if (region->is_locked &&
	    (is_locked_on_fault(region) ? pin_sys_lock_on_fault : pin_sys_lock)(start, size) != 0 &&
	    !pin_sys_has_locked(pin_align_down(start, pin_page_size()), 1)) {
		region->is_locked = false;
		pin_region_update(region);
		pin_count_downgrade(PIN_CAUSE_MEMLOCK);
	}
}

/* Its blocks may yet be freed, so no new mapping may have their addresses. */
void pin_region_lose(struct pin_region *region)
{
	region->is_lost = true;
	region->is_locked = false;
	if (!region->is_mapped && region->phase != PIN_DISCARDED && region->ready)
		region->is_mapped = pin_sys_occupy(region->base, region->size, PROT_NONE) == 0;
	pin_region_refund(region, region->charged);
}

/* A driver's own allocation may be shared with the parent or missing here, so it is as good as
 * lost.  So are pages that the fork has left out. */
void pin_region_inherit(struct pin_region *region)
{
	bool is_left_out = region->placement->omits_fork || region->is_withheld;

	region->is_demoted = true;
	region->is_withheld = false;
	region->is_locked = false;
	region->charged = 0;
	pin_store(&region->placement->kind->charged, 0);
	region->provider = NULL;
	if (is_left_out && region->is_mapped && !region->is_lost) {
		region->is_mapped = false;
		region->lead = 0;
	}
	if (region->method == PIN_METHOD_DRIVER || is_left_out)
		pin_region_lose(region);
	pin_region_update(region);
	totals.peak_pinned = 0;
}

void pin_region_unmap(struct pin_region *region)
{
	bool is_mapped = region->is_mapped;
	size_t size = region->lead + region->size;

	pin_assert(region->phase == PIN_DISCARDED && !region->recorded_by);
	/* A child forked from here on must not think these addresses its own. */
	region->is_mapped = false;
	pin_unlock(&pin_regions_lock);
	if (is_mapped)
		pin_sys_unmap(region->base - region->lead, size);
	pin_lock(&pin_regions_lock);
}

void pin_region_free(struct pin_region *region)
{
	pin_assert(region->phase == PIN_DISCARDED && !region->is_mapped && !region->queue);
	if (region->placement->kind->gone)
		region->placement->kind->gone(region);
	pin_region_refund(region, region->charged);
	set_sizes(region, 0, 0);
	pin_store(&region->state, PIN_STATE_UNKNOWN);
	pin_ranges_remove(&pin_regions, &region->span);
	totals.count--;
	totals.discarded--;
	pin_list_push(&region->placement->kind->spare_records, &region->link);
}
