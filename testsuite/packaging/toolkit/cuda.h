/* cuda.h - stands in for the toolkit's header, so that the CUDA example builds without it. */
#ifndef STAND_IN_CUDA_H
#define STAND_IN_CUDA_H

#include "../../fakes/cuda-api.h"

CUDA_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_NEWER_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_MORE_FUNCTIONS(CUDA_AS_PROTOTYPE)

#define cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2
#define cuMemAlloc cuMemAlloc_v2
#define cuMemFree cuMemFree_v2
#define cuMemcpyDtoH cuMemcpyDtoH_v2
#define cuMemcpyHtoDAsync cuMemcpyHtoDAsync_v2
#define cuStreamDestroy cuStreamDestroy_v2

#endif
