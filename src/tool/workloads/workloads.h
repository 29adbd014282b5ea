/* workloads.h - the workloads that `pinalloc bench` and `make bench` share.
 *
 * Each runs once, in a process whose heap under test is still unused. */
#ifndef PIN_WORKLOADS_H
#define PIN_WORKLOADS_H

#include "tool/workloads/heap.h"

#include <stdbool.h>

struct shape {
	uint32_t live;     /* blocks; for each thread, if there are several */
	uint32_t smallest; /* sizes are log-uniform between these two */
	uint32_t largest;
	uint32_t steps; /* drawn beforehand, and replayed in a circle */
	int threads;

	/* In place of that, the density falls with the square of the size, and no block is touched.
	 */
	bool is_mostly_tiny;
};

struct outcome {
	double nanoseconds; /* wall time per operation */
	double calls;       /* pinalloc's kernel and driver calls per timed operation */
	uint64_t live_bytes;
	uint64_t locked_bytes;   /* VmLck, with live_bytes in use */
	uint64_t pinned_bytes;   /* pinalloc's own count, or 0 in a process without it */
	uint64_t metadata_bytes; /* likewise */
	bool cut_short;          /* the warm-up ran out of time */
};

struct trial {
	const struct heap *heap;
	double seconds;       /* of timed work */
	double warm_up_limit; /* in seconds */
	bool skips_peak;      /* of locked bytes, which can take most of the warm-up to follow */
	struct outcome outcome;
};

struct workload {
	const char *name;
	const char *summary;
	void (*run)(struct trial *trial, const struct shape *shape);
	struct shape shape;
};

/* Ends with a null name. */
extern const struct workload workloads[];

const struct workload *find_workload(const char *name);
void run_workload(const struct workload *workload, struct trial *trial);

#endif
