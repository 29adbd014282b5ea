/* gpu.c - load the CUDA driver and open one device. */
#include "tool/bench/gpu.h"

#include <dlfcn.h>

struct gpu gpu;

const char *gpu_error_name(CUresult result)
{
	const char *name = NULL;

	if (gpu.cuGetErrorName)
		gpu.cuGetErrorName(result, &name);
	return name ? name : "error";
}

void gpu_check(const char *function, CUresult result)
{
	if (result != CUDA_SUCCESS)
		give_up("%s failed: %s (%d)", function, gpu_error_name(result), result);
}

#define LOOK_UP(name, parameters) gpu.name = dlsym(driver, #name);

void gpu_load(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);

	if (!driver)
		give_up("no CUDA driver: %s", dlerror());
	CUDA_ALL_FUNCTIONS(LOOK_UP)
}

void gpu_find(int ordinal)
{
	int count = 0;

	gpu_load();
	GPU_CALL(cuInit, 0);
	GPU_CALL(cuDeviceGetCount, &count);
	if (ordinal >= count)
		give_up("there is no CUDA device %d; the driver has %d", ordinal, count);
	GPU_CALL(cuDeviceGet, &gpu.device, ordinal);
	gpu.ordinal = ordinal;
}

void gpu_activate(void)
{
	CUcontext context;

	GPU_CALL(cuDevicePrimaryCtxRetain, &context, gpu.device);
	GPU_CALL(cuCtxSetCurrent, context);
	GPU_CALL(cuStreamCreate, &gpu.stream, 0);
}
