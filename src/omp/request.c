/* request.c - serve allocations from our allocators, following OpenMP's fallback traits.
 *
 * Invariant: a block of pinalloc's never reaches the runtime, which would read a header below
 * it, and nothing here reads the header of a runtime's block. */
#include "omp/request.h"

#include "omp/default.h"
#include "omp/devices.h"
#include "omp/llvm.h"
#include "omp/natives.h"
#include "omp/runtime.h"

#include <string.h>

struct request {
	size_t size;
	size_t alignment;
	bool zeroed;
	void *old;               /* the block being resized, or NULL */
	bool old_is_native;      /* otherwise it is the runtime's */
	omp_handle_t old_handle; /* to give the runtime with it */
};

static void release(void *block, omp_handle_t handle)
{
	if (!pin_omp_release(block))
		REAL(omp_free)(block, handle);
}

/* Moves the contents of the old block, if there is one, to `block`, and frees the old one. */
static void *move_into(void *block, const struct request *request)
{
	if (!block || !request->old)
		return block;
	if (request->old_is_native) {
		memcpy(block, request->old, pin_min(request->size, pin_usable_size(request->old)));
		pin_free(request->old);
		return block;
	}
	/* Only the runtime knows how large its block is, so have it make one of a known size. */
	void *resized = REAL(omp_realloc)(request->old, request->size, OMP_DEFAULT_MEM_ALLOC,
					  request->old_handle);

	if (!resized) {
		release(block, OMP_NULL_ALLOCATOR);
		return NULL;
	}
	memcpy(block, resized, request->size);
	REAL(omp_free)(resized, OMP_DEFAULT_MEM_ALLOC);
	return block;
}

static void *ask_runtime(omp_handle_t handle, const struct request *request)
{
	size_t alignment = request->alignment;
	size_t size = request->size;

	/* libomp adds up size, alignment and header unchecked, and would make a tiny block. */
	if (size > PTRDIFF_MAX || alignment > PTRDIFF_MAX)
		return NULL;
	/* libomp 14 aligns to no more than a pointer unless it is asked. */
	if (alignment > (pin_omp_runtime_is_llvm() ? sizeof(void *) : PIN_OMP_NATIVE_ALIGNMENT)) {
		size = pin_round_up(size, alignment);
		if (request->zeroed)
			return REAL(omp_aligned_calloc)(alignment, 1, size, handle);
		return move_into(REAL(omp_aligned_alloc)(alignment, size, handle), request);
	}
	if (request->zeroed)
		return REAL(omp_calloc)(1, size, handle);
	if (request->old && !request->old_is_native)
		return REAL(omp_realloc)(request->old, size, handle, request->old_handle);
	return move_into(REAL(omp_alloc)(size, handle), request);
}

static void *ask_native(pin_allocator_t *native, const struct request *request)
{
	size_t alignment = request->alignment;

	if (!native)
		return NULL;
	if (request->zeroed)
		return pin_aligned_calloc(alignment, 1, request->size, native);
	if (alignment > native->alignment && alignment > PIN_OMP_NATIVE_ALIGNMENT)
		return move_into(pin_aligned_alloc(alignment, request->size, native), request);
	if (request->old_is_native)
		return pin_realloc(request->old, request->size, native);
	return move_into(pin_alloc(request->size, native), request);
}

/* Sets `is_unfit` if our blocks cannot be host memory here, however much room there is. */
static void *take_host_memory(const struct pin_omp_allocator *allocator, size_t size,
			      size_t alignment, bool *is_unfit)
{
	pin_allocator_t *native = pin_omp_native_for(allocator, true);
	void *block =
		native ? pin_aligned_alloc(pin_max(alignment, PIN_OMP_HOST_ALIGNMENT), size, native)
		       : NULL;

	*is_unfit = !native || (block && !pin_omp_has_host_address(block));
	if (!*is_unfit)
		return block;
	pin_free(block);
	return NULL;
}

void *pin_omp_try_host_memory(const struct pin_omp_allocator *allocator, size_t size)
{
	bool is_unfit;

	pin_omp_resume();
	return take_host_memory(allocator, size, 1, &is_unfit);
}

/* A kernel would fault on ordinary memory, so LLVM's own takes its place as the default fallback.
 */
static void *ask_for_host_memory(const struct pin_omp_allocator *allocator,
				 const struct request *request)
{
	bool is_unfit;
	void *block = take_host_memory(allocator, request->size, request->alignment, &is_unfit);

	if (!block && (is_unfit || allocator->fallback == PIN_ATV_DEFAULT_MEM_FB))
		block = pin_omp_borrow_host_memory(request->size, request->alignment,
						   allocator->handle,
						   REAL(omp_get_default_device)());
	return block && request->zeroed ? memset(block, 0, request->size)
					: move_into(block, request);
}

