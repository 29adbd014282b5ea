/* bench.h - the parts of `pinalloc bench`. */
#ifndef PIN_TOOL_BENCH_H
#define PIN_TOOL_BENCH_H

#include <stdbool.h>
#include <stddef.h>

#define MAX_ROUNDS 99

struct bench_options {
	double seconds; /* of each timed loop */
	int rounds;     /* behind each median */
	size_t size;    /* of the buffer that is copied */
	int device;     /* CUDA's ordinal */
	bool is_unmodified_program;
	char **names; /* the workloads asked for, ending with NULL; none means all */
};

bool is_heap_workload(const char *name);
bool is_selected(const struct bench_options *options, const char *name);

/* Each prints its table, and tells whether it measured anything. */
bool bench_heap(const struct bench_options *options);
bool bench_gpu(const struct bench_options *options);
bool bench_on_use(const struct bench_options *options);

/* The program that the last of those runs.  It prints the seconds of each row. */
void run_unmodified_loops(const struct bench_options *options);

#endif
