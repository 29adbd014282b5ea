/* region.c - list regions, and keep their state and totals. */
#include "region/region.h"

#include "base/meta.h"
#include "base/pagesize.h"
#include "base/text.h"
#include "region/budget.h"
#include "region/memlock.h"

#include <errno.h>

struct pin_lock pin_regions_lock;
struct pin_list pin_regions;

static struct pin_region_totals totals; /* under the lock */
static uint64_t last_stamp;             /* likewise */
static _Atomic size_t discarded_count;  /* and dying; written under the lock */

struct pin_region *pin_region_new(const struct pin_placement *placement, size_t record_size,
				  struct pin_error *error)
{
	struct pin_region *region = pin_meta_alloc(record_size);

	if (!region) {
		pin_refuse_metadata(error);
		return NULL;
	}
	region->placement = placement;
	region->record_size = record_size;
	pin_store(&region->state, PIN_STATE_PAGEABLE);
	pin_lock(&pin_regions_lock);
	pin_list_push(&pin_regions, &region->link);
	region->stamp = ++last_stamp;
	totals.count++;
	pin_unlock(&pin_regions_lock);
	return region;
}

static bool has_share(const struct pin_region *region, enum pin_share_state at_least)
{
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++)
		if (region->shares[slot].state >= at_least)
			return true;
	return false;
}

static bool serves(const struct pin_share *share)
{
	return pin_share_is_held(share) && !share->is_void;
}

static size_t *total_for(const struct pin_region *region)
{
	return pin_load(&region->state) == PIN_STATE_PAGEABLE ? &totals.pageable : &totals.pinned;
}

/* A caller's range need not begin or end with a page. */
static size_t pages_in_use(const struct pin_region *region)
{
	size_t offset = region->ready ? (uintptr_t)region->base % pin_page_size() : 0;

	return pin_round_up(offset + region->ready, pin_page_size());
}

/* Release, paired with the acquires in pin_region_handle(): who sees a name sees its handle, and
 * who sees a later target's handle no longer sees the name before it. */
static void publish(struct pin_share *share, bool is_serving)
{
	const char *name = is_serving ? share->target->ops.name : NULL;

	if (name == pin_load(&share->served))
		return;
	if (is_serving)
		atomic_store_explicit(&share->handle, share->range.cookie[0], memory_order_release);
	atomic_store_explicit(&share->served, name, memory_order_release);
}

void pin_region_update(struct pin_region *region, size_t ready)
{
	pin_state_t state = region->is_locked ? PIN_STATE_LOCKED : PIN_STATE_PAGEABLE;

	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++) {
		bool is_serving = !region->is_lost && serves(&region->shares[slot]);

		publish(&region->shares[slot], is_serving);
		if (is_serving)
			state = PIN_STATE_DEVICE;
	}
	*total_for(region) -= pages_in_use(region);
	/* The owner reads `ready` without the lock, and only it ever changes the value. */
	if (region->ready != ready)
		region->ready = ready;
	pin_store(&region->state, state);
	*total_for(region) += pages_in_use(region);
	totals.peak_pinned = pin_max(totals.peak_pinned, totals.pinned);
}

void pin_region_seal(struct pin_region *region)
{
	if (!region->can_advance)
		return;
	region->can_advance = false;
	pin_sys_unmap(region->base + region->ready, region->size - region->ready);
	region->size = region->ready;
}

static bool lock_more(struct pin_region *region, size_t bytes, struct pin_error *error)
{
	enum pin_kind kind = region->placement->kind;
	bool is_locked = false;

	if (!pin_budget_take(kind, bytes, error))
		return false;
	if (pin_room_claim(region->placement, bytes, error)) {
		is_locked = pin_memlock(region->base + region->ready, bytes, error);
		pin_room_release(bytes);
	}
	if (!is_locked) {
		pin_budget_refund(kind, bytes);
		return false;
	}
	region->charged += bytes;
	pin_region_update(region, region->ready + bytes);
	return true;
}

size_t pin_region_advance(struct pin_region *region, size_t least, size_t most,
			  struct pin_error *error)
{
	error->code = 0;
	pin_lock(&pin_regions_lock);
	size_t room = region->can_advance ? region->size - region->ready : 0;
	size_t bytes = pin_min(pin_round_up(most, pin_page_size()), room);

	if (bytes < least || !lock_more(region, bytes, error))
		bytes = 0;
	pin_unlock(&pin_regions_lock);
	return bytes;
}

bool pin_region_retreat(struct pin_region *region, size_t ready)
{
	pin_lock(&pin_regions_lock);
	size_t bytes = region->ready - ready;
	bool retreats = (region->can_advance || (region->method == PIN_METHOD_MLOCK &&
						 region->placement->huge == PIN_HUGE_AUTO &&
						 !has_share(region, PIN_SHARE_REFUSED))) &&
			region->is_locked && pin_sys_unlock(region->base + ready, bytes) == 0;

	if (retreats) {
		pin_sys_advise(region->base + ready, bytes, MADV_DONTNEED);
		region->can_advance = true;
		region->charged -= bytes;
		pin_budget_refund(region->placement->kind, bytes);
		pin_region_update(region, ready);
	}
	pin_unlock(&pin_regions_lock);
	return retreats;
}

bool pin_region_can_advance(const struct pin_region *region)
{
	pin_lock(&pin_regions_lock);
	bool can_advance = region->can_advance;

	pin_unlock(&pin_regions_lock);
	return can_advance;
}

void pin_region_guard_addresses(struct pin_region *region)
{
	pin_lock(&pin_regions_lock);
	if (region->is_lost && !region->is_mapped)
		region->is_mapped = pin_sys_occupy(region->base, region->size, PROT_NONE) == 0;
	pin_unlock(&pin_regions_lock);
}

