/* heap-pin.c - the loops on pin_alloc() with the default allocator. */
#include "tool/workloads/loops.h"

#include <pinalloc.h>

IN_LOOP void *heap_alloc(size_t size)
{
	return pin_alloc(size, NULL);
}

IN_LOOP void heap_free(void *block)
{
	pin_free(block);
}

static const char *heap_error(void)
{
	return pin_last_error();
}

static size_t count_pinned(void *const *addresses, size_t count)
{
	size_t pinned = 0;

	for (size_t i = 0; i < count; i++)
		pinned += pin_state(addresses[i]) >= PIN_STATE_LOCKED;
	return pinned;
}

const struct heap pin_heap = { .name = "pin", .count_pinned = count_pinned, HEAP_LOOPS };
