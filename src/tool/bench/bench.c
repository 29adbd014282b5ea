/* bench.c - `pinalloc bench`: read the options and run the parts. */
#include "tool/bench/bench.h"

#include "tool/command.h"
#include "tool/workloads/harness.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool is_selected(const struct bench_options *options, const char *name)
{
	for (char **wanted = options->names; *wanted; wanted++) {
		if (strcmp(*wanted, name) == 0)
			return true;
	}
	return !options->names[0];
}

static struct bench_options read_options(int argc, char **argv)
{
	enum { TIME = 1, ROUNDS, SIZE, DEVICE, UNMODIFIED };
	static const struct option table[] = {
		{ "time", required_argument, NULL, TIME },
		{ "rounds", required_argument, NULL, ROUNDS },
		{ "size", required_argument, NULL, SIZE },
		{ "device", required_argument, NULL, DEVICE },
		{ "unmodified", no_argument, NULL, UNMODIFIED },
		LAST_OPTIONS,
	};
	struct bench_options options = { .seconds = 0.1, .rounds = 3, .size = (size_t)256 << 20 };
	int option;

	while ((option = next_option(&bench_command, argc, argv, table)) != -1) {
		if (option == TIME && !parse_seconds(optarg, &options.seconds))
			fail(STATUS_USAGE, "--time needs seconds, above 0 and up to 3600, not '%s'",
			     optarg);
		else if (option == ROUNDS)
			options.rounds = number_option("--rounds", optarg, 1, MAX_ROUNDS);
		else if (option == SIZE)
			options.size = size_option("--size", optarg);
		else if (option == DEVICE)
			options.device = number_option("--device", optarg, 0, INT_MAX);
		options.is_unmodified_program |= option == UNMODIFIED;
	}
	if (options.size == 0)
		fail(STATUS_USAGE, "--size must be above 0");
	options.names = argv + optind;
	for (char **name = options.names; *name; name++) {
		if (**name == '-')
			fail(STATUS_USAGE, "'%s' must come before the workloads", *name);
		if (!is_heap_workload(*name) && strcmp(*name, "gpu") != 0 &&
		    strcmp(*name, "on-use") != 0)
			fail(STATUS_USAGE, "unknown workload '%s'; see 'pinalloc bench --help'",
			     *name);
	}
	return options;
}

static int bench_main(int argc, char **argv)
{
	struct bench_options options = read_options(argc, argv);

	if (options.is_unmodified_program) {
		run_unmodified_loops(&options);
		return EXIT_SUCCESS;
	}
	bool measured = bench_heap(&options);

	if (is_selected(&options, "gpu"))
		measured |= bench_gpu(&options);
	if (is_selected(&options, "on-use"))
		measured |= bench_on_use(&options);
	return measured ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command bench_command = {
	.name = "bench",
	.summary = "measure pinned allocation and copies on this machine",
	.help = "Usage: pinalloc bench [OPTION...] [WORKLOAD...]\n"
		"\n"
		"Measure pin_alloc beside malloc and, with a CUDA device, seven kinds of host\n"
		"memory.  The workloads are pair, churn-10k, churn-100k, handoff, staging,\n"
		"server, crowd, cold, state, gpu and on-use; the default is all of them.\n"
		"\n"
		"  --time SECONDS  length of each timed loop (0.1)\n"
		"  --rounds N      runs behind each median (3)\n"
		"  --size SIZE     gpu: the buffer that is pinned and copied (256M)\n"
		"  --device N      gpu: CUDA's number for the device (0)\n"
		"  --unmodified    only run the program that on-use times, once\n",
	.main = bench_main,
};
