/* policy.c - the rule of growth, on figures alone. */
#include "engine/policy.h"

#include "support/helpers.h"

static struct pin_growth plan(size_t size, struct pin_pool_figures figures)
{
	return pin_plan_growth(size, &figures);
}

#define PLAN(size, ...) plan(size, (struct pin_pool_figures){ __VA_ARGS__ })

START_TEST(a_first_large_request_pins_its_own_size)
{
	ck_assert_uint_eq(PLAN(129 * MIB, .idle = 0).size, 129 * MIB);
	ck_assert_uint_eq(PLAN(129 * MIB, .can_advance = true).reserve, 0);
}
END_TEST

START_TEST(a_region_that_replaces_another_is_rounded_up)
{
	ck_assert_uint_eq(PLAN(33 * MIB, .bytes = 32 * MIB, .idle = 32 * MIB).size, 48 * MIB);
	ck_assert_uint_eq(PLAN(49 * MIB, .bytes = 48 * MIB, .idle = 48 * MIB).size, 64 * MIB);
	ck_assert_uint_eq(PLAN(33 * MIB, .bytes = 32 * MIB, .idle = 14 * MIB).size, 33 * MIB);
	ck_assert_uint_eq(PLAN(33 * MIB, .bytes = 32 * MIB, .peak = 80 * MIB).size, 48 * MIB);
	ck_assert_uint_eq(PLAN(33 * MIB, .idle = GIB, .has_whole_blocks = true).size, 33 * MIB);
}
END_TEST

START_TEST(idle_regions_go_only_to_stay_near_the_peak)
{
	ck_assert_uint_eq(PLAN(64 * MIB, .peak = 500 * MIB).keep, 600 * MIB - 64 * MIB);
	ck_assert_uint_eq(PLAN(64 * MIB, .taken = 936 * MIB).keep, 1200 * MIB - 64 * MIB);
	ck_assert_uint_eq(PLAN(4 * MIB, .peak = 600 * MIB, .was_barred = true).keep, SIZE_MAX);
}
END_TEST

START_TEST(small_requests_share_regions_that_grow_with_their_kin)
{
	ck_assert_uint_eq(PLAN(4 * KIB, .bytes = 10 * GIB).size, 2 * MIB);
	ck_assert_uint_eq(PLAN(4 * KIB, .similar = 100 * MIB).size, 6 * MIB);
	ck_assert_uint_eq(PLAN(4 * KIB, .similar = 10 * GIB).size, PIN_MOST_STEP);
	ck_assert_uint_eq(PLAN(4 * KIB, .similar = 100 * MIB).reserve, 0);
}
END_TEST

START_TEST(mlock_begins_a_page_at_a_time)
{
	struct pin_growth first = PLAN(4 * KIB, .can_advance = true);

	ck_assert(first.size == 4 * KIB && first.reserve == 2 * MIB);
	ck_assert_uint_eq(PLAN(4 * KIB, .can_advance = true, .bytes = MIB, .similar = MIB).size,
			  MIB / 4);
	ck_assert_uint_eq(PLAN(4 * KIB, .can_advance = true, .bytes = GIB, .similar = GIB).reserve,
			  0);
}
END_TEST

START_TEST(a_block_stays_out_of_a_region_that_dwarfs_it_and_its_kin)
{
	ck_assert_uint_lt(pin_largest_area_for(3 * MIB), 600 * MIB);
	ck_assert_uint_lt(pin_largest_area_with_similar(3 * MIB, 0), 600 * MIB);
	ck_assert_uint_ge(pin_largest_area_with_similar(4 * KIB, 40 * MIB), 600 * MIB);
	ck_assert_uint_ge(pin_largest_area_for(4 * KIB), PIN_MOST_STEP);
}
END_TEST

START_TEST(a_shrinking_block_moves_once_for_each_halving)
{
	int moves = 0;

	for (size_t size = 16 * MIB; size > 4 * KIB; size -= 4 * KIB)
		moves += pin_shrinking_strands(16 * MIB, size, size - 4 * KIB);
	ck_assert_int_eq(moves, 5);
	ck_assert(pin_shrinking_strands(16 * MIB, 16 * MIB, 64 * KIB));
	ck_assert(pin_shrinking_strands(600 * MIB, 200 * MIB, 64 * KIB));
	ck_assert(!pin_shrinking_strands(16 * MIB, 400 * KIB, 64 * KIB));
}
END_TEST

START_TEST(any_plan_serves_its_request_and_wastes_little)
{
	uint64_t seed = 1;

	for (int round = 0; round < 100000; round++) {
		size_t size = pin_round_up(random_size(&seed, 100 * GIB), PIN_GRANULE);
		struct pin_pool_figures figures = { .taken = random_size(&seed, 100 * GIB),
						    .idle = random_size(&seed, 100 * GIB),
						    .can_advance = round % 2 };

		figures.similar = next_random(&seed) % figures.taken;
		figures.bytes = figures.taken + figures.idle;
		figures.peak = figures.taken + random_size(&seed, 100 * GIB);
		struct pin_growth growth = pin_plan_growth(size, &figures);
		size_t most = size < PIN_OWN_REGION_FROM ? PIN_MOST_STEP : size + size / 2;

		ck_require(growth.size >= size && growth.size <= most, "%zu for %zu", growth.size,
			   size);
		ck_require(!growth.reserve || (figures.can_advance && growth.reserve > growth.size),
			   "a reserve of %zu for %zu", growth.reserve, growth.size);
		ck_require(growth.keep + growth.size >= figures.peak, "it keeps too little");
	}
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "policy");

	tcase_add_test(tests, a_first_large_request_pins_its_own_size);
	tcase_add_test(tests, a_region_that_replaces_another_is_rounded_up);
	tcase_add_test(tests, idle_regions_go_only_to_stay_near_the_peak);
	tcase_add_test(tests, small_requests_share_regions_that_grow_with_their_kin);
	tcase_add_test(tests, mlock_begins_a_page_at_a_time);
	tcase_add_test(tests, a_block_stays_out_of_a_region_that_dwarfs_it_and_its_kin);
	tcase_add_test(tests, a_shrinking_block_moves_once_for_each_halving);
	tcase_add_test(tests, any_plan_serves_its_request_and_wastes_little);
}
