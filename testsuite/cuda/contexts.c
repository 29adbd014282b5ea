/* contexts.c - which devices and contexts the CUDA plugin uses, and that it
 * leaves the caller's state as found. */
#include "program.h"

#include <stdio.h>

static void load_four_devices(enum method method)
{
	set_fake_option("DEVICES", "4");
	load_fake_cuda(method);
}

static void assert_only_device_used(CUdevice used)
{
	for (CUdevice device = 0; device < 4; device++)
		ck_assert_int_eq(fake_cuda->primary_references(device) > 0, device == used);
	ck_assert_int_eq(fake_cuda->contexts_started(), 1);
}

START_TEST(nothing_starts_before_the_first_request)
{
	load_four_devices(BY_REGISTER);
	pin_destroy_allocator(NEW_ALLOCATOR({ PIN_ATK_ALIGNMENT, 64 }));
	ck_assert_uint_eq(fake->calls(NULL), 0);
	assert_ok(pin_init());
	ck_assert(fake->is_started());
	ck_assert_int_eq(fake_cuda->contexts_started(), 0);
}
END_TEST

START_TEST(devices_are_listed_with_names_and_nodes)
{
	static const int nodes[] = { 0, 3, -1, -1 };

	set_fake_option("ATTRIBUTE_134_1", "3");
	set_fake_option("ATTRIBUTE_134_2", "-1");
	set_fake_option("ATTRIBUTE_134_3", "-2");
	load_four_devices(BY_REGISTER);
	ck_assert_int_eq(pin_device_count(), 4);
	for (int device = 0; device < 4; device++) {
		pin_device_info_t info = { .struct_size = sizeof(info) };
		char name[32];

		assert_ok(pin_device_info(device, &info));
		snprintf(name, sizeof(name), "Fake CUDA device %d", device);
		ck_assert_str_eq(info.name, name);
		ck_assert_str_eq(info.plugin, "cuda");
		ck_assert_int_eq(info.node, nodes[device]);
		ck_assert(info.is_provider);
	}
	ck_assert_uint_ge(fake->calls("cuDeviceGetPCIBusId"), 2);
}
END_TEST

static const char *const useless_drivers[][2] = {
	{ "DEVICES", "0" }, { "FAIL", "cuInit:1" }, { "ATTRIBUTE_20", "2" }, { "ATTRIBUTE_41", "0" }
};

START_TEST(a_driver_without_a_usable_device_is_skipped_in_silence)
{
	set_fake_option(useless_drivers[_i][0], useless_drivers[_i][1]);
	load_fake_cuda(BY_REGISTER);
	capture_warnings();
	assert_ok(pin_init());
	ck_assert_int_eq(pin_device_count(), 0);
	ck_assert_uint_eq(fake->calls("cuInit"), 1);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(the_current_context_comes_first)
{
	load_four_devices(_i);
	use_primary(0);
	CUcontext context = use_primary(2);

	ck_assert_ptr_eq(context_that_pinned(alloc_pinned(100)), context);
	ck_assert_int_eq(fake_cuda->contexts_started(), 2);
	ck_assert_ptr_eq(current_context(), context);
	ck_assert_int_eq(fake_cuda->context_depth(), 1);
}
END_TEST

START_TEST(an_active_device_comes_second)
{
	load_four_devices(_i);
	use_primary(3);
	CU(cuCtxSetCurrent(NULL));
	alloc_pinned(100);
	assert_only_device_used(3);
	ck_assert_int_eq(fake_cuda->context_depth(), 0);
}
END_TEST

START_TEST(the_first_device_is_the_last_resort)
{
	load_four_devices(_i);
	alloc_pinned(100);
	alloc_pinned(LARGE);
	assert_only_device_used(0);
	ck_assert_int_eq(fake_cuda->primary_references(0), 1);
	ck_assert_int_eq(fake_cuda->context_depth(), 0);
}
END_TEST

START_TEST(the_pin_device_trait_chooses_the_device_to_start)
{
	load_four_devices(_i);
	assert_pinned(must_alloc(100, NEW_ALLOCATOR({ PIN_ATK_PIN_DEVICE, 2 })), 100);
	assert_only_device_used(2);
}
END_TEST

START_TEST(prohibited_and_taken_devices_are_passed_over)
{
	set_fake_option("ATTRIBUTE_20_0", "2");
	set_fake_option("ATTRIBUTE_20_1", "3");
	load_four_devices(_i);
	alloc_pinned(100);
	assert_only_device_used(2);
}
END_TEST

START_TEST(a_context_of_the_program_serves_all_threads)
{
	load_four_devices(_i);
	CUcontext context = use_own_context(1);

	ck_assert_ptr_eq(context_that_pinned(alloc_pinned(100)), context);
	ck_assert_ptr_eq(context_that_pinned(join_thread(start_thread(alloc_large, NULL))),
			 context);
	assert_only_device_used(-1);
}
END_TEST

START_TEST(blocks_outlive_the_programs_last_release)
{
	load_fake_cuda(_i);
	use_primary(0);
	char *block = alloc_pinned(100);

	CU(cuDevicePrimaryCtxRelease_v2(0));
	assert_pinned(block, 100);
}
END_TEST

START_TEST(racing_first_requests_keep_one_reference)
{
	pthread_t threads[4];

	load_fake_cuda(_i);
	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(alloc_large, NULL);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	ck_assert_uint_eq(fake->calls("cuInit"), 1);
	ck_assert_int_eq(fake_cuda->primary_references(0), 1);
}
END_TEST

static void *pin_and_unpin(void *unused)
{
	CUstreamCaptureMode before = capture_mode();

	pin_free(alloc_pinned(LARGE));
	assert_all_given_back();
	ck_assert_int_eq(capture_mode(), before);
	return unused;
}

START_TEST(pinning_spoils_no_capture)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
	CUgraph graph;

	load_fake_cuda(_i);
	use_primary(0);
	CUstream stream = new_stream();

	CU(cuThreadExchangeStreamCaptureMode(&mode));
	CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	pin_and_unpin(NULL);
	join_thread(start_thread(pin_and_unpin, NULL));
	CU(cuStreamEndCapture(stream, &graph));
	CU(cuGraphDestroy(graph));
}
END_TEST

