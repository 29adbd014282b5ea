/* region.c - keep the records of regions, their index, their state and the totals. */
#include "region/region.h"

#include "base/diag.h"
#include "base/meta.h"
#include "base/pagesize.h"
#include "region/budget.h"
#include "region/memlock.h"
#include "region/room.h"

#include <string.h>

enum { MOST_DELAYS = 6 };

struct pin_lock pin_regions_lock = { .rank = PIN_RANK_REGIONS };
atomic_bool pin_is_heap_requested;
bool pin_is_all_locked;

struct pin_ranges pin_regions;
static struct pin_region_totals totals PIN_UNDER_REGIONS;
static uint64_t last_stamp PIN_UNDER_REGIONS;
static _Atomic uint64_t spoiled_count;

uint32_t pin_targets_for(enum pin_kind kind)
{
	if (kind == PIN_KIND_PAGEABLE)
		return 0;
	uint32_t on_use = pin_targets_offering(PIN_OFFER_ON_USE);
	uint32_t takers = pin_targets_offering(PIN_OFFER_ALLOCATE | PIN_OFFER_REGISTER) & ~on_use;

	if (kind == PIN_KIND_ON_USE)
		return on_use;
	return kind == PIN_KIND_MALLOC && !pin_load(&pin_is_heap_requested)
		       ? takers & ~pin_targets_offering(PIN_OFFER_HEAP_ON_REQUEST)
		       : takers;
}

uint32_t pin_region_takers(const struct pin_region *region)
{
	uint32_t takers = pin_targets_for(region->placement->kind);

	if (region->placement->kind != PIN_KIND_ON_USE || region->use.key)
		return takers;
	return region->use.users > 0 ? takers & region->held : 0;
}

static struct pin_list *spares_for(const struct pin_placement *placement)
	PIN_REQUIRES(pin_regions_lock)
{
	static struct pin_list spares[2] PIN_UNDER_REGIONS;

	return &spares[placement->kind == PIN_KIND_CALLERS];
}

struct pin_region *pin_region_new(const struct pin_placement *placement, size_t record_size,
				  struct pin_error *error)
{
	size_t atomics = offsetof(struct pin_region, base);

	pin_lock(&pin_regions_lock);
	struct pin_region *region =
		pin_list_entry(spares_for(placement)->first, struct pin_region, link);

