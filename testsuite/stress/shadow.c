/* shadow.c - the bitmap of claimed addresses.
 *
 * Every access is relaxed.  A lock here would order the threads, and so hide from ThreadSanitizer
 * what the allocator has failed to order. */
#include "shadow.h"

#include "support/helpers.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum { ADDRESS_BITS = 48, LEAF_BITS = 32, BYTES_PER_BIT = 16, BITS_PER_WORD = 64 };

#define LEAF_WORDS (((size_t)1 << LEAF_BITS) / BYTES_PER_BIT / BITS_PER_WORD)

static _Atomic(_Atomic uint64_t *) leaves[1 << (ADDRESS_BITS - LEAF_BITS)];

static _Atomic uint64_t *word_at(size_t index)
{
	_Atomic(_Atomic uint64_t *) *slot = &leaves[index / LEAF_WORDS];
	_Atomic uint64_t *leaf = atomic_load_explicit(slot, memory_order_acquire);
	size_t bytes = LEAF_WORDS * sizeof(*leaf);

	if (!leaf) {
		void *fresh = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		ck_require(fresh != MAP_FAILED, "no memory for the shadow");
		madvise(fresh, bytes, MADV_NOHUGEPAGE);
		if (atomic_compare_exchange_strong(slot, &leaf, fresh))
			leaf = fresh;
		else
			munmap(fresh, bytes);
	}
	return &leaf[index % LEAF_WORDS];
}

/* Returns whether every bit had the other value before. */
static bool set_bits(const void *block, size_t size, bool value)
{
	size_t end = ((uintptr_t)block + size + BYTES_PER_BIT - 1) / BYTES_PER_BIT;
	bool all_changed = true;

	for (size_t bit = (uintptr_t)block / BYTES_PER_BIT; bit < end;) {
		size_t room = BITS_PER_WORD - bit % BITS_PER_WORD;
		size_t count = end - bit < room ? end - bit : room;
		uint64_t mask = UINT64_MAX >> (BITS_PER_WORD - count) << bit % BITS_PER_WORD;
		uint64_t before = atomic_fetch_xor_explicit(word_at(bit / BITS_PER_WORD), mask,
							    memory_order_relaxed);

		all_changed &= (before & mask) == (value ? 0 : mask);
		bit += count;
	}
	return all_changed;
}

bool shadow_claim(const void *block, size_t size)
{
	return set_bits(block, size, true);
}

void shadow_release(const void *block, size_t size)
{
	ck_require(set_bits(block, size, false), "%zu bytes at %p were not claimed", size, block);
}
