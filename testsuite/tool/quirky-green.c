/* quirky-green.c - the quirky driver's green contexts, which are ordinary ones of the fake's. */
#include "quirky-cuda.h"

#include "../fakes/cuda-api.h"

CUDA_GREEN_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_VERSIONED_FUNCTIONS(CUDA_AS_PROTOTYPE)

bool has_green_context;

CUresult cuDeviceGetDevResource(CUdevice device, struct CUdevResource_st *resource,
				CUdevResourceType type)
{
	(void)device;
	return resource && type == CU_DEV_RESOURCE_TYPE_SM ? CUDA_SUCCESS
							   : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *description,
				   struct CUdevResource_st *resources, unsigned int count)
{
	*description = (CUdevResourceDesc)resources;
	return count == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGreenCtxCreate(CUgreenCtx *green, CUdevResourceDesc description, CUdevice device,
			  unsigned int flags)
{
	__typeof__(cuCtxCreate_v2) *create = enter_fake("cuCtxCreate_v2");
	CUcontext context = NULL;

	if (!description || flags != CU_GREEN_CTX_DEFAULT_STREAM)
		return CUDA_ERROR_INVALID_VALUE;
	CUresult result = create(&context, 0, device);

	*green = (CUgreenCtx)context;
	return result;
}

CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green)
{
	has_green_context = true;
	*context = (CUcontext)green;
	return CUDA_SUCCESS;
}
