/* crates.c - half of the threads fill crates with new blocks, and the others empty them. */
#include "tool/workloads/patterns.h"
#include "tool/workloads/population.h"
#include "tool/workloads/trial.h"

#include <unistd.h>

#define MOST_WAITING 100

struct crate {
	struct crate *next;
	void **blocks;
};

/* Each list is a stack, so the newest crate is emptied first. */
struct depot {
	pthread_mutex_t lock;
	pthread_cond_t has_full;
	pthread_cond_t has_empty;
	struct crate *full;
	struct crate *empty;
	uint64_t emptied;
	bool is_closed;

	const struct heap *heap;
	const struct step *steps;
	size_t count; /* of blocks in a crate */
};

/* Puts one crate down, if there is one, and picks another up.  NULL once the depot is closed. */
static struct crate *exchange(struct depot *depot, struct crate *crate, bool fills)
{
	struct crate **to = fills ? &depot->full : &depot->empty;
	struct crate **from = fills ? &depot->empty : &depot->full;

	pthread_mutex_lock(&depot->lock);
	if (crate) {
		crate->next = *to;
		*to = crate;
		depot->emptied += !fills;
		pthread_cond_signal(fills ? &depot->has_full : &depot->has_empty);
	}
	while (!*from && !depot->is_closed)
		pthread_cond_wait(fills ? &depot->has_empty : &depot->has_full, &depot->lock);
	crate = depot->is_closed ? NULL : *from;
	if (crate)
		*from = crate->next;
	pthread_mutex_unlock(&depot->lock);
	return crate;
}

static void *fill_crates(void *context)
{
	struct depot *depot = context;

	for (struct crate *crate = NULL; (crate = exchange(depot, crate, true));)
		depot->heap->fill(crate->blocks, depot->steps, depot->count);
	return NULL;
}

static void *empty_crates(void *context)
{
	struct depot *depot = context;

	for (struct crate *crate = NULL; (crate = exchange(depot, crate, false));)
		depot->heap->drain(crate->blocks, depot->count);
	return NULL;
}

/* Returns how many blocks have been freed by the end of the wait. */
static double let_run(struct depot *depot, double seconds, bool closes)
{
	usleep((useconds_t)(seconds * 1e6));
	pthread_mutex_lock(&depot->lock);
	double blocks = (double)(depot->emptied * depot->count);

	depot->is_closed = closes;
	pthread_cond_broadcast(&depot->has_full);
	pthread_cond_broadcast(&depot->has_empty);
	pthread_mutex_unlock(&depot->lock);
	return blocks;
}

void run_crates(struct trial *trial, const struct shape *shape)
{
	size_t crate_count = MOST_WAITING + (size_t)shape->threads;
	struct crate *crates = map_table(crate_count, sizeof(*crates));
	void **blocks = map_table(crate_count * shape->live, sizeof(*blocks));
	pthread_t *threads = map_table((size_t)shape->threads, sizeof(*threads));
	struct population plan;

	population_plan(&plan, trial->heap, shape, 1);
	struct depot depot = { .lock = PTHREAD_MUTEX_INITIALIZER,
			       .has_full = PTHREAD_COND_INITIALIZER,
			       .has_empty = PTHREAD_COND_INITIALIZER,
			       .heap = trial->heap,
			       .steps = plan.ledger,
			       .count = shape->live };

	for (size_t i = 0; i < crate_count; i++) {
		crates[i] = (struct crate){ depot.empty, blocks + i * shape->live };
		depot.empty = &crates[i];
	}
	for (int i = 0; i < shape->threads; i++)
		threads[i] = start_on_cpu(i, 2 * i < shape->threads ? fill_crates : empty_crates,
					  &depot);

	double before = let_run(&depot, trial->seconds / 2, false);
	double start = seconds_now();
	double after;

	do
		after = let_run(&depot, trial->seconds, false);
	while (after == before);
	trial->outcome.nanoseconds = (seconds_now() - start) * 1e9 / (after - before);
	let_run(&depot, 0, true);
	for (int i = 0; i < shape->threads; i++)
		pthread_join(threads[i], NULL);

	/* How many crates are full depends on who was faster, so memory is read with all full. */
	for (struct crate *crate = depot.empty; crate; crate = crate->next)
		trial->heap->fill(crate->blocks, depot.steps, depot.count);
	trial_note_memory(trial, crate_count * plan.live_bytes);
}
