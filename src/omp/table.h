/* table.h - a lock-free map from an allocator's handles to the allocator.
 *
 * Invariant: an entry is never freed and never leaves its bucket, so a reader may walk a chain
 * while other threads add and remove keys.  With no lock, fork needs no handler either. */
#ifndef PIN_OMP_TABLE_H
#define PIN_OMP_TABLE_H

#include "base/compiler.h"

enum { PIN_OMP_BUCKET_BITS = 13 };

struct pin_omp_allocator;

struct pin_omp_entry {
	_Atomic uintptr_t key;                       /* 0 while unused */
	struct pin_omp_allocator *_Atomic allocator; /* whoever sets it owns the entry */
	struct pin_omp_entry *next;                  /* constant once the entry is listed */
};

extern struct pin_omp_entry *_Atomic pin_omp_buckets[1 << PIN_OMP_BUCKET_BITS]
	__attribute__((visibility("hidden")));

/* Hashes the low half only, so that a key can be found by that half. */
static inline struct pin_omp_entry *_Atomic *pin_omp_bucket(uintptr_t key)
{
	const uint32_t golden_ratio = 0x9e3779b1;

	return &pin_omp_buckets[(uint32_t)key * golden_ratio >> (32 - PIN_OMP_BUCKET_BITS)];
}

/* The entry whose key equals `key` in the bits of `mask`, or NULL.  If those bits are all 0, it
 * may be an unused one. */
static inline struct pin_omp_entry *pin_omp_table_entry(uintptr_t key, uintptr_t mask)
{
	/* Both acquires pair with the releases in pin_omp_table_add(): the first makes the chain
	 * visible, the second the allocator. */
	struct pin_omp_entry *entry =
		atomic_load_explicit(pin_omp_bucket(key), memory_order_acquire);

	while (unlikely(entry) &&
	       (atomic_load_explicit(&entry->key, memory_order_acquire) ^ key) & mask)
		entry = entry->next;
	return entry;
}

static inline struct pin_omp_allocator *pin_omp_table_match(uintptr_t key, uintptr_t mask)
{
	struct pin_omp_entry *entry = pin_omp_table_entry(key, mask);

	return unlikely(entry) ? atomic_load_explicit(&entry->allocator, memory_order_relaxed)
			       : NULL;
}

static inline struct pin_omp_allocator *pin_omp_table_find(uintptr_t key)
{
	return pin_omp_table_match(key, UINTPTR_MAX);
}

/* The key is not 0 and not in the table.  Fails when out of memory. */
bool pin_omp_table_add(uintptr_t key, struct pin_omp_allocator *allocator);

/* Ignores a key that is 0 or not in the table. */
void pin_omp_table_remove(uintptr_t key);

#endif
