/* isolate.c - do a job in a process of its own. */
#include "tool/isolate.h"

#include "tool/command.h"
#include "tool/progress.h"
#include "tool/workloads/harness.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* A process that is stuck in a kernel driver may never die. */
#define SECONDS_TO_DIE 3
#define GLANCE_MS 10

/* What a child prints.  The last line that is not empty is kept back. */
struct listener {
	int input; /* -1 after the end */
	size_t length;
	char line[1024];
};

/* Every child would repeat the same warning.  No malloc: the next child inherits that heap. */
static void pass_on_once(char *line)
{
	static char heard[8192];
	size_t used = strlen(heard);

	if (strstr(heard, make_printable(line)))
		return;
	snprintf(heard + used, sizeof(heard) - used, "%s\n", line);
	clear_progress();
	fprintf(stderr, "%s\n", line);
}

static void hear(struct listener *listener, char c)
{
	if (c == '\n') {
		listener->length = 0;
	} else if (listener->length + 1 < sizeof(listener->line)) {
		if (listener->length == 0)
			pass_on_once(listener->line);
		listener->line[listener->length++] = c;
		listener->line[listener->length] = '\0';
	}
}

/* Returns whether anything came in that time. */
static bool listen_for(struct listener *listener, int milliseconds)
{
	struct pollfd input = { .fd = listener->input, .events = POLLIN };
	char text[4096];

	if (poll(&input, 1, milliseconds) <= 0)
		return false;
	ssize_t length = read(listener->input, text, sizeof(text));

	for (ssize_t i = 0; i < length; i++)
		hear(listener, text[i]);
	if (length <= 0) {
		close(listener->input);
		listener->input = -1;
	}
	return length > 0;
}

static void forbid_core_files(void)
{
	/* Too small for a file, and the one limit that also stops a dump to a program. */
	if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 1, 1 }) != 0)
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
}

static pid_t start(void (*job)(void *data), void *data, bool leads_group, int *input)
{
	pid_t parent = getpid();
	int ends[2];

	fflush(stdout);
	/* If our parent left it ignored, the child's status would be lost. */
	signal(SIGCHLD, SIG_DFL);

	pid_t child = pipe(ends) == 0 ? fork() : -1;

	if (child < 0)
		fail(EXIT_FAILURE, "cannot start a process: %s", strerror(errno));
	/* Both do it, since either may run first. */
	if (leads_group)
		setpgid(child, child);
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		forbid_core_files();
		close(ends[0]);
		dup2(ends[1], STDOUT_FILENO);
		dup2(ends[1], STDERR_FILENO);
		if (getppid() == parent)
			job(data);
		_exit(EXIT_SUCCESS);
	}
	close(ends[1]);
	*input = ends[0];
	return child;
}

static volatile sig_atomic_t group;

static void end_group_and_die(int number)
{
	if (group)
		kill(-group, SIGKILL);
	signal(number, SIG_DFL);
	raise(number);
}

/* What ends us, such as Ctrl-C, does not reach another group by itself.  0 stands for none. */
static void take_along(pid_t leader)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM };

	group = leader;
	for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++) {
		if (signal(numbers[i], leader ? end_group_and_die : SIG_DFL) == SIG_IGN)
			signal(numbers[i], SIG_IGN);
	}
}

/* It stays a zombie, so that its number cannot pass to another group. */
static bool has_ended(pid_t child)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

/* Gives the leader's status. */
static int end_group(pid_t leader, struct listener *listener)
{
	double limit = seconds_now() + SECONDS_TO_DIE;
	int leaders_status = 0;
	int status;

	kill(-leader, SIGKILL);
	take_along(0);
	for (pid_t ended; (ended = waitpid(-leader, &status, WNOHANG)) >= 0;) {
		if (ended == leader)
			leaders_status = status;
		if (ended == 0 && seconds_now() > limit) {
			complain("a process of group %d has been killed but does not end", leader);
			break;
		}
		if (ended == 0)
			listen_for(listener, 1);
	}
	while (listen_for(listener, 0) && seconds_now() < limit)
		continue;
	return leaders_status;
}

struct ending supervise(void (*job)(void *data), void *data, const _Atomic double *deadline)
{
	static struct listener listener;
	struct ending ending = { .last_words = "" };
	int status = 0;

	/* The child's orphans come to us, since a container's first process may reap none. */
	if (deadline)
		prctl(PR_SET_CHILD_SUBREAPER, 1);
	listener = (struct listener){ 0 };
	pid_t child = start(job, data, deadline, &listener.input);

	if (deadline) {
		take_along(child);
		while (!has_ended(child) && !(ending.is_late = seconds_now() > *deadline))
			listen_for(&listener, listener.input < 0 ? 1 : GLANCE_MS);
		status = end_group(child, &listener);
	} else {
		while (listener.input >= 0)
			listen_for(&listener, -1);
		waitpid(child, &status, 0);
	}
	if (listener.input >= 0)
		close(listener.input);
	if (!ending.is_late) {
		ending.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
		ending.exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
	}
	/* One that gives up or aborts has just said why.  Any other's last line is a warning. */
	if (ending.exit_status != 0 || ending.signal == SIGABRT)
		ending.last_words = listener.line;
	else
		pass_on_once(listener.line);
	return ending;
}

void *map_shared(size_t size)
{
	void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		fail(EXIT_FAILURE, "cannot map memory to share: %s", strerror(errno));
	return shared;
}

struct errand {
	void (*job)(void *data);
	void *data;
	size_t size;
	void *result;
};

static void run_errand(void *data)
{
	const struct errand *errand = data;

	errand->job(errand->data);
	memcpy(errand->result, errand->data, errand->size);
}

const char *run_isolated(void (*job)(void *data), void *data, size_t size)
{
	struct errand errand = { job, data, size, map_shared(size) };
	struct ending ending = supervise(run_errand, &errand, NULL);
	bool has_failed = ending.signal || ending.exit_status;

	if (!has_failed)
		memcpy(data, errand.result, size);
	munmap(errand.result, size);
	if (ending.signal && !ending.last_words[0])
		return strsignal(ending.signal);
	return has_failed ? ending.last_words : NULL;
}
