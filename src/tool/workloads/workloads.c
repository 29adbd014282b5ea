/* workloads.c - the list of workloads and their sizes. */
#include "tool/workloads/patterns.h"

#include <string.h>

enum { K = 1 << 10, M = 1 << 20 };

const struct workload workloads[] = {
	{ "pair", "allocate and free 64 B", run_pair, { 1, 64, 64, 1, 1, false } },
	{ "burst",
	  "allocate up to 1,600 blocks of one size, then free them",
	  run_burst,
	  { 1600, 16, 112, 1, 1, false } },
	{ "churn-10k",
	  "replace one of 10,000 blocks of 16 B to 4 KiB",
	  run_churn,
	  { 10000, 16, 4 * K, 128 * K, 1, false } },
	{ "churn-100k",
	  "replace one of 100,000 such blocks",
	  run_churn,
	  { 100000, 16, 4 * K, M, 1, false } },
	{ "churn-1m",
	  "replace one of 1,000,000 such blocks",
	  run_churn,
	  { 1000000, 16, 4 * K, 4 * M, 1, false } },
	{ "handoff",
	  "allocate 64 to 512 B; another thread frees",
	  run_handoff,
	  { 1, 64, 512, 64 * K, 2, false } },
	{ "staging",
	  "replace one of 64 blocks of 64 KiB to 64 MiB",
	  run_staging,
	  { 64, 64 * K, 64 * M, 32 * K, 1, false } },
	{ "staging-new",
	  "the same, with sizes that are not replayed",
	  run_staging,
	  { 64, 64 * K, 64 * M, 4 * M, 1, false } },
	{ "dealt",
	  "2 threads replace blocks to 1,000 B that were dealt in turn",
	  run_dealt,
	  { 5000, 8, 1000, 64 * K, 2, false } },
	{ "relay",
	  "the same, but threads exit and others inherit their blocks",
	  run_relay,
	  { 5000, 8, 1000, 64 * K, 2, false } },
	{ "spread",
	  "2 threads replace blocks to 32 KiB, most of them tiny",
	  run_spread,
	  { 1024, 4, 32 * K, 64 * K, 2, true } },
	{ "crates",
	  "2 threads fill crates with blocks of 64 B; 2 others free them",
	  run_crates,
	  { 4096, 64, 64, 1, 4, false } },
	{ "server",
	  "short-lived threads inherit blocks to 1 KiB",
	  run_server,
	  { 2000, 16, K, 64 * K, 8, false } },
	{ "crowd",
	  "8 threads replace blocks of 32 KiB to 4 MiB",
	  run_crowd,
	  { 16, 32 * K, 4 * M, 8 * K, 8, false } },
	{ "crowd-2",
	  "2 threads replace blocks of 32 KiB to 1 MiB",
	  run_crowd,
	  { 16, 32 * K, M, 8 * K, 2, false } },
	{ "cold", "first allocation of 1 GiB", run_first, { 1, 1024 * M, 1024 * M, 1, 1, false } },
	{ "cold-129m",
	  "first allocation of 129 MiB",
	  run_first,
	  { 1, 129 * M, 129 * M, 1, 1, false } },
	{ "state",
	  "pin_state of a random live address",
	  run_lookups,
	  { 10000, 16, 4 * K, 64 * K, 1, false } },
	{ 0 },
};

const struct workload *find_workload(const char *name)
{
	for (const struct workload *workload = workloads; workload->name; workload++) {
		if (strcmp(workload->name, name) == 0)
			return workload;
	}
	return NULL;
}

void run_workload(const struct workload *workload, struct trial *trial)
{
	if (trial->heap->prepare)
		trial->heap->prepare();
	workload->run(trial, &workload->shape);
}
