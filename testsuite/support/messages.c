/* messages.c - catch what the library says. */
#include "support.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char warnings[16 * KIB];
static int warning_count;

static void collect(pin_severity_t severity, const char *message, void *arg)
{
	(void)arg;
	if (severity == PIN_SEVERITY_FATAL) {
		fprintf(stderr, "pinalloc: %s\n", message);
		return;
	}
	pthread_mutex_lock(&lock);
	size_t used = strlen(warnings);

	snprintf(warnings + used, sizeof(warnings) - used, "%s\n", message);
	warning_count++;
	pthread_mutex_unlock(&lock);
}

void capture_warnings(void)
{
	pin_set_handler(collect, NULL);
}

const char *captured_warnings(void)
{
	return warnings;
}

int captured_warning_count(void)
{
	pthread_mutex_lock(&lock);
	int count = warning_count;

	pthread_mutex_unlock(&lock);
	return count;
}

void assert_aborts(void (*action)(void *), void *arg, const char *message)
{
	char output[2 * KIB] = "";
	size_t used = 0;
	int ends[2];
	int status;

	ck_assert_int_eq(pipe(ends), 0);
	pid_t child = fork();

	ck_assert_int_ge(child, 0);
	if (child == 0) {
		dup2(ends[1], STDERR_FILENO);
		action(arg);
		_exit(0);
	}
	close(ends[1]);
	for (ssize_t got; (got = read(ends[0], output + used, sizeof(output) - 1 - used)) > 0;)
		used += (size_t)got;
	close(ends[0]);
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT,
		      "expected an abort, got status %#x and \"%s\"", status, output);
	ck_assert_contains(output, message);
}
