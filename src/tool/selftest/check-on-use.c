/* check-on-use.c - run the same CUDA programs with and without libpinalloc-on-use.so. */
#include "tool/command.h"
#include "tool/run/library.h"
#include "tool/selftest/checks.h"
#include "tool/selftest/player.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARY "libpinalloc-on-use.so"

/* Seed 0 tries every entry point, and seed 1 is the first random program. */
enum { LINE = 300, LEAST_SEEDS = 2, MOST_SEEDS = 4 };

static void start_player(const char *seed, bool is_with, int output)
{
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	unsetenv("PINALLOC_MIN_SIZE");
	unsetenv("PINALLOC_MAIN_PID");
	setenv("PINALLOC_STATS", is_with ? "1" : "0", 1);
	if (is_with)
		preload_library(LIBRARY);
	execl("/proc/self/exe", "pinalloc", "selftest", "--play", seed, (char *)NULL);
	_exit(STATUS_CANNOT_RUN);
}

/* A program on a slow driver takes long, but keeps printing.  Returns false if it has stopped. */
static bool await_player(pid_t player, int output, int *status)
{
	double last_progress = seconds_now();
	off_t printed = 0;

	for (struct stat file; waitpid(player, status, WNOHANG) == 0; pause_for(0.005)) {
		if (fstat(output, &file) == 0 && file.st_size != printed) {
			printed = file.st_size;
			last_progress = seconds_now();
		}
		if (seconds_now() - last_progress > patience_for(plan->current) + 2 * STALL_SECONDS)
			return false;
	}
	return true;
}

static char *without_newline(char *line)
{
	line[strcspn(line, "\n")] = '\0';
	return line;
}

/* The summary comes last in what it prints. */
static FILE *transcript(const char *seed, bool is_with)
{
	int output = memfd_create("transcript", 0);
	FILE *file = output < 0 ? NULL : fdopen(output, "r");
	char line[LINE] = "";
	int status = 0;

	if (!file)
		give_up("cannot keep the program's output: %s", strerror(errno));
	pid_t player = fork_child();

	if (player == 0)
		start_player(seed, is_with, output);
	bool has_ended = await_player(player, output, &status);

	rewind(file);
	if (has_ended && status == 0)
		return file;
	while (fgets(line, sizeof(line), file) && !strstr(line, "violation") &&
	       !strstr(line, "pinalloc: "))
		;
	without_newline(line);
	if (!is_with && WIFEXITED(status) && WEXITSTATUS(status) == STATUS_CANNOT_PLAY)
		skip("%s", line);
	if (!is_with)
		leave_unjudged("program %s %s on this driver even without the library: %s", seed,
			       has_ended ? "fails" : "stops", line);
	if (!has_ended)
		give_up("hung: with the library, program %s stops after \"%s\"", seed, line);
	give_up("with the library, program %s ends with status %#x: %s", seed, status, line);
}

static void compare_lines(const char *seed, FILE *without, FILE *with)
{
	char expected[LINE];
	char line[LINE];

	for (int number = 1; fgets(expected, sizeof(expected), without); number++) {
		do
			if (!fgets(line, sizeof(line), with))
				line[0] = '\0';
		while (strstr(line, "pinalloc: ") == line);
		if (strcmp(line, expected) != 0 && !strstr(expected, ANYTHING_GOES))
			give_up("line %d of program %s is \"%s\" with the library, and \"%s\" "
				"without",
				number, seed, without_newline(line), without_newline(expected));
	}
}

/* Gives the rest of the first line that has `part`, until the next call; or NULL. */
static const char *find_in(FILE *file, const char *part)
{
	static char line[LINE];

	for (rewind(file); fgets(line, sizeof(line), file);)
		if (strstr(line, part))
			return strstr(without_newline(line), part);
	return NULL;
}

/* Where the library registers nothing, its pool still has to give the same results. */
static void compare(const char *seed)
{
	FILE *without = transcript(seed, false);
	FILE *with = transcript(seed, true);

	compare_lines(seed, without, with);
	bool has_direct_copies = find_in(with, "copies of large") && !find_in(with, "direct 0 B");

	if (has_direct_copies && find_in(with, KERNELS_USE_PAGEABLE))
		give_up("a block was registered, although " KERNELS_USE_PAGEABLE);
	if (find_in(with, "stood down"))
		snprintf(plan->current->detail, sizeof(plan->current->detail),
			 "the results agree, but the library has %s", find_in(with, "stood down"));
	else if (!has_direct_copies)
		give_up("the results agree, but no copy was direct");
	fclose(with);
	fclose(without);
}

static void need_library(void)
{
	char *path = library_path(LIBRARY);

	if (access(path, R_OK) != 0 || PIN_SANITIZER_OWNS_MALLOC)
		skip("this build has no " LIBRARY " that can be preloaded");
	free(path);
}

static void pass_unless_stood_down(void)
{
	plan->current->outcome = plan->current->detail[0] ? SKIPPED : PASSED;
}

void check_on_use_hazards(void)
{
	need_library();
	compare(HAZARDS);
	pass_unless_stood_down();
}

static void need_hazards_judged(void)
{
	const struct trial *hazards = plan->trials;

	while (hazards->probe != &hazards_probe)
		hazards++;
	if (hazards->outcome == FAILED)
		give_up("%s has failed", hazards_probe.name);
	if (hazards->outcome == UNJUDGED)
		leave_unjudged("neither was %s", hazards_probe.name);
}

/* If the time runs out before the least seeds are done, the check is not judged.  After that it
 * has passed, unless a further seed finds a fault. */
void check_on_use(void)
{
	double last = 0;

	need_library();
	need_hazards_judged();
	for (int seed = 0; seed < LEAST_SEEDS || (seed < MOST_SEEDS && seconds_left() > 2 * last);
	     seed++) {
		double began = seconds_now();
		char text[16];

		snprintf(text, sizeof(text), "%d", seed);
		compare(text);
		last = seconds_now() - began;
		if (seed + 1 >= LEAST_SEEDS)
			pass_unless_stood_down();
	}
}
