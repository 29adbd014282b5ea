/* table.c - add keys to the map of table.h, and remove them. */
#include "omp/table.h"

#include <stdlib.h>

struct pin_omp_entry pin_omp_buckets[PIN_OMP_BUCKET_COUNT];

bool pin_omp_table_add(uintptr_t key, struct pin_omp_allocator *allocator)
{
	struct pin_omp_entry *first = pin_omp_bucket(key);
	struct pin_omp_entry *entry;

	for (entry = first; entry; entry = atomic_load(&entry->next)) {
		struct pin_omp_allocator *unused = NULL;

		if (atomic_compare_exchange_strong(&entry->allocator, &unused, allocator)) {
			atomic_store_explicit(&entry->key, key, memory_order_release);
			return true;
		}
	}
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return false;
	atomic_init(&entry->key, key);
	atomic_init(&entry->allocator, allocator);

	struct pin_omp_entry *second = atomic_load(&first->next);

	do
		pin_store(&entry->next, second);
	while (!atomic_compare_exchange_weak(&first->next, &second, entry));
	return true;
}

void pin_omp_table_remove(uintptr_t key)
{
	struct pin_omp_entry *entry = key ? pin_omp_table_entry(key, UINTPTR_MAX) : NULL;

	if (!entry)
		return;
	/* In this order, or the next owner's values could be overwritten. */
	atomic_store(&entry->fast_pool, 0);
	atomic_store(&entry->key, 0);
	atomic_store(&entry->allocator, NULL);
}
