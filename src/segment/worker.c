/* worker.c - who takes a segment's steps: its own thread, or else whoever waits for it. */
#include "base/diag.h"
#include "base/settings.h"
#include "base/wait.h"
#include "segment/segment.h"
#include "target/thread.h"

#include <stdlib.h>
#include <sys/prctl.h>

/* No thread may be inside a driver while that shuts down.  A segment's thread counts itself and
 * then reads the flag; an exiting thread does the reverse. */
static _Atomic uint32_t threads_at_work;
static atomic_bool is_exiting;

static void stop_threads(void)
{
	uint64_t deadline = pin_now() + PIN_WAIT_IN_EXIT;

	atomic_store(&is_exiting, true);
	for (uint32_t count; !pin_is_interrupted() && (count = atomic_load(&threads_at_work)) > 0;)
		if (!pin_wait_while(&threads_at_work, count, deadline))
			break;
}

static void forget_threads(void)
{
	pin_store(&threads_at_work, 0);
}

/* Exit handlers run in reverse order, so ours must be newer than each driver's. */
static void stop_threads_before_drivers(void)
{
	static _Atomic uint64_t covered = UINT64_MAX;
	uint64_t before = atomic_exchange(&covered, pin_active_targets());

	if (before == UINT64_MAX)
		pthread_atfork(NULL, NULL, forget_threads);
	if (before != pin_active_targets())
		atexit(stop_threads);
}

static void announce(struct pin_segment *segment)
{
	atomic_fetch_add(&segment->rounds, 1);
	pin_wake_all(&segment->rounds);
}

static void give_up(struct pin_segment *segment, const struct pin_error *error)
{
	segment->failure = *error;
	atomic_store(&segment->has_failed, true);
}

static bool is_over(const struct pin_segment *segment)
{
	return pin_load(&segment->pinned) == segment->size || pin_load(&segment->has_failed);
}

/* Returns false if another thread is taking one. */
static bool take_step(struct pin_segment *segment)
{
	struct pin_error error;

	if (atomic_exchange(&segment->is_busy, true))
		return false;
	if (!is_over(segment) && !pin_segment_step(segment, &error))
		give_up(segment, &error);
	atomic_store(&segment->is_busy, false);
	announce(segment);
	return true;
}

bool pin_segment_reach(struct pin_segment *segment, size_t bytes, struct pin_error *error)
{
	for (;;) {
		/* In this order: after a failure the count is final, and no change is missed. */
		uint32_t rounds = atomic_load(&segment->rounds);
		bool has_failed = atomic_load(&segment->has_failed);

		if (atomic_load_explicit(&segment->pinned, memory_order_acquire) >= bytes)
			return true;
		if (has_failed) {
			*error = segment->failure;
			return false;
		}
		if (segment->has_thread || !take_step(segment))
			pin_wait_while(&segment->rounds, rounds, PIN_FOREVER);
	}
}

/* The program may never wait, and so not hear of the failure otherwise. */
static void report_failure(const struct pin_segment *segment)
{
	struct pin_error error = segment->failure;

	error.cause = error.cause ?: PIN_CAUSE_BUDGET;
	pin_explain(&error, "cannot pin %s: ", segment->name);
	pin_downgrade(&error, "the rest of it stays pageable");
}

static void *run(void *arg)
{
	struct pin_segment *segment = arg;

	prctl(PR_SET_NAME, "pinalloc-pin");
	atomic_fetch_add(&threads_at_work, 1);
	while (!is_over(segment) && !pin_load(&segment->is_closing) && !atomic_load(&is_exiting))
		take_step(segment);
	atomic_fetch_sub(&threads_at_work, 1);
	pin_wake_all(&threads_at_work);
	if (pin_load(&segment->has_failed)) {
		report_failure(segment);
	} else if (!is_over(segment)) {
		give_up(segment,
			&(struct pin_error){ .code = ECANCELED, .text = "the process is exiting" });
		announce(segment);
	}
	return NULL;
}

void pin_segment_start_thread(struct pin_segment *segment)
{
	if (!pin_settings()->threads)
		return;
	stop_threads_before_drivers();
	segment->has_thread = pin_start_thread(&segment->thread, NULL, run, segment);
}

void pin_segment_stop_thread(struct pin_segment *segment)
{
	pin_store(&segment->is_closing, true);
	if (segment->has_thread)
		pthread_join(segment->thread, NULL);
}
