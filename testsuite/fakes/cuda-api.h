/* cuda-api.h - the Driver API that the fake offers: the plugin's, and what
 * programs need besides.  The lists have the forms of those in abi.h. */
#ifndef FAKE_CUDA_API_H
#define FAKE_CUDA_API_H

#include "../../plugins/cuda/abi.h"

#define CUDA_MORE_TYPES(X)                           \
	X(CUgraph, struct CUgraph_st *)              \
	X(CUmemoryPool, struct CUmemPoolHandle_st *) \
	X(CUmemPool_attribute, int)

#define CUDA_MORE_CONSTANTS(X)                                        \
	X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46)                          \
	X(CUDA_ERROR_INVALID_DEVICE, 101)                             \
	X(CUDA_ERROR_INVALID_HANDLE, 400)                             \
	X(CUDA_ERROR_ILLEGAL_STATE, 401)                              \
	X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                            \
	X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)                 \
	X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)                 \
	X(CUDA_ERROR_CAPTURED_EVENT, 907)                             \
	X(CUDA_ERROR_UNKNOWN, 999)                                    \
	X(CU_MEMHOSTALLOC_WRITECOMBINED, 4)                           \
	X(CU_MEMHOSTREGISTER_IOMEMORY, 4)                             \
	X(CU_EVENT_BLOCKING_SYNC, 1)                                  \
	X(CU_STREAM_NON_BLOCKING, 1)                                  \
	X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                           \
	X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                     \
	X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                         \
	X(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)                    \
	X(CU_COMPUTEMODE_EXCLUSIVE_PROCESS, 3)                        \
	X(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 19)                \
	X(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 113) \
	X(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)            \
	X(CU_MEMORYTYPE_DEVICE, 2)                                    \
	X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)                            \
	X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                           \
	X(CU_MEM_LOCATION_TYPE_DEVICE, 1)

#define CUDA_MORE_FUNCTIONS(X)                                                 \
	X(cuDriverGetVersion, (int *))                                         \
	X(cuDevicePrimaryCtxReset_v2, (CUdevice))                              \
	X(cuCtxDestroy_v2, (CUcontext))                                        \
	X(cuCtxSetCurrent, (CUcontext))                                        \
	X(cuCtxSynchronize, (void))                                            \
	X(cuMemHostGetFlags, (unsigned int *, void *))                         \
	X(cuPointerGetAttribute, (void *, CUpointer_attribute, CUdeviceptr))   \
	X(cuMemAlloc_v2, (CUdeviceptr *, size_t))                              \
	X(cuMemFree_v2, (CUdeviceptr))                                         \
	X(cuMemcpyHtoD_v2, (CUdeviceptr, const void *, size_t))                \
	X(cuMemcpyDtoH_v2, (void *, CUdeviceptr, size_t))                      \
	X(cuMemcpyHtoDAsync_v2, (CUdeviceptr, const void *, size_t, CUstream)) \
	X(cuMemcpyDtoHAsync_v2, (void *, CUdeviceptr, size_t, CUstream))       \
	X(cuStreamCreate, (CUstream *, unsigned int))                          \
	X(cuStreamDestroy_v2, (CUstream))                                      \
	X(cuStreamQuery, (CUstream))                                           \
	X(cuStreamSynchronize, (CUstream))                                     \
	X(cuLaunchHostFunc, (CUstream, void (*)(void *), void *))              \
	X(cuStreamBeginCapture_v2, (CUstream, CUstreamCaptureMode))            \
	X(cuStreamEndCapture, (CUstream, CUgraph *))                           \
	X(cuGraphDestroy, (CUgraph))

/* Also missing from old drivers. */
#define CUDA_POOL_FUNCTIONS(X)                                                           \
	X(cuMemPoolCreate, (CUmemoryPool *, const struct CUmemPoolProps_st *))           \
	X(cuMemPoolSetAttribute, (CUmemoryPool, CUmemPool_attribute, void *))            \
	X(cuMemPoolSetAccess, (CUmemoryPool, const struct CUmemAccessDesc_st *, size_t)) \
	X(cuMemAllocFromPoolAsync, (CUdeviceptr *, size_t, CUmemoryPool, CUstream))      \
	X(cuMemFreeAsync, (CUdeviceptr, CUstream))

/* Drivers export it, but only some versions of cuda.h declare it. */
#define CUDA_VERSIONED_FUNCTIONS(X) X(cuCtxCreate_v2, (CUcontext *, unsigned int, CUdevice))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a declarator. */
#define CUDA_AS_PROTOTYPE(name, parameters) \
	__attribute__((visibility("default"))) CUresult name parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

#ifndef CUDA_VERSION
CUDA_MORE_TYPES(CUDA_AS_TYPEDEF)
enum { CUDA_MORE_CONSTANTS(CUDA_AS_ENUMERATOR) };
#define CU_STREAM_LEGACY ((CUstream)0x1)
struct CUmemPoolProps_st;
struct CUmemAccessDesc_st;
#endif

#endif
