/* teams.c - the patterns in which many threads each replace blocks of their own. */
#include "tool/workloads/patterns.h"
#include "tool/workloads/population.h"
#include "tool/workloads/trial.h"

#define WARM_UP_STRIDE 16

enum { STEPS_OF_SERVER = 10000, STEPS_OF_RELAY = 500000 };

struct team {
	struct population *populations;
	pthread_t *threads;
	int size;
	uint64_t live_bytes; /* at the start, and so roughly at any time */
};

/* The calling thread allocates, `hand` blocks for each population in turn; or with 0, none. */
static struct team create_team(const struct trial *trial, const struct shape *shape, size_t hand)
{
	struct team team = { map_table((size_t)shape->threads, sizeof(struct population)),
			     map_table((size_t)shape->threads, sizeof(pthread_t)), shape->threads,
			     0 };

	for (int i = 0; i < team.size; i++) {
		population_plan(&team.populations[i], trial->heap, shape, (uint64_t)i + 1);
		team.live_bytes += team.populations[i].live_bytes;
	}
	for (size_t first = 0; hand > 0 && first < shape->live; first += hand)
		for (int i = 0; i < team.size; i++)
			trial->heap->fill(team.populations[i].blocks + first,
					  team.populations[i].ledger + first, hand);
	return team;
}

struct dynasty {
	struct team team;
	void *(*live)(void *population);
	int generation;
};

static void *live_briefly(void *population)
{
	population_replace(population, STEPS_OF_SERVER);
	return NULL;
}

static void *live_long(void *population)
{
	population_replace(population, STEPS_OF_RELAY);
	return NULL;
}

/* A population moves on by one CPU with each generation of threads. */
static void run_generations(void *context, size_t count)
{
	struct dynasty *dynasty = context;
	const struct team *team = &dynasty->team;

	while (count-- > 0) {
		dynasty->generation = (dynasty->generation + 1) % team->size;
		for (int i = 0; i < team->size; i++) {
			int inherited = (i + dynasty->generation) % team->size;

			team->threads[i] =
				start_on_cpu(i, dynasty->live, &team->populations[inherited]);
		}
		for (int i = 0; i < team->size; i++)
			pthread_join(team->threads[i], NULL);
	}
}

static void run_dynasty(struct trial *trial, struct dynasty dynasty, size_t steps)
{
	trial_time(trial, run_generations, &dynasty, (size_t)dynasty.team.size * steps);
	trial_note_memory(trial, dynasty.team.live_bytes);
}

void run_server(struct trial *trial, const struct shape *shape)
{
	run_dynasty(trial,
		    (struct dynasty){ create_team(trial, shape, shape->live), live_briefly, 0 },
		    STEPS_OF_SERVER);
}

void run_relay(struct trial *trial, const struct shape *shape)
{
	run_dynasty(trial, (struct dynasty){ create_team(trial, shape, 1), live_long, 0 },
		    STEPS_OF_RELAY);
}

struct crowd {
	pthread_barrier_t barrier;
	bool fills_own_blocks;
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

	if (crowd->fills_own_blocks)
		population_fill(member->population);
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
	struct member *members = map_table((size_t)shape->threads, sizeof(*members));
	struct team team = create_team(trial, shape, hand);
	struct crowd crowd = { .fills_own_blocks = hand == 0 };
	uint64_t operations = 0;

	pthread_barrier_init(&crowd.barrier, NULL, (unsigned int)shape->threads + 1);
	crowd.warm_up_deadline = seconds_now() + trial->warm_up_limit;
	for (int i = 0; i < shape->threads; i++) {
		members[i] = (struct member){ .crowd = &crowd, .population = &team.populations[i] };
		team.threads[i] = start_on_cpu(i, join_crowd, &members[i]);
	}
	pthread_barrier_wait(&crowd.barrier);

	double start = seconds_now();

	crowd.deadline = start + trial->seconds;
	pthread_barrier_wait(&crowd.barrier);
	pthread_barrier_wait(&crowd.barrier);

	double elapsed = seconds_now() - start;

	for (int i = 0; i < shape->threads; i++) {
		pthread_join(team.threads[i], NULL);
		operations += members[i].operations;
		trial->outcome.cut_short |= members[i].cut_short;
	}
	trial->outcome.nanoseconds = elapsed * 1e9 / (double)operations;
	trial_note_memory(trial, team.live_bytes);
}

void run_crowd(struct trial *trial, const struct shape *shape)
{
	run_together(trial, shape, shape->live);
}

void run_spread(struct trial *trial, const struct shape *shape)
{
	run_together(trial, shape, 0);
}

void run_dealt(struct trial *trial, const struct shape *shape)
{
	run_together(trial, shape, 1);
}
