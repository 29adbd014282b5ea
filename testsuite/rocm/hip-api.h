/* hip-api.h - the real HIP, for a test to call as the program would. */
#ifndef TEST_HIP_API_H
#define TEST_HIP_API_H

#include "runtimes.h"

enum { HIP_TO_DEVICE = 1, HIP_TO_HOST = 2, HIP_NOT_READY = 600 };
enum { HIP_UNKNOWN_MEMORY, HIP_HOST_MEMORY, HIP_DEVICE_MEMORY };

/* The runtime's package has no headers. */
int hipGetDeviceCount(int *count);
int hipGetLastError(void);
int hipGetDevice(int *device);
int hipSetDevice(int device);
int hipDeviceReset(void);
int hipMalloc(char **memory, size_t size);
int hipHostMalloc(char **memory, size_t size, unsigned int flags);
int hipHostRegister(void *memory, size_t size, unsigned int flags);
int hipHostUnregister(void *memory);
int hipHostGetDevicePointer(void **device_address, void *memory, unsigned int flags);
int hipPointerGetAttributes(void *attributes, const void *memory);
int hipMemcpy(void *target, const void *source, size_t size, int kind);
int hipMemcpyAsync(void *target, const void *source, size_t size, int kind, void *stream);
int hipMemcpy2D(void *target, size_t target_pitch, const void *source, size_t source_pitch,
		size_t width, size_t height, int kind);
int hipStreamCreate(void **stream);
int hipStreamSynchronize(void *stream);
int hipStreamBeginCapture(void *stream, int mode);
int hipStreamEndCapture(void *stream, void **graph);
int hipGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags);
int hipGraphLaunch(void *executable, void *stream);
int hipGraphDestroy(void *graph);
int hipGraphExecDestroy(void *executable);
int hipEventCreate(void **event);
int hipEventRecord(void *event, void *stream);
int hipEventQuery(void *event);

#define HIP(function) ((__typeof__(function) *)rocm_function(HIP_SONAME, #function))
#define HIP_MUST(function, ...) ck_assert_int_eq(HIP(function)(__VA_ARGS__), 0)

static inline int hip_memory_type(const void *address)
{
	int attributes[16]; /* the type comes first */

	HIP_MUST(hipPointerGetAttributes, attributes, address);
	return attributes[0];
}

#endif
