/* selftest.c - `pinalloc selftest`: read the options, run the trials and report. */
#include "tool/command.h"
#include "tool/selftest/player.h"
#include "tool/selftest/trial.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int selftest_main(int argc, char **argv)
{
	enum { JSON = 1, TIME, PLAY, STEPS = 150 };
	static const struct option options[] = {
		{ "json", no_argument, NULL, JSON },
		{ "time", required_argument, NULL, TIME },
		{ "play", required_argument, NULL, PLAY },
		LAST_OPTIONS,
	};
	void (*print)(void) = print_report_text;
	double seconds = 55;
	int option;

	while ((option = next_option(&selftest_command, argc, argv, options)) != -1) {
		if (option == PLAY) {
			setlinebuf(stdout); /* so that no warning lands inside a line */
			if (strcmp(optarg, HAZARDS) == 0)
				play_hazards();
			else
				play((unsigned int)number_option("--play", optarg, 0, INT_MAX),
				     STEPS);
			return EXIT_SUCCESS;
		}
		if (option == JSON)
			print = print_report_json;
		else if (!parse_seconds(optarg, &seconds))
			fail(STATUS_USAGE, "--time needs seconds, above 0 and up to 3600, not '%s'",
			     optarg);
	}
	for (char **name = argv + optind; *name; name++) {
		if (**name == '-')
			fail(STATUS_USAGE, "'%s' must come before the names", *name);
		if (!is_trial_name(*name))
			fail(STATUS_USAGE, "no check or observation is named '%s'", *name);
	}
	run_selftest(seconds, argv + optind);
	print();
	return count_outcomes(FAILED) || count_outcomes(UNJUDGED) ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command selftest_command = {
	.name = "selftest",
	.summary = "check that pinning works with this machine's drivers",
	.help = "Usage: pinalloc selftest [OPTION...] [NAME...]\n"
		"\n"
		"For each plugin and method, ask the driver whether blocks are pinned, copy\n"
		"through them, and try holds, pin_register, fork, reset and graph capture.  Then\n"
		"report what the CUDA driver does where its documentation is silent.  The status\n"
		"is 1 if a check failed or was not judged.  With names from the report, only\n"
		"those are tried.\n"
		"\n"
		"  --json          print one JSON object\n"
		"  --play SEED     only run one CUDA program of on-use: a number, or hazards\n"
		"  --time SECONDS  the most that all of it may take (55)\n",
	.main = selftest_main,
};
