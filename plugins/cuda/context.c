/* context.c - keep a record of each context in use, and notice its end.
 *
 * A primary context is told from its next life by its id.  Any other has no
 * safe test of its own, and an old driver has no ids; there a witness stands in.
 *
 * The lock is never held over a driver call. */
#include "context.h"

#include <stdlib.h>

struct pin_mutex contexts_lock = PIN_MUTEX_INITIALIZER;

static struct context *live PIN_GUARDED_BY(contexts_lock); /* by falling serial */
static uint64_t last_serial PIN_GUARDED_BY(contexts_lock);
static uint64_t deaths PIN_GUARDED_BY(contexts_lock);

struct cuda_status primary_retain(CUdevice device, bool may_start, CUcontext *handle)
{
	unsigned int flags = 0;
	int is_active = 0;

	*handle = NULL;
	if (!may_start) {
		struct cuda_status status =
			CALL(cuDevicePrimaryCtxGetState, (device, &flags, &is_active),
			     "device %d -> active %d", device, is_active);

		if (!status.code && !is_active)
			status.code = CONTEXT_GONE;
		if (status.code)
			return status;
	}
	return CALL(cuDevicePrimaryCtxRetain, (handle, device), "device %d -> %p", device,
		    (void *)*handle);
}

void primary_release(CUdevice device)
{
	if (cuda.cuDevicePrimaryCtxRelease_v2)
		INSIST(CALL(cuDevicePrimaryCtxRelease_v2, (device), "device %d", device));
	else
		INSIST(CALL(cuDevicePrimaryCtxRelease, (device), "device %d", device));
}

void context_get(struct context *context)
{
	pin_mutex_lock(&contexts_lock);
	context->users++;
	pin_mutex_unlock(&contexts_lock);
}

void context_put(struct context *context)
{
	pin_mutex_lock(&contexts_lock);
	bool was_last = --context->users == 0;

	pin_mutex_unlock(&contexts_lock);
	if (!was_last)
		return;
	for (struct marker *marker; (marker = context_take_marker(context));)
		free(marker);
	free(context);
}

struct marker *context_take_marker(struct context *context)
{
	pin_mutex_lock(&contexts_lock);
	struct marker *marker = context->pool;

	if (marker)
		context->pool = marker->next;
	pin_mutex_unlock(&contexts_lock);
	return marker;
}

void context_pool_marker(struct marker *marker)
{
	pin_mutex_lock(&contexts_lock);
	marker->next = marker->context->pool;
	marker->context->pool = marker;
	pin_mutex_unlock(&contexts_lock);
}

struct context *context_next(struct context *previous)
{
	pin_mutex_lock(&contexts_lock);
	struct context *context = live;

	while (previous && context && context->serial >= previous->serial)
		context = context->next;
	if (context)
		context->users++;
	pin_mutex_unlock(&contexts_lock);
	if (previous)
		context_put(previous);
	return context;
}

/* The caller holds a reference besides the list's. */
static void unlist(struct context *context, bool has_died)
{
	pin_mutex_lock(&contexts_lock);
	bool was_live = context->is_live;

	if (was_live) {
		struct context **link = &live;

		while (*link != context)
			link = &(*link)->next;
		*link = context->next;
		context->is_live = false;
		context->users--;
		deaths += has_died;
	}
	pin_mutex_unlock(&contexts_lock);
	/* A reset leaves the count of references as it was. */
	if (was_live && context->is_retained)
		primary_release(context->device);
}

static struct cuda_status get_id(CUcontext handle, unsigned long long *id)
{
	return CALL(cuCtxGetId, (handle, id), "%p -> %llu", (void *)handle, *id);
}

/* 0 if no live context is current, or the driver has no ids.  Tools report each call that fails,
 * so a thread that had no context last time is first asked whether it has one. */
static unsigned long long current_id(void)
{
	static __thread CUcontext handle;
	unsigned long long id = 0;

	if (!cuda.cuCtxGetId)
		return 0;
	if (!handle)
		(void)CALL(cuCtxGetCurrent, (&handle), "-> %p", (void *)handle);
	if (handle && get_id(NULL, &id).code)
		handle = NULL;
	return handle ? id : 0;
}

struct context *context_if_current(void)
{
	unsigned long long id = current_id();

	pin_mutex_lock(&contexts_lock);
	struct context *context = id ? live : NULL;

	while (context && (context->witness || context->id != id))
		context = context->next;
	if (context)
		context->users++;
	pin_mutex_unlock(&contexts_lock);
	return context;
}

static struct cuda_status ask_driver(const struct context *context)
{
	struct cuda_buffer buffer = { 0 };
	struct cuda_status status;
	CUcontext handle;

