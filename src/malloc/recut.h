/* recut.h - make a region of the right size out of idle ones, whose pages are in memory already.
 *
 * Under --on-use a block is a whole region.  Blocks of varying sizes would seldom find an idle one
 * that fits, and fault all their pages in anew. */
#ifndef PIN_MALLOC_RECUT_H
#define PIN_MALLOC_RECUT_H

#include "heap/pool.h"

/* The hook `adapt` of struct pin_pool_policy. */
void *pin_recut_idle(struct pin_pool *pool, struct pin_want *want);

/* Gives up idle regions that have only their pages to offer, until at most `most` bytes are idle.
 */
void pin_shed_idle(struct pin_pool *pool, size_t most);

#endif
