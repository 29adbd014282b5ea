/* block.c - blocks of any size, and the one place that vets a user's pointer. */
#include "heap/block.h"

#include "base/diag.h"
#include "base/meta.h"
#include "base/text.h"
#include "heap/cache.h"
#include "heap/checker.h"
#include "heap/grow.h"
#include "heap/hold.h"
#include "heap/upkeep.h"
#include "heap/usage.h"

static inline bool is_small(const struct pin_request *request)
{
	return request->size <= PIN_SMALL_MOST && request->alignment <= PIN_GRANULE &&
	       !request->pool->has_whole_blocks;
}

static inline unsigned int class_for(const struct pin_request *request)
{
	return pin_class_of(pin_round_up(pin_max(request->size, 1), request->alignment));
}

static inline struct pin_want want_large(const struct pin_request *request)
{
	const struct pin_pool *pool = request->pool;
	size_t unit = pool->has_whole_blocks ? pin_placement_unit(&pool->placement) : PIN_GRANULE;

	return (struct pin_want){ .size = pin_round_up(pin_max(request->size, 1), unit),
				  .alignment = pin_max(request->alignment, PIN_GRANULE),
				  .owner = request->owner };
}

static void *first_of_slab(struct pin_extent *extent, const struct pin_request *request)
{
	struct pin_slot first;

	if (!pin_slab_create(extent, class_for(request), &first))
		return NULL;
	pin_store(first.state, request->owner);
	pin_heap_keep_to_cap();
	return first.block;
}

static void *try_small(struct pin_request *request)
{
	void *block = pin_cache_alloc(request->pool, class_for(request), request->owner);

	if (block)
		return block;
	struct pin_want want = pin_slab_want(request->pool, class_for(request));
	struct pin_extent *extent = pin_pool_take(request->pool, &want, PIN_SEARCH_QUICK);

	return extent ? first_of_slab(extent, request) : NULL;
}

static inline void *try_large(struct pin_request *request)
{
	struct pin_want want = want_large(request);
	struct pin_extent *extent = pin_pool_take(request->pool, &want, PIN_SEARCH_QUICK);

	request->is_zero = want.is_zero;
	return extent ? extent->base : NULL;
}

void *pin_block_try_alloc(struct pin_request *request)
{
	if (unlikely((request->size | request->alignment) >= PIN_LARGEST))
		return NULL;
	pin_heap_enter();
	request->is_zero = false;
	void *block = is_small(request) ? try_small(request) : try_large(request);

	pin_usage_sample();
	return block;
}

/* Ended holds may return blocks of the very class that has none. */
static void *grow_small(struct pin_request *request, struct pin_error *error)
{
	struct pin_pool *pool = request->pool;
	void *block = try_small(request);

	if (block)
		return block;
	struct pin_want want = pin_slab_want(pool, class_for(request));
	struct pin_extent *extent = pin_pool_grow(pool, &want, error);

	if (!extent)
		return try_small(request); /* reclaiming may have freed one */
	block = first_of_slab(extent, request);
	if (!block)
		pin_refuse_metadata(error);
	return block;
}

static void *grow_large(struct pin_request *request, struct pin_error *error)
{
	struct pin_want want = want_large(request);
	struct pin_extent *extent = pin_pool_grow(request->pool, &want, error);

	request->is_zero = want.is_zero;
	return extent ? extent->base : NULL;
}

static PIN_COLD void *alloc_with_growth(struct pin_request *request, struct pin_error *error)
{
	if ((request->size | request->alignment) >= PIN_LARGEST) {
		pin_refuse(error, PIN_CAUSE_OTHER,
			   "%s %zu is too large: it overflows the address space",
			   request->size >= PIN_LARGEST ? "size" : "alignment",
			   pin_max(request->size, request->alignment));
		return NULL;
	}
	/* In a pipeline the oldest hold has ended, and the others need not be asked. */
	if (pin_held_bytes() > 0) {
		pin_heap_collect_holds(request->pool, pin_max(request->size, PIN_SLAB_MOST));
		void *reused = pin_block_try_alloc(request);

		if (reused)
			return reused;
		pin_heap_collect_holds(request->pool, SIZE_MAX);
	}
	void *block = is_small(request) ? grow_small(request, error) : grow_large(request, error);

	pin_usage_sample();
	return block;
}

void *pin_block_alloc(struct pin_request *request, struct pin_error *error)
{
	return pin_block_try_alloc(request) ?: alloc_with_growth(request, error);
}

static inline enum pin_verdict read_state(struct pin_block *block)
{
	uint16_t state = pin_state_read(block->state);

	block->owner = pin_state_owner(state);
	block->is_held = state & PIN_HELD;
	return block->owner ? PIN_BLOCK_LIVE : PIN_BLOCK_FREE;
}

