/* main.c - the `pinalloc` command: choose a subcommand. */
#include "tool/command.h"

#include <pinalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command *const commands[] = { &info_command, &run_command, &bench_command,
						  &selftest_command, NULL };

static void print_help(void)
{
	puts("Usage: pinalloc COMMAND [OPTION...]\n"
	     "       pinalloc --help | --version\n"
	     "\n"
	     "Inspect, use and measure pinned host memory.\n");
	for (const struct command *const *command = commands; *command; command++)
		printf("  %-10s%s\n", (*command)->name, (*command)->summary);
	puts("\n'pinalloc COMMAND --help' lists a command's options.");
}

static int dispatch(int argc, char **argv)
{
	const char *word = argv[0];

	for (const struct command *const *command = commands; *command; command++) {
		if (strcmp(word, (*command)->name) == 0)
			return (*command)->main(argc, argv);
	}
	if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
		print_help();
	else if (strcmp(word, "--version") == 0)
		printf("pinalloc %s\n", pin_version());
	else
		fail(STATUS_USAGE, "unknown %s '%s'; see 'pinalloc --help'",
		     word[0] == '-' ? "option" : "command", word);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		fail(STATUS_USAGE, "a command is missing; see 'pinalloc --help'");
	return finish_output(dispatch(argc - 1, argv + 1));
}
