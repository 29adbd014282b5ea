/* worker-pin.c - the heaps of the pin_alloc worker: plain, and with a hold on every block. */
#include "worker.h"

#include "tool/workloads/loops.h"

#include <pinalloc.h>
#include <stdatomic.h>

/* Stands for a device that lags behind: a hold ends once this many later ones have begun. */
#define COPIES_IN_FLIGHT 4

static _Atomic uintptr_t copies_begun; /* counted on one thread only */

static int copy_is_done(void *ticket)
{
	return atomic_load_explicit(&copies_begun, memory_order_relaxed) - (uintptr_t)ticket >=
	       COPIES_IN_FLIGHT;
}

IN_LOOP void *heap_alloc(size_t size)
{
	return pin_alloc(size, NULL);
}

IN_LOOP void heap_free(void *block)
{
	uintptr_t ticket = atomic_load_explicit(&copies_begun, memory_order_relaxed) + 1;

	atomic_store_explicit(&copies_begun, ticket, memory_order_relaxed);
	if (pin_hold(block, copy_is_done, (void *)ticket) != 0)
		give_up("%s", heap_error());
	pin_free(block);
}

static const char *heap_error(void)
{
	return pin_last_error();
}

static const struct heap held_heap = { .name = "held", HEAP_LOOPS };

const struct heap *const worker_heaps[] = { &pin_heap, &held_heap, NULL };
