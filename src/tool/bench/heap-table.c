/* heap-table.c - `pinalloc bench`: pin_alloc beside malloc. */
#include "tool/bench/bench.h"
#include "tool/bench/display.h"
#include "tool/isolate.h"
#include "tool/progress.h"
#include "tool/workloads/harness.h"
#include "tool/workloads/workloads.h"

#include <pinalloc.h>
#include <stdio.h>
#include <string.h>

#define WARM_UP_LIMIT 3.0
#define ROW "%-11s%11s%11s  %s%s\n"

static const struct row {
	const char *workload;
	bool suits_malloc;
} rows[] = {
	{ "pair", true },    { "churn-10k", true }, { "churn-100k", true },
	{ "handoff", true }, { "staging", true },   { "server", true },
	{ "crowd", true },   { "cold", false },     { "state", false },
};

#define ROW_COUNT (sizeof(rows) / sizeof(rows[0]))

bool is_heap_workload(const char *name)
{
	for (size_t i = 0; i < ROW_COUNT; i++) {
		if (strcmp(rows[i].workload, name) == 0)
			return true;
	}
	return false;
}

struct job {
	const struct workload *workload;
	struct trial trial;
};

static void run_job(void *data)
{
	struct job *job = data;

	/* A driver takes long to start, and that is no part of any workload. */
	if (job->trial.heap == &pin_heap && pin_init() != 0)
		give_up("%s", pin_last_error());
	run_workload(job->workload, &job->trial);
}

static bool print_row(const struct row *row, const struct bench_options *options)
{
	static const struct heap *const heaps[] = { &pin_heap, &malloc_heap };
	const struct workload *workload = find_workload(row->workload);
	size_t heap_count = row->suits_malloc ? 2 : 1;
	double nanoseconds[2][MAX_ROUNDS];
	struct figure cells[2] = { { "-" }, { "-" } };
	bool is_cut_short = false;

	for (int round = 0; round < options->rounds; round++) {
		for (size_t i = 0; i < heap_count; i++) {
			struct job job = { workload,
					   { .heap = heaps[i],
					     .seconds = options->seconds,
					     .warm_up_limit = WARM_UP_LIMIT,
					     .skips_peak = true } };

			show_progress("%s: round %d of %d", workload->name, round + 1,
				      options->rounds);
			const char *failure = run_isolated(run_job, &job, sizeof(job));

			clear_progress();
			if (failure) {
				printf("%-11s skipped: %s\n", workload->name, failure);
				return false;
			}
			nanoseconds[i][round] = job.trial.outcome.nanoseconds;
			is_cut_short |= job.trial.outcome.cut_short;
		}
	}
	for (size_t i = 0; i < heap_count; i++)
		cells[i] = duration_figure(median(nanoseconds[i], (size_t)options->rounds) * 1e-9);
	printf(ROW, workload->name, cells[0].text, cells[1].text, workload->summary,
	       is_cut_short ? " (warm-up cut short)" : "");
	return true;
}

bool bench_heap(const struct bench_options *options)
{
	bool started = false;
	bool measured = false;

	for (size_t i = 0; i < ROW_COUNT; i++) {
		if (!is_selected(options, rows[i].workload))
			continue;
		if (!started)
			printf(ROW, "workload", "pin_alloc", "malloc", "time for one operation",
			       "");
		started = true;
		measured |= print_row(&rows[i], options);
	}
	if (started && is_selected(options, "gpu"))
		putchar('\n');
	return measured;
}
