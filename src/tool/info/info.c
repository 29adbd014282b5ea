/* info.c - `pinalloc info`: take the survey and print it. */
#include "tool/command.h"
#include "tool/info/survey.h"

#include <stdlib.h>

static int info_main(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, LAST_OPTIONS };
	static struct survey survey;
	void (*print)(const struct survey *) = print_survey_text;

	while (next_option(&info_command, argc, argv, options) == 'j')
		print = print_survey_json;
	if (argv[optind])
		fail(STATUS_USAGE, "info takes no argument such as '%s'", argv[optind]);
	take_survey(&survey);
	print(&survey);
	return EXIT_SUCCESS;
}

const struct command info_command = {
	.name = "info",
	.summary = "tell what pins memory here, how much, and how to get more",
	.help = "Usage: pinalloc info [OPTION...]\n"
		"\n"
		"Report the plugins, devices and limits, try a real allocation, and say how\n"
		"much can be pinned.\n"
		"\n"
		"  --json  print one JSON object\n",
	.main = info_main,
};
