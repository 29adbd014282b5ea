/* attach.c - a runtime's own descriptors: attaching, detaching, providing and listing. */
#include "support/plugin-helpers.h"

#include <stdio.h>
#include <sys/mman.h>

static struct toy toy;
static struct toy second;

START_TEST(each_plugin_gets_its_own_user_data)
{
	toy.device_offset = 1000;
	second.device_offset = 2000;
	assert_ok(toy_attach(&toy, "one", TOY_REGISTERS));
	assert_ok(toy_attach(&second, "two", TOY_REGISTERS));
	ck_assert(toy.start.successes == 1 && second.start.successes == 1);
	char *block = new_block(100, NULL);

	ck_assert(toy_covers(&toy, block, 100) && toy_covers(&second, block, 100));
	ck_assert_ptr_eq(pin_device_pointer(block + 7, "one"), block + 1007);
	ck_assert_ptr_eq(pin_device_pointer(block + 7, "two"), block + 2007);
	ck_assert_ptr_eq(pin_device_pointer(block + 7, NULL), block + 1007);
	assert_null(pin_device_pointer(block, "three"), ENODEV, "three");
	assert_null(pin_device_pointer(&toy, "one"), ENOENT, "manage");
}
END_TEST

START_TEST(without_a_provider_regions_are_locked_and_registered)
{
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	char *block = new_block(100 * KIB, NULL);
	pin_info_t info = query_block(block);

	ck_assert_int_eq(info.state, PIN_STATE_DEVICE);
	ck_assert_int_eq(info.method, PIN_METHOD_MLOCK);
	ck_assert_ptr_null(info.provider);
	ck_assert(kernel_has_locked(block, 100 * KIB));
	pin_free(block);
	pin_trim();
	ck_assert_int_eq(toy.ranges, 0);
}
END_TEST

START_TEST(the_descriptor_and_its_name_are_copied)
{
	char name[] = "toy";
	struct pin_plugin descriptor = toy_descriptor(&toy, name, TOY_REGISTERS);

	assert_ok(pin_attach_plugin(&descriptor, &toy));
	memset(&descriptor, 0xff, sizeof(descriptor));
	name[0] = 'b';
	char *block = new_block(100, NULL);
	const char *reported = query_block(block).plugins[0];

	assert_ok(pin_detach_plugin("toy"));
	assert_ok(toy_attach(&second, "other", TOY_REGISTERS));
	ck_assert_str_eq(reported, "toy");
}
END_TEST

static int count_up(void *count, struct pin_range *range)
{
	(void)range;
	++*(int *)count;
	return 0;
}

static int count_down(void *count, struct pin_range *range)
{
	(void)range;
	--*(int *)count;
	return 0;
}

START_TEST(null_callbacks_are_never_called)
{
	int count = 0;

	assert_ok(pin_attach_plugin(PLUGIN("bare"), NULL));
	assert_ok(pin_attach_plugin(
		PLUGIN("least", .register_range = count_up, .unregister_range = count_down),
		&count));
	char *block = new_block(100, NULL);

	ck_assert_int_eq(count, 1);
	ck_assert(!is_known_to(block, "bare"));
	ck_assert_ptr_eq(pin_device_pointer(block, "least"), block);
	assert_error(pin_hold_device(block, "least", 1), ENOTSUP, "least");
	ck_assert_str_eq(query_device(1).name, "least");
	ck_assert_int_eq(query_device(1).node, -1);
	pin_trim();
	assert_ok(pin_detach_plugin("bare"));
	assert_ok(pin_detach_plugin("least"));
	ck_assert_int_eq(count, 0);
}
END_TEST

/* An inaccessible page follows the descriptor's last byte. */
START_TEST(a_shorter_descriptor_is_not_read_past_its_size)
{
	struct pin_plugin whole = toy_descriptor(&toy, "old", TOY_REGISTERS);
	char *guard = map_pages(2) + page_size();

	whole.size = offsetof(struct pin_plugin, count_resets);
	ck_assert_int_eq(mprotect(guard, page_size(), PROT_NONE), 0);
	assert_ok(pin_attach_plugin(memcpy(guard - whole.size, &whole, whole.size), &toy));
	char *block = new_block(100, NULL);

	ck_assert(toy_covers(&toy, block, 100));
	ck_assert_int_eq(pin_hold_device(block, "old", 1), ENOTSUP);
}
END_TEST