/* It stays listed until its pages are gone, so that whoever waits for it finds the room. */
void pin_region_destroy(struct pin_region *region)
{
	int saved = errno;

	pin_lock(&pin_regions_lock);
	bool is_mapped = region->is_mapped;

	/* A child forked from here on must not think these addresses its own. */
	region->is_mapped = false;
	pin_unlock(&pin_regions_lock);
	if (is_mapped)
		pin_sys_unmap(region->base - region->lead, region->lead + region->size);
	if (region->provider)
		pin_target_put(region->provider, PIN_USE_PROVIDER);
	pin_lock(&pin_regions_lock);
	pin_budget_refund(region->placement->kind, region->charged);
	pin_region_update(region, 0);
	pin_list_remove(&region->link);
	pin_sub(&discarded_count, 1);
	totals.count--;
	pin_unlock(&pin_regions_lock);
	pin_meta_free(region, region->record_size);
	errno = saved;
}

bool pin_region_discard(struct pin_region *region)
{
	pin_lock(&pin_regions_lock);
	bool is_shared = has_share(region, PIN_SHARE_CLAIMED);

	region->phase = is_shared ? PIN_REGION_DISCARDED : PIN_REGION_DYING;
	region->stamp = ++last_stamp;
	pin_add(&discarded_count, 1);
	pin_unlock(&pin_regions_lock);
	if (!is_shared)
		pin_region_destroy(region);
	return !is_shared;
}

static bool starts_before_end(const struct pin_region *one, const struct pin_region *other)
{
	return (uintptr_t)pin_align_down(one->base, pin_page_size()) <
	       (uintptr_t)other->base + other->size;
}

bool pin_regions_meet(const struct pin_region *one, const struct pin_region *other)
{
	return starts_before_end(one, other) && starts_before_end(other, one);
}

bool pin_regions_have_discarded(void)
{
	return pin_load(&discarded_count) > 0;
}

void pin_regions_get_totals(struct pin_region_totals *copy)
{
	pin_lock(&pin_regions_lock);
	*copy = totals;
	pin_unlock(&pin_regions_lock);
}

void pin_region_describe(const struct pin_region *region, pin_info_t *info)
{
	int order[PIN_MAX_PLUGINS];

	pin_lock(&pin_regions_lock);
	info->region = region->base;
	info->region_size = region->size;
	info->state = pin_load(&region->state);
	info->method = region->method;
	if (info->state == PIN_STATE_PAGEABLE)
		info->method = PIN_METHOD_NONE;
	else if (info->state == PIN_STATE_DEVICE && region->placement->kind == PIN_KIND_MALLOC)
		info->method = PIN_METHOD_REGISTER;
	if (region->provider && info->state == PIN_STATE_DEVICE)
		info->provider = region->provider->ops.name;
	for (int i = 0, count = pin_target_order(order); i < count && !region->is_lost; i++) {
		const struct pin_share *share = &region->shares[order[i]];

		if (serves(share))
			info->plugins[info->plugin_count++] = share->target->ops.name;
		else if (share->state == PIN_SHARE_REFUSED || share->is_void)
			info->refused[info->refused_count++] = share->target->ops.name;
	}
	pin_unlock(&pin_regions_lock);
}

void *pin_region_device_pointer(const struct pin_region *region, const void *address,
				const char *plugin)
{
	int order[PIN_MAX_PLUGINS];
	char *found = NULL;

	pin_lock(&pin_regions_lock);
	for (int i = 0, count = pin_target_order(order); i < count && !found; i++) {
		const struct pin_share *share = &region->shares[order[i]];

		if (serves(share) && !region->is_lost &&
		    (!plugin || pin_slice_is(pin_slice_of(plugin), share->target->ops.name)))
			found = (char *)(share->range.device_base ?: share->range.base) +
				((const char *)address - (const char *)share->range.base);
	}
	pin_unlock(&pin_regions_lock);
	return found;
}

bool pin_region_handle(const struct pin_region *region, const char *plugin, uintptr_t *handle)
{
	struct pin_slice wanted = pin_slice_of(plugin);

	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++) {
		const struct pin_share *share = &region->shares[slot];
		const char *name = atomic_load_explicit(&share->served, memory_order_acquire);

		if (!name || !pin_slice_is(wanted, name))
			continue;
		*handle = atomic_load_explicit(&share->handle, memory_order_acquire);
		return pin_load(&share->served) == name;
	}
	return false;
}

/* A driver's own allocation may be shared with the parent or missing here, so it is as good as
 * lost.  Other threads' half-made and half-released regions stay as they are. */
static void inherit(struct pin_region *region)
{
	for (int slot = 0; slot < PIN_MAX_PLUGINS; slot++)
		if (region->shares[slot].target)
			region->shares[slot] = (struct pin_share){ .state = PIN_SHARE_NONE };
	if (region->phase == PIN_REGION_DYING)
		region->phase = PIN_REGION_DISCARDED;
	region->is_lost |= region->method == PIN_METHOD_DRIVER;
	region->is_locked = region->can_advance = false;
	region->charged = 0;
	region->provider = NULL;
	pin_store(&region->is_spoiled, region->placement->kind != PIN_KIND_PAGEABLE);
	pin_region_update(region, region->ready);
}

void pin_regions_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD) {
		pin_list_for_each(struct pin_region, region, &pin_regions, link)
			inherit(region);
		totals.peak_pinned = 0;
		pin_budget_reset();
	}
	pin_lock_over_fork(&pin_regions_lock, phase);
}
