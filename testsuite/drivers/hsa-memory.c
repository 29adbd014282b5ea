/* hsa-memory.c - blocks from the HSA plugin, with the fake runtime and with the real one. */
#include "vendors.h"

#include <stdio.h>
#include <unistd.h>

static const size_t sizes[] = { 16, 5000, 300 * KIB, 5 * MIB };
enum { SIZE_COUNT = COUNT_OF(sizes) };

START_TEST(every_gpu_reaches_every_block)
{
	int method = _i % METHOD_COUNT;
	bool has_svm = _i / METHOD_COUNT;
	char *blocks[SIZE_COUNT];

	setenv("FAKE_HSA_GPUS", "4", 1);
	setenv("FAKE_HSA_SVM", has_svm ? "1" : "0", 1);
	use_method(method);
	load_vendors("hsa");
	capture_warnings();
	for (int i = 0; i < SIZE_COUNT; i++)
		blocks[i] = new_block(sizes[i], NULL);
	for (int i = 0; i < SIZE_COUNT; i++) {
		pin_info_t info = query_block(blocks[i]);

		ck_assert_int_eq(info.state, PIN_STATE_DEVICE);
		ck_assert_int_eq(info.method, reported_method(method));
		ck_assert_str_eq(info.provider, "hsa");
		ck_assert(hsa->covers(blocks[i], sizes[i]));
		ck_assert_uint_eq(hsa_memory_at(blocks[i]).pool_flags, FINE_POOL);
		ck_assert_int_eq(hsa_memory_at(blocks[i]).is_locked, method == BY_REGISTER);
		ck_assert_int_eq(pin_device_pointer(blocks[i], "hsa") == blocks[i],
				 has_svm || method == BY_DRIVER);
		assert_hsa_reaches(blocks[i], sizes[i]);
		assert_hsa_reaches(blocks[i] + sizes[i] - 1, 1);
		pin_free(blocks[i]);
	}
	assert_all_released();
	ck_assert_str_eq(captured_warnings(), "");
	ck_assert_uint_eq(current_stats().driver_calls, hsa->calls(NULL));
}
END_TEST

START_TEST(register_is_the_default_and_a_trait_overrides_it)
{
	load_vendors("hsa");
	pin_allocator_t *by_driver = NEW_ALLOCATOR({ PIN_ATK_METHOD, PIN_ATV_METHOD_DRIVER });

	ck_assert(hsa_memory_at(new_block(64, NULL)).is_locked);
	ck_assert(!hsa_memory_at(new_block(64, by_driver)).is_locked);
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
	uint64_t calls = hsa->calls(NULL);

	for (int i = 0; i < 20; i++)
		pin_free(new_block(MIB, NULL));
	ck_assert_uint_eq(hsa->calls(NULL), calls);
}
END_TEST

START_TEST(devices_are_listed_by_name)
{
	setenv("FAKE_HSA_GPUS", "4", 1);
	setenv("FAKE_HSA_VERSION", _i ? "5" : "6", 1);
	load_vendors("hsa");
	ck_assert_int_eq(pin_device_count(), 4);
	for (int gpu = 0; gpu < 4; gpu++) {
		pin_device_info_t info = query_device(gpu);
		char name[32];

		snprintf(name, sizeof(name), "%s%d", _i ? "gfx90" : "Fake HSA GPU ", gpu);
		ck_assert_str_eq(info.name, name);
		ck_assert_str_eq(info.plugin, "hsa");
		ck_assert_int_eq(info.ordinal, gpu);
		ck_assert_int_eq(info.node, _i ? -1 : 0);
		ck_assert(info.is_provider);
	}
	assert_hsa_reaches(new_block(64, NULL), 64);
}
END_TEST

START_TEST(an_apu_works_although_its_lock_does_nothing)
{
	setenv("FAKE_HSA_APU", "1", 1);
	load_vendors("hsa");
	char *block = new_block(MIB, NULL);

	ck_assert_ptr_eq(pin_device_pointer(block, "hsa"), block);
	pin_free(block);
	assert_all_released();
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
	setenv("FAKE_HSA_NO_KFD", "1", 1);
	load_vendors("hsa");
	assert_hsa_is_skipped_in_silence();
	ck_assert_uint_eq(hsa->calls("hsa_init"), 1);
	ck_assert_uint_eq(hsa->calls("hsa_shut_down"), 0);
}
END_TEST

START_TEST(a_runtime_without_a_gpu_is_shut_down)
{
	setenv("FAKE_HSA_GPUS", "0", 1);
	load_vendors("hsa");
	assert_hsa_is_skipped_in_silence();
	ck_assert_uint_eq(hsa->calls("hsa_shut_down"), 1);
	ck_assert_int_eq(hsa_extras->references(), 0);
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

START_TEST(freeing_after_the_runtimes_destructor_is_silent)
{
	use_method(_i);
	load_vendors("hsa");
	capture_warnings();
	char *block = new_block(MIB, NULL);

	hsa->shut_down();
	uint64_t calls = hsa->calls_by_this_thread();

	pin_free(block);
	ck_assert_uint_eq(hsa->calls_by_this_thread(), calls);
	assert_all_released();
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(the_real_runtime_without_a_device_is_skipped)
{
	setenv("PINALLOC_PLUGINS", "hsa", 1);
	assert_hsa_is_skipped_in_silence();
	void *library = dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_NOLOAD);

	if (!library) {
		printf("skipped: the real HSA runtime: it is not on the library path\n");
		return;
	}
	hsa_status_t (*shut_down)(void) = (hsa_status_t(*)(void))dlsym(library, "hsa_shut_down");

	ck_assert_ptr_null(dlsym(library, "fake_control"));
	ck_assert_uint_eq(current_stats().driver_calls, 1); /* every symbol was found */
	ck_assert_int_eq(shut_down(), HSA_STATUS_ERROR_NOT_INITIALIZED);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "fake runtime");

	tcase_add_loop_test(tests, every_gpu_reaches_every_block, 0, 2 * METHOD_COUNT);
	tcase_add_test(tests, register_is_the_default_and_a_trait_overrides_it);
	tcase_add_loop_test(tests, the_memlock_limit_does_not_apply, 0, METHOD_COUNT);
	tcase_add_test(tests, the_pool_serves_without_the_driver);
	tcase_add_loop_test(tests, devices_are_listed_by_name, 0, 2);
	tcase_add_test(tests, an_apu_works_although_its_lock_does_nothing);
	tcase_add_test(tests, a_runtime_that_does_not_start_is_not_shut_down);
	tcase_add_test(tests, a_runtime_without_a_gpu_is_shut_down);
	tcase_add_loop_test(tests, blocks_outlive_the_programs_shut_down, 0, METHOD_COUNT);
	tcase_add_loop_test(tests, freeing_after_the_runtimes_destructor_is_silent, 0,
			    METHOD_COUNT);

	if (access("/dev/kfd", F_OK) == 0)
		printf("skipped: the real HSA runtime without a device: there is one\n");
	else
		tcase_add_test(add_case(suite, "real runtime"),
			       the_real_runtime_without_a_device_is_skipped);
}
