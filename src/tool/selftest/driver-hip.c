/* driver-hip.c - AMD's HIP runtime, as the checks use it.  It is declared here, so that the
 * command builds without it; these calls and numbers are the same from HIP 5 on. */
#include "tool/selftest/driver.h"

#include <dlfcn.h>
#include <stdio.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, NOT_READY = 600 };
enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, NON_BLOCKING = 1, CAPTURE_GLOBAL = 0 };

/* X(name, parameters).  Streams and graphs are pointers. */
#define HIP_FUNCTIONS(X)                                                                       \
	X(hipRuntimeGetVersion, (int *))                                                       \
	X(hipGetDeviceCount, (int *))                                                          \
	X(hipDeviceGetName, (char *, int, int))                                                \
	X(hipSetDevice, (int))                                                                 \
	X(hipDeviceReset, (void))                                                              \
	X(hipMalloc, (void **, size_t))                                                        \
	X(hipHostMalloc, (void **, size_t, unsigned int))                                      \
	X(hipHostRegister, (void *, size_t, unsigned int))                                     \
	X(hipHostUnregister, (void *))                                                         \
	X(hipHostGetDevicePointer, (void **, void *, unsigned int))                            \
	X(hipPointerGetAttributes, (void *, const void *))                                     \
	X(hipMemcpy, (void *, const void *, size_t, int))                                      \
	X(hipMemcpyAsync, (void *, const void *, size_t, int, void *))                         \
	X(hipStreamCreateWithFlags, (void **, unsigned int))                                   \
	X(hipStreamSynchronize, (void *))                                                      \
	X(hipStreamQuery, (void *))                                                            \
	X(hipStreamAddCallback, (void *, void (*)(void *, int, void *), void *, unsigned int)) \
	X(hipStreamBeginCapture, (void *, int))                                                \
	X(hipStreamEndCapture, (void *, void **))                                              \
	X(hipGraphDestroy, (void *))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a declarator. */
#define AS_POINTER(name, parameters) int(*name) parameters;
#define LOOK_UP(name, parameters) hip.name = look_up(#name);
#define CALL(function, ...) require(#function, hip.function(__VA_ARGS__))

static struct {
	HIP_FUNCTIONS(AS_POINTER)
	const char *(*hipGetErrorName)(int error);
} hip;

static void *library;
static void *stream;
static void *capturing;
static void *buffer;
static int pinned_type;

/* The plugin serves only a program that has loaded HIP. */
static void load(void)
{
	static const char *const files[] = { "libamdhip64.so.7", "libamdhip64.so.6",
					     "libamdhip64.so.5", "libamdhip64.so" };

	for (size_t i = 0; i < PIN_COUNT_OF(files) && !library; i++)
		library = dlopen(files[i], RTLD_NOW);
	if (!library)
		skip("no HIP runtime: %s", dlerror());
}

static void *look_up(const char *name)
{
	void *function = dlsym(library, name);

	if (!function)
		give_up("the runtime has no %s", name);
	return function;
}

static void require(const char *function, int error)
{
	if (error != SUCCESS)
		give_up("%s failed: %s (%d)", function, hip.hipGetErrorName(error), error);
}

/* -1 for memory that HIP does not know. */
static int memory_type(const void *address)
{
	/* hipPointerAttribute_t begins with the type in every version. */
	struct {
		int type;
		void *rest[15];
	} attributes = { 0 };
	int error = hip.hipPointerGetAttributes(&attributes, address);

	if (error != INVALID_VALUE)
		require("hipPointerGetAttributes", error);
	return error == SUCCESS ? attributes.type : -1;
}

static void furnish(int device)
{
	CALL(hipSetDevice, device);
	CALL(hipStreamCreateWithFlags, &stream, NON_BLOCKING);
	CALL(hipMalloc, &buffer, LARGEST_COPY);
}

static void open_hip(void)
{
	void *sample;

	if (stream)
		return;
	HIP_FUNCTIONS(LOOK_UP)
	LOOK_UP(hipGetErrorName, ())
	furnish(0);
	/* HIP 6 renumbered the types, so its own pinned memory shows the right one. */
	CALL(hipHostMalloc, &sample, 1, 0);
	pinned_type = memory_type(sample);
}

static void describe(char *text, size_t size)
{
	char name[100] = "";
	int version = 0;

	CALL(hipDeviceGetName, name, sizeof(name) - 1, 0);
	CALL(hipRuntimeGetVersion, &version);
	snprintf(text, size, "%s (HIP %d.%d)", name, version / 10000000, version / 100000 % 100);
}

static enum pinning ask(const void *address, size_t size)
{
	bool has_first = memory_type(address) == pinned_type;
	bool has_last = memory_type((const char *)address + size - 1) == pinned_type;

	return has_first != has_last ? PARTLY_PINNED : has_first ? PINNED : NOT_PINNED;
}

static void *device_pointer(void *address)
{
	void *pointer = NULL;

	CALL(hipHostGetDevicePointer, &pointer, address, 0);
	return pointer;
}

static void pin(void *address, size_t size)
{
	CALL(hipHostRegister, address, size, 0);
}

static void unpin(void *address, size_t size)
{
	(void)size;
	CALL(hipHostUnregister, address);
}

static void send(void *host, size_t size)
{
	CALL(hipMemcpyAsync, buffer, host, size, HOST_TO_DEVICE, stream);
}

static void fetch(void *host, size_t size)
{
	CALL(hipMemcpyAsync, host, buffer, size, DEVICE_TO_HOST, stream);
}

static void finish(void)
{
	CALL(hipStreamSynchronize, stream);
}

static void fetch_now(void *host, size_t size)
{
	CALL(hipMemcpy, host, buffer, size, DEVICE_TO_HOST);
}

static bool switch_device(bool away)
{
	int count = 0;

	CALL(hipGetDeviceCount, &count);
	if (away >= count)
		return false;
	furnish(away);
	return true;
}

static void wait_in_stream(void *stalled, int status, void *unused)
{
	(void)stalled;
	(void)status;
	wait_at_gate(unused);
}

static void stall(void)
{
	close_gate(seconds_left() / 2);
	CALL(hipStreamAddCallback, stream, wait_in_stream, NULL, 0);
}

static bool is_idle(void)
{
	int error = hip.hipStreamQuery(stream);

	if (error != NOT_READY)
		require("hipStreamQuery", error);
	return error == SUCCESS;
}

static int hold(const void *block)
{
	return pin_hold_device(block, "hip", (uintptr_t)(capturing ?: stream));
}

static void begin_capture(void)
{
	CALL(hipStreamCreateWithFlags, &capturing, NON_BLOCKING);
	CALL(hipStreamBeginCapture, capturing, CAPTURE_GLOBAL);
}

static void end_capture(void)
{
	void *graph;

	CALL(hipStreamEndCapture, capturing, &graph);
	CALL(hipGraphDestroy, graph);
	capturing = NULL;
}

static void reset(void)
{
	CALL(hipDeviceReset);
	furnish(0);
}

const struct driver hip_driver = {
	.name = "hip",
	.provider = "hsa",
	.why_not = "HIP has no contexts of its own",
	.load = load,
	.open = open_hip,
	.describe = describe,
	.ask = ask,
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
	.hold_is_work = true,
	.begin_capture = begin_capture,
	.end_capture = end_capture,
	.reset = reset,
};
