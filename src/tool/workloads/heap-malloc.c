/* heap-malloc.c - the loops on whichever malloc the process has. */
#include "tool/workloads/loops.h"

#include <stdlib.h>

IN_LOOP void *heap_alloc(size_t size)
{
	return malloc(size);
}

IN_LOOP void heap_free(void *block)
{
	free(block);
}

static const char *heap_error(void)
{
	return "malloc failed";
}

const struct heap malloc_heap = { .name = "malloc", HEAP_LOOPS };
