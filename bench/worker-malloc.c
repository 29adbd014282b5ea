/* worker-malloc.c - the heap of the worker that LD_PRELOAD gives its malloc. */
#include "worker.h"

const struct heap *const worker_heaps[] = { &malloc_heap, NULL };
