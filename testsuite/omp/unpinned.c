/* unpinned.c - print what allocators that are not pinned do.  Runtimes differ in much of this,
 * and the library must change none of it. */
#include "locked.h"

#include <omp.h>
#include <stdint.h>
#include <stdio.h>

enum { POOL = 4096, LARGE = 5 * POOL };

static omp_allocator_handle_t pool_with(omp_uintptr_t fallback, omp_allocator_handle_t next)
{
	omp_alloctrait_t traits[] = { { omp_atk_pinned, omp_atv_false },
				      { omp_atk_pool_size, POOL },
				      { omp_atk_fallback, fallback },
				      { omp_atk_fb_data, next } };

	return omp_init_allocator(omp_default_mem_space, next ? 4 : 3, traits);
}

static void report(const char *what, void *block)
{
	printf("%s: %s\n", what, !block ? "null" : is_locked(block, 1) ? "locked" : "pageable");
	omp_free(block, omp_null_allocator);
}

static size_t largest_block(omp_allocator_handle_t allocator)
{
	for (size_t size = POOL; size; size--) {
		void *block = omp_alloc(size, allocator);

		if (block) {
			omp_free(block, allocator);
			return size;
		}
	}
	return 0;
}

static void try_allocator(omp_allocator_handle_t allocator)
{
	void *volatile block = omp_alloc(64, allocator);
	void *grown = omp_realloc(block, LARGE, omp_null_allocator, omp_null_allocator);

	report("realloc", grown);
	if (!grown)
		omp_free(block, allocator);
	report("alloc", omp_alloc(LARGE, allocator));
	report("aligned_alloc", omp_aligned_alloc(64, 64, allocator));
	report("calloc", omp_calloc(2, 8, allocator));
	report("aligned_calloc", omp_aligned_calloc(64, 1, LARGE, allocator));
	report("nothing", omp_alloc(0, allocator));
}

int main(void)
{
	omp_allocator_handle_t capped = pool_with(omp_atv_null_fb, omp_null_allocator);
	omp_allocator_handle_t chained = pool_with(omp_atv_allocator_fb, capped);
	omp_allocator_handle_t open = pool_with(omp_atv_default_mem_fb, omp_null_allocator);

	printf("largest: %zu\n", largest_block(capped));
	printf("default: %s\n",
	       omp_get_default_allocator() == omp_default_mem_alloc ? "predefined" : "another");
	for (uintptr_t predefined = 0; predefined <= omp_thread_mem_alloc; predefined++)
		report("predefined", omp_alloc(64, (omp_allocator_handle_t)predefined));
	try_allocator(capped);
	try_allocator(chained);
	try_allocator(open);
	omp_set_default_allocator(capped);
	try_allocator(omp_null_allocator);
	omp_set_default_allocator(omp_default_mem_alloc);
	omp_destroy_allocator(open);
	omp_destroy_allocator(chained);
	omp_destroy_allocator(capped);
	return 0;
}
