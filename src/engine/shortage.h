/* shortage.h - keep other threads from taking the room that a refused request has freed.
 *
 * Before a request fails at a limit, it takes back all unused memory and tries once more.  That
 * time is its shortage.  It first waits for the threads that are pinning, and those that want to
 * pin meanwhile wait for it.  Frees, and requests that a pool can serve, go on.
 *
 * A thread that waits here may hold a lock that a driver needs.  So it gives up when no memory has
 * come back and no awaited pinning has ended for as long as its `patience`, and does not wait at
 * all if the ranks forbid it.  No lock may be held. */
#ifndef PIN_SHORTAGE_H
#define PIN_SHORTAGE_H

#include "base/lock.h"

struct pin_pinning {
	uint32_t after; /* the number of the last shortage that began before it */
	uint32_t ranks_before;
};

struct pin_shortage {
	uint32_t number; /* 0 if the ranks have forbidden one */
	uint32_t ranks_before;
};

/* These enclose a thread's pinning, until its block is live or the room is given back. */
struct pin_pinning pin_pinning_begin(uint64_t patience);
void pin_pinning_end(struct pin_pinning pinning);

/* These enclose a last try. */
struct pin_shortage pin_shortage_begin(uint64_t patience);
void pin_shortage_end(struct pin_shortage shortage);

void pin_shortage_fork(enum pin_fork_phase phase);

#endif
