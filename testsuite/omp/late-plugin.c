/* late-plugin.c - a program that uses its runtime alone, and between two calls opens a module that
 * is linked to the library.  It is bound lazily, and its routines must still belong together. */
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>

int main(void)
{
	omp_free(omp_alloc(1, omp_default_mem_alloc), omp_default_mem_alloc);
	if (!dlopen("./module.so-linked", RTLD_NOW))
		return 1;
	omp_free(omp_calloc(100, 1, omp_null_allocator), omp_null_allocator);
	return puts("freed") < 0;
}
