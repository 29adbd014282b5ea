/* abi.h - the little of the CUDA Driver API that the plugin needs, so that it
 * builds without the toolkit.
 *
 * The declarations are lists, which a test holds against the real cuda.h. */
#ifndef PLUGIN_CUDA_ABI_H
#define PLUGIN_CUDA_ABI_H

#include <stddef.h>

/* X(name, type) */
#define CUDA_TYPES(X)                         \
	X(CUresult, int)                      \
	X(CUdevice, int)                      \
	X(CUdevice_attribute, int)            \
	X(CUpointer_attribute, int)           \
	X(CUstreamCaptureMode, int)           \
	X(CUstreamCaptureStatus, int)         \
	X(CUdeviceptr, unsigned long long)    \
	X(CUcontext, struct CUctx_st *)       \
	X(CUstream, struct CUstream_st *)     \
	X(CUgreenCtx, struct CUgreenCtx_st *) \
	X(CUevent, struct CUevent_st *)

/* X(name, value) */
#define CUDA_CONSTANTS(X)                                                        \
	X(CUDA_SUCCESS, 0)                                                       \
	X(CUDA_ERROR_INVALID_VALUE, 1)                                           \
	X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                           \
	X(CUDA_ERROR_NOT_INITIALIZED, 3)                                         \
	X(CUDA_ERROR_DEINITIALIZED, 4)                                           \
	X(CUDA_ERROR_STUB_LIBRARY, 34)                                           \
	X(CUDA_ERROR_NO_DEVICE, 100)                                             \
	X(CUDA_ERROR_INVALID_CONTEXT, 201)                                       \
	X(CUDA_ERROR_OPERATING_SYSTEM, 304)                                      \
	X(CUDA_ERROR_NOT_READY, 600)                                             \
	X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                  \
	X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712)                        \
	X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713)                            \
	X(CUDA_ERROR_NOT_PERMITTED, 800)                                         \
	X(CUDA_ERROR_NOT_SUPPORTED, 801)                                         \
	X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                               \
	X(CU_MEMHOSTALLOC_PORTABLE, 1)                                           \
	X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                                          \
	X(CU_MEMHOSTREGISTER_PORTABLE, 1)                                        \
	X(CU_MEMHOSTREGISTER_DEVICEMAP, 2)                                       \
	X(CU_MEMHOSTREGISTER_READ_ONLY, 8)                                       \
	X(CU_EVENT_DISABLE_TIMING, 2)                                            \
	X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                     \
	X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                                      \
	X(CU_COMPUTEMODE_DEFAULT, 0)                                             \
	X(CU_COMPUTEMODE_PROHIBITED, 2)                                          \
	X(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20)                                  \
	X(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41)                            \
	X(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 91)       \
	X(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 99)                       \
	X(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 100) \
	X(CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, 134)                                 \
	X(CU_MEMORYTYPE_HOST, 1)                                                 \
	X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                   \
	X(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                                     \
	X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)

/* X(name, parameters).  The suffixes matter: the bare names resolve too, to
 * legacy functions, and some other _v2 names take more arguments. */
#define CUDA_FUNCTIONS(X)                                                                      \
	X(cuInit, (unsigned int))                                                              \
	X(cuGetErrorName, (CUresult, const char **))                                           \
	X(cuDeviceGetCount, (int *))                                                           \
	X(cuDeviceGet, (CUdevice *, int))                                                      \
	X(cuDeviceGetName, (char *, int, CUdevice))                                            \
	X(cuDeviceGetAttribute, (int *, CUdevice_attribute, CUdevice))                         \
	X(cuDeviceGetPCIBusId, (char *, int, CUdevice))                                        \
	X(cuDevicePrimaryCtxGetState, (CUdevice, unsigned int *, int *))                       \
	X(cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice))                                   \
	X(cuDevicePrimaryCtxRelease, (CUdevice))                                               \
	X(cuCtxGetCurrent, (CUcontext *))                                                      \
	X(cuCtxGetDevice, (CUdevice *))                                                        \
	X(cuCtxPushCurrent_v2, (CUcontext))                                                    \
	X(cuCtxPopCurrent_v2, (CUcontext *))                                                   \
	X(cuMemHostAlloc, (void **, size_t, unsigned int))                                     \
	X(cuMemFreeHost, (void *))                                                             \
	X(cuMemHostRegister_v2, (void *, size_t, unsigned int))                                \
	X(cuMemHostUnregister, (void *))                                                       \
	X(cuMemHostGetDevicePointer_v2, (CUdeviceptr *, void *, unsigned int))                 \
	X(cuPointerGetAttributes, (unsigned int, CUpointer_attribute *, void **, CUdeviceptr)) \
	X(cuEventCreate, (CUevent *, unsigned int))                                            \
	X(cuEventRecord, (CUevent, CUstream))                                                  \
	X(cuEventQuery, (CUevent))                                                             \
	X(cuEventDestroy_v2, (CUevent))

/* These came with CUDA 9.2, 10.0, 10.1, 11.0, 12.0 and 12.4, and may be missing. */
#define CUDA_NEWER_FUNCTIONS(X)                                       \
	X(cuStreamGetCtx, (CUstream, CUcontext *))                    \
	X(cuStreamIsCapturing, (CUstream, CUstreamCaptureStatus *))   \
	X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *)) \
	X(cuDevicePrimaryCtxRelease_v2, (CUdevice))                   \
	X(cuCtxGetId, (CUcontext, unsigned long long *))              \
	X(cuStreamGetGreenCtx, (CUstream, CUgreenCtx *))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators. */
#define CUDA_AS_TYPEDEF(name, type) typedef type name;
#define CUDA_AS_ENUMERATOR(name, value) name = value,
#define CUDA_AS_POINTER(name, parameters) CUresult(*name) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

#ifndef CUDA_VERSION /* cuda.h has not declared them */
CUDA_TYPES(CUDA_AS_TYPEDEF)
enum { CUDA_CONSTANTS(CUDA_AS_ENUMERATOR) };
#define CU_STREAM_PER_THREAD ((CUstream)0x2)
#endif

#endif
