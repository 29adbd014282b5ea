/* events.c - the events on which ROCr sleeps while it waits for a signal. */
#include "driver.h"

static struct event {
	bool exists;
	bool resets_itself;
	bool is_set;
	int waiters;
	uint64_t raised_at; /* by `ticks`, so that every waiter sees it */
} events[KFD_SIGNAL_EVENT_LIMIT];

static uint64_t ticks;

static struct event *event_with_id(uint32_t id)
{
	return id < KFD_SIGNAL_EVENT_LIMIT && events[id].exists ? &events[id] : NULL;
}

int create_event(struct kfd_ioctl_create_event_args *arguments)
{
	uint32_t id = 1;

	lock_driver();
	while (id < KFD_SIGNAL_EVENT_LIMIT && (events[id].exists || events[id].waiters))
		id++;
	if (id < KFD_SIGNAL_EVENT_LIMIT)
		events[id] =
			(struct event){ .exists = true, .resets_itself = arguments->auto_reset };
	unlock_driver();
	arguments->event_id = arguments->event_slot_index = arguments->event_trigger_data = id;
	arguments->event_page_offset = EVENTS_OFFSET;
	return id < KFD_SIGNAL_EVENT_LIMIT ? 0 : ENOSPC;
}

void raise_event(uint32_t id)
{
	struct event *event = event_with_id(id);

	if (!event)
		return;
	event->is_set = !event->resets_itself || event->waiters == 0;
	event->raised_at = ++ticks;
	announce_change();
}

int change_event(unsigned int number, uint32_t id)
{
	lock_driver();
	struct event *event = event_with_id(id);

	if (event && number != _IOC_NR(AMDKFD_IOC_RESET_EVENT))
		raise_event(id);
	if (event && number != _IOC_NR(AMDKFD_IOC_SET_EVENT))
		event->is_set = false;
	if (event && number == _IOC_NR(AMDKFD_IOC_DESTROY_EVENT))
		event->exists = false;
	unlock_driver();
	return event ? 0 : EINVAL;
}

static void begin_waiting(struct event *event)
{
	event->waiters++;
	if (event->is_set)
		event->raised_at = ++ticks;
	if (event->resets_itself)
		event->is_set = false;
}

static bool is_satisfied(const struct kfd_ioctl_wait_events_args *arguments, uint64_t start)
{
	const struct kfd_event_data *list = as_pointer(arguments->events_ptr);
	uint32_t raised = 0;

	for (uint32_t i = 0; i < arguments->num_events; i++)
		raised += events[list[i].event_id].raised_at > start;
	return arguments->wait_for_all ? raised == arguments->num_events : raised > 0;
}

static int wait_locked(struct kfd_ioctl_wait_events_args *arguments)
{
	const struct kfd_event_data *list = as_pointer(arguments->events_ptr);
	uint64_t end = nanoseconds() + (uint64_t)arguments->timeout * 1000000;
	struct timespec deadline = { (time_t)(end / 1000000000), (long)(end % 1000000000) };
	uint64_t start = ticks;

	for (uint32_t i = 0; i < arguments->num_events; i++)
		if (!event_with_id(list[i].event_id))
			return EINVAL;
	for (uint32_t i = 0; i < arguments->num_events; i++)
		begin_waiting(&events[list[i].event_id]);
	while (!is_satisfied(arguments, start) && await_change(&deadline))
		continue;
	arguments->wait_result = is_satisfied(arguments, start) ? KFD_IOC_WAIT_RESULT_COMPLETE
								: KFD_IOC_WAIT_RESULT_TIMEOUT;
	for (uint32_t i = 0; i < arguments->num_events; i++)
		events[list[i].event_id].waiters--;
	return 0;
}

int wait_for_events(struct kfd_ioctl_wait_events_args *arguments)
{
	lock_driver();
	int error = wait_locked(arguments);

	unlock_driver();
	return error;
}
