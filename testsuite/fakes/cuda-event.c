/* cuda-event.c - the fake libcuda's events. */
#include "cuda-fake.h"

#include <sched.h>

static CUevent events;
static int live;

static void check_handle(CUevent event)
{
	CUevent known = events;

	while (known && known != event)
		known = known->next;
	if (!known || !known->context)
		fake_violation("%p is not an event, or was destroyed", (void *)event);
}

static CUresult create(CUevent *event, unsigned int flags)
{
	if (!event || flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
		return CUDA_ERROR_INVALID_VALUE;
	*event = fake_new(sizeof(**event));
	**event = (struct CUevent_st){ .next = events,
				       .context = current_context(),
				       .is_blocking = flags & CU_EVENT_BLOCKING_SYNC };
	events = *event;
	live++;
	fake_count_objects(1);
	return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned int flags)
{
	return CUDA_CALL(NEEDS_CONTEXT | NEEDS_HEALTH, create(event, flags));
}

static CUresult destroy(CUevent event)
{
	check_handle(event);
	event->context = NULL;
	live--;
	fake_count_objects(-1);
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
	return CUDA_CALL(NEEDS_HEALTH, destroy(event));
}

void drop_events_of(CUcontext context)
{
	for (CUevent event = events; event; event = event->next)
		if (event->context == context)
			destroy(event);
}

int live_events(void)
{
	return FAKE_LOCKED(live);
}

static CUresult record(CUevent event, CUstream stream)
{
	check_handle(event);
	if (owning_context(event->context) != owning_context(stream->context))
		return CUDA_ERROR_INVALID_HANDLE;
	event->is_captured = stream->capture != CU_STREAM_CAPTURE_STATUS_NONE;
	event->covers_context = false;
	event->ticket = options.blind_events ? queue_last_ticket(stream, true)
					     : queue_work(stream, (struct work){});
	return CUDA_SUCCESS;
}

CUresult record_context(CUcontext context, CUevent event)
{
	check_context_handle(context);
	check_handle(event);
	if (event->context != context)
		return CUDA_ERROR_INVALID_HANDLE;
	event->is_captured = false;
	event->covers_context = true;
	event->ticket = options.blind_events ? 0 : queue_last_ticket_of(context, UINT64_MAX);
	return spoil_captures_of(context);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	return CUDA_CALL(NEEDS_HEALTH, resolve_stream_for_work(&stream) ?: record(event, stream));
}

static CUresult query(CUevent event)
{
	check_handle(event);
	if (event->is_captured)
		return CUDA_ERROR_CAPTURED_EVENT;
	return queue_poll(event->covers_context
				  ? queue_last_ticket_of(event->context, event->ticket)
				  : event->ticket);
}

/* A real driver spins unless the event says otherwise.  The fake spares the machine that, except
 * where the program has asked not to spin. */
static CUresult synchronize(CUevent event)
{
	CUresult result;

	while ((result = query(event)) == CUDA_ERROR_NOT_READY) {
		if (event->is_blocking || !(event->context->flags & CU_CTX_SCHED_BLOCKING_SYNC)) {
			fake_wait();
			continue;
		}
		fake_unlock();
		sched_yield();
		fake_lock();
	}
	return result ?: admit(NEEDS_HEALTH);
}

CUresult cuEventSynchronize(CUevent event)
{
	return CUDA_CALL(NEEDS_HEALTH | NEEDS_NO_CAPTURE, synchronize(event));
}

CUresult cuEventQuery(CUevent event)
{
	return CUDA_CALL(NEEDS_HEALTH | NEEDS_NO_CAPTURE, query(event));
}
