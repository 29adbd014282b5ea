/* kmpc.c - call libomp's entry points as the newest clang does, in a process where libgomp came
 * first, and tell what an unpinned and a pinned allocator give. */
#include "kmpc.h"
#include "locked.h"

#include <stdio.h>

enum { NEW_DEFAULT_SPACE = 99, SIZE = 512 };

static const char *blocks_from(omp_uintptr_t pinned)
{
	omp_alloctrait_t trait = { omp_atk_pinned, pinned };
	int thread = __kmpc_global_thread_num(NULL);
	uintptr_t allocator = __kmpc_init_allocator(thread, NEW_DEFAULT_SPACE, 1, &trait);
	char *aligned = __kmpc_aligned_alloc(thread, SIZE, SIZE, allocator);
	char *zeroed = __kmpc_calloc(thread, 1, SIZE, allocator);
	const char *verdict = "wrong";

	if (allocator && aligned && zeroed && (uintptr_t)aligned % SIZE == 0 && !zeroed[SIZE - 1])
		verdict =
			is_locked(aligned, SIZE) && is_locked(zeroed, SIZE) ? "locked" : "pageable";
	__kmpc_free(thread, aligned, allocator);
	__kmpc_free(thread, zeroed, allocator);
	__kmpc_destroy_allocator(thread, allocator);
	return verdict;
}

int main(void)
{
	printf("%s %s\n", blocks_from(omp_atv_false), blocks_from(omp_atv_true));
	return 0;
}
