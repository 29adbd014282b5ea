/* budget.c - PINALLOC_MAX, PINALLOC_CACHE_MAX and the memory that is really there. */
#include "support/plugin-helpers.h"

#include <sched.h>
#include <unistd.h>

static const size_t sizes[] = { 256, 5000, 100 * KIB, 700 * KIB };

static void *blocks[4 * MIB / 256 + 1];

START_TEST(budget_caps_locked_bytes)
{
	setenv("PINALLOC_MAX", "3M", 1);
	for (int round = 0; round < 2; round++) {
		int count = alloc_until_refused(blocks, COUNT_OF(blocks), sizes[_i], NULL);

		assert_null(pin_alloc(sizes[_i], NULL), ENOMEM, "PINALLOC_MAX");
		ck_assert_contains(pin_last_error(), "3 MiB");
		ck_assert_uint_le(locked_bytes(), 3 * MIB);
		ck_assert_uint_ge((size_t)count * sizes[_i], 2 * MIB);
		free_many(blocks, count);
	}
	ck_assert_uint_le(current_stats().peak_pinned_bytes, 3 * MIB);
	assert_nothing_left();
}
END_TEST

START_TEST(budget_caps_a_provider_too)
{
	setenv("PINALLOC_MAX", "3M", 1);
	setenv("PINALLOC_METHOD", _i % 2 ? "driver" : "register", 1);
	attach_test_device(-1);
	int count = alloc_until_refused(blocks, COUNT_OF(blocks), sizes[_i / 2], NULL);

	ck_assert_contains(pin_last_error(), "PINALLOC_MAX");
	ck_assert_uint_le(current_stats().peak_pinned_bytes, 3 * MIB);
	ck_assert_uint_ge((size_t)count * sizes[_i / 2], 2 * MIB);
	free_many(blocks, count);
	ck_assert(toy_covers(&test_device, must_alloc(2800 * KIB, NULL), 2800 * KIB));
}
END_TEST

START_TEST(budget_of_zero_pins_nothing)
{
	setenv("PINALLOC_MAX", "0", 1);
	assert_null(pin_alloc(1, NULL), ENOMEM, "PINALLOC_MAX");
	assert_nothing_left();
}
END_TEST

START_TEST(idle_memory_gives_way_within_the_budget)
{
	setenv("PINALLOC_MAX", "4M", 1);
	setenv("PINALLOC_CACHE_MAX", "4M", 1);
	pin_free(must_alloc(3 * MIB, NEW_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_OFF })));
	ck_assert_uint_ge(current_stats().idle_bytes, 3 * MIB);
	must_alloc(2 * MIB, NULL);
	ck_assert_uint_le(current_stats().peak_pinned_bytes, 4 * MIB);
}
END_TEST

START_TEST(held_blocks_count_against_the_budget)
{
	atomic_bool done = false;

	setenv("PINALLOC_MAX", "4M", 1);
	char *block = must_alloc(3 * MIB, NULL);

	assert_ok(pin_hold(block, flag_is_set, &done));
	pin_free(block);
	assert_null(pin_alloc(2 * MIB, NULL), ENOMEM, "PINALLOC_MAX");
	done = true;
	must_alloc(3500 * KIB, NULL);
}
END_TEST

START_TEST(registered_ranges_count_against_the_budget)
{
	char *pages = map_pages(3 * MIB / page_size());

	setenv("PINALLOC_MAX", "2M", 1);
	assert_error(pin_register(pages, 3 * MIB), ENOMEM, "PINALLOC_MAX");
	pin_free(must_alloc(400 * KIB, NULL));
	assert_ok(pin_register(pages, 2 * MIB));
	assert_null(pin_alloc(MIB, NULL), ENOMEM, "PINALLOC_MAX");
	assert_ok(pin_unregister(pages, 2 * MIB));
	must_alloc(MIB, NULL);
}
END_TEST

static void *take_until_refused(void *arg)
{
	while (pin_alloc(90 * KIB, NULL))
		continue;
	return arg;
}

START_TEST(racing_threads_cannot_overdraw_the_budget)
{
	pthread_t threads[6];

	setenv("PINALLOC_MAX", "5M", 1);
	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(take_until_refused, NULL);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	ck_assert_uint_le(locked_bytes(), 5 * MIB);
	ck_assert_uint_ge(locked_bytes(), 4 * MIB);
	ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
}
END_TEST

static pthread_barrier_t start_line;

static void *use_one_small_block_at_a_time(void *index)
{
	uint64_t seed = (uintptr_t)index;

	pthread_barrier_wait(&start_line);
	for (int round = has_sanitizer() ? 50 : 4000; round > 0; round--) {
		char *block = must_alloc(random_size(&seed, 32 * KIB), NULL);

		if (round % 16 == 0)
			sched_yield();
		pin_free(block);
	}
	return NULL;
}

/* At most 3.2 MiB is live, but the caches would take many times the limit.  So requests keep
 * running into it, while the other threads refill the caches that have just been emptied. */
