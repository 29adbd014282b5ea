/* check-on-use.c - run the same CUDA program with and without libpinalloc-on-use.so. */
#include "tool/command.h"
#include "tool/run/library.h"
#include "tool/selftest/checks.h"
#include "tool/selftest/player.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARY "libpinalloc-on-use.so"

/* The summary comes last in what it prints. */
static FILE *transcript(const char *seed, bool is_with)
{
	int fd = memfd_create("transcript", 0);
	pid_t child = fd < 0 ? -1 : fork_child();

	if (child == 0) {
		dup2(fd, STDOUT_FILENO);
		dup2(fd, STDERR_FILENO);
		unsetenv("PINALLOC_MIN_SIZE");
		unsetenv("PINALLOC_MAIN_PID");
		setenv("PINALLOC_STATS", is_with ? "1" : "0", 1);
		if (is_with)
			preload_library(LIBRARY);
		execl("/proc/self/exe", "pinalloc", "selftest", "--play", seed, (char *)NULL);
		_exit(STATUS_CANNOT_RUN);
	}
	int status = child < 0 ? -1 : await_child(child);
	FILE *file = status < 0 ? NULL : fdopen(fd, "r");
	char line[200] = "";

	if (!file)
		give_up("cannot keep the program's output: %s", strerror(errno));
	rewind(file);
	if (status == 0)
		return file;
	while (fgets(line, sizeof(line), file) && !strstr(line, "violation") &&
	       !strstr(line, "pinalloc: "))
		;
	line[strcspn(line, "\n")] = '\0';
	if (!is_with)
		skip("the program does not run on this driver: %s", line);
	give_up("with the library, seed %s ends with status %#x: %s", seed, status, line);
}

/* Returns the summary's line on copies, or on why there were none. */
static void compare(const char *seed, char verdict[200])
{
	FILE *without = transcript(seed, false);
	FILE *with = transcript(seed, true);
	char expected[200];
	char line[200];

	for (int number = 1; fgets(expected, sizeof(expected), without); number++) {
		do
			if (!fgets(line, sizeof(line), with))
				line[0] = '\0';
		while (strstr(line, "pinalloc: ") == line);
		/* Not to wait where the driver does is no fault. */
		if (strcmp(line, expected) != 0 && strstr(expected, STALL_GAVE_WAY) != expected)
			give_up("line %d of seed %s is \"%.*s\" with the library, and \"%.*s\" "
				"without",
				number, seed, (int)strcspn(line, "\n"), line,
				(int)strcspn(expected, "\n"), expected);
	}
	rewind(with);
	while (fgets(line, sizeof(line), with))
		if (strstr(line, "copies of large") || strstr(line, "stood down"))
			snprintf(verdict, 200, "%.*s", (int)strcspn(line, "\n"), line);
	fclose(with);
	fclose(without);
}

void check_on_use(void)
{
	char *path = library_path(LIBRARY);
	char verdict[200] = "";
	char seed[16];
	double longest = 0;
	int count = 0;

	if (access(path, R_OK) != 0 || PIN_SANITIZER_OWNS_MALLOC)
		skip("this build has no " LIBRARY " that can be preloaded");
	free(path);
	for (; count < 4 && (count == 0 || seconds_left() > 2 * longest); count++) {
		double began = seconds_now();

		snprintf(seed, sizeof(seed), "%d", count);
		compare(seed, verdict);
		longest = seconds_now() - began > longest ? seconds_now() - began : longest;
		if (strstr(verdict, "stood down"))
			skip("the results agree, but the library has %s",
			     strstr(verdict, "stood down"));
		if (count == 0 && (!verdict[0] || strstr(verdict, "direct 0 B")))
			give_up("the results agree, but no copy was direct");
	}
}
