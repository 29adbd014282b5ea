/* hsa-fake-quirks.c - what the HSA interface allows, and the ROCr that we test on never does. */
#include "faked.h"
#include "hsa-host.h"

static const char *const orders[] = { "cuda,hsa", "hsa,cuda" };

/* The fake lists a DSP before its GPUs, which have no product name, and the right pool last. */
START_TEST(agents_and_pools_are_chosen_by_kind)
{
	use_method(_i);
	load_fakes("hsa");
	char *block = new_block(MIB, NULL);

	ck_assert_int_eq(pin_device_count(), 1);
	pin_device_info_t device = query_device(0);

	ck_assert_str_eq(device.name, "gfx900");
	ck_assert_uint_eq(hsa_extras->pool_flags(block),
			  HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED);
	pin_free(block);
	assert_fakes_are_empty();
	ck_assert_uint_eq(current_stats().driver_calls, hsa->calls(NULL));
}
END_TEST

static void assert_fake_saw(const char *function)
{
	ck_assert_uint_gt(hsa->calls(function), 0);
}

START_TEST(every_driver_call_is_reported)
{
	struct pin_range range = { .size = sizeof(range), .base = map_pages(1), .length = 100 };
	struct pin_range region = {
		.size = sizeof(region), .length = 64 * KIB, .device = -1, .node = -1
	};
	struct pin_plugin_device device = { .size = sizeof(device) };

	on_call = assert_fake_saw;
	open_plugin();
	load_fakes("none");
	ck_assert_int_eq(start_plugin(), 0);
	ck_assert_int_eq(plugin->describe_device(plugin->user_data, 0, &device), 0);
	ck_assert_int_eq(plugin->allocate(plugin->user_data, &region), 0);
	ck_assert_int_eq(plugin->release(plugin->user_data, &region), 0);
	hsa->fail_nth("hsa_amd_memory_lock_to_pool", 1, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
	ck_assert_int_eq(plugin->register_range(plugin->user_data, &range), ENOMEM);
	ck_assert_int_eq(plugin->register_range(plugin->user_data, &range), 0);
	ck_assert_int_eq(plugin->unregister_range(plugin->user_data, &range), 0);
	plugin->stop(plugin->user_data);
	ck_assert_uint_eq(calls_begun, hsa->calls(NULL));
	ck_assert_uint_eq(calls_ended, calls_begun);
}
END_TEST

START_TEST(a_status_without_a_name_is_given_as_a_number)
{
	setenv("FAKE_HSA_STRINGS_NEED_INIT", "1", 1);
	setenv("FAKE_HSA_FAIL", "hsa_init:1", 1);
	open_plugin();
	load_fakes("none");
	ck_assert_int_eq(start_plugin(), ENODEV);
	ck_assert_str_eq(reason, "hsa_init: status (0x1000)");
}
END_TEST

START_TEST(an_apu_works_although_its_lock_does_nothing)
{
	setenv("FAKE_HSA_APU", "1", 1);
	load_fakes("hsa");
	char *block = new_block(MIB, NULL);

	ck_assert_ptr_eq(pin_device_pointer(block, "hsa"), block);
	pin_free(block);
	assert_fakes_are_empty();
}
END_TEST

START_TEST(freeing_after_the_runtimes_destructor_is_silent)
{
	use_method(_i);
	load_fakes("hsa");
	capture_warnings();
	char *block = new_block(MIB, NULL);

	hsa->shut_down();
	uint64_t calls = hsa->calls_by_this_thread();

	pin_free(block);
	ck_assert_uint_eq(hsa->calls_by_this_thread(), calls);
	assert_fakes_are_empty();
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(memory_stays_mapped_until_the_driver_lets_go)
{
	bool is_second = _i >= METHOD_COUNT;

	use_method(_i % METHOD_COUNT);
	load_fakes(is_second ? "cuda,hsa" : "hsa");
	capture_warnings();
	char *block = new_block(MIB, NULL);

	hsa->fail_from(_i == BY_DRIVER ? "hsa_amd_memory_pool_free" : "hsa_amd_memory_unlock", 1,
		       0);
	pin_free(block);
	pin_trim();
	ck_assert(hsa->covers(block, MIB));
	ck_assert(is_mapped(block));
	hsa->stop_failing();
	assert_fakes_are_empty();
}
END_TEST

/* The lock that a failed unlock leaves behind ends as soon as a retry succeeds. */
START_TEST(a_lock_that_is_left_over_is_not_borrowed)
{
	char *buffer = map_pages(2);

	load_fakes(orders[_i]);
	capture_warnings();
	assert_ok(pin_register(buffer, 2 * page_size()));
	hsa->fail_from("hsa_amd_memory_unlock", 1, 0);
	assert_ok(pin_unregister(buffer, 2 * page_size()));
	assert_error(pin_register(buffer, page_size()), EEXIST, "earlier registration");
	hsa->stop_failing();
	assert_ok(pin_register(buffer, page_size()));
	pin_trim();
	ck_assert_int_eq(pin_state(buffer), PIN_STATE_DEVICE);
	ck_assert(cuda->covers(buffer, page_size()) && is_known_to(buffer, "cuda"));
	assert_fake_reaches(buffer, page_size());
}
END_TEST

START_TEST(a_lock_for_only_some_gpus_is_refused)
{
	char *page = map_pages(1);
	void *agent_address;

	setenv("FAKE_HSA_GPUS", "2", 1);
	load_fakes("hsa");
	ck_assert_hsa(HSA(hsa_init)());
	hsa_agent_t gpu = hsa_extras->gpu(0);

	ck_assert_hsa(HSA(hsa_amd_memory_lock)(page, KIB, &gpu, 1, &agent_address));
	assert_error(pin_register(page, KIB), EEXIST, "1 of 2 GPUs");
}
END_TEST

static void free_and_overwrite(void *block)
{
	ck_assert_int_le(pin_state(block), PIN_STATE_PAGEABLE);
	pin_free(block);
	for (int i = 0; i < 4; i++)
		ck_assert_int_eq(pin_state(memset(must_alloc(KIB, NULL), 0, KIB)),
				 PIN_STATE_LOCKED);
	pin_trim();
}

/* Pool memory is shared with a child since August 2025.  The fake aborts on a call there. */
START_TEST(a_child_never_reuses_shared_pool_memory)
{
	setenv("FAKE_HSA_SHARED_POOLS", "1", 1);
	use_method(BY_DRIVER);
	load_fakes("hsa");
	char *block = new_block(KIB, NULL);

	pin_free(new_block(KIB, NULL)); /* waits in the thread's cache */
	in_child(free_and_overwrite, block);
	ck_assert(is_intact(block, KIB));
	assert_fake_reaches(block, KIB);
	pin_free(block);
	assert_fakes_are_empty();
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "quirks");

	tcase_add_loop_test(tests, agents_and_pools_are_chosen_by_kind, 0, METHOD_COUNT);
	tcase_add_test(tests, every_driver_call_is_reported);
	tcase_add_test(tests, a_status_without_a_name_is_given_as_a_number);
	tcase_add_test(tests, an_apu_works_although_its_lock_does_nothing);
	tcase_add_loop_test(tests, freeing_after_the_runtimes_destructor_is_silent, 0,
			    METHOD_COUNT);
	tcase_add_loop_test(tests, memory_stays_mapped_until_the_driver_lets_go, 0,
			    2 * METHOD_COUNT);
	tcase_add_loop_test(tests, a_lock_that_is_left_over_is_not_borrowed, 0, 2);
	tcase_add_test(tests, a_lock_for_only_some_gpus_is_refused);
	if (can_lock(MIB, "the child's blocks"))
		tcase_add_test(tests, a_child_never_reuses_shared_pool_memory);
}
