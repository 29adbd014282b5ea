/* trial.c - how a trial records its result, and what it needs of the system. */
#include "tool/selftest/trial.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct plan *plan;

static void record(struct trial *trial, enum outcome outcome, const char *format, va_list args)
{
	vsnprintf(trial->detail, sizeof(trial->detail), format, args);
	trial->outcome = outcome;
}

void conclude(struct trial *trial, enum outcome outcome, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	record(trial, outcome, format, args);
	va_end(args);
}

void skip(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	record(plan->current, SKIPPED, format, args);
	va_end(args);
	_exit(0);
}

void leave_unjudged(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	record(plan->current, UNJUDGED, format, args);
	va_end(args);
	_exit(0);
}

void answer(const char *word, const char *format, ...)
{
	va_list args;

	snprintf(plan->current->answer, sizeof(plan->current->answer), "%s", word);
	va_start(args, format);
	record(plan->current, OBSERVED, format, args);
	va_end(args);
}

double seconds_left(void)
{
	return plan->deadline - seconds_now();
}

void pause_for(double seconds)
{
	struct timespec rest = { (time_t)seconds, (long)(seconds * 1e9) % 1000000000 };

	while (nanosleep(&rest, &rest) != 0 && errno == EINTR)
		continue;
}

pid_t fork_child(void)
{
	pid_t parent = getpid();
	pid_t child = fork();

	if (child < 0)
		give_up("fork failed: %s", strerror(errno));
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != parent)
			_exit(1);
	}
	return child;
}

int await_child(pid_t child)
{
	int status;

	while (waitpid(child, &status, 0) < 0) {
		if (errno != EINTR)
			give_up("waitpid failed: %s", strerror(errno));
	}
	return status;
}
