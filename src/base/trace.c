/* trace.c - write the Chrome trace.
 *
 * Invariant: the file is whole JSON after every event, since each one overwrites
 * the closing brackets and ends with new ones.  So it survives a crash, _exit
 * and exec.  No two processes share a file, and nothing but a trace is ever overwritten.
 *
 * Every descriptor number is the program's to assign, so the file is opened for each event. */
#include "base/trace.h"

#include "base/diag.h"
#include "base/file.h"
#include "base/settings.h"
#include "base/stderr.h"
#include "base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OPENING "{\"traceEvents\":[\n{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":"
#define CLOSING "\n]}\n"
#define MICROSECONDS "%" PRIu64 ".%03" PRIu64
#define AS_MICROSECONDS(nanoseconds) (nanoseconds) / 1000, (nanoseconds) % 1000

enum { NAME_SIZE = 96, ARGUMENTS_SIZE = 320, EVENT_SIZE = 1024 };

struct pin_call_totals pin_kernel_calls;
struct pin_call_totals pin_driver_calls;
atomic_bool pin_tracing;

static struct pin_lock lock = { .rank = PIN_RANK_TRACE };

/* Absolute, as the program may change its folder. */
static char pattern[PATH_MAX] PIN_GUARDED_BY(lock);

/* Of the part of it that is not to be expanded. */
static size_t folder_length PIN_GUARDED_BY(lock);
static const char *rank PIN_GUARDED_BY(lock);
static char path[PATH_MAX] PIN_GUARDED_BY(lock);
static ino_t inode PIN_GUARDED_BY(lock);
static size_t closing_offset PIN_GUARDED_BY(lock); /* 0 until the process has a file */

struct entry {
	const char *event;
	const char *failure;
};

/* Returns whether the name has the process id. */
static bool expand_name(bool appends_pid) PIN_REQUIRES(lock)
{
	const size_t room = sizeof(path) - 2 * sizeof(".2147483647");
	size_t used = 0;
	bool has_pid = false;

	for (const char *next = pattern; *next && used < room; next++) {
		if (next < pattern + folder_length || next[0] != '%' ||
		    (next[1] != 'p' && next[1] != 'r')) {
			path[used++] = *next;
		} else if (*++next == 'r') {
			used += (size_t)sprintf(path + used, "%s", *rank ? rank : "0");
		} else {
			used += (size_t)sprintf(path + used, "%d", getpid());
			has_pid = true;
		}
	}
	path[used] = '\0';
	if (appends_pid && !has_pid)
		sprintf(path + used, ".%d", getpid());
	return has_pid;
}

static bool is_open_as(const struct stat *file, int fd)
{
	struct stat other;

	return fstat(fd, &other) == 0 && other.st_dev == file->st_dev &&
	       other.st_ino == file->st_ino;
}

/* These return why not, or NULL. */
static const char *append(int fd, const char *text) PIN_REQUIRES(lock)
{
	size_t length = strlen(text);

	if (pin_write_at(fd, text, length, closing_offset)) {
		closing_offset += length - strlen(CLOSING);
		return NULL;
	}
	const char *failure = pin_strerror(errno);

	/* Part of the event may be there. */
	if (closing_offset == 0 || pin_write_at(fd, CLOSING, strlen(CLOSING), closing_offset))
		(void)!ftruncate(fd,
				 closing_offset ? (off_t)(closing_offset + strlen(CLOSING)) : 0);
	return failure;
}

static const char in_use[] = "another process writes its trace there";

/* A trace names its process, and is free for the taking once that has ended.  The lock only keeps
 * two that start together apart. */
static const char *take_over(int fd) PIN_REQUIRES(lock)
{
	char text[EVENT_SIZE] = "";
	char program[NAME_SIZE];
	struct stat file;

	if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
		return in_use;
	if (fstat(fd, &file) != 0 || syscall(SYS_read, fd, text, sizeof(text) - 1) < 0)
		return pin_strerror(errno);
	if ((file.st_size > 0 && strncmp(text, OPENING, strlen(OPENING)) != 0) ||
	    is_open_as(&file, STDOUT_FILENO) || is_open_as(&file, STDERR_FILENO))
		return "it holds something other than a trace";
	int writer = (int)strtol(text + strlen(OPENING), NULL, 10);

	if (writer > 0 && writer != getpid() &&
	    (syscall(SYS_tgkill, writer, writer, 0) == 0 || errno == EPERM))
		return in_use;
	pin_escape_json(program, sizeof(program), program_invocation_short_name ?: "");
	snprintf(text, sizeof(text), OPENING "%d,\"args\":{\"name\":\"%s\"}}" CLOSING, getpid(),
		 program);
	inode = file.st_ino;
	return ftruncate(fd, 0) == 0 ? append(fd, text) : pin_strerror(errno);
}

