/* trace.c - write the Chrome trace.
 *
 * Invariant: the file is whole JSON after every event, since each one overwrites
 * the closing brackets and ends with new ones.  So it survives a crash, _exit
 * and exec.  No two processes share a file. */
#include "base/trace.h"

#include "base/diag.h"
#include "base/file.h"
#include "base/settings.h"
#include "base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define CLOSING "\n]}\n"
#define MICROSECONDS "%" PRIu64 ".%03" PRIu64
#define AS_MICROSECONDS(nanoseconds) (nanoseconds) / 1000, (nanoseconds) % 1000

enum { NAME_SIZE = 96, ARGUMENTS_SIZE = 320, EVENT_SIZE = 1024 };

struct pin_call_totals pin_kernel_calls;
struct pin_call_totals pin_driver_calls;
atomic_bool pin_tracing;

static struct pin_lock lock = { .rank = PIN_RANK_TRACE };
static const char *name_pattern;  /* under lock */
static struct pin_kept_file file; /* under lock; a forked child opens its own on first use */
static size_t closing_offset;     /* under lock */
static bool is_forked;            /* under lock */
static char path[PATH_MAX];       /* under lock */

static void expand_name(bool append_pid)
{
	const size_t room = sizeof(path) - 2 * sizeof(".2147483647");
	size_t used = 0;

	for (const char *next = name_pattern; *next && used < room; next++) {
		if (next[0] == '%' && next[1] == 'p') {
			used += (size_t)sprintf(path + used, "%d", getpid());
			next++;
		} else {
			path[used++] = *next;
		}
	}
	path[used] = '\0';
	if (append_pid)
		sprintf(path + used, ".%d", getpid());
}

/* The lock on the file tells a program that we exec that the name is taken. */
static int open_unshared(bool append_pid)
{
	expand_name(append_pid);
	int fd = pin_open(path, O_WRONLY | O_CREAT);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
		pin_close(fd);
		errno = EWOULDBLOCK;
		return -1;
	}
	return fd;
}

static bool append(const char *text)
{
	size_t length = strlen(text);

	if (pin_write_at(file.fd, text, length, closing_offset)) {
		closing_offset += length - strlen(CLOSING);
		return true;
	}
	PIN_KEEP_ERRNO;

	/* Part of the event may be there. */
	if (closing_offset > 0 && pin_write_at(file.fd, CLOSING, strlen(CLOSING), closing_offset))
		(void)!ftruncate(file.fd, (off_t)(closing_offset + strlen(CLOSING)));
	return false;
}

static bool open_file(void)
{
	char program[NAME_SIZE];
	char opening[EVENT_SIZE];
	int fd = open_unshared(is_forked && !strstr(name_pattern, "%p"));

	if (fd < 0 && errno == EWOULDBLOCK)
		fd = open_unshared(true);
	if (fd < 0)
		return false;
	bool is_kept = ftruncate(fd, 0) == 0 && pin_keep_file(&file, fd);

	pin_close(fd);
	pin_escape_json(program, sizeof(program), program_invocation_short_name ?: "");
	snprintf(opening, sizeof(opening),
		 "{\"traceEvents\":[\n{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%d,"
		 "\"args\":{\"name\":\"%s\"}}" CLOSING,
		 getpid(), program);
	closing_offset = 0;
	return is_kept && append(opening);
}

bool pin_trace_start(const char *pattern, struct pin_error *error)
{
	PIN_GUARD(&lock);
	name_pattern = pattern;
	bool is_open = open_file();

	if (!is_open)
		pin_fail(error, EIO, "PINALLOC_TRACE: cannot write %s: %s; not tracing", path,
			 pin_strerror(errno));
	pin_store(&pin_tracing, is_open);
	return is_open;
}

static void record(const char *event)
{
	PIN_KEEP_ERRNO;

	PIN_GUARD(&lock);
	errno = EBADF;
	if (pin_load(&pin_tracing) &&
	    !((file.is_open ? pin_kept_file_is_intact(&file) : open_file()) && append(event))) {
		pin_store(&pin_tracing, false);
		if (!pin_settings()->quiet)
			pin_print(STDERR_FILENO,
				  "PINALLOC_TRACE: cannot write %s: %s; the trace ends here", path,
				  pin_strerror(errno));
	}
}

static PIN_COLD PIN_PRINTF(6, 0) void record_call(uint64_t begin, uint64_t duration,
						  const char *category, const char *function,
						  int64_t result, const char *format, va_list args)
{
	char event[EVENT_SIZE];
	char arguments[ARGUMENTS_SIZE];
	char safe_category[NAME_SIZE];
	char safe_function[NAME_SIZE];

	event[0] = '\0';
	if (format)
		vsnprintf(event, sizeof(event), format, args);
	pin_escape_json(arguments, sizeof(arguments), event);
	pin_escape_json(safe_category, sizeof(safe_category), category);
	pin_escape_json(safe_function, sizeof(safe_function), function);
	snprintf(event, sizeof(event),
		 ",\n{\"name\":\"%s\",\"cat\":\"%s\",\"ph\":\"X\",\"ts\":" MICROSECONDS
		 ",\"dur\":" MICROSECONDS ",\"pid\":%d,\"tid\":%d,"
		 "\"args\":{\"arguments\":\"%s\",\"result\":%" PRId64 "}}" CLOSING,
		 safe_function, safe_category, AS_MICROSECONDS(begin), AS_MICROSECONDS(duration),
		 getpid(), gettid(), arguments, result);
	record(event);
}

void pin_trace_call(struct pin_call_totals *totals, uint64_t begin, const char *category,
		    const char *function, int64_t result, const char *format, va_list args)
{
	uint64_t duration = pin_now() - begin;

	pin_add(&totals->count, 1);
	pin_add(&totals->nanoseconds, duration);
	if (pin_load(&pin_tracing))
		record_call(begin, duration, category, function, result, format, args);
}

void pin_trace_usage(size_t live_bytes, size_t pinned_bytes)
{
	char event[EVENT_SIZE];
	uint64_t now = pin_now();

	snprintf(event, sizeof(event),
		 ",\n{\"name\":\"bytes\",\"ph\":\"C\",\"ts\":" MICROSECONDS
		 ",\"pid\":%d,\"args\":{\"live\":%zu,\"pinned\":%zu}}" CLOSING,
		 AS_MICROSECONDS(now), getpid(), live_bytes, pinned_bytes);
	record(event);
}

void pin_trace_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD) {
		pin_drop_file(&file);
		is_forked = true;
		pin_kernel_calls = pin_driver_calls = (struct pin_call_totals){ 0 };
	}
	pin_lock_over_fork(&lock, phase);
}
