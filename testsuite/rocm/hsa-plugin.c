/* hsa-plugin.c - the HSA plugin's descriptor under a host of the test's own.
 *
 * This reaches what the API cannot on one machine: joining, stopping, and the
 * pools of NUMA nodes that are not there. */
#include "hsa-host.h"
#include "support/vendors.h"

/* With shared virtual memory the plugin would allocate from no pool, and see no lock. */
static void load(void)
{
	setenv("KFD_SVM", "0", 1);
	load_vendors("none");
}

static int start(void)
{
	load();
	return start_plugin();
}

static int node_of_allocation(int device, int node)
{
	struct pin_range range = {
		.size = sizeof(range), .length = 64 * KIB, .device = device, .node = node
	};
	hsa_amd_pointer_info_t info = { .size = sizeof(info) };
	uint32_t pool_node;

	ck_assert_int_eq(plugin->allocate(plugin->user_data, &range), 0);
	/* Only the page before the range is not locked, and so still names its pool. */
	ck_assert_hsa(HSA(hsa_amd_pointer_info)((char *)range.base - 1, &info, NULL, NULL, NULL));
	ck_assert_hsa(HSA(hsa_agent_get_info)(info.agentOwner, HSA_AGENT_INFO_NODE, &pool_node));
	ck_assert_int_eq(plugin->release(plugin->user_data, &range), 0);
	return (int)pool_node;
}

START_TEST(join_loads_no_runtime)
{
	ck_assert_int_eq(join_plugin(), EAGAIN);
	ck_assert_ptr_null(dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_NOLOAD));
}
END_TEST

START_TEST(join_waits_for_the_programs_init)
{
	load();
	ck_assert_int_eq(join_plugin(), EAGAIN);
	ck_assert_hsa(HSA(hsa_init)());
	ck_assert_hsa(HSA(hsa_shut_down)());
	ck_assert_int_eq(join_plugin(), EAGAIN);
	ck_assert_uint_eq(kfd->calls(KFD_OPEN), 1);

	ck_assert_hsa(HSA(hsa_init)());
	ck_assert_int_eq(join_plugin(), 0);
	ck_assert_int_eq(offer.device_count, 2);
	ck_assert_hsa(HSA(hsa_shut_down)());
	ck_assert_int_eq(node_of_allocation(-1, -1), 0);
	plugin->stop(plugin->user_data);
	ck_assert_int_eq(drop_hsa_references(), 0);
}
END_TEST

/* Before ROCr 6 only sysfs knows the node of a GPU, and it does not know these. */
START_TEST(the_pool_follows_the_node_or_the_device)
{
	struct pin_plugin_device device = { .size = sizeof(device), .node = -1 };

	setenv("KFD_GPUS", "4", 1);
	setenv("KFD_NODES", "4", 1);
	setenv("KFD_FIRST_NODE", "1", 1);
	ck_assert_int_eq(start(), 0);
	for (int i = 0; i < 4; i++) {
		ck_assert_int_eq(plugin->describe_device(plugin->user_data, i, &device), 0);
		ck_assert_int_eq(device.node, is_rocr_6() ? (i + 1) % 4 : -1);
		if (is_rocr_6())
			ck_assert_int_eq(node_of_allocation(i, -1), device.node);
		ck_assert_int_eq(node_of_allocation(0, i), i);
	}
	ck_assert_int_eq(plugin->describe_device(plugin->user_data, 4, &device), ENODEV);
}
END_TEST

START_TEST(empty_and_closed_pools_are_passed_over)
{
	setenv("KFD_GPUS", "1", 1);
	setenv("KFD_NODES", "3", 1);
	setenv("KFD_FIRST_NODE", "2", 1);
	setenv("KFD_LONE_NODES", "1", 1);
	setenv("KFD_EMPTY_NODES", "2", 1);
	ck_assert_int_eq(start(), 0);
	for (int node = -1; node < 3; node++)
		ck_assert_int_eq(node_of_allocation(-1, node), 2);
}
END_TEST

START_TEST(a_passive_range_borrows_no_lock)
{
	struct pin_range range = { .size = sizeof(range),
				   .flags = PIN_RANGE_PASSIVE,
				   .base = map_pages(2),
				   .length = page_size() };
	void *agent_base;

	ck_assert_int_eq(start(), 0);
	ck_assert_hsa(HSA(hsa_amd_memory_lock)(range.base, 2 * range.length, NULL, 0, &agent_base));
	ck_assert_int_eq(plugin->register_range(plugin->user_data, &range), EEXIST);
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(range.base));
	ck_assert_int_eq(plugin->register_range(plugin->user_data, &range), 0);
	ck_assert(kfd->covers(range.base, range.length));
}
END_TEST

START_TEST(no_usable_pool_is_an_error)
{
	setenv("KFD_NODES", "2", 1);
	setenv("KFD_LONE_NODES", "3", 1);
	ck_assert_int_eq(start(), ENOTSUP);
	ck_assert_contains(reason, "fine-grained host pool");
	ck_assert_int_eq(drop_hsa_references(), 0);
}
END_TEST

START_TEST(a_failed_load_is_not_called_a_lack_of_memory)
{
	setenv("KFD_ABSENT", _i ? "0" : "1", 1);
	setenv("KFD_FAIL", "open:1+", 1);
	ck_assert_int_eq(start(), ENODEV);
	ck_assert_contains(reason, _i ? "hsa_init: the runtime found no" : "hsa_init: cannot open");
	ck_assert(!strstr(reason, "memory") && !strstr(reason, "RESOURCES"));
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "descriptor");

	require_rocm(ROCR_SONAME);
	tcase_add_checked_fixture(tests, open_plugin, NULL);
	tcase_add_test(tests, join_loads_no_runtime);
	tcase_add_test(tests, join_waits_for_the_programs_init);
	tcase_add_test(tests, the_pool_follows_the_node_or_the_device);
	tcase_add_test(tests, empty_and_closed_pools_are_passed_over);
	tcase_add_test(tests, a_passive_range_borrows_no_lock);
	tcase_add_test(tests, no_usable_pool_is_an_error);
	tcase_add_loop_test(tests, a_failed_load_is_not_called_a_lack_of_memory, 0, 2);
}
