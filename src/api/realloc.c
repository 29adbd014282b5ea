/* realloc.c - resize a block where it is, or else move it. */
#include "api/alloc.h"
#include "api/charge.h"
#include "api/fail.h"
#include "engine/fork.h"
#include "engine/request.h"
#include "heap/checker.h"

#include <string.h>

/* A checker must hear of a cut first: once it is made, the tail may be another thread's. */
static bool resize_checked(struct pin_block *block, size_t old_size, size_t size)
{
	if (likely(!pin_checker_is_present()))
		return pin_block_resize(block, size);
	bool is_cut = !block->slab && !block->is_held && size < old_size;

	if (is_cut)
		pin_checker_resized(block->base, old_size, size);
	bool is_resized = pin_block_resize(block, pin_with_red_zone(size));

	if (is_cut && !is_resized)
		pin_checker_resized(block->base, size, old_size);
	else if (!is_cut && is_resized)
		pin_checker_resized(block->base, old_size, size);
	return is_resized;
}

/* A fallback block, or one that a move of the thread has left on a far node, is not resized:
 * a new block may be pinned, or on the right node, as the traits ask. */
static bool resize_in_place(struct pin_allocator *allocator, struct pin_block *block, size_t size)
{
	size_t old_size = pin_usable_bytes(block);
	size_t old_charge = pin_charge_of(block);
	size_t more = allocator->pool_size ? pin_excess(size, old_charge) : 0;
	struct pin_error ignored;

	if (block->owner != pin_load(&allocator->owner) || (allocator->pool_size && !old_charge) ||
	    pin_block_area(block)->pool != pin_sources_pick(&allocator->sources, size) ||
	    (more && !pin_charge(allocator, more, 0, &ignored)))
		return false;
	bool is_resized = resize_checked(block, old_size, size);

	if (allocator->pool_size)
		pin_sub(&allocator->used, is_resized ? pin_excess(old_charge, size) : more);
	if (is_resized)
		pin_note_size(block, size, old_charge != 0);
	return is_resized;
}

void *pin_realloc(void *address, size_t size, pin_allocator_t *allocator)
{
	struct pin_alloc_call call = { .function = "pin_realloc", .size = size, .alignment = 1 };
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
	pin_enter();
	call.credit = block.owner == pin_load(&allocator->owner) ? pin_charge_of(&block) : 0;
	call.is_optional = pin_block_should_move(&block, pin_with_red_zone(size));
	void *moved = call.is_optional ? pin_allocate(allocator, &call) : NULL;

	if (!moved && resize_in_place(allocator, &block, size))
		return address;
	call.is_optional = false;
	if (!block.slab && pin_with_red_zone(size) > block.size &&
	    size < block.size + block.size / 8)
		call.room = block.size + block.size / 4;
	moved = moved ?: pin_try_alloc(size, allocator) ?: pin_allocate(allocator, &call);
	if (moved) {
		memcpy(moved, address, pin_min(size, pin_usable_bytes(&block)));
		pin_free(address);
	}
	return moved;
}
