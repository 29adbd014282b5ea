/* helper.c - the thread that joins drivers, and registers and releases regions.
 *
 * Nobody waits for it without a bound: it may be stuck on a driver's lock that
 * the waiter holds. */
#include "heap/helper.h"

#include "base/diag.h"
#include "heap/hold.h"
#include "heap/upkeep.h"
#include "region/release.h"
#include "region/share.h"
#include "region/thread.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHORTEST_PAUSE PIN_MILLISECOND
#define LONGEST_PAUSE (50 * PIN_MILLISECOND)
#define IDLE_PAUSE PIN_SECOND
#define WAIT_IN_MALLOC (100 * PIN_MILLISECOND)
#define WAIT_FOR_ROUND (500 * PIN_MILLISECOND)

PIN_TLS bool pin_is_helper;

static atomic_bool is_running;
static _Atomic uint32_t bell;       /* counts the rings */
static _Atomic uint32_t answered;   /* the count when the last finished round began */
static _Atomic uint32_t is_working; /* with `pauses`: each side writes its own, then reads */
static _Atomic uint32_t pauses;     /* by fork, and for good by exit */
static atomic_bool wants_holds;
static _Atomic(const char *) watched; /* the name of a plugin */
static PIN_TLS bool has_fresh_answer; /* of the drivers, for the fork under way */

static void pause_helper(void)
{
	atomic_fetch_add(&pauses, 1);
	if (!pin_is_helper)
		pin_wait_while(&is_working, 1, pin_now() + WAIT_FOR_ROUND);
}

void pin_helper_stop_before_drivers(void)
{
	if (pin_helper_is_running())
		atexit(pause_helper);
}

static bool is_watching(void)
{
	return atomic_load(&watched) != NULL;
}

static void join_watched(void)
{
	const char *plugin = atomic_load(&watched);

	if (!plugin || pin_targets_join(plugin, PIN_FOREVER))
		return;
	atomic_store(&watched, NULL);
	pin_helper_stop_before_drivers();
}

static void work(void)
{
	struct pin_error already_reported;

	join_watched();
	pin_heap_recover();
	if (atomic_exchange(&wants_holds, false))
		pin_holds_collect(true, SIZE_MAX);
	pin_regions_release_discarded(0);
	pin_regions_forget_passing_refusals();
	pin_regions_catch_up(&already_reported);
}

/* A process whose own threads have all called pthread_exit must end.  Its main thread is then a
 * zombie, which still has its folder in `task`, but unlike us no `exe`; gVisor says that with
 * EACCES.  No file is opened, as that could take a descriptor that the program is about
 * to assign. */
static bool is_last_thread(void)
{
	enum { LINKS_WITH_TWO_THREADS = 4 };
	struct stat tasks;
	char unused;

	return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == LINKS_WITH_TWO_THREADS &&
	       readlink("/proc/self/exe", &unused, 1) < 0 && (errno == ENOENT || errno == EACCES) &&
	       readlink("/proc/thread-self/exe", &unused, 1) > 0;
}

static void *run(void *unused)
{
	uint64_t pause = SHORTEST_PAUSE;
	bool is_due = true;

	pin_is_helper = true;
	prctl(PR_SET_NAME, "pinalloc");
	atexit(pause_helper);
	while (!is_last_thread()) {
		uint32_t rings = atomic_load(&bell);

		atomic_store(&is_working, 1);
		bool may_work = atomic_load(&pauses) == 0;

		if (may_work && (is_due || rings != atomic_load(&answered))) {
			work();
			atomic_store(&answered, rings);
			pin_wake_all(&answered);
		}
		atomic_store(&is_working, 0);
		pin_wake_all(&is_working);
		pause = pin_min(pause + pause / 4, LONGEST_PAUSE);
		bool is_waiting = is_watching() || !may_work;

		is_due = pin_wait_while(&bell, rings,
					pin_now() + (is_waiting ? pause : IDLE_PAUSE)) ||
			 is_waiting;
	}
	return unused;
}

void pin_helper_start(void)
{
	static atomic_bool has_warned;
	pthread_attr_t attributes;
	pthread_t thread;
	int saved = errno;

	if (atomic_exchange(&is_running, true))
		return;
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	if (!pin_start_thread(&thread, &attributes, run, NULL)) {
		atomic_store(&is_running, false);
		if (!atomic_exchange(&has_warned, true))
			pin_warn("cannot start a thread (see `ulimit -u`); "
				 "call pin_wait_registered and pin_trim to do its work");
	}
	pthread_attr_destroy(&attributes);
	errno = saved;
}

void pin_helper_watch(const char *plugin)
{
	atomic_store(&watched, plugin);
	pin_helper_start();
	pin_helper_ring();
}

bool pin_helper_is_running(void)
{
	return pin_load(&is_running);
}

void pin_helper_ring(void)
{
	atomic_fetch_add(&bell, 1);
	if (pin_helper_is_running())
		pin_wake_all(&bell);
}

/* Returns whether a round that began after this call has ended in time. */
static bool ring_and_wait(uint64_t patience)
{
	uint64_t deadline = pin_now() + patience;
	uint32_t ring = atomic_fetch_add(&bell, 1) + 1;

	if (pin_is_helper || !pin_helper_is_running())
		return false;
	pin_wake_all(&bell);
	for (uint32_t seen; (int32_t)((seen = atomic_load(&answered)) - ring) < 0;)
		if (!pin_wait_while(&answered, seen, deadline))
			return false;
	return true;
}

void pin_helper_collect_holds(void)
{
	atomic_store(&wants_holds, true);
	pin_helper_await_round();
}

void pin_helper_await_round(void)
{
	ring_and_wait(WAIT_IN_MALLOC);
}

void pin_helper_before_fork(void)
{
	has_fresh_answer = is_watching() && ring_and_wait(WAIT_FOR_ROUND);
	if (has_fresh_answer)
		pause_helper();
}

void pin_helper_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_PREPARE)
		return;
	if (phase == PIN_FORK_CHILD) {
		if (is_watching() && !has_fresh_answer)
			pin_targets_forbid_files();
		pin_store(&watched, NULL);
		pin_store(&is_running, false);
		pin_store(&is_working, 0);
		pin_store(&pauses, 0);
	} else if (has_fresh_answer) {
		atomic_fetch_sub(&pauses, 1);
	}
	has_fresh_answer = false;
}
