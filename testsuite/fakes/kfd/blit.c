/* blit.c - do the work of the three kernels with which ROCr copies and fills.
 *
 * They have no names, and are known by their arguments: addresses that mark off the phases of one
 * range, followed by the number of work-items. */
#include "driver.h"

/* Offsets in a dispatch packet. */
enum { GROUP_SIZE = 4, GRID_SIZE = 12, ARGUMENTS = 40 };
enum { BLIT_GROUP = 64, ALIGNED_PAIRS = 5, MISALIGNED_PAIRS = 3, FILL_ADDRESSES = 3 };

struct dispatch {
	int gpu;
	uint64_t arguments;
	uint64_t work_items;
};

static uint64_t argument(const struct dispatch *dispatch, uint64_t index)
{
	return gpu_load(dispatch->gpu, dispatch->arguments + 8 * index, 8);
}

static bool has_work_items_at(const struct dispatch *dispatch, uint64_t offset)
{
	return translate(dispatch->gpu, dispatch->arguments, offset + 4) &&
	       gpu_load(dispatch->gpu, dispatch->arguments + offset, 4) == dispatch->work_items;
}

/* Each pair is a source and a target. */
static bool try_copy(const struct dispatch *dispatch, uint64_t pairs)
{
	if (!has_work_items_at(dispatch, 16 * pairs))
		return false;
	uint64_t source = argument(dispatch, 0);
	uint64_t target = argument(dispatch, 1);

	for (uint64_t pair = 1; pair < pairs; pair++)
		if (argument(dispatch, 2 * pair) < argument(dispatch, 2 * pair - 2) ||
		    argument(dispatch, 2 * pair + 1) - argument(dispatch, 2 * pair) !=
			    target - source)
			return false;
	gpu_copy(dispatch->gpu, target, source, argument(dispatch, 2 * pairs - 2) - source);
	return true;
}

static bool try_fill(const struct dispatch *dispatch)
{
	uint64_t value_offset = UINT64_C(8) * FILL_ADDRESSES;

	if (!has_work_items_at(dispatch, value_offset + 4) ||
	    argument(dispatch, 1) < argument(dispatch, 0) ||
	    argument(dispatch, 2) < argument(dispatch, 1))
		return false;
	uint64_t value = gpu_load(dispatch->gpu, dispatch->arguments + value_offset, 4);

	for (uint64_t at = argument(dispatch, 0), end = argument(dispatch, 2); at < end; at += 4)
		gpu_store(dispatch->gpu, at, 4, value);
	return true;
}

bool run_blit_kernel(int gpu, uint64_t packet)
{
	struct dispatch dispatch = { gpu, gpu_load(gpu, packet + ARGUMENTS, 8),
				     gpu_load(gpu, packet + GRID_SIZE, 4) };

	return gpu_load(gpu, packet + GROUP_SIZE, 2) == BLIT_GROUP && dispatch.arguments &&
	       (try_copy(&dispatch, ALIGNED_PAIRS) || try_copy(&dispatch, MISALIGNED_PAIRS) ||
		try_fill(&dispatch));
}
