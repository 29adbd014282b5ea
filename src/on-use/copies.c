/* copies.c - copy registered blocks directly, and keep what programs expect of pageable ones.
 *
 * When the call returns, its source has been read and its destination written.  A download waits
 * for that, as the driver's own does.  An upload waits only on a stream that is free to run: any
 * other may be waiting for this very thread, so there the source is moved to a stage.
 *
 * Whoever ends a registration waits for its users.  So a thread sees out the stream's earlier work
 * first, and is a user only for as long as its own transfer takes. */
#include "on-use/gains.h"
#include "on-use/lull.h"
#include "on-use/modules.h"
#include "on-use/operands.h"
#include "on-use/registrar.h"
#include "on-use/stages.h"
#include "on-use/waits.h"
#include "preload/hooks.h"

/* The driver sends a smaller pageable upload off at once, which beats any wait. */
#define WORTH_WAITING_FOR (64 * PIN_KIB)

struct copy {
	struct call *call;
	CUstream stream;
	bool is_asynchronous;
	bool is_batch;
	bool is_stream_free;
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

/* The driver refuses to treat pageable memory as a device's, in a fill say, and would accept it
 * registered.  So there the registration ends, unless the device stays too busy for that. */
static void leave_alone(const struct operand *operand, void *unused)
{
	(void)unused;
	if (!pin_use.leave_alone(operand->region) || operand->access != NAMES ||
	    !begin_lull(PIN_WAIT_FOR_BUSY_DEVICE))
		return;
	end_registration(operand->region);
	end_lull();
}

CUresult on_leave_alone(struct call *call)
{
	if (names_our_memory(call)) {
		PIN_UNCANCELLABLE;

		for_each_operand(call, leave_alone, NULL);
	}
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
	enum pin_use_state state = pin_use.count(operand->region, operand->start, operand->span,
						 bytes >= WORTH_WAITING_FOR ? bytes : 0);

	copy->bytes += bytes;
	copy->writes |= operand->access == WRITES;
	copy->names_registered |= state == PIN_USE_REGISTERED;
	if (state == PIN_USE_DUE && !has_stood_down() && !why_no_gain())
		copy->due = operand->region;
}

static void begin_use(const struct operand *operand, void *arg)
{
	struct copy *copy = arg;
	bool is_registered = pin_use.begin(operand->region);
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
	pin_use.end(operand->region);
}

static bool is_capturing(CUstream stream)
{
	CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;

	return cuda.cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
	       status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* The driver makes a copy from host to host in stream order, before it returns. */
static bool is_to_host(struct copy *copy)
{
	CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
	uintptr_t destination = copy->is_batch ? 0 : destination_of(copy->call);
	unsigned int type = 0;
	RELAX_CAPTURE;

	return destination &&
	       cuda.cuPointerGetAttributes(1, &attribute, &(void *){ &type }, destination) ==
		       CUDA_SUCCESS &&
	       type != CU_MEMORYTYPE_DEVICE;
}

/* A copy that would wait for the stream anyway does so here. */
static bool see_to_stream(struct copy *copy)
{
	if (copy->writes || !copy->is_asynchronous || is_to_host(copy))
		return await_stream(copy->stream) == CUDA_SUCCESS;
	return (copy->is_batch || copy->bytes >= WORTH_WAITING_FOR) && is_free_to_run(copy->stream);
}

static CUresult send_and_wait(struct copy *copy)
{
	size_t direct_bytes = copy->read_bytes + copy->written_bytes;
	CUresult result = forward(copy->call);

	if (result == CUDA_SUCCESS && copy->is_asynchronous && direct_bytes > 0)
		result = await_stream(copy->stream);
	if (result == CUDA_SUCCESS && direct_bytes > 0)
		count(DIRECT, direct_bytes);
	return result;
}

static CUresult send(struct copy *copy)
{
	CUresult result;

	if (copy->is_stream_free || !copy->is_asynchronous || copy->writes || copy->read_bytes == 0)
		return send_and_wait(copy);
	if (copy->is_batch ? !send_batch_from_stages(copy->call, &result)
			   : !send_from_stage(copy->call, &copy->source, &result))
		return send_and_wait(copy);
	if (result == CUDA_SUCCESS)
		count(STAGED, copy->read_bytes);
	return result;
}

/* A graph replays its addresses later, and a batch may read its sources later.  Their blocks'
 * registrations must neither come nor go meanwhile. */
static PIN_NOINLINE CUresult copy_ours(struct call *call, bool is_batch)
{
	struct copy copy = { .call = call,
			     .stream = stream_of(call),
			     .is_asynchronous = word_for(call, 's'),
			     .is_batch = is_batch };
	PIN_UNCANCELLABLE;

	if (pin_are_calls_rerouted())
		stand_down("another library has rerouted madvise, which can part a block from its "
			   "pages");
	if (!cuda.cuThreadExchangeStreamCaptureMode)
		return forward(call);
	for_each_operand(call, preview, &copy);
	bool may_be_direct = copy.names_registered || copy.due || is_batch;

	if ((copy.is_asynchronous || may_be_direct) && is_capturing(copy.stream))
		return on_leave_alone(call);
	copy.is_stream_free = may_be_direct && see_to_stream(&copy);
	if (is_batch && !copy.is_stream_free)
		for_each_operand(call, leave_alone, NULL);
	if (copy.due && copy.is_stream_free) {
		survey_modules();
		register_here(copy.due);
	}
	for_each_operand(call, begin_use, &copy);
	/* Another thread may have had the block registered just now. */
	if (!may_be_direct && copy.read_bytes > 0)
		copy.is_stream_free = see_to_stream(&copy);
	CUresult result = send(&copy);

	if (result == CUDA_SUCCESS && copy.pageable_bytes > 0)
		count(PAGEABLE, copy.pageable_bytes);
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
