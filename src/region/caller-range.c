/* caller-range.c - keep the ranges given to pin_register.
 *
 * Each call makes one entry.  The first for some memory is the primary, which has a region.  Later
 * ones inside it refer to that; the region ends with the last of them.  A call depends on the
 * entries that share a page with it, so calls whose pages overlap wait for each other. */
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

struct entry {
	struct pin_span span;

	/* A primary stays after its own unregister, while it has references. */
	bool is_registered PIN_UNDER_REGIONS;
	bool is_outline;
	const struct pin_outline *piece_of;
	struct entry *primary; /* perhaps itself; NULL inside a pinned block, and for an outline */

	/* A primary's. */
	size_t references PIN_UNDER_REGIONS; /* with its own */
	struct pin_region *region;
	struct pin_pages pages;
};

struct pin_outline {
	struct entry entry;
	struct pin_outline_order order; /* in a child that lacks the addresses, `mapped` is 0 */
	size_t users PIN_UNDER_REGIONS; /* its maker, and the regions that outlast its removal */
};

/* A driver that fails to let go keeps the region beyond its entry, so it has its own placement. */
struct record {
	struct pin_region region;
	struct pin_placement placement;
	struct pin_outline *keeps_mapped PIN_UNDER_REGIONS;
};

static const struct pin_placement plain = { .kind = &pin_callers_kind };

static struct pin_ranges entries PIN_UNDER_REGIONS;
static _Atomic size_t primaries_and_outlines;

/* The pages of each call that is under way, or waits for an earlier one. */
static struct pin_ranges changes PIN_UNDER_REGIONS;
static struct pin_event change_ended;
static PIN_TLS struct pin_span *own_change;

#define for_each_entry(item, start, size) \
	pin_for_each_overlap(struct entry, item, &entries, start, size)

static struct pin_outline *outline_of(struct entry *entry)
{
	return PIN_CONTAINER_OF(entry, struct pin_outline, entry);
}

static bool is_pinned_by_primary(const struct entry *entry)
{
	return entry->primary && !pin_load(&entry->primary->region->is_spoiled) &&
	       pin_load(&entry->primary->region->state) != PIN_STATE_PAGEABLE;
}

/* A primary that has been unregistered, and stays only for the entries inside it, does not count.
 * The caller may have mapped other pages over its other parts since. */
