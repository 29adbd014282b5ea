/* gpu-table.c - `pinalloc bench`: what each kind of host memory costs, and how fast it copies. */
#include "api/frontend.h"
#include "tool/bench/bench.h"
#include "tool/bench/display.h"
#include "tool/bench/gpu.h"
#include "tool/bench/host-memory.h"
#include "tool/isolate.h"
#include "tool/progress.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LATENCY_BYTES PIN_MIB
#define ROW "%-18s%14s%14s%14s%14s\n"

enum column { LATENCY, PER_GIB, TO_DEVICE, FROM_DEVICE, COLUMNS };

struct job {
	const struct bench_options *options;
	const struct host_memory *memory;
	unsigned char *host;
	CUdeviceptr device;
	double figures[COLUMNS];
};

static void allocate_and_free(void *context, size_t count)
{
	const struct host_memory *memory = ((struct job *)context)->memory;

	while (count-- > 0) {
		char *block = memory->allocate(LATENCY_BYTES);

		*block = 1;
		memory->release(block, LATENCY_BYTES);
	}
}

static void copy_to_device(void *context, size_t count)
{
	const struct job *job = context;

	while (count-- > 0)
		GPU_CALL(cuMemcpyHtoDAsync_v2, job->device, job->host, job->options->size,
			 gpu.stream);
	GPU_CALL(cuStreamSynchronize, gpu.stream);
}

static void copy_from_device(void *context, size_t count)
{
	const struct job *job = context;

	while (count-- > 0)
		GPU_CALL(cuMemcpyDtoHAsync_v2, job->host, job->device, job->options->size,
			 gpu.stream);
	GPU_CALL(cuStreamSynchronize, gpu.stream);
}

/* The first is left out of the timing. */
static double seconds_each(batch_fn *batch, struct job *job)
{
	batch(job, 1);

	double start = seconds_now();
	uint64_t count = repeat_until(start + job->options->seconds, batch, job);

	return (seconds_now() - start) / (double)count;
}

/* Every page is written, since some kinds have none until then. */
static double seconds_to_get_buffer(struct job *job)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	double start = seconds_now();

	job->host = job->memory->allocate(job->options->size);
	for (size_t i = 0; i < job->options->size; i += page)
		job->host[i] = 1;
	return seconds_now() - start;
}

static unsigned char pattern_at(size_t offset)
{
	return (unsigned char)(1 + offset % 251);
}

static void measure_copies(struct job *job)
{
	size_t size = job->options->size;

	for (size_t i = 0; i < size; i++)
		job->host[i] = pattern_at(i);
	job->figures[TO_DEVICE] = (double)size / seconds_each(copy_to_device, job);
	memset(job->host, 0, size);
	job->figures[FROM_DEVICE] = (double)size / seconds_each(copy_from_device, job);
	for (size_t i = 0; i < size; i++) {
		if (job->host[i] != pattern_at(i))
			give_up("byte %zu came back from the device changed", i);
	}
}

static void measure(void *data)
{
	struct job *job = data;

	gpu_find(job->options->device);
	gpu_activate();
	GPU_CALL(cuMemAlloc_v2, &job->device, job->options->size);
	if (job->memory->prepare)
		job->memory->prepare();
	/* The buffer comes first, so that no pool has memory to spare for it. */
	job->figures[PER_GIB] = seconds_to_get_buffer(job) * PIN_GIB / (double)job->options->size;
	job->figures[LATENCY] = seconds_each(allocate_and_free, job);
	measure_copies(job);
}

static bool print_row(const struct host_memory *memory, const struct bench_options *options)
{
	double figures[COLUMNS][MAX_ROUNDS];
	struct figure cells[COLUMNS];

	for (int round = 0; round < options->rounds; round++) {
		struct job job = { .options = options, .memory = memory };

		show_progress("%s: round %d of %d", memory->name, round + 1, options->rounds);
		const char *failure = run_isolated(measure, &job, sizeof(job));

		clear_progress();
		if (failure) {
			printf("%-18s skipped: %s\n", memory->name, failure);
			return false;
		}
		for (int column = 0; column < COLUMNS; column++)
			figures[column][round] = job.figures[column];
	}
	for (int column = 0; column < COLUMNS; column++) {
		double value = median(figures[column], (size_t)options->rounds);

		cells[column] =
			column >= TO_DEVICE ? bandwidth_figure(value) : duration_figure(value);
	}
	printf(ROW, memory->name, cells[LATENCY].text, cells[PER_GIB].text, cells[TO_DEVICE].text,
	       cells[FROM_DEVICE].text);
	return true;
}

struct probe {
	int ordinal;
	char name[100];
};

static void name_device(void *data)
{
	struct probe *probe = data;

	gpu_find(probe->ordinal);
	GPU_CALL(cuDeviceGetName, probe->name, sizeof(probe->name) - 1, gpu.device);
}

bool bench_gpu(const struct bench_options *options)
{
	struct probe probe = { .ordinal = options->device };
	const char *failure = run_isolated(name_device, &probe, sizeof(probe));
	bool measured = false;

	if (failure) {
		printf("%-11s skipped: %s\n", "gpu", failure);
		return false;
	}
	printf("CUDA device %d (%s), with a buffer of %s\n", probe.ordinal, probe.name,
	       PIN_SIZE(options->size));
	printf(ROW, "host memory", "alloc + free", "per new GiB", "to device", "from device");
	for (size_t i = 0; i < HOST_MEMORY_KINDS; i++)
		measured |= print_row(&host_memories[i], options);
	return measured;
}
