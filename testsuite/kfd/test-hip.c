/* test-hip.c - the real HIP copies, waits, captures and resets over the stand-in. */
#include "rocm.h"

#include <unistd.h>

enum { TO_DEVICE = 1, TO_HOST = 2, NOT_READY = 600, SIZE = 3 * MIB + 5 };

/* The runtime's package has no headers. */
int hipGetDeviceCount(int *count);
int hipSetDevice(int device);
int hipDeviceReset(void);
int hipMalloc(char **memory, size_t size);
int hipHostMalloc(char **memory, size_t size, unsigned int flags);
int hipMemcpy(void *target, const void *source, size_t size, int kind);
int hipMemcpyAsync(void *target, const void *source, size_t size, int kind, void *stream);
int hipMemcpy2D(void *target, size_t target_pitch, const void *source, size_t source_pitch,
		size_t width, size_t height, int kind);
int hipStreamCreate(void **stream);
int hipStreamSynchronize(void *stream);
int hipStreamBeginCapture(void *stream, int mode);
int hipStreamEndCapture(void *stream, void **graph);
int hipGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags);
int hipGraphLaunch(void *executable, void *stream);
int hipEventCreate(void **event);
int hipEventRecord(void *event, void *stream);
int hipEventQuery(void *event);

#define HIP(function) ((__typeof__(function) *)rocm_function(HIP_SONAME, #function))
#define MUST(function, ...) ck_assert_int_eq(HIP(function)(__VA_ARGS__), 0)

static char *device;
static char *pinned;
static void *stream;

static void assert_device_has(uint64_t tag)
{
	char *pageable = map_pages(SIZE / page_size() + 1);

	MUST(hipMemcpy, pageable, device, SIZE, TO_HOST);
	ck_assert(has_pattern(pageable, SIZE, tag));
}

static void copy_on_a_stalled_stream(void)
{
	void *event;

	MUST(hipEventCreate, &event);
	fill_pattern(pinned, SIZE, 1);
	kfd->stall(true);
	MUST(hipMemcpyAsync, device, pinned, SIZE, TO_DEVICE, stream);
	MUST(hipEventRecord, event, stream);
	usleep(10000);
	ck_assert_int_eq(HIP(hipEventQuery)(event), NOT_READY);
	fill_pattern(pinned, SIZE, 2);
	kfd->stall(false);
	MUST(hipStreamSynchronize, stream);
	MUST(hipEventQuery, event);
	assert_device_has(2);
}

static void copy_in_a_graph(void)
{
	void *graph;
	void *executable;

	MUST(hipStreamBeginCapture, stream, 0);
	MUST(hipMemcpyAsync, device, pinned, SIZE, TO_DEVICE, stream);
	MUST(hipStreamEndCapture, stream, &graph);
	MUST(hipGraphInstantiateWithFlags, &executable, graph, 0);
	fill_pattern(pinned, SIZE, 3);
	MUST(hipGraphLaunch, executable, stream);
	MUST(hipStreamSynchronize, stream);
	assert_device_has(3);
}

static void copy_rows(void)
{
	char rows[3][16];

	memcpy(pinned, "one.two.six.", sizeof("one.two.six."));
	MUST(hipMemcpy2D, device, sizeof(rows[0]), pinned, 4, 4, 3, TO_DEVICE);
	MUST(hipMemcpy, rows, device, sizeof(rows), TO_HOST);
	ck_assert_mem_eq(rows[1], "two.", 4);
	ck_assert_mem_eq(rows[2], "six.", 4);
}

/* One test, because HIP compiles its kernels in each process. */
START_TEST(hip_works)
{
	int count;

	MUST(hipGetDeviceCount, &count);
	ck_assert_int_eq(count, 2);
	MUST(hipSetDevice, 1);
	MUST(hipMalloc, &device, SIZE);
	MUST(hipHostMalloc, &pinned, SIZE, 0);
	ck_assert(kfd->covers(pinned, SIZE));
	MUST(hipStreamCreate, &stream);
	copy_on_a_stalled_stream();
	copy_in_a_graph();
	copy_rows();

	ck_assert_int_eq(HIP(hipDeviceReset)(), 0);
	char *pageable = map_pages(SIZE / page_size() + 1);

	fill_pattern(pageable, SIZE, 4);
	MUST(hipMalloc, &device, SIZE);
	MUST(hipMemcpy, device, pageable, SIZE, TO_DEVICE);
	assert_device_has(4);
}
END_TEST

void add_tests(Suite *suite)
{
	require_rocm(HIP_SONAME);
	tcase_add_test(add_case(suite, "stand-in"), hip_works);
}
