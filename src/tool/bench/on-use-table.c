/* on-use-table.c - `pinalloc bench`: an unmodified program's loops, with and without --on-use. */
#include "api/frontend.h"
#include "tool/bench/bench.h"
#include "tool/bench/display.h"
#include "tool/bench/gpu.h"
#include "tool/command.h"
#include "tool/isolate.h"
#include "tool/progress.h"
#include "tool/run/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LIBRARY "libpinalloc-on-use.so"
#define ROW "%-34s%14s%14s%8s\n"
#define LARGEST (64 * PIN_MIB)

struct job {
	char *block;
	CUdeviceptr device;
	size_t size;
};

static void upload(void *context, size_t count)
{
	const struct job *job = context;

	while (count-- > 0) {
		GPU_CALL(cuMemcpyHtoDAsync_v2, job->device, job->block, job->size, gpu.stream);
		GPU_CALL(cuStreamSynchronize, gpu.stream);
	}
}

static void upload_ahead(void *context, size_t count)
{
	const struct job *job = context;

	while (count-- > 0)
		GPU_CALL(cuMemcpyHtoDAsync_v2, job->device, job->block, job->size, gpu.stream);
	GPU_CALL(cuStreamSynchronize, gpu.stream);
}

static void download(void *context, size_t count)
{
	const struct job *job = context;

	while (count-- > 0)
		GPU_CALL(cuMemcpyDtoH_v2, job->block, job->device, job->size);
}

static void allocate(void *context, size_t count)
{
	for (void *memory; count > 0; count--) {
		GPU_CALL(cuMemHostAlloc, &memory, ((const struct job *)context)->size, 0);
		GPU_CALL(cuMemFreeHost, memory);
	}
}

static void copy_nothing(void *context, size_t count)
{
	char on_stack = 0;

	while (count-- > 0)
		gpu.cuMemcpyHtoDAsync_v2(((const struct job *)context)->device, &on_stack, 0,
					 gpu.stream);
}

static const struct row {
	const char *name;
	batch_fn *batch;
	size_t size;
} rows[] = {
	{ "to device", upload, 4 * PIN_KIB },
	{ "to device", upload, 64 * PIN_KIB },
	{ "to device", upload, PIN_MIB },
	{ "to device", upload, LARGEST },
	{ "to device, queued", upload_ahead, PIN_MIB },
	{ "to device, queued", upload_ahead, LARGEST },
	{ "from device", download, 4 * PIN_KIB },
	{ "from device", download, PIN_MIB },
	{ "from device", download, LARGEST },
	{ "cuMemHostAlloc + free", allocate, 4 * PIN_KIB },
	{ "cuMemHostAlloc + free", allocate, 4 * PIN_MIB },
	{ "a copy that is not ours", copy_nothing, 0 },
};

/* The block has been copied whole before, as one that a program keeps using has. */
void run_unmodified_loops(const struct bench_options *options)
{
	size_t largest = pin_min(options->size, LARGEST);
	struct job job = { .block = malloc(largest), .size = largest };

	if (!job.block)
		give_up("malloc failed");
	memset(job.block, 1, largest);
	gpu_find(options->device);
	gpu_activate();
	GPU_CALL(cuMemAlloc_v2, &job.device, largest);
	upload(&job, 2);
	for (const struct row *row = rows; row < rows + PIN_COUNT_OF(rows); row++) {
		job.size = pin_min(row->size, largest);
		row->batch(&job, 2);
		double start = seconds_now();
		uint64_t count = repeat_until(start + options->seconds, row->batch, &job);

		printf("%a\n", (seconds_now() - start) / (double)count);
	}
	free(job.block);
}

struct run {
	const struct bench_options *options;
	bool is_with;
	int output;
};

static void become_program(void *data)
{
	const struct run *run = data;

	dup2(run->output, STDOUT_FILENO);
	if (run->is_with)
		preload_library(LIBRARY);
	execl("/proc/self/exe", "pinalloc", "bench", "--time",
	      format_text("%f", run->options->seconds), "--size",
	      format_text("%zu", run->options->size), "--device",
	      format_text("%d", run->options->device), "--unmodified", (char *)NULL);
	give_up("cannot start the program: %s", strerror(errno));
}

/* Returns NULL, or why it failed. */
static const char *measure(struct run run, double figures[][MAX_ROUNDS], int round)
{
	FILE *output = fdopen(run.output = memfd_create("figures", 0), "r");
	const char *failure =
		output ? run_isolated(become_program, &run, sizeof(run)) : strerror(errno);
	char line[64];

	if (output)
		rewind(output);
	for (size_t row = 0; row < PIN_COUNT_OF(rows) && !failure; row++) {
		if (fgets(line, sizeof(line), output))
			figures[row][round] = strtod(line, NULL);
		else
			failure = "the program has printed too little";
	}
	if (output)
		fclose(output);
	return failure;
}

bool bench_on_use(const struct bench_options *options)
{
	static double figures[2][PIN_COUNT_OF(rows)][MAX_ROUNDS];
	const char *failure = PIN_SANITIZER_OWNS_MALLOC ? "a sanitizer owns malloc" : NULL;

	for (int turn = 0; turn < 2 * options->rounds && !failure; turn++) {
		show_progress("on-use: round %d of %d", turn / 2 + 1, options->rounds);
		failure =
			measure((struct run){ options, turn % 2, -1 }, figures[turn % 2], turn / 2);
		clear_progress();
	}
	if (failure) {
		printf("%-11s skipped: %s\n", "on-use", failure);
		return false;
	}
	printf(ROW, "unmodified program", "without", "with --on-use", "ratio");
	for (size_t row = 0; row < PIN_COUNT_OF(rows); row++) {
		double without = median(figures[0][row], (size_t)options->rounds);
		double with = median(figures[1][row], (size_t)options->rounds);
		char name[64];
		char ratio[16];

		snprintf(name, sizeof(name), rows[row].size ? "%s, %s" : "%s%.0s", rows[row].name,
			 PIN_SIZE(pin_min(rows[row].size, options->size)));
		snprintf(ratio, sizeof(ratio), "%.2f", with / without);
		printf(ROW, name, duration_figure(without).text, duration_figure(with).text, ratio);
	}
	return true;
}
