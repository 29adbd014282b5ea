/* map.c - fill in the address map.  Leaves are made on demand and never freed. */
#include "heap/map.h"

#include "base/meta.h"

_Atomic(struct pin_map_leaf *) pin_map_root[PIN_ROOT_LEAVES];

bool pin_map_prepare(const char *base, size_t size)
{
	uintptr_t last = ((uintptr_t)base + size - 1) >> PIN_LEAF_SHIFT;

	if (last >= PIN_ROOT_LEAVES)
		return false;
	for (uintptr_t index = (uintptr_t)base >> PIN_LEAF_SHIFT; index <= last; index++) {
		struct pin_map_leaf *none = NULL;

		if (atomic_load(&pin_map_root[index]))
			continue;
		struct pin_map_leaf *leaf = pin_meta_map(sizeof(*leaf));

		if (!leaf)
			return false;
		if (!atomic_compare_exchange_strong(&pin_map_root[index], &none, leaf))
			pin_meta_unmap(leaf, sizeof(*leaf));
	}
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
}
