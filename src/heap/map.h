/* map.h - from an address to what lies there, in two loads and with no lock.
 *
 * Addresses are divided into granules, whatever the page size.  Each has two
 * words: its area, and an entry for the slab that covers it or the large block
 * that starts in it.  Both are written under the lock of the area's pool, marks apart.
 *
 * The root is a hash table, so that it and the leaves take little address space: mlockall counts
 * that.  Neighbouring leaves collide only in a heap that spans 512 GiB. */
#ifndef PIN_MAP_H
#define PIN_MAP_H

#include "base/compiler.h"

#define PIN_GRANULE_SHIFT 12
#define PIN_GRANULE ((size_t)1 << PIN_GRANULE_SHIFT)
#define PIN_ADDRESS_BITS 48 /* the kernel maps nothing higher unless asked to */
#define PIN_LEAF_SHIFT 27
#define PIN_LEAF_BYTES ((size_t)1 << PIN_LEAF_SHIFT)
#define PIN_LEAF_GRANULES (PIN_LEAF_BYTES / PIN_GRANULE)
#define PIN_ROOT_SLOTS 4096

struct pin_map_leaf {
	_Atomic uint64_t entries[PIN_LEAF_GRANULES];
	_Atomic uint64_t areas[PIN_LEAF_GRANULES];
	uintptr_t key;                       /* the last address that it covers */
	_Atomic(struct pin_map_leaf *) next; /* in the same slot */
};

extern PIN_PRIVATE struct pin_map_slot {
	_Atomic uintptr_t key; /* a copy of its first leaf's, or 0 */
	_Atomic(struct pin_map_leaf *) leaf;
} pin_map_root[PIN_ROOT_SLOTS];

/* Indexes of pools.  0 is none, and 1 is kept for a client. */
enum { PIN_POOL_CLIENT = 1, PIN_POOL_FIRST, PIN_POOL_LIMIT = 256 };

/* Either word is 0, or packs all that a free needs:
 *   bits 0 to 6    a slab's size class, or PIN_ENTRY_LARGE
 *   bit 7          PIN_ENTRY_CACHEABLE: thread caches may take the slab's blocks
 *   bits 8 to 15   a pool's index
 *   bits 16 to 20  the low bits of the number of a slab's first granule
 *   bits 21 to 63  a record's address, without its five low bits, which are 0 */
#define PIN_ENTRY_LARGE 0x7f
#define PIN_ENTRY_CACHEABLE 0x80
#define PIN_SLAB_MOST (32 * PIN_GRANULE)

/* An area's word has no class or granule.  A client may use those bits to mark what the program has
 * done to a page.  Two marks change the answer of pin_state. */
#define PIN_AREA_MARKS 0x1f00ff
enum { PIN_PAGE_LOCKED = 1, PIN_PAGE_REPLACED = 2 };

static inline uint64_t pin_pack(const void *record, const void *start, unsigned int pool,
				unsigned int size_class)
{
	uint64_t granule = ((uintptr_t)start % PIN_SLAB_MOST) >> PIN_GRANULE_SHIFT;

	return ((uintptr_t)record | granule) << 16 | pool << 8 | size_class;
}

PIN_INLINE unsigned int pin_packed_class(uint64_t word)
{
	return word % PIN_ENTRY_CACHEABLE;
}

PIN_INLINE size_t pin_packed_pool(uint64_t word)
{
	return word >> 8 & 0xff;
}

PIN_INLINE void *pin_packed_record(uint64_t word)
{
	return (void *)(uintptr_t)(word >> 16 & ~UINT64_C(31));
}

/* How far into the entry's slab an address lies. */
PIN_INLINE uint32_t pin_packed_offset(uint64_t entry, const void *address)
{
	return (uint32_t)(((uintptr_t)address - (entry >> 16 << PIN_GRANULE_SHIFT)) %
			  PIN_SLAB_MOST);
}

PIN_INLINE struct pin_map_leaf *pin_map_leaf(const void *address)
{
	struct pin_map_slot *slot =
		&pin_map_root[(uintptr_t)address / PIN_LEAF_BYTES % PIN_ROOT_SLOTS];
	uintptr_t key = (uintptr_t)address | (PIN_LEAF_BYTES - 1);
	struct pin_map_leaf *leaf;

	/* Acquire, here and below, paired with the stores in pin_map_prepare(). */
	if (likely(atomic_load_explicit(&slot->key, memory_order_acquire) == key)) {
		leaf = pin_load(&slot->leaf);
		if (!leaf)
			__builtin_unreachable();
		return leaf;
	}
	for (leaf = atomic_load(&slot->leaf); leaf && leaf->key != key;)
		leaf = atomic_load(&leaf->next);
	return leaf;
}

PIN_INLINE size_t pin_map_index(const void *address)
{
	return ((uintptr_t)address >> PIN_GRANULE_SHIFT) % PIN_LEAF_GRANULES;
}

/* Acquire, paired with the release in pin_map_set_*(): publishes the record. */
PIN_INLINE uint64_t pin_leaf_entry(struct pin_map_leaf *leaf, const void *address)
{
	return atomic_load_explicit(&leaf->entries[pin_map_index(address)], memory_order_acquire);
}

PIN_INLINE uint64_t pin_map_entry(const void *address)
{
	struct pin_map_leaf *leaf = pin_map_leaf(address);

	return likely(leaf) ? pin_leaf_entry(leaf, address) : 0;
}

PIN_INLINE uint64_t pin_map_area(const void *address)
{
	struct pin_map_leaf *leaf = pin_map_leaf(address);

	if (unlikely(!leaf))
		return 0;
	return atomic_load_explicit(&leaf->areas[pin_map_index(address)], memory_order_acquire);
}

static inline void pin_map_set_entry(const char *address, uint64_t entry)
{
	atomic_store_explicit(&pin_map_leaf(address)->entries[pin_map_index(address)], entry,
			      memory_order_release);
}

/* Enough leaves for so many bytes at addresses that are not yet known. */
struct pin_map_stock {
	char *leaves;
	size_t count;
};

bool pin_map_stock_up(struct pin_map_stock *stock, size_t size);
void pin_map_end_stock(const struct pin_map_stock *stock);

/* Makes the leaves that a range needs, so that setting its words cannot fail.  With a stock,
 * neither can this. */
bool pin_map_prepare(const char *base, size_t size, struct pin_map_stock *stock);
bool pin_map_is_vacant(const char *base, size_t size);
void pin_map_set_entries(const char *base, size_t size, uint64_t entry);
void pin_map_set_areas(const char *base, size_t size, uint64_t area);

#endif
