/* malloc.c - the malloc family: the fast paths, and glibc's rules for odd arguments. */
#include "base/pagesize.h"
#include "preload/drivers.h"
#include "preload/glibc.h"
#include "preload/hooks.h"

#include <errno.h>
#include <malloc.h>
#include <pinalloc.h>
#include <stdlib.h>
#include <string.h>

/* Too new, or too old, for the headers. */
PIN_EXPORT void free_sized(void *block, size_t size);
PIN_EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);
PIN_EXPORT void cfree(void *block);

/* An executable with an allocator of its own hides our malloc, realloc and free, but perhaps not
 * the rarer names.  Those must then lead to its functions, as glibc's do. */
static void *(*const volatile programs_realloc)(void *, size_t) = realloc;
static void (*const volatile programs_free)(void *) = free;

PIN_INLINE void *try_malloc(size_t size)
{
	if (unlikely(size >= pin_malloc_shortcut.size_limit))
		return NULL;
	return pin_cache_try_pop(pin_malloc_shortcut.cache, size, PIN_OWNER_CLIENT);
}

PIN_INLINE void *allocate(size_t alignment, size_t size, bool wants_zero)
{
	return pin_is_open() ? pin_malloc_allocate(alignment, size, wants_zero)
			     : pin_ask_glibc(alignment, size, wants_zero);
}

/* What is known to be glibc's goes there with as little in the way as can be. */
static PIN_NOINLINE void *malloc_slowly(size_t size)
{
	void *block = size < pin_load(&pin_least_size) ? __libc_malloc(size) : NULL;

	return block ?: allocate(PIN_LEAST_ALIGNMENT, size, false);
}

static PIN_NOINLINE void *allocate_slowly(size_t alignment, size_t size, bool wants_zero)
{
	return allocate(alignment, size, wants_zero);
}

static PIN_NOINLINE void free_slowly(void *block)
{
	if (pin_map_area(block))
		pin_malloc_free(block);
	else
		__libc_free(pin_leaving(block));
}

static PIN_NOINLINE void send_or_free(void *block, uint64_t entry)
{
	if (unlikely(
		    !pin_cache_try_send(pin_malloc_shortcut.cache, entry, block, PIN_OWNER_CLIENT)))
		free_slowly(block);
}

/* There is no entry before thread-local data has its values, so with one the shortcut has a cache.
 */
PIN_INLINE void release(void *block)
{
	uint64_t entry = pin_map_entry_to_free(block);

	if (unlikely(!entry)) {
		if (block)
			free_slowly(block);
	} else if (unlikely(!pin_cache_try_push(pin_malloc_shortcut.cache, entry, block,
						PIN_OWNER_CLIENT))) {
		send_or_free(block, entry);
	}
}

static void *fail(int code)
{
	errno = code;
	return NULL;
}

PIN_EXPORT PIN_HOT void *malloc(size_t size)
{
	void *block = try_malloc(size);

	return likely(block) ? block : malloc_slowly(size);
}

PIN_EXPORT PIN_HOT void free(void *block)
{
	release(block);
}

void free_sized(void *block, size_t size)
{
	(void)size;
	programs_free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
	(void)alignment;
	(void)size;
	programs_free(block);
}

void cfree(void *block)
{
	programs_free(block);
}

PIN_EXPORT void *calloc(size_t count, size_t size)
{
	pin_drivers_on_calloc(size, __builtin_return_address(0));
	if (unlikely(__builtin_mul_overflow(count, size, &size)))
		return fail(ENOMEM);
	void *block = try_malloc(size);

	return likely(block) ? memset(block, 0, size)
			     : allocate_slowly(PIN_LEAST_ALIGNMENT, size, true);
}

PIN_EXPORT void *realloc(void *block, size_t size)
{
	if (!block)
		return try_malloc(size) ?: malloc_slowly(size);
	if (size > 0)
		return pin_is_open() || pin_map_area(block) ? pin_malloc_reallocate(block, size)
							    : __libc_realloc(block, size);
	release(block);
	return NULL;
}

PIN_EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
	return __builtin_mul_overflow(count, size, &size) ? fail(ENOMEM)
							  : programs_realloc(block, size);
}

/* glibc takes any alignment, as the next power of two. */
static void *allocate_aligned(size_t alignment, size_t size)
{
	if (alignment > SIZE_MAX / 2 + 1)
		return fail(EINVAL);
	alignment = (size_t)2 << pin_log2(pin_max(alignment, PIN_LEAST_ALIGNMENT) - 1);
	void *block = alignment <= PIN_GRANULE && size <= PIN_SMALL_MOST
			      ? try_malloc(pin_round_up(pin_max(size, 1), alignment))
			      : NULL;

	return block ?: allocate_slowly(alignment, size, false);
}

PIN_EXPORT void *memalign(size_t alignment, size_t size)
{
	return allocate_aligned(alignment, size);
}

PIN_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	if (!pin_is_power_of_two(alignment) && pin_glibc_checks_alignment())
		return fail(EINVAL);
	return allocate_aligned(alignment, size);
}

PIN_EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
	if (!pin_is_power_of_two(alignment) || alignment < sizeof(void *))
		return EINVAL;
	void *block = allocate_aligned(alignment, size);

	if (!block)
		return ENOMEM;
	*result = block;
	return 0;
}

PIN_EXPORT void *valloc(size_t size)
{
	return allocate_aligned(pin_page_size(), size);
}

PIN_EXPORT void *pvalloc(size_t size)
{
	size_t page = pin_page_size();

	return size > SIZE_MAX - page ? fail(ENOMEM)
				      : allocate_aligned(page, pin_round_up(size, page));
}

PIN_EXPORT size_t malloc_usable_size(void *block)
{
	if (!block)
		return 0;
	return pin_map_area(block) ? pin_usable_size(block) : pin_glibc_usable_size(block);
}

PIN_EXPORT int malloc_trim(size_t pad)
{
	bool has_released = pin_malloc_trim() > 0;

	return pin_glibc_trim(pad) || has_released;
}
