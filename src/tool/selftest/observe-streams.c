/* observe-streams.c - which calls wait for a stream, and which spoil a graph capture. */
#include "tool/selftest/observe.h"

/* Large enough to have a chunk of the driver's to itself. */
#define SIZE (4 * PIN_MIB)

/* One call on host memory, after what it needs. */
struct call {
	char *(*prepare)(size_t size);
	CUresult (*make)(char *memory);
};

static char *map_for_registering(size_t size)
{
	need_registering();
	return map_private(size);
}

static CUresult allocate(char *unused)
{
	void *memory;

	(void)unused;
	return GPU_TRY(cuMemHostAlloc, &memory, SIZE, PORTABLE_AND_MAPPED);
}

static CUresult release(char *memory)
{
	return GPU_TRY(cuMemFreeHost, memory);
}

static CUresult do_register(char *memory)
{
	return GPU_TRY(cuMemHostRegister_v2, memory, SIZE, PORTABLE_AND_MAPPED);
}

static CUresult unregister(char *memory)
{
	return GPU_TRY(cuMemHostUnregister, memory);
}

static const struct call allocating = { map_private, allocate };
static const struct call freeing = { host_alloc, release };
static const struct call registering = { map_for_registering, do_register };
static const struct call unregistering = { map_and_register, unregister };

/* The copy gives the device something to wait for.  The gate gives way, so nothing hangs. */
static void stall_stream(CUstream stream, double seconds)
{
	static char *source;

	if (!source)
		source = host_alloc(SIZE);
	close_gate(seconds);
	GPU_CALL(cuLaunchHostFunc, stream, wait_at_gate, NULL);
	GPU_CALL(cuMemcpyHtoDAsync_v2, device_buffer, source, SIZE, stream);
}

static void time_behind_stall(const struct call *call)
{
	open_cuda();
	char *memory = call->prepare(SIZE);

	stall_stream(gpu.stream, 0.5);

	double start = seconds_now();
	CUresult result = call->make(memory);
	double seconds = seconds_now() - start;
	bool has_waited = !open_gate();

	gpu_check("the call", result);
	GPU_CALL(cuStreamSynchronize, gpu.stream);
	answer(yes_or_no(has_waited), "it took %.3f s beside a stream that was stalled for 0.5 s",
	       seconds);
}

static void alloc_waits(void)
{
	time_behind_stall(&allocating);
}

static void register_waits(void)
{
	time_behind_stall(&registering);
}

static void free_waits(void)
{
	time_behind_stall(&freeing);
}

static void unregister_waits(void)
{
	time_behind_stall(&unregistering);
}

/* The legacy stream waits for a blocking stream, and a thread's own stream does not. */
static void null_stream(void)
{
	CUstream blocking;
	CUevent event;

	open_cuda();
	GPU_CALL(cuStreamCreate, &blocking, 0);
	GPU_CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
	stall_stream(blocking, seconds_left() / 2);
	GPU_CALL(cuEventRecord, event, NULL);
	GPU_TRY(cuEventQuery, event);
	pause_for(0.03);

	CUresult result = GPU_TRY(cuEventQuery, event);

	if (!open_gate())
		give_up("a call waited for the stalled stream");
	GPU_CALL(cuStreamSynchronize, blocking);
	if (result != CUDA_ERROR_NOT_READY)
		gpu_check("cuEventQuery", result);
	answer(result == CUDA_SUCCESS ? "per-thread" : "legacy",
	       "cuEventRecord on NULL %s for a blocking stream",
	       result == CUDA_SUCCESS ? "does not wait" : "waits");
}

struct effect {
	CUresult call;
	CUresult capture;
};

static struct effect make_during_capture(const struct call *call, CUstreamCaptureMode thread_mode)
{
	char *memory = call->prepare(SIZE);
	struct effect effect;
	CUgraph graph = NULL;
	CUstream stream;

	GPU_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
	GPU_CALL(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
	GPU_CALL(cuThreadExchangeStreamCaptureMode, &thread_mode);
	effect.call = call->make(memory);
	GPU_CALL(cuThreadExchangeStreamCaptureMode, &thread_mode);
	effect.capture = GPU_TRY(cuStreamEndCapture, stream, &graph);
	if (effect.capture == CUDA_SUCCESS)
		GPU_CALL(cuGraphDestroy, graph);
	return effect;
}

static void try_during_capture(const struct call *call)
{
	open_cuda();

	struct effect relaxed = make_during_capture(call, CU_STREAM_CAPTURE_MODE_RELAXED);
	struct effect global = make_during_capture(call, CU_STREAM_CAPTURE_MODE_GLOBAL);

	answer(relaxed.call || relaxed.capture ? "never-safe"
	       : global.call || global.capture ? "unsafe"
					       : "safe",
	       "the call gave %d and the capture %d; in relaxed mode, %d and %d", global.call,
	       global.capture, relaxed.call, relaxed.capture);
}

static void capture_alloc(void)
{
	try_during_capture(&allocating);
}

static void capture_free(void)
{
	try_during_capture(&freeing);
}

static void capture_register(void)
{
	try_during_capture(&registering);
}

static void capture_unregister(void)
{
	try_during_capture(&unregistering);
}

const struct probe stream_observations[] = {
	{ "alloc-waits", alloc_waits, OBSERVES, NULL },
	{ "register-waits", register_waits, OBSERVES, NULL },
	{ "free-waits", free_waits, OBSERVES, NULL },
	{ "unregister-waits", unregister_waits, OBSERVES, NULL },
	{ "null-stream", null_stream, OBSERVES, NULL },
	{ "capture-alloc", capture_alloc, OBSERVES, NULL },
	{ "capture-free", capture_free, OBSERVES, NULL },
	{ "capture-register", capture_register, OBSERVES, NULL },
	{ "capture-unregister", capture_unregister, OBSERVES, NULL },
	{ 0 },
};
