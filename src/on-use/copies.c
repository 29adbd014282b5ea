/* copies.c - copy registered blocks directly, and keep what programs expect of pageable ones.
 *
 * When the call returns, its source has been read and its destination written.  A download waits
 * for that, as the driver's own does.  An upload waits only on an idle stream: a busy one may be
 * waiting for this very thread, so there the source is moved to a stage.
 *
 * Whoever ends a registration waits for its users.  So a thread sees out the stream's earlier work
 * first, and is a user only for as long as its own transfer takes. */
#include "on-use/gains.h"
#include "on-use/modules.h"
#include "on-use/operands.h"
#include "on-use/pool.h"
#include "on-use/registrar.h"
#include "preload/glibc.h"

/* The driver sends a smaller pageable upload off at once, which beats any wait. */
#define WORTH_WAITING_FOR (64 * PIN_KIB)

struct copy {
	struct call *call;
	CUstream stream;
	bool is_asynchronous;
	bool is_batch;
	enum { IDLE_STREAM, BUSY_STREAM, UNKNOWN_STREAM } stream_is;
	bool writes;
	bool names_registered;
	struct pin_region *due; /* to be registered */
	size_t bytes;

	/* Of the operands that are registered. */
	struct operand source;
	size_t read_bytes;
	size_t written_bytes;
	size_t pageable_bytes; /* of the others */
};

static void leave_alone(const struct operand *operand, void *unused)
{
	(void)unused;
	pin_core.use_leave_alone(operand->region);
}

CUresult on_leave_alone(struct call *call)
{
	if (names_our_memory(call))
		for_each_operand(call, leave_alone, NULL);
	return forward(call);
}

static void preview(const struct operand *operand, void *arg)
{
	struct copy *copy = arg;

	if (operand->access == NAMES) {
		leave_alone(operand, NULL);
		return;
	}
	size_t bytes = bytes_of(operand);
	enum pin_use_state state =
		pin_core.use_count(operand->region, operand->start, operand->span,
				   bytes >= WORTH_WAITING_FOR ? bytes : 0);

	copy->bytes += bytes;
	copy->writes |= operand->access == WRITES;
	copy->names_registered |= state == PIN_USE_REGISTERED;
	if (state == PIN_USE_DUE && !has_stood_down())
		copy->due = operand->region;
}

static void begin_use(const struct operand *operand, void *arg)
{
	struct copy *copy = arg;
	bool is_registered = pin_core.use_begin(operand->region);
	size_t bytes = operand->access == NAMES ? 0 : bytes_of(operand);

	if (!is_registered) {
		copy->pageable_bytes += bytes;
	} else if (operand->access == WRITES) {
		copy->written_bytes += bytes;
	} else if (operand->access == READS) {
		copy->read_bytes += bytes;
		copy->source = *operand;
	}
}

static void end_use(const struct operand *operand, void *unused)
{
	(void)unused;
	pin_core.use_end(operand->region);
}