START_TEST(the_caches_of_a_crowd_get_no_request_refused)
{
	pthread_t threads[100];

	if (_i)
		setenv("PINALLOC_MAX", "8M", 1);
	else
		limit_memlock(8 * MIB);
	pthread_barrier_init(&start_line, NULL, COUNT_OF(threads));
	for (uintptr_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(use_one_small_block_at_a_time, (void *)i);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	assert_nothing_left();
}
END_TEST

START_TEST(more_than_the_machine_has_fails_untouched)
{
	size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * page_size();

	/* Should the check ever break, this limit spares the machine. */
	limit_memlock(MIB);
	setenv("PINALLOC_MAX", "1000T", 1);
	size_t resident = status_bytes("VmHWM");

	assert_null(pin_alloc(machine, NULL), ENOMEM, "cannot pin");
	ck_assert_msg(strstr(pin_last_error(), "available") || strstr(pin_last_error(), "cgroup"),
		      "%s", pin_last_error());
	ck_assert_uint_lt(status_bytes("VmHWM"), resident + 16 * MIB);
}
END_TEST

START_TEST(request_past_the_memlock_limit_fails_untouched)
{
	limit_memlock(MIB);
	size_t resident = status_bytes("VmHWM");

	assert_null(pin_alloc(128 * MIB, NULL), ENOMEM, "memlock limit");
	ck_assert_uint_lt(status_bytes("VmHWM"), resident + 16 * MIB);
}
END_TEST

START_TEST(cache_max_holds_when_the_last_free_returns)
{
	size_t cap = _i % 2 ? MIB : 0;
	size_t size = sizes[_i / 2];
	int count = (int)(3 * MIB / size);

	setenv("PINALLOC_CACHE_MAX", cap ? "1M" : "0", 1);
	for (int round = 0; round < 2; round++) {
		alloc_many(blocks, count, size, NULL);
		free_many(blocks, count);
		ck_assert_uint_le(locked_bytes(), cap);
		ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
	}
}
END_TEST

START_TEST(cache_max_holds_across_threads_destroy_and_holds)
{
	struct idle_thread idle;
	atomic_bool done = true;

	setenv("PINALLOC_CACHE_MAX", "0", 1);
	start_idle_thread(&idle, use_small_blocks);
	ck_assert_uint_eq(locked_bytes(), 0);

	pin_allocator_t *allocator = must_succeed(pin_init_allocator(0, NULL));

	alloc_many(blocks, 4, sizes[_i], allocator);
	pin_destroy_allocator(allocator);
	ck_assert_uint_eq(locked_bytes(), 0);

	char *block = must_alloc(sizes[_i], NULL);

	assert_ok(pin_hold(block, flag_is_set, &done));
	pin_free(block);
	assert_ok(pin_wait_holds());
	ck_assert_uint_eq(locked_bytes(), 0);
	end_idle_thread(&idle);
}
END_TEST

START_TEST(idle_regions_within_cache_max_are_kept)
{
	setenv("PINALLOC_CACHE_MAX", "4M", 1);
	alloc_many(blocks, 2, 3 * MIB, NULL);
	free_many(blocks, 2);
	ck_assert_uint_ge(locked_bytes(), 3 * MIB);
	ck_assert_uint_le(locked_bytes(), 4 * MIB);
	ck_assert_uint_eq(current_stats().idle_bytes, locked_bytes());
}
END_TEST

START_TEST(cache_max_defaults_to_a_quarter_of_the_budget)
{
	setenv("PINALLOC_MAX", "8M", 1);
	pin_free(must_alloc(1536 * KIB, NULL));
	ck_assert_uint_ge(locked_bytes(), 1536 * KIB);
	pin_free(must_alloc(2560 * KIB, NULL));
	ck_assert_uint_le(locked_bytes(), 2 * MIB);
}
END_TEST

START_TEST(reservation_is_exempt_from_cache_max_until_trim)
{
	setenv("PINALLOC_CACHE_MAX", "0", 1);
	assert_ok(pin_reserve(2 * MIB, NULL));
	char *block = must_alloc(sizes[_i], NULL);

	pin_free(block);
	ck_assert_uint_eq(locked_bytes(), 2 * MIB);
	block = must_alloc(sizes[_i], NULL);
	pin_trim();
	assert_locked(block, sizes[_i]);
	pin_free(block);
	ck_assert_uint_eq(locked_bytes(), 0);
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "the budget"))
		return;
	TCase *tcase = add_case(suite, "budget");

	tcase_add_loop_test(tcase, budget_caps_locked_bytes, 0, COUNT_OF(sizes));
	tcase_add_loop_test(tcase, budget_caps_a_provider_too, 0, 2 * COUNT_OF(sizes));
	tcase_add_test(tcase, budget_of_zero_pins_nothing);
	tcase_add_test(tcase, idle_memory_gives_way_within_the_budget);
	tcase_add_test(tcase, held_blocks_count_against_the_budget);
	tcase_add_test(tcase, registered_ranges_count_against_the_budget);
	tcase_add_test(tcase, racing_threads_cannot_overdraw_the_budget);
	tcase_add_loop_test(tcase, the_caches_of_a_crowd_get_no_request_refused, 0, 2);
	tcase_add_test(tcase, more_than_the_machine_has_fails_untouched);
	tcase_add_test(tcase, request_past_the_memlock_limit_fails_untouched);
	tcase_add_loop_test(tcase, cache_max_holds_when_the_last_free_returns, 0,
			    2 * COUNT_OF(sizes));
	tcase_add_loop_test(tcase, cache_max_holds_across_threads_destroy_and_holds, 0,
			    COUNT_OF(sizes));
	tcase_add_test(tcase, idle_regions_within_cache_max_are_kept);
	tcase_add_test(tcase, cache_max_defaults_to_a_quarter_of_the_budget);
	tcase_add_loop_test(tcase, reservation_is_exempt_from_cache_max_until_trim, 0,
			    COUNT_OF(sizes));
}
