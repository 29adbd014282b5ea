/* attach-threads.c - attach and detach a plugin while other threads allocate and trim. */
#include "support/plugin-helpers.h"

#include <sched.h>

enum { THREADS = 3, ROUNDS = 60, STEPS_PER_PHASE = 12, KEPT = 4, LARGEST = 300 * KIB };

static struct toy provider;
static struct toy guest;
static atomic_uint phase; /* odd from an attach's return until the detach is called */
static atomic_uint steps;
static atomic_uint checks;
static atomic_bool is_over;

static void check_block(const void *block)
{
	unsigned int before = phase;
	bool is_covered = toy_covers(&guest, block, pin_usable_size(block));

	if (before % 2 == 0 || phase != before)
		return;
	ck_require(is_covered, "the attached plugin lacks the block at %p", block);
	checks++;
}

static void *churn(void *index)
{
	uint64_t seed = (uintptr_t)index + 1;
	char *kept[KEPT] = { 0 };

	for (int step = 0; !is_over; step++, steps++) {
		pin_free(kept[step % KEPT]);
		if (next_random(&seed) % 4 == 0)
			pin_trim();
		kept[step % KEPT] = must_alloc(random_size(&seed, LARGEST), NULL);
		for (int i = 0; i < KEPT && kept[i]; i++)
			check_block(kept[i]);
		sched_yield();
	}
	for (int i = 0; i < KEPT; i++)
		pin_free(kept[i]);
	return NULL;
}

static void let_others_run(void)
{
	for (unsigned int until = steps + STEPS_PER_PHASE; steps < until;)
		sched_yield();
}

/* The toy aborts on a callback after it has stopped, and on a stop with ranges left. */
START_TEST(an_attached_plugin_has_every_block)
{
	pthread_t threads[THREADS];

	if (_i < METHOD_COUNT) {
		use_method(_i);
		assert_ok(toy_attach(&provider, "provider", TOY_PROVIDES));
	}
	for (uintptr_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(churn, (void *)i);
	for (int round = 0; round < ROUNDS; round++) {
		assert_ok(toy_attach(&guest, "guest", TOY_REGISTERS));
		phase++;
		let_others_run();
		phase++;
		assert_ok(pin_detach_plugin("guest"));
		let_others_run();
	}
	is_over = true;
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	pin_trim();
	ck_assert_int_eq(guest.stop.successes, ROUNDS);
	ck_assert_uint_gt(checks, ROUNDS);
	ck_assert_int_eq(provider.ranges, 0);
	ck_assert_uint_eq(current_stats().pinned_bytes, 0);
}
END_TEST

void add_tests(Suite *suite)
{
	bool also_with_mlock = can_lock(7 * MIB, "attaching without a provider");

	tcase_add_loop_test(add_case(suite, "threads"), an_attached_plugin_has_every_block, 0,
			    METHOD_COUNT + also_with_mlock);
}
