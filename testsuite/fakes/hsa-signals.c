/* hsa-signals.c - the fake HSA runtime's signals.  Handles are never reused. */
#include "hsa-driver.h"

#include <inttypes.h>
#include <stdlib.h>

struct signal {
	struct signal *next;
	uint64_t handle;
	hsa_signal_value_t value;
};

static struct signal *signals;
static uint64_t last_handle = 0x516000;

static struct signal **link_to(hsa_signal_t signal)
{
	struct signal **link = &signals;

	while (*link && (*link)->handle != signal.handle)
		link = &(*link)->next;
	return link;
}

/* Loads and stores have no way to report a dead signal. */
static struct signal *live(hsa_signal_t signal)
{
	struct signal *found = *link_to(signal);

	if (!found)
		fake_violation("signal %#" PRIx64 " was used but does not exist", signal.handle);
	return found;
}

static hsa_status_t create(hsa_signal_value_t value, uint32_t consumer_count,
			   const hsa_agent_t *consumers, hsa_signal_t *result)
{
	if (!result || (consumer_count && !consumers))
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	struct signal *signal = fake_new(sizeof(*signal));

	*signal = (struct signal){ .next = signals, .handle = ++last_handle, .value = value };
	signals = signal;
	fake_count_objects(1);
	result->handle = signal->handle;
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t consumer_count,
			       const hsa_agent_t *consumers, hsa_signal_t *result)
{
	return RUNTIME_CALL(create(value, consumer_count, consumers, result));
}

static hsa_status_t destroy(struct signal **link)
{
	struct signal *signal = *link;

	if (!signal)
		return HSA_STATUS_ERROR_INVALID_SIGNAL;
	*link = signal->next;
	free(signal);
	fake_count_objects(-1);
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal)
{
	return RUNTIME_CALL(destroy(link_to(signal)));
}

void drop_all_signals(void)
{
	while (signals)
		destroy(&signals);
}

hsa_signal_value_t hsa_signal_load_scacquire(hsa_signal_t signal)
{
	fake_enter(__func__, false);
	hsa_signal_value_t value = live(signal)->value;

	fake_leave(__func__, (int)value);
	return value;
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value)
{
	fake_enter(__func__, false);
	live(signal)->value = value;
	fake_leave(__func__, 0);
}
