/* contexts.c - follow contexts and captures, and let go of a context before it ends. */
#include "on-use/contexts.h"

#include "on-use/pool.h"
#include "on-use/registrar.h"

#include <stdlib.h>

/* Never held over a driver call. */
struct pin_mutex contexts_lock = PIN_MUTEX_INITIALIZER;
static pthread_cond_t has_changed = PTHREAD_COND_INITIALIZER;

static struct context *contexts PIN_GUARDED_BY(contexts_lock);
static size_t visitors PIN_GUARDED_BY(contexts_lock);
static _Atomic size_t captures;

static struct context *find(CUcontext handle) PIN_REQUIRES(contexts_lock)
{
	struct context *context = contexts;

	while (context && (context->handle != handle || context->life == ENDED))
		context = context->next;
	return context;
}

static struct context *find_primary(CUdevice device) PIN_REQUIRES(contexts_lock)
{
	struct context *context = contexts;

	while (context && !(context->is_primary && context->device == device))
		context = context->next;
	return context;
}

static struct context *get(CUcontext handle, bool even_if_ending)
{
	pin_mutex_lock(&contexts_lock);
	struct context *context = find(handle);

	if (context && (context->life == ALIVE || even_if_ending))
		context->users++;
	else
		context = NULL;
	pin_mutex_unlock(&contexts_lock);
	return context;
}

struct context *get_context(CUcontext handle)
{
	return get(handle, true);
}

struct context *get_living_context(CUcontext handle)
{
	return get(handle, false);
}

struct context *get_current_context(void)
{
	CUcontext handle = NULL;

	return !has_stood_down() && cuda.cuCtxGetCurrent(&handle) == CUDA_SUCCESS
		       ? get(handle, false)
		       : NULL;
}

void put_context(struct context *context)
{
	pin_mutex_lock(&contexts_lock);
	context->users--;
	pthread_cond_broadcast(&has_changed);
	pin_mutex_unlock(&contexts_lock);
}

static void note_start(CUcontext handle, CUdevice device, bool is_primary)
{
	pin_mutex_lock(&contexts_lock);
	struct context *context = is_primary ? find_primary(device) : contexts;

	while (!is_primary && context && (context->is_primary || context->life != ENDED))
		context = context->next;
	if (!context && (context = calloc(1, sizeof(*context)))) {
		context->next = contexts;
		contexts = context;
	}
	if (context && context->life == ENDED) {
		context->handle = handle;
		context->device = device;
		context->is_primary = is_primary;
		context->life = ALIVE;
	}
	if (context)
		context->retains += is_primary;
	pin_mutex_unlock(&contexts_lock);
}

static void await_users(const struct context *context) PIN_REQUIRES(contexts_lock)
{
	PIN_UNCANCELLABLE;

	while (context->users > 0)
		pin_mutex_await(&has_changed, &contexts_lock, NULL);
}

/* Whether portable memory outlives its context is not documented, so nothing of ours is left to it.
 * Drops the lock over the driver's calls; the context is ENDING, so nobody else ends it meanwhile.
 */
static void let_go(struct context *context, bool is_still_there) PIN_REQUIRES(contexts_lock)
{
	if (!context || context->life != ALIVE)
		return;
	context->life = ENDING;
	await_users(context);
	pin_mutex_unlock(&contexts_lock);
	pool_leave(context, is_still_there);
	end_registrations(context->handle, false);
	pin_mutex_lock(&contexts_lock);
	await_users(context);
	context->life = ENDED;
}

static CUresult start(struct call *call, bool is_primary)
{
	CUresult result = forward(call);

	if (result == CUDA_SUCCESS)
		note_start(*(CUcontext *)*word_for(call, 'x'), (CUdevice)*word_for(call, 'd'),
			   is_primary);
	return result;
}

CUresult on_create(struct call *call)
{
	return start(call, false);
}

CUresult on_retain(struct call *call)
{
	return start(call, true);
}

CUresult on_destroy(struct call *call)
{
	pin_mutex_lock(&contexts_lock);
	struct context *context = find((CUcontext)*word_for(call, 'x'));

	if (context && !context->is_primary)
		let_go(context, true);
	pin_mutex_unlock(&contexts_lock);
	return forward(call);
}

