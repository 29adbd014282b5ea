/* observe-start.c - what starting the CUDA driver costs, and what it says of the device's node. */
#include "tool/selftest/observe.h"

#include <ctype.h>
#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

static size_t heap_bytes(void)
{
#ifndef __GLIBC__ /* NVIDIA's driver needs it */
	skip("this C library cannot tell the size of its heap");
#else
#if __GLIBC_PREREQ(2, 33)
	struct mallinfo2 heap = mallinfo2();
#else
	struct mallinfo heap = mallinfo();
#endif

	return (size_t)heap.uordblks + (size_t)heap.hblkhd;
#endif
}

static int count_threads(void)
{
	DIR *folder = opendir("/proc/self/task");
	int count = 0;

	if (!folder)
		give_up("cannot list /proc/self/task");
	for (const struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

struct cost {
	int threads;
	size_t heap;
	double seconds;
};

/* A process can start the driver only once, but several observations ask about that. */
static struct cost cost_of_init(void)
{
	static struct cost cost;
	static bool is_known;

	if (is_known)
		return cost;
	gpu_load();

	int threads = count_threads();
	size_t heap = heap_bytes();
	double start = seconds_now();

	GPU_CALL(cuInit, 0);
	cost.seconds = seconds_now() - start;
	cost.heap = pin_excess(heap_bytes(), heap);
	cost.threads = count_threads() - threads;
	is_known = true;
	return cost;
}

static void answer_with_time(double seconds, const char *what)
{
	char time[32];

	snprintf(time, sizeof(time), "%.3f s", seconds);
	answer(time, "%s", what);
}

static void init_without_device(void)
{
	char number[16];

	setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
	gpu_load();

	CUresult result = GPU_TRY(cuInit, 0);

	snprintf(number, sizeof(number), "%d", result);
	answer(number, "cuInit gave %s with CUDA_VISIBLE_DEVICES=-1", gpu_error_name(result));
}

static void init_time(void)
{
	answer_with_time(cost_of_init().seconds, "for cuInit");
}

static void init_threads(void)
{
	int threads = cost_of_init().threads;

	answer(yes_or_no(threads > 0), "cuInit left %d more threads", threads);
}

static void init_malloc(void)
{
	size_t heap = cost_of_init().heap;

	answer(yes_or_no(heap > 0), "cuInit left %s more in use in glibc's heap", PIN_SIZE(heap));
}

static void context_time(void)
{
	cost_of_init();

	double start = seconds_now();

	open_cuda();
	answer_with_time(seconds_now() - start, "for a primary context, a stream and a buffer");
}

static void node_attribute(void)
{
	int node = -1;

	open_cuda();

	CUresult result =
		GPU_TRY(cuDeviceGetAttribute, &node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, gpu.device);

	if (result == CUDA_SUCCESS)
		answer("accepted", "attribute 134 gives node %d", node);
	else
		answer_with_result("attribute 134", result);
}

static void node_in_sysfs(void)
{
	char address[32] = "";
	char path[96];
	char node[16] = "";

	open_cuda();
	GPU_CALL(cuDeviceGetPCIBusId, address, sizeof(address) - 1, gpu.device);
	for (char *c = address; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/numa_node", address);

	FILE *file = fopen(path, "re");

	if (file && fscanf(file, "%15s", node) == 1)
		answer("present", "%s holds %s", path, node);
	else
		answer("absent", "%s cannot be read", path);
	if (file)
		fclose(file);
}

const struct probe start_observations[] = {
	{ "init-without-device", init_without_device, OBSERVES | COMES_FIRST | COMES_LAST, NULL },
	{ "init-time", init_time, OBSERVES | COMES_FIRST, NULL },
	{ "init-threads", init_threads, OBSERVES, NULL },
	{ "init-malloc", init_malloc, OBSERVES, NULL },
	{ "context-time", context_time, OBSERVES, NULL },
	{ "node-attribute", node_attribute, OBSERVES, NULL },
	{ "node-in-sysfs", node_in_sysfs, OBSERVES, NULL },
	{ 0 },
};
