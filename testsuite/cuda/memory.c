/* memory.c - blocks from the CUDA plugin, by both methods. */
#include "program.h"
#include "support/model.h"

START_TEST(each_method_makes_its_own_calls)
{
	load_fake_cuda(_i);
	char *block = alloc_pinned(100);
	pin_info_t info = query_block(block);
	unsigned int flags;

	ck_assert_int_eq(info.method, _i == BY_DRIVER ? PIN_METHOD_DRIVER : PIN_METHOD_REGISTER);
	ck_assert_str_eq(info.provider, "cuda");
	ck_assert_int_eq(info.plugin_count, 1);
	ck_assert_uint_eq(fake->calls("cuMemHostAlloc"), _i == BY_DRIVER);
	ck_assert_uint_eq(fake->calls("cuMemHostRegister_v2"), _i == BY_REGISTER);
	use_primary(0);
	CU(cuMemHostGetFlags(&flags, block));
	ck_assert_uint_eq(flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
	pin_free(block);
	assert_all_given_back();
	ck_assert_uint_eq(current_stats().driver_calls, fake->calls(NULL));
}
END_TEST

START_TEST(the_method_trait_overrides_the_preference)
{
	load_fake_cuda(BY_REGISTER);
	char *block = must_alloc(100, NEW_ALLOCATOR({ PIN_ATK_METHOD, PIN_ATV_METHOD_DRIVER }));

	assert_pinned(block, 100);
	ck_assert_int_eq(query_block(block).method, PIN_METHOD_DRIVER);
	ck_assert_int_eq(query_block(alloc_pinned(100)).method, PIN_METHOD_REGISTER);
}
END_TEST

START_TEST(one_device_that_cannot_register_selects_the_driver_method)
{
	set_fake_option("DEVICES", "2");
	set_fake_option("ATTRIBUTE_99_1", _i ? "0" : "-2");
	load_fake_cuda(BY_REGISTER);
	ck_assert_int_eq(query_block(alloc_pinned(100)).method, PIN_METHOD_DRIVER);
	assert_null(TRY_ALLOCATOR({ PIN_ATK_METHOD, PIN_ATV_METHOD_REGISTER }), ENOTSUP,
		    "register");
}
END_TEST

START_TEST(the_memlock_limit_does_not_apply)
{
	load_fake_cuda(_i);
	limit_memlock(0);
	capture_warnings();
	alloc_pinned(100);
	alloc_pinned(LARGE);
	ck_assert_uint_eq(status_bytes("VmLck"), 0);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(dirty_misaligned_driver_memory_is_zeroed_and_aligned)
{
	load_fake_cuda(BY_DRIVER);
	for (size_t size = 100; size < LARGE; size *= 16) {
		char *block = must_succeed(pin_aligned_calloc(64 * KIB, 1, size, NULL));

		assert_pinned(block, size);
		ck_assert_uint_eq((uintptr_t)block % (64 * KIB), 0);
		ck_assert(is_zeroed(block, size));
	}
}
END_TEST

START_TEST(the_device_address_is_the_drivers)
{
	CUdeviceptr expected;

	set_fake_option("DEVICES", "2");
	set_fake_option("ATTRIBUTE_91_1", "0");
	setenv("PINALLOC_METHOD", "register", 1);
	load_fake_cuda(_i);
	use_primary(0);
	char *inside = alloc_pinned(1000) + 123;

	CU(cuMemHostGetDevicePointer_v2(&expected, inside, 0));
	ck_assert_uint_eq((uintptr_t)pin_device_pointer(inside, "cuda"), expected);
	ck_assert_int_eq(expected == (uintptr_t)inside, _i == BY_DRIVER);
}
END_TEST

START_TEST(a_pool_that_can_serve_calls_no_driver)
{
	load_fake_cuda(_i);
	assert_ok(pin_reserve(LARGE, NULL));
	uint64_t calls = fake->calls(NULL);

	for (size_t size = 16; size <= MIB; size += size / 2)
		pin_free(alloc_pinned(size));
	ck_assert_uint_eq(fake->calls(NULL), calls);
}
END_TEST

START_TEST(a_full_driver_gets_idle_regions_back_before_a_request_fails)
{
	set_fake_option("MAX_PINNED", "0x1000000");
	load_fake_cuda(_i);
	pin_free(alloc_pinned(LARGE));
	char *block = alloc_pinned(12 * MIB);

	assert_null(pin_alloc(LARGE, NULL), ENOMEM, "CUDA_ERROR_OUT_OF_MEMORY");
	pin_free(block);
	assert_all_given_back();
}
END_TEST

START_TEST(a_refused_request_follows_the_fallback)
{
	set_fake_option("MAX_PINNED", "0");
	load_fake_cuda(_i);
	capture_warnings();
	char *block = must_alloc(100, NEW_ALLOCATOR({ PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB }));

	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	ck_assert_uint_eq(current_stats().downgrades_driver, 1);
	ck_assert_contains(captured_warnings(), "CUDA_ERROR_OUT_OF_MEMORY");
}
END_TEST

START_TEST(the_model_finds_every_block_inside_one_driver_range)
{
	load_fake_cuda(_i);
	fake->allocate_under_lock(256 * KIB);
	run_model(&(struct model_options){ .seed = 7 + (uint64_t)_i,
					   .steps = 5000,
					   .max_size = 3 * MIB,
					   .max_live = 24 * MIB,
					   .check_block = assert_pinned });
	fake->allocate_under_lock(0);
	assert_all_given_back();
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "memory");

	tcase_add_loop_test(tcase, each_method_makes_its_own_calls, 0, METHODS);
	tcase_add_test(tcase, the_method_trait_overrides_the_preference);
	tcase_add_loop_test(tcase, one_device_that_cannot_register_selects_the_driver_method, 0, 2);
	tcase_add_loop_test(tcase, the_memlock_limit_does_not_apply, 0, METHODS);
	tcase_add_test(tcase, dirty_misaligned_driver_memory_is_zeroed_and_aligned);
	tcase_add_loop_test(tcase, the_device_address_is_the_drivers, 0, METHODS);
	tcase_add_loop_test(tcase, a_pool_that_can_serve_calls_no_driver, 0, METHODS);
	tcase_add_loop_test(tcase, a_full_driver_gets_idle_regions_back_before_a_request_fails, 0,
			    METHODS);
	tcase_add_loop_test(tcase, a_refused_request_follows_the_fallback, 0, METHODS);
	tcase_add_loop_test(tcase, the_model_finds_every_block_inside_one_driver_range, 0, METHODS);
}
