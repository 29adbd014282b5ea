/* platforms.c - CUDA where it differs from a plain server's: WSL2, Grace Hopper, confidential
 * machines and green contexts. */
#include "program.h"

enum { SIZE = 3 * MIB };

START_TEST(the_driver_allocates_where_a_kernel_could_not_use_registered_memory)
{
	set_fake_option("DEVICES", "2");
	set_fake_option("ATTRIBUTE_91_1", _i ? "-2" : "0");
	load_fake_cuda(BY_REGISTER);
	char *block = alloc_pinned(SIZE);
	char *page = map_pages(1);

	ck_assert_int_eq(query_block(block).method, PIN_METHOD_DRIVER);
	ck_assert_ptr_eq(pin_device_pointer(block, "cuda"), block);
	assert_ok(pin_register(page, 100));
	ck_assert_ptr_ne(pin_device_pointer(page, "cuda"), page);
}
END_TEST

START_TEST(the_driver_allocates_where_it_refuses_to_register_after_all)
{
	load_fake_cuda(BY_REGISTER);
	capture_warnings();
	fake->fail_from("cuMemHostRegister_v2", 1, CUDA_ERROR_NOT_SUPPORTED);
	char *block = alloc_pinned(SIZE);

	ck_assert_int_eq(query_block(block).method, PIN_METHOD_DRIVER);
	assert_null(pin_alloc(SIZE, NEW_ALLOCATOR({ PIN_ATK_METHOD, PIN_ATV_METHOD_REGISTER })),
		    ENOMEM, "NOT_SUPPORTED");
	pin_free(block);
	assert_all_given_back();
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(pages_are_locked_only_where_the_driver_does_not)
{
	bool follows_page_tables = _i / METHODS;
	char *page = map_pages(1);

	set_fake_option("DEVICES", "2");
	set_fake_option("ATTRIBUTE_100_1", follows_page_tables ? "1" : "0");
	load_fake_cuda(_i % METHODS);
	char *block = alloc_pinned(SIZE);

	assert_ok(pin_register(page, 100));
	assert_pinned(page, 100);
	ck_assert_int_eq(kernel_has_locked(block, SIZE), follows_page_tables);
	ck_assert_int_eq(kernel_has_locked(page, 100), follows_page_tables);
	assert_ok(pin_unregister(page, 100));
	pin_free(block);
	assert_all_given_back();
	ck_assert_uint_eq(locked_bytes(), 0);
}
END_TEST

START_TEST(the_memlock_limit_is_then_a_downgrade_or_an_error)
{
	bool is_strict = _i / METHODS;
	char *page = map_pages(1);

	setenv("PINALLOC_STRICT", is_strict ? "1" : "0", 1);
	set_fake_option("ATTRIBUTE_100", "1");
	load_fake_cuda(_i % METHODS);
	capture_warnings();
	limit_memlock(0);
	if (is_strict) {
		assert_null(pin_alloc(SIZE, NULL), ENOMEM, "memlock limit");
		assert_error(pin_register(page, 100), ENOMEM, "memlock limit");
		assert_all_given_back();
		return;
	}
	alloc_pinned(SIZE);
	assert_ok(pin_register(page, 100));
	ck_assert_uint_eq(current_stats().downgrades_memlock, 2);
	ck_assert_int_eq(captured_warning_count(), 1);
	ck_assert_contains(captured_warnings(), "does not keep it resident");
}
END_TEST

START_TEST(a_locked_block_tells_the_truth_over_a_reset)
{
	set_fake_option("ATTRIBUTE_100", "1");
	load_fake_cuda(_i);
	use_primary(0);
	char *block = alloc_pinned(SIZE);

	end_current_context();
	pin_trim();
	ck_assert_int_eq(pin_state(block), _i == BY_DRIVER ? PIN_STATE_PAGEABLE : PIN_STATE_DEVICE);
	ck_assert_int_eq(locked_bytes() >= SIZE, _i == BY_REGISTER);
}
END_TEST

static CUcontext use_green_context(void)
{
	CU(cuInit(0));
	CUcontext green = fake_cuda->new_green_context(1);

	CU(cuCtxSetCurrent(green));
	return green;
}

START_TEST(a_green_context_pins_in_its_primary_one)
{
	set_fake_option("DEVICES", "2");
	load_fake_cuda(_i);
	CUcontext green = use_green_context();
	char *block = alloc_pinned(SIZE);

	ck_assert_ptr_eq(current_context(), green);
	ck_assert_int_eq(fake_cuda->context_depth(), 1);
	ck_assert_int_eq(fake_cuda->primary_references(0), 0);
	CU(cuCtxDestroy_v2(green));
	assert_pinned(block, SIZE);
	ck_assert_ptr_eq(context_that_pinned(block), use_primary(1));
}
END_TEST

/* On a stream of its own, or on its default one, which is not the primary context's. */
START_TEST(a_hold_follows_a_green_contexts_stream)
{
	set_fake_option("DEVICES", "2");
	load_fake_cuda(BY_REGISTER);
	CUcontext green = use_green_context();
	CUstream stream = _i ? new_stream() : NULL;
	char *block = alloc_pinned(SIZE);

	fake_cuda->pause_stream(stream, true);
	CU(cuMemcpyHtoDAsync_v2(new_device_buffer(SIZE), block, SIZE, stream));
	assert_ok(pin_hold_device(block, "cuda", (uintptr_t)stream));
	ck_assert_ptr_eq(current_context(), green);
	ck_assert_int_eq(fake_cuda->context_depth(), 1);
	pin_free(block);
	pin_trim();
	ck_assert_uint_ge(current_stats().held_bytes, SIZE);
	fake_cuda->pause_stream(stream, false);
	assert_ok(pin_wait_holds());
	assert_all_given_back();
}
END_TEST

/* The fake spoils a capture for each call that asks whether a context or a buffer lives. */
START_TEST(asking_after_contexts_spoils_no_capture)
{
	CUgraph graph;

	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	alloc_pinned(SIZE);
	end_current_context();
	if (_i)
		use_own_context(0);
	else
		use_primary(0);
	CUstream captured = new_stream();
	char *block = must_alloc(100, NEW_ALLOCATOR({ PIN_ATK_PINNED, PIN_ATV_FALSE }));

	assert_ok(pin_hold_device(block, "cuda", (uintptr_t)new_stream()));
	CU(cuStreamBeginCapture_v2(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
	assert_ok(pin_wait_holds());
	pin_trim();
	CU(cuStreamEndCapture(captured, &graph));
	CU(cuGraphDestroy(graph));
	ck_assert_int_eq(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
}
END_TEST

START_TEST(registrations_without_ids_are_told_apart)
{
	size_t page = page_size();
	char *pages = map_pages(3);

	set_fake_option("NO_REGISTRATION_IDS", "1");
	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	alloc_pinned(100);
	CU(cuMemHostRegister_v2(pages, page, 0));
	CU(cuMemHostRegister_v2(pages + page, page, 0));
	assert_error(pin_register(pages, 2 * page), EEXIST, "overlap");
	assert_ok(pin_register(pages + page, 100));
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "platforms");

	tcase_add_loop_test(
		tests, the_driver_allocates_where_a_kernel_could_not_use_registered_memory, 0, 2);
	tcase_add_test(tests, the_driver_allocates_where_it_refuses_to_register_after_all);
	if (can_lock(4 * MIB, "devices that follow the host's page tables")) {
		tcase_add_loop_test(tests, pages_are_locked_only_where_the_driver_does_not, 0,
				    2 * METHODS);
		tcase_add_loop_test(tests, a_locked_block_tells_the_truth_over_a_reset, 0, METHODS);
	}
	tcase_add_loop_test(tests, the_memlock_limit_is_then_a_downgrade_or_an_error, 0,
			    2 * METHODS);
	tcase_add_loop_test(tests, a_green_context_pins_in_its_primary_one, 0, METHODS);
	tcase_add_loop_test(tests, a_hold_follows_a_green_contexts_stream, 0, 2);
	tcase_add_loop_test(tests, asking_after_contexts_spoils_no_capture, 0, 2);
	tcase_add_test(tests, registrations_without_ids_are_told_apart);
}