START_TEST(a_longer_descriptor_is_accepted)
{
	struct {
		struct pin_plugin known;
		char from_the_future[512];
	} longer;

	memset(&longer, 0xff, sizeof(longer));
	longer.known = toy_descriptor(&toy, "new", TOY_REGISTERS);
	longer.known.size = sizeof(longer);
	assert_ok(pin_attach_plugin(&longer.known, &toy));
	ck_assert(toy_covers(&toy, new_block(100, NULL), 100));
}
END_TEST

#define assert_malformed(field, value, cause)                                             \
	do {                                                                              \
		struct pin_plugin descriptor = toy_descriptor(&toy, "toy", TOY_PROVIDES); \
		descriptor.field = (value);                                               \
		assert_error(pin_attach_plugin(&descriptor, &toy), EINVAL, cause);        \
	} while (0)

START_TEST(a_malformed_descriptor_is_refused_unstarted)
{
	assert_error(pin_attach_plugin(NULL, NULL), EINVAL, "descriptor");
	assert_malformed(abi, PIN_PLUGIN_ABI + 1, "ABI");
	assert_malformed(size, 8, "size");
	assert_malformed(name, NULL, "name");
	assert_malformed(name, "", "name");
	assert_malformed(name, "thirty-two-bytes-are-one-too-big", "name");
	assert_malformed(release, NULL, "release");
	assert_malformed(unregister_range, NULL, "unregister_range");
	assert_malformed(hold_poll, NULL, "hold_poll");
	ck_assert_int_eq(toy.start.successes, 0);
	ck_assert_int_eq(pin_device_count(), 0);
}
END_TEST

START_TEST(a_failed_start_is_reported_and_not_stopped)
{
	toy.start.error = _i ? EIO : ENODEV;
	assert_error(toy_attach(&toy, "toy", TOY_REGISTERS), toy.start.error, "will not start");
	ck_assert_int_eq(pin_detach_plugin("toy"), ENOENT);
	toy.start.error = 0;
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
}
END_TEST

START_TEST(names_are_unique_and_plugins_are_limited)
{
	static struct toy toys[PIN_MAX_PLUGINS];
	char name[16];

	for (int i = 0; i < PIN_MAX_PLUGINS; i++) {
		snprintf(name, sizeof(name), "toy%d", i);
		assert_ok(toy_attach(&toys[i], name, TOY_REGISTERS));
		if (i == 0)
			assert_error(toy_attach(&toy, name, TOY_REGISTERS), EEXIST, name);
	}
	assert_error(toy_attach(&toy, "toy", TOY_REGISTERS), ENOSPC, "16");
	ck_assert_int_eq(query_block(new_block(100, NULL)).plugin_count, PIN_MAX_PLUGINS);
	assert_ok(pin_detach_plugin("toy3"));
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	ck_assert_int_eq(toy.ranges, 1);
}
END_TEST

START_TEST(a_late_plugin_receives_what_exists_and_gives_it_back)
{
	char *own = map_pages(1);
	char *blocks[] = { new_block(100, NULL), new_block(MIB, NULL), own };

	assert_ok(pin_register(own, 100));
	for (int round = 1; round <= 2; round++) {
		assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
		for (int i = 0; i < COUNT_OF(blocks); i++) {
			ck_assert(toy_covers(&toy, blocks[i], 100) &&
				  is_known_to(blocks[i], "toy"));
			ck_assert_int_eq(pin_state(blocks[i]), PIN_STATE_DEVICE);
		}
		assert_ok(pin_detach_plugin("toy"));
		ck_assert_int_eq(toy.stop.successes, round);
		for (int i = 0; i < COUNT_OF(blocks); i++) {
			assert_locked(blocks[i], 100);
			ck_assert_int_eq(query_block(blocks[i]).plugin_count, 0);
		}
	}
	assert_error(pin_detach_plugin("toy"), ENOENT, "toy");
	ck_assert_int_eq(pin_state(new_block(2 * MIB, NULL)), PIN_STATE_LOCKED);
}
END_TEST

START_TEST(a_late_plugin_does_not_get_pageable_regions)
{
	char *block = new_block(100, NEW_ALLOCATOR({ PIN_ATK_PINNED, PIN_ATV_FALSE }));

	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	ck_assert_int_eq(toy.ranges, 0);
}
END_TEST

