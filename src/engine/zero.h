/* zero.h - clear a new block without bringing in pages that nobody has touched. */
#ifndef PIN_ZERO_H
#define PIN_ZERO_H

#include <stddef.h>

/* As memset.  Returns the block. */
void *pin_zero_block(void *block, size_t size);

#endif
