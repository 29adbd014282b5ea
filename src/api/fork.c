/* fork.c - carry the library over fork, and see it out at exit.
 *
 * No driver is called under any lock here, so fork never waits for one.  Nothing
 * is torn down at exit: other threads and later destructors may still be calling. */
#include "api/frontend.h"
#include "api/stats.h"
#include "base/meta.h"
#include "base/trace.h"
#include "heap/helper.h"
#include "heap/hold.h"
#include "heap/upkeep.h"
#include "region/foreign.h"

#include <errno.h>
#include <pthread.h>

/* The lock order: a thread that holds one may take only those below it. */
static void (*const modules[])(enum pin_fork_phase) = {
	pin_helper_fork,        pin_allocators_fork, pin_heap_fork,
	pin_caches_fork, /* the list of threads, then each thread */
	pin_pools_fork,  /* the table, the centrals and the pools, which never nest */
	pin_holds_fork,         pin_foreign_fork,    pin_regions_fork,
	pin_targets_start_fork, pin_target_fork,     pin_meta_fork,
	pin_trace_fork,         pin_diag_fork,
};

static void prepare(void)
{
	for (size_t i = 0; i < PIN_COUNT_OF(modules); i++)
		modules[i](PIN_FORK_PREPARE);
}

static void resume(enum pin_fork_phase phase)
{
	int saved = errno;

	for (size_t i = PIN_COUNT_OF(modules); i > 0; i--)
		modules[i - 1](phase);
	errno = saved;
}

static void resume_parent(void)
{
	resume(PIN_FORK_PARENT);
}

static void resume_child(void)
{
	resume(PIN_FORK_CHILD);
}

void pin_guard_fork(void)
{
	static atomic_bool is_guarded;

	if (!atomic_exchange(&is_guarded, true))
		pthread_atfork(prepare, resume_parent, resume_child);
}

/* The priority puts a static link ahead of the program's own constructors and behind its
 * destructors. */
static __attribute__((constructor(101))) void on_load(void)
{
	pin_guard_fork();
}

static __attribute__((destructor(101))) void on_exit_or_unload(void)
{
	pin_report_at_exit();
}
