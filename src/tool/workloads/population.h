/* population.h - live blocks, and the random steps that replace them. */
#ifndef PIN_WORKLOADS_POPULATION_H
#define PIN_WORKLOADS_POPULATION_H

#include "tool/workloads/workloads.h"

#define CACHE_LINE_PAIR 128

/* Aligned so that those of different threads share no cache line. */
struct population {
	_Alignas(CACHE_LINE_PAIR) const struct heap *heap;
	const struct shape *shape;
	void **blocks;
	const struct step *steps;
	size_t next_step;
	struct step *ledger; /* each block's size, as far as population_advance() went */
	uint64_t live_bytes; /* the sum of the ledger */
};

/* A number in [0, 1).  The same seed gives every heap the same sequence. */
double draw_fraction(uint64_t *seed);

/* The first draws the steps, the second allocates the first blocks, and the third does both. */
void population_plan(struct population *population, const struct heap *heap,
		     const struct shape *shape, uint64_t seed);
void population_fill(struct population *population);
void population_create(struct population *population, const struct heap *heap,
		       const struct shape *shape, uint64_t seed);

/* Takes the next count steps.  A batch_fn. */
void population_replace(void *population, size_t count);

/* The same, and keeps the ledger; not for timed use. */
void population_advance(struct population *population, size_t count);

#endif
