/* locking.c - how much mlock takes, and what happens at the memlock limit. */
#include "support/helpers.h"

#include <sys/syscall.h>
#include <unistd.h>

static const size_t five_sizes[][5] = {
	{ 16, 64, 256, 1024, 4096 },
	{ 24, 100, 700, 3000, 9000 },
	{ 12000, 10000, 8000, 6000, 1 },
};
static const size_t small_sizes[] = { 64, 1000, 4096, 20000 };

static void *blocks[8 * MIB / 64 + 1];

static size_t pages_under(const void *block, size_t size)
{
	return ((uintptr_t)block + size - 1) / page_size() - (uintptr_t)block / page_size() + 1;
}

START_TEST(small_program_locks_only_the_pages_of_its_blocks)
{
	size_t pages = 0;

	pin_init_allocator(0, NULL);
	ck_assert_uint_eq(current_stats().regions, 0);
	ck_assert_uint_eq(locked_bytes(), 0);
	for (int i = 0; i < COUNT_OF(five_sizes[_i]); i++) {
		char *block = must_alloc(five_sizes[_i][i], NULL);

		pages += pages_under(block, pin_usable_size(block));
		assert_locked(block, pin_usable_size(block));
		ck_assert_uint_le(locked_bytes(), pages * page_size());
	}
}
END_TEST

START_TEST(locking_goes_page_by_page_and_then_in_growing_steps)
{
	size_t locked = 0;
	int steps = 0;

	for (size_t used = 256; used <= 4 * MIB; used += 256) {
		must_alloc(256, NULL);
		if (used % (4 * KIB) != 0)
			continue;
		size_t now = locked_bytes();

		ck_assert_uint_ge(now, used);
		ck_assert_uint_le(now,
				  used <= 48 * KIB ? used + page_size() : 2 * used + 128 * KIB);
		steps += now != locked;
		locked = now;
	}
	ck_assert_int_le(steps, 64);
}
END_TEST

START_TEST(five_sizes_fit_in_64_kib)
{
	limit_memlock(64 * KIB);
	for (int i = 0; i < COUNT_OF(five_sizes[_i]); i++)
		assert_locked(must_alloc(five_sizes[_i][i], NULL), five_sizes[_i][i]);
}
END_TEST

START_TEST(hitting_the_limit_names_it_with_the_use_and_the_remedy)
{
	limit_memlock(1536 * KIB);
	assert_ok(pin_reserve(512 * KIB, NULL));
	must_alloc(300 * KIB, NULL);
	ck_assert_uint_eq(locked_bytes(), 512 * KIB);
	assert_null(pin_alloc(2 * MIB, NULL), ENOMEM, "memlock limit");
	ck_assert_contains(pin_last_error(), "1.5 MiB");
	ck_assert_contains(pin_last_error(), "512 KiB");
	ck_assert_contains(pin_last_error(), "ulimit -l");
	ck_assert_uint_eq(locked_bytes(), 512 * KIB);
}
END_TEST

START_TEST(amount_in_use_includes_the_locks_of_others)
{
	limit_memlock(MIB);
	ck_assert_int_eq(syscall(SYS_mlock, map_pages(768 * KIB / page_size()), 768 * KIB), 0);
	assert_null(pin_alloc(512 * KIB, NULL), ENOMEM, "768 KiB");
	assert_locked(must_alloc(128 * KIB, NULL), 128 * KIB);
}
END_TEST

START_TEST(limit_of_zero_is_a_clean_error_until_it_is_raised)
{
	limit_memlock(0);
	assert_null(pin_alloc(64, NULL), ENOMEM, "memlock limit");
	assert_null(pin_alloc(MIB, NULL), ENOMEM, "ulimit -l");
	assert_nothing_left();
	limit_memlock(MIB);
	assert_locked(must_alloc(64, NULL), 64);
}
END_TEST

START_TEST(freed_small_blocks_make_room_for_one_large)
{
	int count = (int)(6000000 / small_sizes[_i]);

	limit_memlock(8 * MIB);
	alloc_many(blocks, count, small_sizes[_i], NULL);
	free_many(blocks, count);
	char *large = must_alloc(7 * MIB, NULL);

	assert_locked(large, 7 * MIB);
	pin_free(large);
	alloc_many(blocks, count, small_sizes[_i], NULL);
}
END_TEST

START_TEST(limit_can_be_used_almost_to_the_end)
{
	size_t size = _i < COUNT_OF(small_sizes) ? small_sizes[_i] : 200 * KIB;

	limit_memlock(5 * MIB);
	int count = alloc_until_refused(blocks, COUNT_OF(blocks), size, NULL);

	ck_assert_contains(pin_last_error(), "memlock limit");
	ck_assert_uint_ge(current_stats().live_bytes, 5 * MIB * 9 / 10);
	ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
	assert_locked(blocks[count - 1], size);
	free_many(blocks, count);
	assert_nothing_left();
}
END_TEST

