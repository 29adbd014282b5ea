/* charge.c - keep allocators to their pool_size, and remember what each block cost. */
#include "api/charge.h"

#include "base/text.h"
#include "heap/checker.h"

static bool has_note(const struct pin_block *block)
{
	const struct pin_allocator *allocator = pin_allocator_of(block->owner);

	return allocator && (allocator->pool_size || pin_checker_is_present());
}

/* A note is the size, with whether it was charged in the lowest bit. */
bool pin_note_size(const struct pin_block *block, size_t size, bool is_charged)
{
	return !has_note(block) || pin_block_set_note(block, size << 1 | is_charged);
}

size_t pin_charge_of(const struct pin_block *block)
{
	if (likely(block->owner < PIN_OWNER_COUNTED) || !has_note(block))
		return 0;
	return pin_block_note(block) & 1 ? pin_block_note(block) >> 1 : 0;
}

size_t pin_usable_bytes(const struct pin_block *block)
{
	return pin_block_area(block)->pool->is_checked ? pin_block_note(block) >> 1 : block->size;
}

bool pin_charge(struct pin_allocator *allocator, size_t size, size_t credit,
		struct pin_error *error)
{
	size_t used = pin_load(&allocator->used);

	do {
		if (size > pin_excess(allocator->pool_size, pin_excess(used, credit)))
			return pin_refuse(error, PIN_CAUSE_POOL_SIZE,
					  "cannot allocate %s: the allocator's pool_size is %s "
					  "and %s is in use; raise that trait",
					  PIN_SIZE(size), PIN_SIZE(allocator->pool_size),
					  PIN_SIZE(used));
	} while (!atomic_compare_exchange_weak(&allocator->used, &used, used + size));
	return true;
}
