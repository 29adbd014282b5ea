/* program.h - play the part of a CUDA program, on the fake driver or a real one. */
#ifndef TEST_CUDA_PROGRAM_H
#define TEST_CUDA_PROGRAM_H

#include "fakes/cuda-api.h"
#include "fakes/cuda-control.h"
#include "support/helpers.h"

#include <pinalloc-plugin.h>

/* The index of a loop test that runs with both methods. */
enum method { BY_REGISTER, BY_DRIVER, METHODS };

/* Too large to share a region with what a test allocated first. */
#define LARGE (9 * MIB)

extern struct cuda_api {
	CUDA_FUNCTIONS(CUDA_AS_POINTER)
	CUDA_NEWER_FUNCTIONS(CUDA_AS_POINTER)
	CUDA_MORE_FUNCTIONS(CUDA_AS_POINTER)
	CUDA_VERSIONED_FUNCTIONS(CUDA_AS_POINTER)
} cuda_api;

/* NULL on a real driver. */
extern const struct fake_control *fake;
extern const struct fake_cuda_control *fake_cuda;

/* The test's own driver call, which the fake neither counts nor fails. */
#define TRY_CU(call)                                 \
	({                                           \
		exempt_from_fake(true);              \
		CUresult own_result = cuda_api.call; \
		exempt_from_fake(false);             \
		own_result;                          \
	})
#define CU(call) require_success(TRY_CU(call), #call)

void exempt_from_fake(bool exempt);
void require_success(CUresult result, const char *call);

/* Loads a driver without starting it, and tells pinalloc to use it with the method. */
bool load_cuda(const char *path, enum method method);
void load_fake_cuda(enum method method);
void set_fake_option(const char *name, const char *value); /* before the driver starts */

const struct pin_plugin *cuda_descriptor(void);

/* Each starts the driver, and makes a context current. */
CUcontext use_primary(CUdevice device);
CUcontext use_own_context(CUdevice device);

void end_current_context(void); /* resets a primary one, destroys any other */

CUstream new_stream(void);
CUstream new_paused_stream(void);
CUdeviceptr new_device_buffer(size_t size);
CUcontext current_context(void);
CUcontext context_that_pinned(const void *address);
CUstreamCaptureMode capture_mode(void);

/* Both pinalloc and the fake must say that one driver range holds it all. */
void assert_pinned(const void *block, size_t size);
char *alloc_pinned(size_t size);
void *alloc_large(void *unused); /* as a thread's body */

/* Trims, and then the fake must have no range left. */
void assert_all_given_back(void);

#endif
