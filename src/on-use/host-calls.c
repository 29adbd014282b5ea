/* host-calls.c - the program's own allocations and registrations of host memory. */
#include "on-use/gains.h"
#include "on-use/operands.h"
#include "on-use/pool.h"
#include "on-use/registrar.h"
#include "on-use/waits.h"

#include <string.h>

enum { POOLED_FLAGS = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP };

/* What we have pinned must not be why the driver refuses the program. */
static CUresult forward_giving_way(const struct call *call)
{
	CUresult result = forward(call);

	if (result != CUDA_ERROR_OUT_OF_MEMORY)
		return result;
	pool_trim();
	end_registrations(NULL, true);
	return forward(call);
}

/* The program may round the range up, into the next region. */
CUresult on_host_register(struct call *call)
{
	char *start = (char *)*word_for(call, 'a');
	struct pin_region *ends[] = { pin_mallocs_region(start),
				      pin_mallocs_region(start + *word_for(call, 'n') - 1) };

	for (size_t i = 0; i < PIN_COUNT_OF(ends); i++)
		if (ends[i])
			end_registration(ends[i]);
	return forward_giving_way(call);
}

/* After a fault of the device, the driver's own call would fail.  Fresh pages are zero, and
 * programs lean on that. */
static bool reuse(struct context *context, unsigned int kind, size_t size, void **result)
{
	struct buffer *buffer = pool_claim_idle(context, kind, size);
	CUdeviceptr unused;

	if (!buffer)
		return false;
	if (cuda.cuMemHostGetDevicePointer_v2(&unused, buffer->base, 0) != CUDA_SUCCESS) {
		if (!pool_keep(buffer))
			pool_forget(buffer);
		return false;
	}
	*result = memset(buffer->base, 0, size);
	pool_lend(buffer, size);
	count(POOLED, 1);
	return true;
}

static bool allocate_with_room(struct call call, struct context *context, unsigned int kind,
			       size_t size)
{
	size_t capacity = pool_capacity_for(size);
	void **result = (void **)call.words[0];
	void *base = NULL;

	call.words[0] = (uintptr_t)&base;
	call.words[1] = capacity;
	if (forward(&call) != CUDA_SUCCESS)
		return false;
	struct buffer *buffer = pool_claim_new(context, kind, base, capacity);

	if (buffer)
		pool_lend(buffer, size);
	*result = base;
	count(FROM_DRIVER, 1);
	return true;
}

static CUresult leave_to_driver(struct call *call)
{
	CUresult result = forward_giving_way(call);

	count(FROM_DRIVER, result == CUDA_SUCCESS);
	return result;
}

/* Whether the entry point of before CUDA 3.2 works depends on the context. */
CUresult on_legacy_host_alloc(struct call *call)
{
	return leave_to_driver(call);
}

/* What the driver does during a capture depends on the modes of all threads, so it is asked. */
CUresult on_host_alloc(struct call *call)
{
	size_t size = call->words[1];
	unsigned int kind = call->entry->roles[2] ? (unsigned int)call->words[2] : 0;
	bool may_pool = call->words[0] && size - 1 < PIN_LARGEST && !(kind & ~POOLED_FLAGS) &&
			!is_any_capturing();
	struct context *context UNTIL_SCOPE_ENDS = may_pool ? get_current_context() : NULL;

	kind = call->entry->roles[2] ? kind : FROM_ALLOC_HOST;
	if (context && (reuse(context, kind, size, (void **)call->words[0]) ||
			allocate_with_room(*call, context, kind, size)))
		return CUDA_SUCCESS;
	return leave_to_driver(call);
}

/* Programs lean on the driver's free to wait for earlier work. */
CUresult on_host_free(struct call *call)
{
	struct buffer *buffer = pool_claim_lent((void *)call->words[0]);

	if (!buffer && has_stood_down())
		pool_trim();
	if (!buffer)
		return on_query(call);
	struct context *owner UNTIL_SCOPE_ENDS = buffer->context;
	struct context *current UNTIL_SCOPE_ENDS = get_current_context();

	if (current && finish_all_work() && pool_keep(buffer)) {
		pool_decay(false);
		return CUDA_SUCCESS;
	}
	char *base = buffer->base;
	unsigned int kind = buffer->kind;
	size_t capacity = buffer->capacity;
	size_t size = pool_describe(base).size;

	pool_forget(buffer);
	CUresult result = forward(call);

	/* The program has it still. */
	if (result != CUDA_SUCCESS && (buffer = pool_claim_new(owner, kind, base, capacity)))
		pool_lend(buffer, size);
	return result;
}
