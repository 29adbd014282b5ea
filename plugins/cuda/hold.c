/* hold.c - follow a stream's progress with pooled events.
 *
 * A token is a marker, which keeps a reference to its context's record.  An event that is
 * recorded during a capture can never be queried, so there the token is a watch on the graph. */
#include "callbacks.h"
#include "graph.h"
#include "visit.h"

#include <errno.h>
#include <stdlib.h>

enum { FOLLOWS_GRAPH = 1 };

static struct graph_watch *watch_of(uintptr_t token)
{
	return token & FOLLOWS_GRAPH ? (struct graph_watch *)(token - FOLLOWS_GRAPH) : NULL;
}

static int ask_if_capturing(CUstream stream, bool *is_capturing)
{
	CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;

	if (!cuda.cuStreamIsCapturing)
		return 0;
	struct cuda_status status =
		CALL(cuStreamIsCapturing, (stream, &capture), "%p -> %d", (void *)stream, capture);

	if (status.code == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
		return cuda.host->fail(ENOTSUP, "the default stream cannot be used "
						"while a blocking stream is capturing a graph");
	*is_capturing = capture != CU_STREAM_CAPTURE_STATUS_NONE;
	return status.code ? cuda_fail(EIO, status) : 0;
}

static struct cuda_status get_marker(struct context *context, struct marker **marker)
{
	CUevent event = NULL;

	*marker = context_take_marker(context);
	if (*marker)
		return CUDA_OK;
	*marker = calloc(1, sizeof(**marker));
	if (!*marker)
		return CUDA_NO_MEMORY;
	struct cuda_status status = CALL(cuEventCreate, (&event, CU_EVENT_DISABLE_TIMING),
					 "flags %d -> %p", CU_EVENT_DISABLE_TIMING, (void *)event);

	if (status.code)
		free(*marker);
	else
		**marker = (struct marker){ .context = context, .event = event };
	return status;
}

static int mark_stream(struct visit *visit, CUstream stream, uintptr_t *token)
{
	struct context *context = visit->context;
	struct marker *marker;
	struct cuda_status status = get_marker(context, &marker);

	if (status.code)
		return cuda_fail(status.code == CUDA_ERROR_OUT_OF_MEMORY ? ENOMEM : EIO, status);
	/* A default stream's handle means that of the current context. */
	visit_leave_primary(visit);
	status = CALL(cuEventRecord, (marker->event, stream), "%p on %p", (void *)marker->event,
		      (void *)stream);
	if (status.code) {
		context_pool_marker(marker);
		return cuda_fail(EIO, status);
	}
	context_get(context);
	*token = (uintptr_t)marker;
	return 0;
}

int cuda_hold_begin(void *user_data, uintptr_t work, uintptr_t *token)
{
	CUstream stream = (CUstream)work;
	struct visit visit = { 0 };
	struct graph_watch *watch = NULL;
	bool is_capturing = false;
	int error = ask_if_capturing(stream, &is_capturing);

	(void)user_data;
	if (!error && is_capturing && !(error = graph_watch_begin(stream, &watch)))
		*token = (uintptr_t)watch + FOLLOWS_GRAPH;
	if (error || is_capturing)
		return error;
	struct cuda_status status = visit_stream(&visit, stream);

	error = status.code ? cuda_fail(EIO, status) : mark_stream(&visit, stream, token);
	visit_end(&visit);
	return error;
}

static int poll_marker(const struct marker *marker)
{
	struct visit visit = { 0 };
	struct cuda_status status = visit_relax(&visit);

	if (!status.code)
		status = context_check(marker->context);
	/* The work has gone with the context, and so has the event. */
	bool is_gone = status.code == CONTEXT_GONE;

	if (!status.code)
		status = CALL(cuEventQuery, (marker->event), "%p", (void *)marker->event);
	visit_end(&visit);
	if (is_gone)
		return 0;
	if (status.code == CUDA_ERROR_NOT_READY)
		return EAGAIN;
	if (status.code == CUDA_ERROR_DEINITIALIZED)
		return cuda_fail(ESHUTDOWN, status);
	return status.code ? cuda_fail(EIO, status) : 0;
}

int cuda_hold_poll(void *user_data, uintptr_t token)
{
	(void)user_data;
	if (watch_of(token))
		return graph_is_gone(watch_of(token)) ? 0 : EAGAIN;
	return poll_marker((const struct marker *)token);
}

uint32_t cuda_hold_flags(void *user_data, uintptr_t token)
{
	(void)user_data;
	return watch_of(token) ? PIN_HOLD_FOLLOWS_GRAPH : PIN_HOLD_ENDS_ALONE;
}

void cuda_hold_end(void *user_data, uintptr_t token)
{
	(void)user_data;
	if (watch_of(token)) {
		graph_watch_end(watch_of(token));
		return;
	}
	struct marker *marker = (struct marker *)token;
	struct context *context = marker->context;

	context_pool_marker(marker);
	context_put(context);
}
