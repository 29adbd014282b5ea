/* gpu-abi.c - compiles only if the command's CUDA declarations agree with the real cuda.h. */
#if __has_include(<cuda.h>)
#include <cuda.h>
#include <cudaTypedefs.h>

#include "tool/bench/gpu-abi.h"

#define SAME_SIZE(name, type) _Static_assert(sizeof(name) == sizeof(type), #name);
#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a parameter list. */
#define SAME_TYPE(name, parameters) \
	_Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult parameters), #name);
/* NOLINTEND(bugprone-macro-parentheses) */
#define SAME_OFFSET(real, field, ours, our_field) \
	_Static_assert(offsetof(real, field) == offsetof(struct ours, our_field), #field);

#define TEXT_OF(name) #name
/* The header adds a suffix to a bare name that is a legacy entry point. */
#define SAME_NAME(name, parameters) _Static_assert(sizeof(#name) == sizeof(TEXT_OF(name)), #name);

extern __typeof__(*(PFN_cuCtxCreate_v3020)0) cuCtxCreate_v2;

GPU_TYPES(SAME_SIZE)
GPU_CONSTANTS(SAME_VALUE)
GPU_FUNCTIONS(SAME_TYPE)
GPU_FUNCTIONS(SAME_NAME)
GPU_VERSIONED_FUNCTIONS(SAME_TYPE)
_Static_assert(sizeof(CUdevResource) <= sizeof(struct gpu_resource), "CUdevResource");
SAME_SIZE(CUmemPoolProps, struct gpu_pool_properties)
SAME_SIZE(CUmemAccessDesc, struct gpu_access)
SAME_OFFSET(CUmemLocation, id, gpu_location, id)
SAME_OFFSET(CUmemPoolProps, allocType, gpu_pool_properties, allocation_type)
SAME_OFFSET(CUmemPoolProps, location, gpu_pool_properties, location)
SAME_OFFSET(CUmemAccessDesc, flags, gpu_access, flags)
#endif
