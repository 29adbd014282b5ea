/* cuda-event.c - the fake libcuda's events. */
#include "cuda-fake.h"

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
	**event = (struct CUevent_st){ .next = events, .context = current_context() };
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
	event->ticket = queue_work(stream, (struct work){});
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	return CUDA_CALL(NEEDS_HEALTH, resolve_stream_for_work(&stream) ?: record(event, stream));
}

static CUresult query(CUevent event)
{
	check_handle(event);
	return event->is_captured ? CUDA_ERROR_CAPTURED_EVENT : queue_poll(event->ticket);
}

CUresult cuEventSynchronize(CUevent event)
{
	return CUDA_CALL(NEEDS_HEALTH | NEEDS_NO_CAPTURE, query(event) == CUDA_ERROR_CAPTURED_EVENT
								  ? CUDA_ERROR_CAPTURED_EVENT
								  : queue_wait(event->ticket));
}

CUresult cuEventQuery(CUevent event)
{
	return CUDA_CALL(NEEDS_HEALTH | NEEDS_NO_CAPTURE, query(event));
}
