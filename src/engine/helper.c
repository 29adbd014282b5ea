/* helper.c - the thread that works off the backlog, and sees to a timed decay.
 *
 * Nobody waits for it without a bound: it may be stuck on a driver's lock that the waiter holds. */
#include "engine/helper.h"

#include "base/diag.h"
#include "base/settings.h"
#include "engine/hold.h"
#include "engine/idle.h"
#include "engine/reclaim.h"
#include "heap/client.h"
#include "heap/threads.h"
#include "region/backlog.h"
#include "target/start.h"
#include "target/thread.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { START_TARGETS = 4 }; /* a task, as those of helper.h */

PIN_TLS bool pin_is_helper;

static atomic_bool is_running;
static _Atomic uint32_t answered; /* the count of rings when the last finished round began */
static _Atomic unsigned int next_tasks;

/* The helper writes the first and then reads the second.  An exiting thread does the reverse. */
static _Atomic uint32_t is_working;
static atomic_bool is_stopped;

static void stop_helper(void)
{
	atomic_store(&is_stopped, true);
	if (!pin_is_helper && !pin_is_interrupted())
		pin_wait_while(&is_working, 1, pin_now() + PIN_WAIT_IN_EXIT);
}

void pin_helper_stop_before_drivers(void)
{
	if (pin_load(&is_running))
		atexit(stop_helper);
}

static void work_off_backlog(void)
{
	pin_assert_no_lock();
	pin_backlog_review_targets();
	pin_recover();
	pin_backlog_retry();
	pin_backlog_settle(PIN_WORK_LEFT_BY_OTHERS, false);
}

/* It returns after each wait, so that exit can stop the helper.  If the plugins conflict, that is
 * ignored here; the next request finds it again, and is fatal. */
static void start_targets(void)
{
	if (pin_targets_start(true, &(struct pin_error){ 0 }) == PIN_STILL_STARTING)
		atomic_fetch_or(&next_tasks, START_TARGETS);
	else
		pin_helper_stop_before_drivers();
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
		if (pin_client() && pin_client()->decay)
			pin_client()->decay();
		pin_holds_collect(true, PIN_EVERY_HOLD);
		if (pin_caches_may_have_blocks())
			pin_caches_rob();
		pin_idle_review_if_needed();
		next_call_in = pin_now() + pin_max(decay->nanoseconds, PIN_PAUSE_FOR_DRIVER);
	}
	if (pin_now() >= pin_load(&pin_next_decay))
		pin_idle_decay();
	return pin_min(next_call_in, pin_load(&pin_next_decay));
}

static bool has_work_unasked(void)
{
	return atomic_load(&next_tasks) & START_TARGETS ||
	       (pin_client() && pin_client()->delays_releases && pin_backlog_has(PIN_WORK_RETRY));
}

/* Returns when to come again unasked. */
static uint64_t work(uint32_t rings)
{
	pin_assert(pin_is_helper && pin_ranks_held == 0);
	if (rings != atomic_load(&answered) || has_work_unasked()) {
		unsigned int asked = atomic_exchange(&next_tasks, 0);

		if (asked & START_TARGETS)
			start_targets();
		if (asked & PIN_COLLECT_HOLDS)
			pin_holds_collect(true, PIN_ENDED_HOLDS);
		work_off_backlog();
		if (asked & PIN_AWAIT_OTHERS_RELEASES)
			pin_backlog_settle(PIN_WORK_RELEASE | PIN_WORK_UNMAP, true);
		atomic_store(&answered, rings);
		pin_wake_all(&answered);
	}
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
		uint64_t due = atomic_load(&is_stopped) ? PIN_FOREVER : work(rings);

		atomic_store(&is_working, 0);
		pin_wake_all(&is_working);
		pause = pin_next_pause(pause, PIN_PAUSE_FOR_DRIVER);
		bool is_polling = has_work_unasked();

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

bool pin_helper_is_at_work(void)
{
	return pin_load(&is_running) && !atomic_load(&is_stopped);
}

bool pin_helper_start(void)
{
	if (create_thread())
		pin_helper_stop_before_drivers();
	return pin_helper_is_at_work();
}

void pin_helper_start_again(void)
{
	create_thread();
}

void pin_helper_start_targets(void)
{
	atomic_fetch_or(&next_tasks, START_TARGETS);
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

uint32_t pin_helper_ask(unsigned int tasks)
{
	atomic_fetch_or(&next_tasks, tasks);
	return pin_backlog_ring();
}

bool pin_helper_await(uint32_t round, uint64_t deadline)
{
	for (uint32_t seen; (int32_t)((seen = atomic_load(&answered)) - round) < 0;)
		if (!pin_wait_while(&answered, seen, deadline))
			return false;
	return true;
}

void pin_helper_fork(enum pin_fork_phase phase)
{
	if (phase != PIN_FORK_CHILD)
		return;
	pin_store(&next_tasks, 0);
	pin_store(&is_running, false);
	pin_store(&is_working, 0);
	pin_store(&is_stopped, false);
}
