/* state.h - the 16-bit word that each block has, outside the block.
 *
 * It is the block's owner while the block is live, and 0 while it is free.  Only
 * the thread that has the block writes it, except that the thread which ends the
 * last hold clears PIN_HELD, under the holds' lock. */
#ifndef PIN_STATE_H
#define PIN_STATE_H

#include "base/compiler.h"

typedef _Atomic uint16_t pin_state_word;

/* A free small block. */
struct pin_slot {
	void *block;
	pin_state_word *state;
};

enum {
	PIN_OWNER_CLIENT = 1,
	PIN_OWNER_FIRST = 2,        /* of the allocators */
	PIN_OWNER_COUNTED = 0x4000, /* from here up, a free must tell the allocator */
	PIN_OWNER_LIMIT = 0x8000,
	PIN_HELD = 0x8000 /* alone, it marks a freed block that is still held */
};

PIN_INLINE uint16_t pin_state_owner(uint16_t state)
{
	return state % PIN_OWNER_LIMIT;
}

/* Live, not held, and not of an allocator that counts its bytes for a pool_size. */
PIN_INLINE bool pin_state_is_plain(uint16_t state)
{
	return state - 1U < PIN_OWNER_COUNTED - 1U;
}

/* Acquire, paired with the release that clears PIN_HELD: the held work is over. */
PIN_INLINE uint16_t pin_state_read(pin_state_word *word)
{
	return atomic_load_explicit(word, memory_order_acquire);
}

#endif
