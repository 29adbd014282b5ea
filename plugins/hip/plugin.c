/* plugin.c - the HIP plugin's descriptor. */
#include "hip.h"

static int begin(const struct pin_host *host, struct pin_offer *offer, bool is_joining)
{
	int error = hip_open(host, is_joining);

	if (error)
		return error;
	hip.registers = hip_may_register();
	/* The first witness must be older than any range. */
	hip_count_resets(NULL);
	offer->flags = PIN_OFFER_HEAP_ON_REQUEST | PIN_OFFER_NEEDS_LEAD | PIN_OFFER_NO_DEVICES |
		       (hip.registers ? PIN_OFFER_REGISTER : 0);
	return 0;
}

static int start(void *user_data, const struct pin_host *host, struct pin_offer *offer)
{
	(void)user_data;
	return begin(host, offer, false);
}

static int join(void *user_data, const struct pin_host *host, struct pin_offer *offer)
{
	(void)user_data;
	return begin(host, offer, true);
}

PIN_PLUGIN_EXPORT const struct pin_plugin pinalloc_plugin = {
	.abi = PIN_PLUGIN_ABI,
	.size = sizeof(struct pin_plugin),
	.name = HIP_PLUGIN_NAME,
	.start = start,
	.join = join,
	.stop = hip_drop_witness,
	.register_range = hip_register,
	.unregister_range = hip_unregister,
	.count_resets = hip_count_resets,
	.is_lost = hip_is_lost,
	.hold_begin = hip_hold_begin,
	.hold_poll = hip_hold_poll,
	.hold_end = hip_hold_end,
	.flags = PIN_PLUGIN_SELF_CONTAINED,
	.hold_flags = hip_hold_flags,
};
