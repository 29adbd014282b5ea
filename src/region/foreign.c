/* foreign.c - keep the ranges given to pin_register.
 *
 * Each call makes one entry.  The first for some memory owns a region, and later
 * ones inside it are its guests; the region ends with the last of them.  Calls take
 * turns, since each depends on its neighbours.  Nothing else waits for that turn. */
#include "region/foreign.h"

#include "base/meta.h"
#include "base/pagesize.h"
#include "region/budget.h"
#include "region/memlock.h"
#include "region/pagelock.h"
#include "region/release.h"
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

/* Held across driver calls, so fork does not wait for it; the child starts with it free. */
static struct pin_lock turn;

/* Entries by start. */
struct table {
	struct entry **entries;
	_Atomic size_t count;
	size_t capacity;
	size_t longest; /* bounds how far back an entry that covers an address can start */
};

/* Changed with both the turn and the lock, so read with either.  The owners are kept apart, so
 * that the many guests of one arena do not slow a lookup. */
static struct pin_lock lock;
static struct table owners;
static struct table references;

/* The index of the first entry that starts above `address`. */
static size_t index_above(const struct table *table, uintptr_t address)
{
	size_t low = 0;

	for (size_t high = pin_load(&table->count); low < high;) {
		size_t middle = low + (high - low) / 2;

		if ((uintptr_t)table->entries[middle]->start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Steps *index down to the next entry that ends above `address`. */
static struct entry *next_reaching(const struct table *table, size_t *index, uintptr_t address)
{
	while (*index > 0) {
		struct entry *entry = table->entries[--*index];

		if ((uintptr_t)entry->start + table->longest <= address)
			break;
		if ((uintptr_t)entry->start + entry->size > address)
			return entry;
	}
	return NULL;
}

static bool is_still_pinned(const struct entry *owner)
{
	return !pin_load(&owner->region->is_spoiled) &&
	       pin_load(&owner->region->state) != PIN_STATE_PAGEABLE;
}

/* The owner that covers an address.  One that is still pinned wins. */
static const struct entry *find_owner(const char *address)
{
	size_t index = index_above(&owners, (uintptr_t)address);
	const struct entry *found = NULL;

	for (const struct entry *entry;
	     (entry = next_reaching(&owners, &index, (uintptr_t)address));) {
		found = entry;
		if (is_still_pinned(entry))
			break;
	}
	return found;
}

/* The pinned owner of a registered range that covers this one.  What an owner has only for its
 * guests' sake does not count: the caller may have mapped other pages there since. */
static struct entry *find_host(const struct table *table, const char *start, size_t size)
{
	size_t index = index_above(table, (uintptr_t)start);

	for (struct entry *entry;
	     (entry = next_reaching(table, &index, (uintptr_t)start + size - 1));) {
		struct entry *host = entry->region ? entry : entry->host;

		if (entry->is_registered && host && is_still_pinned(host))
			return host;
	}
	return NULL;
}

static const struct pin_pages *find_locker(const char *page, const struct pin_pages *except)
{
	size_t index = index_above(&owners, (uintptr_t)page + pin_page_size() - 1);

	for (const struct entry *entry; (entry = next_reaching(&owners, &index, (uintptr_t)page));)
		if (entry->region->is_locked && &entry->pages != except)
			return &entry->pages;
	return NULL;
}

static bool make_room(struct table *table)
{
	if (pin_load(&table->count) < table->capacity)
		return true;
	size_t larger = pin_max(2 * table->capacity, 64);
	struct entry **copy = pin_meta_alloc(larger * sizeof(struct entry *));

	if (!copy)
		return false;
	pin_lock(&lock);
	if (table->entries)
		memcpy(copy, table->entries, table->capacity * sizeof(struct entry *));
	pin_meta_free(table->entries, table->capacity * sizeof(struct entry *));
	table->entries = copy;
	table->capacity = larger;
	pin_unlock(&lock);
	return true;
}

static void insert(struct table *table, struct entry *entry)
{
	size_t index = index_above(table, (uintptr_t)entry->start);

	pin_lock(&lock);
	memmove(table->entries + index + 1, table->entries + index,
		(pin_add(&table->count, 1) - index) * sizeof(struct entry *));
	table->entries[index] = entry;
	table->longest = pin_max(table->longest, entry->size);
	pin_unlock(&lock);
}

static void unlist(struct table *table, const struct entry *entry)
{
	size_t index = index_above(table, (uintptr_t)entry->start) - 1;

	while (table->entries[index] != entry)
		index--;
	pin_lock(&lock);
	memmove(table->entries + index, table->entries + index + 1,
		(pin_sub(&table->count, 1) - 1 - index) * sizeof(struct entry *));
	if (pin_load(&table->count) == 0)
		table->longest = 0;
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

static bool lock_if_needed(struct entry *entry, struct pin_error *error)
{
	struct pin_region *region = entry->region;

	if (region->provider && !pin_target_offers(region->provider, PIN_OFFER_NEEDS_LOCK))
		return true;
	region->is_locked = pin_pages_lock(&entry->pages, find_locker, error);
	return region->is_locked || (region->provider && pin_memlock_accept_unlocked(error));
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
	bool is_pinned = lock_if_needed(entry, error) && pin_region_share(region, true, error);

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

static struct entry *find_any_host(const char *start, size_t size)
{
	return find_host(&owners, start, size) ?: find_host(&references, start, size);
}

static bool add(char *start, size_t size, bool is_pinned, struct pin_error *error)
{
	struct entry *host = is_pinned ? NULL : find_any_host(start, size);
	struct table *table = is_pinned || host ? &references : &owners;
	struct entry *entry = make_room(table) ? pin_meta_alloc(sizeof(*entry)) : NULL;

	if (!entry)
		return pin_refuse_metadata(error);
	*entry =
		(struct entry){ .start = start, .size = size, .is_registered = true, .host = host };
	if (table == &owners && !become_owner(entry, error)) {
		pin_meta_free(entry, sizeof(*entry));
		return false;
	}
	if (host)
		host->guests++;
	insert(table, entry);
	return true;
}

bool pin_foreign_add(char *start, size_t size, bool is_pinned, struct pin_error *error)
{
	pin_lock(&turn);
	bool is_added = add(start, size, is_pinned, error);

	pin_unlock(&turn);
	return is_added;
}

static void drop_if_unused(struct entry *entry)
{
	if (entry->is_registered || entry->guests > 0)
		return;
	unlist(entry->region ? &owners : &references, entry);
	if (entry->region)
		unpin(entry);
	pin_meta_free(entry, sizeof(*entry));
}

static struct entry *find_registered(const struct table *table, const char *start, size_t size)
{
	for (size_t index = index_above(table, (uintptr_t)start);
	     index-- > 0 && table->entries[index]->start == start;)
		if (table->entries[index]->size == size && table->entries[index]->is_registered)
			return table->entries[index];
	return NULL;
}

bool pin_foreign_remove(char *start, size_t size, struct pin_error *error)
{
	pin_lock(&turn);
	struct entry *entry =
		find_registered(&references, start, size) ?: find_registered(&owners, start, size);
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
	if (pin_load(&owners.count) == 0)
		return false;
	pin_lock(&lock);
	const struct entry *owner = find_owner(address);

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
