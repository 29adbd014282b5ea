/* helper.c - the thread that works off the backlog, joins a driver, and sees to a timed decay.
 *
 * Nobody waits for it without a bound: it may be stuck on a driver's lock that the waiter holds. */
#include "engine/helper.h"

#include "base/diag.h"
#include "base/settings.h"
#include "engine/hold.h"
#include "engine/idle.h"
#include "engine/reclaim.h"
#include "heap/cache.h"
#include "region/backlog.h"
#include "region/budget.h"
#include "target/start.h"
#include "target/thread.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* What a round can do besides its usual work. */
enum { COLLECT_HOLDS = 1, AWAIT_OTHERS_RELEASES = 2, START_TARGETS = 4 };

PIN_TLS bool pin_is_helper;
_Atomic(const struct pin_guest *) pin_guest;

static atomic_bool is_running;
static _Atomic uint32_t answered;     /* the count of rings when the last finished round began */
static atomic_bool is_overdue;        /* a waiter has given up on the round under way */
static _Atomic uint32_t is_working;   /* with `pauses`: each side writes its own, then reads */
static _Atomic uint32_t pauses;       /* by fork, and for good by exit */
static _Atomic unsigned int errands;  /* for the next round */
static _Atomic(const char *) watched; /* the name of a plugin */
static PIN_TLS bool has_fresh_answer; /* of the drivers, for the fork under way */

static void pause_helper(void)
{
	atomic_fetch_add(&pauses, 1);
	if (!pin_is_helper && !pin_is_interrupted())
		pin_wait_while(&is_working, 1, pin_now() + PIN_WAIT_IN_FORK_OR_EXIT);
}

void pin_helper_stop_before_drivers(void)
{
	if (pin_load(&is_running))
		atexit(pause_helper);
}

static void work_off_backlog(void)
{
	pin_assert_no_lock();
	pin_backlog_review_targets();
	pin_recover();
	pin_backlog_retry();
	pin_backlog_settle(PIN_WORK_LEFT_BY_OTHERS, false);
}

/* It returns after each wait, so that exit and fork can pause the helper.  A conflict is left for
 * the next request to die of. */
static void start_targets(void)
{
	if (pin_targets_start(true, &(struct pin_error){ 0 }) == PIN_STILL_STARTING)
		atomic_fetch_or(&errands, START_TARGETS);
	else
		pin_helper_stop_before_drivers();
}

/* Returns whether the watch has ended. */
static bool join_watched(void)
{
	static PIN_TLS bool stops_at_exit;
	const char *plugin = atomic_load(&watched);

	if (plugin && !stops_at_exit)
		stops_at_exit = atexit(pause_helper) == 0;
	if (!plugin || pin_targets_join(plugin, true))
		return false;
	atomic_store(&watched, NULL);
	pin_helper_stop_before_drivers();
	return true;
}

/* Returns when to come again.  Cached and held blocks would keep their regions from ever being
 * idle, so they are called in once in each period. */
static uint64_t see_to_decay(void)
{
	static uint64_t next_call_in;
	const struct pin_decay_setting *decay = &pin_settings()->decay;

	if (!decay->is_timed)
		return PIN_FOREVER;
	if (pin_now() >= next_call_in) {
		if (atomic_load(&pin_guest))
			atomic_load(&pin_guest)->decay();
		pin_holds_collect(true, PIN_EVERY_HOLD);
		if (pin_caches_may_have_blocks())
			pin_empty_caches();
		pin_idle_review_if_needed();
		next_call_in = pin_now() + pin_max(decay->nanoseconds, PIN_PAUSE_FOR_DRIVER);
	}
	if (pin_now() >= pin_load(&pin_next_decay))
		pin_idle_decay();
	return pin_min(next_call_in, pin_load(&pin_next_decay));
}

/* A front end puts releases off while the device is busy, and nothing tells when that ends. */
static bool has_work_unasked(void)
{
	return atomic_load(&errands) & START_TARGETS ||
	       (atomic_load(&pin_guest) && pin_backlog_has(PIN_WORK_RETRY));
}

/* Returns when to come again unasked. */
static uint64_t work(uint32_t rings)
{
	pin_assert(pin_is_helper && pin_ranks_held == 0);
	if (join_watched() || rings != atomic_load(&answered) || has_work_unasked()) {
		unsigned int asked = atomic_exchange(&errands, 0);

		if (asked & START_TARGETS)
			start_targets();
		if (asked & COLLECT_HOLDS)
			pin_holds_collect(true, PIN_ENDED_HOLDS);
		work_off_backlog();
		if (asked & AWAIT_OTHERS_RELEASES)
			pin_backlog_settle(PIN_WORK_RELEASE | PIN_WORK_UNMAP, true);
		atomic_store(&answered, rings);
		pin_wake_all(&answered);
	}
	atomic_store(&is_overdue, false);
	return see_to_decay();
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
	uint64_t pause = 0;

	pin_is_helper = true;
	prctl(PR_SET_NAME, "pinalloc");
	while (!is_last_thread()) {
		uint32_t rings = atomic_load(&pin_backlog_bell);

		atomic_store(&is_working, 1);
		uint64_t due = atomic_load(&pauses) == 0 ? work(rings) : PIN_FOREVER;

		atomic_store(&is_working, 0);
		pin_wake_all(&is_working);
		pause = pin_next_pause(pause, PIN_PAUSE_FOR_DRIVER);
		bool is_polling = atomic_load(&watched) || has_work_unasked();

		pin_wait_while(
			&pin_backlog_bell, rings,
			pin_min(due, pin_now() + (is_polling ? pause : PIN_PAUSE_FOR_LAST_THREAD)));
	}
	return unused;
}

