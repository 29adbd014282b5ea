/* abi.h - the little of the CUDA Driver API that the plugin and the command need, so that they
 * build without the toolkit.
 *
 * The declarations are lists, which testsuite/cuda/abi.c holds against the real cuda.h. */
#ifndef PLUGIN_CUDA_ABI_H
#define PLUGIN_CUDA_ABI_H

#include <stddef.h>
#include <stdint.h>

/* X(name, type) */
#define CUDA_TYPES(X)                                       \
	X(CUresult, int)                                    \
	X(CUdevice, int)                                    \
	X(CUdevice_attribute, int)                          \
	X(CUpointer_attribute, int)                         \
	X(CUstreamCaptureMode, int)                         \
	X(CUstreamCaptureStatus, int)                       \
	X(CUdeviceptr, unsigned long long)                  \
	X(CUcontext, struct CUctx_st *)                     \
	X(CUstream, struct CUstream_st *)                   \
	X(CUgreenCtx, struct CUgreenCtx_st *)               \
	X(CUevent, struct CUevent_st *)                     \
	X(CUmemoryPool, struct CUmemPoolHandle_st *)        \
	X(CUmemPool_attribute, int)                         \
	X(CUgraphExec, struct CUgraphExec_st *)             \
	X(CUgraphNode, struct CUgraphNode_st *)             \
	X(CUuserObject, struct CUuserObject_st *)           \
	X(CUgraph, struct CUgraph_st *)                     \
	X(CUdevResourceDesc, struct CUdevResourceDesc_st *) \
	X(CUdevResourceType, int)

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
	X(CU_EVENT_BLOCKING_SYNC, 1)                                             \
	X(CU_CTX_SCHED_BLOCKING_SYNC, 4)                                         \
	X(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 88)                        \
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
	X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                             \
	X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                                \
	X(CU_POINTER_ATTRIBUTE_HOST_POINTER, 4)                                  \
	X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                   \
	X(CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL, 2)                         \
	X(CU_MEMORYTYPE_DEVICE, 2)                                               \
	X(CU_MEMORYTYPE_ARRAY, 3)                                                \
	X(CU_MEMORYTYPE_UNIFIED, 4)                                              \
	X(CU_GRAPH_NODE_TYPE_MEMCPY, 1)                                          \
	X(CU_GRAPH_NODE_TYPE_MEMSET, 2)                                          \
	X(CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1)                                  \
	X(CU_GRAPH_USER_OBJECT_MOVE, 1)                                          \
	X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                                    \
	X(CU_STREAM_NON_BLOCKING, 1)                                             \
	X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                                      \
	X(CU_DEV_RESOURCE_TYPE_SM, 1)                                            \
	X(CU_GREEN_CTX_DEFAULT_STREAM, 1)                                        \
	X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                      \
	X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                                        \
	X(CU_MEM_LOCATION_TYPE_HOST_NUMA, 3)                                     \
	X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                                 \
	X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)

/* X(name, parameters).  The suffixes matter: the bare names resolve too, to
 * legacy functions, and some other _v2 names take more arguments.
 *
 * The plugin needs all of these. */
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

/* It can do without these, which came with CUDA 9.2, 10.0, 10.1, 11.0, 12.0 and 12.4. */
#define CUDA_NEWER_FUNCTIONS(X)                                       \
	X(cuStreamGetCtx, (CUstream, CUcontext *))                    \
	X(cuStreamIsCapturing, (CUstream, CUstreamCaptureStatus *))   \
	X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *)) \
	X(cuDevicePrimaryCtxRelease_v2, (CUdevice))                   \
	X(cuCtxGetId, (CUcontext, unsigned long long *))              \
	X(cuStreamGetGreenCtx, (CUstream, CUgreenCtx *))

/* These came with CUDA 11.3, as did CUDA_CAPTURE_INFO_FUNCTION. */
#define CUDA_USER_OBJECT_FUNCTIONS(X)                                             \
	X(cuUserObjectCreate,                                                     \
	  (CUuserObject *, void *, void (*)(void *), unsigned int, unsigned int)) \
	X(cuUserObjectRelease, (CUuserObject, unsigned int))                      \
	X(cuGraphRetainUserObject, (CUgraph, CUuserObject, unsigned int, unsigned int))

