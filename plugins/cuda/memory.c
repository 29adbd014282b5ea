/* memory.c - allocate and register host memory with the driver, and give it back.
 *
 * A range may die with its context, and its address may then serve someone
 * else.  So once the context has ended, only the buffer's id and start identify it. */
#include "callbacks.h"
#include "visit.h"

#include <errno.h>
#include <stdlib.h>

/* A status code of our own. */
enum { NO_CONTEXT_YET = -1 };

static struct pin_mutex lock = PIN_MUTEX_INITIALIZER;

/* What cookie[0] of a range points to. */
struct pinning {
	struct pinning *next PIN_GUARDED_BY(lock);
	struct pinning **link PIN_GUARDED_BY(lock);
	struct context *context; /* NULL if the registration is borrowed */
	struct cuda_buffer buffer;
	bool is_allocation;
};

static struct pinning *pinnings PIN_GUARDED_BY(lock);

static struct pinning *pinning_of(const struct pin_range *range)
{
	return (struct pinning *)range->cookie[0];
}

static void remember(struct pin_range *range, struct pinning *pinning)
{
	if (pinning->context)
		context_get(pinning->context);
	range->cookie[0] = (uintptr_t)pinning;
	pin_mutex_lock(&lock);
	pinning->next = pinnings;
	pinning->link = &pinnings;
	if (pinnings)
		pinnings->link = &pinning->next;
	pinnings = pinning;
	pin_mutex_unlock(&lock);
}

static void forget(struct pinning *pinning)
{
	pin_mutex_lock(&lock);
	*pinning->link = pinning->next;
	if (pinning->next)
		pinning->next->link = pinning->link;
	pin_mutex_unlock(&lock);
	if (pinning->context)
		context_put(pinning->context);
	free(pinning);
}

static bool is_our_buffer(const struct cuda_buffer *buffer)
{
	pin_mutex_lock(&lock);
	const struct pinning *pinning = pinnings;

	while (pinning && (!pinning->context || !cuda_is_same_buffer(&pinning->buffer, buffer)))
		pinning = pinning->next;
	pin_mutex_unlock(&lock);
	return pinning;
}

static int fail(struct cuda_status status)
{
	switch (status.code) {
	case NO_CONTEXT_YET:
		return cuda.host->fail(EAGAIN, "the program has no CUDA context at present");
	case CUDA_ERROR_OUT_OF_MEMORY:
	case CUDA_ERROR_OPERATING_SYSTEM:
		return cuda_fail(ENOMEM, status);
	case CUDA_ERROR_INVALID_VALUE:
	case CUDA_ERROR_NOT_PERMITTED:
	case CUDA_ERROR_NOT_SUPPORTED:
		return cuda_fail(ENOTSUP, status);
	default:
		return cuda_fail(EIO, status);
	}
}

uint64_t cuda_current_context(void *user_data)
{
	struct visit visit = { 0 };
	uint64_t serial = INSIST(visit_current(&visit)).code ? 0 : visit.context->serial;

	(void)user_data;
	visit_end(&visit);
	return serial;
}

static struct cuda_status visit_for(struct visit *visit, const struct pin_range *range)
{
	if (range->size > offsetof(struct pin_range, context) && range->context) {
		struct cuda_status status = visit_numbered(visit, range->context);

		if (status.code != CONTEXT_GONE)
			return status;
	}
	if (range->flags & PIN_RANGE_OUTLAST)
		return visit_lasting(visit, range->device);
	if (!(range->flags & PIN_RANGE_PASSIVE))
		return visit_any(visit, range->device);
	struct cuda_status status = visit_existing(visit, range->device);

	if (status.code == CONTEXT_GONE)
		status.code = NO_CONTEXT_YET;
	return status;
}

static struct cuda_status unpin(void *base, bool is_allocation)
{
	return is_allocation ? CALL(cuMemFreeHost, (base), "%p", base)
			     : CALL(cuMemHostUnregister, (base), "%p", base);
}

/* `start` is where the driver's registration begins. */
static struct cuda_status find_device_base(struct pin_range *range, char *start)
{
	CUdeviceptr address = 0;

	if (cuda.shares_host_address)
		return CUDA_OK;
	struct cuda_status status = CALL(cuMemHostGetDevicePointer_v2, (&address, start, 0),
					 "%p -> %#llx", (void *)start, address);

	if (!status.code)
		range->device_base = (char *)(uintptr_t)address + ((char *)range->base - start);
	return status;
}

/* If this fails, a range counts as lost as soon as its context is. */
static void note_buffer(const struct pin_range *range, struct pinning *pinning)
{
	INSIST(cuda_find_buffer(range->base, &pinning->buffer));
}

static int allocate(struct pin_range *range, struct pinning *pinning)
{
	const unsigned int flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
	void *base = NULL;
	struct cuda_status status = CALL(cuMemHostAlloc, (&base, range->length, flags),
					 "%zu bytes, flags %u -> %p", range->length, flags, base);

	if (status.code)
		return fail(status);
	range->base = base;
	pinning->is_allocation = true;
	note_buffer(range, pinning);
	return 0;
}

/* The driver refused the range, perhaps because it has it already.  One of our
 * own registrations may end first, so it cannot be borrowed. */
