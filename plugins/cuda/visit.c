/* visit.c - choose the context for a driver call, enter it and leave it. */
#include "visit.h"

#include <stdatomic.h>

/* After a reset, the device that the program chose is the one to start again.
 * Only a hint, so relaxed. */
static _Atomic CUdevice last_device = -1;

struct cuda_status visit_relax(struct visit *visit)
{
	if (visit->is_relaxed || !cuda.cuThreadExchangeStreamCaptureMode)
		return CUDA_OK;
	visit->callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	struct cuda_status status = cuda_exchange_capture_mode(&visit->callers_mode);

	visit->is_relaxed = !status.code;
	return status;
}

static struct cuda_status push(struct visit *visit, CUcontext handle)
{
	struct cuda_status status = CALL(cuCtxPushCurrent_v2, (handle), "%p", (void *)handle);

	visit->pushes += !status.code;
	return status;
}

static void warn_unless_restored(struct cuda_status status)
{
	if (status.code && status.code != CUDA_ERROR_DEINITIALIZED)
		cuda.host->warn(
			"cuda: %s failed with error %d, so this thread's CUDA state has changed",
			status.function, status.code);
}

static void pop(struct visit *visit)
{
	CUcontext handle = NULL;

	warn_unless_restored(INSIST(CALL(cuCtxPopCurrent_v2, (&handle), "-> %p", (void *)handle)));
	visit->pushes--;
}

void visit_leave_primary(struct visit *visit)
{
	if (visit->is_in_primary_for_green)
		pop(visit);
	visit->is_in_primary_for_green = false;
}

void visit_end(struct visit *visit)
{
	while (visit->pushes > 0)
		pop(visit);
	if (visit->is_relaxed)
		warn_unless_restored(INSIST(cuda_exchange_capture_mode(&visit->callers_mode)));
	if (visit->context)
		context_put(visit->context);
	*visit = (struct visit){ 0 };
}

struct cuda_status visit_context(struct visit *visit, struct context *context)
{
	struct cuda_status status = visit_relax(visit);

	if (!status.code)
		status = context_check(context);
	if (!status.code)
		status = push(visit, context->handle);
	if (!status.code) {
		context_get(context);
		visit->context = context;
	}
	return status;
}

static struct cuda_status try_primary(struct visit *visit, CUdevice device, bool may_start)
{
	CUcontext handle;
	struct cuda_status status = primary_retain(device, may_start, &handle);

	if (status.code)
		return status;
	status = push(visit, handle);
	if (!status.code) {
		status = context_of_current(handle, &visit->context);
		if (status.code)
			pop(visit);
	}
	primary_release(device);
	return status;
}

/* `handle` is current.  A green context may refuse host memory and can end at any time, while all
 * that it has is its primary one's. */
static struct cuda_status try_pushed(struct visit *visit, CUcontext handle)
{
	CUdevice device = 0;
	struct cuda_status status = context_of_current(handle, &visit->context);

	if (status.code != CONTEXT_IS_GREEN)
		return status;
	status = CALL(cuCtxGetDevice, (&device), "-> %d", device);
	if (!status.code)
		status = try_primary(visit, device, false);
	visit->is_in_primary_for_green = !status.code;
	return status;
}

/* The current context may be one that has ended, so it is not pushed. */
static struct cuda_status try_current(struct visit *visit)
{
	CUcontext handle = NULL;
	struct cuda_status status = CALL(cuCtxGetCurrent, (&handle), "-> %p", (void *)handle);

	if (!status.code && handle)
		status = try_pushed(visit, handle);
	if ((!status.code && !handle) || status.code == CUDA_ERROR_INVALID_CONTEXT)
		status.code = CONTEXT_GONE;
	return status;
}

static struct cuda_status try_active(struct visit *visit, int ordinal)
{
	CUdevice device = 0;
	struct cuda_status status = cuda_get_device(ordinal, &device);

	return status.code ? status : try_primary(visit, device, false);
}

/* With 0, any that lives. */
struct cuda_status visit_numbered(struct visit *visit, uint64_t serial)
{
	for (struct context *context = NULL; (context = context_next(context));) {
		if (serial != 0 && context->serial != serial)
			continue;
		struct cuda_status status = visit_context(visit, context);

		if (status.code != CONTEXT_GONE) {
			context_put(context);
			return status;
		}
	}
	return (struct cuda_status){ CONTEXT_GONE, "cuCtxGetCurrent" };
}

