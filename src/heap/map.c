/* map.c - fill in the address map.  Leaves are made on demand and never freed. */
#include "heap/map.h"

#include "base/meta.h"
#include "base/pagesize.h"

#define LEAF_STRIDE pin_round_up(sizeof(struct pin_map_leaf), pin_page_size())

#define WORTH_RELEASING (8 * PIN_MIB) /* a range whose words take four pages in each table */

struct pin_map_slot pin_map_root[PIN_ROOT_SLOTS];

enum { NO_LEAF_YET, SEVERAL_LEAVES };

PIN_TLS struct pin_sole_leaf pin_sole_leaf;

void pin_map_note_own_slab(const void *address)
{
	if (pin_sole_leaf.key == NO_LEAF_YET) {
		pin_sole_leaf.origin =
			(uintptr_t)&pin_map_leaf(address)->entries[pin_map_index(address)] -
			(uintptr_t)address / PIN_GRANULE * sizeof(uint64_t);
		atomic_signal_fence(memory_order_release); /* for a free in a signal handler */
		pin_sole_leaf.key = pin_map_key(address);
	} else if (pin_sole_leaf.key != pin_map_key(address)) {
		pin_sole_leaf.key = SEVERAL_LEAVES;
	}
}

static struct pin_map_leaf *new_leaf(struct pin_map_stock *stock)
{
	if (!stock || stock->count == 0)
		return pin_meta_map(sizeof(struct pin_map_leaf));
	return (struct pin_map_leaf *)(stock->leaves + --stock->count * LEAF_STRIDE);
}

bool pin_map_stock_up(struct pin_map_stock *stock, size_t size)
{
	stock->count = size / PIN_LEAF_BYTES + 2;
	stock->leaves = pin_meta_map(stock->count * LEAF_STRIDE);
	return stock->leaves;
}

void pin_map_end_stock(const struct pin_map_stock *stock)
{
	if (stock->count > 0)
		pin_meta_unmap(stock->leaves, stock->count * LEAF_STRIDE);
}

static bool add_leaf(uintptr_t key, struct pin_map_stock *stock)
{
	struct pin_map_slot *slot = &pin_map_root[key / PIN_LEAF_BYTES % PIN_ROOT_SLOTS];
	_Atomic(struct pin_map_leaf *) *link = &slot->leaf;
	struct pin_map_leaf *leaf = new_leaf(stock);

	if (!leaf)
		return false;
	leaf->key = key;
	for (struct pin_map_leaf *other = NULL; !atomic_compare_exchange_strong(link, &other, leaf);
	     other = NULL) {
		if (other->key == key) { /* another thread was quicker */
			pin_meta_unmap(leaf, sizeof(*leaf));
			return true;
		}
		link = &other->next;
	}
	if (link == &slot->leaf)
		atomic_store(&slot->key, key);
	return true;
}

bool pin_map_prepare(const char *base, size_t size, struct pin_map_stock *stock)
{
	for (const char *start = pin_align_down(base, PIN_LEAF_BYTES); start < base + size;
	     start += PIN_LEAF_BYTES)
		if (!pin_map_leaf(start) && !add_leaf((uintptr_t)start + PIN_LEAF_BYTES - 1, stock))
			return false;
	return true;
}

bool pin_map_is_vacant(const char *base, size_t size)
{
	for (size_t offset = 0; offset < size; offset += PIN_GRANULE)
		if (pin_map_area(base + offset))
			return false;
	return true;
}

void pin_map_set_entries(const char *base, size_t size, uint64_t entry)
{
	for (size_t offset = 0; offset < size; offset += PIN_GRANULE)
		pin_map_set_entry(base + offset, entry);
}

/* Leaves are never freed, but pages of them that have only zeroes can go back to the kernel. */
static void release_zeroes(_Atomic uint64_t *words, size_t count)
{
	char *start = pin_align_up(words, pin_page_size());
	char *end = pin_align_down(words + count, pin_page_size());

	if (start < end)
		pin_meta_discard(start, (size_t)(end - start));
}

static void release_words(const char *base, size_t size)
{
	for (size_t count; size > 0; base += count * PIN_GRANULE, size -= count * PIN_GRANULE) {
		size_t first = pin_map_index(base);

		count = pin_min(size / PIN_GRANULE, PIN_LEAF_GRANULES - first);
		release_zeroes(&pin_map_leaf(base)->entries[first], count);
		release_zeroes(&pin_map_leaf(base)->areas[first], count);
	}
}

void pin_map_set_areas(const char *base, size_t size, uint64_t area)
{
	size_t bytes = size / PIN_GRANULE * 2 * sizeof(uint64_t);

	for (const char *address = base; address < base + size; address += PIN_GRANULE)
		atomic_store_explicit(&pin_map_leaf(address)->areas[pin_map_index(address)], area,
				      memory_order_release);
	if (area)
		pin_add(&pin_meta_bytes, bytes);
	else
		pin_sub(&pin_meta_bytes, bytes);
	if (!area && size >= WORTH_RELEASING)
		release_words(base, size);
}
