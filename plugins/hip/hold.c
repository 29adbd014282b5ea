/* hold.c - follow a HIP stream's progress with a callback, which sets a flag in the token.
 *
 * Not with an event: asking about one spoils any capture that its stream has since begun.  During
 * a capture the callback is the destructor of a user object, which the graph keeps. */
#include "hip.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { CAPTURE_STATUS_NONE = 0, CAPTURE_STATUS_ACTIVE = 1, PENDING = -1 };
enum { NO_DESTRUCTOR_SYNC = 1, MOVE_REFERENCE = 1 };

/* The oldest version in which a graph's executables and launches were seen to keep its objects. */
enum { FIRST_TO_KEEP_OBJECTS = 603 };

struct marker {
	atomic_int outcome;
	bool follows_graph;
};

/* Release, paired with the acquire in hip_hold_poll(): the stream's earlier work is over. */
static void note_outcome(struct hip_stream *stream, int status, void *marker)
{
	(void)stream;
	atomic_store_explicit(&((struct marker *)marker)->outcome, status, memory_order_release);
}

static void note_end_of_graph(void *marker)
{
	note_outcome(NULL, HIP_SUCCESS, marker);
}

/* An object that the graph refuses is not released, as its destructor would use the marker. */
static int follow_graph(struct hip_stream *stream, struct marker *marker)
{
	int capture = CAPTURE_STATUS_NONE;
	unsigned long long id;
	void *graph = NULL;
	void *object = NULL;
	const void *last_nodes;
	size_t count;

	if (hip.version < FIRST_TO_KEEP_OBJECTS || !hip.hipGraphRetainUserObject)
		return hip.host->fail(
			ENOTSUP,
			"stream %p is capturing a graph, whose end a HIP older than "
			"6.3 does not tell; keep the block until the graph is destroyed",
			(void *)stream);
	marker->follows_graph = true;
	return HIP_TRY(hipStreamGetCaptureInfo_v2, (stream, &capture, &id, &graph, &last_nodes, &count), "%p -> %d, %p", (void *)stream, capture, graph)
		       ?: HIP_TRY(hipUserObjectCreate, (&object, marker, note_end_of_graph, 1, NO_DESTRUCTOR_SYNC), "-> %p", object)
		       ?: HIP_TRY(hipGraphRetainUserObject, (graph, object, 1, MOVE_REFERENCE), "%p on %p", object, graph);
}

static int mark_stream(struct hip_stream *stream, struct marker *marker)
{
	int capture = CAPTURE_STATUS_NONE;
	int status = HIP_CALL(hipStreamIsCapturing, (stream, &capture), "%p -> %d", (void *)stream,
			      capture);

	if (status == HIP_SUCCESS && capture == CAPTURE_STATUS_ACTIVE)
		return follow_graph(stream, marker);
	if (status == HIP_ERROR_STREAM_CAPTURE_IMPLICIT || capture != CAPTURE_STATUS_NONE)
		return hip.host->fail(
			ENOTSUP,
			"stream %p is capturing a graph that has failed, or would wait "
			"for a stream that is capturing",
			(void *)stream);
	return hip_check("hipStreamIsCapturing", status)
		       ?: HIP_TRY(hipStreamAddCallback, (stream, note_outcome, marker, 0), "%p",
				  (void *)stream);
}

int hip_hold_begin(void *user_data, uintptr_t work, uintptr_t *token)
{
	struct hip_visit visit;

	(void)user_data;
	if (!hip_enter(&visit))
		return hip_fail_at_exit();
	struct marker *marker = malloc(sizeof(*marker));

	if (marker)
		*marker = (struct marker){ .outcome = PENDING };
	int error = marker ? mark_stream((struct hip_stream *)work, marker)
			   : hip.host->fail(ENOMEM, "no memory for the hold's record");

	hip_leave(&visit);
	if (error)
		free(marker);
	else
		*token = (uintptr_t)marker;
	return error;
}

int hip_hold_poll(void *user_data, uintptr_t token)
{
	int status = atomic_load_explicit(&((struct marker *)token)->outcome, memory_order_acquire);

	(void)user_data;
	if (status == PENDING)
		return hip_is_torn_down() ? hip_fail_at_exit() : EAGAIN;
	return status == HIP_SUCCESS
		       ? 0
		       : hip.host->fail(EIO, "the stream's work failed with error %d", status);
}

uint32_t hip_hold_flags(void *user_data, uintptr_t token)
{
	(void)user_data;
	return ((const struct marker *)token)->follows_graph ? PIN_HOLD_FOLLOWS_GRAPH
							     : PIN_HOLD_ENDS_ALONE;
}

void hip_hold_end(void *user_data, uintptr_t token)
{
	(void)user_data;
	free((void *)token);
}
