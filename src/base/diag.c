/* diag.c - deliver messages to stderr or to the user's handler. */
#include "base/diag.h"

#include "base/file.h"
#include "base/settings.h"
#include "base/wait.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 768 };

struct pin_lock pin_handler_lock = { .rank = PIN_RANK_HANDLER };
static pin_handler_t handler; /* under the lock */
static void *handler_arg;     /* under the lock */
static atomic_bool has_reported[PIN_CAUSE_COUNT];

_Atomic uint64_t pin_downgrades[PIN_CAUSE_COUNT];

/* One write, so that lines from several threads do not mix. */
static PIN_PRINTF(2, 0) void print_line(int fd, const char *format, va_list args)
{
	static const char prefix[] = "pinalloc: ";
	char line[MESSAGE_SIZE];
	size_t length = sizeof(prefix) - 1;
	size_t room = sizeof(line) - length;
	PIN_KEEP_ERRNO;

	__builtin_memcpy(line, prefix, length);
	length += pin_min((size_t)vsnprintf(line + length, room, format, args), room - 1);
	line[length++] = '\n';
	pin_write(fd, line, length);
}

static PIN_PRINTF(2, 0) void deliver(pin_severity_t severity, const char *format, va_list args)
{
	char message[MESSAGE_SIZE];
	PIN_KEEP_ERRNO;
	PIN_UNCANCELLABLE;

	pin_assert_no_lock();
	pin_lock(&pin_handler_lock);
	pin_handler_t receiver = handler;
	void *arg = handler_arg;

	pin_unlock(&pin_handler_lock);
	if (!receiver) {
		print_line(STDERR_FILENO, format, args);
		return;
	}
	vsnprintf(message, sizeof(message), format, args);
	receiver(severity, message, arg);
}

void pin_print(int fd, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(fd, format, args);
	va_end(args);
}

void pin_debug(const char *format, ...)
{
	va_list args;

	if (!pin_settings()->debug)
		return;
	va_start(args, format);
	print_line(STDERR_FILENO, format, args);
	va_end(args);
}

void pin_warn(const char *format, ...)
{
	va_list args;

	if (pin_settings()->quiet)
		return;
	va_start(args, format);
	deliver(PIN_SEVERITY_WARNING, format, args);
	va_end(args);
}

void pin_fatal(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	deliver(PIN_SEVERITY_FATAL, format, args);
	va_end(args);
	abort();
}

void pin_downgrade(const struct pin_error *error, const char *consequence)
{
	pin_add(&pin_downgrades[error->cause], 1);
	if (!pin_load(&has_reported[error->cause]) &&
	    !atomic_exchange(&has_reported[error->cause], true))
		pin_warn("%s; %s", error->text, consequence);
}

void pin_set_handler(pin_handler_t new_handler, void *arg)
{
	PIN_GUARD(&pin_handler_lock);
	handler = new_handler;
	handler_arg = arg;
}
