/* teams.c - the patterns in which many threads each replace blocks of their own. */
#include "tool/workloads/patterns.h"
#include "tool/workloads/population.h"
#include "tool/workloads/trial.h"

#define TEAM_SIZE 8
#define STEPS_PER_LIFE 10000
#define WARM_UP_STRIDE 16

/* The calling thread allocates, `hand` blocks for each population in turn. */
static void create_populations(struct population *populations, struct trial *trial,
			       const struct shape *shape, size_t hand)
{
	uint64_t live_bytes = 0;

	for (int i = 0; i < shape->threads; i++) {
		population_plan(&populations[i], trial->heap, shape, (uint64_t)i + 1);
		live_bytes += populations[i].live_bytes;
	}
	for (size_t first = 0; first < shape->live; first += hand)
		for (int i = 0; i < shape->threads; i++)
			trial->heap->fill(populations[i].blocks + first,
					  populations[i].ledger + first, hand);
	trial_note_memory(trial, live_bytes);
}

struct server {
	struct population populations[TEAM_SIZE];
	int generation;
};

static void *live_briefly(void *population)
{
	population_replace(population, STEPS_PER_LIFE);
	return NULL;
}

/* A population moves on by one CPU with each generation of threads. */
static void run_generations(void *context, size_t count)
{
	struct server *server = context;
	pthread_t threads[TEAM_SIZE];

	while (count-- > 0) {
		server->generation = (server->generation + 1) % TEAM_SIZE;
		for (int i = 0; i < TEAM_SIZE; i++) {
			int inherited = (i + server->generation) % TEAM_SIZE;

			threads[i] = start_on_cpu(i, live_briefly, &server->populations[inherited]);
		}
		for (int i = 0; i < TEAM_SIZE; i++)
			pthread_join(threads[i], NULL);
	}
}

void run_server(struct trial *trial, const struct shape *shape)
{
	struct server server = { .generation = 0 };

	create_populations(server.populations, trial, shape, shape->live);
	trial_time(trial, run_generations, &server, (size_t)TEAM_SIZE * STEPS_PER_LIFE);
}

struct crowd {
	struct population populations[TEAM_SIZE];
	pthread_barrier_t barrier;
	double warm_up_deadline;
	double deadline; /* set between two waits at the barrier */
};

struct member {
	struct crowd *crowd;
	struct population *population;
	uint64_t operations;
	bool cut_short;
};

static void *join_crowd(void *context)
{
	struct member *member = context;
	struct crowd *crowd = member->crowd;

	do {
		population_replace(member->population, WARM_UP_STRIDE);
		member->cut_short = seconds_now() > crowd->warm_up_deadline;
	} while (member->population->next_step != 0 && !member->cut_short);
	pthread_barrier_wait(&crowd->barrier);
	pthread_barrier_wait(&crowd->barrier);
	member->operations = repeat_until(crowd->deadline, population_replace, member->population);
	pthread_barrier_wait(&crowd->barrier);
	return NULL;
}

/* The threads share one deadline, so none idles while others finish a quota. */
static void run_together(struct trial *trial, const struct shape *shape, size_t hand)
{
	struct member members[TEAM_SIZE];
	pthread_t threads[TEAM_SIZE];
	uint64_t operations = 0;
	struct crowd crowd;

	create_populations(crowd.populations, trial, shape, hand);
	pthread_barrier_init(&crowd.barrier, NULL, (unsigned int)shape->threads + 1);
	crowd.warm_up_deadline = seconds_now() + trial->warm_up_limit;
	for (int i = 0; i < shape->threads; i++) {
		members[i] =
			(struct member){ .crowd = &crowd, .population = &crowd.populations[i] };
		threads[i] = start_on_cpu(i, join_crowd, &members[i]);
	}
	pthread_barrier_wait(&crowd.barrier);

	double start = seconds_now();

	crowd.deadline = start + trial->seconds;
	pthread_barrier_wait(&crowd.barrier);
	pthread_barrier_wait(&crowd.barrier);

	double elapsed = seconds_now() - start;

	for (int i = 0; i < shape->threads; i++) {
		pthread_join(threads[i], NULL);
		operations += members[i].operations;
		trial->outcome.cut_short |= members[i].cut_short;
	}
	trial->outcome.nanoseconds = elapsed * 1e9 / (double)operations;
}

void run_crowd(struct trial *trial, const struct shape *shape)
{
	run_together(trial, shape, shape->live);
}

void run_dealt(struct trial *trial, const struct shape *shape)
{
	run_together(trial, shape, 1);
}
