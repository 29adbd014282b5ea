/* stand-in-hip.c - the real HIP copies, waits, captures and resets over the stand-in. */
#include "hip-api.h"

#include <unistd.h>

enum { SIZE = 3 * MIB + 5 };

static char *device;
static char *pinned;
static void *stream;

static void assert_device_has(uint64_t tag)
{
	char *pageable = map_pages(SIZE / page_size() + 1);

	HIP_MUST(hipMemcpy, pageable, device, SIZE, HIP_TO_HOST);
	ck_assert(has_pattern(pageable, SIZE, tag));
}

static void copy_on_a_stalled_stream(void)
{
	void *event;

	HIP_MUST(hipEventCreate, &event);
	fill_pattern(pinned, SIZE, 1);
	kfd->stall(true);
	HIP_MUST(hipMemcpyAsync, device, pinned, SIZE, HIP_TO_DEVICE, stream);
	HIP_MUST(hipEventRecord, event, stream);
	usleep(10000);
	ck_assert_int_eq(HIP(hipEventQuery)(event), HIP_NOT_READY);
	fill_pattern(pinned, SIZE, 2);
	kfd->stall(false);
	HIP_MUST(hipStreamSynchronize, stream);
	HIP_MUST(hipEventQuery, event);
	assert_device_has(2);
}

static void copy_in_a_graph(void)
{
	void *graph;
	void *executable;

	HIP_MUST(hipStreamBeginCapture, stream, 0);
	HIP_MUST(hipMemcpyAsync, device, pinned, SIZE, HIP_TO_DEVICE, stream);
	HIP_MUST(hipStreamEndCapture, stream, &graph);
	HIP_MUST(hipGraphInstantiateWithFlags, &executable, graph, 0);
	fill_pattern(pinned, SIZE, 3);
	HIP_MUST(hipGraphLaunch, executable, stream);
	HIP_MUST(hipStreamSynchronize, stream);
	assert_device_has(3);
}

static void copy_rows(void)
{
	char rows[3][16];

	memcpy(pinned, "one.two.six.", sizeof("one.two.six."));
	HIP_MUST(hipMemcpy2D, device, sizeof(rows[0]), pinned, 4, 4, 3, HIP_TO_DEVICE);
	HIP_MUST(hipMemcpy, rows, device, sizeof(rows), HIP_TO_HOST);
	ck_assert_mem_eq(rows[1], "two.", 4);
	ck_assert_mem_eq(rows[2], "six.", 4);
}

/* One test, because HIP compiles its kernels in each process. */
START_TEST(hip_works)
{
	int count;

	HIP_MUST(hipGetDeviceCount, &count);
	ck_assert_int_eq(count, 2);
	HIP_MUST(hipSetDevice, 1);
	HIP_MUST(hipMalloc, &device, SIZE);
	HIP_MUST(hipHostMalloc, &pinned, SIZE, 0);
	ck_assert(kfd->covers(pinned, SIZE));
	HIP_MUST(hipStreamCreate, &stream);
	copy_on_a_stalled_stream();
	copy_in_a_graph();
	copy_rows();

	ck_assert_int_eq(HIP(hipDeviceReset)(), 0);
	char *pageable = map_pages(SIZE / page_size() + 1);

	fill_pattern(pageable, SIZE, 4);
	HIP_MUST(hipMalloc, &device, SIZE);
	HIP_MUST(hipMemcpy, device, pageable, SIZE, HIP_TO_DEVICE);
	assert_device_has(4);
}
END_TEST

void add_tests(Suite *suite)
{
	require_rocm(HIP_SONAME);
	tcase_add_test(add_case(suite, "stand-in"), hip_works);
}
