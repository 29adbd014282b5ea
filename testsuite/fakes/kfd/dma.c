/* dma.c - a GPU's loads and stores, through the page table.
 *
 * The sanitizers see none of them, as with a real device: what orders them against the program's
 * own happens inside the runtime, which is not instrumented. */
#include "driver.h"

#include <inttypes.h>

#define UNSEEN __attribute__((no_sanitize("address", "thread", "undefined")))

typedef uint64_t any_word __attribute__((aligned(1), may_alias));

static uint64_t bytes_copied;
kfd_copy_watcher *copy_watcher;

static void *reach(int gpu, uint64_t address, uint64_t size)
{
	void *bytes = translate(gpu, address, size);

	if (!bytes)
		violation("GPU %d faulted on %" PRIu64 " bytes at %#" PRIx64, gpu, size, address);
	return bytes;
}

UNSEEN uint64_t gpu_load(int gpu, uint64_t address, int width)
{
	void *bytes = reach(gpu, address, (uint64_t)width);

	if (width == 2)
		return __atomic_load_n((uint16_t *)bytes, __ATOMIC_ACQUIRE);
	if (width == 4)
		return __atomic_load_n((uint32_t *)bytes, __ATOMIC_ACQUIRE);
	return __atomic_load_n((uint64_t *)bytes, __ATOMIC_ACQUIRE);
}

UNSEEN void gpu_store(int gpu, uint64_t address, int width, uint64_t value)
{
	void *bytes = reach(gpu, address, (uint64_t)width);

	if (width == 2)
		__atomic_store_n((uint16_t *)bytes, (uint16_t)value, __ATOMIC_RELEASE);
	else if (width == 4)
		__atomic_store_n((uint32_t *)bytes, (uint32_t)value, __ATOMIC_RELEASE);
	else
		__atomic_store_n((uint64_t *)bytes, value, __ATOMIC_RELEASE);
}

UNSEEN void gpu_add(int gpu, uint64_t address, uint64_t value)
{
	__atomic_fetch_add((uint64_t *)reach(gpu, address, 8), value, __ATOMIC_ACQ_REL);
}

/* Volatile, or the compiler would call memcpy(), which the sanitizers intercept. */
UNSEEN void gpu_copy(int gpu, uint64_t target, uint64_t source, uint64_t size)
{
	const volatile char *from = reach(gpu, source, size);
	volatile char *to = reach(gpu, target, size);
	uint64_t done = 0;

	for (; done + sizeof(any_word) <= size; done += sizeof(any_word))
		*(volatile any_word *)(to + done) = *(const volatile any_word *)(from + done);
	for (; done < size; done++)
		to[done] = from[done];
	bytes_copied += size;
	if (copy_watcher)
		copy_watcher((const void *)to, (const void *)from);
}

uint64_t copied_bytes(void)
{
	return bytes_copied;
}
