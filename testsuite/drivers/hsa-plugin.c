/* hsa-plugin.c - the HSA plugin's descriptor under a host of the test's own.
 *
 * This reaches what the API cannot on one machine: joining, stopping, and the
 * pools of NUMA nodes that are not there. */
#include "vendors.h"

#include <fcntl.h>
#include <pinalloc-plugin.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static const struct pin_plugin *plugin;
static struct pin_offer offer = { .size = sizeof(offer) };
static char reason[256];
static uint64_t calls_begun;
static uint64_t calls_ended;

static int note_failure(int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	return error;
}

static void ignore_message(const char *format, ...)
{
	(void)format;
}

static uint64_t begin_call(void)
{
	return ++calls_begun;
}

static void end_call(uint64_t begin, const char *name, const char *function, int64_t result,
		     const char *format, ...)
{
	(void)result;
	(void)format;
	ck_assert(begin > 0 && begin <= calls_begun);
	ck_assert_str_eq(name, "hsa");
	ck_assert_uint_gt(hsa->calls(function), 0);
	calls_ended++;
}

static const struct pin_host host = { PIN_PLUGIN_ABI, sizeof(host), note_failure, ignore_message,
				      ignore_message, begin_call,   end_call };

static void open_plugin(void)
{
	void *library = dlopen(TEST_BUILD_DIR "/plugins/.libs/pinalloc-hsa.so", RTLD_NOW);

	ck_assert_msg(library, "%s", dlerror());
	plugin = dlsym(library, PIN_PLUGIN_SYMBOL);
	ck_assert_ptr_nonnull(plugin);
}

static int start(void)
{
	load_vendors("none");
	return plugin->start(plugin->user_data, &host, &offer);
}

static int join(void)
{
	return plugin->join(plugin->user_data, &host, &offer);
}

static int node_of_allocation(int device, int node)
{
	struct pin_range range = {
		.size = sizeof(range), .length = 64 * KIB, .device = device, .node = node
	};

	ck_assert_int_eq(plugin->allocate(plugin->user_data, &range), 0);
	int pool_node = hsa_memory_at(range.base).node;

	ck_assert_int_eq(plugin->release(plugin->user_data, &range), 0);
	return pool_node;
}

START_TEST(join_loads_no_runtime)
{
	ck_assert_int_eq(join(), EAGAIN);
	ck_assert_ptr_null(dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_NOLOAD));
}
END_TEST

START_TEST(join_waits_for_the_programs_init)
{
	load_vendors("none");
	ck_assert_int_eq(join(), EAGAIN);
	ck_assert_hsa(HSA(hsa_init)());
	ck_assert_hsa(HSA(hsa_shut_down)());
	ck_assert_int_eq(join(), EAGAIN);
	ck_assert_uint_eq(hsa->calls("hsa_init"), 1);

	ck_assert_hsa(HSA(hsa_init)());
	ck_assert_int_eq(join(), 0);
	ck_assert_int_eq(offer.device_count, 1);
	ck_assert_hsa(HSA(hsa_shut_down)());
	ck_assert_int_eq(node_of_allocation(-1, -1), 0);
	plugin->stop(plugin->user_data);
	ck_assert_int_eq(hsa_extras->references(), 0);
}
END_TEST

/* The program's own reference would expose an unpaired hsa_shut_down(). */
START_TEST(a_half_started_plugin_leaves_the_program_its_runtime)
{
	int refusals = 0;

	setenv("FAKE_HSA_GPUS", "2", 1);
	setenv("FAKE_HSA_NODES", "2", 1);
	load_vendors("none");
	ck_assert_hsa(HSA(hsa_init)());
	for (uint64_t nth = 1; hsa->failures() == nth - 1; nth++) {
		reason[0] = '\0';
		hsa->fail_nth(NULL, nth, 0);
		int error = _i ? join() : start();

		hsa->stop_failing();
		if (error) {
			ck_assert_contains(reason, "HSA_STATUS_ERROR (0x1000)");
			refusals++;
		} else {
			ck_assert_int_eq(offer.device_count, 2);
			plugin->stop(plugin->user_data);
		}
		ck_assert_int_eq(hsa_extras->references(), 1);
	}
	ck_assert_int_gt(refusals, 20);
}
END_TEST

