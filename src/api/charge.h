/* charge.h - the size that a block was asked for, which pool_size and memory checkers need. */
#ifndef PIN_CHARGE_H
#define PIN_CHARGE_H

#include "api/allocator.h"
#include "heap/block.h"

/* Counts `size` against the allocator's pool_size, of which `credit` is about to be freed. */
bool pin_charge(struct pin_allocator *allocator, size_t size, size_t credit,
		struct pin_error *error);

/* Does nothing where nobody will ask.  Only a block's first note can fail. */
bool pin_note_size(const struct pin_block *block, size_t size, bool is_charged);

/* What freeing the block gives back to its allocator's pool_size. */
size_t pin_charge_of(const struct pin_block *block);

/* The block's size, less the red zone that it has under a memory checker. */
size_t pin_usable_bytes(const struct pin_block *block);

#endif
