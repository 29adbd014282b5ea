/* process.c - signals, threads, forks and descriptors are the program's, as with glibc's malloc. */
#include "scenario.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int ends[2];
static FILE *input;
static char long_line[200 * KIB];

static void *read_line(void *unused)
{
	char *line = NULL;

	ck_require(getline(&line, &(size_t){ 0 }, input) == sizeof(long_line), "getline");
	return unused;
}

static void *flush_all(void *unused)
{
	fflush(NULL);
	return unused;
}

static void *fork_once(void *unused)
{
	pid_t child = fork();

	if (child == 0)
		_exit(fflush(NULL) != 0 || !heap.malloc(LARGE));
	assert_clean_exit(child);
	return unused;
}

/* Each thread waits for the one before it, and the first then needs a larger buffer. */
static void fork_beside_stdio(void)
{
	void *(*const bodies[])(void *) = { read_line, flush_all, fork_once };
	pthread_t threads[COUNT_OF(bodies)];

	ck_assert(pipe(ends) == 0 && (input = fdopen(ends[0], "r")));
	for (int i = 0; i < COUNT_OF(bodies); i++) {
		threads[i] = start_thread(bodies[i], NULL);
		usleep(100 * 1000);
	}
	ck_require(write(ends[1], memset(long_line, 'x', sizeof(long_line)), sizeof(long_line)) > 0,
		   "write");
	close(ends[1]);
	for (int i = 0; i < COUNT_OF(bodies); i++)
		join_thread(threads[i]);
}

static volatile sig_atomic_t forks;
static volatile sig_atomic_t is_child;

/* Not by SIGALRM: that ends a scenario which hangs, and Check resets its handler.  Nor by a
 * periodic timer: a handler that outlasted the period would run for ever. */
static void churn_until(void (*handler)(int), long delay_us, int fork_count)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	struct itimerspec once = { .it_value.tv_nsec = delay_us * 1000 };
	uint64_t seed = (uint64_t)delay_us;
	timer_t timer;

	signal(SIGUSR1, handler);
	ck_assert_int_eq(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
	while (forks < fork_count && !is_child) {
		int before = forks;

		ck_require(timer_settime(timer, 0, &once, NULL) == 0, "timer_settime");
		while (forks == before)
			heap.free(heap.malloc(40 * KIB + next_random(&seed) % MIB));
	}
}

/* Every other child returns to what was interrupted. */
static void fork_now(int signal_number)
{
	int status = -1;
	pid_t child = fork();

	(void)signal_number;
	if (child == 0 && forks % 2)
		_exit(0);
	is_child = child == 0;
	if (!is_child && (waitpid(child, &status, 0) != child || status != 0))
		_exit(1);
	forks++;
}

static void fork_from_a_signal_handler(void)
{
	churn_until(fork_now, 3000, 200);
	exercise_heap();
	if (is_child)
		_exit(0);
}

static char *kept;

static void clean_up(void)
{
	char *grown = heap.realloc(kept, 2 * MIB);

	if (!grown || !has_pattern(grown, MIB, 1))
		_exit(1);
	heap.free(grown);
}

static void leave(int signal_number)
{
	(void)signal_number;
	exit(0); /* NOLINT(bugprone-signal-handler): programs do */
}

static void exit_from_a_signal_handler(void)
{
	fflush(NULL);
	for (int round = 0; round < 40; round++) {
		pid_t child = fork();

		if (child == 0) {
			fill_pattern(kept = must_malloc(MIB), MIB, 1);
			atexit(clean_up);
			close(STDERR_FILENO);
			churn_until(leave, 3000 + round, 1);
		}
		assert_clean_exit(child);
	}
}

static pthread_barrier_t together;

static void *meet(void *unused)
{
	pthread_barrier_wait(&together);
	return unused;
}

/* glibc frees old stacks' records from a thread whose destructors have run. */
static void detached_threads_leave_no_cache(void)
{
	enum { AT_ONCE = 16 };
	pthread_attr_t detached;
	pthread_t thread;

	pthread_attr_init(&detached);
	pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&detached, 8 * MIB);
	pthread_barrier_init(&together, NULL, AT_ONCE + 1);
	for (int round = 0; round < 50; round++) {
		for (int i = 0; i < AT_ONCE; i++)
			ck_require(pthread_create(&thread, &detached, meet, NULL) == 0,
				   "no thread");
		meet(NULL);
		await(count_threads() == 1);
	}
	ck_assert_uint_lt(current_stats().metadata_bytes, 4 * AT_ONCE * 100 * KIB);
}

static void work_and_fork(void *depth)
{
	static void *work[2000];

	must_malloc(100);
	for (int i = 0; i < COUNT_OF(work); i++)
		work[i] = memset(must_malloc(1000), 1, 1000);
	must_malloc(5000);
	for (int i = 0; i < COUNT_OF(work); i++)
		heap.free(work[i]);
	if (++*(int *)depth < 20)
		in_child(work_and_fork, depth);
	else
		ck_assert_uint_le(status_bytes("VmRSS"), 20 * MIB);
}

static void nested_forks_do_not_grow(void)
{
	work_and_fork(&(int){ 0 });
}

static void cause_a_warning(void)
{
	limit_memlock(MIB);
	must_malloc(32 * MIB);
	ck_assert_uint_gt(current_stats().downgrades_memlock, 0);
}

static void no_warning_lands_in_a_file_that_took_descriptor_2(void)
{
	struct stat file;

	close(STDERR_FILENO);
	ck_assert_int_eq(memfd_create("data", 0), STDERR_FILENO);
	cause_a_warning();
	ck_assert(fstat(STDERR_FILENO, &file) == 0 && file.st_size == 0);
}

static void do_nothing(void)
{
}

/* atexit allocates under its lock, and that can be the call that starts the helper. */
static void the_helper_starts_inside_atexit(void)
{
	pid_t child = fork();

	if (child == 0) {
		for (int i = 0; i < 100; i++)
			atexit(do_nothing);
		_exit(count_threads() != 2);
	}
	assert_clean_exit(child);
}

void add_tests(Suite *suite)
{
	static const struct scenario scenarios[] = {
		SCENARIO(fork_beside_stdio),
		SCENARIO(fork_from_a_signal_handler),
		SCENARIO(exit_from_a_signal_handler, .settings = "PINALLOC_STATS=1"),
		SCENARIO(detached_threads_leave_no_cache),
		SCENARIO(nested_forks_do_not_grow),
		SCENARIO(no_warning_lands_in_a_file_that_took_descriptor_2),
		SCENARIO(the_helper_starts_inside_atexit, .settings = "PINALLOC_DECAY=1s"),
	};

	add_scenarios(suite, scenarios, COUNT_OF(scenarios));
}
