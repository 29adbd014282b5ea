/* registrar.c - register regions in the context of the thread that copies them. */
#include "on-use/registrar.h"

#include "on-use/contexts.h"

#include <pthread.h>

static _Atomic enum { DETACHED, ATTACHING, ATTACHED } state;
static _Atomic(const char *) no_gain;

const char *why_no_gain(void)
{
	return pin_load(&no_gain);
}

static int start(void *unused, const struct pin_host *host, struct pin_offer *offer)
{
	(void)unused;
	(void)host;
	offer->flags |= PIN_OFFER_ON_USE | PIN_OFFER_NO_DEVICES;
	return 0;
}

/* Only ever called from register_here().  A thread that stands down after the check finds the
 * region busy, and waits to end the registration. */
static int register_range(void *unused, struct pin_range *range)
{
	const unsigned int flags = CU_MEMHOSTREGISTER_PORTABLE;

	if (has_stood_down())
		return pin_core.plugin_host->fail(ECANCELED, "the library has just stood down");
	RELAX_CAPTURE;
	CUresult result = TRACED(cuMemHostRegister_v2, (range->base, range->length, flags),
				 "%p, %zu bytes, flags %u", range->base, range->length, flags);

	(void)unused;
	return result == CUDA_SUCCESS
		       ? 0
		       : pin_core.plugin_host->fail(EIO, "cuMemHostRegister: error %d", result);
}

static bool has_driver_forgotten(const void *address)
{
	CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
	unsigned int type = 0;
	CUresult result =
		cuda.cuPointerGetAttributes(1, &attribute, &(void *){ &type }, (uintptr_t)address);

	return result == CUDA_ERROR_DEINITIALIZED || (result == CUDA_SUCCESS && type == 0);
}

/* After a failure the region still counts as registered, so copies keep their results. */
static int unregister_range(void *unused, struct pin_range *range)
{
	struct context *context UNTIL_SCOPE_ENDS = get_context((CUcontext)range->cookie[0]);
	CUresult result = CUDA_ERROR_INVALID_CONTEXT;
	CUcontext popped;
	RELAX_CAPTURE;

	(void)unused;
	if (context && cuda.cuCtxPushCurrent_v2(context->handle) == CUDA_SUCCESS) {
		result = TRACED(cuMemHostUnregister, (range->base), "%p", range->base);
		cuda.cuCtxPopCurrent_v2(&popped);
	}
	return result == CUDA_SUCCESS || has_driver_forgotten(range->base)
		       ? 0
		       : pin_core.plugin_host->fail(EIO, "cuMemHostUnregister: error %d", result);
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

static bool has_attribute(const struct context *context, CUdevice_attribute attribute)
{
	int value = 0;

	cuda.cuDeviceGetAttribute(&value, attribute, context->device);
	return value > 0;
}

static bool gains(const struct context *context)
{
	if (has_attribute(context,
			  CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES))
		pin_store(&no_gain, "the device copies pageable memory as fast");
	else if (!has_attribute(context, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED))
		pin_store(&no_gain, "the device cannot register memory");
	else
		return true;
	return false;
}

void register_here(struct pin_region *region)
{
	struct context *context UNTIL_SCOPE_ENDS = get_current_context();

	if (context && gains(context) && attach())
		pin_core.use_register(region, (uintptr_t)context->handle);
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
