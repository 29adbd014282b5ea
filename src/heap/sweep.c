/* sweep.c - count the sweeps that are under way. */
#include "heap/sweep.h"

_Atomic unsigned int pin_sweeps;

void pin_sweep_begin(void)
{
	pin_add(&pin_sweeps, 1);
}

/* A signal handler can fork in the middle of a sweep, which then ends in the child uncounted. */
void pin_sweep_end(void)
{
	unsigned int count = pin_load(&pin_sweeps);

	while (count > 0 &&
	       !atomic_compare_exchange_weak_explicit(&pin_sweeps, &count, count - 1,
						      memory_order_relaxed, memory_order_relaxed))
		;
}

void pin_sweep_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD)
		pin_store(&pin_sweeps, 0);
}