static int borrow(struct pin_range *range, struct pinning *pinning, struct cuda_status refusal)
{
	struct cuda_buffer first;
	struct cuda_buffer last;
	struct cuda_status status = cuda_find_buffer(range->base, &first);

	if (!status.code)
		status = cuda_find_buffer((char *)range->base + range->length - 1, &last);
	if (status.code)
		return cuda_fail(EIO, status);
	if (!first.is_pinned && !last.is_pinned &&
	    refusal.code != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
		return fail(refusal);
	if (!cuda_is_same_buffer(&first, &last) || is_our_buffer(&first))
		return cuda.host->fail(
			EEXIST, "%zu bytes at %p overlap part of memory that CUDA has pinned",
			range->length, range->base);
	/* A program that knows nothing of us may end its registration at any time. */
	if (range->flags & PIN_RANGE_PASSIVE)
		return cuda.host->fail(EEXIST, "the program has registered the memory at %p itself",
				       range->base);
	status = find_device_base(range, (char *)(uintptr_t)first.start);
	if (status.code)
		return cuda_fail(EIO, status);
	range->flags |= PIN_RANGE_BORROWED;
	pinning->context = NULL;
	pinning->buffer = first;
	return 0;
}

static int register_range(struct pin_range *range, struct pinning *pinning)
{
	unsigned int flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;

	if (range->flags & PIN_RANGE_READ_ONLY)
		flags |= CU_MEMHOSTREGISTER_READ_ONLY;
	struct cuda_status status =
		CALL(cuMemHostRegister_v2, (range->base, range->length, flags),
		     "%p, %zu bytes, flags %u", range->base, range->length, flags);

	/* CUDA's own allocations give INVALID_VALUE. */
	if (status.code == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED ||
	    status.code == CUDA_ERROR_INVALID_VALUE || status.code == CUDA_ERROR_NOT_SUPPORTED)
		return borrow(range, pinning, status);
	if (status.code)
		return fail(status);
	status = find_device_base(range, range->base);
	if (status.code && !INSIST(unpin(range->base, false)).code)
		return cuda_fail(EIO, status);
	/* To fail now would let the host unmap memory that is still registered. */
	if (status.code)
		cuda.host->warn(
			"cuda: the device address of %p is unknown: %s failed with error %d",
			range->base, status.function, status.code);
	note_buffer(range, pinning);
	return 0;
}

static int pin(struct pin_range *range, int (*method)(struct pin_range *, struct pinning *))
{
	struct pinning *pinning = calloc(1, sizeof(*pinning));
	struct visit visit = { 0 };

	if (!pinning)
		return fail(CUDA_NO_MEMORY);
	struct cuda_status status = visit_for(&visit, range);

	pinning->context = visit.context;
	int error = status.code ? fail(status) : method(range, pinning);

	if (error)
		free(pinning);
	else
		remember(range, pinning);
	visit_end(&visit);
	return error;
}

int cuda_allocate(void *user_data, struct pin_range *range)
{
	(void)user_data;
	return pin(range, allocate);
}

int cuda_register(void *user_data, struct pin_range *range)
{
	(void)user_data;
	return pin(range, register_range);
}

/* Success if the driver still has this very buffer, CONTEXT_GONE if not. */
static struct cuda_status check_buffer(const struct pin_range *range)
{
	struct cuda_buffer buffer;
	struct cuda_status status = INSIST(cuda_find_buffer(range->base, &buffer));

	if (!status.code && !cuda_is_same_buffer(&buffer, &pinning_of(range)->buffer))
		status.code = CONTEXT_GONE;
	return status;
}

int cuda_is_lost(void *user_data, const struct pin_range *range)
{
	struct context *context = pinning_of(range)->context;
	struct visit visit = { 0 };

	(void)user_data;
	INSIST(visit_relax(&visit));
	bool is_lost =
		context ? context_check(context).code == CONTEXT_GONE && check_buffer(range).code
			: check_buffer(range).code == CONTEXT_GONE;

	visit_end(&visit);
	return is_lost;
}

static struct cuda_status unpin_if_alive(const struct pin_range *range)
{
	const struct pinning *pinning = pinning_of(range);
	struct visit visit = { 0 };
	struct cuda_status status = visit_context(&visit, pinning->context);

	if (status.code == CONTEXT_GONE) {
		status = check_buffer(range);
		if (!status.code)
			status = visit_for(&visit, range);
	}
	if (!status.code)
		status = unpin(range->base, pinning->is_allocation);
	visit_end(&visit);
	return status;
}

int cuda_give_back(void *user_data, struct pin_range *range)
{
	struct cuda_status status = CUDA_OK;

	(void)user_data;
	if (pinning_of(range)->context && !(range->flags & PIN_RANGE_LOST))
		status = unpin_if_alive(range);
	switch (status.code) {
	case CUDA_SUCCESS:
	case CONTEXT_GONE:
	case CUDA_ERROR_DEINITIALIZED:
	case CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED:
		forget(pinning_of(range));
		return 0;
	case NO_CONTEXT_YET:
		return fail(status);
	default:
		return cuda_fail(EIO, status);
	}
}
