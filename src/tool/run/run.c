/* run.c - `pinalloc run`: start a program with our libraries preloaded.
 *
 * The program replaces this process, so its signals and status need no relaying. */
#include "tool/command.h"
#include "tool/run/library.h"
#include "tool/run/reach.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Made absolute, since the program and its children may change folder; but not if the folder's
 * name has a %p or %r, which the library would expand. */
static void set_trace_file(const char *file)
{
	char folder[PATH_MAX];

	if (*file == '\0')
		fail(STATUS_USAGE, "--trace needs a file name");

	char *path = *file != '/' && getcwd(folder, sizeof(folder)) && !strstr(folder, "%p") &&
				     !strstr(folder, "%r")
			     ? format_text("%s/%s", folder, file)
			     : NULL;

	set_variable("PINALLOC_TRACE", path ? path : file);
	free(path);
}

static void set_size(const char *name, const char *option, const char *text)
{
	size_option(option, text);
	set_variable(name, text);
}

struct libraries {
	const char *malloc;
	const char *omp;
};

/* Turns the options into settings, and chooses the libraries.  Either may be NULL. */
static struct libraries apply_options(int argc, char **argv)
{
	enum { OMP = 1, ON_USE, MIN_SIZE, MAX, STRICT, STATS, TRACE };
	static const struct option options[] = {
		{ "omp", no_argument, NULL, OMP },
		{ "on-use", no_argument, NULL, ON_USE },
		{ "min-size", required_argument, NULL, MIN_SIZE },
		{ "max", required_argument, NULL, MAX },
		{ "strict", no_argument, NULL, STRICT },
		{ "stats", no_argument, NULL, STATS },
		{ "trace", required_argument, NULL, TRACE },
		LAST_OPTIONS,
	};
	bool given[TRACE + 1] = { false };
	int option;

	while ((option = next_option(&run_command, argc, argv, options)) != -1) {
		given[option] = true;
		if (option == MIN_SIZE)
			set_size("PINALLOC_MIN_SIZE", "--min-size", optarg);
		else if (option == MAX)
			set_size("PINALLOC_MAX", "--max", optarg);
		else if (option == STRICT)
			set_variable("PINALLOC_STRICT", "1");
		else if (option == STATS)
			set_variable("PINALLOC_STATS", "1");
		else if (option == TRACE)
			set_trace_file(optarg);
	}
	bool replaces_malloc = given[ON_USE] || !given[OMP];

	if (given[MIN_SIZE] && !replaces_malloc)
		fail(STATUS_USAGE, "--min-size applies to malloc, which --omp leaves alone");
	return (struct libraries){ .malloc = given[ON_USE]     ? "libpinalloc-on-use.so"
					     : replaces_malloc ? "libpinalloc-preload.so"
							       : NULL,
				   .omp = given[OMP] ? "libpinalloc-omp.so" : NULL };
}

/* So that its children can tell that they are. */
static void name_main_process(void)
{
	char *pid = format_text("%d", getpid());

	set_variable("PINALLOC_MAIN_PID", pid);
	free(pid);
}

static int run_main(int argc, char **argv)
{
	struct libraries libraries = apply_options(argc, argv);
	char **program = argv + optind;

	if (!program[0])
		fail(STATUS_USAGE, "a program to run is missing; see 'pinalloc run --help'");
	char *path = library_path(libraries.malloc ?: libraries.omp);

	if (libraries.omp)
		preload_library(libraries.omp);
	if (libraries.malloc)
		preload_library(libraries.malloc);
	if (getenv("PINALLOC_STATS") || getenv("PINALLOC_TRACE"))
		name_main_process();
	warn_if_unreachable(program[0], path);
	free(path);
	execvp(program[0], program);
	fail(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "cannot run %s: %s",
	     program[0], strerror(errno));
}

const struct command run_command = {
	.name = "run",
	.summary = "run a program with its heap pinned",
	.help = "Usage: pinalloc run [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
		"\n"
		"Run a program with its malloc heap pinned.\n"
		"\n"
		"  --omp            serve OpenMP's pinned allocators instead of malloc\n"
		"  --on-use         pin only what the program copies through CUDA, and pool\n"
		"                   its cudaMallocHost; may be combined with --omp\n"
		"  --min-size SIZE  leave smaller malloc requests pageable\n"
		"  --max SIZE       pin no more than this, such as 4G or 25%\n"
		"  --strict         fail a request rather than give it unpinned memory\n"
		"  --stats          print a summary at exit\n"
		"  --trace FILE     write a trace for Perfetto; %p is the pid, %r the rank\n",
	.main = run_main,
};
