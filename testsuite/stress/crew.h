/* crew.h - threads that repeat a step side by side, until each has done its share. */
#ifndef TEST_STRESS_CREW_H
#define TEST_STRESS_CREW_H

#include "support/helpers.h"

#include <stdatomic.h>

/* Even, so that producers and consumers pair up. */
enum { CREW_SIZE = 6 };

/* One thread at a time acts as a member: its own, or one that it has started and waits for. */
struct member {
	int index;
	uint64_t seed;
	uint64_t served; /* requests */
	uint64_t refused;
	bool may_be_refused;
	atomic_int steps_done;
};

/* Gives false if there was nothing to do.  A step never waits for another member. */
typedef bool step_function(struct member *member);

struct shift {
	step_function *step;
	int least_steps;      /* for each member */
	double least_seconds; /* for the crew */
	bool may_be_refused;
};

struct tally {
	uint64_t served;
	uint64_t refused;
};

struct tally crew_run(const struct shift *shift, uint64_t seed);

/* To be called before each call of the library.  It waits once, when the shift ends. */
void crew_checkpoint(void);

/* These do nothing, unless a program that measures coverage replaces them.  Every member is at work
 * from the first to the second, and none is inside the library during either. */
void on_all_started(void);
void on_all_paused(void);

/* From 0 to sides - 1. */
static inline size_t roll(struct member *member, size_t sides)
{
	return next_random(&member->seed) % sides;
}

#endif
