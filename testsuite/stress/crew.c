/* crew.c - start the members together, and stop them together.
 *
 * What the members share is relaxed.  Anything stronger would order the threads, and so hide from
 * ThreadSanitizer what the allocator has failed to order. */
#include "crew.h"

#include "options.h"

#include <sched.h>
#include <unistd.h>

enum { POLL_US = 2000 };
enum phase { WORKING, PAUSING, FINISHING };

static _Atomic enum phase phase = FINISHING;
static pthread_barrier_t barrier;
static step_function *step;

__attribute__((weak)) void on_all_started(void)
{
}

__attribute__((weak)) void on_all_paused(void)
{
}

static enum phase current_phase(void)
{
	return atomic_load_explicit(&phase, memory_order_relaxed);
}

/* The leader acts between the two waits. */
static void wait_for_leader(void)
{
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
}

static void gather_members(void (*action)(void), enum phase next)
{
	pthread_barrier_wait(&barrier);
	action();
	phase = next;
	pthread_barrier_wait(&barrier);
}

void crew_checkpoint(void)
{
	if (current_phase() == PAUSING)
		wait_for_leader();
}

/* One that has done its share goes on, so that the slowest never works alone. */
static void *work(void *arg)
{
	struct member *member = arg;

	wait_for_leader();
	while (current_phase() != FINISHING) {
		if (step(member))
			atomic_fetch_add_explicit(&member->steps_done, 1, memory_order_relaxed);
		else
			sched_yield();
		crew_checkpoint();
	}
	return NULL;
}

static void await_shares(const struct shift *shift, struct member members[CREW_SIZE])
{
	for (double end = now() + shift->least_seconds; now() < end;)
		usleep(POLL_US);
	for (struct member *member = members; member < members + CREW_SIZE; member++)
		while (atomic_load_explicit(&member->steps_done, memory_order_relaxed) <
		       shift->least_steps)
			usleep(POLL_US);
}

struct tally crew_run(const struct shift *shift, uint64_t seed)
{
	struct member members[CREW_SIZE];
	pthread_t threads[CREW_SIZE];
	struct tally tally = { 0 };

	step = shift->step;
	pthread_barrier_init(&barrier, NULL, CREW_SIZE + 1);
	for (int i = 0; i < CREW_SIZE; i++) {
		members[i] = (struct member){ .index = i,
					      .seed = next_random(&seed),
					      .may_be_refused = shift->may_be_refused };
		threads[i] = start_thread(work, &members[i]);
	}
	gather_members(on_all_started, WORKING);
	await_shares(shift, members);
	phase = PAUSING;
	gather_members(on_all_paused, FINISHING);
	for (int i = 0; i < CREW_SIZE; i++) {
		join_thread(threads[i]);
		tally.served += members[i].served;
		tally.refused += members[i].refused;
	}
	pthread_barrier_destroy(&barrier);
	return tally;
}
