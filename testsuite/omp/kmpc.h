/* kmpc.h - entry points of libomp that only some compilers, or only target regions, use. */
#ifndef TEST_OMP_KMPC_H
#define TEST_OMP_KMPC_H

#include <omp.h>
#include <stddef.h>
#include <stdint.h>

int __kmpc_global_thread_num(void *location);
uintptr_t __kmpc_init_allocator(int thread, uintptr_t space, int ntraits, omp_alloctrait_t *traits);
void __kmpc_destroy_allocator(int thread, uintptr_t allocator);
void *__kmpc_aligned_alloc(int thread, size_t alignment, size_t size, uintptr_t allocator);
void *__kmpc_calloc(int thread, size_t count, size_t size, uintptr_t allocator);
void *__kmpc_realloc(int thread, void *block, size_t size, uintptr_t to, uintptr_t from);
void __kmpc_free(int thread, void *block, uintptr_t allocator);

#endif