/* NULL if the stream is another context's, or the driver fails. */
static CUevent mark(CUstream stream)
{
	CUevent event = NULL;

	if (cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
		return NULL;
	if (cuda.cuEventRecord(event, stream) == CUDA_SUCCESS)
		return event;
	cuda.cuEventDestroy_v2(event);
	return NULL;
}

/* By an event, so as not to wait for what other threads queue afterwards. */
static CUresult await_stream(CUstream stream)
{
	RELAX_CAPTURE;
	CUevent event = mark(stream);

	if (!event)
		return cuda.cuStreamSynchronize(stream);
	CUresult result = cuda.cuEventSynchronize(event);

	cuda.cuEventDestroy_v2(event);
	return result;
}

static bool is_capturing(CUstream stream)
{
	CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;

	return cuda.cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
	       status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* A copy that would wait for the stream anyway does so here. */
static void read_stream(struct copy *copy)
{
	bool would_wait = copy->writes || !copy->is_asynchronous;

	if (!would_wait && !copy->is_batch && copy->bytes < WORTH_WAITING_FOR)
		return;
	RELAX_CAPTURE;
	CUresult result = cuda.cuStreamQuery(copy->stream);

	if (result == CUDA_ERROR_NOT_READY && would_wait)
		result = await_stream(copy->stream);
	if (result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY)
		copy->stream_is = result == CUDA_SUCCESS ? IDLE_STREAM : BUSY_STREAM;
}

static struct buffer *claim_stage(struct context *context, const struct copy *copy)
{
	CUcontext streams = NULL;
	RELAX_CAPTURE;

	if (cuda.cuStreamGetCtx(copy->stream, &streams) != CUDA_SUCCESS ||
	    streams != context->handle)
		return NULL;
	return pool_claim_stage(context, copy->read_bytes);
}

/* A stage that cannot be followed stays out of use until its context ends. */
static void follow(struct buffer *stage, CUstream stream)
{
	RELAX_CAPTURE;
	CUevent event = mark(stream);

	if (event)
		pool_stage(stage, event);
}

/* For want of a pinned stage, a pageable one has the driver do what it would have done.  Returns
 * false if there is no memory for that. */
static bool send_from_stage(struct copy *copy, CUresult *result)
{
	struct context *context UNTIL_SCOPE_ENDS =
		copy->stream_is == BUSY_STREAM && copy->read_bytes >= WORTH_WAITING_FOR
			? get_current_context()
			: NULL;
	struct buffer *stage = context ? claim_stage(context, copy) : NULL;
	char *scratch = stage ? NULL : __libc_malloc(copy->read_bytes);
	struct call staged = *copy->call;
	union parameters room;

	if (!stage && !scratch)
		return false;
	move_source(&staged, &copy->source, stage ? stage->base : scratch, &room);
	*result = forward(&staged);
	if (stage)
		follow(stage, copy->stream);
	if (*result == CUDA_SUCCESS)
		count(stage ? STAGED : PAGEABLE, copy->read_bytes);
	__libc_free(scratch);
	copy->read_bytes = 0;
	return true;
}

static CUresult send(struct copy *copy)
{
	bool is_hasty = copy->is_asynchronous && !copy->is_batch && copy->read_bytes > 0 &&
			(copy->stream_is != IDLE_STREAM || copy->read_bytes < WORTH_WAITING_FOR);
	CUresult result;

	if (!is_hasty || !send_from_stage(copy, &result))
		result = forward(copy->call);
	if (result == CUDA_SUCCESS && copy->is_asynchronous &&
	    copy->read_bytes + copy->written_bytes > 0)
		result = await_stream(copy->stream);
	if (result == CUDA_SUCCESS && copy->read_bytes + copy->written_bytes > 0)
		count(DIRECT, copy->read_bytes + copy->written_bytes);
	if (result == CUDA_SUCCESS && copy->pageable_bytes > 0)
		count(PAGEABLE, copy->pageable_bytes);
	return result;
}

/* A graph replays its addresses later, when a registration may have come or gone.  A batch
 * may ask for its sources to be read in stream order, so they can be neither staged nor waited for.
 */
static PIN_NOINLINE CUresult copy_ours(struct call *call, bool is_batch)
{
	struct copy copy = { .call = call,
			     .stream = stream_of(call),
			     .is_asynchronous = word_for(call, 's'),
			     .is_batch = is_batch,
			     .stream_is = UNKNOWN_STREAM };
	PIN_UNCANCELLABLE;

	if (!cuda.cuThreadExchangeStreamCaptureMode)
		return forward(call);
	for_each_operand(call, preview, &copy);
	bool may_be_direct = copy.names_registered || copy.due || is_batch;

	if ((copy.is_asynchronous || may_be_direct) && is_capturing(copy.stream))
		return on_leave_alone(call);
	if (may_be_direct)
		read_stream(&copy);
	if (is_batch && copy.stream_is != IDLE_STREAM)
		return on_leave_alone(call);
	if (copy.due && copy.stream_is == IDLE_STREAM) {
		survey_modules();
		register_here(copy.due);
	}
	for_each_operand(call, begin_use, &copy);
	CUresult result = send(&copy);

	for_each_operand(call, end_use, NULL);
	return result;
}

CUresult on_copy(struct call *call)
{
	return names_our_memory(call) ? copy_ours(call, false) : forward(call);
}

CUresult on_batch(struct call *call)
{
	return names_our_memory(call) ? copy_ours(call, true) : forward(call);
}
