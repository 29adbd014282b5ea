/* gpu-abi.h - what the command needs of the CUDA Driver API beyond the
 * plugin's declarations.  A test holds these lists against the real cuda.h too. */
#ifndef PIN_TOOL_GPU_ABI_H
#define PIN_TOOL_GPU_ABI_H

#include "../../../plugins/cuda/abi.h"

#define GPU_TYPES(X)                                        \
	X(CUmemoryPool, struct CUmemPoolHandle_st *)        \
	X(CUmemPool_attribute, int)                         \
	X(CUgraph, struct CUgraph_st *)                     \
	X(CUdevResourceDesc, struct CUdevResourceDesc_st *) \
	X(CUdevResourceType, int)

#define GPU_CONSTANTS(X)                         \
	X(CU_STREAM_NON_BLOCKING, 1)             \
	X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)      \
	X(CU_DEV_RESOURCE_TYPE_SM, 1)            \
	X(CU_GREEN_CTX_DEFAULT_STREAM, 1)        \
	X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)      \
	X(CU_MEM_LOCATION_TYPE_DEVICE, 1)        \
	X(CU_MEM_LOCATION_TYPE_HOST_NUMA, 3)     \
	X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3) \
	X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)

#define GPU_FUNCTIONS(X)                                                                    \
	X(cuDriverGetVersion, (int *))                                                      \
	X(cuDevicePrimaryCtxReset_v2, (CUdevice))                                           \
	X(cuCtxDestroy_v2, (CUcontext))                                                     \
	X(cuCtxSetCurrent, (CUcontext))                                                     \
	X(cuStreamCreate, (CUstream *, unsigned int))                                       \
	X(cuStreamSynchronize, (CUstream))                                                  \
	X(cuStreamQuery, (CUstream))                                                        \
	X(cuLaunchHostFunc, (CUstream, void (*)(void *), void *))                           \
	X(cuStreamBeginCapture_v2, (CUstream, CUstreamCaptureMode))                         \
	X(cuStreamEndCapture, (CUstream, CUgraph *))                                        \
	X(cuGraphDestroy, (CUgraph))                                                        \
	X(cuPointerGetAttribute, (void *, CUpointer_attribute, CUdeviceptr))                \
	X(cuMemcpyDtoH_v2, (void *, CUdeviceptr, size_t))                                   \
	X(cuMemAlloc_v2, (CUdeviceptr *, size_t))                                           \
	X(cuMemcpyHtoDAsync_v2, (CUdeviceptr, const void *, size_t, CUstream))              \
	X(cuMemcpyDtoHAsync_v2, (void *, CUdeviceptr, size_t, CUstream))                    \
	X(cuMemPoolCreate, (CUmemoryPool *, const struct CUmemPoolProps_st *))              \
	X(cuMemPoolSetAttribute, (CUmemoryPool, CUmemPool_attribute, void *))               \
	X(cuMemPoolSetAccess, (CUmemoryPool, const struct CUmemAccessDesc_st *, size_t))    \
	X(cuMemAllocFromPoolAsync, (CUdeviceptr *, size_t, CUmemoryPool, CUstream))         \
	X(cuMemFreeAsync, (CUdeviceptr, CUstream))                                          \
	X(cuDeviceGetDevResource, (CUdevice, struct CUdevResource_st *, CUdevResourceType)) \
	X(cuDevResourceGenerateDesc,                                                        \
	  (CUdevResourceDesc *, struct CUdevResource_st *, unsigned int))                   \
	X(cuGreenCtxCreate, (CUgreenCtx *, CUdevResourceDesc, CUdevice, unsigned int))      \
	X(cuCtxFromGreenCtx, (CUcontext *, CUgreenCtx))

/* Drivers export it, but since CUDA 13 only cudaTypedefs.h declares it. */
#define GPU_VERSIONED_FUNCTIONS(X) X(cuCtxCreate_v2, (CUcontext *, unsigned int, CUdevice))

/* The layouts of CUmemLocation, CUmemPoolProps and CUmemAccessDesc. */
struct gpu_location {
	int type;
	int id;
};

struct gpu_pool_properties {
	int allocation_type;
	int handle_types;
	struct gpu_location location;
	void *must_be_zero[9];
};

struct gpu_access {
	struct gpu_location location;
	int flags;
};

/* Room for a CUdevResource, which only the driver reads. */
struct gpu_resource {
	void *opaque[64];
};

#ifndef CUDA_VERSION /* cuda.h has not declared them */
GPU_TYPES(CUDA_AS_TYPEDEF)
enum { GPU_CONSTANTS(CUDA_AS_ENUMERATOR) };
struct CUmemPoolProps_st;
struct CUmemAccessDesc_st;
struct CUdevResource_st;
#endif

#endif
