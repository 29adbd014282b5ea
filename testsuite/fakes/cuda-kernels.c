/* cuda-kernels.c - what the OpenMP runtimes' plugins look up.  The fake libcuda runs no code. */
#include "cuda-fake.h"

#define UNSUPPORTED(name)                                                  \
	FAKE_EXPORT CUresult name(void);                                   \
	CUresult name(void)                                                \
	{                                                                  \
		return CUDA_CALL(NEEDS_NOTHING, CUDA_ERROR_NOT_SUPPORTED); \
	}

UNSUPPORTED(cuDeviceTotalMem_v2)
UNSUPPORTED(cuEventElapsedTime)
UNSUPPORTED(cuFuncGetAttribute)
UNSUPPORTED(cuLaunchKernel)
UNSUPPORTED(cuLinkAddData)
UNSUPPORTED(cuLinkAddData_v2)
UNSUPPORTED(cuLinkComplete)
UNSUPPORTED(cuLinkCreate)
UNSUPPORTED(cuLinkCreate_v2)
UNSUPPORTED(cuLinkDestroy)
UNSUPPORTED(cuMemGetInfo_v2)
UNSUPPORTED(cuModuleGetFunction)
UNSUPPORTED(cuModuleGetGlobal_v2)
UNSUPPORTED(cuModuleLoad)
UNSUPPORTED(cuModuleLoadData)
UNSUPPORTED(cuOccupancyMaxPotentialBlockSize)
UNSUPPORTED(cuStreamAddCallback)
UNSUPPORTED(cuCtxEnablePeerAccess)
UNSUPPORTED(cuDeviceTotalMem)
UNSUPPORTED(cuMemAddressFree)
UNSUPPORTED(cuMemAddressReserve)
UNSUPPORTED(cuMemAllocAsync)
UNSUPPORTED(cuMemAllocManaged)
UNSUPPORTED(cuMemCreate)
UNSUPPORTED(cuMemGetAllocationGranularity)
UNSUPPORTED(cuMemGetInfo)
UNSUPPORTED(cuMemMap)
UNSUPPORTED(cuMemRelease)
UNSUPPORTED(cuMemSetAccess)
UNSUPPORTED(cuMemUnmap)

/* A module has nothing in it. */
DEFINE(cuModuleLoadDataEx, (const void **module, const void *image), NEEDS_CONTEXT,
       GIVE(module, image))
DEFINE(cuModuleUnload, (const void *module), NEEDS_CONTEXT, module ? 0 : CUDA_ERROR_INVALID_HANDLE)

DEFINE(cuCtxGetLimit, (size_t * value, int limit), NEEDS_CONTEXT,
       GIVE(value, (size_t)1024 << limit))
DEFINE(cuCtxSetLimit, (void), NEEDS_CONTEXT, CUDA_SUCCESS)
DEFINE(cuDeviceCanAccessPeer, (int *can, CUdevice device), NEEDS_NOTHING,
       check_device(device) ?: GIVE(can, 0))
DEFINE(cuDevicePrimaryCtxSetFlags_v2, (CUdevice device), NEEDS_NOTHING, check_device(device))

/* LLVM calls the first version, which has the same parameter. */
CUDA_AS_PROTOTYPE(cuEventDestroy, (CUevent))
CUresult cuEventDestroy(CUevent event)
{
	return cuEventDestroy_v2(event);
}

/* The call itself waits, which orders at least as much as the real one does. */
DEFINE(cuStreamWaitEvent, (CUstream stream, CUevent event), NEEDS_CONTEXT,
       resolve_stream(&stream) ?: queue_wait(event->ticket))
