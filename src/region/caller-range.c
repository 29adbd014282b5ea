/* caller-range.c - keep the ranges given to pin_register.
 *
 * Each call makes one entry.  The first for some memory is the primary, which has a region.  Later
 * ones inside it refer to that; the region ends with the last of them.  Calls take turns, since
 * each depends on its neighbours. */
#include "region/caller-range.h"

#include "base/meta.h"
#include "base/pagesize.h"
#include "base/wait.h"
#include "region/backlog.h"
#include "region/budget.h"
#include "region/caller-pages.h"
#include "region/memlock.h"
#include "region/registration.h"
#include "region/room.h"

static struct pin_turn turn = { .rank = PIN_RANK_CALLER_RANGE };

struct entry {
	struct pin_span span;

	/* A primary stays after its own unregister, while it has references. */
	bool is_registered PIN_GUARDED_BY(turn);
	struct entry *primary; /* perhaps itself; NULL inside a pinned block */

	/* A primary's. */
	size_t references PIN_GUARDED_BY(turn); /* with its own */
	struct pin_region *region;
	struct pin_pages pages;
};

static const struct pin_placement placement = { .kind = &pin_callers_kind };

static struct pin_ranges entries PIN_GUARDED_BY(turn, pin_regions_lock);
static _Atomic size_t primary_count;

#define for_each_entry(item, start, size) \
	pin_for_each_overlap(struct entry, item, &entries, start, size)

static bool is_pinned_by_primary(const struct entry *entry)
{
	return entry->primary && !pin_load(&entry->primary->region->is_spoiled) &&
	       pin_load(&entry->primary->region->state) != PIN_STATE_PAGEABLE;
}

/* A primary that has been unregistered, and stays only for the entries inside it, does not count.
 * The caller may have mapped other pages over its other parts since. */
static struct entry *find_primary(const char *start, size_t size) PIN_REQUIRES(turn)
{
	for_each_entry(entry, start, 1)
		if (entry->is_registered && entry->span.end >= (uintptr_t)start + size &&
		    is_pinned_by_primary(entry))
			return entry->primary;
	return NULL;
}

static const struct pin_pages *find_locker(const char *page, const struct pin_pages *except)
{
	PIN_GUARD(&pin_regions_lock);
	for_each_entry(entry, page, pin_page_size())
		if (entry->primary && entry->primary->region->is_locked &&
		    &entry->primary->pages != except)
			return &entry->primary->pages;
	return NULL;
}

static bool lock_if_needed(struct entry *entry, struct pin_error *error)
{
	struct pin_region *region = entry->region;

	pin_region_vouch_as_maker(region);
	if (region->provider && !pin_target_offers(region->provider, PIN_OFFER_NEEDS_LOCK))
		return true;
	region->is_locked = pin_pages_lock(&entry->pages, find_locker, error);
	return region->is_locked || (region->provider && pin_memlock_accept_unlocked(error));
}

/* A probe for reading would give untouched pages the zero page, which keeps them from being huge,
 * so it comes after whatever writes. */
static bool is_accessible(const struct pin_region *region, struct pin_error *error)
{
	pin_region_vouch_as_maker(region);
	return (region->provider && pin_pages_are_writable(region->base, region->size)) ||
	       pin_pages_are_readable(region->base, region->size) ||
	       pin_fail(error, EFAULT, "part of it is not readable");
}

static bool make_resident(struct entry *entry, struct pin_error *error)
{
	struct pin_region *region = entry->region;
	struct pin_claim claim;

	pin_region_vouch_as_maker(region);
	if (!pin_budget_take(placement.kind, pin_pages_bytes(&entry->pages), error))
		return false;
	region->charged = pin_pages_bytes(&entry->pages);
	if (!pin_room_claim(&claim, &placement, pin_pages_absent(&entry->pages), error))
		return false;
	region->provider = pin_target_get_provider();
	if (region->provider && !pin_target_registers(region->provider)) {
		pin_target_put(region->provider, PIN_USE_CALL);
		region->provider = NULL;
	}
	region->method = region->provider ? PIN_METHOD_REGISTER : PIN_METHOD_MLOCK;
	uint32_t ranks = pin_enter_rank(PIN_RANK_REGION);
	bool is_locked = lock_if_needed(entry, error);
	bool is_resident = is_accessible(region, error) && is_locked;

	pin_ranks_held = ranks;
	pin_room_release(&claim);
	return is_resident;
}

static bool become_primary(struct entry *entry, char *start, size_t size, struct pin_error *error)
	PIN_REQUIRES(turn)
{
	struct pin_region *region = pin_region_new(&placement, sizeof(*region), error);

	if (!region)
		return false;
	*entry = (struct entry){ .primary = entry,
				 .region = region,
				 .pages = pin_pages_under(start, size) };
	pin_region_vouch_as_maker(region);
	region->base = start;
	region->size = size;
	bool is_resident = make_resident(entry, error);
	bool is_locked = region->is_locked;

	if (!is_resident)
		pin_backlog_abandon(region);
	else if (pin_backlog_admit(region, size, error))
		return true;
	if (is_locked)
		pin_pages_unlock(&entry->pages, find_locker);
	return false;
}

