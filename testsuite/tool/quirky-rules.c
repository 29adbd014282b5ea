/* quirky-rules.c - the ways in which the quirky driver departs from the fake.
 *
 * Most are faults that a check has to find.  These are lawful, and only change an observation:
 * busy, packed, synchronous, per-thread and always-relaxed. */
#include "quirky-cuda.h"

#include "../fakes/cuda-api.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

CUDA_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_NEWER_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_MORE_FUNCTIONS(CUDA_AS_PROTOTYPE)

#define FAKE(name, ...) ((__typeof__(name) *)enter_fake(#name))(__VA_ARGS__)

static bool has_forked;
static bool has_unregistered;
static void *last_registered;
static size_t last_size;

static bool has(const char *quirk)
{
	return strcmp(getenv("QUIRK") ?: "", quirk) == 0;
}

static bool is_pinned(const void *address)
{
	unsigned int type;

	return !FAKE(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
		     (uintptr_t)address);
}

static void wipe_last_registered(void)
{
	if (last_registered)
		madvise(last_registered, last_size, MADV_DONTNEED);
}

static void note_fork(void)
{
	has_forked = true;
}

static void *idle(void *unused)
{
	for (;;)
		pause();
	return unused;
}

CUresult cuInit(unsigned int flags)
{
	static bool has_started;
	static void *volatile table;
	pthread_t thread;

	if (!has_started) {
		usleep(1000 * (useconds_t)atoi(getenv("QUIRKY_START_MS") ?: "0"));
		pthread_atfork(NULL, note_fork,
			       has("wipes-in-child") ? wipe_last_registered : NULL);
		if (getenv("QUIRKY_NAME"))
			dprintf(STDOUT_FILENO, "%s\n", getenv("QUIRKY_NAME"));
		if (has("busy") && pthread_create(&thread, NULL, idle, NULL) == 0)
			table = malloc(1 << 20);
	}
	(void)table;
	has_started = true;
	if (strcmp(getenv("CUDA_VISIBLE_DEVICES") ?: "", "-1") == 0)
		return CUDA_ERROR_NO_DEVICE;
	return FAKE(cuInit, flags);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
	if (!getenv("QUIRKY_NAME"))
		return FAKE(cuDeviceGetName, name, size, device);
	snprintf(name, (size_t)size, "%s", getenv("QUIRKY_NAME"));
	return CUDA_SUCCESS;
}

/* Private, fresh pages, back to back, that are never used again. */
static void *carve(size_t size)
{
	static char *next;
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	if (!next)
		next = mmap(NULL, 1 << 28, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (size >= page)
		next += -(uintptr_t)next % page;
	next += size;
	return next - size;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned int flags)
{
	if (has("synchronous"))
		FAKE(cuCtxSynchronize);
	if (has("green-refuses") && has_green_context)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!has("pageable") && !has("packed"))
		return FAKE(cuMemHostAlloc, address, size, flags);
	*address = carve(size);
	return has("packed") ? FAKE(cuMemHostRegister_v2, *address, size, flags) : CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address)
{
	if (has("pageable") || has("packed"))
		return has("packed") ? FAKE(cuMemHostUnregister, address) : CUDA_SUCCESS;
	if (has("synchronous"))
		FAKE(cuCtxSynchronize);
	return FAKE(cuMemFreeHost, address);
}

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned int flags)
{
	if (has("synchronous"))
		FAKE(cuCtxSynchronize);
	if (has("green-refuses") && has_green_context)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (has("ignores-registration"))
		return CUDA_SUCCESS;
	if (has("registers-half") || has("registers-in-two"))
		size /= 2;
	if (has("registers-in-two"))
		FAKE(cuMemHostRegister_v2, (char *)address + size, size, flags);
	if (has("hides-from-child"))
		madvise(address, size, MADV_DONTFORK);
	last_registered = address;
	last_size = size;
	return FAKE(cuMemHostRegister_v2, address, size, flags);
}

CUresult cuMemHostUnregister(void *address)
{
	has_unregistered = true;
	if (address == last_registered)
		last_registered = NULL;
	if (has("synchronous"))
		FAKE(cuCtxSynchronize);
	return FAKE(cuMemHostUnregister, address);
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer)
{
	if (!has("never-forgets") || !has_unregistered)
		return FAKE(cuPointerGetAttribute, value, attribute, pointer);
	*(unsigned int *)value = CU_MEMORYTYPE_HOST;
	return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *result, void *address, unsigned int flags)
{
	CUresult error = FAKE(cuMemHostGetDevicePointer_v2, result, address, flags);

	*result += has("other-address");
	return error;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
	CUdevice device = 0;

	FAKE(cuCtxGetDevice, &device);
	if (is_pinned(from) && (has("short-to-device") || (has("stale-after-fork") && has_forked) ||
				(has("one-device-only") && device != 0)))
		size--;
	return FAKE(cuMemcpyHtoDAsync_v2, to, from, size, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
	size -= has("short-from-device") && is_pinned(to);
	return FAKE(cuMemcpyDtoHAsync_v2, to, from, size, stream);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
	if (has("returns-before-copy"))
		return FAKE(cuMemcpyDtoHAsync_v2, to, from, size, NULL);
	return FAKE(cuMemcpyDtoH_v2, to, from, size);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	if (has("record-waits"))
		FAKE(cuStreamSynchronize, stream);
	if (has("per-thread") && !stream)
		stream = CU_STREAM_PER_THREAD;
	return FAKE(cuEventRecord, event, stream);
}

CUresult cuEventQuery(CUevent event)
{
	return has("event-done-early") ? CUDA_SUCCESS : FAKE(cuEventQuery, event);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
	return has("hides-capture") ? CUDA_SUCCESS : FAKE(cuStreamIsCapturing, stream, status);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	return has("never-relaxes") ? CUDA_SUCCESS : FAKE(cuThreadExchangeStreamCaptureMode, mode);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
	return FAKE(cuStreamBeginCapture_v2, stream,
		    has("always-relaxed") ? CU_STREAM_CAPTURE_MODE_RELAXED : mode);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
	if (has("reset-wipes"))
		wipe_last_registered();
	return FAKE(cuDevicePrimaryCtxReset_v2, device);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
	if (has("destroy-wipes"))
		wipe_last_registered();
	return FAKE(cuCtxDestroy_v2, context);
}
