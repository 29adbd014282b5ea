/* ranks.c - of processes that pin at once, as many succeed as fit, and none is killed or stalls. */
#include "guest.h"
#include "support/toy-plugin.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHARE (70 * MIB)

enum { RANKS = 16, FITTING = 3 };

static struct groups groups;
static int start[2], answers[2], end[2];

/* The block takes no memory until a driver has the heap. */
static char *malloc_for_a_driver(void)
{
	static struct toy toy = { .extra_offer = PIN_OFFER_HEAP_ON_REQUEST };
	char *block = malloc(SHARE);

	if (!block || toy_attach(&toy, "toy", TOY_REGISTERS | TOY_FAULTS_IN) != 0)
		_exit(1);
	errno = pin_wait_registered();
	return errno == 0 ? block : NULL;
}

/* It reads on descriptors 0 and 3 when to begin and end, and answers on 1. */
static __attribute__((noreturn)) void be_rank(bool uses_malloc)
{
	char answer = 'r';

	(void)!write(STDOUT_FILENO, &answer, 1);
	(void)!read(STDIN_FILENO, &answer, 1);
	char *block = uses_malloc ? malloc_for_a_driver() : pin_alloc(SHARE, NULL);

	if (block)
		answer = pin_state(memset(block, 1, SHARE)) >= PIN_STATE_LOCKED ? 'y' : '?';
	else
		answer = errno == ENOMEM && last_error_mentions("cgroup's memory limit is 256 MiB")
				 ? 'n'
				 : '?';
	(void)!write(STDOUT_FILENO, &answer, 1);
	_exit(read(3, &answer, 1) != 0);
}

static __attribute__((constructor)) void be_preloaded_rank(void)
{
	if (getenv("TEST_RANK"))
		be_rank(true);
}

static pid_t start_rank(bool uses_malloc, int number)
{
	char name[16];
	pid_t rank = fork();

	if (rank != 0)
		return rank;
	/* As under Slurm, each has a group of its own below the job's. */
	snprintf(name, sizeof(name), "task%d", number);
	if (chdir(groups.parent) != 0 || mkdir(name, S_IRWXU) != 0)
		_exit(1);
	write_file(name, "cgroup.procs", "0");
	dup2(start[0], STDIN_FILENO);
	dup2(answers[1], STDOUT_FILENO);
	dup2(end[0], 3);
	closefrom(4);
	if (!uses_malloc)
		be_rank(false);
	setenv("TEST_RANK", "1", 1);
	setenv("PINALLOC_QUIET", "1", 1);
	setenv("LD_PRELOAD", PRELOAD_FILE, 1);
	execl("/proc/self/exe", "rank", NULL);
	_exit(1);
}

static int count_answers(int count, char wanted)
{
	int found = 0;

	for (char answer; count-- > 0; found += answer == wanted)
		ck_assert(read(answers[0], &answer, 1) == 1 && answer != '?');
	return found;
}

static void open_job(bool is_high)
{
	enter_new_group(&groups);
	if (is_high)
		write_file(groups.parent, "memory.high", "256M");
	else
		limit_group(groups.parent, "256M");
	ck_assert(pipe(start) == 0 && pipe(answers) == 0 && pipe(end) == 0);
}

START_TEST(as_many_succeed_as_fit)
{
	pid_t ranks[RANKS];

	open_job(_i / 2);
	for (int i = 0; i < RANKS; i++)
		ranks[i] = start_rank(_i % 2, i);
	ck_assert_int_eq(count_answers(RANKS, 'r'), RANKS);
	close(start[1]);
	ck_assert_int_eq(count_answers(RANKS, 'y'), FITTING);
	close(end[1]);
	for (int i = 0; i < RANKS; i++)
		assert_clean_exit(ranks[i]);
}
END_TEST

static size_t job_usage(void)
{
	return read_counter(groups.parent, "memory.stat", has_cgroup1() ? "total_rss" : "anon");
}

/* A dead one's claim ends with it.  A stopped one's stands, since it may go on. */
START_TEST(a_rank_that_dies_or_stops_holds_up_nobody)
{
	pid_t ranks[4];

	open_job(false);
	ranks[0] = start_rank(false, 0);
	count_answers(1, 'r');
	size_t before = job_usage();

	close(start[1]);
	while (job_usage() < before + 4 * MIB)
		continue;
	kill(ranks[0], _i ? SIGSTOP : SIGKILL);
	ck_assert_int_eq(waitpid(ranks[0], NULL, WUNTRACED), ranks[0]);
	ck_assert(pipe(answers) == 0);
	for (int i = 1; i < COUNT_OF(ranks); i++)
		ranks[i] = start_rank(false, i);
	int granted = count_answers(2 * (COUNT_OF(ranks) - 1), 'y');

	ck_assert(_i ? granted >= 1 && granted < FITTING : granted == FITTING);
	kill(ranks[0], SIGCONT);
	close(end[1]);
	for (int i = !_i; i < COUNT_OF(ranks); i++)
		waitpid(ranks[i], NULL, 0);
}
END_TEST

void add_tests(Suite *suite)
{
	require_guest();
	TCase *tcase = add_case(suite, "ranks");

	tcase_add_loop_test(tcase, as_many_succeed_as_fit, 0, has_cgroup1() ? 2 : 4);
	tcase_add_loop_test(tcase, a_rank_that_dies_or_stops_holds_up_nobody, 0, 2);
}
