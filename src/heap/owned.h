/* owned.h - find the blocks of an allocator that is being destroyed. */
#ifndef PIN_OWNED_H
#define PIN_OWNED_H

#include "heap/pool.h"

/* Passes every live block of an owner in a pool to `release`, with no lock held. */
void pin_blocks_release_owned(struct pin_pool *pool, uint16_t owner, void (*release)(void *));

#endif
