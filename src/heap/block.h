/* block.h - find, vet, resize and take back blocks of any size. */
#ifndef PIN_BLOCK_H
#define PIN_BLOCK_H

#include "heap/slab.h"

/* A live block.  It has a slab or an extent, not both. */
struct pin_block {
	char *base;
	size_t size;
	pin_state_word *state;
	uint16_t owner;
	bool is_held;
	struct pin_slab *slab;
	struct pin_extent *extent;
};

enum pin_verdict { PIN_BLOCK_LIVE, PIN_BLOCK_FREE, PIN_NOT_OURS };

static inline struct pin_area *pin_block_area(const struct pin_block *block)
{
	return (block->slab ? block->slab->extent : block->extent)->area;
}

/* Serves a want from the memory that the pool has free, or gives NULL. */
static inline void *pin_block_from_pool(struct pin_pool *pool, struct pin_want *want, size_t looks)
{
	if (want->slab_of)
		return pin_slabs_take(want, looks);
	const struct pin_extent *extent = pin_pool_take(pool, want, looks);

	return extent ? extent->base : NULL;
}

/* Finds the block that contains an address, which may be any. */
enum pin_verdict pin_block_containing(const void *address, struct pin_block *block);

/* Finds the live block that starts at `address`.  Anything else is fatal, and is reported as a
 * misuse of `function`. */
void pin_block_vet(const void *address, struct pin_block *block, const char *function);

/* A block is about to be freed with its allocator.  The program may not know that. */
void pin_block_note_destroyed(const void *address);

/* Makes a block that no hold protects any more available again. */
void pin_block_recycle(const struct pin_block *block);

/* In place, if that suits the new size.  Updates block->size. */
bool pin_block_resize(struct pin_block *block, size_t size);

/* A number that the allocator keeps with a block; under 2^32 for a small one. */
bool pin_block_set_note(const struct pin_block *block, size_t note);
size_t pin_block_note(const struct pin_block *block);

#endif
