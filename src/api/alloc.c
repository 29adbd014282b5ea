/* alloc.c - the allocation routines: a fast path each, then pool_size and the fallbacks. */
#include "api/alloc.h"

#include "api/fail.h"
#include "api/frontend.h"
#include "heap/checker.h"
#include "heap/idle.h"

#include <errno.h>
#include <string.h>

struct call {
	const char *function;
	size_t size;
	size_t alignment;
	size_t credit; /* of the first allocator's pool_size, that the caller is about to free */
	size_t room;   /* if not 0, what the block may soon grow to */
	bool wants_zero;
};

/* A block's note is the size that was asked for, and whether a pool_size was charged for it. */
static size_t make_note(size_t size, bool is_charged)
{
	return size << 1 | is_charged;
}

static bool has_note(const struct pin_block *block)
{
	return block->owner != PIN_OWNER_MALLOC &&
	       (pin_allocator_of(block->owner)->pool_size || pin_checker_is_present());
}

static size_t charge_of(const struct pin_block *block)
{
	if (likely(block->owner < PIN_OWNER_COUNTED) || !has_note(block))
		return 0;
	return pin_block_note(block) & 1 ? pin_block_note(block) >> 1 : 0;
}

size_t pin_usable_bytes(const struct pin_block *block)
{
	return pin_is_checked(pin_block_area(block)->pool) ? pin_block_note(block) >> 1
							   : block->size;
}

static size_t with_red_zone(size_t size)
{
	return unlikely(pin_checker_is_present()) && size < PIN_LARGEST ? size + PIN_RED_ZONE
									: size;
}

static bool charge(struct pin_allocator *allocator, size_t size, size_t credit,
		   struct pin_error *error)
{
	size_t used = pin_load(&allocator->used);

	do {
		if (size > pin_excess(allocator->pool_size, pin_excess(used, credit)))
			return pin_refuse(
				error, PIN_CAUSE_POOL_SIZE,
				"cannot allocate %s: the allocator's pool_size is %s and %s is "
				"in use; raise that trait",
				PIN_SIZE(size), PIN_SIZE(allocator->pool_size), PIN_SIZE(used));
	} while (!atomic_compare_exchange_weak(&allocator->used, &used, used + size));
	return true;
}

static bool annotate(void *address, const struct call *call, bool is_charged,
		     struct pin_error *error)
{
	struct pin_block block;

	pin_block_vet(address, &block, call->function);
	if (pin_checker_is_present())
		pin_checker_allocated(address, call->size, call->wants_zero);
	if (pin_block_set_note(&block, make_note(call->size, is_charged)))
		return true;
	pin_block_free(&block);
	return pin_refuse_metadata(error);
}

/* Leaves free space behind a block that grows by small steps, so that it does not move at each. */
static PIN_NOINLINE void *take_with_room(const struct pin_request *request, const struct call *call)
{
	struct pin_request ample = *request;
	struct pin_error ignored;
	struct pin_block block;

	ample.size = call->room;
	void *address = request->pool->has_whole_blocks ? NULL : pin_block_alloc(&ample, &ignored);

	if (address) {
		pin_block_vet(address, &block, call->function);
		pin_block_resize(&block, request->size);
	}
	return address;
}

/* At a limit, each try empties every cache and asks the kernel.  A thread that keeps falling back
 * on small blocks makes that effort only now and then. */
static void *take_or_give_up(const struct pin_allocator *allocator, struct pin_request *request,
			     struct pin_error *error)
{
	enum { PATIENT_TRIES = 16, RETRY_PERIOD = 1024 };
	static PIN_TLS struct {
		uint32_t count;
		enum pin_cause cause;
		const struct pin_pool *pool;
		uint64_t time; /* by pin_idle_clock() */
	} refusals;
	void *block = pin_block_try_alloc(request);

	if (likely(block))
		return block;
	bool is_lenient = allocator->is_lenient && request->size <= PIN_SMALL_MOST &&
			  request->pool->placement.kind == PIN_KIND_PINNED;

	if (!is_lenient)
		return pin_block_alloc(request, error);
	if (refusals.pool != request->pool || refusals.time != pin_idle_clock())
		refusals.count = 0;
	if (refusals.count >= PATIENT_TRIES && refusals.count % RETRY_PERIOD != 0) {
		*error = (struct pin_error){ ENOMEM, refusals.cause,
					     "pinning has just been refused many times" };
	} else if ((block = pin_block_alloc(request, error))) {
		refusals.count = 0;
		return block;
	}
	refusals.count++;
	refusals.cause = error->cause;
	refusals.pool = request->pool;
	refusals.time = pin_idle_clock();
	return NULL;
}

