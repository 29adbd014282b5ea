/* meta.c - ordinary memory for the allocator's own records, out of reach of DMA. */
#include "base/meta.h"

#include <string.h>
#include <sys/mman.h>

#define LARGEST_RECORD (4 * PIN_KIB)
#define CHUNK_SIZE (256 * PIN_KIB)

struct spare {
	struct spare *next;
};

/* Records point to what plugins and callers have from malloc; a leak checker must see that. */
void __lsan_register_root_region(const void *base, size_t size) __attribute__((weak));

_Atomic size_t pin_meta_bytes;

struct pin_lock pin_meta_lock = { .rank = PIN_RANK_METADATA };
/* By size. */
static struct spare *spares[LARGEST_RECORD / PIN_CACHE_LINE + 1] PIN_GUARDED_BY(pin_meta_lock);
static char *chunk PIN_GUARDED_BY(pin_meta_lock);
static size_t chunk_left PIN_GUARDED_BY(pin_meta_lock);

void *pin_meta_map(size_t size)
{
	PIN_KEEP_ERRNO;
	void *table = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	/* One touch must not bring in a huge page. */
	if (table != MAP_FAILED && size >= CHUNK_SIZE)
		madvise(table, size, MADV_NOHUGEPAGE);
	return table == MAP_FAILED ? NULL : table;
}

void pin_meta_unmap(void *table, size_t size)
{
	PIN_KEEP_ERRNO;

	munmap(table, size);
}

void pin_meta_discard(void *zeroes, size_t size)
{
	PIN_KEEP_ERRNO;

	madvise(zeroes, size, MADV_DONTNEED);
}

static void *carve(size_t size) PIN_REQUIRES(pin_meta_lock)
{
	if (chunk_left < size) {
		char *fresh = pin_meta_map(CHUNK_SIZE);

		if (!fresh)
			return NULL;
		if (__lsan_register_root_region)
			__lsan_register_root_region(fresh, CHUNK_SIZE);
		chunk = fresh;
		chunk_left = CHUNK_SIZE;
	}
	chunk += size;
	chunk_left -= size;
	pin_add(&pin_meta_bytes, size);
	return chunk - size;
}

void *pin_meta_alloc(size_t size)
{
	size = pin_round_up(size, PIN_CACHE_LINE);
	if (size > LARGEST_RECORD) {
		void *table = pin_meta_map(size);

		pin_add(&pin_meta_bytes, table ? size : 0);
		return table;
	}
	PIN_GUARD(&pin_meta_lock);
	struct spare *spare = spares[size / PIN_CACHE_LINE];

	if (!spare)
		return carve(size);
	spares[size / PIN_CACHE_LINE] = spare->next;
	return memset(spare, 0, size);
}

void pin_meta_free(void *record, size_t size)
{
	struct spare *spare = record;

	size = pin_round_up(size, PIN_CACHE_LINE);
	if (!record)
		return;
	if (size > LARGEST_RECORD) {
		pin_meta_unmap(record, size);
		pin_sub(&pin_meta_bytes, size);
		return;
	}
	PIN_GUARD(&pin_meta_lock);
	spare->next = spares[size / PIN_CACHE_LINE];
	spares[size / PIN_CACHE_LINE] = spare;
}
