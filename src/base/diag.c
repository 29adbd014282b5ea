/* diag.c - deliver messages to stderr or to the user's handler. */
#include "base/diag.h"

#include "base/file.h"
#include "base/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 768, DOWNGRADE_STRIPES = 16 };

static struct pin_lock lock;
static pin_handler_t handler; /* under lock */
static void *handler_arg;     /* under lock */
static atomic_bool has_reported[PIN_CAUSE_COUNT];

static struct {
	_Alignas(PIN_CACHE_LINE) _Atomic uint64_t counts[PIN_CAUSE_COUNT];
} downgrades[DOWNGRADE_STRIPES];

/* One write, so that lines from several threads do not mix. */
static PIN_PRINTF(2, 0) void print_line(int fd, const char *format, va_list args)
{
	static const char prefix[] = "pinalloc: ";
	char line[MESSAGE_SIZE];
	size_t length = sizeof(prefix) - 1;
	size_t room = sizeof(line) - length;
	int saved = errno;

	__builtin_memcpy(line, prefix, length);
	length += pin_min((size_t)vsnprintf(line + length, room, format, args), room - 1);
	line[length++] = '\n';
	pin_write(fd, line, length);
	errno = saved;
}

static PIN_PRINTF(2, 0) void deliver(pin_severity_t severity, const char *format, va_list args)
{
	char message[MESSAGE_SIZE];
	int saved = errno;

	pin_lock(&lock);
	pin_handler_t receiver = handler;
	void *arg = handler_arg;

	pin_unlock(&lock);
	if (!receiver) {
		print_line(STDERR_FILENO, format, args);
		return;
	}
	vsnprintf(message, sizeof(message), format, args);
	receiver(severity, message, arg);
	errno = saved;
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

void pin_warn_directly(const char *format, ...)
{
	va_list args;

	if (pin_settings()->quiet)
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

void pin_downgrade_again(enum pin_cause cause)
{
	static _Atomic unsigned int threads;
	static PIN_TLS unsigned int own_number;

	if (unlikely(own_number == 0))
		own_number = pin_add(&threads, 1) + 1;
	pin_add(&downgrades[own_number % DOWNGRADE_STRIPES].counts[cause], 1);
}

void pin_downgrade(const struct pin_error *error, const char *consequence)
{
	pin_downgrade_again(error->cause);
	if (!pin_load(&has_reported[error->cause]) &&
	    !atomic_exchange(&has_reported[error->cause], true))
		pin_warn("%s; %s", error->text, consequence);
}

uint64_t pin_downgrade_count(enum pin_cause cause)
{
	uint64_t count = 0;

	for (size_t stripe = 0; stripe < DOWNGRADE_STRIPES; stripe++)
		count += pin_load(&downgrades[stripe].counts[cause]);
	return count;
}

void pin_diag_set_handler(pin_handler_t new_handler, void *arg)
{
	pin_lock(&lock);
	handler = new_handler;
	handler_arg = arg;
	pin_unlock(&lock);
}

void pin_diag_fork(enum pin_fork_phase phase)
{
	pin_lock_over_fork(&lock, phase);
}
