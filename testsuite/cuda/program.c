/* program.c - play the part of a CUDA program, on the fake driver or a real one. */
#include "program.h"

#include <stdio.h>

struct cuda_api cuda_api;
const struct fake_control *fake;
const struct fake_cuda_control *fake_cuda;

static CUcontext own_context;

/* The fake's thread never ends, and TSan would wait a second for it at every exit. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
	return "atexit_sleep_ms=0";
}

void exempt_from_fake(bool exempt)
{
	if (fake)
		fake->exempt_thread(exempt);
}

void require_success(CUresult result, const char *call)
{
	ck_require(result == CUDA_SUCCESS, "%s gave %d", call, result);
}

bool load_cuda(const char *path, enum method method)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		return false;
#define LOOK_UP(name, parameters) cuda_api.name = dlsym(library, #name);
	CUDA_FUNCTIONS(LOOK_UP)
	CUDA_NEWER_FUNCTIONS(LOOK_UP)
	CUDA_MORE_FUNCTIONS(LOOK_UP)
	CUDA_VERSIONED_FUNCTIONS(LOOK_UP)
	fake = dlsym(library, "fake_control");
	fake_cuda = dlsym(library, "fake_cuda_control");
	setenv("PINALLOC_PLUGINS", "cuda", 1);
	if (method == BY_DRIVER)
		setenv("PINALLOC_METHOD", "driver", 1);
	return true;
}

void load_fake_cuda(enum method method)
{
	ck_assert_msg(load_cuda(TEST_BUILD_DIR FAKE_CUDA_FILE, method), "%s", dlerror());
}

void set_fake_option(const char *name, const char *value)
{
	char variable[64];

	snprintf(variable, sizeof(variable), "FAKE_CUDA_%s", name);
	setenv(variable, value, 1);
}

CUcontext use_primary(CUdevice device)
{
	CUcontext context;

	CU(cuInit(0));
	CU(cuDevicePrimaryCtxRetain(&context, device));
	CU(cuCtxSetCurrent(context));
	return context;
}

CUcontext use_own_context(CUdevice device)
{
	CU(cuInit(0));
	CU(cuCtxCreate_v2(&own_context, 0, device));
	return own_context;
}

void end_current_context(void)
{
	CUdevice device;

	CU(cuCtxGetDevice(&device));
	if (current_context() == own_context)
		CU(cuCtxDestroy_v2(own_context));
	else
		CU(cuDevicePrimaryCtxReset_v2(device));
}

CUstream new_stream(void)
{
	CUstream stream;

	CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	return stream;
}

CUstream new_paused_stream(void)
{
	CUstream stream = new_stream();

	fake_cuda->pause_stream(stream, true);
	return stream;
}

CUdeviceptr new_device_buffer(size_t size)
{
	CUdeviceptr buffer;

	CU(cuMemAlloc_v2(&buffer, size));
	return buffer;
}

CUcontext current_context(void)
{
	CUcontext context;

	CU(cuCtxGetCurrent(&context));
	return context;
}

CUcontext context_that_pinned(const void *address)
{
	CUcontext context;

	CU(cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, (uintptr_t)address));
	return context;
}

CUstreamCaptureMode capture_mode(void)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

	CU(cuThreadExchangeStreamCaptureMode(&mode));
	CUstreamCaptureMode found = mode;

	CU(cuThreadExchangeStreamCaptureMode(&mode));
	return found;
}

void assert_pinned(const void *block, size_t size)
{
	ck_require(pin_state(block) == PIN_STATE_DEVICE, "%p has state %d", block,
		   pin_state(block));
	ck_require(fake->covers(block, size), "no one driver range holds %zu bytes at %p", size,
		   block);
}

char *alloc_pinned(size_t size)
{
	char *block = must_alloc(size, NULL);

	assert_pinned(block, size);
	return block;
}

void *alloc_large(void *unused)
{
	(void)unused;
	return alloc_pinned(LARGE);
}

void assert_all_given_back(void)
{
	pin_trim();
	ck_assert_uint_eq(fake->range_count(), 0);
	ck_assert_uint_eq(current_stats().pinned_bytes, 0);
}

const struct pin_plugin *cuda_descriptor(void)
{
	void *plugin = dlopen(TEST_BUILD_DIR "/plugins/.libs/pinalloc-cuda.so", RTLD_NOW);

	ck_assert_msg(plugin, "%s", dlerror());
	return dlsym(plugin, PIN_PLUGIN_SYMBOL);
}