static void *ask_default_memory(const struct request *request)
{
	void *block = ask_runtime(OMP_DEFAULT_MEM_ALLOC, request);

	if (block)
		pin_note_fallback();
	return block;
}

/* The alignment trait goes along to the fallback.  libomp does that for default_mem_fb. */
static void *serve(const struct pin_omp_allocator *allocator, struct request *request)
{
	pin_omp_resume();
	for (;;) {
		request->alignment = pin_max(pin_max(request->alignment, allocator->alignment),
					     PIN_OMP_NATIVE_ALIGNMENT);
		bool is_for_gpus = allocator->is_host_memory && pin_omp_enter_for_gpus();
		void *block = is_for_gpus ? ask_for_host_memory(allocator, request)
			      : allocator->is_runtimes
				      ? ask_runtime(allocator->handle, request)
				      : ask_native(allocator->native
							   ?: pin_omp_native_for(allocator, false),
						   request);

		if (is_for_gpus)
			pin_omp_llvm_leave();
		if (block || allocator->fallback == PIN_ATV_NULL_FB)
			return block;
		if (allocator->fallback == PIN_ATV_DEFAULT_MEM_FB)
			return is_for_gpus ? NULL : ask_default_memory(request);
		if (allocator->fallback == PIN_ATV_ABORT_FB)
			pin_fatal("an OpenMP allocator with fallback=abort_fb "
				  "cannot give %zu bytes: %s",
				  request->size, pin_last_error());
		omp_handle_t next = allocator->fb_data;

		allocator = pin_omp_find(next);
		if (!allocator)
			return ask_runtime(next, request);
	}
}

static void *serve_new(const struct pin_omp_allocator *allocator, struct request *request)
{
	if (request->size == 0)
		return NULL;
	/* Not a lack of memory, so no fallback applies. */
	if (!pin_is_power_of_two(request->alignment ?: 1)) {
		pin_warn("an OpenMP allocation fails: alignment %zu is not a power of two",
			 request->alignment);
		return NULL;
	}
	return serve(allocator, request);
}

void *pin_omp_allocate_slowly(const struct pin_omp_allocator *allocator, size_t alignment,
			      size_t size)
{
	return serve_new(allocator, &(struct request){ .size = size, .alignment = alignment });
}

void *pin_omp_allocate_zeroed(const struct pin_omp_allocator *allocator, size_t alignment,
			      size_t count, size_t size)
{
	struct request request = { .alignment = alignment, .zeroed = true };

	/* An overflow fails as any other request that is too large, fallback included. */
	if (__builtin_mul_overflow(count, size, &request.size))
		request.size = SIZE_MAX;
	return serve_new(allocator, &request);
}

/* What a null handle stands for in omp_realloc; still null if that is not an allocator of ours. */
static omp_handle_t implied_handle(const pin_allocator_t *owner, omp_handle_t free_handle)
{
	if (free_handle != OMP_NULL_ALLOCATOR && pin_omp_find(free_handle))
		return free_handle;
	if (owner) {
		const struct pin_omp_allocator *allocator = pin_omp_table_find((uintptr_t)owner);

		return allocator ? allocator->handle : OMP_NULL_ALLOCATOR;
	}
	/* libomp would turn to the default allocator, and would not pin. */
	return pin_omp_runtime_is_llvm() ? pin_omp_default() : OMP_NULL_ALLOCATOR;
}

static void *reallocate_borrowed(const struct pin_omp_borrowed *old, size_t size,
				 omp_handle_t handle)
{
	void *block = omp_alloc(size, handle != OMP_NULL_ALLOCATOR ? handle : old->handle);

	if (block) {
		memcpy(block, old->block, pin_min(size, old->size));
		pin_omp_free_borrowed(old->block);
	}
	return block;
}

void *pin_omp_reallocate(void *block, size_t size, omp_handle_t handle, omp_handle_t free_handle)
{
	const pin_allocator_t *owner = pin_owner(block);
	struct request request = { .size = size,
				   .old = block,
				   .old_is_native = owner != NULL,
				   .old_handle = pin_omp_runtime_owner(free_handle) };

	if (size == 0) {
		release(block, request.old_handle);
		return NULL;
	}
	struct pin_omp_borrowed borrowed;

	if (!owner && pin_omp_find_borrowed(block, &borrowed))
		return reallocate_borrowed(&borrowed, size, handle);
	if (handle == OMP_NULL_ALLOCATOR)
		handle = block ? implied_handle(owner, free_handle) : pin_omp_default();
	const struct pin_omp_allocator *allocator =
		handle == OMP_NULL_ALLOCATOR ? NULL : pin_omp_find(handle);

	if (allocator)
		return serve(allocator, &request);
	if (!owner)
		return REAL(omp_realloc)(block, size, handle, request.old_handle);
	/* With no handle left, the block came from pin_alloc(). */
	return handle == OMP_NULL_ALLOCATOR ? pin_realloc(block, size, NULL)
					    : ask_runtime(handle, &request);
}