static inline enum pin_verdict describe_large(struct pin_extent *extent, struct pin_block *block)
{
	*block = (struct pin_block){ .base = extent->base,
				     .size = extent->size,
				     .state = &extent->state,
				     .extent = extent };
	return read_state(block);
}

static inline enum pin_verdict describe(uint64_t entry, const void *address,
					struct pin_block *block)
{
	unsigned int size_class = pin_packed_class(entry);

	if (size_class == PIN_ENTRY_LARGE)
		return describe_large(pin_packed_record(entry), block);
	struct pin_slab *slab = pin_slab_of(entry);
	uint32_t size = (uint32_t)pin_class_size(size_class);
	uint32_t offset = pin_packed_offset(entry, address);

	*block = (struct pin_block){ .base = (char *)address - offset % size,
				     .size = size,
				     .state = &slab->states[offset / size],
				     .size_class = size_class,
				     .slab = slab };
	return read_state(block);
}

static enum pin_verdict search_area(uint64_t area, const void *address, struct pin_block *block)
{
	if (pin_map_area(address) != area)
		return PIN_NOT_OURS;
	uint64_t entry = pin_map_entry(address);

	if (entry)
		return describe(entry, address, block);
	struct pin_extent *extent = pin_extent_containing(pin_packed_record(area), address);

	return extent->kind == PIN_EXTENT_LARGE ? describe_large(extent, block) : PIN_BLOCK_FREE;
}

/* The lock keeps the records still, since nothing says that the caller owns the address. */
enum pin_verdict pin_block_containing(const void *address, struct pin_block *block)
{
	uint64_t area = pin_map_area(address);

	if (!area)
		return PIN_NOT_OURS;
	struct pin_pool *pool = pin_pool_at(pin_packed_pool(area));

	pin_lock(&pool->lock);
	enum pin_verdict verdict = search_area(area, address, block);

	pin_unlock(&pool->lock);
	return verdict;
}

static PIN_COLD __attribute__((noreturn)) void report_misuse(const void *address,
							     const char *function)
{
	struct pin_block block;
	enum pin_verdict verdict = pin_block_containing(address, &block);

	if (verdict == PIN_NOT_OURS)
		pin_fatal("%s(%p): foreign pointer: pinalloc did not allocate it, "
			  "or has released its region",
			  function, address);
	if (verdict == PIN_BLOCK_LIVE && block.base != address)
		pin_fatal("%s(%p): interior pointer, %td bytes into the %s block at %p", function,
			  address, (const char *)address - block.base, PIN_SIZE(block.size),
			  (void *)block.base);
	pin_fatal("%s(%p): double free, or use of a block that is already free", function, address);
}

void pin_block_vet(const void *address, struct pin_block *block, const char *function)
{
	uint64_t entry = pin_map_entry(address);

	if (unlikely(!entry || describe(entry, address, block) != PIN_BLOCK_LIVE ||
		     block->base != address))
		report_misuse(address, function);
}

void pin_block_recycle(const struct pin_block *block)
{
	struct pin_pool *pool = pin_block_area(block)->pool;

	if (pin_is_checked(pool))
		pin_checker_freed(block->base, block->size);
	if (block->slab) {
		pin_cache_free(pool, block->size_class,
			       (struct pin_slot){ block->base, block->state });
	} else {
		pin_store(block->state, 0);
		pin_pool_give(block->extent);
	}
}

void pin_block_free(const struct pin_block *block)
{
	pin_heap_enter();
	if (likely(!block->is_held) || !pin_holds_keep(block))
		pin_block_recycle(block);
	pin_usage_sample();
}

bool pin_block_resize(struct pin_block *block, size_t size)
{
	pin_heap_enter();
	/* What is handed out after a fork or a reset must be pinned again. */
	if (size >= PIN_LARGEST || block->is_held || pin_load(&pin_block_area(block)->is_retired))
		return false;
	if (block->slab)
		return size <= block->size && (2 * size > block->size || block->size_class == 0);
	size = pin_round_up(size, PIN_GRANULE);
	if (size != block->size && !pin_pool_resize(block->extent, size))
		return false;
	block->size = size;
	return true;
}

bool pin_block_set_note(const struct pin_block *block, size_t note)
{
	struct pin_slab *slab = block->slab;

	if (!slab) {
		block->extent->note = note;
		return true;
	}
	uint32_t *notes = atomic_load(&slab->notes);

	if (!notes) {
		uint32_t *fresh = pin_meta_alloc(slab->count * sizeof(*fresh));

		if (!fresh)
			return false;
		if (atomic_compare_exchange_strong(&slab->notes, &notes, fresh))
			notes = fresh;
		else
			pin_meta_free(fresh, slab->count * sizeof(*fresh));
	}
	notes[block->state - slab->states] = (uint32_t)note;
	return true;
}

size_t pin_block_note(const struct pin_block *block)
{
	if (!block->slab)
		return block->extent->note;
	return atomic_load(&block->slab->notes)[block->state - block->slab->states];
}
