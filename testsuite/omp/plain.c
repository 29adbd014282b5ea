/* plain.c - tell what a pinned allocator gives, using only routines that the library replaces. */
#include "locked.h"

#include <omp.h>
#include <stdio.h>

enum { SIZE = 100000 };

int main(void)
{
	omp_alloctrait_t trait = { omp_atk_pinned, omp_atv_true };
	omp_allocator_handle_t pinned = omp_init_allocator(omp_default_mem_space, 1, &trait);
	void *block = omp_alloc(SIZE, omp_default_mem_alloc);

	block = omp_realloc(block, SIZE, pinned, omp_default_mem_alloc);
	puts(block && is_locked(block, SIZE) ? "locked" : "not locked");
	block = omp_realloc(block, SIZE, omp_default_mem_alloc, omp_null_allocator);
	omp_free(block, omp_null_allocator);
	omp_destroy_allocator(pinned);
	return 0;
}
