/* cudart.c - a stand-in for the part of CUDA's runtime that PyTorch uses, over the fake driver.
 *
 * NVIDIA's runtime refuses a fake driver, so this one is preloaded in front of it.  Each function
 * is one call of the driver, and the two have the same numbers for errors.  No kernel runs. */
#include "cuda-api.h"

#include <stdbool.h>

CUDA_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_NEWER_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_MORE_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_CAPTURE_INFO_FUNCTION(CUDA_AS_PROTOTYPE)
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream);
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count);
CUresult cuStreamWaitEvent(CUstream stream, CUevent event);

enum { MOST_DEVICES = 16, CUDA_12_9 = 12090 };

static __thread int chosen_device;
static __thread bool is_bound; /* the chosen device's primary context is current */
static __thread CUresult last_error;

/* Threads that race may each take a reference, which is never given back anyway. */
static CUresult bind_context(void)
{
	static _Atomic CUcontext primaries[MOST_DEVICES];
	CUcontext context = primaries[chosen_device];
	CUresult result =
		context ? CUDA_SUCCESS : cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, chosen_device);

	primaries[chosen_device] = context;
	is_bound = !result && !(result = cuCtxSetCurrent(context));
	return result;
}

static CUresult noted(CUresult result)
{
	last_error = result ?: last_error;
	return result;
}

#define PLAIN(name, parameters, work)       \
	CUDA_AS_PROTOTYPE(name, parameters) \
	CUresult name parameters            \
	{                                   \
		return noted(work);         \
	}
#define BOUND(name, parameters, work) \
	PLAIN(name, parameters, (is_bound ? CUDA_SUCCESS : bind_context()) ?: (work))
#define GIVE(destination, value) (*(destination) = (value), CUDA_SUCCESS)

/* The start of cudaDeviceProp in CUDA 12. */
struct properties {
	char name[256];
	char identity[32];
	size_t memory;
	char limits[64];
	int major;
	int minor;
	char rest[664];
};

struct pointer_attributes {
	unsigned int type; /* 0 for pageable memory, and else as the driver's */
	int device;
	void *device_pointer;
	void *host_pointer;
};

static CUresult describe_pointer(struct pointer_attributes *result, void *pointer)
{
	CUpointer_attribute asked[] = { CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL };
	void *answers[] = { &result->type, &result->device };

	result->device_pointer = result->host_pointer = pointer;
	return cuPointerGetAttributes(2, asked, answers, (uintptr_t)pointer);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
/* clang-format off */
PLAIN(cudaGetDeviceCount, (int *count), cuInit(0) ?: cuDeviceGetCount(count))
PLAIN(cudaGetDevice, (int *device), GIVE(device, chosen_device))
PLAIN(cudaSetDevice, (int device), (chosen_device = device, bind_context()))
PLAIN(cudaDriverGetVersion, (int *version), GIVE(version, CUDA_12_9))
PLAIN(cudaRuntimeGetVersion, (int *version), GIVE(version, CUDA_12_9))
PLAIN(cudaPeekAtLastError, (void), last_error)
PLAIN(cudaGetDeviceProperties_v2, (struct properties *all, int device), GIVE(all, ((struct properties){ "Fake GPU", .memory = (size_t)80 << 30, .major = 8 })))
PLAIN(cudaDeviceGetAttribute, (int *value, int which, int device), cuDeviceGetAttribute(value, which, device))
PLAIN(cudaDeviceGetStreamPriorityRange, (int *least, int *greatest), GIVE(least, 0) ?: GIVE(greatest, -3))
PLAIN(cudaDeviceCanAccessPeer, (int *can), GIVE(can, 0))
PLAIN(cudaPointerGetAttributes, (struct pointer_attributes *result, void *pointer), describe_pointer(result, pointer))
PLAIN(cudaThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode), cuThreadExchangeStreamCaptureMode(mode))

BOUND(cudaMalloc, (CUdeviceptr *address, size_t size), cuMemAlloc_v2(address, size))
BOUND(cudaFree, (CUdeviceptr address), cuMemFree_v2(address))
BOUND(cudaHostAlloc, (void **address, size_t size, unsigned int flags), cuMemHostAlloc(address, size, flags))
BOUND(cudaFreeHost, (void *address), cuMemFreeHost(address))
BOUND(cudaHostRegister, (void *address, size_t size, unsigned int flags), cuMemHostRegister_v2(address, size, flags))
BOUND(cudaHostUnregister, (void *address), cuMemHostUnregister(address))
BOUND(cudaMemcpy, (CUdeviceptr to, CUdeviceptr from, size_t size), cuMemcpy(to, from, size))
BOUND(cudaMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t size, int kind, CUstream stream), cuMemcpyAsync(to, from, size, stream))

BOUND(cudaDeviceSynchronize, (void), cuCtxSynchronize())
BOUND(cudaStreamCreateWithPriority, (CUstream *stream, unsigned int flags), cuStreamCreate(stream, flags))
BOUND(cudaStreamQuery, (CUstream stream), cuStreamQuery(stream))
BOUND(cudaStreamSynchronize, (CUstream stream), cuStreamSynchronize(stream))
BOUND(cudaStreamWaitEvent, (CUstream stream, CUevent event), cuStreamWaitEvent(stream, event))
BOUND(cudaEventCreateWithFlags, (CUevent *event, unsigned int flags), cuEventCreate(event, flags))
BOUND(cudaEventRecord, (CUevent event, CUstream stream), cuEventRecord(event, stream))
BOUND(cudaEventRecordWithFlags, (CUevent event, CUstream stream), cuEventRecord(event, stream))
BOUND(cudaEventQuery, (CUevent event), cuEventQuery(event))
BOUND(cudaEventSynchronize, (CUevent event), cuEventSynchronize(event))
BOUND(cudaEventDestroy, (CUevent event), cuEventDestroy_v2(event))

BOUND(cudaStreamBeginCapture, (CUstream stream, CUstreamCaptureMode mode), cuStreamBeginCapture_v2(stream, mode))
BOUND(cudaStreamEndCapture, (CUstream stream, CUgraph *graph), cuStreamEndCapture(stream, graph))
BOUND(cudaStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status), cuStreamIsCapturing(stream, status))
BOUND(cudaStreamGetCaptureInfo_v2, (CUstream stream, CUstreamCaptureStatus *status, uint64_t *id, CUgraph *graph), cuStreamGetCaptureInfo_v2(stream, status, id, graph, NULL, NULL))
BOUND(cudaGraphGetNodes, (CUgraph graph, void *nodes, size_t *count), cuGraphGetNodes(graph, nodes, count))
BOUND(cudaGraphInstantiateWithFlags, (CUgraphExec *executable, CUgraph graph), cuGraphInstantiateWithFlags(executable, graph, 0))
BOUND(cudaGraphLaunch, (CUgraphExec executable, CUstream stream), cuGraphLaunch(executable, stream))
BOUND(cudaGraphExecDestroy, (CUgraphExec executable), cuGraphExecDestroy(executable))
BOUND(cudaGraphDestroy, (CUgraph graph), cuGraphDestroy(graph))

/* A graph's launch sets up the random numbers with kernels, which no test looks at. */
BOUND(cudaLaunchKernel, (void), CUDA_SUCCESS)
/* clang-format on */
/* NOLINTEND(misc-unused-parameters) */

CUDA_AS_PROTOTYPE(cudaGetLastError, (void))
CUresult cudaGetLastError(void)
{
	CUresult result = last_error;

	last_error = CUDA_SUCCESS;
	return result;
}
