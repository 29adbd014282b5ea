/* worker-omp.c - the heaps of the OpenMP worker, which knows nothing of pinalloc. */
#include "worker.h"

#include "tool/workloads/loops.h"

#include <omp.h>

static omp_allocator_handle_t allocator;

IN_LOOP void *heap_alloc(size_t size)
{
	return omp_alloc(size, allocator);
}

IN_LOOP void heap_free(void *block)
{
	omp_free(block, allocator);
}

static const char *heap_error(void)
{
	return "omp_alloc failed; is the memlock limit too low?";
}

static void use_allocator(omp_uintptr_t pinned)
{
	omp_alloctrait_t traits[] = { { omp_atk_pinned, pinned },
				      { omp_atk_fallback, omp_atv_null_fb } };

	allocator = omp_init_allocator(omp_default_mem_space, 2, traits);
	if (allocator == omp_null_allocator)
		give_up("this OpenMP runtime refuses the pinned trait");
}

static void prepare_pinned(void)
{
	use_allocator(omp_atv_true);
}

/* A pinned block exists too, so an interposer has two kinds to tell apart. */
static void prepare_unpinned(void)
{
	use_allocator(omp_atv_true);
	alloc_and_touch(1);
	use_allocator(omp_atv_false);
}

static const struct heap pinned_heap = { .name = "pinned", .prepare = prepare_pinned, HEAP_LOOPS };
static const struct heap unpinned_heap = { .name = "unpinned",
					   .prepare = prepare_unpinned,
					   HEAP_LOOPS };

const struct heap *const worker_heaps[] = { &pinned_heap, &unpinned_heap, NULL };
