/* sweep.c - count the sweeps that are under way. */
#include "heap/sweep.h"

_Atomic unsigned int pin_sweeps;

/* A signal handler can fork in the middle of one, which then goes on in the child. */
static PIN_TLS unsigned int own_sweeps;

void pin_sweep_begin(void)
{
	own_sweeps++;
	pin_add(&pin_sweeps, 1);
}

void pin_sweep_end(void)
{
	pin_assert(own_sweeps > 0);
	pin_sub(&pin_sweeps, 1);
	own_sweeps--;
}

void pin_sweep_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD)
		pin_store(&pin_sweeps, own_sweeps);
}
