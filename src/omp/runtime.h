/* runtime.h - call the OpenMP runtime's own definition of a routine. */
#ifndef PIN_OMP_RUNTIME_H
#define PIN_OMP_RUNTIME_H

#include "omp/abi.h"

#include <stdatomic.h>
#include <stdbool.h>

#define PIN_OMP_ROUTINES(X)                           \
	X(omp_init_allocator)                         \
	X(omp_destroy_allocator)                      \
	X(omp_set_default_allocator)                  \
	X(omp_get_default_allocator)                  \
	X(omp_alloc)                                  \
	X(omp_aligned_alloc)                          \
	X(omp_calloc)                                 \
	X(omp_aligned_calloc)                         \
	X(omp_realloc)                                \
	X(omp_free)                                   \
	X(omp_get_initial_device)                     \
	X(GOMP_alloc)                                 \
	X(GOMP_free)                                  \
	X(__kmpc_global_thread_num)                   \
	X(__kmpc_init_allocator)                      \
	X(__kmpc_destroy_allocator)                   \
	X(__kmpc_alloc)                               \
	X(__kmpc_aligned_alloc)                       \
	X(__kmpc_calloc)                              \
	X(__kmpc_free)                                \
	X(omp_get_num_devices)                        \
	X(omp_get_default_device)                     \
	X(omp_set_default_device)                     \
	X(omp_set_default_device_)                    \
	X(omp_set_default_device_8_)                  \
	X(omp_pause_resource)                         \
	X(omp_pause_resource_)                        \
	X(omp_pause_resource_all)                     \
	X(omp_pause_resource_all_)                    \
	X(GOMP_target_ext)                            \
	X(GOMP_target_data_ext)                       \
	X(GOMP_target_enter_exit_data)                \
	X(acc_init)                                   \
	X(acc_shutdown)                               \
	X(acc_get_num_devices)                        \
	X(acc_get_device_type)                        \
	X(acc_get_device_num)                         \
	X(acc_set_device_num)                         \
	X(acc_set_device_type)                        \
	X(GOMP_offload_unregister_ver)                \
	/* LLVM keeps the rest in a library apart. */ \
	X(omp_target_is_present)                      \
	X(omp_target_alloc)                           \
	X(omp_target_free)                            \
	X(__tgt_register_lib)                         \
	X(__tgt_rtl_init)                             \
	X(__tgt_rtl_deinit)                           \
	X(__tgt_unregister_lib)                       \
	X(llvm_omp_target_alloc_host)                 \
	X(llvm_omp_target_free_host)                  \
	X(llvm_omp_target_lock_mem)                   \
	X(llvm_omp_target_unlock_mem)                 \
	X(pin_omp_count_targets)

#define PIN_OMP_ENUMERATOR(name) PIN_OMP_ROUTINE_##name,
enum pin_omp_routine { PIN_OMP_ROUTINES(PIN_OMP_ENUMERATOR) PIN_OMP_ROUTINE_COUNT };

/* As in REAL(omp_free)(block, handle).  Fatal if no runtime has the routine. */
#define REAL(name) ((__typeof__(&(name)))pin_omp_routine(PIN_OMP_ROUTINE_##name))

/* Looks nothing up, so it is NULL until the runtime has been found. */
#define REAL_IF_FOUND(name) ((__typeof__(&(name)))pin_omp_found_routine(PIN_OMP_ROUTINE_##name))

extern __attribute__((visibility("hidden"))) void *_Atomic pin_omp_routines[PIN_OMP_ROUTINE_COUNT];

__attribute__((cold, returns_nonnull)) void *pin_omp_find_routine(enum pin_omp_routine routine);

static inline void *pin_omp_found_routine(enum pin_omp_routine routine)
{
	/* Acquire, paired with the release in adopt(): the runtime is loaded and relocated. */
	return atomic_load_explicit(&pin_omp_routines[routine], memory_order_acquire);
}

static inline void *pin_omp_routine(enum pin_omp_routine routine)
{
	return pin_omp_found_routine(routine) ?: pin_omp_find_routine(routine);
}

/* Whether a library with that text in its name is loaded ahead of any with the other. */
bool pin_omp_is_loaded_before(const char *first, const char *second);

/* Whether the process has that function.  Leaves nothing for dlerror(). */
bool pin_omp_is_defined(const char *name);

/* Whether the omp_ routines are libomp's rather than libgomp's. */
bool pin_omp_runtime_is_llvm(void);

#endif
