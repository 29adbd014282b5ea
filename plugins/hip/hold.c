/* hold.c - follow a HIP stream's progress with a callback, which sets the flag that is the token.
 *
 * Not with an event: asking about one spoils any capture that its stream has since begun. */
#include "hip.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { CAPTURE_STATUS_NONE = 0, PENDING = -1 };

static int refuse_if_capturing(struct hip_stream *stream)
{
	int capture = CAPTURE_STATUS_NONE;
	int status = HIP_CALL(hipStreamIsCapturing, (stream, &capture), "%p -> %d", (void *)stream,
			      capture);

	if (status == HIP_ERROR_STREAM_CAPTURE_IMPLICIT || capture != CAPTURE_STATUS_NONE)
		return hip.host->fail(ENOTSUP,
				      "stream %p is capturing a graph, or would wait for one that "
				      "is; keep the block until the graph is destroyed",
				      (void *)stream);
	return hip_check("hipStreamIsCapturing", status);
}

/* Release, paired with the acquire in hip_hold_poll(): the stream's earlier work is over. */
static void note_outcome(struct hip_stream *stream, int status, void *outcome)
{
	(void)stream;
	atomic_store_explicit((atomic_int *)outcome, status, memory_order_release);
}

static int mark_stream(struct hip_stream *stream, uintptr_t *token)
{
	atomic_int *outcome = malloc(sizeof(*outcome));

	if (!outcome)
		return hip.host->fail(ENOMEM, "no memory for the hold's record");
	atomic_init(outcome, PENDING);
	int error = HIP_TRY(hipStreamAddCallback, (stream, note_outcome, outcome, 0), "%p",
			    (void *)stream);

	if (error)
		free(outcome);
	else
		*token = (uintptr_t)outcome;
	return error;
}

int hip_hold_begin(void *user_data, uintptr_t work, uintptr_t *token)
{
	struct hip_stream *stream = (struct hip_stream *)work;
	struct hip_visit visit;

	(void)user_data;
	if (!hip_enter(&visit))
		return hip_fail_at_exit();
	int error = refuse_if_capturing(stream) ?: mark_stream(stream, token);

	hip_leave(&visit);
	return error;
}

int hip_hold_poll(void *user_data, uintptr_t token)
{
	int status = atomic_load_explicit((atomic_int *)token, memory_order_acquire);

	(void)user_data;
	if (status == PENDING)
		return hip_is_torn_down() ? hip_fail_at_exit() : EAGAIN;
	return status == HIP_SUCCESS
		       ? 0
		       : hip.host->fail(EIO, "the stream's work failed with error %d", status);
}

void hip_hold_end(void *user_data, uintptr_t token)
{
	(void)user_data;
	free((void *)token);
}
