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

int open_status(pid_t process)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/status", (int)process);
	return open(path, O_RDONLY | O_CLOEXEC);
}

uint64_t locked_bytes_in(int status)
{
	static const char field[] = "\nVmLck:";
	char text[16384];
	ssize_t length = status < 0 ? 0 : pread(status, text, sizeof(text) - 1, 0);

	text[length > 0 ? length : 0] = '\0';

	const char *line = strstr(text, field);

	if (!line)
		give_up("cannot read VmLck from /proc");
	return strtoull(line + strlen(field), NULL, 10) * 1024;
}

uint64_t kernel_locked_bytes(void)
{
	static int status = -1; /* kept open: staging asks after every step */

	if (status < 0)
		status = open_status(getpid());
	return locked_bytes_in(status);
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
	int error = pthread_attr_setaffinity_np(&attributes, sizeof(cpu), &cpu);

	if (!error)
		error = pthread_create(&thread, &attributes, body, arg);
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