	if (region)
		pin_list_remove(&region->link);
	if (region || (region = pin_meta_alloc(record_size))) {
		memset((char *)region + atomics, 0, record_size - atomics);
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

static void count(struct pin_region *region, ptrdiff_t sign) PIN_REQUIRES(pin_regions_lock)
{
	size_t bytes = region->ready ? whole_pages(region, region->ready) : 0;

	*(pin_load(&region->state) == PIN_STATE_PAGEABLE ? &totals.pageable : &totals.pinned) +=
		(size_t)sign * bytes;
	totals.locked_by_malloc -= region->locked_share;
	region->locked_share =
		region->is_locked && region->placement->kind == PIN_KIND_MALLOC ? bytes : 0;
	totals.locked_by_malloc += region->locked_share;
	totals.peak_pinned = pin_max(totals.peak_pinned, totals.pinned);
}

static void set_ready(struct pin_region *region, size_t ready) PIN_REQUIRES(pin_regions_lock)
{
	pin_assert(ready <= region->size);
	count(region, -1);
	region->ready = ready;
	count(region, 1);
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
	set_ready(region, ready);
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
	       (region->placement->kind == PIN_KIND_PINNED && pin_target_only_allocates(target));
}

/* Release, paired with the acquires in pin_region_handle(): who sees a name sees its handle, and
 * who sees a later target's handle no longer sees the name before it. */
static void publish(struct pin_registration *registration, const char *name)
	PIN_REQUIRES(pin_regions_lock)
{
	if (name == pin_load(&registration->served))
		return;
	if (name)
		atomic_store_explicit(&registration->handle, registration->range.cookie[0],
				      memory_order_release);
	atomic_store_explicit(&registration->served, name, memory_order_release);
}

void pin_region_update(struct pin_region *region)
{
	pin_state_t state = region->is_locked ? PIN_STATE_LOCKED : PIN_STATE_PAGEABLE;
	bool is_spoiled = region->is_lost || region->is_orphaned ||
			  (region->is_disowned && region->placement->kind != PIN_KIND_PAGEABLE);

	pin_assert_locked(&pin_regions_lock);
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++) {
		struct pin_registration *registration = &region->registrations[slot];
		bool serves = !region->is_lost && (registration->state == PIN_OWN ||
						   registration->state == PIN_BORROWED);

		publish(registration, serves ? pin_target_at(slot)->ops.name : NULL);
		if (serves)
			state = PIN_STATE_DEVICE;
		is_spoiled |= registration->state == PIN_REFUSED && pin_region_needs(region, slot);
	}
	count(region, -1);
	pin_store(&region->state, state);
	count(region, 1);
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
			region->is_orphaned = true;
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

bool pin_is_any_pinned(const char *start, size_t size)
{
	pin_assert_locked(&pin_regions_lock);
	pin_for_each_region_in(region, start, size)
		if (region->phase == PIN_BUILDING || region->queue || region->held ||
		    region->is_locked || region->is_lost)
			return true;
	return false;
}

/* A driver keeps the pages that it has pinned, and would no longer see what the program does. */
int pin_discard_unless_pinned(char *start, size_t size, int advice)
{
	PIN_GUARD(&pin_regions_lock);
	return pin_is_any_pinned(start, size) ? EBUSY : pin_sys_advise(start, size, advice);
}

bool pin_malloc_may_lock(size_t bytes, struct pin_error *error)
{
	pin_assert_locked(&pin_regions_lock);
	return pin_memlock_leaves_room(totals.locked_by_malloc, bytes, error);
}

void pin_region_seal(struct pin_region *region)
{
	if (region->ready == region->size)
		return;
	pin_assert(region->is_mapped && !region->held);
	pin_sys_unmap(region->base + region->ready, region->size - region->ready);
	region->size = region->ready;
	file(region);
}

static bool lock_more(struct pin_region *region, size_t bytes, struct pin_error *error)
	PIN_REQUIRES(pin_regions_lock)
{
	enum pin_kind kind = region->placement->kind;
	struct pin_claim claim;
	bool is_locked = false;

	if ((kind == PIN_KIND_MALLOC && !pin_malloc_may_lock(bytes, error)) ||
	    !pin_budget_take(kind, bytes, error))
		return false;
	if (pin_room_claim(&claim, region->placement, bytes, error)) {
		is_locked = pin_memlock(region->base + region->ready, bytes, error);
		pin_room_release(&claim);
	}
	if (!is_locked) {
		pin_budget_refund(kind, bytes);
		return false;
	}
	region->charged += bytes;
	set_ready(region, region->ready + bytes);
	return true;
}

size_t pin_region_advance(struct pin_region *region, size_t least, size_t most,
			  struct pin_error *error)
{
	PIN_GUARD(&pin_regions_lock);
	size_t room = region->is_locked ? region->size - region->ready : 0;
	size_t bytes = pin_min(pin_round_up(most, pin_page_size()), room);

	if (bytes < least || !lock_more(region, bytes, error))
		bytes = 0;
	return bytes;
}

static void refund(struct pin_region *region, size_t bytes) PIN_REQUIRES(pin_regions_lock)
{
	pin_budget_refund(region->placement->kind, bytes);
	region->charged -= bytes;
}

void pin_region_end_use(struct pin_region *region)
{
	pin_assert(region->placement->kind == PIN_KIND_ON_USE && !region->held);
	refund(region, region->charged);
	region->is_unfaulted = true;
	region->use = (struct pin_region_use){
		.users = region->use.users,
		.delays = pin_min(region->use.delays + (region->parked != 0), MOST_DELAYS),
		.is_left_alone = region->use.is_left_alone,
	};
	region->parked = 0;
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++)
		region->use.is_left_alone |= region->registrations[slot].state == PIN_REFUSED;
}

bool pin_region_retreat(struct pin_region *region, size_t ready)
{
	PIN_GUARD(&pin_regions_lock);
	size_t bytes = region->ready - ready;
	bool retreats = region->method == PIN_METHOD_MLOCK && region->is_locked && !region->held &&
			!pin_is_all_locked && !region->queue &&
			!pin_targets_for(region->placement->kind) &&
			pin_placement_unit(region->placement) == pin_page_size() &&
			pin_sys_unlock(region->base + ready, bytes) == 0;

	if (retreats) {
		pin_sys_advise(region->base + ready, bytes, MADV_DONTNEED);
		refund(region, bytes);
		set_ready(region, ready);
	}
	return retreats;
}

void pin_region_lock_again(struct pin_region *region)
{
	region->may_be_unlocked = false;
	if (region->is_locked && pin_sys_lock(region->base, region->ready) != 0 &&
	    !pin_sys_has_locked(pin_align_down(region->base, pin_page_size()), 1)) {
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
	refund(region, region->charged);
}

/* A driver's own allocation may be shared with the parent or missing here, so it is as good as
 * lost.  So are pages that the fork has left out. */
void pin_region_inherit(struct pin_region *region)
{
	bool is_left_out = region->placement->omits_fork || region->is_withheld;

	region->is_disowned = true;
	region->is_withheld = false;
	region->is_locked = false;
	region->charged = 0;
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

	pin_assert(region->phase == PIN_DISCARDED && !region->held);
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
	refund(region, region->charged);
	set_ready(region, 0);
	pin_store(&region->state, PIN_STATE_UNKNOWN);
	pin_ranges_remove(&pin_regions, &region->span);
	totals.count--;
	totals.discarded--;
	pin_list_push(spares_for(region->placement), &region->link);
}
