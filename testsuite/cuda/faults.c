/* faults.c - every driver call of a whole session fails in turn. */
#include "program.h"

#include <unistd.h>

enum { SIZE = 1000, OWN_SIZE = 100 };

static const struct scenario {
	enum method method;
	bool has_own_context;
	bool keeps_failing;
} scenarios[] = {
	{ BY_REGISTER, false, false }, { BY_DRIVER, false, false }, { BY_REGISTER, true, false },
	{ BY_REGISTER, false, true },  { BY_DRIVER, false, true },
};

/* Shared with the child that runs it. */
struct attempt {
	const struct scenario *scenario;
	uint64_t nth;
	bool has_failed;
};

static void assert_clean(bool succeeded)
{
	ck_require(succeeded || (fake->failures() && *pin_last_error()), "a failure has no cause");
}

static void assert_state_is_true(const void *address, size_t size)
{
	if (pin_state(address) == PIN_STATE_DEVICE)
		assert_pinned(address, size);
	else
		ck_require(fake->failures(), "%p is not pinned", address);
}

static void copy_under_a_hold(char *block, CUstream stream, CUdeviceptr device_buffer)
{
	CU(cuMemcpyHtoDAsync_v2(device_buffer, block, SIZE, stream));
	assert_clean(pin_hold_device(block, "cuda", (uintptr_t)stream) == 0);
	CU(cuStreamSynchronize(stream));
	assert_clean(pin_wait_holds() == 0);
}

static void run_session(const struct attempt *attempt, char *own)
{
	CUstream stream = new_stream();
	CUdeviceptr device_buffer = new_device_buffer(SIZE);
	char *block = pin_alloc(SIZE, NULL);
	bool is_registered = pin_register(own, OWN_SIZE) == 0;

	assert_clean(block && is_registered);
	if (block) {
		assert_state_is_true(block, SIZE);
		copy_under_a_hold(block, stream, device_buffer);
	}
	if (attempt->scenario->method == BY_REGISTER && !attempt->scenario->keeps_failing) {
		end_current_context();
		pin_trim();
		if (block)
			assert_state_is_true(block, SIZE);
	}
	pin_free(block);
	if (is_registered)
		assert_clean(pin_unregister(own, OWN_SIZE) == 0);
	pin_trim();
}

