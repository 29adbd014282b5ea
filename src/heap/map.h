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

/* Indexes of homes.  A pool's first home has the pool's index. */
enum { PIN_HOME_SHIFT = 7, PIN_HOME_LIMIT = 512 };

/* Either word is 0, or packs all that a free needs:
 *   bits 0 to 6    a slab's size class, or PIN_ENTRY_LARGE
 *   bits 7 to 15   the index of an area's pool or a slab's home; 0 if no cache may take the block
 *   bits 16 to 20  the low bits of the number of a slab's first granule
 *   bits 21 to 63  a record's address, without its five low bits, which are 0 */
#define PIN_ENTRY_LARGE 0x7f
#define PIN_SLAB_MOST (32 * PIN_GRANULE)

/* An area's word has no class or granule, and a pool's index leaves bit 15 free.  A client may
 * use those bits to mark what the program has done to a page.  Two marks change the answer of
 * pin_state. */
#define PIN_AREA_MARKS 0x1f807f
enum { PIN_PAGE_LOCKED = 1, PIN_PAGE_REPLACED = 2 };

static inline uint64_t pin_pack(const void *record, const void *start, unsigned int index,
				unsigned int size_class)
{
	uint64_t granule = ((uintptr_t)start % PIN_SLAB_MOST) >> PIN_GRANULE_SHIFT;

	return ((uintptr_t)record | granule) << 16 | index << PIN_HOME_SHIFT | size_class;
}

PIN_INLINE unsigned int pin_packed_class(uint64_t word)
{
	return word % (1U << PIN_HOME_SHIFT);
}

PIN_INLINE size_t pin_packed_pool(uint64_t area)
{
	return (area >> PIN_HOME_SHIFT) % PIN_POOL_LIMIT;
}

PIN_INLINE size_t pin_packed_home(uint64_t entry)
{
	return (entry >> PIN_HOME_SHIFT) % PIN_HOME_LIMIT;
}

static inline uint64_t pin_with_home(uint64_t entry, size_t home)
{
	return entry ^ (pin_packed_home(entry) ^ home) << PIN_HOME_SHIFT;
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

PIN_INLINE uintptr_t pin_map_key(const void *address)
{
	return (uintptr_t)address | (PIN_LEAF_BYTES - 1);
}

PIN_INLINE struct pin_map_leaf *pin_map_leaf(const void *address)
{
	struct pin_map_slot *slot =
		&pin_map_root[(uintptr_t)address / PIN_LEAF_BYTES % PIN_ROOT_SLOTS];
	uintptr_t key = pin_map_key(address);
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

/* The leaf that has had all of this thread's slabs so far.  To skip the root makes a malloc and
 * free an eighth faster, as all that a free does waits for the entry.  A thread with slabs in
 * several leaves always goes by the root, which costs less than to guess wrong. */
extern PIN_PRIVATE PIN_TLS struct pin_sole_leaf {
	uintptr_t key;    /* one that no address has, unless there is such a leaf */
	uintptr_t origin; /* where the entry of address 0 would be */
} pin_sole_leaf;

void pin_map_note_own_slab(const void *address);

/* As pin_map_entry(), for a free. */
PIN_INLINE uint64_t pin_map_entry_to_free(const void *address)
{
	if (unlikely(pin_map_key(address) != pin_sole_leaf.key))
		return pin_map_entry(address);
	uintptr_t place =
		pin_sole_leaf.origin + (uintptr_t)address / PIN_GRANULE * sizeof(uint64_t);

	return atomic_load_explicit((_Atomic uint64_t *)place, memory_order_acquire);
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
