/* cuda-kernels.c - what libgomp's plugin looks up and the fake libcuda cannot do: it runs no code.
 */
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
UNSUPPORTED(cuModuleUnload)
UNSUPPORTED(cuOccupancyMaxPotentialBlockSize)
UNSUPPORTED(cuStreamAddCallback)
UNSUPPORTED(cuStreamWaitEvent)
