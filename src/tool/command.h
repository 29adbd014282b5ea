/* command.h - the subcommands of `pinalloc`, and what they share. */
#ifndef PIN_TOOL_COMMAND_H
#define PIN_TOOL_COMMAND_H

#include <getopt.h>
#include <stddef.h>

#define STATUS_USAGE 2

/* Those of `run`, as env(1) uses them.  They stay clear of the program's own. */
#define STATUS_OUR_FAILURE 125
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127

struct command {
	const char *name;
	const char *summary;
	const char *help;
	/* argv[0] is the subcommand's name. */
	int (*main)(int argc, char **argv);
};

extern const struct command info_command;
extern const struct command run_command;
extern const struct command bench_command;
extern const struct command selftest_command;

/* Puts '?' for whatever could break a line or steer a terminal, and returns `text`. */
char *make_printable(char *text);

/* Each prints one line to stderr; fail() then exits. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);
__attribute__((noreturn, format(printf, 2, 3))) void fail(int status, const char *format, ...);

/* As asprintf(), but ends the program with STATUS_OUR_FAILURE when memory runs out. */
__attribute__((format(printf, 1, 2))) char *format_text(const char *format, ...);

/* Gives `status`, or 1 if some output could not be written. */
int finish_output(int status);

/* Every option table ends with this. */
#define LAST_OPTIONS                        \
	{ "help", no_argument, NULL, 'h' }, \
	{                                   \
		0                           \
	}

/* As getopt_long(), stopping at the first operand.  Ends the program on --help
 * or a bad option. */
int next_option(const struct command *command, int argc, char **argv, const struct option *options);

/* These end the program if the text is not a good value for the option. */
size_t size_option(const char *option, const char *text);
int number_option(const char *option, const char *text, int least, int most);

#endif