static struct entry *find_primary(const char *start, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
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
	/* hugetlb pages never leave memory, and need none of the memlock limit. */
	region->is_locked = region->placement->huge == PIN_HUGE_HUGETLB ||
			    pin_pages_lock(&entry->pages, find_locker, error);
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

/* To count exactly is slow, and matters only where room is scarce. */
static size_t room_to_claim(const struct entry *entry)
{
	size_t most = pin_pages_bytes(&entry->pages);

	if (entry->piece_of)
		return 0;
	return pin_room_is_ample(&plain, most) ? most : pin_pages_room_needed(&entry->pages);
}

static bool make_resident(struct entry *entry, struct pin_error *error)
{
	struct pin_region *region = entry->region;
	struct pin_claim claim;

	pin_region_vouch_as_maker(region);
	if (!pin_budget_take(plain.kind, pin_pages_bytes(&entry->pages), error))
		return false;
	region->charged = pin_pages_bytes(&entry->pages);
	if (!pin_room_claim(&claim, &plain, room_to_claim(entry), error))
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

static struct pin_region *new_region(const struct pin_placement *placement, struct pin_error *error)
{
	struct pin_region *region = pin_region_new(&plain, sizeof(struct record), error);

	if (!region || !placement)
		return region;
	struct record *record = PIN_CONTAINER_OF(region, struct record, region);

	record->placement = *placement;
	record->placement.kind = plain.kind;
	record->placement.omits_fork = false; /* the outline sees to the child */
	PIN_GUARD(&pin_regions_lock);
	pin_region_set_placement(region, &record->placement);
	return region;
}

/* A range of the program's would overlap a piece, now or later. */
static bool keeps_clear_of_pieces(const struct pin_range_order *order, struct pin_error *error)
{
	PIN_GUARD(&pin_regions_lock);
	for_each_entry(entry, order->start, order->size)
		if (entry->is_outline && !order->outline && outline_of(entry)->order.is_to_pin)
			return pin_fail(
				error, EEXIST,
				"it lies in a segment, and not in one piece that is pinned");
	return true;
}

static bool become_primary(struct entry *entry, const struct pin_range_order *order,
			   struct pin_error *error)
{
	struct pin_region *region =
		keeps_clear_of_pieces(order, error) ? new_region(order->placement, error) : NULL;

	if (!region)
		return false;
	entry->primary = entry;
	entry->region = region;
	entry->pages = pin_pages_under(order->start, order->size);
	pin_region_vouch_as_maker(region);
	region->base = order->start;
	region->size = order->size;
	bool is_resident = make_resident(entry, error);
	bool is_locked = region->is_locked;

	if (!is_resident)
		pin_backlog_abandon(region);
	else if (pin_backlog_admit(region, order->size, error))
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

static void enter(struct entry *entry, const char *start, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
	entry->is_registered = !entry->is_outline;
	if (entry->primary)
		entry->primary->references++;
	pin_ranges_add(&entries, &entry->span, start, size);
	pin_add(&primaries_and_outlines, entry->primary == entry || entry->is_outline);
}

static void strike_out(struct entry *entry)
{
	PIN_GUARD(&pin_regions_lock);
	pin_ranges_remove(&entries, &entry->span);
	pin_sub(&primaries_and_outlines, entry->primary == entry || entry->is_outline);
}

static bool add(const struct pin_range_order *order, struct pin_error *error)
{
	struct entry *entry = pin_meta_alloc(sizeof(*entry));

	if (!entry)
		return pin_refuse_metadata(error);
	/* So that no registration of ours that is left over gets in the way. */
	pin_backlog_settle_range(order->start, order->size);
	entry->piece_of = order->outline;
	entry->primary = order->is_pinned ? NULL : find_primary(order->start, order->size);
	if (!order->is_pinned &&
	    !(entry->primary ? lock_again(entry->primary, order->start, order->size, error)
			     : become_primary(entry, order, error))) {
		pin_meta_free(entry, sizeof(*entry));
		return false;
	}
	enter(entry, order->start, order->size);
	return true;
}

static bool follows_another(const struct pin_span *change) PIN_REQUIRES(pin_regions_lock)
{
	for (const struct pin_span *other = NULL;
	     (other = pin_ranges_next(&changes, (void *)change->start, change->end - change->start,
				      other));)
		if (other->serial < change->serial)
			return true;
	return false;
}

static void end_change(void) PIN_REQUIRES(pin_regions_lock)
{
	pin_ranges_remove(&changes, own_change);
	own_change = NULL;
	pin_ranks_held &= ~(1U << PIN_RANK_CALLER_RANGE);
	pin_announce(&change_ended, &pin_regions_lock);
}

/* Calls on a page go in the order in which they came, so small ones cannot starve a large one. */
static bool begin_change(struct pin_span *change, const struct pin_span *range, bool may_wait,
			 struct pin_error *error) PIN_REQUIRES(pin_regions_lock)
{
	struct pin_pages pages = pin_pages_under((void *)range->start, range->end - range->start);

	if (!own_change) {
		pin_ranges_add(&changes, change, pages.start, pin_pages_bytes(&pages));
		own_change = change;
		pin_enter_rank(PIN_RANK_CALLER_RANGE);
		while (may_wait && follows_another(change))
			pin_await(&change_ended, &pin_regions_lock);
		if (!follows_another(change))
			return true;
		end_change();
	}
	pin_fail(error, EDEADLK, "it was asked from inside a handler or a plugin");
	return false;
}

bool pin_caller_range_add(const struct pin_range_order *order, struct pin_error *error)
{
	struct pin_span range = { .start = (uintptr_t)order->start,
				  .end = (uintptr_t)order->start + order->size };
	bool may_wait = pin_may_wait_for(PIN_RANK_CALLER_RANGE);
	struct pin_span change;

	pin_lock(&pin_regions_lock);
	bool has_begun = begin_change(&change, &range, may_wait, error);

	pin_unlock(&pin_regions_lock);
	if (!has_begun)
		return false;
	bool is_added = add(order, error);

	PIN_GUARD(&pin_regions_lock);
	end_change();
	return is_added;
}

static void unpin(struct entry *primary)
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

static void drop(struct entry *entry)
{
	strike_out(entry);
	if (entry->primary == entry)
		unpin(entry);
	pin_meta_free(entry, sizeof(*entry));
}

/* With an outline, any of its pieces. */
static struct entry *find_registered(const struct pin_range_order *order)
	PIN_REQUIRES(pin_regions_lock)
{
	uintptr_t start = (uintptr_t)order->start;

	for_each_entry(entry, order->start, order->outline ? order->size : 1) {
		bool has_bounds = entry->span.start == start &&
				  (order->size == 0 || entry->span.end == start + order->size);

		if (entry->is_registered && entry->piece_of == order->outline &&
		    (order->outline || has_bounds))
			return entry;
	}
	return NULL;
}

/* The primary may end with the entry, so the change has all of its pages.  The calls that go first
 * may remove that entry, or add a later one. */
static struct entry *begin_removal(struct pin_span *change, const struct pin_range_order *order,
				   bool *ends_primary, struct pin_error *error)
{
	bool may_wait = pin_may_wait_for(PIN_RANK_CALLER_RANGE);

	PIN_GUARD(&pin_regions_lock);
	for (struct entry *entry = find_registered(order); entry; end_change()) {
		if (!begin_change(change, &(entry->primary ?: entry)->span, may_wait, error))
			return NULL;
		entry = find_registered(order);
		const struct pin_span *span = entry ? &(entry->primary ?: entry)->span : NULL;

		if (span && span->start >= change->start && span->end <= change->end) {
			entry->is_registered = false;
			*ends_primary = entry->primary && --entry->primary->references == 0;
			return entry;
		}
	}
	pin_fail(error, ENOENT, "that range is not registered");
	return NULL;
}

static bool remove_one(const struct pin_range_order *order, struct pin_error *error)
{
	struct pin_span change;
	bool ends_primary = false;
	struct entry *entry = begin_removal(&change, order, &ends_primary, error);

	if (!entry)
		return false;
	struct entry *primary = entry->primary;

	if (entry != primary)
		drop(entry);
	if (ends_primary)
		drop(primary);
	PIN_GUARD(&pin_regions_lock);
	end_change();
	return true;
}

bool pin_caller_range_remove(char *start, size_t size, struct pin_error *error)
{
	return remove_one(&(struct pin_range_order){ .start = start, .size = size }, error);
}

size_t pin_caller_range_size(const char *start, size_t size)
{
	PIN_GUARD(&pin_regions_lock);
	const struct entry *entry =
		find_registered(&(struct pin_range_order){ .start = (char *)start, .size = size });

	return entry ? entry->span.end - entry->span.start : 0;
}

struct pin_outline *pin_outline_add(const struct pin_outline_order *order, struct pin_error *error)
{
	struct pin_outline *outline = pin_meta_alloc(sizeof(*outline));

	if (!outline) {
		pin_refuse_metadata(error);
		return NULL;
	}
	outline->entry.is_outline = true;
	outline->order = *order;
	enter(&outline->entry, order->start, order->size);
	return outline;
}

static void put_outline(struct pin_outline *outline) PIN_REQUIRES(pin_regions_lock)
{
	if (--outline->users > 0)
		return;
	pin_sys_unmap(outline->order.start, outline->order.mapped);
	pin_meta_free(outline, sizeof(*outline));
}

static void let_go_of_outline(struct pin_region *region)
{
	pin_vouch_for(&pin_regions_lock);
	struct pin_outline *outline = PIN_CONTAINER_OF(region, struct record, region)->keeps_mapped;

	if (outline)
		put_outline(outline);
}

/* A driver has failed to let go, or the program has a range there.  Nothing else may be mapped at
 * those addresses until that is over. */
static bool is_outlasted(struct pin_outline *outline)
{
	PIN_GUARD(&pin_regions_lock);
	pin_callers_kind.gone = let_go_of_outline;
	outline->users = 1;
	pin_for_each_region_in(region, outline->order.start, outline->order.size) {
		if (outline->order.mapped > 0 && region->placement->kind == plain.kind &&
		    (region->recorded_by || region->is_in_call)) {
			PIN_CONTAINER_OF(region, struct record, region)->keeps_mapped = outline;
			outline->users++;
		}
	}
	return outline->users > 1;
}

/* The pages go at once, and outside the lock, as that can take seconds. */
void pin_outline_remove(struct pin_outline *outline)
{
	struct pin_outline_order *order = &outline->order;
	struct pin_range_order whole = { .start = order->start,
					 .size = order->size,
					 .outline = outline };

	while (remove_one(&whole, &(struct pin_error){ 0 }))
		continue;
	strike_out(&outline->entry);
	if (is_outlasted(outline)) {
		pin_sys_renew(order->start, order->mapped);
	} else {
		pin_sys_unmap(order->start, order->mapped);
		order->mapped = 0;
	}
	PIN_GUARD(&pin_regions_lock);
	put_outline(outline);
}

bool pin_caller_ranges_exist(void)
{
	return pin_load(&primaries_and_outlines) > 0;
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

const struct pin_span *pin_outline_at(const void *address)
{
	pin_assert_locked(&pin_regions_lock);
	for_each_entry(entry, address, 1)
		if (entry->is_outline)
			return &entry->span;
	return NULL;
}

/* The child may yet close it, so no new mapping may have its addresses. */
static void fill_gap(struct pin_outline_order *order)
{
	if (order->omits_fork && pin_sys_occupy(order->start, order->mapped, PROT_NONE) != 0)
		order->mapped = 0;
	order->omits_fork = order->is_to_pin = false;
}

/* Only this thread's call goes on in the child.  A signal handler may have forked inside it, or
 * while it waited for another's. */
void pin_caller_ranges_fork(enum pin_fork_phase phase)
{
	if (phase != PIN_FORK_CHILD)
		return;
	pin_vouch_for(&pin_regions_lock);
	for_each_entry(entry, NULL, SIZE_MAX)
		if (entry->is_outline)
			fill_gap(&outline_of(entry)->order);
	changes = (struct pin_ranges){ 0 };
	if (own_change)
		pin_ranges_add(&changes, own_change, (void *)own_change->start,
			       own_change->end - own_change->start);
	pin_announce(&change_ended, &pin_regions_lock);
}