START_TEST(a_late_refusal_is_a_warning_or_under_strict_an_error)
{
	setenv("PINALLOC_STRICT", _i ? "1" : "0", 1);
	capture_warnings();
	char *blocks[] = { new_block(MIB, NULL), new_block(2 * MIB, NULL) };

	toy.register_range.error = ENOMEM;
	toy.register_range.first = 2;
	int error = toy_attach(&toy, "toy", TOY_REGISTERS);

	if (_i) {
		assert_error(error, EIO, "will not register");
		ck_assert_int_eq(toy.stop.successes, 1);
	} else {
		assert_ok(error);
		ck_assert_int_eq(captured_warning_count(), 1);
		ck_assert_contains(captured_warnings(), "will not register");
	}
	ck_assert_int_eq(is_known_to(blocks[0], "toy") + is_known_to(blocks[1], "toy"), !_i);
	ck_assert_int_eq(was_refused_by(blocks[0], "toy") + was_refused_by(blocks[1], "toy"), !_i);
}
END_TEST

START_TEST(a_plugin_after_the_provider_must_be_able_to_register)
{
	static struct toy provider;

	assert_ok(toy_attach(&provider, "provider", TOY_PROVIDES));
	assert_ok(pin_init());
	assert_error(toy_attach(&toy, "late", TOY_ALLOCATES), ENOTSUP, "late");
	ck_assert_int_eq(toy.start.successes, toy.stop.successes);
	assert_ok(toy_attach(&toy, "late", TOY_PROVIDES));
	ck_assert(toy_covers(&toy, new_block(100, NULL), 100));
	ck_assert_int_eq(toy.allocate.successes, 0);
}
END_TEST

START_TEST(a_provider_can_come_and_go)
{
	for (int round = 0; round < 600; round++) {
		assert_ok(toy_attach(&toy, "toy", _i ? TOY_PROVIDES : TOY_ALLOCATES));
		char *block = must_alloc(100, NULL);

		ck_require(toy_covers(&toy, block, 100), "round %d", round);
		pin_free(block);
		assert_ok(pin_detach_plugin("toy"));
	}
	ck_assert_int_eq(toy.allocate.successes, 600);
}
END_TEST

START_TEST(a_late_provider_that_cannot_register_serves_every_new_block)
{
	char *old = must_alloc(100, NULL);

	capture_warnings();
	assert_ok(toy_attach(&toy, "toy", TOY_ALLOCATES));
	ck_assert(was_refused_by(old, "toy"));
	ck_assert(toy_covers(&toy, must_alloc(100, NULL), 100));
}
END_TEST

START_TEST(a_pending_hold_prevents_detaching)
{
	atomic_bool is_done = false;

	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	char *block = new_block(100, NULL);

	assert_ok(pin_hold_device(block, "toy", (uintptr_t)&is_done));
	assert_error(pin_detach_plugin("toy"), EBUSY, "hold");
	ck_assert(toy_covers(&toy, block, 100));
	is_done = true;
	assert_ok(pin_wait_holds());
	assert_ok(pin_detach_plugin("toy"));
	assert_error(pin_hold_device(block, "toy", (uintptr_t)&is_done), ENODEV, "toy");
}
END_TEST

/* The toy aborts if it is stopped with a range left. */
START_TEST(a_failed_unregistration_prevents_detaching)
{
	capture_warnings();
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	char *block = new_block(100, NULL);

	toy.unregister_range.error = EIO;
	assert_error(pin_detach_plugin("toy"), EIO, "will not unregister");
	ck_assert(is_known_to(block, "toy"));
	toy.unregister_range.error = 0;
	assert_ok(pin_detach_plugin("toy"));
}
END_TEST

START_TEST(an_early_plugin_provides_by_its_preferred_method)
{
	toy.extra_offer = _i == BY_REGISTER ? PIN_OFFER_PREFER_REGISTER : 0;
	toy.device_offset = 1000;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	assert_ok(toy_attach(&second, "second", TOY_PROVIDES));
	char *block = must_succeed(pin_aligned_calloc(4 * KIB, 1, MIB, NULL));
	pin_info_t info = query_block(block);

	ck_assert_str_eq(info.provider, "toy");
	ck_assert_int_eq(info.method, reported_method(_i));
	ck_assert((uintptr_t)block % (4 * KIB) == 0 && is_zeroed(block, MIB));
	ck_assert(toy_covers(&toy, block, MIB) && toy_covers(&second, block, MIB));
	ck_assert_ptr_eq(pin_device_pointer(block, "toy"), block + 1000);
	ck_assert_int_eq(toy.allocate.successes, _i == BY_DRIVER);
	ck_assert_int_eq(second.allocate.successes, 0);
	ck_assert_uint_eq(locked_bytes(), 0);
}
END_TEST

