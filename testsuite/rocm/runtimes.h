/* runtimes.h - the real ROCr and HIP in a Check suite that is linked to the stand-in.
 *
 * They come from the folder that TEST_ROCM names, or else from the system.  A plugin that later
 * asks for the soname gets the copy that is loaded. */
#ifndef TEST_RUNTIMES_H
#define TEST_RUNTIMES_H

#include "fakes/kfd/kfd.h"
#include "support/helpers.h"

/* The headers declare two functions without a prototype. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wstrict-prototypes"
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#pragma GCC diagnostic pop

#define ROCR_SONAME "libhsa-runtime64.so.1"
#define HIP_SONAME "libamdhip64.so.6"

#define FINE_POOL HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED
#define COARSE_POOL HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED

extern const struct kfd_control *const kfd;

/* For add_tests(): skips the program unless the library can be loaded, and leaves it unloaded. */
void require_rocm(const char *soname);

/* These load the library, which does not start it. */
void *load_rocm(const char *soname);
void *rocm_function(const char *soname, const char *name);

/* A function of ROCr, for the test to call as the program would. */
#define HSA(function) ((__typeof__(function) *)rocm_function(ROCR_SONAME, #function))
#define ck_assert_hsa(call) ck_assert_int_eq(call, HSA_STATUS_SUCCESS)

bool is_rocr_6(void); /* or later */
bool locks_by_svm(void);

/* These need a running runtime. */
hsa_agent_t gpu_agent(int ordinal);
hsa_agent_t cpu_agent(int node);
char *pool_allocate(hsa_agent_t agent, uint32_t pool_flags, size_t size);
hsa_signal_t new_signal(hsa_signal_value_t value);
void wait_for_signal(hsa_signal_t signal); /* to reach 0 */

/* Stalls the GPUs until the thread that it returns lets them go on, a moment later. */
pthread_t stall_for_a_while(void);

struct kfd_range kfd_range_at(const void *address);

#endif
