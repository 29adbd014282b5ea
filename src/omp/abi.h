/* abi.h - the allocator ABI of libgomp and libomp, as far as this library replaces it.
 *
 * No omp.h is included: one build serves every runtime, and their headers disagree.
 * Trait keys and values that pinalloc.h also has go by its names, as the numbers are equal. */
#ifndef PIN_OMP_ABI_H
#define PIN_OMP_ABI_H

#include <pinalloc.h>
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t omp_handle_t;
typedef uintptr_t omp_space_t;

typedef struct omp_trait {
	int key;
	uintptr_t value;
} omp_trait_t;

enum {
	OMP_NULL_ALLOCATOR = 0,
	OMP_DEFAULT_MEM_ALLOC = 1,
	OMP_GNU_PINNED_MEM_ALLOC = 200,
	OMP_LAST_PREDEFINED_ALLOC = 1024 /* greater handles are pointers */
};

enum {
	OMP_DEFAULT_MEM_SPACE = 0, /* libomp 23 calls this the null space, and accepts it */
	OMP_LAST_HOST_SPACE = 5,
	OMP_LLVM_DEFAULT_MEM_SPACE = 99
};

enum { OMP_ATK_TARGET_ACCESS = 12, OMP_ATK_ATOMIC_SCOPE = 13 };
enum { OMP_ATV_SINGLE = 20, OMP_ATV_MULTIPLE = 21 };

/* The routines that programs call. */
PIN_EXPORT omp_handle_t omp_init_allocator(omp_space_t space, int ntraits,
					   const omp_trait_t traits[]);
PIN_EXPORT void omp_destroy_allocator(omp_handle_t handle);
PIN_EXPORT void omp_set_default_allocator(omp_handle_t handle);
PIN_EXPORT omp_handle_t omp_get_default_allocator(void);
PIN_EXPORT void *omp_alloc(size_t size, omp_handle_t handle);
PIN_EXPORT void *omp_aligned_alloc(size_t alignment, size_t size, omp_handle_t handle);
PIN_EXPORT void *omp_calloc(size_t count, size_t size, omp_handle_t handle);
PIN_EXPORT void *omp_aligned_calloc(size_t alignment, size_t count, size_t size,
				    omp_handle_t handle);
PIN_EXPORT void *omp_realloc(void *block, size_t size, omp_handle_t handle,
			     omp_handle_t free_handle);
PIN_EXPORT void omp_free(void *block, omp_handle_t handle);

/* Their Fortran forms.  A handle is passed by reference to libgomp and by value to libomp. */
typedef union omp_fortran_handle {
	const omp_handle_t *reference;
	omp_handle_t value;
} omp_fortran_handle_t;

PIN_EXPORT omp_handle_t omp_init_allocator_(const omp_space_t *space, const int32_t *ntraits,
					    const omp_trait_t traits[]);
PIN_EXPORT omp_handle_t omp_init_allocator_8_(const omp_space_t *space, const int64_t *ntraits,
					      const omp_trait_t traits[]);
PIN_EXPORT void omp_destroy_allocator_(omp_fortran_handle_t handle);
PIN_EXPORT void omp_set_default_allocator_(omp_fortran_handle_t handle);
PIN_EXPORT omp_handle_t omp_get_default_allocator_(void);

/* What compilers emit for the allocate clause and directive, and for uses_allocators. */
PIN_EXPORT void *GOMP_alloc(size_t alignment, size_t size, omp_handle_t handle);
PIN_EXPORT void GOMP_free(void *block, omp_handle_t handle);
PIN_EXPORT omp_handle_t __kmpc_init_allocator(int thread, omp_space_t space, int ntraits,
					      const omp_trait_t traits[]);
PIN_EXPORT void __kmpc_destroy_allocator(int thread, omp_handle_t handle);
PIN_EXPORT void *__kmpc_alloc(int thread, size_t size, omp_handle_t handle);
PIN_EXPORT void *__kmpc_aligned_alloc(int thread, size_t alignment, size_t size,
				      omp_handle_t handle);
PIN_EXPORT void *__kmpc_calloc(int thread, size_t count, size_t size, omp_handle_t handle);
PIN_EXPORT void *__kmpc_realloc(int thread, void *block, size_t size, omp_handle_t handle,
				omp_handle_t free_handle);
PIN_EXPORT void __kmpc_free(int thread, void *block, omp_handle_t handle);

/* Called, but not replaced. */
int omp_get_initial_device(void);
int __kmpc_global_thread_num(void *location);

#endif
