/* foreign.c - keep the ranges given to pin_register.
 *
 * Each call makes one entry.  The first for some memory owns a region, and later
 * ones inside it are its guests; the region ends with the last of them.  Calls take
 * turns, since each depends on its neighbours.  Nothing else waits for that turn. */
#include "region/foreign.h"

#include "base/memory.h"
#include "base/meta.h"
#include "region/budget.h"
#include "region/pagelock.h"
#include "region/share.h"

#include <errno.h>
#include <string.h>

struct entry {
	char *start;
	size_t size;
	bool is_registered; /* an owner stays after its own unregister, while it has guests */
	struct entry *host;
	size_t guests;
	struct pin_region *region;
	struct pin_pages pages;
};

static const struct pin_placement placement = { .kind = PIN_KIND_FOREIGN };

static struct pin_lock turn;

/* Changed with both the turn and the lock, so read with either. */
static struct pin_lock lock;
static struct entry **entries; /* by start */
static _Atomic size_t count;
static size_t capacity;
static size_t longest; /* bounds how far back an entry that covers an address can start */

/* The index of the first entry that starts above `address`. */
static size_t index_above(uintptr_t address)
{
	size_t low = 0;

	for (size_t high = pin_load(&count); low < high;) {
		size_t middle = low + (high - low) / 2;

		if ((uintptr_t)entries[middle]->start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Steps *index down to the next entry that ends above `address`. */
static struct entry *next_reaching(size_t *index, uintptr_t address)
{
	while (*index > 0) {
		struct entry *entry = entries[--*index];

		if ((uintptr_t)entry->start + longest <= address)
			break;
		if ((uintptr_t)entry->start + entry->size > address)
			return entry;
	}
	return NULL;
}

/* The owner that covers the range.  One that is still pinned wins. */
static struct entry *find_owner(const char *start, size_t size)
{
	size_t index = index_above((uintptr_t)start);
	struct entry *found = NULL;

	for (struct entry *entry; (entry = next_reaching(&index, (uintptr_t)start + size - 1));)
		if (entry->region && (!found || !pin_load(&entry->region->is_spoiled)))
			found = entry;
	return found;
}

static const struct pin_pages *find_locker(const char *page, const struct pin_pages *except)
{
	size_t index = index_above((uintptr_t)page + pin_page_size() - 1);

	for (const struct entry *entry; (entry = next_reaching(&index, (uintptr_t)page));)
		if (entry->region && entry->region->is_locked && &entry->pages != except)
			return &entry->pages;
	return NULL;
}

static bool make_room(void)
{
	if (pin_load(&count) < capacity)
		return true;
	size_t larger = pin_max(2 * capacity, 64);
	struct entry **copy = pin_meta_alloc(larger * sizeof(struct entry *));

	if (!copy)
		return false;
	pin_lock(&lock);
	if (entries)
		memcpy(copy, entries, capacity * sizeof(struct entry *));
	pin_meta_free(entries, capacity * sizeof(struct entry *));
	entries = copy;
	capacity = larger;
	pin_unlock(&lock);
	return true;
}

static void insert(struct entry *entry)
{
	size_t index = index_above((uintptr_t)entry->start);

	pin_lock(&lock);
	memmove(entries + index + 1, entries + index,
		(pin_add(&count, 1) - index) * sizeof(struct entry *));
	entries[index] = entry;
	longest = pin_max(longest, entry->size);
	pin_unlock(&lock);
}

static void unlist(const struct entry *entry)
{
	size_t index = index_above((uintptr_t)entry->start) - 1;

	while (entries[index] != entry)
		index--;
	pin_lock(&lock);
	memmove(entries + index, entries + index + 1,
		(pin_sub(&count, 1) - 1 - index) * sizeof(struct entry *));
	if (pin_load(&count) == 0)
		longest = 0;
	pin_unlock(&lock);
}

/* The caller may unmap the memory next, so drivers get a second chance and some time. */
static void unpin(struct entry *entry)
{
	if (entry->region->is_locked)
		pin_pages_unlock(&entry->pages, find_locker);
	pin_pages_forget(&entry->pages);
	if (pin_region_discard(entry->region))
		return;
	pin_regions_release_discarded(0);
	pin_regions_release_discarded(pin_now() + PIN_SECOND);
}

static bool pin_pages(struct entry *entry, struct pin_error *error)
{
	struct pin_region *region = entry->region;
	size_t absent = pin_pages_absent(&entry->pages);

	if (!pin_budget_take(placement.kind, pin_pages_bytes(&entry->pages), error))
		return false;
	region->charged = pin_pages_bytes(&entry->pages);
	if (!pin_room_claim(&placement, absent, error))
		return false;
	region->provider = pin_target_get_provider();
	region->method = region->provider ? PIN_METHOD_REGISTER : PIN_METHOD_MLOCK;
	region->is_locked = !region->provider && pin_pages_lock(&entry->pages, find_locker, error);
	bool is_pinned =
		(region->provider || region->is_locked) && pin_region_share(region, true, error);

	pin_room_release(absent);
	return is_pinned;
}

static bool become_owner(struct entry *entry, struct pin_error *error)
{
	bool is_read_only;

	entry->pages = pin_pages_under(entry->start, entry->size);
	if (!pin_pages_inspect(&entry->pages, &is_read_only, error))
		return false;
	entry->region = pin_region_new(&placement, sizeof(struct pin_region), error);
	if (!entry->region)
		return false;
	entry->region->base = entry->start;
	entry->region->size = entry->size;
	entry->region->is_read_only = is_read_only;
	if (pin_pages(entry, error))
		return true;
	unpin(entry);
	return false;
}

static bool add(char *start, size_t size, bool is_pinned, struct pin_error *error)
{
	struct entry *entry = make_room() ? pin_meta_alloc(sizeof(*entry)) : NULL;
	struct entry *host = is_pinned ? NULL : find_owner(start, size);

	if (!entry)
		return pin_refuse_metadata(error);
	*entry = (struct entry){ .start = start, .size = size, .is_registered = true };
	if (host && !pin_load(&host->region->is_spoiled)) {
		entry->host = host;
		host->guests++;
	} else if (!is_pinned && !become_owner(entry, error)) {
		pin_meta_free(entry, sizeof(*entry));
		return false;
	}
	insert(entry);
	return true;
}

bool pin_foreign_add(char *start, size_t size, bool is_pinned, struct pin_error *error)
{
	pin_lock(&turn);
	bool is_added = add(start, size, is_pinned, error);

	pin_unlock(&turn);
	return is_added;
}

/* A driver that works in pages may have let a neighbour borrow the registration that ended. */
static void renew_neighbours(const struct pin_pages *pages)
{
	size_t index = index_above((uintptr_t)pages->start + pin_pages_bytes(pages) - 1);
	struct pin_error ignored;
	bool has_neighbours = false;

	for (struct entry *entry; (entry = next_reaching(&index, (uintptr_t)pages->start));) {
		if (entry->region) {
			pin_region_renew_borrowed(entry->region);
			has_neighbours = true;
		}
	}
	if (has_neighbours)
		pin_regions_catch_up(&ignored);
}

static void drop_if_unused(struct entry *entry)
{
	if (entry->is_registered || entry->guests > 0)
		return;
	unlist(entry);
	if (entry->region) {
		unpin(entry);
		renew_neighbours(&entry->pages);
	}
	pin_meta_free(entry, sizeof(*entry));
}

/* The latest, so that guests go before their host. */
static struct entry *find_registered(const char *start, size_t size)
{
	for (size_t index = index_above((uintptr_t)start);
	     index > 0 && entries[index - 1]->start == start; index--)
		if (entries[index - 1]->size == size && entries[index - 1]->is_registered)
			return entries[index - 1];
	return NULL;
}

bool pin_foreign_remove(char *start, size_t size, struct pin_error *error)
{
	pin_lock(&turn);
	struct entry *entry = find_registered(start, size);
	struct entry *host = entry ? entry->host : NULL;
	bool is_known = entry != NULL;

	if (is_known) {
		entry->is_registered = false;
		drop_if_unused(entry);
	}
	if (host) {
		host->guests--;
		drop_if_unused(host);
	}
	pin_unlock(&turn);
	return is_known || pin_fail(error, ENOENT, "that range is not registered");
}

bool pin_foreign_visit(const void *address, void (*visit)(const struct pin_region *, void *arg),
		       void *arg)
{
	if (pin_load(&count) == 0)
		return false;
	pin_lock(&lock);
	const struct entry *owner = find_owner(address, 1);

	if (owner)
		visit(owner->region, arg);
	pin_unlock(&lock);
	return owner != NULL;
}

void pin_foreign_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD)
		pin_store(&turn.word, PIN_LOCK_FREE);
	pin_lock_over_fork(&lock, phase);
}
