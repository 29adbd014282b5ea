/* ranges.c - registered ranges beside each other's calls, and their holds. */
#include "support/plugin-helpers.h"

#include <unistd.h>

static struct toy toy;
static atomic_bool may_go_on;

static int stall_if_large(struct pin_range *range)
{
	while (range->length == MIB && !may_go_on)
		usleep(1000);
	return 0;
}

static void *register_large(void *start)
{
	assert_ok(pin_register(start, MIB));
	return NULL;
}

static void register_in_child(void *start)
{
	static struct toy own;

	assert_ok(toy_attach(&own, "child's", TOY_PROVIDES));
	assert_ok(pin_register(start, 100));
}

START_TEST(a_range_waits_only_for_those_that_share_a_page)
{
	char *pages = map_pages(2 * MIB / page_size());

	toy.register_range.decide = stall_if_large;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	pthread_t large = start_thread(register_large, pages);

	toy_await(&toy.register_range, 1);
	assert_ok(pin_register(pages + MIB, 100));
	assert_ok(pin_unregister(pages + MIB, 100));
	in_child(register_in_child, pages);
	pthread_t timer = start_thread(set_later, &may_go_on);

	assert_ok(pin_register(pages + 10, 100));
	ck_assert(may_go_on && toy.ranges == 1);
	join_thread(large);
	join_thread(timer);
}
END_TEST

static void *come_and_go(void *start)
{
	while (pin_register(start, 1) == 0 && !toy_covers(&toy, start, 2))
		assert_ok(pin_unregister(start, 1));
	return NULL;
}

/* The small ones go on until they find themselves inside the large one. */
START_TEST(small_ranges_do_not_starve_a_large_one)
{
	char *pages = map_pages(2 * MIB / page_size());
	pthread_t threads[16];

	toy.register_range.delay_us = toy.unregister_range.delay_us = 5000;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(come_and_go, pages + (size_t)(i + 1) * 64 * KIB);
	toy_await(&toy.register_range, 50);
	assert_ok(pin_register(pages, 2 * MIB));
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
}
END_TEST

START_TEST(unregistering_waits_for_its_own_holds_alone)
{
	atomic_bool are_done[2] = { false, false };
	char *pages = map_pages(2);

	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	assert_error(pin_hold(pages, flag_is_set, are_done), ENOENT, "registered range");
	for (int i = 0; i < 2; i++) {
		char *start = pages + i * page_size();

		assert_ok(pin_register(start, 100));
		assert_ok(pin_hold(start + 99, flag_is_set, &are_done[i]));
		assert_ok(pin_hold_device(start, "toy", (uintptr_t)&are_done[i]));
		ck_assert_int_eq(query_block(start).holds, 2);
	}
	pthread_t timer = start_thread(set_later, are_done);

	assert_ok(pin_unregister(pages, 0));
	ck_assert(are_done[0] && toy.ranges == 1 && current_stats().held_bytes == 0);
	are_done[1] = true;
	assert_ok(pin_wait_holds());
	ck_assert_int_eq(query_block(pages + page_size()).holds, 0);
	join_thread(timer);
}
END_TEST

static int hold_again(void *start)
{
	static atomic_bool never;

	assert_ok(pin_hold(start, flag_is_set, &never));
	return 1;
}

START_TEST(unregistering_does_not_wait_for_later_holds)
{
	char *pages = map_pages(1);

	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	assert_ok(pin_register(pages, 200));
	assert_ok(pin_register(pages, 100));
	assert_ok(pin_hold(pages, hold_again, pages));
	assert_ok(pin_unregister(pages, 100));
	ck_assert_int_eq(query_block(pages).holds, 1);
}
END_TEST

static int unregister_from_callback(void *start)
{
	assert_error(pin_unregister(start, 0), EDEADLK, "hold's callback");
	return 1;
}

START_TEST(a_hold_that_cannot_be_seen_out_keeps_the_range)
{
	atomic_bool is_done = true;
	char *pages = map_pages(1);

	capture_warnings();
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	assert_ok(pin_register(pages, 100));
	assert_ok(pin_hold(pages, unregister_from_callback, pages));
	assert_ok(pin_wait_holds());
	assert_ok(pin_hold_device(pages, "toy", (uintptr_t)&is_done));
	toy.hold_poll.error = EIO;
	assert_error(pin_unregister(pages, 100), EIO, "whether a hold has ended");
	ck_assert(toy_covers(&toy, pages, 100));
	toy.hold_poll.error = 0;
	assert_ok(pin_unregister(pages, 100));
}
END_TEST

static uint32_t ends_alone(void *unused, uintptr_t token)
{
	(void)unused, (void)token;
	return PIN_HOLD_ENDS_ALONE;
}

START_TEST(a_range_or_reservation_at_the_limit_waits_for_held_blocks)
{
	struct pin_plugin descriptor = toy_descriptor(&toy, "toy", TOY_PROVIDES);
	char *pages = map_pages(3 * MIB / page_size());
	atomic_bool is_done = false;

	setenv("PINALLOC_MAX", "5M", 1);
	descriptor.hold_flags = _i & 2 ? ends_alone : NULL;
	assert_ok(pin_attach_plugin(&descriptor, &toy));
	pin_free_after(must_alloc(3 * MIB, NULL), "toy", (uintptr_t)&is_done);
	pthread_t timer = start_thread(set_later, _i & 2 ? &is_done : &may_go_on);
	int code = _i & 1 ? pin_register(pages, 3 * MIB) : pin_reserve(3 * MIB, NULL);

	if (_i & 2)
		assert_ok(code);
	else
		assert_error(code, ENOMEM, "holds keep 3");
	join_thread(timer);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "ranges");

	tcase_add_test(tcase, a_range_waits_only_for_those_that_share_a_page);
	tcase_add_test(tcase, small_ranges_do_not_starve_a_large_one);
	tcase_add_test(tcase, unregistering_waits_for_its_own_holds_alone);
	tcase_add_test(tcase, unregistering_does_not_wait_for_later_holds);
	tcase_add_test(tcase, a_hold_that_cannot_be_seen_out_keeps_the_range);
	tcase_add_loop_test(tcase, a_range_or_reservation_at_the_limit_waits_for_held_blocks, 0, 4);
}
