/* serial.c - the patterns that run on one thread. */
#include "tool/workloads/patterns.h"
#include "tool/workloads/population.h"
#include "tool/workloads/trial.h"

#include <sys/param.h>

#define SEED 1
#define WARM_UP_STRIDE 1024
#define STAGING_WARM_UP 32768
#define SHORTEST_BURST 25

struct pairs {
	const struct heap *heap;
	size_t size;
};

static void pair_batch(void *context, size_t count)
{
	const struct pairs *pairs = context;

	pairs->heap->pair(pairs->size, count);
}

void run_pair(struct trial *trial, const struct shape *shape)
{
	struct pairs pairs = { trial->heap, shape->smallest };

	bind_to_cpu(0);
	trial_time(trial, pair_batch, &pairs, 1);
	trial_note_one_block(trial, shape->smallest);
}

struct bursts {
	const struct heap *heap;
	const struct shape *shape;
	void **blocks;
	size_t operations; /* in one round */
};

/* Each size in steps of the smallest, and with each a count that grows fourfold. */
static void burst_batch(void *context, size_t rounds)
{
	struct bursts *bursts = context;
	const struct shape *shape = bursts->shape;

	while (rounds-- > 0) {
		bursts->operations = 0;
		for (size_t size = shape->smallest; size <= shape->largest;
		     size += shape->smallest) {
			for (size_t count = SHORTEST_BURST; count <= shape->live; count *= 4) {
				bursts->heap->burst(bursts->blocks, size, count);
				bursts->operations += count;
			}
		}
	}
}

void run_burst(struct trial *trial, const struct shape *shape)
{
	struct bursts bursts = { trial->heap, shape, map_table(shape->live, sizeof(void *)), 0 };

	bind_to_cpu(0);
	burst_batch(&bursts, 1);
	trial_time(trial, burst_batch, &bursts, bursts.operations);
	trial_note_one_block(trial, shape->smallest);
}

/* The warm-up is a fixed number of steps.  Memory is judged there, and so after the same operations
 * for every heap, however fast. */
static bool still_warming_up(struct trial *trial, const struct population *population, size_t steps,
			     double deadline)
{
	if (population->next_step % steps == 0)
		return false;
	trial->outcome.cut_short = seconds_now() > deadline;
	return !trial->outcome.cut_short;
}

void run_churn(struct trial *trial, const struct shape *shape)
{
	struct population population;

	bind_to_cpu(0);
	population_create(&population, trial->heap, shape, SEED);

	double deadline = seconds_now() + trial->warm_up_limit;

	do
		population_advance(&population, WARM_UP_STRIDE);
	while (still_warming_up(trial, &population, shape->steps, deadline));
	trial_note_memory(trial, population.live_bytes);
	trial_time(trial, population_replace, &population, 1);
}

/* A few huge blocks make both sums swing widely, so peak is set against peak. */
void run_staging(struct trial *trial, const struct shape *shape)
{
	struct population population;

	bind_to_cpu(0);
	population_create(&population, trial->heap, shape, SEED);

	double deadline = seconds_now() + trial->warm_up_limit;
	uint64_t peak_live = population.live_bytes;
	uint64_t peak_locked = trial->skips_peak ? 0 : kernel_locked_bytes();

	do {
		population_advance(&population, 1);
		peak_live = MAX(peak_live, population.live_bytes);

		uint64_t locked = peak_locked > 0 ? kernel_locked_bytes() : 0;

		peak_locked = MAX(peak_locked, locked);
	} while (still_warming_up(trial, &population, STAGING_WARM_UP, deadline));
	trial_note_memory(trial, peak_live);
	trial->outcome.locked_bytes = peak_locked;
	trial_time(trial, population_replace, &population, 1);
}

/* Not bound to a CPU: threads that the heap starts would inherit the binding. */
void run_first(struct trial *trial, const struct shape *shape)
{
	struct step step = { .size = shape->smallest };
	double start = seconds_now();
	void *block;

	trial->heap->fill(&block, &step, 1);
	trial->outcome.nanoseconds = (seconds_now() - start) * 1e9;
	trial_note_memory(trial, step.size);
}

struct lookups {
	const struct heap *heap;
	void **addresses;
	size_t count;
};

static void lookup_batch(void *context, size_t rounds)
{
	const struct lookups *lookups = context;

	while (rounds-- > 0) {
		if (lookups->heap->count_pinned(lookups->addresses, lookups->count) !=
		    lookups->count)
			give_up("a live block does not read as pinned");
	}
}

void run_lookups(struct trial *trial, const struct shape *shape)
{
	struct lookups lookups = { trial->heap, map_table(shape->steps, sizeof(void *)),
				   shape->steps };
	struct population population;
	uint64_t seed = SEED + 1;

	if (!trial->heap->count_pinned)
		give_up("the heap \"%s\" cannot look addresses up", trial->heap->name);
	bind_to_cpu(0);
	population_create(&population, trial->heap, shape, SEED);
	for (size_t i = 0; i < lookups.count; i++) {
		uint32_t slot = population.steps[i].slot;
		size_t offset = (size_t)(draw_fraction(&seed) * population.ledger[slot].size);

		lookups.addresses[i] = (char *)population.blocks[slot] + offset;
	}
	trial_note_memory(trial, population.live_bytes);
	trial_time(trial, lookup_batch, &lookups, lookups.count);
}
