/* decay.c - idle memory goes back after PINALLOC_DECAY, on a clock that the test can put forward.
 */
#include "support/plugin-helpers.h"

#include <sys/syscall.h>
#include <unistd.h>

static struct toy toy;
static _Atomic time_t seconds_skipped;

/* The library's calls bind to this one. */
PIN_EXPORT int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = (int)syscall(SYS_clock_gettime, clock, now);

	now->tv_sec += seconds_skipped;
	return result;
}

/* Calls nothing that could do the helper's work.  The bound only ends a hang. */
static void await_pinned_bytes(size_t most)
{
	for (int naps = 0; current_stats().pinned_bytes > most; naps++) {
		ck_require(naps < 10000, "the memory stays pinned");
		usleep(1000);
	}
}

static void use_provider_if(bool is_wanted)
{
	if (is_wanted)
		assert_ok(toy_attach(&toy, "toy", TOY_ALLOCATES));
}

START_TEST(a_sleeping_program_gives_back_what_is_idle_cached_or_was_held)
{
	atomic_bool is_done = true;

	setenv("PINALLOC_DECAY", "50ms", 1);
	use_provider_if(_i);
	char *held = must_alloc(MIB, NULL);

	assert_ok(pin_hold(held, flag_is_set, &is_done));
	pin_free(must_alloc(2 * MIB, NULL));
	use_small_blocks();
	pin_free(held);
	await_pinned_bytes(0);
	ck_assert(locked_bytes() == 0 && toy.ranges == 0);
}
END_TEST

START_TEST(live_blocks_and_reservations_stay)
{
	setenv("PINALLOC_DECAY", "0", 1);
	assert_ok(pin_reserve(MIB, NULL));
	char *block = new_block(2 * MIB, NULL);
	size_t kept = current_stats().pinned_bytes;

	pin_free(must_alloc(3 * MIB, NULL));
	await_pinned_bytes(kept);
	usleep(100 * 1000);
	ck_assert(current_stats().pinned_bytes == kept && is_intact(block, 2 * MIB));
}
END_TEST

START_TEST(by_default_it_takes_thirty_seconds_and_a_call)
{
	use_provider_if(_i);
	char *small = must_alloc(100 * KIB, NULL);

	pin_free(must_alloc(100 * KIB, NULL));
	pin_free(must_alloc(4 * MIB, NULL));
	seconds_skipped = 25;
	pin_free(must_alloc(100 * KIB, NULL));
	seconds_skipped = 31;
	usleep(100 * 1000);
	ck_assert_uint_ge(current_stats().idle_bytes, 4 * MIB);
	ck_assert_int_eq(toy.release.calls, 0);
	pin_free(must_alloc(100 * KIB, NULL));
	await_pinned_bytes(3 * MIB);
	pin_free(small);
}
END_TEST

START_TEST(a_region_in_use_now_and_then_does_not_age)
{
	char *block = must_alloc(2 * MIB, NULL);
	uint64_t calls = current_stats().kernel_calls;

	for (int round = 0; round < 10; round++) {
		seconds_skipped += 100;
		pin_free(block);
		seconds_skipped += 20;
		block = must_alloc(2 * MIB, NULL);
	}
	ck_assert_uint_eq(current_stats().kernel_calls, calls);
}
END_TEST

START_TEST(off_keeps_it_for_good)
{
	setenv("PINALLOC_DECAY", "off", 1);
	pin_free(must_alloc(2 * MIB, NULL));
	seconds_skipped = 1000;
	pin_free(must_alloc(MIB / 2, NULL));
	ck_assert_uint_ge(current_stats().pinned_bytes, 2 * MIB);
}
END_TEST

START_TEST(a_bad_time_is_named)
{
	static const char *const bad[] = { "5", "soon", "-1s", "1 fortnight", "99999999999999h" };

	setenv("PINALLOC_DECAY", bad[_i], 1);
	capture_warnings();
	pin_free(must_alloc(100, NULL));
	ck_assert_contains(captured_warnings(), "PINALLOC_DECAY");
	ck_assert_contains(captured_warnings(), "500ms");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "decay");

	if (!can_lock(7 * MIB, "every test"))
		return;
	tcase_add_loop_test(tests, a_sleeping_program_gives_back_what_is_idle_cached_or_was_held, 0,
			    2);
	tcase_add_test(tests, live_blocks_and_reservations_stay);
	tcase_add_loop_test(tests, by_default_it_takes_thirty_seconds_and_a_call, 0, 2);
	tcase_add_test(tests, a_region_in_use_now_and_then_does_not_age);
	tcase_add_test(tests, off_keeps_it_for_good);
	tcase_add_loop_test(tests, a_bad_time_is_named, 0, 5);
}
