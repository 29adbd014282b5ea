/* cuda-newer.c - the calls that the old fake libcuda lacks, pools apart. */
#include "cuda-fake.h"

#include <string.h>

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

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx *green)
{
	return CUDA_CALL(NEEDS_NOTHING, resolve_stream(&stream)
						?: GIVE(green, stream->context->is_green
								       ? (CUgreenCtx)stream->context
								       : NULL));
}

/* The latest version of a function comes last in the lists. */
CUresult cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags,
			     int *status)
{
#define AS_ENTRY(function, parameters) { #function, (void *)(function) },
	static const struct {
		const char *name;
		void *address;
	} functions[] = { CUDA_FUNCTIONS(AS_ENTRY) CUDA_NEWER_FUNCTIONS(
		AS_ENTRY) CUDA_MORE_FUNCTIONS(AS_ENTRY) CUDA_VERSIONED_FUNCTIONS(AS_ENTRY) };
	size_t length = strlen(name);

	(void)version;
	(void)flags;
	*found = NULL;
	for (size_t i = 0; i < sizeof(functions) / sizeof(functions[0]); i++)
		if (strcspn(functions[i].name, "_") == length &&
		    strncmp(functions[i].name, name, length) == 0)
			*found = functions[i].address;
	if (status)
		*status = !*found;
	return CUDA_SUCCESS;
}
