/* pages.h - carry out the program's own calls on the pages of its blocks.
 *
 * Each does what it would on glibc's heap, except that no page leaves a lock or a driver's pin.
 * Ranges are whole pages and may reach past the heap.  Those that return int give 0 or an error. */
#ifndef PIN_PAGES_H
#define PIN_PAGES_H

#include "heap/alteration.h"

enum pin_page_call {
	PIN_PAGES_ALTER,  /* only notes the alteration in `arg`, which the caller then makes */
	PIN_PAGES_ADVISE, /* madvise, with the advice in `arg` */
	PIN_PAGES_LOCK,   /* only notes it, likewise */
	PIN_PAGES_UNLOCK
};

int pin_pages_call(enum pin_page_call call, char *start, size_t size, int arg);

/* For a lock of the program's that the limit has refused.  Returns whether malloc has let go of any
 * of its own. */
bool pin_pages_yield(size_t size);

/* For after munlockall. */
void pin_pages_lock_again(void);

/* mlockall, which counts every mapped byte, so the heap first gives up those that it can. */
int pin_pages_lock_all(int flags);

/* As memset, for a new block, but leaves pages that are neither pinned nor in memory untouched. */
void *pin_pages_zero(void *block, size_t size);

#endif
