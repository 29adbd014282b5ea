/* reuse.c - freed memory is found again: best fit, coalescing, and no call to the kernel. */
#include "support/filter.h"
#include "support/helpers.h"

START_TEST(best_fit_takes_the_smallest_hole)
{
	const size_t holes[] = { 600 * KIB, 200 * KIB, 400 * KIB };
	void *blocks[COUNT_OF(holes)];

	assert_ok(pin_reserve(4 * MIB, NULL));
	for (int i = 0; i < COUNT_OF(holes); i++) {
		blocks[i] = must_alloc(holes[i], NULL);
		must_alloc(128 * KIB, NULL);
	}
	free_many(blocks, COUNT_OF(blocks));
	ck_assert(ranges_overlap(must_alloc(300 * KIB, NULL), 1, blocks[2], holes[2]));
	ck_assert(ranges_overlap(must_alloc(190 * KIB, NULL), 1, blocks[1], holes[1]));
	ck_assert(ranges_overlap(must_alloc(250 * KIB, NULL), 1, blocks[0], holes[0]));
	ck_assert(ranges_overlap(must_alloc(250 * KIB, NULL), 1, blocks[0], holes[0]));
}
END_TEST

START_TEST(neighbours_coalesce_in_any_order)
{
	void *blocks[24];
	uint64_t seed = (uint64_t)_i;

	assert_ok(pin_reserve(4 * MIB, NULL));
	alloc_many(blocks, COUNT_OF(blocks), 100 * KIB, NULL);
	void *region = query_block(blocks[0]).region;

	for (int left = COUNT_OF(blocks); left > 0; left--) {
		uint64_t chosen = next_random(&seed) % (uint64_t)left;

		pin_free(blocks[chosen]);
		blocks[chosen] = blocks[left - 1];
	}
	ck_assert_ptr_eq(query_block(must_alloc(4 * MIB - 128 * KIB, NULL)).region, region);
	ck_assert_uint_eq(locked_bytes(), 4 * MIB);
}
END_TEST

START_TEST(shrinking_gives_the_tail_back)
{
	char *block = must_alloc(3 * MIB, NULL);
	size_t locked = locked_bytes();

	must_succeed(pin_realloc(block, 256 * KIB, NULL));
	must_alloc(2 * MIB, NULL);
	ck_assert_uint_le(locked_bytes(), locked + 512 * KIB);
}
END_TEST

START_TEST(memory_moves_between_size_classes)
{
	static void *blocks[2 * MIB / 64];

	for (size_t size = 64; size <= 512 * KIB; size += size / 3) {
		int count = (int)(2 * MIB / size);

		alloc_many(blocks, count, size, NULL);
		free_many(blocks, count);
	}
	/* Each of the thirty sizes took 2 MiB. */
	ck_assert_uint_le(current_stats().peak_pinned_bytes, 8 * MIB);
}
END_TEST

START_TEST(churn_pins_little_more_than_is_live)
{
	static void *blocks[100000];
	static size_t sizes[COUNT_OF(blocks)];
	uint64_t seed = 1;
	size_t live = 0;

	for (int step = 0; step < 5 * COUNT_OF(blocks); step++) {
		uint64_t i = step < COUNT_OF(blocks) ? (uint64_t)step
						     : next_random(&seed) % COUNT_OF(blocks);

		pin_free(blocks[i]);
		live -= sizes[i];
		sizes[i] = 16 * random_size(&seed, 255);
		blocks[i] = must_alloc(sizes[i], NULL);
		live += sizes[i];
	}
	ck_assert_uint_le(locked_bytes(), live * 13 / 10);
}
END_TEST

static void mixed_workload(void)
{
	void *blocks[32] = { NULL };
	uint64_t seed = 1;

	for (int step = 0; step < 20000; step++) {
		void **block = &blocks[next_random(&seed) % COUNT_OF(blocks)];
		size_t size = random_size(&seed, 200 * KIB);

		if (step % 4 == 0) {
			*block = pin_realloc(*block, size, NULL);
		} else {
			pin_free(*block);
			*block = step % 4 == 1 ? pin_aligned_calloc(256, 1, size, NULL)
					       : pin_alloc(size, NULL);
		}
		ck_require(pin_state(*block) == PIN_STATE_LOCKED, "%s", pin_last_error());
	}
	free_many(blocks, COUNT_OF(blocks));
}

static void warm_up(void)
{
	for (int i = 0; i < 3; i++)
		mixed_workload();
}

static void large_pairs(void)
{
	for (int i = 0; i < 1000; i++)
		pin_free(must_alloc(3 * MIB, NULL));
}

START_TEST(warm_pool_makes_no_system_call)
{
	ck_assert_int_eq(first_call_made_by(warm_up, mixed_workload), -1);
	ck_assert_int_eq(first_call_made_by(large_pairs, large_pairs), -1);

	/* The judge does see a pool that has to grow. */
	ck_assert_int_ne(first_call_made_by(use_small_blocks, large_pairs), -1);
}
END_TEST

START_TEST(bookkeeping_does_not_grow_with_time)
{
	uint64_t settled = 0;

	for (int round = 0; round < 300; round++) {
		pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, MIB });

		use_small_blocks();
		must_alloc(100, allocator);
		must_alloc(100 * KIB, allocator);
		pin_destroy_allocator(allocator);
		pin_trim();
		if (round == 20)
			settled = current_stats().metadata_bytes;
	}
	ck_assert_uint_le(current_stats().metadata_bytes, settled);
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "the heap"))
		return;
	TCase *tcase = add_case(suite, "heap");

	tcase_add_test(tcase, best_fit_takes_the_smallest_hole);
	tcase_add_loop_test(tcase, neighbours_coalesce_in_any_order, 0, 4);
	tcase_add_test(tcase, shrinking_gives_the_tail_back);
	tcase_add_test(tcase, memory_moves_between_size_classes);
	tcase_add_test(tcase, bookkeeping_does_not_grow_with_time);
	if (!runs_if(!has_sanitizer(), "overhead and system calls", "a build without sanitizers"))
		return;
	if (can_lock(128 * MIB, "churn"))
		tcase_add_test(tcase, churn_pins_little_more_than_is_live);
	if (can_filter_calls("no system call"))
		tcase_add_test(tcase, warm_pool_makes_no_system_call);
}