/* Some references are taken and dropped where we cannot see it. */
static void check_on(CUdevice device)
{
	unsigned int flags;
	int is_active;

	if (cuda.cuDevicePrimaryCtxGetState(device, &flags, &is_active) != CUDA_SUCCESS)
		return;
	pin_mutex_lock(&contexts_lock);
	struct context *context = find_primary(device);

	if (!is_active)
		let_go(context, false);
	else if (context && context->life == ENDED)
		context->life = ALIVE;
	pin_mutex_unlock(&contexts_lock);
}

static CUresult end_primary(struct call *call, bool is_reset)
{
	CUdevice device = (CUdevice)*word_for(call, 'd');

	pin_mutex_lock(&contexts_lock);
	struct context *context = find_primary(device);

	if (context && !is_reset && context->retains > 0)
		context->retains--;
	if (context && (is_reset || context->retains == 0))
		let_go(context, true);
	pin_mutex_unlock(&contexts_lock);
	CUresult result = forward(call);

	if (context && !has_stood_down())
		check_on(device);
	return result;
}

CUresult on_release(struct call *call)
{
	return end_primary(call, false);
}

CUresult on_reset(struct call *call)
{
	return end_primary(call, true);
}

static bool holds_in(const struct context *context, bool (*holds)(CUcontext))
{
	CUcontext popped;

	if (cuda.cuCtxPushCurrent_v2(context->handle) != CUDA_SUCCESS)
		return false;
	bool is_so = holds(context->handle);

	cuda.cuCtxPopCurrent_v2(&popped);
	return is_so;
}

bool holds_in_every_context(bool (*holds)(CUcontext))
{
	pin_mutex_lock(&contexts_lock);
	bool is_so = true;

	visitors++;
	for (struct context *context = contexts; context && is_so; context = context->next) {
		if (context->life == ENDED)
			continue;
		if (pin_load(&captures) > 0) {
			is_so = false;
			break;
		}
		context->users++;
		pin_mutex_unlock(&contexts_lock);
		is_so = holds_in(context, holds);
		pin_mutex_lock(&contexts_lock);
		context->users--;
	}
	visitors--;
	pthread_cond_broadcast(&has_changed);
	pin_mutex_unlock(&contexts_lock);
	return is_so;
}

bool is_any_capturing(void)
{
	return pin_load(&captures) > 0;
}

/* A question about a whole context would spoil the capture, so it must have been asked first. */
CUresult on_begin_capture(struct call *call)
{
	uint64_t end = pin_read_clock(CLOCK_REALTIME) + PIN_WAIT_BEFORE_CAPTURE;
	struct timespec deadline = { (time_t)(end / PIN_SECOND), (long)(end % PIN_SECOND) };
	PIN_UNCANCELLABLE;

	pin_mutex_lock(&contexts_lock);
	pin_add(&captures, 1);
	while (visitors > 0 && pin_mutex_await(&has_changed, &contexts_lock, &deadline))
		;
	pin_mutex_unlock(&contexts_lock);
	CUresult result = forward(call);

	if (result != CUDA_SUCCESS)
		pin_sub(&captures, 1);
	return result;
}

static bool is_capturing(CUstream stream)
{
	CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;

	return !has_stood_down() && cuda.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
	       status != CU_STREAM_CAPTURE_STATUS_NONE;
}

CUresult on_end_capture(struct call *call)
{
	bool was_capturing = is_capturing(stream_of(call));
	CUresult result = forward(call);

	if (was_capturing && !is_capturing(stream_of(call)))
		pin_sub_to_zero(&captures, 1);
	return result;
}

/* A child can use none of its parent's contexts.  Unchecked: it has no other thread. */
static void forget_all(void) PIN_UNCHECKED
{
	contexts_lock = (struct pin_mutex)PIN_MUTEX_INITIALIZER;
	has_changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	contexts = NULL;
	visitors = 0;
	pin_store(&captures, 0);
}

static __attribute__((constructor)) void on_load(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}
