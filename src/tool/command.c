/* command.c - messages and option parsing for the subcommands. */
#include "tool/command.h"

#include "api/frontend.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The length of the UTF-8 character at `text`; 0 for a control character or a stray byte. */
static size_t printable_length(const unsigned char *text)
{
	size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;

	if (text[0] < 0x80)
		return !iscntrl(text[0]);
	if (text[0] < 0xc2 || text[0] > 0xf4 || (text[0] == 0xc2 && text[1] < 0xa0))
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
	}
	return length;
}

char *make_printable(char *text)
{
	for (char *c = text; *c;) {
		size_t length = printable_length((unsigned char *)c);

		if (length == 0)
			*c++ = '?';
		c += length;
	}
	return text;
}

static void print_line(const char *format, va_list args)
{
	char line[8192];

	vsnprintf(line, sizeof(line), format, args);
	fprintf(stderr, "pinalloc: %s\n", make_printable(line));
}

void complain(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(format, args);
	va_end(args);
}

/* Skips the library's exit handler, which would act on settings that `run` has
 * made for the program. */
static __attribute__((noreturn)) void leave(int status)
{
	_exit(finish_output(status));
}

void fail(int status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(format, args);
	va_end(args);
	leave(status);
}

char *format_text(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	int length = vasprintf(&text, format, args);

	va_end(args);
	if (length < 0)
		fail(STATUS_OUR_FAILURE, "out of memory");
	return text;
}

int finish_output(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	complain("cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}

int next_option(const struct command *command, int argc, char **argv, const struct option *options)
{
	const char *word = argv[optind];
	int option = getopt_long(argc, argv, "+:h", options, NULL);

	if (option == ':')
		fail(STATUS_USAGE, "%s needs a value", word);
	if (option == '?')
		fail(STATUS_USAGE, "bad option '%s'; see 'pinalloc %s --help'", word,
		     command->name);
	if (option == 'h') {
		fputs(command->help, stdout);
		leave(EXIT_SUCCESS);
	}
	return option;
}

size_t size_option(const char *option, const char *text)
{
	size_t size;

	if (!pin_parse_size(pin_slice_of(text), &size))
		fail(STATUS_USAGE, "%s needs a size such as 64k, 1.5G or 50%%, not '%s'", option,
		     text);
	return size;
}

int number_option(const char *option, const char *text, int least, int most)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (end == text || *end != '\0' || number < least || number > most)
		fail(STATUS_USAGE, "%s needs a number from %d to %d, not '%s'", option, least, most,
		     text);
	return (int)number;
}
