/* observe-contexts.c - what becomes of pinned memory in other contexts, at a reset and at exit. */
#include "tool/selftest/observe.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SIZE (4 * PIN_MIB)
#define SEED 1

static void answer_with_fate(const char *memory, bool is_readable, bool is_intact)
{
	bool is_pinned = is_intact && ask_cuda(memory, SIZE) == PINNED;

	if (!is_readable)
		answer("unmapped", "the pages are gone");
	else if (!is_intact)
		answer("changed", "the pages are there, but not the data");
	else if (is_pinned)
		answer("kept", "the data is there, and still pinned");
	else
		answer("unpinned", "the data is there, but the driver no longer knows it");
}

static void reset_under(char *memory, CUcontext survivor)
{
	fill(memory, SIZE, SEED);
	GPU_CALL(cuDevicePrimaryCtxReset_v2, gpu.device);

	/* Before a new context maps something at that address. */
	bool is_readable = is_mapped(memory) && is_mapped(memory + SIZE - 1);
	bool is_intact = is_readable && first_difference(memory, SIZE, SEED) == SIZE;

	if (!survivor)
		reopen_cuda();
	answer_with_fate(memory, is_readable, is_intact);
}

static void reset_allocation(void)
{
	open_cuda();
	reset_under(host_alloc(SIZE), NULL);
}

static void reset_registration(void)
{
	open_cuda();
	reset_under(map_and_register(SIZE), NULL);
}

static void second_context(void)
{
	CUcontext context;
	int mode = CU_COMPUTEMODE_DEFAULT;

	open_cuda();
	GPU_CALL(cuDeviceGetAttribute, &mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, gpu.device);

	CUresult result = GPU_TRY(cuCtxCreate_v2, &context, 0, gpu.device);

	answer(result == CUDA_SUCCESS ? "accepted" : "refused",
	       "cuCtxCreate_v2 gave %s (%d) in compute mode %d", gpu_error_name(result), result,
	       mode);
	if (result == CUDA_SUCCESS)
		GPU_CALL(cuCtxDestroy_v2, context);
}

static void reset_beside_private_context(void)
{
	CUcontext context;

	open_cuda();
	GPU_CALL(cuCtxCreate_v2, &context, 0, gpu.device);
	reset_under(host_alloc(SIZE), context);
}

static void allocate_in_green_context(void)
{
	void *memory;

	open_cuda();
	GPU_CALL(cuCtxSetCurrent, new_green_context());
	answer_with_result("cuMemHostAlloc",
			   GPU_TRY(cuMemHostAlloc, &memory, SIZE, PORTABLE_AND_MAPPED));
}

static ssize_t look_at_exit(void *memory, const char *text, size_t size)
{
	bool is_readable = is_mapped(memory);
	int count;
	CUresult result = gpu.cuDeviceGetCount(&count);

	(void)text;
	(void)size;
	answer(is_readable ? "mapped" : "unmapped", "after every destructor, when calls give %d",
	       result);
	_exit(0);
}

/* exit() flushes the streams last of all, after the driver's handlers and destructors. */
static void allocation_at_exit(void)
{
	open_cuda();

	FILE *stream = fopencookie(host_alloc(SIZE), "w",
				   (cookie_io_functions_t){ .write = look_at_exit });

	if (!stream || fputc(0, stream) == EOF)
		give_up("cannot open a stream");
	exit(0);
}

const struct probe context_observations[] = {
	{ "second-context", second_context, OBSERVES, NULL },
	{ "reset-allocation", reset_allocation, OBSERVES, NULL },
	{ "reset-registration", reset_registration, OBSERVES, NULL },
	{ "reset-private-context", reset_beside_private_context, OBSERVES | COMES_LAST, NULL },
	{ "alloc-in-green-context", allocate_in_green_context, OBSERVES | COMES_LAST, NULL },
	{ "alloc-at-exit", allocation_at_exit, OBSERVES | COMES_LAST, NULL },
	{ 0 },
};
