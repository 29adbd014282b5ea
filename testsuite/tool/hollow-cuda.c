/* hollow-cuda.c - a CUDA driver with one device, whose few functions do nothing. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define EXPORT __attribute__((visibility("default")))

/* Their arguments are ignored, so one definition serves every signature. */
#define GIVES(result, name)    \
	EXPORT int name(void)  \
	{                      \
		return result; \
	}

EXPORT int cuDeviceGetCount(int *count)
{
	*count = 1;
	return 0;
}

GIVES(0, cuInit)
GIVES(0, cuDeviceGet)
GIVES(0, cuDeviceGetName)
GIVES(0, cuDeviceGetAttribute)
GIVES(0, cuDevicePrimaryCtxRetain)
GIVES(0, cuCtxSetCurrent)
GIVES(0, cuStreamCreate)
GIVES(0, cuStreamSynchronize)
GIVES(0, cuMemAlloc_v2)
GIVES(1, cuMemHostAlloc)
GIVES(0, cuMemcpyHtoDAsync_v2)
GIVES(0, cuMemcpyDtoHAsync_v2)
