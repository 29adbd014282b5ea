/* worker.c - run one workload on one heap, and print the outcome as "name value" lines. */
#include "worker.h"

#include "tool/workloads/harness.h"
#include "tool/workloads/patterns.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 4096 };

static int usage(const char *program)
{
	fprintf(stderr, "usage: %s HEAP WORKLOAD [SECONDS [WARM-UP-LIMIT]]\n\nheaps:", program);
	for (const struct heap *const *heap = worker_heaps; *heap; heap++)
		fprintf(stderr, " %s", (*heap)->name);
	fputs("\n\nworkloads:\n", stderr);
	for (const struct workload *workload = workloads; workload->name; workload++)
		fprintf(stderr, "  %-12s%s\n", workload->name, workload->summary);
	return 2;
}

static const struct heap *find_heap(const char *name)
{
	const struct heap *const *heap = worker_heaps;

	while (*heap && strcmp((*heap)->name, name) != 0)
		heap++;
	return *heap;
}

static void print_outcome(const struct outcome *outcome)
{
	printf("nanoseconds %.3f\n", outcome->nanoseconds);
	printf("calls %g\n", outcome->calls);
	printf("live %" PRIu64 "\n", outcome->live_bytes);
	printf("locked %" PRIu64 "\n", outcome->locked_bytes);
	printf("pinned %" PRIu64 "\n", outcome->pinned_bytes);
	printf("metadata %" PRIu64 "\n", outcome->metadata_bytes);
	printf("cut_short %d\n", outcome->cut_short);
}

/* THREADS in the environment sets the size of a workload's team. */
static struct workload with_team(struct workload workload)
{
	const char *text = getenv("THREADS");
	long threads = text ? strtol(text, NULL, 10) : 0;

	if (text && (threads < 2 || threads > MOST_THREADS))
		give_up("THREADS must be from 2 to %d", MOST_THREADS);
	if (text && workload.shape.threads > 1)
		workload.shape.threads = (int)threads;
	return workload;
}

int main(int argc, char **argv)
{
	if (argc < 3 || argc > 5)
		return usage(argv[0]);

	const struct workload *workload = find_workload(argv[2]);
	struct trial trial = { .heap = find_heap(argv[1]), .seconds = 1, .warm_up_limit = 10 };

	if (!workload || !trial.heap || (argc > 3 && !parse_seconds(argv[3], &trial.seconds)) ||
	    (argc > 4 && !parse_seconds(argv[4], &trial.warm_up_limit)))
		return usage(argv[0]);
	if (!trial.heap->drain && workload->run != run_first)
		give_up("the heap \"%s\" cannot free", trial.heap->name);
	struct workload chosen = with_team(*workload);

	run_workload(&chosen, &trial);
	print_outcome(&trial.outcome);
	return 0;
}
