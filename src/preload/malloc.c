/* malloc.c - the malloc family: the fast paths, and glibc's rules for odd arguments. */
#include "api/frontend.h"
#include "preload/glibc.h"
#include "preload/route.h"
#include "preload/watch.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define CALLER __builtin_return_address(0)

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
	return pin_cache_try_pop(pin_malloc_shortcut.cache, size, PIN_OWNER_MALLOC);
}

/* There is no leaf before thread-local data has its values, so the shortcut has a cache. */
PIN_INLINE bool try_free(void *block)
{
	struct pin_map_leaf *leaf = pin_map_leaf(block);

	return likely(leaf) && pin_cache_try_push(pin_malloc_shortcut.cache,
						  pin_leaf_entry(leaf, block), block, true);
}

PIN_INLINE void release(void *block)
{
	if (unlikely(!try_free(block)) && block)
		pin_route_free(block);
}

static void *fail(int code)
{
	errno = code;
	return NULL;
}

PIN_EXPORT PIN_HOT void *malloc(size_t size)
{
	void *block = try_malloc(size);

	return likely(block) ? block : pin_route_malloc(size, CALLER);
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
	pin_watch_on_calloc(size, CALLER);
	if (unlikely(__builtin_mul_overflow(count, size, &size)))
		return fail(ENOMEM);
	void *block = try_malloc(size);

	return likely(block) ? memset(block, 0, size) : pin_route_calloc(size, CALLER);
}

PIN_EXPORT void *realloc(void *block, size_t size)
{
	if (!block)
		return try_malloc(size) ?: pin_route_malloc(size, CALLER);
	if (size > 0)
		return pin_route_realloc(block, size, CALLER);
	release(block);
	return NULL;
}

PIN_EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
	return __builtin_mul_overflow(count, size, &size) ? fail(ENOMEM)
							  : programs_realloc(block, size);
}

/* glibc takes any alignment, as the next power of two. */
static void *allocate_aligned(size_t alignment, size_t size, const void *caller)
{
	if (alignment > SIZE_MAX / 2 + 1)
		return fail(EINVAL);
	alignment = (size_t)2 << pin_log2(pin_max(alignment, PIN_LEAST_ALIGNMENT) - 1);
	void *block = alignment <= PIN_GRANULE && size <= PIN_SMALL_MOST
			      ? try_malloc(pin_round_up(pin_max(size, 1), alignment))
			      : NULL;

	return block ?: pin_route_memalign(alignment, size, caller);
}

PIN_EXPORT void *memalign(size_t alignment, size_t size)
{
	return allocate_aligned(alignment, size, CALLER);
}

PIN_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	if (!pin_is_power_of_two(alignment) && pin_glibc_checks_alignment())
		return fail(EINVAL);
	return allocate_aligned(alignment, size, CALLER);
}

PIN_EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
	if (!pin_is_power_of_two(alignment) || alignment < sizeof(void *))
		return EINVAL;
	void *block = allocate_aligned(alignment, size, CALLER);

	if (!block)
		return ENOMEM;
	*result = block;
	return 0;
}

PIN_EXPORT void *valloc(size_t size)
{
	return allocate_aligned(pin_page_size(), size, CALLER);
}

PIN_EXPORT void *pvalloc(size_t size)
{
	size_t page = pin_page_size();

	return size > SIZE_MAX - page ? fail(ENOMEM)
				      : allocate_aligned(page, pin_round_up(size, page), CALLER);
}

PIN_EXPORT size_t malloc_usable_size(void *block)
{
	return block ? pin_route_usable_size(block) : 0;
}

PIN_EXPORT int malloc_trim(size_t pad)
{
	bool has_released = pin_malloc_trim() > 0;

	return pin_glibc_trim(pad) || has_released;
}