START_TEST(every_driver_call_is_reported)
{
	struct pin_range range = { .size = sizeof(range), .base = map_pages(1), .length = 100 };
	struct pin_plugin_device device = { .size = sizeof(device) };

	ck_assert_int_eq(start(), 0);
	ck_assert_int_eq(plugin->describe_device(plugin->user_data, 0, &device), 0);
	ck_assert_int_eq(node_of_allocation(-1, -1), 0);
	hsa->fail_nth("hsa_amd_memory_lock_to_pool", 1, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
	ck_assert_int_eq(plugin->register_range(plugin->user_data, &range), ENOMEM);
	ck_assert_int_eq(plugin->register_range(plugin->user_data, &range), 0);
	ck_assert_int_eq(plugin->unregister_range(plugin->user_data, &range), 0);
	plugin->stop(plugin->user_data);
	ck_assert_uint_eq(calls_begun, hsa->calls(NULL));
	ck_assert_uint_eq(calls_ended, calls_begun);
}
END_TEST

START_TEST(the_pool_follows_the_node_or_the_device)
{
	struct pin_plugin_device device = { .size = sizeof(device), .node = -1 };

	setenv("FAKE_HSA_GPUS", "4", 1);
	setenv("FAKE_HSA_NODES", "4", 1);
	setenv("FAKE_HSA_FIRST_NODE", "1", 1);
	ck_assert_int_eq(start(), 0);
	for (int i = 0; i < 4; i++) {
		ck_assert_int_eq(plugin->describe_device(plugin->user_data, i, &device), 0);
		ck_assert_int_eq(device.node, (i + 1) % 4);
		ck_assert_int_eq(node_of_allocation(i, -1), device.node);
		ck_assert_int_eq(node_of_allocation(0, i), i);
	}
	ck_assert_int_eq(plugin->describe_device(plugin->user_data, 4, &device), ENODEV);
}
END_TEST

START_TEST(empty_and_closed_pools_are_passed_over)
{
	setenv("FAKE_HSA_GPUS", "2", 1);
	setenv("FAKE_HSA_NODES", "3", 1);
	setenv("FAKE_HSA_EMPTY_NODES", "1", 1);
	setenv("FAKE_HSA_CLOSED_NODES", "2", 1);
	ck_assert_int_eq(start(), 0);
	for (int node = -1; node < 3; node++)
		ck_assert_int_eq(node_of_allocation(-1, node), 2);
}
END_TEST

START_TEST(a_passive_range_borrows_no_lock)
{
	struct pin_range range = { .size = sizeof(range),
				   .flags = PIN_RANGE_PASSIVE,
				   .base = map_pages(1),
				   .length = page_size() };
	void *agent_base;

	ck_assert_int_eq(start(), 0);
	ck_assert_hsa(HSA(hsa_amd_memory_lock)(range.base, range.length, NULL, 0, &agent_base));
	ck_assert_int_eq(plugin->register_range(plugin->user_data, &range), EEXIST);
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(range.base));
	ck_assert_int_eq(plugin->register_range(plugin->user_data, &range), 0);
	ck_assert(hsa->covers(range.base, range.length));
}
END_TEST

START_TEST(no_usable_pool_is_an_error)
{
	setenv("FAKE_HSA_CLOSED_NODES", "1", 1);
	ck_assert_int_eq(start(), ENOTSUP);
	ck_assert_contains(reason, "fine-grained host pool");
	ck_assert_int_eq(hsa_extras->references(), 0);
}
END_TEST

/* Whether the kernel's driver is there is up to the test, and not the machine. */
static bool has_kernel_driver;

__attribute__((visibility("default"))) int access(const char *path, int mode)
{
	if (strcmp(path, "/dev/kfd") != 0)
		return faccessat(AT_FDCWD, path, mode, 0);
	errno = ENOENT;
	return has_kernel_driver ? 0 : -1;
}

START_TEST(a_failed_load_is_not_called_a_lack_of_memory)
{
	has_kernel_driver = _i;
	setenv("FAKE_HSA_NO_KFD", "1", 1);
	ck_assert_int_eq(start(), ENODEV);
	ck_assert_contains(reason, _i ? "hsa_init: the runtime found no" : "hsa_init: cannot open");
	ck_assert(!strstr(reason, "memory") && !strstr(reason, "RESOURCES"));
}
END_TEST

START_TEST(a_status_without_a_name_is_given_as_a_number)
{
	setenv("FAKE_HSA_STRINGS_NEED_INIT", "1", 1);
	setenv("FAKE_HSA_FAIL", "hsa_init:1", 1);
	ck_assert_int_eq(start(), ENODEV);
	ck_assert_str_eq(reason, "hsa_init: status (0x1000)");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "descriptor");

	tcase_add_checked_fixture(tests, open_plugin, NULL);
	tcase_add_test(tests, join_loads_no_runtime);
	tcase_add_test(tests, join_waits_for_the_programs_init);
	tcase_add_loop_test(tests, a_half_started_plugin_leaves_the_program_its_runtime, 0, 2);
	tcase_add_test(tests, every_driver_call_is_reported);
	tcase_add_test(tests, the_pool_follows_the_node_or_the_device);
	tcase_add_test(tests, empty_and_closed_pools_are_passed_over);
	tcase_add_test(tests, a_passive_range_borrows_no_lock);
	tcase_add_test(tests, no_usable_pool_is_an_error);
	tcase_add_loop_test(tests, a_failed_load_is_not_called_a_lack_of_memory, 0, 2);
	tcase_add_test(tests, a_status_without_a_name_is_given_as_a_number);
}