static void run_attempt(void *arg)
{
	struct attempt *attempt = arg;
	const struct scenario *scenario = attempt->scenario;

	capture_warnings();
	if (scenario->has_own_context)
		use_own_context(0);
	else
		use_primary(0);
	(scenario->keeps_failing ? fake->fail_from : fake->fail_nth)(NULL, attempt->nth, 0);
	run_session(attempt, map_pages(1));
	attempt->has_failed = fake->failures() != 0;

	fake->stop_failing();
	assert_ok(pin_wait_holds());
	if (pin_device_count() > 0)
		pin_free(alloc_pinned(SIZE));
	pin_trim();
	ck_assert_msg(fake->range_count() == 0 && current_stats().pinned_bytes == 0,
		      "call %d left memory pinned", (int)attempt->nth);
	ck_assert_int_le(fake_cuda->live_events(), 1);
	if (scenario->keeps_failing)
		return; /* nothing could be undone */
	ck_assert_int_le(fake_cuda->primary_references(0), scenario->has_own_context ? 1 : 2);
	ck_assert_int_eq(fake_cuda->context_depth(), !scenario->has_own_context);
	ck_assert_int_eq(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
}

START_TEST(any_call_may_fail)
{
	struct attempt *attempt = map_shared(sizeof(*attempt));

	attempt->scenario = &scenarios[_i];
	set_fake_option("ATTRIBUTE_91", attempt->scenario->keeps_failing ? "1" : "0");
	setenv("PINALLOC_METHOD", "register", 1); /* unless the scenario says otherwise */
	load_fake_cuda(attempt->scenario->method);
	do {
		attempt->nth++;
		in_child(run_attempt, attempt);
	} while (attempt->has_failed);
	ck_assert_uint_gt(attempt->nth, 50);
}
END_TEST

static void *stage_blocks(void *first_seed)
{
	uint64_t *seed = first_seed;

	use_primary((CUdevice)(*seed % 2));
	CUstream stream = new_stream();
	CUdeviceptr device_buffer = new_device_buffer(SIZE);

	for (int round = 0; round < 200; round++) {
		size_t size = SIZE + random_size(seed, 4 * MIB);
		char *block = pin_alloc(size, NULL);

		if (!block)
			continue;
		assert_pinned(block, size);
		CU(cuMemcpyHtoDAsync_v2(device_buffer, block, SIZE, stream));
		if (pin_hold_device(block, "cuda", (uintptr_t)stream) != 0)
			CU(cuStreamSynchronize(stream));
		pin_free(block);
		if (round % 16 == 0)
			pin_trim();
	}
	ck_assert_int_eq(fake_cuda->context_depth(), 1);
	return NULL;
}

START_TEST(threads_stage_copies_while_calls_fail_at_random)
{
	uint64_t seeds[] = { 1, 2, 3, 4 };
	pthread_t threads[COUNT_OF(seeds)];

	set_fake_option("DEVICES", "2");
	load_fake_cuda(_i);
	capture_warnings();
	assert_ok(pin_init());
	fake->fail_randomly(1, 10);
	for (int i = 0; i < COUNT_OF(seeds); i++)
		threads[i] = start_thread(stage_blocks, &seeds[i]);
	for (int i = 0; i < COUNT_OF(seeds); i++)
		join_thread(threads[i]);
	fake->stop_failing();
	ck_assert_uint_gt(fake->failures(), 10);
	ck_assert_uint_gt(fake->calls("cuEventRecord"), 400);
	assert_ok(pin_wait_holds());
	assert_all_given_back();
	/* The helper takes one more for a moment, when it asks about resets. */
	for (CUdevice device = 0; device < 2; device++) {
		int references = 0;

		for (int i = 0;
		     i < 1000 && (references = fake_cuda->primary_references(device)) > 3; i++)
			usleep(1000);
		ck_assert_int_eq(references, 3);
	}
}
END_TEST

/* The fake aborts if the memory is unmapped meanwhile. */
START_TEST(a_refused_release_is_tried_again)
{
	load_fake_cuda(_i);
	capture_warnings();
	char *block = alloc_pinned(LARGE);

	fake->fail_from(_i == BY_DRIVER ? "cuMemFreeHost" : "cuMemHostUnregister", 1, 0);
	pin_free(block);
	pin_trim();
	fake->audit();
	ck_assert(fake->covers(block, LARGE));
	fake->stop_failing();
	assert_all_given_back();
}
END_TEST

static void *register_own(void *own)
{
	assert_ok(pin_register(own, OWN_SIZE));
	return NULL;
}

START_TEST(a_registration_that_cannot_be_undone_is_kept_and_reported)
{
	char *own = map_pages(1);

	set_fake_option("ATTRIBUTE_91", "0");
	setenv("PINALLOC_METHOD", "register", 1);
	load_fake_cuda(BY_REGISTER);
	capture_warnings();
	fake->block("cuMemHostGetDevicePointer_v2");
	pthread_t thread = start_thread(register_own, own);

	fake->wait_until_blocked();
	fake->fail_from(NULL, 1, 0);
	fake->unblock();
	join_thread(thread);
	fake->stop_failing();
	ck_assert_contains(captured_warnings(), "device address");
	assert_ok(pin_unregister(own, OWN_SIZE));
	assert_all_given_back();
}
END_TEST

START_TEST(a_driver_that_lacks_a_function_is_too_old)
{
	ck_assert_msg(dlopen(TEST_BUILD_DIR FAKE_EMPTY_CUDA_FILE, RTLD_NOW), "%s", dlerror());
	assert_error(pin_attach_plugin(cuda_descriptor(), NULL), ENODEV, "too old: it lacks cu");
	ck_assert_ptr_null(dlerror());
}
END_TEST

START_TEST(a_device_that_cannot_be_described_has_no_node)
{
	static const char *const calls[] = { "cuDeviceGet", "cuDeviceGetPCIBusId" };
	pin_device_info_t info = { .struct_size = sizeof(info) };

	set_fake_option("ATTRIBUTE_134", "-2");
	set_fake_option("BLANK_BUS_ID", "1");
	load_fake_cuda(BY_REGISTER);
	assert_ok(pin_init());
	if (_i < COUNT_OF(calls))
		fake->fail_from(calls[_i], 1, 0);
	assert_ok(pin_device_info(0, &info));
	ck_assert_int_eq(info.node, -1);
	ck_assert_uint_eq(fake->failures(), _i < COUNT_OF(calls));
	ck_assert_uint_eq(fake->calls("cuDeviceGetPCIBusId"), _i > 0);
}
END_TEST

START_TEST(a_failure_to_borrow_leaves_the_programs_registration)
{
	const char *call = _i ? "cuPointerGetAttributes" : "cuMemHostGetDevicePointer_v2";
	char *own = map_pages(1);

	set_fake_option("ATTRIBUTE_91", "0");
	setenv("PINALLOC_METHOD", "register", 1);
	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	CU(cuMemHostRegister_v2(own, OWN_SIZE, 0));
	fake->fail_from(call, 1, 0);
	ck_assert_int_ne(pin_register(own, OWN_SIZE), 0);
	ck_assert_contains(pin_last_error(), call);
	ck_assert_int_eq(pin_state(own), PIN_STATE_UNKNOWN);
	CU(cuMemHostUnregister(own));
}
END_TEST

/* The first call looks for an active context, and the second is for starting one. */
START_TEST(a_device_that_cannot_be_found_is_not_started)
{
	load_fake_cuda(BY_REGISTER);
	assert_ok(pin_init());
	fake->fail_from("cuDeviceGet", 2, 0);
	assert_null(pin_alloc(SIZE, NULL), ENOMEM, "cuDeviceGet");
	ck_assert_int_eq(fake_cuda->contexts_started(), 0);
	fake->stop_failing();
	alloc_pinned(SIZE);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "faults");

	tcase_add_loop_test(tcase, any_call_may_fail, 0, COUNT_OF(scenarios));
	tcase_add_loop_test(tcase, threads_stage_copies_while_calls_fail_at_random, 0, METHODS);
	tcase_add_loop_test(tcase, a_refused_release_is_tried_again, 0, METHODS);
	tcase_add_test(tcase, a_registration_that_cannot_be_undone_is_kept_and_reported);
	tcase_add_test(tcase, a_driver_that_lacks_a_function_is_too_old);
	tcase_add_loop_test(tcase, a_device_that_cannot_be_described_has_no_node, 0, 3);
	tcase_add_loop_test(tcase, a_failure_to_borrow_leaves_the_programs_registration, 0, 2);
	tcase_add_test(tcase, a_device_that_cannot_be_found_is_not_started);
}
