/* holes.c - free pages between live blocks stop counting against a limit, and come back on demand.
 */
#include "support/plugin-helpers.h"

enum { PIECE = 64 * KIB, PIECES = 110, APART = 28 };

static struct toy toy;
static char *pieces[PIECES];

/* Leaves four blocks alive, spread over 7 MiB. */
static void leave_survivors(void)
{
	for (int i = 0; i < PIECES; i++)
		pieces[i] = new_block(PIECE, NULL);
	for (int i = 0; i < PIECES; i++)
		if (i % APART != APART - 3)
			pin_free(pieces[i]);
}

static void check_survivors(void *unused)
{
	(void)unused;
	for (int i = APART - 3; i < PIECES; i += APART)
		ck_assert(is_intact(pieces[i], PIECE));
}

static void end_survivors(void)
{
	check_survivors(NULL);
	for (int i = APART - 3; i < PIECES; i += APART)
		pin_free(pieces[i]);
	assert_nothing_left();
}

START_TEST(survivors_leave_room_under_a_limit)
{
	if (_i)
		setenv("PINALLOC_MAX", "8M", 1);
	else
		limit_memlock(8 * MIB);
	leave_survivors();
	char *large = must_alloc(7 * MIB, NULL);

	assert_locked(large, 7 * MIB);
	for (int i = APART - 3; i < PIECES; i += APART)
		assert_locked(pieces[i], PIECE);
	pin_free(large);
	end_survivors();
}
END_TEST

START_TEST(a_trim_unlocks_the_pages_between)
{
	leave_survivors();
	ck_assert_uint_ge(pin_trim(), 6 * MIB);
	ck_assert_uint_le(locked_bytes(), 4 * (PIECE + 2 * page_size()));
	ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
	ck_assert_int_eq(pin_state(pieces[APART + 10]), PIN_STATE_UNKNOWN);
	end_survivors();
}
END_TEST

START_TEST(holes_are_filled_before_a_region_is_made)
{
	void *blocks[40];

	leave_survivors();
	pin_trim();
	size_t regions = current_stats().regions;

	for (int i = 0; i < COUNT_OF(blocks); i++) {
		blocks[i] = must_succeed(pin_calloc(1, PIECE, NULL));
		assert_locked(blocks[i], PIECE);
		ck_assert_uint_ge(resident_pages(blocks[i], PIECE) * page_size(), PIECE);
		ck_assert(is_zeroed(blocks[i], PIECE));
	}
	ck_assert_uint_eq(current_stats().regions, regions);
	ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
	free_many(blocks, COUNT_OF(blocks));
	end_survivors();
}
END_TEST

START_TEST(a_late_driver_gets_a_region_with_its_holes)
{
	leave_survivors();
	pin_trim();
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	for (int i = APART - 3; i < PIECES; i += APART)
		ck_assert(is_known_to(pieces[i], "toy"));
	ck_assert_uint_eq(current_stats().pinned_bytes, toy.bytes);
	char *later = new_block(PIECE, NULL);

	ck_assert(is_known_to(later, "toy"));
	pin_free(later);
	end_survivors();
	ck_assert_int_eq(toy.ranges, 0);
}
END_TEST

static void go_on_in_child(void *unused)
{
	check_survivors(unused);
	assert_locked(must_alloc(PIECE, NULL), PIECE);
}

START_TEST(a_child_inherits_the_survivors)
{
	leave_survivors();
	pin_trim();
	in_child(go_on_in_child, NULL);
	end_survivors();
}
END_TEST

/* As with libgomp's own pinned allocator. */
START_TEST(a_few_small_sizes_lock_one_page)
{
	must_alloc(10, NULL);
	must_alloc(20, NULL);
	must_alloc(10, NULL);
	ck_assert_uint_eq(locked_bytes(), page_size());
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "holes"))
		skip_program("the memlock limit is too low");
	if (has_red_zones())
		skip_program("red zones change the blocks' sizes");
	TCase *tcase = add_case(suite, "holes");

	tcase_add_loop_test(tcase, survivors_leave_room_under_a_limit, 0, 2);
	tcase_add_test(tcase, a_trim_unlocks_the_pages_between);
	tcase_add_test(tcase, holes_are_filled_before_a_region_is_made);
	tcase_add_test(tcase, a_late_driver_gets_a_region_with_its_holes);
	tcase_add_test(tcase, a_child_inherits_the_survivors);
	tcase_add_test(tcase, a_few_small_sizes_lock_one_page);
}
