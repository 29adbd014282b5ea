/* plan.h - the machine, the settings and the kind of program that a seed stands for. */
#ifndef TEST_SCHEDULER_PLAN_H
#define TEST_SCHEDULER_PLAN_H

#include "base/compiler.h"

enum { MOST_WORKERS = 6 };

enum provider { NO_PROVIDER, PROVIDER_REGISTERS, PROVIDER_ALLOCATES };

extern struct plan {
	int workers;
	int steps; /* of each */
	size_t largest_block;

	size_t budget; /* these two are SIZE_MAX where there is none */
	size_t memlock_limit;
	bool has_membarrier;
	enum provider provider;
	unsigned int failure_percent; /* of the calls to plugins */
	unsigned int stalls;          /* how many more may outlast the patience of other threads */
	bool has_slow_releases;       /* each is within that patience, but not several together */

	bool is_on_use; /* malloc's heap is that of `pinalloc run --on-use` */
	bool is_strict;
	bool has_helper;
	bool has_timed_decay;
	bool has_cache_cap;
	bool is_traced;

	/* If not 0, every block has this size, and the limit is just enough for the most that can
	 * be live: one for each worker and each mailbox.  So no request may be refused. */
	size_t fitting_size;
	int mailboxes;
} plan;

/* Seeds the scheduler too, and so must come before anything else that rolls. */
void choose_plan(uint64_t seed);

/* Puts the plan's settings in the environment. */
void export_settings(void);

void print_plan(void);

#endif
