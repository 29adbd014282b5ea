/* host-memory.h - LLVM's "host memory", which a kernel may use at the host's own address.
 *
 * It comes from our pool where that holds for every GPU of the program, and else from LLVM. */
#ifndef PIN_OMP_HOST_MEMORY_H
#define PIN_OMP_HOST_MEMORY_H

#include "base/compiler.h"
#include "omp/abi.h"

/* What the drivers give at the least. */
#define PIN_OMP_HOST_ALIGNMENT ((size_t)256)

/* Enters LLVM's library, but only if one of its devices is a GPU.  If none is, any memory will do.
 */
bool pin_omp_enter_for_gpus(void);

/* Whether all those GPUs find a block of ours at its own address. */
bool pin_omp_has_host_address(const void *block);

/* A block of LLVM's own, as the allocator `handle` would have given it.  The caller has entered. */
void *pin_omp_borrow_host_memory(size_t size, size_t alignment, omp_handle_t handle, int device);

struct pin_omp_borrowed {
	void *block;
	size_t size;
	omp_handle_t handle;
	void *base;
	int device;
};

/* How many of those are alive.  While there are none, a free need not look for them. */
extern __attribute__((visibility("hidden"))) _Atomic size_t pin_omp_borrowed_count;

/* Both return false for any other block. */
bool pin_omp_find_borrowed(void *block, struct pin_omp_borrowed *copy);
PIN_COLD bool pin_omp_free_borrowed(void *block);

#endif
