/* trial.c - fill in a trial's outcome. */
#include "tool/workloads/trial.h"

#include <dlfcn.h>
#include <pinalloc.h>

/* Of the timed period: lets caches, predictors and the clock rate settle. */
#define LEAD_IN_SHARE 0.25

/* Looked up by name, since some processes get pinalloc by preload and some not at all. */
static pin_stats_t pinalloc_stats(void)
{
	__typeof__(pin_get_stats) *get_stats = dlsym(RTLD_DEFAULT, "pin_get_stats");
	pin_stats_t stats = { .struct_size = sizeof(stats) };

	if (get_stats)
		get_stats(&stats);
	return stats;
}

static uint64_t pinalloc_calls(void)
{
	pin_stats_t stats = pinalloc_stats();

	return stats.kernel_calls + stats.driver_calls;
}

void trial_time(struct trial *trial, batch_fn *batch, void *context, size_t operations)
{
	repeat_until(seconds_now() + trial->seconds * LEAD_IN_SHARE, batch, context);

	uint64_t calls_before = pinalloc_calls();
	double start = seconds_now();
	double done = (double)(repeat_until(start + trial->seconds, batch, context) * operations);

	trial->outcome.nanoseconds = (seconds_now() - start) * 1e9 / done;
	trial->outcome.calls = (double)(pinalloc_calls() - calls_before) / done;
}

void trial_note_memory(struct trial *trial, uint64_t live_bytes)
{
	pin_stats_t stats = pinalloc_stats();

	trial->outcome.live_bytes = live_bytes;
	trial->outcome.locked_bytes = kernel_locked_bytes();
	trial->outcome.pinned_bytes = stats.pinned_bytes;
	trial->outcome.metadata_bytes = stats.metadata_bytes;
}

void trial_note_one_block(struct trial *trial, uint32_t size)
{
	struct step step = { .size = size };
	void *block;

	trial->heap->fill(&block, &step, 1);
	trial_note_memory(trial, size);
	trial->heap->drain(&block, 1);
}
