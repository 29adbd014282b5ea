/* cuda-api.h - what the fake and its tests need of the Driver API beyond abi.h.  The lists have the
 * forms of those there, and the same test holds them against the real cuda.h. */
#ifndef FAKE_CUDA_API_H
#define FAKE_CUDA_API_H

#include "../../plugins/cuda/abi.h"

#define CUDA_MORE_CONSTANTS(X)                                        \
	X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46)                          \
	X(CUDA_ERROR_INVALID_DEVICE, 101)                             \
	X(CUDA_ERROR_INVALID_HANDLE, 400)                             \
	X(CUDA_ERROR_ILLEGAL_STATE, 401)                              \
	X(CUDA_ERROR_NOT_FOUND, 500)                                  \
	X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                            \
	X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)                 \
	X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)                 \
	X(CUDA_ERROR_CAPTURED_EVENT, 907)                             \
	X(CUDA_ERROR_UNKNOWN, 999)                                    \
	X(CU_MEMHOSTALLOC_WRITECOMBINED, 4)                           \
	X(CU_MEMHOSTREGISTER_IOMEMORY, 4)                             \
	X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                     \
	X(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)                    \
	X(CU_COMPUTEMODE_EXCLUSIVE_PROCESS, 3)                        \
	X(CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10)                          \
	X(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 19)                \
	X(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 113) \
	X(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)            \
	X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)               \
	X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)     \
	X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)           \
	X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                     \
	X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)

#define CUDA_MORE_FUNCTIONS(X)                                             \
	CUDA_PROGRAM_FUNCTIONS(X)                                          \
	X(cuGetErrorString, (CUresult, const char **))                     \
	X(cuMemAllocHost_v2, (void **, size_t))                            \
	X(cuMemGetAddressRange_v2, (CUdeviceptr *, size_t *, CUdeviceptr)) \
	X(cuMemcpy, (CUdeviceptr, CUdeviceptr, size_t))                    \
	CUDA_GRAPH_FUNCTIONS(X)                                            \
	CUDA_WAITING_FUNCTIONS(X)                                          \
	X(cuMemHostGetFlags, (unsigned int *, void *))                     \
	X(cuMemFree_v2, (CUdeviceptr))                                     \
	X(cuStreamDestroy_v2, (CUstream))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a declarator. */
#define CUDA_AS_PROTOTYPE(name, parameters) \
	__attribute__((visibility("default"))) CUresult name parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

#ifndef CUDA_VERSION
enum { CUDA_MORE_CONSTANTS(CUDA_AS_ENUMERATOR) };
#define CU_STREAM_LEGACY ((CUstream)0x1)
#endif

#endif
