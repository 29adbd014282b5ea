/* hip.h - what the files of the HIP plugin share.
 *
 * HIP keeps a table of host memory above ROCr's, and takes whatever is not in it for pageable.
 * This plugin enters the regions there.  The devices and the memory are the HSA plugin's.
 *
 * It declares the little that it needs of HIP 5 to 7, so that it builds without HIP's headers. */
#ifndef PLUGIN_HIP_H
#define PLUGIN_HIP_H

#include "common/common.h"
#include "hsa/abi.h"

#define HIP_PLUGIN_NAME "hip"

enum {
	HIP_SUCCESS = 0,
	HIP_ERROR_INVALID_VALUE = 1,
	HIP_ERROR_OUT_OF_MEMORY = 2,
	HIP_ERROR_STREAM_CAPTURE_IMPLICIT = 906
};

struct hip_pointer_attributes {
	int type;
	uint64_t more[7]; /* HIP fills about half of it */
};

struct hip_stream;
typedef void hip_callback(struct hip_stream *stream, int status, void *arg);

/* X(result, name, parameters) */
#define HIP_FUNCTIONS(X)                                                                 \
	X(int, hipInit, (unsigned int))                                                  \
	X(int, hipRuntimeGetVersion, (int *))                                            \
	X(int, hipGetDeviceCount, (int *))                                               \
	X(const char *, hipGetErrorName, (int))                                          \
	X(int, hipPeekAtLastError, (void))                                               \
	X(int, hipGetLastError, (void))                                                  \
	X(int, hipThreadExchangeStreamCaptureMode, (int *))                              \
	X(int, hipHostRegister, (void *, size_t, unsigned int))                          \
	X(int, hipHostUnregister, (void *))                                              \
	X(int, hipHostGetDevicePointer, (void **, void *, unsigned int))                 \
	X(int, hipPointerGetAttribute, (void *, int, void *))                            \
	X(int, hipPointerGetAttributes, (struct hip_pointer_attributes *, const void *)) \
	X(int, hipStreamIsCapturing, (struct hip_stream *, int *))                       \
	X(int, hipStreamAddCallback, (struct hip_stream *, hip_callback *, void *, unsigned int))

/* HIP 5.2 lacks these. */
#define HIP_GRAPH_FUNCTIONS(X)                                                                  \
	X(int, hipStreamGetCaptureInfo_v2,                                                      \
	  (struct hip_stream *, int *, unsigned long long *, void **, const void **, size_t *)) \
	X(int, hipUserObjectCreate,                                                             \
	  (void **, void *, void (*)(void *), unsigned int, unsigned int))                      \
	X(int, hipGraphRetainUserObject, (void *, void *, unsigned int, unsigned int))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a declarator. */
#define HIP_AS_POINTER(result, name, parameters) result(*name) parameters;

/* Written by start or join only, before any other callback runs. */
extern struct hip_runtime {
	const struct pin_host *host;
	int version;                  /* 603 for 6.3 */
	bool resets_crash_on_aliases; /* see memory.c */
	bool registers;
	HIP_FUNCTIONS(HIP_AS_POINTER)
	HIP_GRAPH_FUNCTIONS(HIP_AS_POINTER)

	/* Of the ROCr beneath it. */
	__typeof__(hsa_system_get_info) *hsa_system_get_info;
	__typeof__(hsa_amd_memory_lock) *hsa_amd_memory_lock;
	__typeof__(hsa_amd_memory_unlock) *hsa_amd_memory_unlock;
	__typeof__(hsa_amd_pointer_info) *hsa_amd_pointer_info;
} hip;

#define HIP_CALL(function, arguments, ...) \
	PLUGIN_CALL(hip.host, HIP_PLUGIN_NAME, hip, function, arguments, __VA_ARGS__)

/* As HIP_CALL, but gives 0, or an errno value through host->fail(). */
#define HIP_TRY(function, arguments, ...) \
	hip_check(#function, HIP_CALL(function, arguments, __VA_ARGS__))

/* runtime.c.  Opening never loads HIP, and gives EAGAIN until the program has. */
int hip_open(const struct pin_host *host, bool is_joining);
int hip_check(const char *function, int status);
int hip_fail(int error, const char *function, int status);
bool hip_is_torn_down(void); /* at exit */
int hip_fail_at_exit(void);

/* Between these two, no call spoils a capture or leaves the program an error to find.  Entering
 * is false once HIP is being torn down at exit, and needs no leaving then. */
struct hip_visit {
	int capture_mode;
	bool is_relaxed;
	bool had_error;
};

bool hip_enter(struct hip_visit *visit);
void hip_leave(struct hip_visit *visit);

/* memory.c */
bool hip_may_register(void); /* if not, it has told the user why */
int hip_register(void *user_data, struct pin_range *range);
int hip_unregister(void *user_data, struct pin_range *range);
uint64_t hip_count_resets(void *user_data);
int hip_is_lost(void *user_data, const struct pin_range *range);
void hip_drop_witness(void *user_data);

/* hold.c */
int hip_hold_begin(void *user_data, uintptr_t work, uintptr_t *token);
int hip_hold_poll(void *user_data, uintptr_t token);
uint32_t hip_hold_flags(void *user_data, uintptr_t token);
void hip_hold_end(void *user_data, uintptr_t token);

#endif
