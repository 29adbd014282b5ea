/* alloc.c - the allocation routines: a fast path each, then pool_size and the fallbacks. */
#include "api/alloc.h"

#include "api/charge.h"
#include "api/fail.h"
#include "base/diag.h"
#include "engine/request.h"
#include "engine/zero.h"
#include "heap/checker.h"

#include <string.h>

static bool annotate(void *address, const struct pin_alloc_call *call, bool is_charged,
		     struct pin_error *error)
{
	struct pin_block block;

	pin_block_vet(address, &block, call->function);
	if (pin_checker_is_present())
		pin_checker_allocated(address, call->size, call->wants_zero);
	if (pin_note_size(&block, call->size, is_charged))
		return true;
	pin_block_free(&block);
	return pin_refuse_metadata(error);
}

/* Leaves free space behind a block that grows by small steps, so that it does not move at each. */
static PIN_NOINLINE void *take_with_room(const struct pin_request *request,
					 const struct pin_alloc_call *call)
{
	struct pin_request ample = *request;
	struct pin_error ignored;
	struct pin_block block;

	ample.size = call->room;
	ample.is_lenient = false;
	void *address =
		request->pool->policy.has_whole_blocks ? NULL : pin_block_alloc(&ample, &ignored);

	if (address) {
		pin_block_vet(address, &block, call->function);
		pin_block_resize(&block, request->size);
	}
	return address;
}

static void *take(struct pin_allocator *allocator, struct pin_pool *pool,
		  const struct pin_alloc_call *call, bool is_charged, struct pin_error *error)
{
	struct pin_request request = { .pool = pool,
				       .size = pin_with_red_zone(call->size),
				       .alignment = call->alignment,
				       .owner = pin_load(&allocator->owner),
				       .is_lenient = allocator->is_lenient };
	void *block = unlikely(call->room) ? take_with_room(&request, call) : NULL;

	block = block ?: pin_block_alloc(&request, error);
	if (!block || (unlikely(allocator->pool_size || pin_checker_is_present()) &&
		       !annotate(block, call, is_charged, error)))
		return NULL;
	pin_allocator_note_block(allocator, block);
	return call->wants_zero && !request.is_zero ? pin_zero_block(block, call->size) : block;
}

static void *take_own(struct pin_allocator *allocator, const struct pin_alloc_call *call,
		      struct pin_error *error)
{
	struct pin_pool *pool = pin_sources_pick(&allocator->sources, call->size);
	bool is_charged = allocator->pool_size != 0;

	if (!pin_pool_has_its_device(pool, error) ||
	    (is_charged && !pin_charge(allocator, call->size, call->credit, error)))
		return NULL;
	void *block = take(allocator, pool, call, is_charged, error);

	if (!block && is_charged)
		pin_sub(&allocator->used, call->size);
	return block;
}

static void *take_pageable(struct pin_allocator *allocator, const struct pin_alloc_call *call,
			   const struct pin_error *cause)
{
	struct pin_error ignored;
	struct pin_pool *pool = pin_pageable_pool(&ignored);
	void *block = pool ? take(allocator, pool, call, false, &ignored) : NULL;

	if (block && allocator->sources.pool->placement.kind == &pin_pinned_kind)
		pin_count_fallback(cause);
	return block;
}

/* A chain of fb_data cannot loop, as each link is older than the one before it. */
static PIN_COLD void *fall_back(struct pin_allocator *allocator, struct pin_alloc_call *call,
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

PIN_NOINLINE void *pin_allocate(struct pin_allocator *allocator, struct pin_alloc_call *call)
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
	void *block = take_own(allocator, call, &error);

	return block || call->is_optional ? block : fall_back(allocator, call, &error);
}

static PIN_NOINLINE void *allocate_plain(size_t size, struct pin_allocator *allocator)
{
	return pin_allocate(allocator,
			    &(struct pin_alloc_call){ "pin_alloc", size, .alignment = 1 });
}

PIN_HOT void *pin_alloc(size_t size, pin_allocator_t *allocator)
{
	void *block = likely(!allocator && size - 1 < pin_recent.size_limit)
			      ? pin_cache_try_pop(pin_recent.cache, size, PIN_OWNER_FIRST)
			      : pin_try_alloc(size, allocator ?: &pin_default_allocator);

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
		       ?: pin_allocate(allocator,
				       &(struct pin_alloc_call){ "pin_aligned_alloc", size,
								 .alignment = alignment });
}

void *pin_alloc_cached(size_t alignment, size_t size, pin_allocator_t *allocator)
{
	return try_aligned(alignment, size, allocator);
}

static void *allocate_array(const char *function, size_t alignment, size_t count, size_t size,
			    pin_allocator_t *allocator)
{
	struct pin_alloc_call call = { .function = function,
				       .alignment = alignment,
				       .wants_zero = true };
	struct pin_error error;

	if (likely(!__builtin_mul_overflow(count, size, &call.size))) {
		void *block = try_aligned(alignment, call.size, allocator);

		return block ? memset(block, 0, call.size) : pin_allocate(allocator, &call);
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
	size_t charged = pin_charge_of(&block);

	pin_block_free(&block);
	if (charged)
		pin_sub(&pin_allocator_of(block.owner)->used, charged);
}

static PIN_NOINLINE void free_to_any_cache(void *block, uint64_t entry)
{
	struct pin_cache *cache = pin_cache_for(entry);

	if (likely(cache) && pin_cache_try_send(cache, entry, block, 0))
		return;
	if (cache && cache->pool->index >= PIN_POOL_FIRST) {
		bool is_default = cache->pool->index == pin_load(&pin_default_allocator.fast_pool);

		pin_recent = (struct pin_shortcut){ is_default ? PIN_SMALL_MOST : 0, cache };
	}
	if (!cache || !pin_cache_try_push(cache, entry, block, 0))
		free_slowly(block);
}

PIN_HOT void pin_free(void *block)
{
	uint64_t entry = pin_map_entry_to_free(block);

	if (unlikely(!pin_cache_try_push(pin_recent.cache, entry, block, 0)))
		free_to_any_cache(block, entry);
}

size_t pin_usable_size(const void *address)
{
	struct pin_block block;

	if (!address)
		return 0;
	pin_block_vet(address, &block, "pin_usable_size");
	return pin_usable_bytes(&block);
}
