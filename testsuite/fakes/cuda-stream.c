/* cuda-stream.c - the fake libcuda's streams, and the rules of graph capture. */
#include "cuda-fake.h"

static CUstream streams;
static __thread CUstreamCaptureMode thread_mode;

static CUstream new_stream(CUstream alias, bool is_blocking)
{
	CUstream stream = fake_new(sizeof(*stream));

	*stream = (struct CUstream_st){ .next = streams,
					.context = current_context(),
					.alias = alias,
					.thread = pthread_self(),
					.is_blocking = is_blocking };
	streams = stream;
	return stream;
}

static CUstream default_stream(CUstream alias)
{
	for (CUstream stream = streams; stream; stream = stream->next)
		if (stream->alias == alias && stream->context == current_context() &&
		    (alias == CU_STREAM_LEGACY || pthread_equal(stream->thread, pthread_self())))
			return stream;
	return new_stream(alias, true);
}

CUresult resolve_stream(CUstream *stream)
{
	if ((uintptr_t)*stream <= (uintptr_t)CU_STREAM_PER_THREAD)
		return check_current_context()
			       ?: GIVE(stream, default_stream(*stream ?: CU_STREAM_LEGACY));
	CUstream known = streams;

	while (known && known != *stream)
		known = known->next;
	if (!known || !known->context || known->is_destroyed)
		fake_violation("%p is not a stream, or was destroyed", (void *)*stream);
	return CUDA_SUCCESS;
}

/* Work on the legacy stream would wait for a blocking stream that is being captured. */
static CUstream capture_entangled_with(CUstream stream)
{
	for (CUstream other = streams; other && stream->alias == CU_STREAM_LEGACY;
	     other = other->next)
		if (other->capture && other->is_blocking && other->context == stream->context)
			return other;
	return NULL;
}

static CUresult spoil(CUstream stream, CUresult error)
{
	stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
	return error;
}

CUresult resolve_stream_for_work(CUstream *stream)
{
	CUresult result = resolve_stream(stream);

	if (result != CUDA_SUCCESS)
		return result;
	if (capture_entangled_with(*stream))
		return spoil(capture_entangled_with(*stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	if ((*stream)->capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
		return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
	return CUDA_SUCCESS;
}

CUresult capture_status(CUstream stream, CUstreamCaptureStatus *status)
{
	return capture_entangled_with(stream) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
					      : GIVE(status, stream->capture);
}

CUresult exchange_capture_mode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode before = thread_mode;

	if (!mode || *mode < 0 || *mode > CU_STREAM_CAPTURE_MODE_RELAXED)
		return CUDA_ERROR_INVALID_VALUE;
	thread_mode = *mode;
	return GIVE(mode, before);
}

static bool bars_this_thread(CUstream stream)
{
	if (!stream->capture || stream->capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
	    thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
		return false;
	return pthread_equal(stream->thread, pthread_self()) ||
	       (stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
		thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult check_no_capture(void)
{
	CUresult result = CUDA_SUCCESS;

	for (CUstream stream = streams; stream; stream = stream->next)
		if (bars_this_thread(stream))
			result = spoil(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	return result;
}

CUresult spoil_captures_of(CUcontext context)
{
	CUresult result = CUDA_SUCCESS;

	for (CUstream stream = streams; stream; stream = stream->next)
		if (stream->capture && stream->context == context)
			result = spoil(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	return result;
}

CUresult begin_capture(CUstream stream, CUstreamCaptureMode mode)
{
	if (stream->alias == CU_STREAM_LEGACY)
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	if (stream->capture)
		return CUDA_ERROR_ILLEGAL_STATE;
	stream->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
	stream->capture_mode = mode;
	stream->graph = new_graph();
	stream->thread = pthread_self();
	return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
	return CUDA_CALL(NEEDS_HEALTH, resolve_stream(&stream) ?: begin_capture(stream, mode));
}

CUresult end_capture(CUstream stream, CUgraph *graph)
{
	CUstreamCaptureStatus status = stream->capture;

	if (!status || !graph)
		return CUDA_ERROR_ILLEGAL_STATE;
	stream->capture = CU_STREAM_CAPTURE_STATUS_NONE;
	*graph = status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? stream->graph : NULL;
	if (!*graph)
		destroy_graph(stream->graph);
	return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
	return CUDA_CALL(NEEDS_HEALTH, resolve_stream(&stream) ?: end_capture(stream, graph));
}

CUresult cuGraphDestroy(CUgraph graph)
{
	return CUDA_CALL(NEEDS_NOTHING, destroy_graph(graph));
}

static CUresult create(CUstream *stream, unsigned int flags)
{
	if (!stream || flags & ~CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_INVALID_VALUE;
	*stream = new_stream(NULL, flags == 0);
	fake_count_objects(1);
	return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned int flags)
{
	return CUDA_CALL(NEEDS_CONTEXT | NEEDS_HEALTH, create(stream, flags));
}

/* Its queued work still runs. */
static CUresult destroy(CUstream stream)
{
	if (stream->alias || stream->is_destroyed)
		return CUDA_ERROR_INVALID_HANDLE;
	stream->is_destroyed = true;
	fake_count_objects(-1);
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
	return CUDA_CALL(NEEDS_NOTHING, resolve_stream(&stream) ?: destroy(stream));
}

void drop_streams_of(CUcontext context)
{
	for (CUstream stream = streams; stream; stream = stream->next) {
		if (stream->context == context) {
			destroy(stream);
			if (stream->capture)
				destroy_graph(stream->graph);
			stream->context = NULL;
			stream->capture = CU_STREAM_CAPTURE_STATUS_NONE;
		}
	}
}

static CUresult resolve_for_waiting(CUstream *stream)
{
	return resolve_stream_for_work(stream)
		       ?: (*stream)->capture ? spoil(*stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
					     : CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
	return CUDA_CALL(
		NEEDS_HEALTH | NEEDS_NO_CAPTURE,
		resolve_for_waiting(&stream)
			?: queue_poll(queue_last_ticket(stream, !options.query_sees_legacy)));
}

CUresult cuStreamSynchronize(CUstream stream)
{
	return CUDA_CALL(NEEDS_HEALTH | NEEDS_NO_CAPTURE,
			 resolve_for_waiting(&stream)
				 ?: queue_wait(queue_work(stream, (struct work){})));
}

static CUresult launch(CUstream stream, void (*callback)(void *), void *arg)
{
	if (!callback)
		return CUDA_ERROR_INVALID_VALUE;
	queue_work(stream, (struct work){ .callback = callback, .arg = arg });
	return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, void (*callback)(void *), void *arg)
{
	return CUDA_CALL(NEEDS_HEALTH,
			 resolve_stream_for_work(&stream) ?: launch(stream, callback, arg));
}

void pause_stream(CUstream stream, bool paused)
{
	fake_lock();
	if (resolve_stream(&stream) != CUDA_SUCCESS)
		fake_violation("a default stream cannot be paused without a context");
	stream->is_paused = paused;
	fake_wake();
	fake_unlock();
}
