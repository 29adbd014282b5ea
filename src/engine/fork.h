/* fork.h - carry the library over fork, and notice one that ran no handler. */
#ifndef PIN_FORK_H
#define PIN_FORK_H

#include "base/lock.h"

/* Whose the heap is.  The mark lies in a page that the kernel wipes in a child. */
enum pin_mark { PIN_MARK_WIPED, PIN_MARK_INHERITED, PIN_MARK_OWN };
extern _Atomic(_Atomic enum pin_mark *) pin_mark_place;

static inline enum pin_mark pin_read_mark(void)
{
	/* Acquire, paired with the releases in fork.c: publishes the page, and the work done. */
	return atomic_load_explicit(atomic_load_explicit(&pin_mark_place, memory_order_acquire),
				    memory_order_acquire);
}

PIN_COLD void pin_take_over(void);

/* Begins each slow way.  A child puts off the work that the fork made until now, so one that only
 * calls exec does none. */
static inline void pin_enter(void)
{
	if (unlikely(pin_read_mark() != PIN_MARK_OWN))
		pin_take_over();
}

/* Installs the handlers if that has not been done. */
void pin_install_fork_handlers(void);

/* For the records of api/allocator.c.  It is here because fork takes it first. */
extern struct pin_lock pin_allocators_lock;

#endif
