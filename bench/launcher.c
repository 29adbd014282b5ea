/* launcher.c - time a whole program under a preloaded library, and take its peak of memory.
 *
 * Prints the same lines as a worker.  The launcher itself runs without the
 * library, so that only the program pays for it. */
#include "tool/workloads/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_RUNS 100000

/* The usage takes in the program's children: their faults, and the largest of their peaks. */
static double time_program(char **argv, struct rusage *usage)
{
	double start = seconds_now();
	int status;
	pid_t child;
	int error = posix_spawnp(&child, argv[0], NULL, NULL, argv, environ);

	if (error)
		give_up("cannot run %s: %s", argv[0], strerror(error));
	if (wait4(child, &status, 0, usage) != child || status != 0)
		give_up("%s failed", argv[0]);
	return seconds_now() - start;
}

/* Prints VmLck as the program exits, or nothing where it cannot be traced. */
static void report_locked_at_exit(char **argv, FILE *report)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
			execvp(argv[0], argv);
		_exit(1);
	}
	while (child > 0 && waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		long pending = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);

		if (status >> 16 == PTRACE_EVENT_EXIT)
			fprintf(report, "locked %ju\n", (uintmax_t)locked_bytes_of(child));
		ptrace(PTRACE_SETOPTIONS, child, NULL, (long)PTRACE_O_TRACEEXIT);
		ptrace(PTRACE_CONT, child, NULL, pending);
	}
}

/* Returns the old stdout; the program's output is discarded. */
static FILE *set_output_aside(void)
{
	FILE *report = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");

	if (!report || !freopen("/dev/null", "w", stdout))
		give_up("cannot redirect the output: %s", strerror(errno));
	return report;
}

int main(int argc, char **argv)
{
	static double times[MAX_RUNS];
	struct rusage usage;
	size_t runs = 0;
	double seconds;

	if (argc < 4 || !parse_seconds(argv[1], &seconds)) {
		fprintf(stderr, "usage: %s SECONDS LD_PRELOAD PROGRAM [ARGUMENT...]\n", argv[0]);
		return 2;
	}
	FILE *report = set_output_aside();

	setenv("LD_PRELOAD", argv[2], 1);
	/* This run is also the warm-up. */
	report_locked_at_exit(argv + 3, report);

	double deadline = seconds_now() + seconds;

	do
		times[runs++] = time_program(argv + 3, &usage);
	while (runs < MAX_RUNS && seconds_now() < deadline);
	fprintf(report, "nanoseconds %.0f\n", median(times, runs) * 1e9);
	fprintf(report, "resident %ld\nfaults %ld\n", usage.ru_maxrss * 1024, usage.ru_minflt);
	return fclose(report) != 0;
}