static void *take(struct pin_allocator *allocator, struct pin_pool *pool, const struct call *call,
		  bool is_charged, struct pin_error *error)
{
	struct pin_request request = { .pool = pool,
				       .size = with_red_zone(call->size),
				       .alignment = call->alignment,
				       .owner = pin_load(&allocator->owner) };
	void *block = unlikely(call->room) ? take_with_room(&request, call) : NULL;

	block = block ?: take_or_give_up(allocator, &request, error);
	if (!block || (unlikely(allocator->pool_size || pin_checker_is_present()) &&
		       !annotate(block, call, is_charged, error)))
		return NULL;
	pin_allocator_note_block(allocator, block);
	return call->wants_zero && !request.is_zero ? memset(block, 0, call->size) : block;
}

static void *take_own(struct pin_allocator *allocator, const struct call *call,
		      struct pin_error *error)
{
	struct pin_pool *pool = pin_sources_pick(&allocator->sources, call->size);
	bool is_charged = allocator->pool_size != 0;

	if (!pin_pool_has_its_device(pool, error) ||
	    (is_charged && !charge(allocator, call->size, call->credit, error)))
		return NULL;
	void *block = take(allocator, pool, call, is_charged, error);

	if (!block && is_charged)
		pin_sub(&allocator->used, call->size);
	return block;
}

void pin_count_fallback(const struct pin_error *error)
{
	struct pin_error counted = *error;

	if (counted.cause == PIN_CAUSE_OTHER)
		counted.cause = PIN_CAUSE_BUDGET;
	pin_downgrade(&counted,
		      "the default_mem_fb fallback gives pageable memory, which is not pinned");
}

static void *take_pageable(struct pin_allocator *allocator, const struct call *call,
			   const struct pin_error *cause)
{
	struct pin_error ignored;
	struct pin_pool *pool = pin_pageable_pool(&ignored);
	void *block = pool ? take(allocator, pool, call, false, &ignored) : NULL;

	if (block && allocator->sources.pool->placement.kind == PIN_KIND_PINNED)
		pin_count_fallback(cause);
	return block;
}

/* A chain of fb_data cannot loop, as each link is older than the one before it. */
static PIN_COLD void *fall_back(struct pin_allocator *allocator, struct call *call,
				struct pin_error *error)
{
	void *block = NULL;

	call->credit = 0;
	while (!block && allocator->fallback == PIN_ATV_ALLOCATOR_FB) {
		if (atomic_load(&allocator->next->serial) != allocator->next_serial) {
			pin_explain(error, "the fb_data allocator has been destroyed, and: ");
			return pin_report_null(error);
		}
		allocator = allocator->next;
		call->alignment = pin_max(call->alignment, allocator->alignment);
		block = take_own(allocator, call, error);
	}
	if (!block && allocator->fallback == PIN_ATV_ABORT_FB)
		pin_fatal("%s: %s; aborting, as the fallback trait is abort_fb", call->function,
			  error->text);
	if (!block && allocator->fallback == PIN_ATV_DEFAULT_MEM_FB)
		block = take_pageable(allocator, call, error);
	return block ?: pin_report_null(error);
}

static PIN_NOINLINE void *allocate(struct pin_allocator *allocator, struct call *call)
{
	struct pin_error error;

	if (!pin_is_power_of_two(call->alignment))
		return pin_reject_null(EINVAL, "%s: alignment %zu is not a power of two",
				       call->function, call->alignment);
	if (call->size == 0)
		return NULL;
	allocator = pin_allocator_use(allocator, call->function, &error);
	if (!allocator)
		return pin_report_null(&error);
	call->alignment = pin_max(call->alignment, allocator->alignment);
	return take_own(allocator, call, &error) ?: fall_back(allocator, call, &error);
}

static PIN_NOINLINE void *allocate_plain(size_t size, struct pin_allocator *allocator)
{
	return allocate(allocator, &(struct call){ "pin_alloc", size, .alignment = 1 });
}

PIN_HOT void *pin_alloc(size_t size, pin_allocator_t *allocator)
{
	/* Twice, so that neither case jumps there and back. */
	void *block = likely(!allocator) ? pin_try_alloc(size, &pin_default_allocator)
					 : pin_try_alloc(size, allocator);

	return likely(block) ? block : allocate_plain(size, allocator);
}

/* A size that is a multiple of the alignment gets an aligned class. */
PIN_INLINE void *try_aligned(size_t alignment, size_t size, pin_allocator_t *allocator)
{
	if (!pin_is_power_of_two(alignment) || alignment > PIN_GRANULE)
		return NULL;
	return pin_try_alloc(pin_round_up(size, alignment), allocator ?: &pin_default_allocator);
}

void *pin_aligned_alloc(size_t alignment, size_t size, pin_allocator_t *allocator)
{
	return try_aligned(alignment, size, allocator)
		       ?: allocate(allocator, &(struct call){ "pin_aligned_alloc", size,
							      .alignment = alignment });
}