static struct cuda_status remember_device(const struct visit *visit, struct cuda_status status)
{
	if (visit->context)
		atomic_store_explicit(&last_device, visit->context->device, memory_order_relaxed);
	return status;
}

struct cuda_status visit_current(struct visit *visit)
{
	struct cuda_status status = visit_relax(visit);

	return status.code ? status : try_current(visit);
}

struct cuda_status visit_existing(struct visit *visit, int ordinal)
{
	struct cuda_status status = visit_current(visit);

	if (status.code == CONTEXT_GONE && ordinal >= 0)
		status = try_active(visit, ordinal);
	if (status.code == CONTEXT_GONE)
		status = visit_numbered(visit, 0);
	for (int other = 0; status.code == CONTEXT_GONE && other < cuda.device_count; other++)
		status = try_active(visit, other);
	return remember_device(visit, status);
}

/* Whether its compute mode can explain why a device did not start. */
static bool is_restricted(CUdevice device)
{
	int mode = CU_COMPUTEMODE_DEFAULT;

	cuda_get_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, &mode);
	return mode != CU_COMPUTEMODE_DEFAULT;
}

static struct cuda_status start_device(struct visit *visit, int ordinal)
{
	CUdevice device = atomic_load_explicit(&last_device, memory_order_relaxed);
	struct cuda_status status = CUDA_OK;

	if (ordinal >= 0 || device < 0)
		status = cuda_get_device(ordinal >= 0 ? ordinal : 0, &device);
	if (status.code)
		return status;
	status = try_primary(visit, device, true);
	for (int other = 0; status.code && other < cuda.device_count && is_restricted(device);
	     other++)
		if (!cuda_get_device(other, &device).code)
			status = try_primary(visit, device, true);
	return status;
}

/* A context that is current here has ended, and the runtime would die of that too. */
static int can_start(int ordinal)
{
	CUdevice device = 0;
	CUcontext handle = NULL;

	if (!CALL(cuCtxGetCurrent, (&handle), "-> %p", (void *)handle).code && handle)
		INSIST(CALL(cuCtxPopCurrent_v2, (&handle), "-> %p", (void *)handle));
	if (cuda_get_device(ordinal, &device).code)
		return false;
	if (!is_restricted(device))
		return true;
	if (primary_retain(device, true, &handle).code)
		return false;
	primary_release(device);
	return true;
}

/* The runtime leaves its context current, which the visit then ends as if it had pushed it. */
static bool has_runtime_started(struct visit *visit, int ordinal)
{
	CUcontext before = NULL;
	CUcontext after = NULL;

	if (cuda.host->size <= offsetof(struct pin_host, ask_runtime) || !cuda.host->ask_runtime)
		return false;
	INSIST(CALL(cuCtxGetCurrent, (&before), "-> %p", (void *)before));
	if (cuda.host->ask_runtime(CUDA_PLUGIN_NAME, ordinal, can_start) != 0)
		return false;
	INSIST(CALL(cuCtxGetCurrent, (&after), "-> %p", (void *)after));
	visit->pushes += after && after != before;
	return true;
}

struct cuda_status visit_any(struct visit *visit, int ordinal)
{
	struct cuda_status status = visit_existing(visit, ordinal);

	if (status.code != CONTEXT_GONE)
		return status;
	if (has_runtime_started(visit, ordinal))
		return visit_existing(visit, ordinal);
	return remember_device(visit, start_device(visit, ordinal));
}

struct cuda_status visit_lasting(struct visit *visit, int ordinal)
{
	struct cuda_status status = visit_any(visit, ordinal);

	if (status.code || visit->context->is_retained)
		return status;
	CUdevice device = visit->context->device;

	context_put(visit->context);
	visit->context = NULL;
	return try_primary(visit, device, true);
}

struct cuda_status visit_stream(struct visit *visit, CUstream stream)
{
	CUcontext handle = NULL;
	struct cuda_status status = visit_relax(visit);

	if (status.code)
		return status;
	if (!cuda.cuStreamGetCtx)
		return try_current(visit);
	/* Most streams are the current context's, and every default stream is. */
	visit->context = context_if_current();
	if (visit->context && (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD)
		return CUDA_OK;
	status =
		CALL(cuStreamGetCtx, (stream, &handle), "%p -> %p", (void *)stream, (void *)handle);
	if (status.code || (visit->context && visit->context->handle == handle))
		return status;
	if (visit->context)
		context_put(visit->context);
	visit->context = NULL;
	status = push(visit, handle);
	return status.code ? status : try_pushed(visit, handle);
}
