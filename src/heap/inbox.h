/* inbox.h - pass blocks that other threads have freed to the thread whose slabs they are from.
 *
 * To return a block to its slab takes the slab's record away from the processor that uses it.  So
 * while a home's thread is at work, a few batches wait for it as they are, and it puts them
 * straight on its stacks.
 *
 * Invariant: a home with no open cache gets nothing, and whoever empties a cache empties its home's
 * inbox.  So to the rest of the heap, these are cached blocks like any other. */
#ifndef PIN_INBOX_H
#define PIN_INBOX_H

#include "heap/home.h"

/* Takes blocks of any sizes and homes.  What no inbox has room for goes back to its slabs.  The
 * slots are overwritten. */
void pin_inboxes_deliver(struct pin_slot *slots, size_t count);

/* Fills up to PIN_INBOX_BATCH slots, and returns how many. */
enum { PIN_INBOX_BATCH = 128 };
size_t pin_inbox_collect(struct pin_home *home, struct pin_slot *slots);

/* Returns every block to its slab. */
void pin_inbox_empty(struct pin_home *home);

size_t pin_bytes_of(const struct pin_slot *slots, size_t count);
size_t pin_inbox_bytes(struct pin_home *home);

#endif
