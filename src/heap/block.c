/* block.c - describe blocks of any size; the one place that vets a user's pointer. */
#include "heap/block.h"

#include "base/diag.h"
#include "base/meta.h"
#include "base/text.h"
#include "heap/cache.h"
#include "heap/checker.h"
#include "heap/search.h"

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
				     .slab = slab };
	return read_state(block);
}

/* The lock keeps the records still, since nothing says that the caller owns the address. */
enum pin_verdict pin_block_containing(const void *address, struct pin_block *block)
{
	uint64_t area = pin_map_area(address);

	if (!area)
		return PIN_NOT_OURS;
	PIN_GUARD(pin_pool_lock(pin_pool_at(pin_packed_pool(area))));
	uint64_t entry = pin_map_entry(address);

	if ((pin_map_area(address) ^ area) & ~PIN_AREA_MARKS)
		return PIN_NOT_OURS;
	if (entry)
		return describe(entry, address, block);
	struct pin_extent *extent = pin_extent_containing(pin_packed_record(area), address);

	return extent->kind == PIN_EXTENT_LARGE ? describe_large(extent, block) : PIN_BLOCK_FREE;
}

/* The lowest and highest address of any block that was freed by destroying its allocator.  Only a
 * message depends on them, so a lost update does no harm. */
static _Atomic uintptr_t lowest_destroyed = UINTPTR_MAX;
static _Atomic uintptr_t highest_destroyed;

void pin_block_note_destroyed(const void *address)
{
	pin_store(&lowest_destroyed, pin_min(pin_load(&lowest_destroyed), (uintptr_t)address));
	pin_store(&highest_destroyed, pin_max(pin_load(&highest_destroyed), (uintptr_t)address));
}

static PIN_COLD __attribute__((noreturn)) void report_misuse(const void *address,
							     const char *function)
{
	struct pin_block block;
	enum pin_verdict verdict = pin_block_containing(address, &block);

	if (verdict != PIN_BLOCK_LIVE && (uintptr_t)address >= pin_load(&lowest_destroyed) &&
	    (uintptr_t)address <= pin_load(&highest_destroyed))
		pin_fatal("%s(%p): double free, or its allocator has been destroyed, which freed "
			  "the block",
			  function, address);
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

	if (pool->is_checked)
		pin_checker_freed(block->base, block->size);
	if (block->slab) {
		pin_cache_free(pool, (struct pin_slot){ block->base, block->state });
	} else {
		pin_store(block->state, 0);
		if (pool->policy.recycle)
			pool->policy.recycle(block->extent);
		if (!pin_cache_free_large(block->extent))
			pin_pool_give(block->extent, 1);
	}
}

bool pin_block_resize(struct pin_block *block, size_t size)
{
	/* What is handed out after a fork or a reset must be pinned again. */
	if (size >= PIN_LARGEST || block->is_held || pin_load(&pin_block_area(block)->is_retired))
		return false;
	if (block->slab)
		return size <= block->size &&
		       (2 * size > block->size || block->size <= PIN_LEAST_COARSE);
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