START_TEST(a_provider_can_be_detached_once_its_memory_is_free)
{
	use_method(_i);
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	char *block = new_block(100, NULL);

	ck_assert(is_intact(block, 100) && is_known_to(block, "toy"));
	pin_free(block);
	assert_ok(pin_detach_plugin("toy"));
	ck_assert_int_eq(toy.stop.successes, 1);
	assert_locked(new_block(100, NULL), 100);
}
END_TEST

START_TEST(a_providers_reason_reaches_the_user)
{
	toy.allocate.error = EIO;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	assert_null(pin_alloc(100, NULL), ENOMEM, "the toy will not allocate");
}
END_TEST

START_TEST(a_method_that_the_provider_lacks_is_refused)
{
	assert_ok(toy_attach(&toy, "toy", TOY_ALLOCATES));
	assert_null(TRY_ALLOCATOR({ PIN_ATK_METHOD, PIN_ATV_METHOD_REGISTER }), ENOTSUP,
		    "cannot register");
}
END_TEST

START_TEST(devices_are_numbered_by_plugin)
{
	pin_device_info_t info = { .struct_size = sizeof(info) };

	toy.device_count = 2;
	second.device_count = 3;
	assert_ok(toy_attach(&toy, "one", TOY_REGISTERS));
	assert_ok(toy_attach(&second, "two", TOY_PROVIDES));
	ck_assert_int_eq(pin_device_count(), 5);
	ck_assert_int_eq(pin_find_device("two", 2), 4);
	ck_assert_str_eq(query_device(4).name, "Toy 2");
	ck_assert(!query_device(1).is_provider && query_device(2).is_provider);
	assert_error(pin_device_info(5, &info), ENODEV, "5");
	assert_error(pin_device_info(-1, &info), ENODEV, "-1");
	assert_error(pin_device_info(0, NULL), EINVAL, "struct");
	assert_error(pin_device_info(0, &(pin_device_info_t){ 0 }), EINVAL, "struct_size");
	ck_assert(pin_find_device("one", 2) == -1 && errno == ENODEV);
	ck_assert(pin_find_device("one", -1) == -1 && errno == ENODEV);
	ck_assert(pin_find_device("three", 0) == -1 && errno == ENODEV);
	ck_assert_int_eq(pin_find_device(NULL, 0), -1);

	assert_ok(pin_detach_plugin("one"));
	ck_assert_int_eq(pin_device_count(), 3);
	ck_assert_int_eq(pin_find_device("two", 2), 2);
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(6 * MIB, "attached plugins"))
		return;
	TCase *tests = add_case(suite, "descriptors");

	tcase_add_test(tests, each_plugin_gets_its_own_user_data);
	tcase_add_test(tests, without_a_provider_regions_are_locked_and_registered);
	tcase_add_test(tests, the_descriptor_and_its_name_are_copied);
	tcase_add_test(tests, null_callbacks_are_never_called);
	tcase_add_test(tests, a_shorter_descriptor_is_not_read_past_its_size);
	tcase_add_test(tests, a_longer_descriptor_is_accepted);
	tcase_add_test(tests, a_malformed_descriptor_is_refused_unstarted);
	tcase_add_loop_test(tests, a_failed_start_is_reported_and_not_stopped, 0, 2);
	tcase_add_test(tests, names_are_unique_and_plugins_are_limited);
	tcase_add_test(tests, devices_are_numbered_by_plugin);

	tests = add_case(suite, "late");
	tcase_add_test(tests, a_late_plugin_receives_what_exists_and_gives_it_back);
	tcase_add_test(tests, a_late_plugin_does_not_get_pageable_regions);
	tcase_add_loop_test(tests, a_late_refusal_is_a_warning_or_under_strict_an_error, 0, 2);
	tcase_add_test(tests, a_plugin_after_the_provider_must_be_able_to_register);
	tcase_add_loop_test(tests, a_provider_can_come_and_go, 0, 2);
	tcase_add_test(tests, a_late_provider_that_cannot_register_serves_every_new_block);
	tcase_add_test(tests, a_pending_hold_prevents_detaching);
	tcase_add_test(tests, a_failed_unregistration_prevents_detaching);

	tests = add_case(suite, "provider");
	tcase_add_loop_test(tests, an_early_plugin_provides_by_its_preferred_method, 0,
			    METHOD_COUNT);
	tcase_add_loop_test(tests, a_provider_can_be_detached_once_its_memory_is_free, 0,
			    METHOD_COUNT);
	tcase_add_test(tests, a_providers_reason_reaches_the_user);
	tcase_add_test(tests, a_method_that_the_provider_lacks_is_refused);
}
