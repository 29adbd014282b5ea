/* resize.h - decide whether a block changes its size where it is, with its region, or by a copy. */
#ifndef PIN_MALLOC_RESIZE_H
#define PIN_MALLOC_RESIZE_H

#include "heap/block.h"

/* Whether a block of that size could never be all in memory. */
bool pin_exceeds_memory(size_t size);

/* For a large block of malloc's, whose note is the size last asked for, or 0.  Returns whether it
 * now serves `size` with no copy, perhaps at another base. */
bool pin_block_refit(struct pin_block *block, size_t size);

/* As memcpy, for a block that moves.  A page of zeroes is not written over another. */
void pin_copy_sparsely(void *to, const void *from, size_t size);

#endif
