/* borrowing.c - ranges that share a page, under a driver that registers each page only once. */
#include "support/device.h"
#include "support/helpers.h"

#include <pinalloc-plugin.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { PAGES = 2, PART = 100, THREADS = 4, STEPS = 500 };

static char *pages;
static atomic_bool is_pinned[PAGES];
static atomic_int register_calls;
static atomic_int own_failure_rate; /* in percent, of unregister calls */
static atomic_int borrowed_failure_rate;
static _Atomic(char *) lender;
static void (*while_registering)(const struct pin_range *range);
static void (*while_unregistering)(void);
static uint64_t resets;

static atomic_bool *page_of(const struct pin_range *range)
{
	return &is_pinned[(size_t)((char *)range->base - pages) / page_size()];
}

static int pin_page(void *unused, struct pin_range *range)
{
	(void)unused;
	register_calls++;
	if (atomic_exchange(page_of(range), true))
		range->flags |= PIN_RANGE_BORROWED;
	else
		lender = range->base;
	if (while_registering)
		while_registering(range);
	return 0;
}

static int unpin_page(void *unused, struct pin_range *range)
{
	static atomic_uint calls;
	bool is_borrowed = range->flags & PIN_RANGE_BORROWED;

	(void)unused;
	if (while_unregistering)
		while_unregistering();
	if (range->flags & PIN_RANGE_LOST)
		return 0;
	if ((int)(calls++ * 37 % 100) < (is_borrowed ? borrowed_failure_rate : own_failure_rate))
		return EIO;
	if (!is_borrowed)
		*page_of(range) = false;
	return 0;
}

static const struct pin_plugin *const paged =
	PLUGIN("paged", .register_range = pin_page, .unregister_range = unpin_page);

static void attach(void)
{
	assert_ok(pin_attach_plugin(paged, NULL));
}

static void set_up(void)
{
	pages = map_pages(PAGES);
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
	ck_assert(is_pinned[0]);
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
	ck_assert_int_eq(register_calls, 3);
	assert_driver_has(lender);
}
END_TEST

static void use_other_page(const struct pin_range *range)
{
	if (!(range->flags & PIN_RANGE_BORROWED) || register_calls > 10)
		return;
	assert_ok(pin_register(pages + page_size(), PART));
	assert_ok(pin_unregister(pages + page_size(), PART));
}

START_TEST(borrower_is_left_alone_when_another_page_ends)
{
	register_two_parts();
	while_registering = use_other_page;
	attach();
	ck_assert_int_eq(register_calls, 3);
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

static void take_a_while(void)
{
	usleep(1000);
}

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
	while_unregistering = take_a_while;
	for (size_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(expect_refusal, NULL);
	for (size_t i = 0; i < THREADS; i++)
		join_thread(threads[i]);
}
END_TEST

START_TEST(failed_detach_leaves_what_is_borrowed_from_the_program)
{
	is_pinned[0] = true;
	attach();
	assert_ok(pin_register(pages, PART));
	borrowed_failure_rate = 100;
	assert_error(pin_detach_plugin("paged"), EIO, "failed to unregister");
	assert_driver_has(pages);
}
END_TEST

static void register_once(void)
{
	while_unregistering = NULL;
	assert_ok(pin_register(pages, PART));
}

START_TEST(range_made_during_a_failed_detach_does_not_borrow_a_leftover)
{
	leave_leftover(_i * 100);
	while_unregistering = register_once;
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

static int refuse_shared_page(void *unused, struct pin_range *range)
{
	return *page_of(range) ? EEXIST : pin_page(unused, range);
}

START_TEST(refused_range_is_offered_again_when_its_neighbour_ends)
{
	register_two_parts();
	assert_ok(pin_attach_plugin(PLUGIN("exclusive", .register_range = refuse_shared_page,
					   .unregister_range = unpin_page),
				    NULL));
	char *refused = other_part();

	ck_assert_int_eq(pin_state(refused), PIN_STATE_LOCKED);
	assert_ok(pin_unregister(lender, PART));
	assert_driver_has(refused);
}
END_TEST

static uint64_t count_resets(void *unused)
{
	(void)unused;
	return resets;
}

static int is_lost(void *unused, const struct pin_range *range)
{
	(void)unused;
	return !*page_of(range);
}

static void reset(void)
{
	is_pinned[0] = false;
	resets++;
	pin_trim();
}

START_TEST(refused_range_is_offered_again_when_a_reset_ends_the_leftover)
{
	register_two_parts();
	assert_ok(pin_attach_plugin(PLUGIN("exclusive", .register_range = refuse_shared_page,
					   .unregister_range = unpin_page,
					   .count_resets = count_resets, .is_lost = is_lost),
				    NULL));
	char *refused = other_part();

	own_failure_rate = 100;
	assert_ok(pin_unregister(lender, PART));
	reset();
	assert_driver_has(refused);
}
END_TEST

static int pin_unless_reset(void *unused, struct pin_range *range)
{
	return resets ? refuse_shared_page(unused, range) : pin_page(unused, range);
}

static int have_no_memory(void *unused, struct pin_range *range)
{
	(void)unused;
	(void)range;
	return ENOMEM;
}

START_TEST(range_that_the_provider_refused_is_offered_again_too)
{
	assert_ok(pin_attach_plugin(
		PLUGIN("provider", .allocate = have_no_memory, .release = have_no_memory,
		       .register_range = pin_unless_reset, .unregister_range = unpin_page,
		       .count_resets = count_resets, .is_lost = is_lost),
		NULL));
	register_two_parts();
	reset();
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
			pin_attach_plugin(paged, NULL);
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
	ck_assert(!is_pinned[0]);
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
