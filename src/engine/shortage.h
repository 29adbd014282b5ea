/* shortage.h - give a request that has run into a limit one undisturbed try.
 *
 * Taking back unused memory is of no use if other threads fill their caches again, or pin the room
 * for themselves, before the request has had it.  So during a shortage nobody else pins, and what
 * is freed is kept in no cache and in no idle area.  Other threads go on freeing, and allocating
 * from what their pools have.
 *
 * A thread that waits here may hold a lock that a driver needs.  So it waits for any one other
 * thread only as long as its `patience`, and not at all if the ranks forbid it, and then goes
 * ahead. No lock may be held. */
#ifndef PIN_SHORTAGE_H
#define PIN_SHORTAGE_H

#include "base/lock.h"

/* These enclose a thread's pinning, until its block is live or the room is given back.
 * The first waits while there is a shortage, and its result is for the second. */
uint32_t pin_pinning_begin(uint64_t patience);
void pin_pinning_end(uint32_t ranks_before);

/* Calls `attempt` during a shortage of its own. */
void pin_try_undisturbed(void (*attempt)(void *), void *arg, uint64_t patience);

void pin_shortage_fork(enum pin_fork_phase phase);

#endif