/* A munlockall can change this at any time. */
static bool is_locked_by_us(const struct entry *primary)
{
	PIN_GUARD(&pin_regions_lock);
	return primary->region->is_locked;
}

/* The caller may have mapped other pages there, which the primary's mlock never reached.  The
 * kernel tells whether one page is locked, but not whether all of several are. */
static bool lock_again(const struct entry *primary, char *start, size_t size,
		       struct pin_error *error)
{
	struct pin_pages pages = pin_pages_under(start, size);
	size_t bytes = pin_pages_bytes(&pages);

	if (!is_locked_by_us(primary) ||
	    (pages.count == 1 && pin_sys_has_locked(pages.start, bytes)))
		return true;
	int code = pin_sys_lock(pages.start, bytes);

	return code == 0 || pin_memlock_refuse(code, bytes, error);
}

/* The compiler takes a pointer to `entries` for a read, so changes say that they need both. */
static void enter(struct entry *entry, const char *start, size_t size)
	PIN_REQUIRES(turn, pin_regions_lock)
{
	pin_ranges_add(&entries, &entry->span, start, size);
	pin_add(&primary_count, entry->primary == entry);
}

static void strike_out(struct entry *entry) PIN_REQUIRES(turn, pin_regions_lock)
{
	pin_ranges_remove(&entries, &entry->span);
	pin_sub(&primary_count, entry->primary == entry);
}

static bool add(char *start, size_t size, bool is_pinned, struct pin_error *error)
	PIN_REQUIRES(turn)
{
	struct entry *entry = pin_meta_alloc(sizeof(*entry));

	if (!entry)
		return pin_refuse_metadata(error);
	entry->primary = is_pinned ? NULL : find_primary(start, size);
	if (!is_pinned && !(entry->primary ? lock_again(entry->primary, start, size, error)
					   : become_primary(entry, start, size, error))) {
		pin_meta_free(entry, sizeof(*entry));
		return false;
	}
	entry->is_registered = true;
	if (entry->primary)
		entry->primary->references++;
	PIN_GUARD(&pin_regions_lock);
	enter(entry, start, size);
	return true;
}

static bool take_turn(struct pin_error *error) PIN_ACQUIRES_IF_TRUE(turn)
{
	return pin_turn_take(&turn, PIN_FOREVER) ||
	       pin_fail(error, EDEADLK, "it was asked from inside a handler or a plugin");
}

bool pin_caller_range_add(char *start, size_t size, bool is_pinned, struct pin_error *error)
{
	if (!take_turn(error))
		return false;
	bool is_added = add(start, size, is_pinned, error);

	pin_turn_end(&turn);
	return is_added;
}

static void unpin(struct entry *primary) PIN_REQUIRES(turn)
{
	char *start = primary->region->base;
	size_t size = primary->region->ready;
	bool is_locked = is_locked_by_us(primary);

	/* First, as a munlockall has the pages of every live region locked again. */
	pin_backlog_discard(primary->region);
	if (is_locked)
		pin_pages_unlock(&primary->pages, find_locker);
	pin_pages_forget(&primary->pages);
	/* The caller may unmap the memory next, so a driver that fails gets a second chance. */
	pin_backlog_settle_range(start, size);
	pin_backlog_settle_range(start, size);
}

static void drop(struct entry *entry) PIN_REQUIRES(turn)
{
	pin_lock(&pin_regions_lock);
	strike_out(entry);
	pin_unlock(&pin_regions_lock);
	if (entry->primary == entry)
		unpin(entry);
	pin_meta_free(entry, sizeof(*entry));
}

static struct entry *find_registered(const char *start, size_t size) PIN_REQUIRES(turn)
{
	for_each_entry(entry, start, 1)
		if (entry->is_registered && entry->span.start == (uintptr_t)start &&
		    (size == 0 || entry->span.end == (uintptr_t)start + size))
			return entry;
	return NULL;
}

bool pin_caller_range_remove(char *start, size_t size, struct pin_error *error)
{
	if (!take_turn(error))
		return false;
	struct entry *entry = find_registered(start, size);
	struct entry *primary = entry ? entry->primary : NULL;
	bool is_known = entry != NULL;

	if (entry)
		entry->is_registered = false;
	if (entry != primary)
		drop(entry);
	if (primary && --primary->references == 0)
		drop(primary);
	pin_turn_end(&turn);
	return is_known || pin_fail(error, ENOENT, "that range is not registered");
}

bool pin_caller_ranges_exist(void)
{
	return pin_load(&primary_count) > 0;
}

bool pin_caller_ranges_overlap(const void *start, size_t size)
{
	pin_assert_locked(&pin_regions_lock);
	return pin_ranges_next(&entries, start, size, NULL) != NULL;
}

const struct pin_region *pin_caller_range_at(const void *address)
{
	const struct pin_region *unpinned = NULL;

	pin_assert_locked(&pin_regions_lock);
	for_each_entry(entry, address, 1) {
		if (is_pinned_by_primary(entry))
			return entry->primary->region;
		if (entry->primary && !unpinned)
			unpinned = entry->primary->region;
	}
	return unpinned;
}

void pin_caller_ranges_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD)
		pin_store(&turn.is_taken, pin_holds_rank(turn.rank));
}
