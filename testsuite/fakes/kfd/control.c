/* control.c - the table through which a test looks at the driver's state. */
#include "driver.h"

#define LOCKED(expression)                                    \
	({                                                    \
		lock_driver();                                \
		__typeof__(expression) result = (expression); \
		unlock_driver();                              \
		result;                                       \
	})

static size_t count_userptrs_with(uint64_t address, uint64_t size)
{
	size_t count = 0;

	for (struct range *range = NULL; (range = next_range(range));)
		count +=
			range->kind == USERPTR && contains(range->host, range->size, address, size);
	return count;
}

static bool covers(const void *address, size_t size)
{
	return LOCKED(count_userptrs_with((uintptr_t)address, size) ||
		      svm_covers((uintptr_t)address, size, 0));
}

static bool touches(const void *address, size_t size)
{
	return LOCKED(find_range(USERPTR, (uintptr_t)address, size) ||
		      find_range(SVM, (uintptr_t)address, size));
}

static size_t userptrs_at(const void *address)
{
	return LOCKED(count_userptrs_with((uintptr_t)address, 1));
}

static bool describe(const void *address, struct kfd_range *description)
{
	struct range newest = { .kind = UNUSED };

	lock_driver();
	for (struct range *range = NULL; (range = next_range(range));)
		if (range->kind != DRIVER_OWNED && range->serial > newest.serial &&
		    contains(range->host, range->size, (uintptr_t)address, 1))
			newest = *range;
	unlock_driver();
	*description = (struct kfd_range){ .base = as_pointer(newest.host),
					   .size = newest.size,
					   .gpu_base = newest.gpu_address,
					   .gpus = newest.gpus,
					   .is_svm = newest.kind == SVM,
					   .is_coherent = newest.is_coherent,
					   .is_uncached = newest.is_uncached };
	return newest.kind != UNUSED;
}

static void take_baseline(void)
{
	lock_driver();
	set_baseline();
	unlock_driver();
}

static size_t range_count(void)
{
	size_t bytes;

	return LOCKED(count_host_ranges(&bytes));
}

static size_t range_bytes(void)
{
	size_t bytes;

	(void)LOCKED(count_host_ranges(&bytes));
	return bytes;
}

static void limit_bytes(size_t most)
{
	lock_driver();
	set_byte_limit(most);
	unlock_driver();
}

static void *resolve(int gpu, const void *gpu_address, size_t size)
{
	if (gpu < 0 || gpu >= MOST_GPUS)
		return NULL;
	return LOCKED(translate(gpu, (uintptr_t)gpu_address, size));
}

static uint64_t read_copied_bytes(void)
{
	return LOCKED(copied_bytes());
}

static void watch_copies(kfd_copy_watcher *watcher)
{
	lock_driver();
	copy_watcher = watcher;
	unlock_driver();
}

static uint64_t read_skipped_kernels(void)
{
	return LOCKED(skipped_kernels());
}

const struct kfd_control kfd_control = {
	.covers = covers,
	.touches = touches,
	.describe = describe,
	.userptrs_at = userptrs_at,
	.set_baseline = take_baseline,
	.range_count = range_count,
	.range_bytes = range_bytes,
	.limit_bytes = limit_bytes,
	.resolve = resolve,
	.fail_nth = fail_nth,
	.fail_from = fail_from,
	.stop_failing = stop_failing,
	.failures = failure_count,
	.calls = call_count,
	.block = block_call,
	.wait_until_blocked = wait_until_blocked,
	.unblock = unblock_call,
	.stall = stall_queues,
	.has_work = queues_have_work,
	.copied_bytes = read_copied_bytes,
	.skipped_kernels = read_skipped_kernels,
	.watch_copies = watch_copies,
};
