/* waits.c - mark a stream's or a context's work with an event, and ask about it or wait for it. */
#include "on-use/waits.h"

#include "on-use/contexts.h"

/* NULL if the stream is another context's, or the driver fails. */
static CUevent mark(CUstream stream, unsigned int flags)
{
	CUevent event = NULL;

	if (cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING | flags) != CUDA_SUCCESS)
		return NULL;
	if (cuda.cuEventRecord(event, stream) == CUDA_SUCCESS)
		return event;
	cuda.cuEventDestroy_v2(event);
	return NULL;
}

/* By an event, so as not to wait for what other threads queue afterwards. */
CUresult await_stream(CUstream stream)
{
	unsigned int flags = 0;
	RELAX_CAPTURE;

	cuda.cuCtxGetFlags(&flags);
	CUevent event =
		mark(stream, flags & CU_CTX_SCHED_BLOCKING_SYNC ? CU_EVENT_BLOCKING_SYNC : 0);

	if (!event)
		return cuda.cuStreamSynchronize(stream);
	CUresult result = cuda.cuEventSynchronize(event);

	cuda.cuEventDestroy_v2(event);
	return result;
}

/* Even an idle device may take a moment to pass an event.  The last question comes after the
 * deadline, as this thread may have been off its CPU. */
static bool is_passed_at_once(CUevent event)
{
	uint64_t deadline = pin_now() + PIN_WAIT_FOR_IDLE_DEVICE;

	for (bool is_late = false;; is_late = pin_now() > deadline) {
		CUresult result = cuda.cuEventQuery(event);

		if (result != CUDA_ERROR_NOT_READY || is_late)
			return result == CUDA_SUCCESS;
	}
}

/* The query knows only the stream's own work.  An event also waits for the legacy stream, or there
 * for the blocking ones. */
bool is_free_to_run(CUstream stream)
{
	RELAX_CAPTURE;
	CUevent event = cuda.cuStreamQuery(stream) == CUDA_SUCCESS ? mark(stream, 0) : NULL;

	if (!event)
		return false;
	bool is_free = is_passed_at_once(event);

	cuda.cuEventDestroy_v2(event);
	return is_free;
}

static bool finish_work(CUcontext unused)
{
	(void)unused;
	return cuda.cuCtxSynchronize() == CUDA_SUCCESS;
}

bool finish_all_work(void)
{
	return holds_in_every_context(finish_work);
}

static bool is_idle(CUcontext context)
{
	CUevent event = NULL;

	if (cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
		return false;
	bool is_so =
		cuda.cuCtxRecordEvent(context, event) == CUDA_SUCCESS && is_passed_at_once(event);

	cuda.cuEventDestroy_v2(event);
	return is_so;
}

bool are_devices_idle(void)
{
	RELAX_CAPTURE;

	return cuda.cuCtxRecordEvent && holds_in_every_context(is_idle);
}