/* Returns whether this call has made it. */
static bool create_thread(void)
{
	static atomic_bool has_warned;
	pthread_t thread;
	PIN_KEEP_ERRNO;

	if (!pin_settings()->threads || pin_load(&is_running) || atomic_exchange(&is_running, true))
		return false;
	if (pin_start_thread(&thread, NULL, run, NULL))
		return pthread_detach(thread) == 0;
	atomic_store(&is_running, false);
	if (!atomic_exchange(&has_warned, true))
		pin_warn("cannot start a thread (see `ulimit -u`); "
			 "call pin_wait_registered and pin_trim to do its work");
	return false;
}

static bool is_at_work(void)
{
	return pin_load(&is_running) && atomic_load(&pauses) == 0;
}

bool pin_helper_start(void)
{
	if (create_thread())
		pin_helper_stop_before_drivers();
	return is_at_work();
}

/* malloc's caller may be atexit itself, so the exit handler is left to the helper. */
void pin_helper_watch(const char *plugin)
{
	if (plugin)
		atomic_store(&watched, plugin);
	create_thread();
	pin_backlog_ring();
}

void pin_helper_start_targets(void)
{
	atomic_fetch_or(&errands, START_TARGETS);
	if (pin_helper_start())
		pin_backlog_ring();
}

void pin_helper_take_backlog(void)
{
	if (pin_helper_start())
		pin_backlog_ring();
	else
		work_off_backlog();
}

static bool is_answered(uint32_t ring, uint32_t seen)
{
	return (int32_t)(seen - ring) >= 0;
}

void pin_helper_see_backlog_out(bool (*may_wait)(void))
{
	pin_helper_start();
	atomic_fetch_or(&errands, AWAIT_OTHERS_RELEASES);
	uint32_t ring = pin_backlog_ring();

	for (uint32_t seen; is_at_work();)
		if (is_answered(ring, seen = atomic_load(&answered)) ||
		    (!pin_wait_while(&answered, seen, pin_now() + PIN_PAUSE_FOR_HOLD) &&
		     !may_wait()))
			return;
	work_off_backlog();
}

/* Returns whether a round that began after this call has ended in time. */
static bool ring_and_wait(uint64_t patience)
{
	uint64_t deadline = pin_now() + patience;
	uint32_t ring = pin_backlog_ring();

	if (pin_is_helper || !is_at_work() || pin_holds_rank(PIN_RANK_ALL_LOCKS))
		return false;
	for (uint32_t seen; !is_answered(ring, seen = atomic_load(&answered));) {
		if (!pin_wait_while(&answered, seen, deadline)) {
			atomic_store(&is_overdue, true);
			return false;
		}
	}
	return true;
}

static uint64_t short_patience(void)
{
	return atomic_load(&is_overdue) ? 0 : PIN_WAIT_IN_MALLOC;
}

bool pin_helper_await_round(bool with_holds)
{
	if (with_holds)
		atomic_fetch_or(&errands, COLLECT_HOLDS);
	ring_and_wait(short_patience());
	return is_at_work();
}

/* Only a new low counts, so other threads' churn cannot prolong the wait for good. */
void pin_helper_await_releases(bool would_fail)
{
	uint64_t patience = would_fail ? PIN_WAIT_FOR_CALLING_PLUGIN : short_patience();

	for (size_t least = SIZE_MAX, taken; (taken = pin_budget_taken()) < least; least = taken) {
		atomic_fetch_or(&errands, AWAIT_OTHERS_RELEASES);
		if (ring_and_wait(patience))
			return;
	}
}

void pin_helper_before_fork(void)
{
	has_fresh_answer = atomic_load(&watched) && ring_and_wait(PIN_WAIT_IN_FORK_OR_EXIT);
	if (has_fresh_answer)
		pause_helper();
}

void pin_helper_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_PREPARE)
		return;
	if (phase == PIN_FORK_CHILD) {
		if (pin_load(&watched) && !has_fresh_answer)
			pin_targets_forbid(NULL);
		pin_store(&watched, NULL);
		pin_store(&errands, 0);
		pin_store(&is_running, false);
		pin_store(&is_working, 0);
		pin_store(&pauses, 0);
	} else if (has_fresh_answer) {
		atomic_fetch_sub(&pauses, 1);
		pin_backlog_ring();
	}
	has_fresh_answer = false;
}
