/* ranges.c - the table of buffers and SVM ranges, which is also the GPUs' page table. */
#include "driver.h"

enum { MOST_RANGES = 1 << 16 };

static struct range ranges[MOST_RANGES];
static struct range *end = ranges; /* of those in use */
static uint64_t last_serial;
static uint64_t baseline;
static size_t byte_limit = SIZE_MAX;

/* The second half of a split range comes with its serial number. */
struct range *add_range(struct range range)
{
	struct range *slot = ranges;

	while (slot < end && slot->kind != UNUSED)
		slot++;
	if (slot == ranges + MOST_RANGES)
		violation("more than %d ranges", MOST_RANGES);
	if (slot == end)
		end++;
	*slot = range;
	if (!slot->serial)
		slot->serial = ++last_serial;
	return slot;
}

void remove_range(struct range *range)
{
	range->kind = UNUSED;
	while (end > ranges && end[-1].kind == UNUSED)
		end--;
}

struct range *next_range(struct range *previous)
{
	for (struct range *range = previous ? previous + 1 : ranges; range < end; range++)
		if (range->kind != UNUSED)
			return range;
	return NULL;
}

struct range *find_range(enum range_kind kind, uint64_t host, uint64_t size)
{
	for (struct range *range = ranges; range < end; range++)
		if (range->kind == kind && overlaps(range->host, range->size, host, size))
			return range;
	return NULL;
}

uint64_t handle_of(const struct range *range)
{
	return range->serial * MOST_RANGES + (uint64_t)(range - ranges);
}

struct range *range_with_handle(uint64_t handle)
{
	struct range *range = &ranges[handle % MOST_RANGES];

	return range->kind != UNUSED && handle_of(range) == handle ? range : NULL;
}

void *translate(int gpu, uint64_t address, uint64_t size)
{
	uint32_t bit = 1U << gpu;

	for (struct range *range = ranges; range < end; range++)
		if (range->kind != UNUSED && (range->gpus & bit) &&
		    contains(range->gpu_address, range->size, address, size))
			return as_pointer(range->host + (address - range->gpu_address));
	return svm_covers(address, size, bit) ? as_pointer(address) : NULL;
}

void set_baseline(void)
{
	baseline = last_serial;
}

size_t count_host_ranges(size_t *bytes)
{
	size_t count = 0;

	*bytes = 0;
	for (struct range *range = ranges; range < end; range++) {
		if ((range->kind == USERPTR || range->kind == SVM) && range->serial > baseline) {
			count++;
			*bytes += range->size;
		}
	}
	return count;
}

void set_byte_limit(size_t most)
{
	byte_limit = most;
}

bool has_room_for(uint64_t size)
{
	size_t bytes;

	count_host_ranges(&bytes);
	return bytes + size <= byte_limit;
}
