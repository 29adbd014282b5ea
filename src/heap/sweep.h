/* sweep.h - keep freed memory from settling behind a thread that is collecting it.
 *
 * A sweep visits the caches and the pools one after another.  While any thread sweeps, small blocks
 * go straight to and from their slabs, large ones enter no stash, and an area is given up as soon
 * as it is empty.  That is decided under the lock of the cache or the pool, which the sweep takes
 * too. So either the sweep finds the memory, or the free sees the sweep.
 *
 * It slows every thread, so a sweep calls no driver and waits for none. */
#ifndef PIN_SWEEP_H
#define PIN_SWEEP_H

#include "base/lock.h"

extern _Atomic unsigned int pin_sweeps;

static inline bool pin_is_any_sweeping(void)
{
	return pin_load(&pin_sweeps) > 0;
}

void pin_sweep_begin(void);
void pin_sweep_end(void);

void pin_sweep_fork(enum pin_fork_phase phase);

#endif
