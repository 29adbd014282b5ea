/* hsa-memory.c - blocks from the HSA plugin, on the real runtime. */
#include "support/vendors.h"

#include <stdio.h>

static const size_t sizes[] = { 16, 5000, 300 * KIB, 5 * MIB };
enum { SIZE_COUNT = COUNT_OF(sizes) };

START_TEST(every_gpu_reaches_every_block)
{
	int method = _i;
	char *blocks[SIZE_COUNT];

	setenv("KFD_GPUS", "4", 1);
	use_method(method);
	capture_warnings();
	start_vendors("hsa");
	for (int i = 0; i < SIZE_COUNT; i++)
		blocks[i] = new_block(sizes[i], NULL);
	for (int i = 0; i < SIZE_COUNT; i++) {
		pin_info_t info = query_block(blocks[i]);

		ck_assert_int_eq(info.state, PIN_STATE_DEVICE);
		ck_assert_int_eq(info.method, reported_method(method));
		ck_assert_str_eq(info.provider, "hsa");
		ck_assert(kfd->covers(blocks[i], sizes[i]));
		ck_assert(kfd_range_at(blocks[i]).is_coherent);
		ck_assert(!kfd_range_at(blocks[i]).is_uncached);
		ck_assert_int_eq(is_hsa_lock(blocks[i]), method == BY_REGISTER || locks_by_svm());
		ck_assert_int_eq(pin_device_pointer(blocks[i], "hsa") == blocks[i],
				 locks_by_svm() || method == BY_DRIVER);
		assert_hsa_reaches(blocks[i], sizes[i]);
		assert_hsa_reaches(blocks[i] + sizes[i] - 1, 1);
		pin_free(blocks[i]);
	}
	assert_all_released();
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(register_is_the_default_and_a_trait_overrides_it)
{
	load_vendors("hsa");
	pin_allocator_t *by_driver = NEW_ALLOCATOR({ PIN_ATK_METHOD, PIN_ATV_METHOD_DRIVER });
	char *drivers = new_block(64, by_driver);

	ck_assert(is_hsa_lock(new_block(64, NULL)));
	ck_assert_int_eq(query_block(drivers).method, PIN_METHOD_DRIVER);
	ck_assert_int_eq(is_hsa_lock(drivers), locks_by_svm());
}
END_TEST

/* ROCr 5.2 reports shared virtual memory, and locks without it. */
START_TEST(the_drivers_memory_has_the_hosts_address_whatever_the_runtime)
{
	setenv("KFD_SVM", "1", 1);
	use_method(BY_DRIVER);
	start_vendors("hsa");
	char *block = new_block(MIB, NULL);

	ck_assert_ptr_eq(pin_device_pointer(block, "hsa"), block);
	assert_hsa_reaches(block, MIB);
	pin_free(block);
	assert_all_released();
}
END_TEST

START_TEST(the_memlock_limit_does_not_apply)
{
	limit_memlock(0);
	use_method(_i);
	load_vendors("hsa");
	assert_hsa_reaches(new_block(MIB, NULL), MIB);
}
END_TEST

START_TEST(the_pool_serves_without_the_driver)
{
	load_vendors("hsa");
	pin_free(new_block(MIB, NULL));
	uint64_t calls = current_stats().driver_calls + kfd->calls(KFD_ANY);

	for (int i = 0; i < 20; i++)
		pin_free(new_block(MIB, NULL));
	ck_assert_uint_eq(current_stats().driver_calls + kfd->calls(KFD_ANY), calls);
}
END_TEST

START_TEST(devices_are_listed_by_name)
{
	setenv("KFD_GPUS", "4", 1);
	load_vendors("hsa");
	ck_assert_int_eq(pin_device_count(), 4);
	for (int gpu = 0; gpu < 4; gpu++) {
		pin_device_info_t info = query_device(gpu);
		char name[32];

		snprintf(name, sizeof(name), KFD_GPU_NAME "%d", gpu);
		ck_assert_str_eq(info.name, name);
		ck_assert_str_eq(info.plugin, "hsa");
		ck_assert_int_eq(info.ordinal, gpu);
		ck_assert_int_eq(info.node, is_rocr_6() ? 0 : -1);
		ck_assert(info.is_provider);
	}
	assert_hsa_reaches(new_block(64, NULL), 64);
}
END_TEST

static void assert_hsa_is_skipped_in_silence(void)
{
	capture_warnings();
	char *block = new_block(64, NULL);

	ck_assert_int_eq(query_block(block).method, PIN_METHOD_MLOCK);
	ck_assert(kernel_has_locked(block, 64));
	ck_assert_int_eq(pin_device_count(), 0);
	ck_assert_str_eq(captured_warnings(), "");
}

START_TEST(a_runtime_that_does_not_start_is_not_shut_down)
{
	setenv("KFD_ABSENT", "1", 1);
	load_vendors("hsa");
	assert_hsa_is_skipped_in_silence();
	ck_assert_uint_eq(current_stats().driver_calls, 1); /* hsa_init: every symbol was found */
	ck_assert_int_eq(drop_hsa_references(), 0);
}
END_TEST

START_TEST(a_runtime_without_a_gpu_is_shut_down)
{
	setenv("KFD_GPUS", "0", 1);
	load_vendors("hsa");
	assert_hsa_is_skipped_in_silence();
	ck_assert_uint_gt(current_stats().driver_calls, 1); /* so hsa_init succeeded */
	ck_assert_int_eq(drop_hsa_references(), 0);
}
END_TEST

START_TEST(blocks_outlive_the_programs_shut_down)
{
	use_method(_i);
	load_vendors("hsa");
	ck_assert_hsa(HSA(hsa_init)());
	char *block = new_block(MIB, NULL);

	ck_assert_hsa(HSA(hsa_shut_down)());
	ck_assert(is_intact(block, MIB));
	assert_hsa_reaches(block, MIB);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "blocks");

	require_rocm(ROCR_SONAME);
	tcase_add_loop_test(tests, every_gpu_reaches_every_block, 0, METHOD_COUNT);
	tcase_add_test(tests, register_is_the_default_and_a_trait_overrides_it);
	tcase_add_test(tests, the_drivers_memory_has_the_hosts_address_whatever_the_runtime);
	tcase_add_loop_test(tests, the_memlock_limit_does_not_apply, 0, METHOD_COUNT);
	tcase_add_test(tests, the_pool_serves_without_the_driver);
	tcase_add_test(tests, devices_are_listed_by_name);
	tcase_add_test(tests, a_runtime_that_does_not_start_is_not_shut_down);
	tcase_add_test(tests, a_runtime_without_a_gpu_is_shut_down);
	tcase_add_loop_test(tests, blocks_outlive_the_programs_shut_down, 0, METHOD_COUNT);
}
