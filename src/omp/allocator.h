/* allocator.h - the OpenMP allocators that this library serves.
 *
 * Those are the pinned ones, and the ones whose fb_data leads to a pinned one: a runtime would
 * follow fb_data by itself.  The runtime still creates every handle, because it stores and
 * dereferences them. */
#ifndef PIN_OMP_ALLOCATOR_H
#define PIN_OMP_ALLOCATOR_H

#include "omp/abi.h"
#include "omp/table.h"
#include "omp/traits.h"

/* Constant once in the table, where it is listed under `handle` and under each native allocator. */
struct pin_omp_allocator {
	pin_allocator_t *native; /* if one serves every request */
	omp_handle_t handle;
	size_t alignment;
	pin_trait_value_t fallback;
	omp_handle_t fb_data;
	bool is_runtimes;    /* the runtime serves `handle`, which has no fallback */
	bool is_host_memory; /* see host-memory.h */
	struct pin_omp_traits traits;
	_Atomic(struct pin_omp_native *) natives; /* see natives.h */
};

/* For pin_omp_init_allocator(): the caller has no libomp thread number. */
enum { PIN_OMP_NO_THREAD = INT32_MIN };

omp_handle_t pin_omp_init_allocator(int thread, omp_space_t space, int ntraits,
				    const omp_trait_t list[]);

/* Frees our side of an allocator, if it has one.  Call it before the runtime reuses the handle. */
void pin_omp_forget(omp_handle_t handle);

/* Each runtime has a predefined pinned allocator.  Ours are created on first use. */
static inline bool pin_omp_is_predefined(omp_handle_t handle)
{
	return unlikely(handle == OMP_GNU_PINNED_MEM_ALLOC ||
			handle == OMP_LLVM_TARGET_HOST_MEM_ALLOC);
}

__attribute__((cold)) const struct pin_omp_allocator *pin_omp_predefined(omp_handle_t handle);

/* NULL if the runtime serves the handle, which is not the null handle. */
static inline const struct pin_omp_allocator *pin_omp_find(omp_handle_t handle)
{
	const struct pin_omp_allocator *allocator = pin_omp_table_find(handle);

	return allocator || !pin_omp_is_predefined(handle) ? allocator : pin_omp_predefined(handle);
}

/* The handle to give the runtime with a block of its own.  If the program asked one of our
 * allocators, a fallback made the block, and the runtime has to look the owner up. */
static inline omp_handle_t pin_omp_runtime_owner(omp_handle_t asked)
{
	return pin_omp_table_find(asked) ? OMP_NULL_ALLOCATOR : asked;
}

#endif
