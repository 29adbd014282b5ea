/* growth.c - a pool strands no memory, does not pin again and again, and waits only when it must.
 */
#include "support/plugin-helpers.h"

#include <unistd.h>

static struct toy toy;

static void attach_counter(void)
{
	setenv("PINALLOC_CACHE_MAX", "100%", 1);
	assert_ok(toy_attach(&toy, "counter", TOY_ALLOCATES | TOY_ONLY_COUNTS));
}

START_TEST(shrunk_blocks_do_not_keep_their_regions)
{
	if (_i)
		attach_counter();
	for (int i = 0; i < 60; i++) {
		char *block = must_alloc(4 * MIB, NULL);

		fill_pattern(block, 64 * KIB, 1);
		ck_assert(
			has_pattern(must_succeed(pin_realloc(block, 64 * KIB, NULL)), 64 * KIB, 1));
	}
	ck_assert_uint_le(current_stats().pinned_bytes, 20 * MIB);
}
END_TEST

START_TEST(a_block_that_shrinks_in_a_reused_region_leaves_it)
{
	attach_counter();
	pin_free(must_alloc(96 * MIB, NULL));
	must_succeed(pin_realloc(must_alloc(32 * MIB, NULL), 64 * KIB, NULL));
	pin_trim();
	ck_assert_uint_le(toy.bytes, 3 * MIB);
}
END_TEST

START_TEST(a_block_that_cannot_move_shrinks_in_place)
{
	setenv("PINALLOC_MAX", "4M", 1);
	capture_warnings();
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_FALLBACK, PIN_ATV_ABORT_FB });
	char *block = must_alloc(4 * MIB - 4 * KIB, allocator);

	ck_assert_ptr_eq(pin_realloc(block, 64 * KIB, NULL), block);
	ck_assert_uint_le(pin_usable_size(block), 68 * KIB);
	ck_assert_str_eq(captured_warnings(), "");
	ck_assert_str_eq(pin_last_error(), "");
}
END_TEST

/* The large region is idle, or has a free end. */
START_TEST(a_small_block_does_not_keep_a_large_region)
{
	attach_counter();
	char *large = must_alloc(600 * MIB, NULL);

	large = pin_realloc(large, _i % 2 ? 400 * MIB : 0, NULL);
	must_alloc(_i / 2 ? 3 * MIB : 100, NULL);
	pin_free(large);
	pin_trim();
	ck_assert_uint_le(toy.bytes, 5 * MIB);
}
END_TEST

START_TEST(enough_small_blocks_do_use_a_large_idle_region)
{
	attach_counter();
	pin_free(must_alloc(256 * MIB, NULL));
	for (int i = 0; i < 2000; i++)
		must_alloc(100 * KIB, NULL);
	ck_assert_uint_le(toy.bytes_ever, 280 * MIB);
}
END_TEST

START_TEST(a_creeping_buffer_is_not_pinned_at_every_step)
{
	attach_counter();
	for (size_t size = 32 * MIB; size < 64 * MIB; size += 256 * KIB)
		pin_free(must_alloc(size, NULL));
	ck_assert_uint_le(toy.bytes_ever, 4 * 64 * MIB);
}
END_TEST

START_TEST(a_growing_block_is_not_pinned_at_every_step)
{
	void *block = NULL;

	attach_counter();
	for (size_t size = 2 * MIB; size <= 64 * MIB; size += 2 * MIB)
		block = must_succeed(pin_realloc(block, size, NULL));
	ck_assert_uint_le(toy.bytes_ever, 5 * 64 * MIB);
}
END_TEST

static void *ask_little(void *unused)
{
	must_alloc(64, NULL);
	return unused;
}

START_TEST(threads_that_start_together_share_one_region)
{
	pthread_t threads[64];

	attach_counter();
	toy.allocate.delay_us = (_i ? 2300 : 300) * 1000; /* past the limit, one overtakes */
	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(ask_little, NULL);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	ck_assert_int_eq(toy.allocate.calls, 1 + _i);
}
END_TEST

START_TEST(a_release_that_keeps_failing_is_not_tried_at_each_free)
{
	attach_counter();
	toy.release.error = EBUSY;
	pin_free(must_alloc(MIB, NULL));
	pin_trim();
	for (int i = 0; i < 200; i++) {
		pin_free(must_alloc(4 * MIB, NULL));
		usleep(100);
	}
	ck_assert_int_le(toy.release.calls, 10);
}
END_TEST

/* The second has room for the request, but not for the size that it would be rounded to. */
START_TEST(a_request_with_room_does_not_wait_for_a_release)
{
	if (_i)
		setenv("PINALLOC_MAX", "100M", 1);
	attach_counter();
	pin_free(must_alloc(32 * MIB, NULL));
	toy.release.is_blocked = true;
	must_alloc(65 * MIB, NULL);
	toy_await(&toy.release, 1);
	if (!_i)
		must_alloc(64 * MIB, NULL);
	must_alloc(64, NULL);
	toy.release.is_blocked = false;
}
END_TEST

/* Another thread's release outlasts every time limit of the library that could apply. */
START_TEST(a_request_without_room_waits_for_a_release)
{
	setenv("PINALLOC_MAX", "20M", 1);
	attach_counter();
	pin_free(must_alloc(16 * MIB, NULL));
	toy.release.delay_us = 2200 * 1000;
	pthread_t other = start_thread(trim_in_thread, NULL);

	toy_await(&toy.release, 1);
	must_alloc(16 * MIB, NULL);
	join_thread(other);
}
END_TEST