	if (context->witness) {
		status = cuda_find_buffer(context->witness, &buffer);
		if (!status.code && !buffer.is_pinned)
			status.code = CONTEXT_GONE;
	} else if (context->id && current_id() == context->id) {
		return CUDA_OK;
	} else {
		status = primary_retain(context->device, false, &handle);
		if (!status.code) {
			status = get_id(handle, &buffer.id);
			primary_release(context->device);
		}
	}
	if (!status.code && buffer.id != context->id)
		status.code = CONTEXT_GONE;
	return status;
}

struct cuda_status context_check(struct context *context)
{
	pin_mutex_lock(&contexts_lock);
	bool is_live = context->is_live;

	pin_mutex_unlock(&contexts_lock);
	if (!is_live)
		return (struct cuda_status){ CONTEXT_GONE, "an earlier call" };
	struct cuda_status status = ask_driver(context);

	if (status.code == CONTEXT_GONE)
		unlist(context, true);
	return status;
}

uint64_t context_count_deaths(void)
{
	for (struct context *context = NULL; (context = context_next(context));)
		INSIST(context_check(context));
	pin_mutex_lock(&contexts_lock);
	uint64_t count = deaths;

	pin_mutex_unlock(&contexts_lock);
	return count;
}

static void free_witness(const struct context *context)
{
	if (context->witness)
		INSIST(CALL(cuMemFreeHost, (context->witness), "%p", context->witness));
}

void context_close(struct context *context)
{
	for (struct marker *marker; (marker = context_take_marker(context)); free(marker))
		INSIST(CALL(cuEventDestroy_v2, (marker->event), "%p", (void *)marker->event));
	free_witness(context);
	unlist(context, false);
}

/* Not portable, so that it cannot outlive its context. */
static struct cuda_status make_witness(struct context *context)
{
	struct cuda_buffer buffer = { 0 };
	void *witness = NULL;
	struct cuda_status status =
		CALL(cuMemHostAlloc, (&witness, 1, 0), "1 byte, flags 0 -> %p", witness);

	if (status.code)
		return status;
	context->witness = witness;
	status = cuda_find_buffer(witness, &buffer);
	context->id = buffer.id;
	return status;
}

/* A default stream is the current context's.  The legacy one could spoil a capture. */
static bool is_current_green(void)
{
	CUgreenCtx green = NULL;

	return cuda.cuStreamGetGreenCtx &&
	       !CALL(cuStreamGetGreenCtx, (CU_STREAM_PER_THREAD, &green), "-> %p", (void *)green)
			.code &&
	       green;
}

static struct cuda_status identify(struct context *context)
{
	CUcontext primary;
	struct cuda_status status =
		CALL(cuCtxGetDevice, (&context->device), "-> %d", context->device);

	if (status.code)
		return status;
	status = primary_retain(context->device, false, &primary);
	if (status.code && status.code != CONTEXT_GONE)
		return status;
	context->is_retained = !status.code && primary == context->handle;
	if (!status.code && !context->is_retained)
		primary_release(context->device);
	if (context->is_retained && cuda.cuCtxGetId)
		return get_id(context->handle, &context->id);
	if (!context->is_retained && is_current_green())
		return (struct cuda_status){ CONTEXT_IS_GREEN, "cuStreamGetGreenCtx" };
	return make_witness(context);
}

/* Gives the live record of the handle with a reference: an old one, or else `fresh`. */
static struct context *find_or_list(CUcontext handle, struct context *fresh)
{
	pin_mutex_lock(&contexts_lock);
	struct context *context = live;

	while (context && context->handle != handle)
		context = context->next;
	if (!context && fresh) {
		fresh->next = live;
		fresh->serial = ++last_serial;
		fresh->is_live = true;
		fresh->users = 1;
		context = live = fresh;
	}
	if (context)
		context->users++;
	pin_mutex_unlock(&contexts_lock);
	return context;
}

static struct cuda_status adopt(CUcontext handle, struct context **context)
{
	struct context *fresh = calloc(1, sizeof(*fresh));

	*context = NULL;
	if (!fresh)
		return CUDA_NO_MEMORY;
	fresh->handle = handle;
	struct cuda_status status = identify(fresh);

	if (!status.code)
		*context = find_or_list(handle, fresh);
	if (*context == fresh) {
		cuda.host->debug("cuda: using %s context %p of device %d",
				 fresh->is_retained ? "the primary" : "the program's",
				 (void *)handle, fresh->device);
		return status;
	}
	/* It failed, or another thread was quicker. */
	free_witness(fresh);
	if (fresh->is_retained)
		primary_release(fresh->device);
	free(fresh);
	return status;
}

struct cuda_status context_of_current(CUcontext handle, struct context **context)
{
	*context = find_or_list(handle, NULL);
	if (!*context)
		return adopt(handle, context);
	struct cuda_status status = context_check(*context);

	if (!status.code)
		return status;
	context_put(*context);
	*context = NULL;
	/* The handle may have passed to a new context. */
	return status.code == CONTEXT_GONE ? adopt(handle, context) : status;
}
