/* cuda-newer.c - the calls that the old fake libcuda lacks, pools apart. */
#include "cuda-fake.h"

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
	return CUDA_CALL(NEEDS_NOTHING, resolve_stream(&stream) ?: GIVE(context, stream->context));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
	return CUDA_CALL(NEEDS_HEALTH, resolve_stream(&stream) ?: capture_status(stream, status));
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	/* Alone among the real driver's calls, it works after a cuInit that has failed. */
	return FAKE_CALL((has_init_failed() ? 0 : admit(NEEDS_NOTHING))
				 ?: exchange_capture_mode(mode));
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
	return CUDA_CALL(NEEDS_NO_CAPTURE, check_device(device) ?: release_primary(device));
}

static CUresult get_id(CUcontext context, unsigned long long *id)
{
	if (!context)
		return check_current_context() ?: GIVE(id, current_context()->id);
	check_context_handle(context);
	if (!context->id)
		fake_violation("cuCtxGetId was given a context that has been reset");
	return GIVE(id, context->id);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
	return CUDA_CALL(NEEDS_NO_CAPTURE, get_id(context, id));
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
	return CUDA_CALL(NEEDS_HEALTH, record_context(context, event));
}

DEFINE(cuCtxSetFlags, (unsigned int flags), NEEDS_CONTEXT,
       (current_context()->flags = flags, CUDA_SUCCESS))

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx *green)
{
	return CUDA_CALL(NEEDS_NOTHING, resolve_stream(&stream)
						?: GIVE(green, stream->context->is_green
								       ? (CUgreenCtx)stream->context
								       : NULL));
}
