/* driver-cuda.c - the CUDA driver, as the checks use it. */
#include "tool/bench/gpu.h"
#include "tool/selftest/driver.h"
#include "tool/selftest/observe.h"

#include <stdio.h>

CUdeviceptr device_buffer;

static CUcontext context; /* the one that ought to be current */
static CUstream capturing;

/* The stream does not block, so work on the legacy stream does not wait for a stall. */
static void furnish(CUcontext chosen)
{
	context = chosen;
	GPU_CALL(cuCtxSetCurrent, context);
	GPU_CALL(cuStreamCreate, &gpu.stream, CU_STREAM_NON_BLOCKING);
	GPU_CALL(cuMemAlloc_v2, &device_buffer, LARGEST_COPY);
}

/* Passes over devices that are full or whose compute mode refuses. */
static CUresult open_first_device(int except)
{
	CUresult result = CUDA_ERROR_NO_DEVICE;
	CUcontext primary;
	CUdevice device;
	int count = 0;

	GPU_CALL(cuDeviceGetCount, &count);
	for (int ordinal = 0; ordinal < count && result != CUDA_SUCCESS; ordinal++) {
		if (ordinal == except)
			continue;
		GPU_CALL(cuDeviceGet, &device, ordinal);
		result = GPU_TRY(cuDevicePrimaryCtxRetain, &primary, device);
		if (result == CUDA_SUCCESS) {
			gpu.ordinal = ordinal;
			gpu.device = device;
			furnish(primary);
		}
	}
	return result;
}

void open_cuda(void)
{
	if (context)
		return;
	gpu_find(0);
	gpu_check("cuDevicePrimaryCtxRetain", open_first_device(-1));
}

static void describe(char *text, size_t size)
{
	char name[100] = "";
	int version = 0;

	GPU_CALL(cuDeviceGetName, name, sizeof(name) - 1, gpu.device);
	GPU_CALL(cuDriverGetVersion, &version);
	snprintf(text, size, "%s (device %d, CUDA %d.%d)", name, gpu.ordinal, version / 1000,
		 version % 1000 / 10);
}

static bool is_host_memory(const char *address)
{
	unsigned int type = 0;
	CUresult result = GPU_TRY(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
				  (uintptr_t)address);

	if (result == CUDA_ERROR_INVALID_VALUE)
		return false;
	gpu_check("cuPointerGetAttribute", result);
	return type == CU_MEMORYTYPE_HOST;
}

/* In this form, a value that the driver lacks is 0 and not an error. */
unsigned long long pointer_attribute(const void *address, CUpointer_attribute attribute)
{
	unsigned long long value = 0;

	GPU_CALL(cuPointerGetAttributes, 1, &attribute, &(void *){ &value }, (uintptr_t)address);
	return value;
}

