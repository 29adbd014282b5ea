/* steps.h - the ways in which programs use a heap, each as a step for a crew to repeat. */
#ifndef TEST_STRESS_STEPS_H
#define TEST_STRESS_STEPS_H

#include "batch.h"
#include "heap/class.h"

/* Allocate hundreds of blocks, and free them.  The crew goes through the size classes together, and
 * has had a burst in each by the time that every member has taken PIN_CLASS_COUNT steps. */
step_function small_burst;
step_function large_burst;

/* A burst of blocks with holds, which reach the caches from whichever thread polls them. */
step_function held_burst;

/* Reuse as many large blocks as a stash holds.  The first member has a vast block during each of
 * its steps, so that the stashes' quotas rise with the live memory and are called in with it. */
step_function fill_stashes;

/* Half of the members only allocate, and the others only free. */
step_function produce_or_consume;
void free_undelivered_blocks(void);

/* Swaps blocks of mixed sizes with the other members.  Some survive for many steps, and keep their
 * slabs sparse. */
step_function trade;
void free_traded_blocks(void);

/* Starts a thread that frees what the one before it left, leaves blocks of its own, and exits. */
step_function run_short_thread;
void free_inherited_blocks(void);

static inline size_t any_class_size(struct member *member)
{
	return pin_class_size((unsigned int)roll(member, PIN_CLASS_COUNT));
}

/* Too large for a slab, at most `largest`, and evenly spread over the powers of two. */
static inline size_t any_large_size(struct member *member, size_t largest)
{
	return PIN_SMALL_MOST +
	       4 * KIB * random_size(&member->seed, (largest - PIN_SMALL_MOST) / (4 * KIB));
}

#endif
