/* counted.h - what the two halves of worker-counted share. */
#ifndef PIN_BENCH_COUNTED_H
#define PIN_BENCH_COUNTED_H

#include <stdbool.h>
#include <stddef.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Address space that nothing touches. */
void *map_untouched(size_t size);

/* Ends the run unless the call has succeeded. */
void require(bool has_succeeded);

/* Prints how the time grows with ten times the count.  False if there is no such workload. */
bool measure_scaling(const char *workload);

#endif
