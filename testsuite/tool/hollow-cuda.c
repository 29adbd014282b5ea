/* hollow-cuda.c - a CUDA driver with one device, whose few functions succeed and do nothing. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define EXPORT __attribute__((visibility("default")))

/* Their arguments are ignored, so one definition serves every signature. */
#define SUCCEED(name)         \
	EXPORT int name(void) \
	{                     \
		return 0;     \
	}

EXPORT int cuDeviceGetCount(int *count)
{
	*count = 1;
	return 0;
}

SUCCEED(cuInit)
SUCCEED(cuDeviceGet)
SUCCEED(cuDeviceGetName)
SUCCEED(cuDeviceGetAttribute)
SUCCEED(cuDevicePrimaryCtxRetain)
SUCCEED(cuCtxSetCurrent)
SUCCEED(cuStreamCreate)
SUCCEED(cuStreamSynchronize)
SUCCEED(cuMemAlloc_v2)
SUCCEED(cuMemcpyHtoDAsync_v2)
SUCCEED(cuMemcpyDtoHAsync_v2)
