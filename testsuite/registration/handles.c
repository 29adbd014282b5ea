/* handles.c - pin_get_handle() gives what a plugin stored for a region. */
#include "support/plugin-helpers.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { UNTOUCHED = 12345 };

static struct toy toys[3];

/* The handle is the range's base plus the salt, so it tells both apart. */
static void attach(const char *name, size_t salt)
{
	toys[salt].handle_offset = salt;
	toys[salt].device_offset = salt * GIB;
	assert_ok(toy_attach(&toys[salt], name, TOY_REGISTERS));
}

static int store_zero(struct pin_range *range)
{
	range->cookie[0] = 0;
	return 0;
}

static uintptr_t handle_of(const void *address, const char *plugin)
{
	uintptr_t handle = UNTOUCHED;

	assert_ok(pin_get_handle(address, plugin, &handle));
	return handle;
}

static void assert_no_handle(const void *address, const char *plugin, int error)
{
	uintptr_t handle = UNTOUCHED;

	ck_assert_int_eq(pin_get_handle(address, plugin, &handle), error);
	ck_assert_uint_eq(handle, UNTOUCHED);
}

START_TEST(each_plugin_has_its_own_for_each_region)
{
	char *early = must_alloc(100, NULL);

	attach("one", 1);
	attach("two", 2);
	char *blocks[] = { early, must_alloc(MIB, NULL) };

	for (int i = 0; i < COUNT_OF(blocks); i++) {
		uintptr_t region = (uintptr_t)query_block(blocks[i]).region;

		ck_assert_uint_eq(handle_of(blocks[i], "one"), region + 1);
		ck_assert_uint_eq(handle_of(blocks[i] + 99, "TWO"), region + 2);
	}
}
END_TEST

START_TEST(zero_is_a_handle)
{
	toys[0].register_range.decide = store_zero;
	attach("one", 0);
	ck_assert_uint_eq(handle_of(must_alloc(100, NULL), "one"), 0);
}
END_TEST

START_TEST(a_registered_range_has_one)
{
	char *page = map_pages(1);

	attach("one", 1);
	assert_ok(pin_register(page + 8, 100));
	ck_assert_uint_eq(handle_of(page + 107, "one"), (uintptr_t)page + 8 + 1);
	assert_ok(pin_unregister(page + 8, 100));
	assert_no_handle(page + 8, "one", ENOENT);
}
END_TEST

static void assert_none_inherited(void *block)
{
	assert_no_handle(block, "one", ENODEV);
}

START_TEST(it_ends_with_the_registration)
{
	char *block = must_alloc(100, NULL);

	capture_warnings();
	attach("one", 1);
	toys[2].register_range.error = EIO;
	attach("refuser", 2);
	assert_no_handle(block, "refuser", ENODEV);
	in_child(assert_none_inherited, block);
	assert_ok(pin_detach_plugin("one"));
	assert_no_handle(block, "one", ENODEV);
}
END_TEST

START_TEST(bad_arguments_are_named)
{
	char *block = must_alloc(100, NULL);
	uintptr_t handle;

	assert_error(pin_get_handle(block, NULL, &handle), EINVAL, "plugin is null");
	assert_error(pin_get_handle(block, "one", NULL), EINVAL, "handle is null");
	assert_error(pin_get_handle(block, "absent", &handle), ENODEV, "absent");
	assert_error(pin_get_handle(&handle, "one", &handle), ENOENT, "does not manage");
}
END_TEST

static atomic_bool is_over;

static void *take_turns_in_one_slot(void *unused)
{
	for (int round = 0; round < 2000; round++) {
		attach(round % 2 ? "two" : "one", round % 2 + 1);
		assert_ok(pin_detach_plugin(round % 2 ? "two" : "one"));
	}
	is_over = true;
	return unused;
}

START_TEST(a_reader_may_race_with_detaching)
{
	char *block = must_alloc(MIB, NULL);
	uintptr_t expected = (uintptr_t)query_block(block).region + 1;
	pthread_t thread = start_thread(take_turns_in_one_slot, NULL);

	for (uintptr_t handle; !is_over;) {
		const char *pointer = pin_device_pointer(block, "one");

		ck_require(!pointer || pointer == block + GIB, "the pointer is another plugin's");
		ck_require(pin_get_handle(block, "one", &handle) == ENODEV || handle == expected,
			   "the handle is another plugin's");
	}
	join_thread(thread);
}
END_TEST

/* Strict mode kills for any call but read, write and exit. */
static void ask_without_system_calls(void *unused)
{
	uintptr_t handle;

	(void)unused;
	attach("one", 1);
	char *block = must_alloc(100, NULL);

	if (runs_if(!has_sanitizer() && prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0, __func__,
		    "seccomp's strict mode"))
		syscall(SYS_exit, pin_get_handle(block, "one", &handle));
}

START_TEST(it_makes_no_system_call)
{
	in_child(ask_without_system_calls, NULL);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "handles");

	if (!can_lock(4 * MIB, "handles"))
		return;
	tcase_add_test(tests, each_plugin_has_its_own_for_each_region);
	tcase_add_test(tests, zero_is_a_handle);
	tcase_add_test(tests, a_registered_range_has_one);
	tcase_add_test(tests, it_ends_with_the_registration);
	tcase_add_test(tests, bad_arguments_are_named);
	tcase_add_test(tests, a_reader_may_race_with_detaching);
	tcase_add_test(tests, it_makes_no_system_call);
}
