/* worker.h - what tells the worker programs apart. */
#ifndef BENCH_WORKER_H
#define BENCH_WORKER_H

#include "tool/workloads/heap.h"

/* The heaps of this program, ending with NULL. */
extern const struct heap *const worker_heaps[];

#endif