/* The rest are for the command, which plays the part of a program. */
#define CUDA_PROGRAM_FUNCTIONS(X)                                              \
	X(cuDriverGetVersion, (int *))                                         \
	X(cuDevicePrimaryCtxReset_v2, (CUdevice))                              \
	X(cuCtxDestroy_v2, (CUcontext))                                        \
	X(cuCtxSetCurrent, (CUcontext))                                        \
	X(cuStreamCreate, (CUstream *, unsigned int))                          \
	X(cuStreamSynchronize, (CUstream))                                     \
	X(cuStreamQuery, (CUstream))                                           \
	X(cuLaunchHostFunc, (CUstream, void (*)(void *), void *))              \
	X(cuStreamBeginCapture_v2, (CUstream, CUstreamCaptureMode))            \
	X(cuStreamEndCapture, (CUstream, CUgraph *))                           \
	X(cuGraphDestroy, (CUgraph))                                           \
	X(cuPointerGetAttribute, (void *, CUpointer_attribute, CUdeviceptr))   \
	X(cuMemcpyHtoD_v2, (CUdeviceptr, const void *, size_t))                \
	X(cuMemcpyDtoH_v2, (void *, CUdeviceptr, size_t))                      \
	X(cuMemAlloc_v2, (CUdeviceptr *, size_t))                              \
	X(cuMemcpyHtoDAsync_v2, (CUdeviceptr, const void *, size_t, CUstream)) \
	X(cuMemcpyDtoHAsync_v2, (void *, CUdeviceptr, size_t, CUstream))

#define CUDA_WAITING_FUNCTIONS(X)          \
	X(cuCtxSynchronize, (void))        \
	X(cuCtxGetFlags, (unsigned int *)) \
	X(cuEventSynchronize, (CUevent))

/* It came with CUDA 12.5, and is the one way to ask whether a whole context is idle. */
#define CUDA_CONTEXT_EVENT_FUNCTION(X) X(cuCtxRecordEvent, (CUcontext, CUevent))

#define CUDA_GRAPH_FUNCTIONS(X)                                                      \
	X(cuGraphCreate, (CUgraph *, unsigned int))                                  \
	X(cuGraphInstantiateWithFlags, (CUgraphExec *, CUgraph, unsigned long long)) \
	X(cuGraphLaunch, (CUgraphExec, CUstream))                                    \
	X(cuGraphExecDestroy, (CUgraphExec))

#define CUDA_POOL_FUNCTIONS(X)                                                           \
	X(cuMemPoolCreate, (CUmemoryPool *, const struct CUmemPoolProps_st *))           \
	X(cuMemPoolSetAttribute, (CUmemoryPool, CUmemPool_attribute, void *))            \
	X(cuMemPoolSetAccess, (CUmemoryPool, const struct CUmemAccessDesc_st *, size_t)) \
	X(cuMemAllocFromPoolAsync, (CUdeviceptr *, size_t, CUmemoryPool, CUstream))      \
	X(cuMemFreeAsync, (CUdeviceptr, CUstream))

#define CUDA_GREEN_FUNCTIONS(X)                                                             \
	X(cuDeviceGetDevResource, (CUdevice, struct CUdevResource_st *, CUdevResourceType)) \
	X(cuDevResourceGenerateDesc,                                                        \
	  (CUdevResourceDesc *, struct CUdevResource_st *, unsigned int))                   \
	X(cuGreenCtxCreate, (CUgreenCtx *, CUdevResourceDesc, CUdevice, unsigned int))      \
	X(cuCtxFromGreenCtx, (CUcontext *, CUgreenCtx))

/* Drivers export them, but since CUDA 13 only cudaTypedefs.h declares them. */
#define CUDA_CAPTURE_INFO_FUNCTION(X)                                                           \
	X(cuStreamGetCaptureInfo_v2, (CUstream, CUstreamCaptureStatus *, uint64_t *, CUgraph *, \
				      const CUgraphNode **, size_t *))
