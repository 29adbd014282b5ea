/* plugin.c - the HSA plugin's descriptor: starting, stopping, and holds on signals. */
#include "rocr.h"

#include <errno.h>
#include <inttypes.h>

static void stop(void *user_data)
{
	rocr_forget(user_data);
	rocr_close(user_data);
}

static int begin(struct rocr *rocr, const struct pin_host *host, struct pin_offer *offer,
		 bool is_joining)
{
	rocr->host = host;
	int error = rocr_open(rocr, is_joining);

	if (error)
		return error;
	error = rocr_discover(rocr);
	if (error) {
		stop(rocr);
		return error;
	}
	offer->flags = PIN_OFFER_ALLOCATE | PIN_OFFER_REGISTER | PIN_OFFER_PREFER_REGISTER |
		       PIN_OFFER_NEEDS_LEAD | PIN_OFFER_HEAP_ON_REQUEST;
	offer->device_count = rocr->gpus.count;
	return 0;
}

static int start(void *user_data, const struct pin_host *host, struct pin_offer *offer)
{
	return begin(user_data, host, offer, false);
}

/* HSA has no current device, so a running runtime is all there is to wait for. */
static int join(void *user_data, const struct pin_host *host, struct pin_offer *offer)
{
	return begin(user_data, host, offer, true);
}

static int hold_begin(void *user_data, uintptr_t work, uintptr_t *token)
{
	const struct rocr *rocr = user_data;

	if (!work)
		return rocr->host->fail(EINVAL, "0 is not the handle of an HSA signal");
	*token = work;
	return 0;
}

/* Failed work leaves a negative value, and no proof that the device has let go. */
static int hold_poll(void *user_data, uintptr_t token)
{
	const struct rocr *rocr = user_data;
	hsa_signal_t signal = { token };
	hsa_signal_value_t value =
		ROCR_CALL(rocr, hsa_signal_load_scacquire, (signal), "%#" PRIx64, signal.handle);

	if (value < 0)
		return rocr->host->fail(EIO,
					"HSA signal %#" PRIx64 " reports failure (%" PRId64 ")",
					signal.handle, (int64_t)value);
	return value == 0 ? 0 : EAGAIN;
}

static struct rocr instance;

PIN_PLUGIN_EXPORT const struct pin_plugin pinalloc_plugin = {
	.abi = PIN_PLUGIN_ABI,
	.size = sizeof(struct pin_plugin),
	.name = ROCR_PLUGIN_NAME,
	.user_data = &instance,
	.start = start,
	.join = join,
	.stop = stop,
	.describe_device = rocr_describe_device,
	.allocate = rocr_allocate,
	.release = rocr_release,
	.register_range = rocr_register,
	.unregister_range = rocr_unregister,
	.hold_begin = hold_begin,
	.hold_poll = hold_poll,
	.flags = PIN_PLUGIN_SELF_CONTAINED,
};
