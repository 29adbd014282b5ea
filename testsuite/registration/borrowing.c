/* borrowing.c - ranges that share a page, under a driver that registers each page only once. */
#include "support/plugin-helpers.h"

enum { PAGES = 2, PART = 100, THREADS = 4, STEPS = 500 };

static char *pages;
static struct toy toy;
static atomic_int own_failure_rate; /* in percent, of unregister calls */
static atomic_int borrowed_failure_rate;
static _Atomic(char *) lender;
static void (*while_registering)(const struct pin_range *range);

static void note_lender(const struct pin_range *range)
{
	if (!(range->flags & PIN_RANGE_BORROWED))
		lender = range->base;
	if (while_registering)
		while_registering(range);
}

static int fail_at_the_rate(struct pin_range *range)
{
	static atomic_uint calls;
	int rate = range->flags & PIN_RANGE_BORROWED ? borrowed_failure_rate : own_failure_rate;

	return !(range->flags & PIN_RANGE_LOST) && (int)(calls++ * 37 % 100) < rate ? EIO : 0;
}

static void attach(void)
{
	assert_ok(toy_attach(&toy, "paged", TOY_REGISTERS | TOY_BORROWS));
}

static void set_up(void)
{
	pages = map_pages(PAGES);
	toy.register_range.after_success = note_lender;
	toy.unregister_range.decide = fail_at_the_rate;
	capture_warnings();
}

static void register_two_parts(void)
{
	assert_ok(pin_register(pages, PART));
	assert_ok(pin_register(pages + PART, PART));
}

/* Of those two, the one that is not the lender. */
static char *other_part(void)
{
	return lender == pages ? pages + PART : pages;
}

static void leave_leftover(int rate_for_borrowed)
{
	attach();
	assert_ok(pin_register(pages, PART));
	own_failure_rate = 100;
	borrowed_failure_rate = rate_for_borrowed;
	assert_ok(pin_unregister(pages, PART));
}

static void assert_driver_has(const char *address)
{
	ck_assert(toy_covers(&toy, pages, page_size()));
	ck_assert_int_eq(pin_state(address), PIN_STATE_DEVICE);
	assert_ok(pin_wait_registered());
}

START_TEST(borrower_takes_over_when_a_failed_unregister_is_made_good)
{
	attach();
	register_two_parts();
	own_failure_rate = 100;
	assert_ok(pin_unregister(pages, PART));
	ck_assert_contains(captured_warnings(), "try again later");
	assert_driver_has(pages + PART);
	own_failure_rate = 0;
	pin_trim();
	ck_assert_ptr_eq(lender, pages + PART);
	assert_driver_has(pages + PART);
}
END_TEST

static void end_lender(const struct pin_range *range)
{
	if (range->flags & PIN_RANGE_BORROWED)
		assert_ok(pin_unregister(lender, PART));
}

START_TEST(borrower_takes_over_from_a_lender_that_ends_during_the_call)
{
	register_two_parts();
	while_registering = end_lender;
	attach();
	ck_assert_int_eq(toy.register_range.calls, 3);
	assert_driver_has(lender);
}
END_TEST

static void use_other_page(const struct pin_range *range)
{
	if (!(range->flags & PIN_RANGE_BORROWED) || toy.register_range.calls > 10)
		return;
	assert_ok(pin_register(pages + page_size(), PART));
	assert_ok(pin_unregister(pages + page_size(), PART));
}

START_TEST(borrower_is_left_alone_when_another_page_ends)
{
	register_two_parts();
	while_registering = use_other_page;
	attach();
	ck_assert_int_eq(toy.register_range.calls, 3);
}
END_TEST

START_TEST(new_range_does_not_borrow_a_leftover)
{
	leave_leftover(_i * 100);
	assert_error(pin_register(pages, PART), EEXIST, "earlier registration");
	own_failure_rate = borrowed_failure_rate = 0;
	assert_ok(pin_register(pages, PART));
	assert_driver_has(pages);
}
END_TEST

START_TEST(borrower_that_cannot_take_over_is_reported_until_it_can)
{
	attach();
	register_two_parts();
	borrowed_failure_rate = 100;
	assert_ok(pin_unregister(pages, PART));
	assert_error(pin_wait_registered(), EIO, "failed to register");
	ck_assert_int_eq(pin_state(pages + PART), PIN_STATE_LOCKED);
	ck_assert_int_eq(query_block(pages + PART).refused_count, 1);
	ck_assert_ptr_null(pin_device_pointer(pages + PART, "paged"));
	ck_assert_uint_eq(current_stats().downgrades_registration, 1);
	borrowed_failure_rate = 0;
	pin_trim();
	assert_driver_has(pages + PART);
}
END_TEST

static void *expect_refusal(void *unused)
{
	ck_assert_int_eq(pin_wait_registered(), EIO);
	return unused;
}

