/* cuda-program.h - the Driver API, as a program that uses the fake libcuda sees it. */
#ifndef TEST_PRELOAD_CUDA_PROGRAM_H
#define TEST_PRELOAD_CUDA_PROGRAM_H

#include "fakes/cuda-api.h"
#include "fakes/cuda-control.h"

CUDA_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_NEWER_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_MORE_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_VERSIONED_FUNCTIONS(CUDA_AS_PROTOTYPE)

#define assert_cuda(call) ck_require((call) == CUDA_SUCCESS, "%s failed", #call)

#endif
