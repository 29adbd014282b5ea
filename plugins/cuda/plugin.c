/* plugin.c - the CUDA plugin's descriptor: start the driver or join it, and stop.
 *
 * Starting makes no context.  One costs hundreds of megabytes on its device,
 * and the program may not have chosen a device yet. */
#include "callbacks.h"
#include "visit.h"

#include <errno.h>

static int start(void *user_data, const struct pin_host *host, struct pin_offer *offer)
{
	(void)user_data;
	return cuda_load(host, false) ?: cuda_init() ?: cuda_survey_devices(offer);
}

static void stop(void *user_data)
{
	(void)user_data;
	for (struct context *context = NULL; (context = context_next(context));) {
		struct visit visit = { 0 };

		if (!INSIST(visit_context(&visit, context)).code)
			context_close(context);
		visit_end(&visit);
	}
}

/* Any other failure may pass, and the host will ask again. */
static int fail_to_join(struct cuda_status status)
{
	if (status.code == CUDA_ERROR_STUB_LIBRARY || status.code == CUDA_ERROR_DEINITIALIZED ||
	    status.code == CUDA_ERROR_NO_DEVICE)
		return cuda_fail(ENODEV, status);
	return status.code == CUDA_ERROR_NOT_INITIALIZED ? EAGAIN : EINPROGRESS;
}

static int join(void *user_data, const struct pin_host *host, struct pin_offer *offer)
{
	struct visit visit = { 0 };
	int error = cuda_load(host, true);

	if (error)
		return error;
	struct cuda_status status = cuda_count_devices();

	if (status.code)
		return fail_to_join(status);
	/* The visit leaves a record, so the host's own thread can use that context too. */
	status = visit_existing(&visit, -1);
	visit_end(&visit);
	if (status.code)
		return fail_to_join(status);
	error = cuda_survey_devices(offer);
	if (error)
		stop(user_data);
	return error == EIO ? EINPROGRESS : error;
}

static uint64_t count_resets(void *user_data)
{
	struct visit visit = { 0 };

	(void)user_data;
	INSIST(visit_relax(&visit));
	uint64_t count = context_count_deaths();

	visit_end(&visit);
	return count;
}

PIN_PLUGIN_EXPORT const struct pin_plugin pinalloc_plugin = {
	.abi = PIN_PLUGIN_ABI,
	.size = sizeof(struct pin_plugin),
	.name = CUDA_PLUGIN_NAME,
	.start = start,
	.join = join,
	.stop = stop,
	.describe_device = cuda_describe_device,
	.allocate = cuda_allocate,
	.release = cuda_give_back,
	.register_range = cuda_register,
	.unregister_range = cuda_give_back,
	.count_resets = count_resets,
	.is_lost = cuda_is_lost,
	.hold_begin = cuda_hold_begin,
	.hold_poll = cuda_hold_poll,
	.hold_end = cuda_hold_end,
	.flags = PIN_PLUGIN_SELF_CONTAINED,
	.hold_flags = cuda_hold_flags,
	.current_context = cuda_current_context,
};
