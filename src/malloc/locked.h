/* locked.h - the heap whose pages the kernel locks as they are first touched.
 *
 * What the program has written never swaps, and what it has not touched takes no memory.  Both
 * count against the memlock limit and the budget.  A driver that would behave differently on memory
 * that it knows gets the heap only when the program asks. */
#ifndef PIN_MALLOC_LOCKED_H
#define PIN_MALLOC_LOCKED_H

#include "heap/pool.h"

#define PIN_HEAP_IS_PAGEABLE "the rest of the heap is pageable unless a GPU driver pins it"

extern struct pin_kind pin_locked_kind;
extern const struct pin_pool_policy pin_locked_policy;

/* The hook `offer_heap` of struct pin_client. */
bool pin_offer_locked_heap(struct pin_error *error);

/* Whether the program has asked for that. */
bool pin_is_heap_offered(void);

#endif
