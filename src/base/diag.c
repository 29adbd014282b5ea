/* diag.c - deliver messages to stderr or to the user's handler. */
#include "base/diag.h"

#include "base/file.h"
#include "base/settings.h"
#include "base/stderr.h"
#include "base/wait.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "pinalloc: "
enum { MESSAGE_SIZE = 768, STRIPES = 16 };

struct pin_lock pin_handler_lock = { .rank = PIN_RANK_HANDLER };
static pin_handler_t handler PIN_GUARDED_BY(pin_handler_lock);
static void *handler_arg PIN_GUARDED_BY(pin_handler_lock);
static atomic_bool has_reported[PIN_CAUSE_COUNT];

/* Past a limit every request counts, so threads must not share one cache line. */
static struct {
	_Alignas(PIN_CACHE_LINE) _Atomic uint64_t counts[PIN_CAUSE_COUNT];
} downgrades[STRIPES];

/* Returns the length. */
static PIN_PRINTF(3, 0) size_t compose(char *text, size_t size, const char *format, va_list args)
{
	const char *rank = pin_settings_quietly()->rank;
	size_t length = *rank ? (size_t)snprintf(text, size, "rank %s: ", rank) : 0;

	return pin_min(length + (size_t)vsnprintf(text + length, size - length, format, args),
		       size - 1);
}

/* One write, so that lines from several threads do not mix. */
static PIN_PRINTF(2, 0) void print_line(int fd, const char *format, va_list args)
{
	char line[MESSAGE_SIZE] = PREFIX;
	size_t length = strlen(PREFIX);

	length += compose(line + length, sizeof(line) - length, format, args);
	line[length++] = '\n';
	if (fd >= 0)
		pin_write(fd, line, length);
}

/* A fatal error goes to descriptor 2 whatever that is, as glibc's do. */
static PIN_PRINTF(2, 0) void deliver(pin_severity_t severity, const char *format, va_list args)
{
	char message[MESSAGE_SIZE];
	pin_handler_t receiver = NULL;
	void *arg = NULL;
	PIN_KEEP_ERRNO;
	PIN_UNCANCELLABLE;

	if (!pin_is_interrupted()) {
		PIN_GUARD(&pin_handler_lock);
		receiver = handler;
		arg = handler_arg;
	}
	if (!receiver) {
		print_line(severity == PIN_SEVERITY_FATAL ? STDERR_FILENO : pin_stderr(), format,
			   args);
		return;
	}
	compose(message, sizeof(message), format, args);
	receiver(severity, message, arg);
}

void pin_print(int fd, const char *format, ...)
{
	va_list args;
	PIN_KEEP_ERRNO;

	va_start(args, format);
	print_line(fd, format, args);
	va_end(args);
}

void pin_debug(const char *format, ...)
{
	va_list args;
	PIN_KEEP_ERRNO;

	if (!pin_settings_quietly()->debug)
		return;
	va_start(args, format);
	print_line(pin_stderr(), format, args);
	va_end(args);
}

void pin_warn(const char *format, ...)
{
	va_list args;

	if (pin_settings_quietly()->quiet)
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

void pin_count_downgrade(enum pin_cause cause)
{
	static _Atomic unsigned int threads;
	static PIN_TLS unsigned int own_number;

	if (unlikely(own_number == 0))
		own_number = pin_add(&threads, 1) + 1;
	pin_add(&downgrades[own_number % STRIPES].counts[cause], 1);
}

uint64_t pin_downgrades(enum pin_cause cause)
{
	uint64_t sum = 0;

	for (int stripe = 0; stripe < STRIPES; stripe++)
		sum += pin_load(&downgrades[stripe].counts[cause]);
	return sum;
}

void pin_downgrade(const struct pin_error *error, const char *consequence)
{
	pin_count_downgrade(error->cause);
	if (!pin_load(&has_reported[error->cause]) &&
	    !atomic_exchange(&has_reported[error->cause], true))
		pin_warn("%s; %s", error->text, consequence);
}

void pin_diag_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD)
		memset(downgrades, 0, sizeof(downgrades));
}

void pin_set_handler(pin_handler_t new_handler, void *arg)
{
	PIN_GUARD(&pin_handler_lock);
	handler = new_handler;
	handler_arg = arg;
}
