/* registrar.c - register regions in the context of the thread that copies them.
 *
 * The helper thread makes the driver's call, during a lull.  The copying thread stands by for as
 * long as the devices stay idle. */
#include "on-use/registrar.h"

#include "on-use/contexts.h"
#include "on-use/lull.h"
#include "on-use/waits.h"
#include "preload/set-up.h"

#include <pthread.h>

static _Atomic enum { DETACHED, ATTACHING, ATTACHED } state;
static _Atomic(const char *) no_gain;
static PIN_TLS bool may_wait_for_device;

const char *why_no_gain(void)
{
	return pin_load(&no_gain);
}

static int start(void *unused, const struct pin_host *host, struct pin_offer *offer)
{
	(void)unused;
	(void)host;
	offer->flags |= PIN_OFFER_PRIVATE | PIN_OFFER_NO_DEVICES;
	return 0;
}

static int register_in(const struct context *context, const struct pin_range *range)
{
	const unsigned int flags = CU_MEMHOSTREGISTER_PORTABLE;
	CUcontext popped;

	if (cuda.cuCtxPushCurrent_v2(context->handle) != CUDA_SUCCESS)
		return EAGAIN;
	RELAX_CAPTURE;
	CUresult result = TRACED(cuMemHostRegister_v2, (range->base, range->length, flags),
				 "%p, %zu bytes, flags %u", range->base, range->length, flags);

	cuda.cuCtxPopCurrent_v2(&popped);
	return result == CUDA_SUCCESS
		       ? 0
		       : pin_use.host->fail(EIO, "cuMemHostRegister: error %d", result);
}

/* A thread that stands down after the check finds the region busy, and waits to end the
 * registration. */
static int register_range(void *unused, struct pin_range *range)
{
	struct context *context UNTIL_SCOPE_ENDS = get_living_context((CUcontext)range->cookie[0]);

	(void)unused;
	if (!context || has_stood_down() || !begin_lull(0))
		return EAGAIN;
	int code = register_in(context, range);

	end_lull();
	return code;
}

static bool has_driver_forgotten(const void *address)
{
	CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
	unsigned int type = 0;
	RELAX_CAPTURE;
	CUresult result =
		cuda.cuPointerGetAttributes(1, &attribute, &(void *){ &type }, (uintptr_t)address);

	return result == CUDA_ERROR_DEINITIALIZED || (result == CUDA_SUCCESS && type == 0);
}

static int unregister_now(const struct pin_range *range)
{
	struct context *context UNTIL_SCOPE_ENDS = get_context((CUcontext)range->cookie[0]);
	CUresult result = CUDA_ERROR_INVALID_CONTEXT;
	CUcontext popped;
	RELAX_CAPTURE;

	if (context && cuda.cuCtxPushCurrent_v2(context->handle) == CUDA_SUCCESS) {
		result = TRACED(cuMemHostUnregister, (range->base), "%p", range->base);
		cuda.cuCtxPopCurrent_v2(&popped);
	}
	return result == CUDA_SUCCESS || has_driver_forgotten(range->base)
		       ? 0
		       : pin_use.host->fail(EIO, "cuMemHostUnregister: error %d", result);
}

/* After a failure the region still counts as registered, so copies keep their results. */
static int unregister_range(void *unused, struct pin_range *range)
{
	(void)unused;
	if (may_wait_for_device)
		return unregister_now(range);
	if (!begin_lull(pin_use.is_helper() ? PIN_PAUSE_FOR_DRIVER : 0))
		return has_driver_forgotten(range->base) ? 0 : EBUSY;
	int code = unregister_now(range);

	end_lull();
	return code;
}

static bool attach(void)
{
	static const struct pin_plugin registrar = { .abi = PIN_PLUGIN_ABI,
						     .size = sizeof(registrar),
						     .name = "on-use",
						     .start = start,
						     .register_range = register_range,
						     .unregister_range = unregister_range };
	__typeof__(pin_load(&state)) expected = DETACHED;

	if (atomic_compare_exchange_strong(&state, &expected, ATTACHING))
		atomic_store(&state,
			     pin_attach_plugin(&registrar, NULL) == 0 ? ATTACHED : DETACHED);
	return atomic_load(&state) == ATTACHED;
}

static int count_devices_with(CUdevice_attribute attribute, int devices)
{
	int count = 0;

	for (int ordinal = 0; ordinal < devices; ordinal++) {
		CUdevice device;
		int value = 0;

		if (cuda.cuDeviceGet(&device, ordinal) == CUDA_SUCCESS)
			cuda.cuDeviceGetAttribute(&value, attribute, device);
		count += value > 0;
	}
	return count;
}

/* We do not see which blocks kernels use, and a registration would keep those from migrating. */
static const char *find_why_no_gain(void)
{
	int devices = 0;

	cuda.cuDeviceGetCount(&devices);
	if (count_devices_with(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
			       devices) > 0)
		return "the device copies pageable memory as fast";
	if (count_devices_with(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, devices) > 0)
		return "the device's kernels can use pageable memory";
	if (count_devices_with(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, devices) < devices)
		return "the device cannot register memory";
	return cuda.cuCtxRecordEvent ? NULL
				     : "a driver before CUDA 12.5 cannot tell when it is idle";
}

void register_here(struct pin_region *region)
{
	CUcontext context = NULL;

	if (why_no_gain() || has_stood_down() || cuda.cuCtxGetCurrent(&context) != CUDA_SUCCESS ||
	    !context)
		return;
	pin_store(&no_gain, find_why_no_gain());
	if (!why_no_gain() && attach())
		pin_use.want(region, (uintptr_t)context, are_devices_idle);
}

void end_registration(struct pin_region *region)
{
	may_wait_for_device = true;
	pin_use.end_registration(region);
	may_wait_for_device = false;
}

/* The driver would go on copying the old pages, which is worse than to wait for a busy device. */
void pin_unregister_replaced(const void *address)
{
	struct pin_region *region = pin_mallocs_region(address);
	PIN_KEEP_ERRNO;
	PIN_UNCANCELLABLE;

	if (!region || !pin_use.leave_alone(region))
		return;
	bool is_lull = begin_lull(PIN_WAIT_FOR_BUSY_DEVICE);

	end_registration(region);
	if (is_lull)
		end_lull();
}

void end_registrations(CUcontext context, bool spares_those_left_alone)
{
	may_wait_for_device = true;
	pin_use.end_registrations((uintptr_t)context, spares_those_left_alone);
	may_wait_for_device = false;
}

/* A child has no plugins. */
static void forget_attachment(void)
{
	pin_store(&state, DETACHED);
}

static __attribute__((constructor)) void on_load(void)
{
	pthread_atfork(NULL, NULL, forget_attachment);
}