/* A buffer id is promised only for allocations. */
static unsigned long long range_identity(const char *address)
{
	unsigned long long id = pointer_attribute(address, CU_POINTER_ATTRIBUTE_BUFFER_ID);
	pin_info_t block = { .struct_size = sizeof(block) };

	if (!id && pin_query(address, &block) == 0 && block.method == PIN_METHOD_DRIVER)
		give_up("the driver gives its allocation at %p no buffer id", (void *)address);
	return id ?: pointer_attribute(address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
}

enum pinning ask_cuda(const void *address, size_t size)
{
	const char *last = (const char *)address + size - 1;
	bool has_first = is_host_memory(address);

	if (has_first != is_host_memory(last))
		return PARTLY_PINNED;
	if (!has_first)
		return NOT_PINNED;
	return range_identity(address) == range_identity(last) ? PINNED : PARTLY_PINNED;
}

static void *device_pointer(void *address)
{
	CUdeviceptr pointer = 0;

	GPU_CALL(cuMemHostGetDevicePointer_v2, &pointer, address, 0);
	return (void *)(uintptr_t)pointer;
}

static void pin(void *address, size_t size)
{
	GPU_CALL(cuMemHostRegister_v2, address, size, 0);
}

static void unpin(void *address, size_t size)
{
	(void)size;
	GPU_CALL(cuMemHostUnregister, address);
}

static void send(void *host, size_t size)
{
	GPU_CALL(cuMemcpyHtoDAsync_v2, device_buffer, host, size, gpu.stream);
}

static void fetch(void *host, size_t size)
{
	GPU_CALL(cuMemcpyDtoHAsync_v2, host, device_buffer, size, gpu.stream);
}

static void finish(void)
{
	GPU_CALL(cuStreamSynchronize, gpu.stream);
}

static void fetch_now(void *host, size_t size)
{
	GPU_CALL(cuMemcpyDtoH_v2, host, device_buffer, size);
}

static bool switch_device(bool away)
{
	return open_first_device(away ? gpu.ordinal : -1) == CUDA_SUCCESS;
}

static void stall(void)
{
	close_gate(seconds_left() / 2);
	GPU_CALL(cuLaunchHostFunc, gpu.stream, wait_at_gate, NULL);
}

static bool is_idle(void)
{
	CUresult result = GPU_TRY(cuStreamQuery, gpu.stream);

	if (result != CUDA_ERROR_NOT_READY)
		gpu_check("cuStreamQuery", result);
	return result == CUDA_SUCCESS;
}

static int hold(const void *block)
{
	return pin_hold_device(block, "cuda", (uintptr_t)(capturing ?: gpu.stream));
}

static void begin_capture(void)
{
	GPU_CALL(cuStreamCreate, &capturing, CU_STREAM_NON_BLOCKING);
	GPU_CALL(cuStreamBeginCapture_v2, capturing, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static void end_capture(void)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
	CUcontext current;
	CUgraph graph;

	GPU_CALL(cuStreamEndCapture, capturing, &graph);
	GPU_CALL(cuGraphDestroy, graph);
	capturing = NULL;
	GPU_CALL(cuThreadExchangeStreamCaptureMode, &mode);
	GPU_CALL(cuCtxGetCurrent, &current);
	if (mode != CU_STREAM_CAPTURE_MODE_GLOBAL || current != context)
		give_up("the thread's capture mode or context was not left as found");
}

void reopen_cuda(void)
{
	CUcontext primary;

	GPU_CALL(cuDevicePrimaryCtxRetain, &primary, gpu.device);
	furnish(primary);
}

static void reset(void)
{
	GPU_CALL(cuDevicePrimaryCtxReset_v2, gpu.device);
	reopen_cuda();
}

static void create_context(void)
{
	CUcontext created;
	int mode = CU_COMPUTEMODE_DEFAULT;
	CUresult result = GPU_TRY(cuCtxCreate_v2, &created, 0, gpu.device);

	GPU_CALL(cuDeviceGetAttribute, &mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, gpu.device);
	if (result != CUDA_SUCCESS && mode != CU_COMPUTEMODE_DEFAULT)
		skip("the device's compute mode allows no second context");
	gpu_check("cuCtxCreate_v2", result);
	furnish(created);
}

static void destroy_context(void)
{
	GPU_CALL(cuCtxDestroy_v2, context);
	reopen_cuda();
}

CUcontext new_green_context(void)
{
	struct cuda_resource processors = { 0 };
	CUdevResourceDesc description;
	CUgreenCtx green;
	CUcontext converted;

	if (!gpu.cuGreenCtxCreate)
		skip("the driver has no green contexts");

	CUresult result = GPU_TRY(cuDeviceGetDevResource, gpu.device, (void *)&processors,
				  CU_DEV_RESOURCE_TYPE_SM)
		?: GPU_TRY(cuDevResourceGenerateDesc, &description, (void *)&processors, 1)
		?: GPU_TRY(cuGreenCtxCreate, &green, description, gpu.device,
			   CU_GREEN_CTX_DEFAULT_STREAM);

	/* Not every device or mode has them, and that is no fault of pinning. */
	if (result != CUDA_SUCCESS)
		skip("no green context can be made: %s (%d)", gpu_error_name(result), result);
	GPU_CALL(cuCtxFromGreenCtx, &converted, green);
	return converted;
}

static void enter_green_context(void)
{
	furnish(new_green_context());
}

const struct driver cuda_driver = {
	.name = "cuda",
	.open = open_cuda,
	.describe = describe,
	.ask = ask_cuda,
	.device_pointer = device_pointer,
	.pin = pin,
	.unpin = unpin,
	.send = send,
	.fetch = fetch,
	.finish = finish,
	.fetch_now = fetch_now,
	.switch_device = switch_device,
	.stall = stall,
	.resume = open_gate,
	.is_idle = is_idle,
	.hold = hold,
	.begin_capture = begin_capture,
	.end_capture = end_capture,
	.reset = reset,
	.create_context = create_context,
	.destroy_context = destroy_context,
	.enter_green_context = enter_green_context,
	.reset_destroys_allocations = true,
};
