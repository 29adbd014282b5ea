/* isolate.c - do a measurement in a process of its own. */
#include "tool/bench/isolate.h"

#include "tool/bench/display.h"
#include "tool/command.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Every child would repeat the same warning.  No malloc: the next child inherits that heap. */
static void pass_on_once(const char *line)
{
	static char heard[8192];
	size_t used = strlen(heard);

	if (strstr(heard, line))
		return;
	snprintf(heard + used, sizeof(heard) - used, "%s\n", line);
	clear_progress();
	fprintf(stderr, "%s\n", line);
}

/* Reads to the end, keeps the last line that is not empty, and passes the others on. */
static void read_last_line(int input, char *line, size_t size)
{
	size_t length = 0;
	char c;

	line[0] = '\0';
	while (read(input, &c, 1) == 1) {
		if (c == '\n') {
			length = 0;
		} else if (length + 1 < size) {
			if (length == 0)
				pass_on_once(line);
			line[length++] = c;
			line[length] = '\0';
		}
	}
}

/* A child that gives up or aborts has just said why.  Any other's last line is a mere warning. */
static const char *judge_ending(int status, const char *last_line)
{
	bool was_killed = WIFSIGNALED(status) && (WTERMSIG(status) != SIGABRT || !last_line[0]);

	if (status != 0 && !was_killed)
		return last_line;
	pass_on_once(last_line);
	return was_killed ? strsignal(WTERMSIG(status)) : NULL;
}

const char *run_isolated(void (*job)(void *data), void *data, size_t size)
{
	static char last_line[1024];
	void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int messages[2];
	int status = 0;

	fflush(stdout);
	/* If our parent left it ignored, the child's status would be lost. */
	signal(SIGCHLD, SIG_DFL);

	pid_t child = shared != MAP_FAILED && pipe(messages) == 0 ? fork() : -1;

	if (child < 0)
		fail(EXIT_FAILURE, "cannot start a process: %s", strerror(errno));
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(messages[1], STDERR_FILENO);
		job(data);
		memcpy(shared, data, size);
		_exit(EXIT_SUCCESS);
	}
	close(messages[1]);
	read_last_line(messages[0], last_line, sizeof(last_line));
	close(messages[0]);
	waitpid(child, &status, 0);
	if (status == 0)
		memcpy(data, shared, size);
	munmap(shared, size);
	return judge_ending(status, last_line);
}
