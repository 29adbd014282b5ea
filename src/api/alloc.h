/* alloc.h - what the other exported functions need to know of allocation. */
#ifndef PIN_ALLOC_H
#define PIN_ALLOC_H

#include "heap/block.h"

/* The block's size, less the red zone that it has under a memory checker. */
size_t pin_usable_bytes(const struct pin_block *block);

#endif
