/* harness.h - the clock, the CPUs and the kernel's counters, for workloads.
 *
 * Tables are mapped directly, so they neither disturb the heap under test nor
 * count as its memory.  A workload has its process to itself and frees nothing. */
#ifndef PIN_WORKLOADS_HARNESS_H
#define PIN_WORKLOADS_HARNESS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Prints one line to stderr and ends the process with status 1. */
__attribute__((noreturn, cold, format(printf, 1, 2))) void give_up(const char *format, ...);

double seconds_now(void);

/* Accepts a number above 0, up to an hour. */
bool parse_seconds(const char *text, double *seconds);

/* Sorts the values. */
double median(double *values, size_t count);

/* Zeroed, resident memory. */
void *map_table(size_t count, size_t size);

/* What the kernel has locked for this process, and for another. */
uint64_t kernel_locked_bytes(void);
uint64_t locked_bytes_of(pid_t process);

/* CPUs are counted among those that the process may use, and wrap around. */
void bind_to_cpu(int index);
pthread_t start_on_cpu(int index, void *(*body)(void *), void *arg);

typedef void batch_fn(void *context, size_t count);

/* Calls batch with growing counts until the deadline, at least once, and
 * returns the sum of the counts. */
uint64_t repeat_until(double deadline, batch_fn *batch, void *context);

#endif