START_TEST(whole_limit_can_be_one_block)
{
	limit_memlock(4 * MIB);
	use_small_blocks();
	assert_locked(must_alloc(4 * MIB, NULL), 4 * MIB);
}
END_TEST

START_TEST(failing_request_takes_back_other_caches_and_pools)
{
	struct idle_thread idle;

	limit_memlock(4 * MIB);
	start_idle_thread(&idle, use_small_blocks);
	pin_free(must_alloc(MIB, NEW_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_OFF })));
	char *block = must_alloc(4 * MIB - 128 * KIB, NULL);

	assert_locked(block, 4 * MIB - 128 * KIB);
	pin_free(block);
	end_idle_thread(&idle);
}
END_TEST

START_TEST(one_small_block_does_not_keep_a_freed_large_one_locked_at_the_limit)
{
	limit_memlock(8 * MIB);
	pin_free(must_alloc(5 * MIB, NULL));
	char *small = must_alloc(64, NULL);

	assert_locked(must_alloc(6 * MIB, NULL), 6 * MIB);
	assert_locked(small, 64);
}
END_TEST

START_TEST(large_request_pins_little_extra)
{
	size_t size = 129 * MIB;
	char *block = must_succeed(pin_calloc(1, size, NULL));

	assert_locked(block, size);
	ck_assert_uint_le(locked_bytes(), 132 * MIB);
	ck_assert_uint_eq(resident_pages(block, size), pages_under(block, size));
	ck_assert(is_zeroed(block, size));
	pin_free(block);
	assert_nothing_left();
}
END_TEST

START_TEST(reservation_is_locked_at_once_and_serves_requests)
{
	assert_ok(pin_reserve(3 * MIB, NULL));
	ck_assert_uint_eq(locked_bytes(), 3 * MIB);
	uint64_t calls = current_stats().kernel_calls;

	use_small_blocks();
	pin_free(must_alloc(MIB, NULL));
	ck_assert_uint_eq(current_stats().kernel_calls, calls);

	/* A request that finds no room releases idle regions, but not this one. */
	pin_free(must_alloc(4 * MIB, NULL));
	ck_assert_uint_ge(locked_bytes(), 7 * MIB);
	assert_nothing_left();
}
END_TEST

START_TEST(reserving_nothing_does_nothing)
{
	assert_ok(pin_reserve(0, NULL));
	ck_assert_uint_eq(current_stats().regions, 0);
}
END_TEST

START_TEST(trim_unlocks_what_a_shrunken_block_left)
{
	char *block = must_succeed(pin_realloc(must_alloc(6 * MIB, NULL), 100, NULL));

	pin_trim();
	assert_locked(block, 100);
	ck_assert_uint_le(locked_bytes(), 256 * KIB);
	ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "locking");

	if (runs_if(page_size() == 4 * KIB && !has_red_zones(), "locking little",
		    "4 KiB pages and blocks without red zones") &&
	    can_lock(64 * KIB, "locking little")) {
		tcase_add_loop_test(tcase, small_program_locks_only_the_pages_of_its_blocks, 0,
				    COUNT_OF(five_sizes));
		tcase_add_loop_test(tcase, five_sizes_fit_in_64_kib, 0, COUNT_OF(five_sizes));
	}
	if (!can_lock(8 * MIB, "the memlock limit"))
		return;
	tcase_add_test(tcase, hitting_the_limit_names_it_with_the_use_and_the_remedy);
	tcase_add_test(tcase, amount_in_use_includes_the_locks_of_others);
	tcase_add_test(tcase, reserving_nothing_does_nothing);
	tcase_add_test(tcase, trim_unlocks_what_a_shrunken_block_left);
	tcase_add_test(tcase, limit_of_zero_is_a_clean_error_until_it_is_raised);
	tcase_add_test(tcase, failing_request_takes_back_other_caches_and_pools);
	tcase_add_test(tcase, one_small_block_does_not_keep_a_freed_large_one_locked_at_the_limit);
	tcase_add_test(tcase, reservation_is_locked_at_once_and_serves_requests);
	if (can_lock(132 * MIB, "a request of 129 MiB"))
		tcase_add_test(tcase, large_request_pins_little_extra);
	if (!runs_if(!has_red_zones(), "filling the limit", "blocks without red zones"))
		return;
	tcase_add_test(tcase, locking_goes_page_by_page_and_then_in_growing_steps);
	tcase_add_loop_test(tcase, freed_small_blocks_make_room_for_one_large, 0,
			    COUNT_OF(small_sizes));
	tcase_add_loop_test(tcase, limit_can_be_used_almost_to_the_end, 0,
			    COUNT_OF(small_sizes) + 1);
	tcase_add_test(tcase, whole_limit_can_be_one_block);
}
