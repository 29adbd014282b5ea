/* cliffs.c - ordinary patterns of use that must not multiply memory, copies or system calls. */
#include "support/plugin-helpers.h"

#include <sys/mman.h>
#include <unistd.h>

#define BIG (48 * MIB) /* more than a pool ever pins for small blocks */

START_TEST(small_blocks_between_big_ones_do_not_double_the_memory)
{
	attach_test_device(-1);
	for (int round = 0; round < 40; round++) {
		pin_free(must_alloc(BIG, NULL));
		pin_free(must_alloc(64, NULL));
	}
	ck_assert_uint_le(current_stats().peak_pinned_bytes, BIG + BIG / 4);
}
END_TEST

START_TEST(small_block_does_not_keep_a_big_region_from_trim)
{
	attach_test_device(-1);
	char *big = must_alloc(BIG, NULL);

	pin_free(big);
	ck_assert(toy_covers(&test_device, must_alloc(64, NULL), 64));
	pin_trim();
	ck_assert(!toy_covers(&test_device, big, BIG));
}
END_TEST

START_TEST(cache_max_evicts_the_stale_pool_not_the_busy_one)
{
	setenv("PINALLOC_CACHE_MAX", "3M", 1);
	pin_allocator_t *first = NEW_ALLOCATOR({ PIN_ATK_PINNED, PIN_ATV_TRUE });
	pin_allocator_t *second = NEW_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_OFF });
	pin_allocator_t *busy = _i ? first : second;

	pin_free(must_alloc(5 * MIB / 2, _i ? second : first));
	pin_free(must_alloc(MIB, busy));
	uint64_t calls = current_stats().kernel_calls;

	for (int round = 0; round < 10; round++)
		pin_free(must_alloc(MIB, busy));
	ck_assert_uint_eq(current_stats().kernel_calls, calls);
	ck_assert_uint_le(locked_bytes(), 3 * MIB);
}
END_TEST

static void cache_one_block(void)
{
	pin_free(must_alloc(64, NULL));
}

START_TEST(cache_max_holds_when_large_blocks_extend_a_region_with_cached_ones)
{
	struct idle_thread idle;
	void *blocks[2];

	setenv("PINALLOC_CACHE_MAX", "256k", 1);
	start_idle_thread(&idle, cache_one_block);
	alloc_many(blocks, COUNT_OF(blocks), 900 * KIB, NULL);
	free_many(blocks, COUNT_OF(blocks));
	ck_assert_uint_le(locked_bytes(), 256 * KIB);
	end_idle_thread(&idle);
}
END_TEST

START_TEST(reservation_above_cache_max_leaves_the_caches_on)
{
	setenv("PINALLOC_CACHE_MAX", "1M", 1);
	assert_ok(pin_reserve(4 * MIB, NULL));
	must_alloc(64, NULL);
	cache_one_block();
	ck_assert_uint_gt(current_stats().cached_bytes, 0);
}
END_TEST

START_TEST(growing_a_block_in_small_steps_copies_linearly)
{
	size_t copied = 0;
	char *block = must_alloc(MIB, NULL);

	fill_pattern(block, MIB, 1);
	for (size_t size = MIB; size < 3 * MIB; size += 4 * KIB) {
		uintptr_t before = (uintptr_t)block;

		block = must_succeed(pin_realloc(block, size + 4 * KIB, NULL));
		copied += (uintptr_t)block == before ? 0 : size;
	}
	ck_assert(has_pattern(block, MIB, 1));
	ck_assert_uint_le(copied, 20 * (3 * MIB));
}
END_TEST

START_TEST(falling_back_at_the_memlock_limit_does_not_retry_each_time)
{
	enum { BLOCKS = 2000 };

	limit_memlock(MIB);
	capture_warnings();
	pin_allocator_t *lenient = NEW_ALLOCATOR({ PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB });
	char *pinned = must_alloc(MIB / 2, lenient);

	while (pin_state(must_alloc(1000, lenient)) == PIN_STATE_LOCKED)
		continue;
	pin_stats_t before = current_stats();

	for (int i = 0; i < BLOCKS; i++)
		ck_require(pin_alloc(1000, lenient), "%s", pin_last_error());
	ck_assert_uint_lt(current_stats().kernel_calls - before.kernel_calls, BLOCKS);
	ck_assert_uint_eq(current_stats().downgrades_memlock - before.downgrades_memlock, BLOCKS);
	pin_free(pinned);
	assert_locked(must_alloc(1000, lenient), 1000);
}
END_TEST

START_TEST(pinning_resumes_once_the_memory_is_given_back)
{
	void *blocks[200];

	limit_memlock(MIB);
	capture_warnings();
	pin_allocator_t *lenient = NEW_ALLOCATOR({ PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB });

	alloc_many(blocks, COUNT_OF(blocks), 16 * KIB, lenient);
	ck_assert_int_eq(pin_state(blocks[COUNT_OF(blocks) - 1]), PIN_STATE_PAGEABLE);
	free_many(blocks, COUNT_OF(blocks));
	assert_nothing_left();
	assert_locked(must_alloc(1000, lenient), 1000);
}
END_TEST

START_TEST(memory_mapped_where_an_unregistered_range_was_is_pinned_anew)
{
	size_t half = 8 * page_size();
	char *pages = map_pages(16);

	assert_ok(pin_register(pages, 2 * half));
	assert_ok(pin_register(pages, page_size()));
	assert_ok(pin_unregister(pages, 2 * half));
	ck_assert_ptr_eq(mmap(pages + half, half, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 pages + half);
	assert_ok(pin_register(pages + half, half));
	assert_locked(pages + half, half);
	assert_ok(pin_unregister(pages, page_size()));
	assert_locked(pages + half, half);
	assert_ok(pin_unregister(pages + half, half));
	assert_nothing_left();
}
END_TEST

START_TEST(cache_max_holds_for_a_plugin_that_is_attached_late)
{
	setenv("PINALLOC_CACHE_MAX", "1M", 1);
	char *block = must_alloc(4 * MIB, NULL);

	attach_test_device(-1);
	ck_assert(toy_covers(&test_device, block, 4 * MIB));
	pin_free(block);
	/* The helper thread releases it. */
	for (int waits = 0; waits < 2000 && test_device.ranges > 0; waits++)
		usleep(10000);
	ck_assert_int_eq(test_device.ranges, 0);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "cliffs");

	tcase_add_test(tcase, small_blocks_between_big_ones_do_not_double_the_memory);
	tcase_add_test(tcase, small_block_does_not_keep_a_big_region_from_trim);
	if (!can_lock(8 * MIB, "the cliffs of mlock"))
		return;
	tcase_add_loop_test(tcase, cache_max_evicts_the_stale_pool_not_the_busy_one, 0, 2);
	tcase_add_test(tcase, cache_max_holds_when_large_blocks_extend_a_region_with_cached_ones);
	tcase_add_test(tcase, reservation_above_cache_max_leaves_the_caches_on);
	tcase_add_test(tcase, growing_a_block_in_small_steps_copies_linearly);
	tcase_add_test(tcase, falling_back_at_the_memlock_limit_does_not_retry_each_time);
	tcase_add_test(tcase, pinning_resumes_once_the_memory_is_given_back);
	tcase_add_test(tcase, memory_mapped_where_an_unregistered_range_was_is_pinned_anew);
	tcase_add_test(tcase, cache_max_holds_for_a_plugin_that_is_attached_late);
}
