/* driver.h - the loaded driver: its functions, its devices and its errors. */
#ifndef PLUGIN_CUDA_DRIVER_H
#define PLUGIN_CUDA_DRIVER_H

#include "abi.h"
#include "common/common.h"

#define CUDA_PLUGIN_NAME "cuda"

/* Written by start or join only, before any other callback runs. */
extern struct cuda_driver {
	const struct pin_host *host;
	int device_count;
	bool shares_host_address; /* registered memory has one address everywhere */
	CUDA_FUNCTIONS(CUDA_AS_POINTER)
	CUDA_NEWER_FUNCTIONS(CUDA_AS_POINTER)
	CUDA_USER_OBJECT_FUNCTIONS(CUDA_AS_POINTER)
	CUDA_CAPTURE_INFO_FUNCTION(CUDA_AS_POINTER)
	void *cuLogsCurrent; /* never called: it tells that the driver keeps a log of errors */
} cuda;

/* The outcome of a step, and the call that decided it. */
struct cuda_status {
	CUresult code;
	const char *function;
};

#define CUDA_OK ((struct cuda_status){ CUDA_SUCCESS, NULL })
#define CUDA_NO_MEMORY ((struct cuda_status){ CUDA_ERROR_OUT_OF_MEMORY, "calloc" })

#define CALL(function, arguments, ...)                                                            \
	((struct cuda_status){                                                                    \
		PLUGIN_CALL(cuda.host, CUDA_PLUGIN_NAME, cuda, function, arguments, __VA_ARGS__), \
		#function })

/* For a step that undoes another, since nobody could repeat it later. */
#define INSIST(step)                                                                 \
	({                                                                           \
		struct cuda_status insisted;                                         \
		int tries_left = 4;                                                  \
		do                                                                   \
			insisted = (step);                                           \
		while (insisted.code && insisted.code != CUDA_ERROR_DEINITIALIZED && \
		       --tries_left);                                                \
		insisted;                                                            \
	})

/* These give 0 or an errno value, as the callbacks do. */
int cuda_load(const struct pin_host *host, bool is_joining);
int cuda_init(void); /* in init.c */
int cuda_survey_devices(struct pin_offer *offer);
int cuda_describe_device(void *user_data, int ordinal, struct pin_plugin_device *description);

struct cuda_status cuda_count_devices(void); /* sets cuda.device_count */
struct cuda_status cuda_exchange_capture_mode(CUstreamCaptureMode *mode);
struct cuda_status cuda_get_device(int ordinal, CUdevice *device);
struct cuda_status cuda_get_attribute(CUdevice device, CUdevice_attribute attribute, int *value);

/* What the driver knows about a host address.  All zero if nothing. */
struct cuda_buffer {
	unsigned long long id; /* never reused, but a registration may have none */
	CUdeviceptr start;
	bool is_pinned;
};

static inline bool cuda_is_same_buffer(const struct cuda_buffer *one,
				       const struct cuda_buffer *other)
{
	return one->is_pinned && other->is_pinned && one->id == other->id &&
	       one->start == other->start;
}

/* Needs no context. */
struct cuda_status cuda_find_buffer(const void *address, struct cuda_buffer *buffer);

/* Puts the status into words for the host, and returns `error`. */
int cuda_fail(int error, struct cuda_status status);

#endif
