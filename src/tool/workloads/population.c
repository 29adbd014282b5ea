/* population.c - live blocks, and the random steps that replace them. */
#include "tool/workloads/population.h"

#include "tool/workloads/harness.h"

#include <math.h>
#include <sys/param.h>

double draw_fraction(uint64_t *seed)
{
	/* SplitMix64. */
	uint64_t bits = *seed += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

static double draw_size(const struct shape *shape, uint64_t *seed)
{
	double ratio = (double)shape->largest / shape->smallest;
	double fraction = draw_fraction(seed);

	return shape->is_mostly_tiny ? shape->smallest / (1 - fraction * (1 - 1 / ratio))
				     : shape->smallest * exp(fraction * log(ratio));
}

static struct step *draw_steps(const struct shape *shape, size_t count, uint64_t *seed)
{
	struct step *steps = map_table(count, sizeof(*steps));

	for (size_t i = 0; i < count; i++) {
		steps[i].slot = (uint32_t)(draw_fraction(seed) * shape->live);
		steps[i].size = (uint32_t)lround(draw_size(shape, seed));
	}
	return steps;
}

void population_plan(struct population *population, const struct heap *heap,
		     const struct shape *shape, uint64_t seed)
{
	*population = (struct population){ .heap = heap, .shape = shape };
	population->blocks = map_table(shape->live, sizeof(void *));
	population->ledger = draw_steps(shape, shape->live, &seed);
	population->steps = draw_steps(shape, shape->steps, &seed);
	for (size_t i = 0; i < shape->live; i++)
		population->live_bytes += population->ledger[i].size;
}

void population_fill(struct population *population)
{
	population->heap->fill(population->blocks, population->ledger, population->shape->live);
}

void population_create(struct population *population, const struct heap *heap,
		       const struct shape *shape, uint64_t seed)
{
	population_plan(population, heap, shape, seed);
	population_fill(population);
}

void population_replace(void *context, size_t count)
{
	struct population *population = context;
	const struct heap *heap = population->heap;

	while (count > 0) {
		size_t first = population->next_step;
		size_t taken = MIN(count, population->shape->steps - first);

		(population->shape->is_mostly_tiny ? heap->replace_untouched : heap->replace)(
			population->blocks, population->steps + first, taken);
		population->next_step = (first + taken) % population->shape->steps;
		count -= taken;
	}
}

void population_advance(struct population *population, size_t count)
{
	size_t next = population->next_step;

	population_replace(population, count);
	while (count-- > 0) {
		struct step step = population->steps[next];

		population->live_bytes -= population->ledger[step.slot].size;
		population->live_bytes += step.size;
		population->ledger[step.slot] = step;
		if (++next == population->shape->steps)
			next = 0;
	}
}
