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
	OMP_LLVM_TARGET_HOST_MEM_ALLOC = 100,
	OMP_GNU_PINNED_MEM_ALLOC = 200,
	OMP_LAST_PREDEFINED_ALLOC = 1024 /* greater handles are pointers */
};

enum {
	OMP_DEFAULT_MEM_SPACE = 0, /* libomp 23 calls this the null space, and accepts it */
	OMP_LARGE_CAP_MEM_SPACE = 1,
	OMP_HIGH_BW_MEM_SPACE = 3,
	OMP_LAST_HOST_SPACE = 5,
	OMP_LLVM_DEFAULT_MEM_SPACE = 99,
	OMP_LLVM_TARGET_HOST_MEM_SPACE = 100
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

/* What starts and ends the runtime's devices.  These are only watched, and passed on whole. */
PIN_EXPORT void GOMP_target_ext(int device, void (*code)(void *), size_t count, void **addresses,
				size_t *sizes, unsigned short *kinds, unsigned int flags,
				void **depend, void **arguments);
PIN_EXPORT void GOMP_target_data_ext(int device, size_t count, void **addresses, size_t *sizes,
				     unsigned short *kinds);
PIN_EXPORT void GOMP_target_enter_exit_data(int device, size_t count, void **addresses,
					    size_t *sizes, unsigned short *kinds,
					    unsigned int flags, void **depend);
PIN_EXPORT void *omp_target_alloc(size_t size, int device);
PIN_EXPORT int omp_target_is_present(const void *address, int device);
PIN_EXPORT void omp_set_default_device_8_(uintptr_t device);
PIN_EXPORT void omp_set_default_device(int device);
PIN_EXPORT void omp_set_default_device_(uintptr_t device);
PIN_EXPORT int omp_pause_resource(int kind, int device);
PIN_EXPORT int omp_pause_resource_(uintptr_t kind, uintptr_t device);
PIN_EXPORT int omp_pause_resource_all(int kind);
PIN_EXPORT int omp_pause_resource_all_(uintptr_t kind);
PIN_EXPORT void acc_init(int type);
PIN_EXPORT void acc_set_device_num(int ordinal, int type);
PIN_EXPORT void acc_set_device_type(int type);
PIN_EXPORT void acc_shutdown(int type);
PIN_EXPORT void GOMP_offload_unregister_ver(unsigned int version, const void *table, int type,
					    const void *data);
PIN_EXPORT int __cxa_atexit(void (*handler)(void *), void *arg, void *module);

/* LLVM's offload library. */
PIN_EXPORT void __tgt_register_lib(void *images);
PIN_EXPORT void __tgt_unregister_lib(void *images);
PIN_EXPORT void *llvm_omp_target_alloc_host(size_t size, int device);
PIN_EXPORT void llvm_omp_target_free_host(void *block, int device);
PIN_EXPORT void omp_target_free(void *block, int device);

enum { GOMP_DEFAULT_DEVICE = -1, OMP_PAUSE_HARD = 2 };
enum { ACC_DEVICE_HOST = 2, ACC_DEVICE_NVIDIA = 5, ACC_DEVICE_RADEON = 8 };

/* Called, but not replaced. */
int omp_get_num_devices(void);
int omp_get_default_device(void);
void *llvm_omp_target_lock_mem(void *start, size_t size, int device);
void llvm_omp_target_unlock_mem(void *start, int device);
void __tgt_rtl_init(void);
void __tgt_rtl_deinit(void);
int pin_omp_count_targets(void); /* our name for omp_get_num_devices of LLVM's offload library */
int acc_get_num_devices(int type);
int acc_get_device_type(void);
int acc_get_device_num(int type);
int omp_get_initial_device(void);
int __kmpc_global_thread_num(void *location);

#endif
