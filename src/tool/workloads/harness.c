/* harness.c - the clock, the CPUs and the kernel's counters, for workloads. */
#include "tool/workloads/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Long enough to hide the clock, short enough to keep a deadline. */
#define BATCH_SECONDS 200e-6

void give_up(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	/* Never unlocked: of several failing threads, only the first is heard. */
	flockfile(stderr);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	_exit(1);
}

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool parse_seconds(const char *text, double *seconds)
{
	char *end;

	*seconds = strtod(text, &end);
	return *end == '\0' && *seconds > 0 && *seconds <= 3600;
}

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left;
	double b = *(const double *)right;

	return (a > b) - (a < b);
}

double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

void *map_table(size_t count, size_t size)
{
	size_t bytes = count * size;
	void *table = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (table == MAP_FAILED)
		give_up("cannot map %zu bytes: %s", bytes, strerror(errno));
	/* Keeps the harness's own TLB misses out of the figures. */
	madvise(table, bytes, MADV_HUGEPAGE);
	return memset(table, 0, bytes);
}

static int open_in_proc(pid_t process, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", (int)process, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* Adds up the "Locked:" lines of smaps, without stdio, which would use the heap under test. */
static uint64_t locked_in_mappings(pid_t process)
{
	static const char field[] = "\nLocked:";
	int smaps = open_in_proc(process, "smaps");
	uint64_t total = 0;
	uint64_t number = 0;
	size_t matched = 0;
	char text[16384];
	ssize_t length;

	while ((length = read(smaps, text, sizeof(text))) > 0) {
		for (const char *c = text; c < text + length; c++) {
			if (field[matched]) {
				matched = *c == field[matched] ? matched + 1 : *c == '\n';
			} else if (*c >= '0' && *c <= '9') {
				number = number * 10 + (uint64_t)(*c - '0');
			} else if (*c != ' ') {
				total += number;
				number = matched = 0;
			}
		}
	}
	if (length < 0)
		give_up("cannot read VmLck or smaps from /proc");
	close(smaps);
	return total * 1024;
}

static uint64_t locked_in(pid_t process, int status)
{
	static const char field[] = "\nVmLck:";
	char text[16384];
	ssize_t length = pread(status, text, sizeof(text) - 1, 0);

	if (length <= 0)
		give_up("cannot read VmLck from /proc");
	text[length] = '\0';

	const char *line = strstr(text, field);

	/* gVisor has no such line. */
	return line ? strtoull(line + strlen(field), NULL, 10) * 1024 : locked_in_mappings(process);
}

uint64_t locked_bytes_of(pid_t process)
{
	int status = open_in_proc(process, "status");
	uint64_t bytes = locked_in(process, status);

	close(status);
	return bytes;
}

uint64_t kernel_locked_bytes(void)
{
	static int status = -1; /* kept open: staging asks after every step */
	static pid_t self;

	if (status < 0) {
		self = getpid();
		status = open_in_proc(self, "status");
	}
	return locked_in(self, status);
}

static cpu_set_t only_cpu(int index)
{
	static cpu_set_t allowed; /* read once, before the first binding narrows it */
	cpu_set_t chosen;

	if (CPU_COUNT(&allowed) == 0 && sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
		give_up("cannot list the CPUs: %s", strerror(errno));
	index %= CPU_COUNT(&allowed);
	CPU_ZERO(&chosen);
	for (int cpu = 0; index >= 0; cpu++) {
		if (CPU_ISSET(cpu, &allowed) && index-- == 0)
			CPU_SET(cpu, &chosen);
	}
	return chosen;
}

void bind_to_cpu(int index)
{
	cpu_set_t cpu = only_cpu(index);

	if (sched_setaffinity(0, sizeof(cpu), &cpu) != 0)
		give_up("cannot bind to a CPU: %s", strerror(errno));
}

pthread_t start_on_cpu(int index, void *(*body)(void *), void *arg)
{
	cpu_set_t cpu = only_cpu(index);
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
#ifdef __GLIBC__
	int error = pthread_attr_setaffinity_np(&attributes, sizeof(cpu), &cpu)
			    ?: pthread_create(&thread, &attributes, body, arg);
#else /* musl can only move a thread that runs, and it may have ended by then */
	int error = pthread_create(&thread, &attributes, body, arg);

	if (!error)
		pthread_setaffinity_np(thread, sizeof(cpu), &cpu);
#endif

	if (error)
		give_up("cannot start a thread: %s", strerror(error));
	pthread_attr_destroy(&attributes);
	return thread;
}

uint64_t repeat_until(double deadline, batch_fn *batch, void *context)
{
	double now = seconds_now();
	uint64_t total = 0;
	size_t count = 1;

	do {
		double before = now;

		batch(context, count);
		total += count;
		now = seconds_now();
		if (now - before < BATCH_SECONDS)
			count *= 2;
	} while (now < deadline);
	return total;
}