START_TEST(waiters_return_while_borrowers_cannot_take_over)
{
	pthread_t threads[THREADS];

	attach();
	for (size_t i = 0; i < 16; i++)
		assert_ok(pin_register(pages + i * PART, PART));
	borrowed_failure_rate = 100;
	assert_ok(pin_unregister(pages, PART));
	toy.unregister_range.delay_us = 1000;
	for (size_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(expect_refusal, NULL);
	for (size_t i = 0; i < THREADS; i++)
		join_thread(threads[i]);
}
END_TEST

START_TEST(failed_detach_leaves_what_is_borrowed_from_the_program)
{
	toy_register_foreign(&toy, pages, page_size());
	attach();
	assert_ok(pin_register(pages, PART));
	borrowed_failure_rate = 100;
	assert_error(pin_detach_plugin("paged"), EIO, "failed to unregister");
	assert_driver_has(pages);
}
END_TEST

static void register_once(void)
{
	toy.unregister_range.hook = NULL;
	assert_ok(pin_register(pages, PART));
}

START_TEST(range_made_during_a_failed_detach_does_not_borrow_a_leftover)
{
	leave_leftover(_i * 100);
	toy.unregister_range.hook = register_once;
	assert_error(pin_detach_plugin("paged"), EIO, "failed to unregister");
	ck_assert_int_eq(pin_state(pages), PIN_STATE_LOCKED);
	ck_assert_int_eq(query_block(pages).refused_count, 1);
	own_failure_rate = borrowed_failure_rate = 0;
	pin_trim();
	assert_driver_has(pages);
}
END_TEST

START_TEST(borrower_takes_over_from_a_leftover_that_a_failed_detach_ended)
{
	register_two_parts();
	attach();
	char *borrower = other_part();

	own_failure_rate = borrowed_failure_rate = 100;
	assert_ok(pin_unregister(lender, PART));
	own_failure_rate = 0;
	assert_error(pin_detach_plugin("paged"), EIO, "failed to unregister");
	borrowed_failure_rate = 0;
	assert_ok(pin_wait_registered());
	assert_driver_has(borrower);
}
END_TEST

START_TEST(refused_range_is_offered_again_when_its_neighbour_ends)
{
	register_two_parts();
	assert_ok(toy_attach(&toy, "exclusive", TOY_REGISTERS | TOY_EXCLUDES));
	char *refused = other_part();

	ck_assert_int_eq(pin_state(refused), PIN_STATE_LOCKED);
	assert_ok(pin_unregister(lender, PART));
	assert_driver_has(refused);
}
END_TEST

START_TEST(refused_range_is_offered_again_when_a_reset_ends_the_leftover)
{
	register_two_parts();
	assert_ok(toy_attach(&toy, "exclusive", TOY_REGISTERS | TOY_EXCLUDES | TOY_RESETS));
	char *refused = other_part();

	own_failure_rate = 100;
	assert_ok(pin_unregister(lender, PART));
	toy_reset(&toy);
	pin_trim();
	assert_driver_has(refused);
}
END_TEST

START_TEST(range_that_the_provider_refused_is_offered_again_too)
{
	toy.allocate.error = ENOMEM;
	assert_ok(toy_attach(&toy, "provider", TOY_PROVIDES | TOY_BORROWS | TOY_RESETS));
	register_two_parts();
	toy.flags |= TOY_EXCLUDES;
	toy_reset(&toy);
	pin_trim();
	char *refused = other_part();

	ck_assert_int_eq(pin_state(refused), PIN_STATE_PAGEABLE);
	ck_assert_int_eq(pin_register(refused, 1), EEXIST);
	assert_ok(pin_unregister(lender, PART));
	assert_driver_has(refused);
}
END_TEST

static void *use_own_part(void *part)
{
	uint64_t seed = (uint64_t)((char *)part - pages);
	bool is_registered = false;

	for (int step = 0; step < STEPS; step++) {
		if (next_random(&seed) % 8 == 0) {
			pin_detach_plugin("paged");
			toy_attach(&toy, "paged", TOY_REGISTERS | TOY_BORROWS);
		} else if (is_registered) {
			assert_ok(pin_unregister(part, PART));
			is_registered = false;
		} else {
			is_registered = pin_register(part, PART) == 0;
		}
	}
	return is_registered ? part : NULL;
}

START_TEST(page_is_pinned_exactly_while_a_range_is_left)
{
	pthread_t threads[THREADS];
	void *left[THREADS];

	own_failure_rate = borrowed_failure_rate = _i * 5;
	attach();
	for (size_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(use_own_part, pages + i * PART);
	for (size_t i = 0; i < THREADS; i++)
		left[i] = join_thread(threads[i]);
	own_failure_rate = borrowed_failure_rate = 0;
	pin_trim();
	assert_ok(pin_wait_registered());
	for (size_t i = 0; i < THREADS; i++) {
		if (!left[i])
			continue;
		assert_driver_has(left[i]);
		assert_ok(pin_unregister(left[i], PART));
	}
	ck_assert(!toy_covers(&toy, pages, page_size()));
	ck_assert_uint_eq(locked_bytes(), 0);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "borrowing");

	tcase_add_checked_fixture(tcase, set_up, NULL);
	tcase_add_test(tcase, borrower_takes_over_when_a_failed_unregister_is_made_good);
	tcase_add_test(tcase, borrower_takes_over_from_a_lender_that_ends_during_the_call);
	tcase_add_test(tcase, borrower_is_left_alone_when_another_page_ends);
	tcase_add_loop_test(tcase, new_range_does_not_borrow_a_leftover, 0, 2);
	tcase_add_test(tcase, borrower_that_cannot_take_over_is_reported_until_it_can);
	tcase_add_test(tcase, borrower_takes_over_from_a_leftover_that_a_failed_detach_ended);
	tcase_add_test(tcase, refused_range_is_offered_again_when_its_neighbour_ends);
	tcase_add_test(tcase, waiters_return_while_borrowers_cannot_take_over);
	tcase_add_test(tcase, failed_detach_leaves_what_is_borrowed_from_the_program);
	tcase_add_loop_test(tcase, range_made_during_a_failed_detach_does_not_borrow_a_leftover, 0,
			    2);
	tcase_add_test(tcase, refused_range_is_offered_again_when_a_reset_ends_the_leftover);
	tcase_add_test(tcase, range_that_the_provider_refused_is_offered_again_too);
	tcase_add_loop_test(tcase, page_is_pinned_exactly_while_a_range_is_left, 0, 10);
}
