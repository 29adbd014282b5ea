/* gpu.h - one CUDA device, for a process that gives up when a call fails. */
#ifndef PIN_TOOL_GPU_H
#define PIN_TOOL_GPU_H

#include "../../../plugins/cuda/abi.h"
#include "tool/workloads/harness.h"

struct gpu {
	/* Null where the driver lacks the function. */
	CUDA_ALL_FUNCTIONS(CUDA_AS_POINTER)
	int ordinal;
	CUdevice device;
	CUstream stream;
};

extern struct gpu gpu;

/* Gives the driver's result. */
#define GPU_TRY(function, ...) \
	(gpu.function ? gpu.function(__VA_ARGS__) : (give_up("the driver has no " #function), 0))

#define GPU_CALL(function, ...) gpu_check(#function, GPU_TRY(function, __VA_ARGS__))

void gpu_check(const char *function, CUresult result);
const char *gpu_error_name(CUresult result);

/* Loads the driver without starting it. */
void gpu_load(void);

/* Loads and starts the driver, and sets gpu.device. */
void gpu_find(int ordinal);

/* Then makes its primary context current, and sets gpu.stream. */
void gpu_activate(void);

#endif
