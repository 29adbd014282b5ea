/* cuda-context.c - the fake libcuda's contexts: each thread's stack, the
 * counted primary ones, and what dies with them. */
#include "cuda-fake.h"

enum { MAX_DEPTH = 16 };

static CUcontext contexts;
static CUcontext primaries[MAX_DEVICES];
static int started;

static __thread CUcontext stack[MAX_DEPTH];
static __thread int depth;

CUcontext current_context(void)
{
	return depth ? stack[depth - 1] : NULL;
}

CUresult check_current_context(void)
{
	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	return current_context()->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

/* A primary context keeps its handle over a reset. */
void check_context_handle(CUcontext context)
{
	CUcontext known = contexts;

	while (known && known != context)
		known = known->next;
	if (!known || (!known->id && !known->is_primary))
		fake_violation("%p is not a context, or was destroyed", (void *)context);
}

static CUcontext new_context(CUdevice device, bool is_primary)
{
	CUcontext context = options.reuse_handles ? contexts : NULL;

	while (context && (context->id || context->is_primary))
		context = context->next;
	if (!context) {
		context = fake_new(sizeof(*context));
		context->next = contexts;
		contexts = context;
	}
	context->device = device;
	context->is_primary = is_primary;
	context->is_green = false;
	return context;
}

static CUresult check_compute_mode(CUdevice device)
{
	switch (attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)) {
	case CU_COMPUTEMODE_PROHIBITED:
		return CUDA_ERROR_UNKNOWN;
	case CU_COMPUTEMODE_EXCLUSIVE_PROCESS:
		return CUDA_ERROR_DEVICE_UNAVAILABLE;
	default:
		return CUDA_SUCCESS;
	}
}

static void start_context(CUcontext context)
{
	take_time("CONTEXT_MS");
	context->id = (unsigned long long)++started;
	context->flags = 0;
}

static void end_context(CUcontext context)
{
	queue_drop(context);
	drop_events_of(context);
	drop_streams_of(context);
	drop_memory_of(context);
	context->id = 0;
}

static CUresult retain_primary(CUcontext *context, CUdevice device)
{
	if (!context)
		return CUDA_ERROR_INVALID_VALUE;
	if (!primaries[device])
		primaries[device] = new_context(device, true);
	*context = primaries[device];
	if (!(*context)->id)
		start_context(*context);
	(*context)->references++;
	fake_count_objects(1);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	return CUDA_CALL(NEEDS_NOTHING, check_device(device)
						?: check_compute_mode(device)
						?: retain_primary(context, device));
}

CUresult release_primary(CUdevice device)
{
	CUcontext context = primaries[device];

	if (!context || context->references == 0)
		return CUDA_ERROR_INVALID_CONTEXT;
	fake_count_objects(-1);
	if (--context->references == 0)
		end_context(context);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
	return CUDA_CALL(NEEDS_NOTHING, check_device(device) ?: release_primary(device));
}

CUresult reset_primary(CUdevice device)
{
	if (primaries[device])
		end_context(primaries[device]);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
	return CUDA_CALL(NEEDS_NOTHING, check_device(device) ?: reset_primary(device));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int *flags, int *active)
{
	return CUDA_CALL(NEEDS_NOTHING,
			 check_device(device)
				 ?: GIVE(flags, 0)
				 ?: GIVE(active, primaries[device] && primaries[device]->id));
}

static CUresult push(CUcontext context)
{
	if (!context)
		return CUDA_ERROR_INVALID_VALUE;
	check_context_handle(context);
	if (depth == MAX_DEPTH)
		fake_violation("%d contexts were pushed and not popped", depth);
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

static CUresult pop(CUcontext *context)
{
	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (context)
		*context = current_context();
	depth--;
	return CUDA_SUCCESS;
}

static CUresult replace_current(CUcontext context)
{
	pop(NULL);
	return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
	return CUDA_CALL(NEEDS_NOTHING, push(context));
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
	return CUDA_CALL(NEEDS_NOTHING, pop(context));
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	return CUDA_CALL(NEEDS_NOTHING, replace_current(context));
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	return CUDA_CALL(NEEDS_NOTHING, GIVE(context, current_context()));
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	return CUDA_CALL(NEEDS_CONTEXT, GIVE(device, current_context()->device));
}

CUresult cuCtxGetFlags(unsigned int *flags)
{
	return CUDA_CALL(NEEDS_CONTEXT, GIVE(flags, current_context()->flags));
}

CUresult cuCtxSynchronize(void)
{
	return CUDA_CALL(NEEDS_ALL,
			 spoil_captures_of(current_context()) ?: queue_drain(current_context()));
}

CUresult create_context(CUcontext *context, CUdevice device)
{
	CUresult result = check_device(device) ?: check_compute_mode(device);

	if (result || !context)
		return result ?: CUDA_ERROR_INVALID_VALUE;
	*context = new_context(device, false);
	start_context(*context);
	fake_count_objects(1);
	return push(*context);
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned int flags, CUdevice device)
{
	(void)flags;
	return CUDA_CALL(NEEDS_HEALTH, create_context(context, device));
}

CUresult destroy_context(CUcontext context)
{
	check_context_handle(context);
	if (context->is_primary)
		return CUDA_ERROR_INVALID_CONTEXT;
	end_context(context);
	fake_count_objects(-1);
	if (context->is_green)
		release_primary(context->device);
	return current_context() == context ? pop(NULL) : CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
	return CUDA_CALL(NEEDS_NOTHING, destroy_context(context));
}

CUcontext new_green_context(CUdevice device)
{
	CUcontext primary;

	fake_lock();
	retain_primary(&primary, device);
	CUcontext green = new_context(device, false);

	green->is_green = true;
	green->id = (unsigned long long)++started;
	fake_count_objects(1);
	fake_unlock();
	return green;
}

CUcontext owning_context(CUcontext context)
{
	return context->is_green ? primaries[context->device] : context;
}

int primary_references(CUdevice device)
{
	return FAKE_LOCKED(primaries[device] ? primaries[device]->references : 0);
}

int contexts_started(void)
{
	return FAKE_LOCKED(started);
}

int live_contexts(CUdevice device)
{
	int count = 0;

	fake_lock();
	for (CUcontext context = contexts; context; context = context->next)
		count += context->id && context->device == device;
	fake_unlock();
	return count;
}

int context_depth(void)
{
	return depth;
}
