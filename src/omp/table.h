/* table.h - a lock-free map from an allocator's handles to the allocator.
 *
 * Invariant: an entry is never freed and never leaves its bucket, so a reader may walk a chain
 * while other threads add and remove keys.  With no lock, fork needs no handler either. */
#ifndef PIN_OMP_TABLE_H
#define PIN_OMP_TABLE_H

#include "base/compiler.h"

enum { PIN_OMP_BUCKET_COUNT = 2048 };

struct pin_omp_allocator;

struct pin_omp_entry {
	_Atomic uintptr_t key;                       /* 0 while unused */
	struct pin_omp_allocator *_Atomic allocator; /* whoever sets it owns the entry */
	struct pin_omp_entry *_Atomic next;

	/* Copies from the native allocator, which omp_alloc makes and reads: following the pointers
	 * to it would take half as long as the rest of a request.  0 in an unused entry. */
	_Atomic uint8_t fast_pool;
	_Atomic uint16_t owner;
};

/* Each is the first entry of its chain. */
extern struct pin_omp_entry pin_omp_buckets[PIN_OMP_BUCKET_COUNT]
	__attribute__((visibility("hidden")));

/* Most keys come from malloc, and so are multiples of 16.  The upper half is not used, so that a
 * key can be found by its lower half. */
static inline struct pin_omp_entry *pin_omp_bucket(uintptr_t key)
{
	return &pin_omp_buckets[key / 16 % PIN_OMP_BUCKET_COUNT];
}

/* The entry whose key equals `key` in the bits of `mask`, or NULL.  If those bits are all 0, it
 * may be an unused one. */
static inline struct pin_omp_entry *pin_omp_table_entry(uintptr_t key, uintptr_t mask)
{
	struct pin_omp_entry *entry = pin_omp_bucket(key);

	/* Both acquires pair with the releases in pin_omp_table_add(): the first makes the
	 * allocator visible, the second the next entry. */
	while (unlikely((atomic_load_explicit(&entry->key, memory_order_acquire) ^ key) & mask))
		if (likely(!(entry = atomic_load_explicit(&entry->next, memory_order_acquire))))
			break;
	return entry;
}

static inline struct pin_omp_allocator *pin_omp_table_match(uintptr_t key, uintptr_t mask)
{
	struct pin_omp_entry *entry = pin_omp_table_entry(key, mask);

	return entry ? atomic_load_explicit(&entry->allocator, memory_order_relaxed) : NULL;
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
