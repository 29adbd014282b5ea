/* device.c - a one-device plugin to attach, which keeps a table of what it has been given.
 *
 * Like a real driver, it faults pages in from the calling thread and under that thread's memory
 * policy, and what it allocates is neither zeroed nor aligned beyond a page. */
#include "device.h"

#include "support/helpers.h"

#include <sys/mman.h>

enum { MAX_RANGES = 1024, STALE_BYTE = 0x5a };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pin_range ranges[MAX_RANGES]; /* under lock */
static int range_count;                     /* under lock */
static int device_node;

static int describe(void *user_data, int ordinal, struct pin_plugin_device *device)
{
	(void)user_data;
	(void)ordinal;
	device->node = device_node;
	return 0;
}

static int add_range(void *user_data, struct pin_range *range)
{
	(void)user_data;
	pthread_mutex_lock(&lock);
	ck_require(range_count < MAX_RANGES, "the test device has too many ranges");
	ranges[range_count++] = *range;
	pthread_mutex_unlock(&lock);
	return 0;
}

static int remove_range(void *user_data, struct pin_range *range)
{
	int i = 0;

	(void)user_data;
	pthread_mutex_lock(&lock);
	while (i < range_count && ranges[i].base != range->base)
		i++;
	ck_require(i < range_count, "the test device does not know %p", range->base);
	ranges[i] = ranges[--range_count];
	pthread_mutex_unlock(&lock);
	return 0;
}

static int allocate(void *user_data, struct pin_range *range)
{
	range->base = memset(map_shared(range->length), STALE_BYTE, range->length);
	return add_range(user_data, range);
}

static int release(void *user_data, struct pin_range *range)
{
	remove_range(user_data, range);
	return munmap(range->base, range->length) ? errno : 0;
}

__attribute__((no_sanitize_address)) static int register_range(void *user_data,
							       struct pin_range *range)
{
	volatile char *bytes = range->base;
	size_t step = page_size();

	for (size_t at = 0; at < range->length && !(range->flags & PIN_RANGE_READ_ONLY); at += step)
		bytes[at] = bytes[at];
	return add_range(user_data, range);
}

int attach_test_device(int node)
{
	const struct pin_plugin descriptor = {
		.abi = PIN_PLUGIN_ABI,
		.size = sizeof(descriptor),
		.name = TEST_DEVICE_NAME,
		.describe_device = describe,
		.allocate = allocate,
		.release = release,
		.register_range = register_range,
		.unregister_range = remove_range,
	};

	device_node = node;
	assert_ok(pin_attach_plugin(&descriptor, NULL));
	int device = pin_find_device(TEST_DEVICE_NAME, 0);

	ck_assert_int_ge(device, 0);
	return device;
}

bool test_device_knows(const void *address, size_t size)
{
	bool known = false;

	pthread_mutex_lock(&lock);
	for (int i = 0; i < range_count && !known; i++)
		known = (uintptr_t)ranges[i].base <= (uintptr_t)address &&
			(uintptr_t)address + size <= (uintptr_t)ranges[i].base + ranges[i].length;
	pthread_mutex_unlock(&lock);
	return known;
}

int test_device_range_count(void)
{
	pthread_mutex_lock(&lock);
	int count = range_count;

	pthread_mutex_unlock(&lock);
	return count;
}