#define CUDA_VERSIONED_FUNCTIONS(X) \
	CUDA_CAPTURE_INFO_FUNCTION(X) X(cuCtxCreate_v2, (CUcontext *, unsigned int, CUdevice))

#define CUDA_ALL_FUNCTIONS(X)          \
	CUDA_FUNCTIONS(X)              \
	CUDA_NEWER_FUNCTIONS(X)        \
	CUDA_PROGRAM_FUNCTIONS(X)      \
	CUDA_WAITING_FUNCTIONS(X)      \
	CUDA_CONTEXT_EVENT_FUNCTION(X) \
	CUDA_GRAPH_FUNCTIONS(X)        \
	CUDA_USER_OBJECT_FUNCTIONS(X)  \
	CUDA_POOL_FUNCTIONS(X)         \
	CUDA_GREEN_FUNCTIONS(X)        \
	CUDA_VERSIONED_FUNCTIONS(X)

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators. */
#define CUDA_AS_TYPEDEF(name, type) typedef type name;
#define CUDA_AS_ENUMERATOR(name, value) name = value,
#define CUDA_AS_POINTER(name, parameters) CUresult(*name) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

#ifndef CUDA_VERSION /* cuda.h has not declared them */
CUDA_TYPES(CUDA_AS_TYPEDEF)
enum { CUDA_CONSTANTS(CUDA_AS_ENUMERATOR) };
#define CU_STREAM_PER_THREAD ((CUstream)0x2)
struct CUmemPoolProps_st;
struct CUmemAccessDesc_st;
struct CUdevResource_st;
#endif

/* The layouts of CUmemLocation, CUmemPoolProps and CUmemAccessDesc. */
struct cuda_location {
	int type;
	int id;
};

struct cuda_pool_properties {
	int allocation_type;
	int handle_types;
	struct cuda_location location;
	void *must_be_zero[9];
};

struct cuda_access {
	struct cuda_location location;
	int flags;
};

/* CUDA_MEMCPY2D. */
struct cuda_copy_2d {
	struct cuda_end_2d {
		size_t x;
		size_t y;
		int type;
		void *host;
		CUdeviceptr device;
		void *array;
		size_t pitch;
	} source, destination;
	size_t width;
	size_t height;
};

/* CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER. */
struct cuda_copy_3d {
	struct cuda_end_3d {
		size_t x;
		size_t y;
		size_t z;
		size_t level;
		int type;
		void *host;
		CUdeviceptr device;
		void *array;
		CUcontext peer;
		size_t pitch;
		size_t height;
	} source, destination;
	size_t width;
	size_t height;
	size_t depth;
};

/* CUmemcpyAttributes. */
struct cuda_copy_attributes {
	int access_order;
	struct cuda_location hints[2];
	unsigned int flags;
};

/* CUDA_MEMCPY3D_BATCH_OP. */
struct cuda_batch_3d {
	struct cuda_batch_end {
		int type; /* 1 for a pointer, and then the rest is as here */
		CUdeviceptr pointer;
		size_t row_length;
		size_t layer_height;
		struct cuda_location hint;
	} source, destination;
	size_t width;
	size_t height;
	size_t depth;
	int access_order;
	unsigned int flags;
};

/* CUgraphNodeParams. */
struct cuda_node {
	int type;
	int reserved[3];
	union {
		struct {
			int flags[2];
			CUcontext context;
			struct cuda_copy_3d parameters;
		} copy;
		struct cuda_fill { /* CUDA_MEMSET_NODE_PARAMS */
			CUdeviceptr destination;
			size_t pitch;
			unsigned int value;
			unsigned int element_size;
			size_t width;
			size_t height;
			CUcontext context; /* only in here */
		} fill;
		long long room[30];
	};
};

/* Room for a CUdevResource, which only the driver reads. */
struct cuda_resource {
	void *opaque[64];
};

#endif
