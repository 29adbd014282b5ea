/* isolate.c - do a measurement in a process of its own. */
#include "tool/bench/isolate.h"

#include "tool/command.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Reads to the end, and keeps the last line that is not empty. */
static void read_last_line(int input, char *line, size_t size)
{
	size_t length = 0;
	char c;

	line[0] = '\0';
	while (read(input, &c, 1) == 1) {
		if (c == '\n') {
			length = 0;
		} else if (length + 1 < size) {
			line[length++] = c;
			line[length] = '\0';
		}
	}
}

const char *run_isolated(void (*job)(void *data), void *data, size_t size)
{
	static char reason[1024];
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
	read_last_line(messages[0], reason, sizeof(reason));
	close(messages[0]);
	waitpid(child, &status, 0);
	if (status == 0)
		memcpy(data, shared, size);
	munmap(shared, size);
	if (WIFSIGNALED(status) && reason[0] == '\0')
		return strsignal(WTERMSIG(status));
	return status == 0 ? NULL : reason;
}
