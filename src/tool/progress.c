/* progress.c - one line on a terminal that says what is going on. */
#include "tool/progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void clear_progress(void)
{
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
}

void show_progress(const char *format, ...)
{
	va_list args;

	clear_progress();
	va_start(args, format);
	if (isatty(STDERR_FILENO))
		vfprintf(stderr, format, args);
	va_end(args);
}
