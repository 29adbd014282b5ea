/* hsa-signals.c - the fake HSA runtime's signals, their handlers, and copies.
 *
 * A copy runs as soon as the signals that it depends on are 0, so a test keeps
 * one in flight for as long as it likes.  Handles are never reused. */
#include "hsa-driver.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPENDENCIES = 8 };

struct signal {
	struct signal *next;
	uint64_t handle;
	hsa_signal_value_t value;
};

struct copy {
	struct copy *next;
	int gpu;
	void *target;
	const void *source;
	size_t size;
	hsa_signal_t completion;
	uint32_t dependency_count;
	hsa_signal_t dependencies[MAX_DEPENDENCIES];
};

struct handler {
	struct handler *next;
	hsa_signal_t signal;
	hsa_signal_condition_t condition;
	hsa_signal_value_t value;
	hsa_amd_signal_handler function;
	void *arg;
};

static struct signal *signals;
static struct copy *copies;
static struct handler *handlers;
static uint64_t last_handle = 0x516000;
static bool has_event_thread;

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
	if (copies || handlers)
		fake_violation("the runtime was shut down with a copy or handler pending");
	while (signals)
		destroy(&signals);
}

static bool is_ready(const struct copy *copy)
{
	for (uint32_t i = 0; i < copy->dependency_count; i++)
		if (live(copy->dependencies[i])->value != 0)
			return false;
	return true;
}

static void *reach(const struct copy *copy, const void *agent_address)
{
	void *host = resolve_for_gpu(copy->gpu, agent_address, copy->size);

	if (!host)
		fake_violation("GPU %d faulted on %zu bytes at %p", copy->gpu, copy->size,
			       agent_address);
	return host;
}

/* One copy's end may start another, so each starts the search afresh. */
static void make_progress(void)
{
	for (struct copy **link = &copies; *link;) {
		struct copy *copy = *link;

		if (!is_ready(copy)) {
			link = &copy->next;
			continue;
		}
		memmove(reach(copy, copy->target), reach(copy, copy->source), copy->size);
		live(copy->completion)->value--;
		*link = copy->next;
		free(copy);
		link = &copies;
	}
	fake_wake();
}

static hsa_status_t queue_copy(struct copy wanted, const struct agent *to, const struct agent *from,
			       const hsa_signal_t *dependencies)
{
	if (!to || !from)
		return HSA_STATUS_ERROR_INVALID_AGENT;
	if (!wanted.target || !wanted.source || wanted.dependency_count > MAX_DEPENDENCIES ||
	    !dependencies != !wanted.dependency_count)
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	if (!*link_to(wanted.completion))
		return HSA_STATUS_ERROR_INVALID_SIGNAL;
	const struct agent *engine = from->kind == HSA_DEVICE_TYPE_GPU ? from : to;

	if (engine->kind != HSA_DEVICE_TYPE_GPU)
		fake_violation("only copies by a GPU are modelled");
	struct copy *copy = fake_new(sizeof(*copy));

	*copy = wanted;
	copy->gpu = engine->ordinal;
	for (uint32_t i = 0; i < wanted.dependency_count; i++)
		copy->dependencies[i] = dependencies[i];
	copy->next = copies;
	copies = copy;
	make_progress();
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy(void *target, hsa_agent_t to, const void *source,
				       hsa_agent_t from, size_t size, uint32_t dependency_count,
				       const hsa_signal_t *dependencies, hsa_signal_t completion)
{
	struct copy wanted = { .target = target,
			       .source = source,
			       .size = size,
			       .completion = completion,
			       .dependency_count = dependency_count };

	return RUNTIME_CALL(queue_copy(wanted, find_agent(to), find_agent(from), dependencies));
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
	make_progress();
	fake_leave(__func__, 0);
}

static bool meets(hsa_signal_value_t value, hsa_signal_condition_t condition,
		  hsa_signal_value_t other)
{
	switch (condition) {
	case HSA_SIGNAL_CONDITION_EQ:
		return value == other;
	case HSA_SIGNAL_CONDITION_NE:
		return value != other;
	case HSA_SIGNAL_CONDITION_LT:
		return value < other;
	default:
		return value >= other;
	}
}

static void add_handler(struct handler *handler)
{
	handler->next = handlers;
	handlers = handler;
}

static struct handler *take_due_handler(void)
{
	for (struct handler **link = &handlers; *link; link = &(*link)->next) {
		struct handler *handler = *link;

		if (meets(live(handler->signal)->value, handler->condition, handler->value)) {
			*link = handler->next;
			return handler;
		}
	}
	return NULL;
}

static void run_handler(struct handler *handler)
{
	hsa_signal_value_t value = live(handler->signal)->value;

	fake_unlock();
	bool stays = handler->function(value, handler->arg);

	fake_lock();
	if (stays)
		add_handler(handler);
	else
		free(handler);
}

static void *run_handlers(void *unused)
{
	fake_lock();
	while (handlers) {
		struct handler *handler = take_due_handler();

		if (handler)
			run_handler(handler);
		else
			fake_wait();
	}
	has_event_thread = false;
	fake_unlock();
	return unused;
}

static hsa_status_t watch(struct handler wanted)
{
	if (!*link_to(wanted.signal))
		return HSA_STATUS_ERROR_INVALID_SIGNAL;
	if (!wanted.function)
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	if (!has_event_thread)
		fake_start_thread(run_handlers);
	has_event_thread = true;
	add_handler(memcpy(fake_new(sizeof(wanted)), &wanted, sizeof(wanted)));
	fake_wake();
	return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t condition,
					  hsa_signal_value_t value, hsa_amd_signal_handler function,
					  void *arg)
{
	struct handler wanted = { NULL, signal, condition, value, function, arg };

	return RUNTIME_CALL(watch(wanted));
}
