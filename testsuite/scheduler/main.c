/* main.c - run seeds, each in a process of its own, until one fails.
 *
 * The product reads its settings and makes malloc's pool in constructors.  So the program executes
 * itself again for each seed, with the seed and its settings in the environment. */
#include "devices.h"
#include "kernel.h"
#include "libc.h"
#include "plan.h"
#include "preload/set-up.h"
#include "region/budget.h"
#include "scheduler.h"
#include "workers.h"

#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define SEED_VARIABLE "PIN_SCHEDULER_SEED"

static uint64_t number_in(const char *text)
{
	char *end;
	uint64_t number = strtoull(text, &end, 10);

	if (*text < '0' || *text > '9' || *end)
		errx(2, "\"%s\" is not a whole number", text);
	return number;
}

static void do_nothing(void)
{
}

static void summarize_nothing(int fd)
{
	(void)fd;
}

static const struct pin_front_end on_use = { .pins_on_use = true,
					     .allocate = pin_ask_glibc,
					     .reallocate = simulated___libc_realloc,
					     .free = simulated___libc_free,
					     .usable_size = pin_glibc_usable_size,
					     .decay = do_nothing,
					     .summarize = summarize_nothing };

/* After the core's constructor and before the malloc replacement's, which keeps this pool. */
static __attribute__((constructor(102))) void set_up_machine(void)
{
	const char *seed = getenv(SEED_VARIABLE);

	if (!seed)
		return;
	choose_plan(number_in(seed));
	kernel_configure(plan.memlock_limit, plan.has_membarrier);
	if (plan.is_on_use)
		expect(pin_malloc_set_up(&on_use, &(size_t){ 0 }));
}

/* Only one thread runs at a time, and it wakes the next sooner on the same processor. */
static void stay_on_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

/* The helper may be half way through calling in a hold or a cache, so it gets time to finish.  A
 * trim also has the validator recount the whole heap. */
static void expect_nothing_left(void)
{
	pin_stats_t stats = { .struct_size = sizeof(stats) };

	sleep_for(3 * PIN_WAIT_FOR_CALLING_PLUGIN);
	pin_trim();
	expect(pin_get_stats(&stats) == 0);
	expect(stats.live_bytes == 0 && stats.held_bytes == 0 && stats.cached_bytes == 0);
	expect(stats.regions == 0 && stats.pinned_bytes == 0 && stats.pageable_bytes == 0);
	expect(pin_budget_taken() == 0);
	expect(kernel_locked_bytes() == 0);
	expect(bytes_known_to_devices() == 0);
}

static __attribute__((noreturn)) void play(void)
{
	print_plan();
	stay_on_this_cpu();
	attach_devices();
	run_workers();
	expect_nothing_left();
	printf("passed; the schedule's fingerprint is %016" PRIx64 "\n", schedule_fingerprint());
	fflush(stdout);
	_exit(EXIT_SUCCESS); /* exit handlers would wait for the helper */
}

static __attribute__((noreturn)) void execute(char *program, uint64_t seed)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, seed);
	setenv(SEED_VARIABLE, text, true);
	choose_plan(seed);
	export_settings();
	execv("/proc/self/exe", (char *[]){ program, NULL });
	err(EXIT_FAILURE, "cannot execute itself");
}

static bool passes(char *program, uint64_t seed)
{
	pid_t child = fork();
	int status;

	if (child == 0 && freopen("/dev/null", "w", stdout))
		execute(program, seed);
	if (child <= 0 || waitpid(child, &status, 0) != child)
		err(EXIT_FAILURE, "cannot run a seed");
	if (WIFSIGNALED(status))
		fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
	return status == 0;
}

static int search(char *program, uint64_t first, uint64_t seconds)
{
	uint64_t end = pin_now() + seconds * PIN_SECOND;
	uint64_t seed = first;

	do {
		if (!passes(program, seed))
			errx(EXIT_FAILURE, "seed %" PRIu64 " failed; to replay it: %s %" PRIu64,
			     seed, program, seed);
		seed++;
	} while (pin_now() < end);
	printf("seeds %" PRIu64 " to %" PRIu64 " passed\n", first, seed - 1);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (getenv(SEED_VARIABLE))
		play();
	if (argc == 2)
		execute(argv[0], number_in(argv[1]));
	if (argc == 3)
		return search(argv[0], number_in(argv[1]), number_in(argv[2]));
	errx(2, "usage: %s SEED to run one seed, or %s SEED SECONDS to go on from it", argv[0],
	     argv[0]);
}
