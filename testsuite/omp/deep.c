/* deep.c - a program that shares a pinned allocator with a copy of itself, which it loads with
 * RTLD_DEEPBIND. */
#define _GNU_SOURCE 1

#include "locked.h"

#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>

enum { SIZE = 5000 };

void *replace(void *block, omp_allocator_handle_t allocator);

void *replace(void *block, omp_allocator_handle_t allocator)
{
	omp_free(block, allocator);
	return omp_alloc(SIZE, allocator);
}

int main(void)
{
	omp_alloctrait_t trait = { omp_atk_pinned, omp_atv_true };
	omp_allocator_handle_t pinned = omp_init_allocator(omp_default_mem_space, 1, &trait);
	void *module = dlopen("./deep.so", RTLD_NOW | RTLD_DEEPBIND);

	if (!module)
		return 1;
	void *block =
		((__typeof__(&replace))dlsym(module, "replace"))(omp_alloc(SIZE, pinned), pinned);

	puts(block && is_locked(block, SIZE) ? "locked" : "pageable");
	omp_free(block, pinned);
	omp_destroy_allocator(pinned);
	return 0;
}