static const char *write_event(const char *event) PIN_REQUIRES(lock)
{
	struct stat file;

	/* Before the open, which a FIFO's reader or a device would notice. */
	if (stat(path, &file) == 0 && !S_ISREG(file.st_mode))
		return "it is not a regular file";
	int opened = pin_open(path, O_RDWR | O_NONBLOCK | O_NOCTTY | (event ? 0 : O_CREAT));
	/* It must not pass for a standard stream that the program has closed. */
	int fd = opened < 0 || opened > STDERR_FILENO
			 ? opened
			 : fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	const char *failure = fd < 0 ? pin_strerror(errno) : NULL;

	if (opened != fd)
		pin_close(opened);
	if (fd < 0)
		return failure;
	if (!event)
		failure = take_over(fd);
	else if (fstat(fd, &file) == 0 && file.st_ino == inode &&
		 (size_t)file.st_size == closing_offset + strlen(CLOSING))
		failure = append(fd, event);
	else
		failure = "someone else has changed it";
	pin_close(fd);
	return failure;
}

static void write_entry(void *arg)
{
	struct entry *entry = arg;

	pin_vouch_for(&lock);
	entry->failure = NULL;
	if (closing_offset == 0) {
		expand_name(pin_is_descendant());
		entry->failure = write_event(NULL);
	}
	if (entry->failure == in_use && !expand_name(true))
		entry->failure = write_event(NULL);
	if (!entry->failure && entry->event)
		entry->failure = write_event(entry->event);
}

/* Returns why the trace ends, or NULL. */
static const char *try_to_record(const char *event) PIN_REQUIRES(lock)
{
	struct entry entry = { event, "no descriptor is free" };

	pin_with_descriptors(write_entry, &entry);
	pin_store(&pin_tracing, !entry.failure);
	return entry.failure;
}

bool pin_trace_start(const char *name, const char *job_rank, struct pin_error *error)
{
	PIN_GUARD(&lock);
	if (*name != '/' && syscall(SYS_getcwd, pattern, sizeof(pattern) / 2) > 0 &&
	    *pattern == '/')
		folder_length = strlen(pattern);
	snprintf(pattern + folder_length, sizeof(pattern) - folder_length, "%s%s",
		 folder_length ? "/" : "", name);
	rank = job_rank;
	const char *failure = try_to_record(NULL);

	return !failure || pin_fail(error, EIO, "PINALLOC_TRACE: cannot write %s: %s; not tracing",
				    path, failure);
}

static void record(const char *event)
{
	PIN_KEEP_ERRNO;
	PIN_GUARD(&lock);
	const char *failure = pin_load(&pin_tracing) ? try_to_record(event) : NULL;

	if (failure && !pin_settings_quietly()->quiet)
		pin_print(pin_stderr(), "PINALLOC_TRACE: cannot write %s: %s; the trace ends here",
			  path, failure);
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
		 getpid(), pin_thread_id(), arguments, result);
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

void pin_trace_counters(const char *name, const char *format, ...)
{
	char event[EVENT_SIZE];
	char counters[ARGUMENTS_SIZE];
	uint64_t now = pin_now();
	va_list args;

	va_start(args, format);
	vsnprintf(counters, sizeof(counters), format, args);
	va_end(args);
	snprintf(event, sizeof(event),
		 ",\n{\"name\":\"%s\",\"ph\":\"C\",\"ts\":" MICROSECONDS
		 ",\"pid\":%d,\"args\":{%s}}" CLOSING,
		 name, AS_MICROSECONDS(now), getpid(), counters);
	record(event);
}

void pin_trace_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD) {
		pin_vouch_for(&lock);
		closing_offset = 0;
		pin_kernel_calls = pin_driver_calls = (struct pin_call_totals){ 0 };
	}
	pin_lock_over_fork(&lock, phase);
}
