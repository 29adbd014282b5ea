/* runner.c - run the trials in children, and share the time among them.
 *
 * Each trial has a new process if there is time for that.  A real driver can take seconds to
 * start, and then a child goes on to the next trial for as long as they end well.  Children run
 * one at a time, because a device may allow only one context. */
#include "tool/isolate.h"
#include "tool/progress.h"
#include "tool/selftest/driver.h"
#include "tool/selftest/trial.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A driver's start is all that tells how fast it is. */
#define PATIENCE_FOR_START 15.0
#define LEAST_PATIENCE 3.0

static bool shares_processes;

/* A reset is like another start, and no two starts take the same time. */
double patience_for(const struct trial *trial)
{
	return trial->probe->flags & STARTS ? PATIENCE_FOR_START
					    : LEAST_PATIENCE + 4 * trial->subject->start_seconds;
}

static struct trial *next_pending(struct trial *from)
{
	for (struct trial *trial = from; trial < plan->trials + plan->trial_count; trial++) {
		if (trial->outcome == PENDING)
			return trial;
	}
	return NULL;
}

/* A hang costs a part of what is left, so the trials after it still get their turn.  False if
 * this one could not finish even if all went well. */
static bool begin(struct trial *trial, bool starts_driver)
{
	double now = seconds_now();
	double left = plan->end - now;
	double start = trial->subject->start_seconds;
	double work = plan->seconds / 50;
	double share = left / (trial->probe->flags & WATCHES_ITSELF ? 1
			       : trial->probe->flags & STARTS       ? 3
								    : 6);

	if (left < work + (starts_driver ? start : 0))
		return false;
	plan->deadline = now + fmin(left, fmax(share, patience_for(trial) + work));
	plan->began = now;
	plan->current = trial;
	return true;
}

static void prepare_process(const struct trial *trial)
{
	static const char *const distractions[] = {
		"PINALLOC_ALLOCATOR",  "PINALLOC_MAX",       "PINALLOC_CACHE_MAX",
		"PINALLOC_STRICT",     "PINALLOC_METHOD",    "CUDA_LAUNCH_BLOCKING",
		"HIP_LAUNCH_BLOCKING", "AMD_SERIALIZE_COPY",
	};

	for (size_t i = 0; i < PIN_COUNT_OF(distractions); i++)
		unsetenv(distractions[i]);
	setenv("PINALLOC_PLUGINS", trial->subject->plugins, 1);
	if (trial->method == PIN_METHOD_REGISTER || trial->method == PIN_METHOD_DRIVER)
		setenv("PINALLOC_METHOD", method_name(trial->method), 1);
	if (strcmp(pin_settings()->plugins, trial->subject->plugins) != 0)
		give_up("the library has read its settings too early; is it preloaded?");
	/* A sanitizer's handler would turn a crash into an exit. */
	signal(SIGSEGV, SIG_DFL);
	signal(SIGBUS, SIG_DFL);
	use_subject(trial->subject);
}

static bool may_follow(const struct trial *next, const struct trial *last)
{
	return shares_processes && next && next->subject == last->subject &&
	       next->method == last->method && !(last->probe->flags & COMES_LAST) &&
	       !(next->probe->flags & COMES_FIRST);
}

static void run_in_child(void *first)
{
	prepare_process(first);
	for (struct trial *trial = first;;) {
		trial->probe->run();
		trial->seconds = seconds_now() - plan->began;
		if (trial->outcome == PENDING)
			trial->outcome = PASSED;

		struct trial *next = next_pending(trial);

		if (!may_follow(next, trial) || !begin(next, false))
			return;
		trial = next;
	}
}

/* For an observation, `word` is the answer. */
static void record_mishap(struct trial *trial, const char *word, const char *detail)
{
	bool observes = trial->probe->flags & OBSERVES;

	snprintf(trial->answer, sizeof(trial->answer), "%s", observes ? word : "");
	conclude(trial, observes ? OBSERVED : FAILED, "%s", detail);
}

/* A machine whose checks have not run must not look sound. */
static void lack_time(struct trial *trial)
{
	conclude(trial, trial->probe->flags & OBSERVES ? SKIPPED : UNJUDGED,
		 "the time ran out; name it alone, or raise --time");
}

static void explain(struct trial *trial, struct ending ending)
{
	char detail[sizeof(trial->detail)];

	if (ending.is_late && trial->probe->flags & WATCHES_ITSELF) {
		if (trial->outcome == PENDING)
			lack_time(trial);
	} else if (ending.is_late && plan->deadline - plan->began < patience_for(trial)) {
		lack_time(trial);
	} else if (ending.is_late) {
		snprintf(detail, sizeof(detail), "hung: killed after %.1f s",
			 plan->deadline - plan->began);
		record_mishap(trial, "hang", detail);
	} else if (ending.signal) {
		snprintf(detail, sizeof(detail), "crashed: %s%s%s", strsignal(ending.signal),
			 ending.last_words[0] ? ": " : "", ending.last_words);
		record_mishap(trial, "crash", detail);
	} else {
		snprintf(detail, sizeof(detail), "the process ended early, with status %d",
			 ending.exit_status);
		record_mishap(trial, "unknown", ending.last_words[0] ? ending.last_words : detail);
	}
}

static void run_from(struct trial *trial)
{
	if (!begin(trial, true)) {
		lack_time(trial);
		return;
	}
	show_progress("trying %s", trial->probe->name);

	struct ending ending = supervise(run_in_child, trial, &plan->deadline);

	clear_progress();
	trial = plan->current;

	bool has_returned = trial->seconds > 0;
	bool has_ended_well = !ending.is_late && !ending.signal && !ending.exit_status;

	/* It may have had its answer, and then come to grief while it cleaned up. */
	if (trial->outcome == PENDING || (!has_returned && !has_ended_well))
		explain(trial, ending);
	if (!has_returned)
		trial->seconds = seconds_now() - plan->began;
	if (trial->probe->flags & STARTS && trial->outcome == PASSED)
		trial->subject->start_seconds = seconds_now() - plan->began;
}

void run_pending(void)
{
	double all_starts = 0;

	for (struct trial *trial = plan->trials; (trial = next_pending(trial)); trial++)
		all_starts += trial->subject->start_seconds;
	shares_processes = all_starts > plan->seconds / 3;
	for (struct trial *trial = plan->trials; (trial = next_pending(trial));)
		run_from(trial);
}
