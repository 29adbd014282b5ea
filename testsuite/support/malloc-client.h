/* malloc-client.h - use malloc's pool in a program whose own malloc is glibc's. */
#ifndef TEST_MALLOC_CLIENT_H
#define TEST_MALLOC_CLIENT_H

#include "malloc/malloc.h"

static inline void *refuse_request(size_t alignment, size_t size, bool wants_zero)
{
	(void)alignment, (void)size, (void)wants_zero;
	return NULL;
}

/* There is no other heap, so a request that the pool cannot serve fails. */
static inline bool set_up_mallocs_pool(void)
{
	static const struct pin_front_end front_end = { .allocate = refuse_request };
	size_t least_size;

	return pin_malloc_set_up(&front_end, &least_size);
}

static inline void *take_from_mallocs_pool(size_t size)
{
	return pin_malloc_allocate(PIN_LEAST_ALIGNMENT, size, false);
}

#endif
