/* fake.c - the fake driver catches the mistakes that the other suites count on it to catch. */
#include "program.h"

#include <sys/mman.h>

static char *pages; /* two; the first is registered */
static CUdeviceptr device_buffer;
static CUstream stream;

static void set_up(void)
{
	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	pages = map_pages(2);
	device_buffer = new_device_buffer(2 * page_size());
	stream = new_stream();
	CU(cuMemHostRegister_v2(pages, page_size(), 0));
}

static void unmap_registered_memory(void)
{
	munmap(pages, page_size());
	fake->audit();
}

static void unpin_under_a_copy(void)
{
	CU(cuMemcpyHtoDAsync_v2(device_buffer, pages, 1, stream));
	CU(cuMemHostUnregister(pages));
}

static void synchronize(void *unused)
{
	(void)unused;
	cuda_api.cuCtxSynchronize();
}

static void call_from_a_callback(void)
{
	CU(cuLaunchHostFunc(stream, synchronize, NULL));
	CU(cuStreamSynchronize(stream));
}

static void use_an_event_after_a_reset(void)
{
	CUevent event;

	CU(cuEventCreate(&event, 0));
	CU(cuDevicePrimaryCtxReset_v2(0));
	use_primary(0);
	CU(cuEventQuery(event));
}

static void push_a_destroyed_context(void)
{
	CUcontext context = use_own_context(0);

	CU(cuCtxDestroy_v2(context));
	CU(cuCtxPushCurrent_v2(context));
}

static void call_a_legacy_function(void)
{
	((void (*)(void))dlsym(dlopen(TEST_BUILD_DIR FAKE_CUDA_FILE, RTLD_NOW),
			       "cuCtxPopCurrent"))();
}

static struct mistake {
	void (*make)(void);
	const char *message;
} mistakes[] = {
	{ unmap_registered_memory, "unmapped while still registered" },
	{ unpin_under_a_copy, "while a copy was pending" },
	{ call_from_a_callback, "a stream callback called the driver" },
	{ use_an_event_after_a_reset, "is not an event" },
	{ push_a_destroyed_context, "is not a context" },
	{ call_a_legacy_function, "wrong version" },
};

static void make_mistake(void *mistake)
{
	set_up();
	((struct mistake *)mistake)->make();
}

START_TEST(a_mistake_aborts)
{
	assert_aborts(make_mistake, &mistakes[_i], mistakes[_i].message);
}
END_TEST

START_TEST(a_call_in_a_child_aborts)
{
	set_up();
	assert_aborts(synchronize, NULL, "in a forked child");
}
END_TEST

START_TEST(a_copy_may_not_cross_a_boundary)
{
	size_t size = 2 * page_size();

	set_up();
	ck_assert_int_eq(TRY_CU(cuMemcpyHtoD_v2(device_buffer, pages, size)),
			 CUDA_ERROR_INVALID_VALUE);
	CU(cuMemHostRegister_v2(pages + page_size(), page_size(), 0));
	ck_assert_int_eq(TRY_CU(cuMemcpyHtoD_v2(device_buffer, pages, size)),
			 CUDA_ERROR_INVALID_VALUE);
	ck_assert(!fake->covers(pages, size));
}
END_TEST

START_TEST(only_a_pinned_source_is_read_late)
{
	char copied[3] = "";

	set_up();
	char *pageable = pages + page_size();

	*pages = *pageable = 'a';
	CU(cuMemcpyHtoDAsync_v2(device_buffer, pages, 1, stream));
	CU(cuMemcpyHtoDAsync_v2(device_buffer + 1, pageable, 1, stream));
	*pages = *pageable = 'b';
	ck_assert_int_eq(TRY_CU(cuStreamQuery(stream)), CUDA_ERROR_NOT_READY);
	CU(cuMemcpyDtoHAsync_v2(copied, device_buffer, 2, stream));
	ck_assert_str_eq(copied, "ba");
}
END_TEST

START_TEST(an_unsafe_call_spoils_a_capture)
{
	CUgraph graph;

	set_up();
	CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	ck_assert_int_eq(TRY_CU(cuMemHostUnregister(pages)), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	ck_assert_int_eq(TRY_CU(cuStreamEndCapture(stream, &graph)),
			 CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "fake");

	tcase_add_loop_test(tcase, a_mistake_aborts, 0, COUNT_OF(mistakes));
	tcase_add_test(tcase, a_call_in_a_child_aborts);
	tcase_add_test(tcase, a_copy_may_not_cross_a_boundary);
	tcase_add_test(tcase, only_a_pinned_source_is_read_late);
	tcase_add_test(tcase, an_unsafe_call_spoils_a_capture);
}