static void *allocate_array(const char *function, size_t alignment, size_t count, size_t size,
			    pin_allocator_t *allocator)
{
	struct call call = { .function = function, .alignment = alignment, .wants_zero = true };
	struct pin_error error;

	if (likely(!__builtin_mul_overflow(count, size, &call.size))) {
		void *block = try_aligned(alignment, call.size, allocator);

		return block ? memset(block, 0, call.size) : allocate(allocator, &call);
	}
	allocator = pin_allocator_use(allocator, function, &error);
	pin_fail(&error, ENOMEM, "%s: %zu times %zu bytes overflows", function, count, size);
	if (allocator && allocator->fallback == PIN_ATV_ABORT_FB)
		pin_fatal("%s; aborting, as the fallback trait is abort_fb", error.text);
	return pin_report_null(&error);
}

void *pin_calloc(size_t count, size_t size, pin_allocator_t *allocator)
{
	return allocate_array("pin_calloc", 1, count, size, allocator);
}

void *pin_aligned_calloc(size_t alignment, size_t count, size_t size, pin_allocator_t *allocator)
{
	return allocate_array("pin_aligned_calloc", alignment, count, size, allocator);
}

static PIN_NOINLINE void free_slowly(void *address)
{
	struct pin_block block;

	if (!address)
		return;
	pin_block_vet(address, &block, "pin_free");
	size_t charged = charge_of(&block);

	pin_block_free(&block);
	if (charged)
		pin_sub(&pin_allocator_of(block.owner)->used, charged);
}

PIN_HOT void pin_free(void *block)
{
	if (unlikely(!pin_try_free(block)))
		free_slowly(block);
}

/* A checker must hear of a cut first: once it is made, the tail may be another thread's. */
static bool resize_checked(struct pin_block *block, size_t old_size, size_t size)
{
	if (likely(!pin_checker_is_present()))
		return pin_block_resize(block, size);
	bool is_cut = !block->slab && !block->is_held && size < old_size;

	if (is_cut)
		pin_checker_resized(block->base, old_size, size);
	bool is_resized = pin_block_resize(block, with_red_zone(size));

	if (is_cut && !is_resized)
		pin_checker_resized(block->base, size, old_size);
	else if (!is_cut && is_resized)
		pin_checker_resized(block->base, old_size, size);
	return is_resized;
}

/* A fallback block, or one that a move of the thread has left on a far node, is not resized:
 * a new one may be what the allocator stands for. */
static bool resize_in_place(struct pin_allocator *allocator, struct pin_block *block, size_t size)
{
	size_t old_size = pin_usable_bytes(block);
	size_t old_charge = charge_of(block);
	size_t more = allocator->pool_size ? pin_excess(size, old_charge) : 0;
	struct pin_error ignored;

	if (block->owner != pin_load(&allocator->owner) || (allocator->pool_size && !old_charge) ||
	    pin_block_area(block)->pool != pin_sources_pick(&allocator->sources, size) ||
	    (more && !charge(allocator, more, 0, &ignored)))
		return false;
	bool is_resized = resize_checked(block, old_size, size);

	if (allocator->pool_size)
		pin_sub(&allocator->used, is_resized ? pin_excess(old_charge, size) : more);
	if (is_resized && has_note(block))
		pin_block_set_note(block, make_note(size, old_charge != 0));
	return is_resized;
}

void *pin_realloc(void *address, size_t size, pin_allocator_t *allocator)
{
	struct call call = { .function = "pin_realloc", .size = size, .alignment = 1 };
	struct pin_error error;
	struct pin_block block;

	if (!address)
		return pin_alloc(size, allocator);
	pin_block_vet(address, &block, call.function);
	if (size == 0) {
		pin_free(address);
		return NULL;
	}
	allocator = pin_allocator_use(allocator ?: pin_allocator_of(block.owner), call.function,
				      &error);
	if (!allocator)
		return pin_report_null(&error);
	if (resize_in_place(allocator, &block, size))
		return address;
	call.credit = block.owner == pin_load(&allocator->owner) ? charge_of(&block) : 0;
	if (!block.slab && with_red_zone(size) > block.size && size < block.size + block.size / 8)
		call.room = block.size + block.size / 4;
	void *moved = pin_try_alloc(size, allocator) ?: allocate(allocator, &call);

	if (moved) {
		memcpy(moved, address, pin_min(size, pin_usable_bytes(&block)));
		pin_free(address);
	}
	return moved;
}

size_t pin_usable_size(const void *address)
{
	struct pin_block block;

	if (!address)
		return 0;
	pin_block_vet(address, &block, "pin_usable_size");
	return pin_usable_bytes(&block);
}