static void *allocate_mib(void *count)
{
	return must_alloc((uintptr_t)count * MIB, NULL);
}

/* The release may be waiting for a kernel that needs this very thread to go on. */
START_TEST(a_request_that_waits_for_a_release_leaves_others_their_memory)
{
	setenv("PINALLOC_MAX", "64M", 1);
	attach_counter();
	/* So that the pool keeps the idle region until it must give it up. */
	must_alloc(30 * MIB, NULL);
	void *idle = must_alloc(8 * MIB, NULL);
	void *mine = must_alloc(4 * MIB, NULL);

	pin_free(idle);
	toy.release.is_blocked = true;
	pthread_t other = start_thread(allocate_mib, (void *)24);

	toy_await(&toy.release, 1);
	for (int round = 0; round < 100; round++) {
		pin_free(mine);
		mine = must_alloc(4 * MIB, NULL);
		usleep(1000); /* so that the other thread gets to its wait */
	}
	toy.release.is_blocked = false;
	join_thread(other);
	ck_assert_int_le(toy.allocate.calls, 6);
}
END_TEST

/* If each refusal waited for it as the first does, the test would run into its timeout. */
START_TEST(a_stuck_pinning_delays_only_one_refusal)
{
	setenv("PINALLOC_MAX", "20M", 1);
	attach_counter();
	toy.allocate.is_blocked = true;
	pthread_t other = start_thread(allocate_mib, (void *)16);

	toy_await(&toy.allocate, 1);
	for (int round = 0; round < 1000; round++)
		ck_assert_ptr_null(pin_alloc(8 * MIB, NULL));
	toy.allocate.is_blocked = false;
	join_thread(other);
}
END_TEST

static int fail_large_slowly(struct pin_range *range)
{
	if (range->length < 16 * MIB)
		return 0;
	usleep(300 * 1000);
	return ENOMEM;
}

static void *ask_in_vain(void *unused)
{
	ck_assert_ptr_null(pin_alloc(16 * MIB, NULL));
	return unused;
}

START_TEST(a_request_gets_the_room_of_a_pinning_that_fails)
{
	setenv("PINALLOC_MAX", "20M", 1);
	toy.allocate.decide = fail_large_slowly;
	attach_counter();
	pthread_t other = start_thread(ask_in_vain, NULL);

	toy_await(&toy.allocate, 1);
	must_alloc(8 * MIB, NULL);
	join_thread(other);
}
END_TEST

START_TEST(many_small_sizes_fit_a_tiny_limit)
{
	if (_i)
		setenv("PINALLOC_MAX", "64k", 1);
	else
		limit_memlock(64 * KIB);
	for (size_t size = 16; size <= 800; size += 16)
		ck_assert_uint_ge(pin_usable_size(must_alloc(size, NULL)), size);
}
END_TEST

START_TEST(a_provider_that_will_not_register_allocates)
{
	toy.extra_offer = PIN_OFFER_PREFER_REGISTER;
	toy.register_range.error = ENOTSUP;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	for (int i = 0; i < 3; i++)
		ck_assert_int_eq(query_block(must_alloc(_i ? 2 * MIB : 900 * KIB, NULL)).method,
				 PIN_METHOD_DRIVER);
	ck_assert_int_eq(toy.register_range.calls, 1);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "growth");

	tcase_add_loop_test(tests, shrunk_blocks_do_not_keep_their_regions,
			    !can_lock(20 * MIB, "shrinking with mlock"), 2);
	if (can_lock(4 * MIB, "shrinking in place"))
		tcase_add_test(tests, a_block_that_cannot_move_shrinks_in_place);
	if (runs_if(!has_sanitizer(), "regions of 600 MiB", "a build without sanitizers"))
		tcase_add_loop_test(tests, a_small_block_does_not_keep_a_large_region, 0, 4);
	tcase_add_test(tests, enough_small_blocks_do_use_a_large_idle_region);
	tcase_add_test(tests, a_creeping_buffer_is_not_pinned_at_every_step);
	tcase_add_test(tests, a_growing_block_is_not_pinned_at_every_step);
	tcase_add_loop_test(tests, threads_that_start_together_share_one_region, 0, 2);
	tcase_add_test(tests, a_block_that_shrinks_in_a_reused_region_leaves_it);
	tcase_add_test(tests, a_release_that_keeps_failing_is_not_tried_at_each_free);
	tcase_add_loop_test(tests, a_request_with_room_does_not_wait_for_a_release, 0, 2);
	tcase_add_test(tests, a_request_without_room_waits_for_a_release);
	tcase_add_test(tests, a_request_that_waits_for_a_release_leaves_others_their_memory);
	tcase_add_test(tests, a_stuck_pinning_delays_only_one_refusal);
	tcase_add_test(tests, a_request_gets_the_room_of_a_pinning_that_fails);
	tcase_add_loop_test(tests, many_small_sizes_fit_a_tiny_limit, 0, 2);
	tcase_add_loop_test(tests, a_provider_that_will_not_register_allocates, 0, 2);
}
