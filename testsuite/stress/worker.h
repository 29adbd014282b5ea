/* worker.h - one of the stress test's lines of work, which passes from thread to thread. */
#ifndef TEST_STRESS_WORKER_H
#define TEST_STRESS_WORKER_H

#include "devices.h"

#include <stdatomic.h>

enum { WORKER_SLOTS = 48, WORKER_ALLOCATORS = 3, WORKER_HOLDS = 8 };

struct slot {
	char *block; /* its usable bytes carry a pattern that follows from its address */
	int owner;   /* an index into the worker's allocators */
};

enum hold_phase { HOLD_UNUSED, HOLD_PENDING, HOLD_ENDED };

struct hold {
	_Atomic enum hold_phase phase;
	struct work work; /* without a plugin for a callback */
	char *block;
	size_t size;
};

struct worker {
	uint64_t seed;
	uint64_t served;
	uint64_t refused;
	struct slot slots[WORKER_SLOTS];
	pin_allocator_t *allocators[WORKER_ALLOCATORS]; /* the first stays NULL, the default */
	size_t alignments[WORKER_ALLOCATORS];
	struct hold holds[WORKER_HOLDS];
	char *own_pages;
	size_t registered_bytes; /* of own_pages */
	int steps_left;
	bool may_be_pageable[WORKER_ALLOCATORS];
};

void worker_init(struct worker *worker, uint64_t seed);

/* A thread's body.  It takes worker->steps_left steps, and leaves no hold pending. */
void *worker_run(void *worker);

/* The rest are for when no worker runs, and pin_wait_holds() has returned. */
void worker_forget_holds(struct worker *worker);
void worker_free_blocks(struct worker *worker);
void worker_finish(struct worker *worker);

/* These check every block, and return the usable bytes of all. */
size_t worker_audit(const struct worker *worker);
size_t mailboxes_audit(void);
void mailboxes_empty(void);

#endif