START_TEST(stopping_gives_everything_back)
{
	load_fake_cuda(BY_REGISTER);
	if (_i)
		use_own_context(0);
	else
		use_primary(0);
	long objects = fake->object_count();

	setenv("PINALLOC_PLUGINS", "none", 1);
	assert_ok(pin_attach_plugin(cuda_descriptor(), NULL));
	char *block = alloc_pinned(100);

	assert_ok(pin_hold_device(block, "cuda", 0));
	pin_free(block);
	assert_ok(pin_wait_holds());
	pin_trim();
	ck_assert_int_gt(fake->object_count(), objects);
	assert_ok(pin_detach_plugin("cuda"));
	ck_assert_int_eq(fake->object_count(), objects);
	ck_assert_uint_eq(fake->range_count(), 0);
}
END_TEST

START_TEST(an_old_driver_serves)
{
	ck_assert(load_cuda(TEST_BUILD_DIR FAKE_OLD_CUDA_FILE, _i));
	ck_assert_ptr_null(cuda_api.cuCtxGetId);
	use_primary(0);
	char *block = alloc_pinned(100);

	assert_ok(pin_hold_device(block, "cuda", (uintptr_t)new_stream()));
	pin_free(block);
	assert_ok(pin_wait_holds());
	CU(cuDevicePrimaryCtxReset_v2(0));
	use_primary(0);
	pin_trim();
	alloc_pinned(100)[0] = 1;
	ck_assert_int_eq(fake_cuda->primary_references(0), 3);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "contexts");

	tcase_add_test(tcase, nothing_starts_before_the_first_request);
	tcase_add_test(tcase, devices_are_listed_with_names_and_nodes);
	tcase_add_loop_test(tcase, a_driver_without_a_usable_device_is_skipped_in_silence, 0,
			    COUNT_OF(useless_drivers));
	tcase_add_loop_test(tcase, the_current_context_comes_first, 0, METHODS);
	tcase_add_loop_test(tcase, an_active_device_comes_second, 0, METHODS);
	tcase_add_loop_test(tcase, the_first_device_is_the_last_resort, 0, METHODS);
	tcase_add_loop_test(tcase, the_pin_device_trait_chooses_the_device_to_start, 0, METHODS);
	tcase_add_loop_test(tcase, prohibited_and_taken_devices_are_passed_over, 0, METHODS);
	tcase_add_loop_test(tcase, a_context_of_the_program_serves_all_threads, 0, METHODS);
	tcase_add_loop_test(tcase, blocks_outlive_the_programs_last_release, 0, METHODS);
	tcase_add_loop_test(tcase, racing_first_requests_keep_one_reference, 0, METHODS);
	tcase_add_loop_test(tcase, pinning_spoils_no_capture, 0, METHODS);
	tcase_add_loop_test(tcase, stopping_gives_everything_back, 0, 2);
	tcase_add_loop_test(tcase, an_old_driver_serves, 0, METHODS);
}
