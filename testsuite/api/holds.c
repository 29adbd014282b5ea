/* holds.c - a freed block stays out of use until its callbacks report completion. */
#include "support/plugin-helpers.h"

#include <sched.h>
#include <stdatomic.h>

static const size_t sizes[] = { 1, 64, 3000, 32 * KIB, 100 * KIB, MIB };

struct work {
	atomic_bool done;
	atomic_int polls;
	atomic_int polls_when_done;
};

static int poll_work(void *arg)
{
	struct work *work = arg;

	work->polls++;
	if (!work->done)
		return 0;
	work->polls_when_done++;
	return -1; /* any value but 0 ends the hold */
}

static char *freed_under_hold(size_t size, pin_allocator_t *allocator, struct work *work)
{
	char *block = must_alloc(size, allocator);

	assert_ok(pin_hold(block + size - 1, poll_work, work));
	pin_free(block);
	return block;
}

/* Tries to get the memory back through the caches, and again after emptying them. */
static void assert_kept_out_of_use(char *held, size_t size, pin_allocator_t *allocator)
{
	void *blocks[300];
	int count = size < 4 * KIB ? COUNT_OF(blocks) : 3;
	pin_state_t state = pin_state(held);

	ck_assert_int_ne(state, PIN_STATE_UNKNOWN);
	for (int round = 0; round < 2; round++) {
		alloc_many(blocks, count, size, allocator);
		for (int i = 0; i < count; i++)
			ck_require(!ranges_overlap(blocks[i], size, held, size),
				   "reused while held");
		free_many(blocks, count);
		pin_trim();
		ck_assert(is_mapped(held));
		ck_assert_int_eq(pin_state(held), state);
		ck_assert_int_eq(kernel_has_locked(held, size), state == PIN_STATE_LOCKED);
	}
	ck_assert_uint_ge(current_stats().held_bytes, size);
}

static void finish(struct work *work)
{
	work->done = true;
	assert_nothing_left();
	ck_assert_int_eq(work->polls_when_done, 1);
}

START_TEST(held_block_is_not_reused_trimmed_or_unlocked)
{
	struct work work = { 0 };

	if (_i % 2)
		setenv("PINALLOC_CACHE_MAX", "0", 1);
	char *block = freed_under_hold(sizes[_i / 2], NULL, &work);

	ck_assert_uint_eq(current_stats().live_bytes, 0);
	assert_kept_out_of_use(block, sizes[_i / 2], NULL);
	finish(&work);
}
END_TEST

START_TEST(fallback_block_can_be_held)
{
	struct work work = { 0 };

	setenv("PINALLOC_MAX", "0", 1);
	capture_warnings();
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB });
	char *block = freed_under_hold(sizes[_i], allocator, &work);

	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	assert_kept_out_of_use(block, sizes[_i], allocator);
	finish(&work);
}
END_TEST

START_TEST(every_hold_on_a_block_must_end)
{
	struct work works[3] = { 0 };
	char *block = must_alloc(sizes[_i], NULL);

	for (int i = 0; i < COUNT_OF(works); i++)
		assert_ok(pin_hold(block + sizes[_i] * (size_t)i / 3, poll_work, &works[i]));
	ck_assert_int_eq(query_block(block).holds, 3);
	pin_free(block);
	works[2].done = true;
	assert_kept_out_of_use(block, sizes[_i], NULL);
	works[0].done = true;
	assert_kept_out_of_use(block, sizes[_i], NULL);
	finish(&works[1]);
}
END_TEST

START_TEST(hold_that_ends_first_leaves_the_block_alive)
{
	struct work work = { .done = true };
	char *block = must_alloc(sizes[_i], NULL);

	fill_pattern(block, sizes[_i], 1);
	assert_ok(pin_hold(block, poll_work, &work));
	assert_ok(pin_wait_holds());
	pin_trim();
	ck_assert_int_eq(query_block(block).holds, 0);
	ck_assert(has_pattern(block, sizes[_i], 1));
	pin_free(block);
	ck_assert_uint_eq(current_stats().held_bytes, 0);
	finish(&work);
}
END_TEST

START_TEST(realloc_moves_a_held_block)
{
	struct work work = { 0 };
	size_t size = sizes[_i / 3];
	const size_t new_sizes[] = { size / 2 + 1, size, size + 5000 };
	char *block = must_alloc(size, NULL);

	fill_pattern(block, size, 2);
	assert_ok(pin_hold(block, poll_work, &work));
	char *moved = must_succeed(pin_realloc(block, new_sizes[_i % 3], NULL));

	ck_assert(!ranges_overlap(block, size, moved, new_sizes[_i % 3]));
	ck_assert(has_pattern(moved, size / 2 + 1, 2));
	ck_assert_int_eq(query_block(moved).holds, 0);
	pin_free(moved);
	assert_kept_out_of_use(block, size, NULL);
	finish(&work);
}
END_TEST

START_TEST(neighbour_does_not_grow_into_a_held_block)
{
	struct work work = { 0 };

	assert_ok(pin_reserve(2 * MIB, NULL));
	char *first = must_alloc(200 * KIB, NULL);
	char *held = freed_under_hold(200 * KIB, NULL, &work);
	char *grown = must_succeed(pin_realloc(first, 300 * KIB, NULL));

	ck_assert(!ranges_overlap(grown, 300 * KIB, held, 200 * KIB));
	pin_free(grown);
	finish(&work);
}
END_TEST

START_TEST(holds_outlive_the_allocator)
{
	struct work work = { 0 };
	size_t size = sizes[_i / 2];
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, size });
	char *block = must_alloc(size, allocator);

	assert_ok(pin_hold(block, poll_work, &work));
	if (_i % 2)
		pin_free(block);
	pin_destroy_allocator(allocator);

	/* A successor in the same place must not be taken for the owner. */
	pin_allocator_t *successor = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, size });

	must_alloc(size, successor);
	assert_kept_out_of_use(block, size, NULL);
	work.done = true;
	assert_ok(pin_wait_holds());
	assert_null(pin_alloc(1, successor), ENOMEM, "pool_size");
	pin_destroy_allocator(successor);
	finish(&work);
}
END_TEST

START_TEST(free_never_polls)
{
	struct work work = { 0 };
	void *blocks[4];

	alloc_many(blocks, COUNT_OF(blocks), sizes[_i], NULL);
	assert_ok(pin_hold(blocks[1], poll_work, &work));
	int polls = work.polls;

	free_many(blocks, COUNT_OF(blocks));
	ck_assert_int_eq(work.polls, polls);
	finish(&work);
}
END_TEST

START_TEST(ended_holds_are_collected_before_the_pool_grows)
{
	static struct work works[2000];
	struct work stuck = { 0 };
	size_t settled = 0;

	freed_under_hold(64, NULL, &stuck);
	for (int i = 0; i < COUNT_OF(works); i++) {
		freed_under_hold(sizes[_i], NULL, &works[i]);
		works[i].done = true;
		if (i == 0)
			settled = locked_bytes();
	}
	ck_assert_uint_eq(locked_bytes(), settled);
	finish(&stuck);
}
END_TEST

START_TEST(bad_holds_are_refused)
{
	struct work work = { 0 };
	char *block = must_alloc(sizes[_i], NULL);
	char *pages = map_pages(1);

	assert_ok(pin_register(pages, 1));
	assert_error(pin_hold(block, NULL, NULL), EINVAL, "is_done");
	assert_error(pin_hold(NULL, poll_work, &work), ENOENT, "no live block");
	assert_error(pin_hold(&work, poll_work, &work), ENOENT, "no live block");
	assert_error(pin_hold(pages + 1, poll_work, &work), ENOENT, "no live block");
	pin_free(block);
	assert_error(pin_hold(block, poll_work, &work), ENOENT, "no live block");
	assert_ok(pin_wait_holds());
	ck_assert_int_eq(work.polls, 0);

	block = freed_under_hold(sizes[_i], NULL, &work);
	assert_error(pin_hold(block, poll_work, &work), ENOENT, "no live block");
	assert_ok(pin_unregister(pages, 1));
	finish(&work);
}
END_TEST

static int use_the_library(void *block)
{
	use_small_blocks();
	pin_free(must_alloc(MIB, NULL));
	pin_free(block);
	pin_trim();
	assert_error(pin_wait_holds(), EDEADLK, "hold's callback");
	return 1;
}

START_TEST(callback_may_use_the_library)
{
	char *block = must_alloc(sizes[_i], NULL);

	assert_ok(pin_hold(block, use_the_library, block));
	assert_ok(pin_wait_holds());
	assert_nothing_left();
}
END_TEST

static struct work earlier, later;

/* Adds a hold that outlasts the wait, and only then ends the one that is waited for. */
static void *end_the_earlier_hold(void *polls_before_the_wait)
{
	while (earlier.polls < *(int *)polls_before_the_wait + 3)
		sched_yield();
	freed_under_hold(64, NULL, &later);
	earlier.done = true;
	return NULL;
}

START_TEST(wait_covers_earlier_holds_only)
{
	freed_under_hold(64, NULL, &earlier);
	int polls = earlier.polls;
	pthread_t thread = start_thread(end_the_earlier_hold, &polls);

	assert_ok(pin_wait_holds());
	ck_assert_int_eq(earlier.polls_when_done, 1);
	join_thread(thread);
	finish(&later);
}
END_TEST

static void *hold_and_wait(void *arg)
{
	for (int round = 0; round < 200; round++) {
		struct work works[4] = { 0 };

		for (int i = 0; i < COUNT_OF(works); i++)
			freed_under_hold(sizes[i + 1], NULL, &works[i]);
		for (int i = 0; i < COUNT_OF(works); i++)
			works[i].done = true;
		assert_ok(pin_wait_holds());
		for (int i = 0; i < COUNT_OF(works); i++)
			ck_require(works[i].polls_when_done == 1, "%d polls after the end",
				   works[i].polls_when_done);
	}
	return arg;
}

START_TEST(racing_collectors_end_each_hold_once)
{
	pthread_t threads[4];

	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(hold_and_wait, NULL);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	assert_nothing_left();
}
END_TEST

START_TEST(lasting_holds_do_not_make_a_pipeline_grow)
{
	struct work lasting = { 0 };
	struct work over = { .done = true };

	for (int i = 0; i < 2000; i++)
		freed_under_hold(16, NULL, &lasting);
	freed_under_hold(MIB, NULL, &over);
	pin_trim(); /* a sweep, which sees them overtaken */
	for (int i = 0; i < 500; i++)
		freed_under_hold(MIB, NULL, &over);
	ck_assert_uint_le(current_stats().peak_pinned_bytes, 3 * MIB);
	lasting.done = true;
	assert_nothing_left();
}
END_TEST

START_TEST(many_pending_holds_are_not_polled_over_and_over)
{
	enum { HOLDS = 20000 };
	struct work work = { 0 };

	for (int i = 0; i < HOLDS; i++)
		freed_under_hold(64, NULL, &work);
	ck_assert_int_le(work.polls, 100 * HOLDS);
	work.done = true;
	assert_nothing_left();
	ck_assert_int_eq(work.polls_when_done, HOLDS);
}
END_TEST

static long pending_polls;

static int count_pending_poll(void *flag)
{
	pending_polls++;
	return flag_is_set(flag);
}

/* Each request finds no room, as when the host queues copies far ahead of the device. */
START_TEST(a_deep_queue_costs_few_polls_for_each_request)
{
	enum { DEPTH = 900 };
	static struct toy toy;
	atomic_bool is_done = false;

	assert_ok(toy_attach(&toy, "counter", TOY_ALLOCATES | TOY_ONLY_COUNTS));
	for (int i = 0; i < DEPTH; i++) {
		char *block = must_alloc(MIB, NULL);

		assert_ok(pin_hold(block, count_pending_poll, &is_done));
		pin_free(block);
	}
	ck_assert_int_le(pending_polls, 50L * DEPTH);
}
END_TEST

START_TEST(one_stuck_hold_does_not_keep_later_ones_from_being_collected)
{
	static struct toy toy;
	atomic_bool flags[] = { false, true };

	assert_ok(toy_attach(&toy, "counter", TOY_ALLOCATES | TOY_ONLY_COUNTS));
	for (int i = 0; i < 1000; i++) {
		char *block = must_alloc(MIB, NULL);

		assert_ok(pin_hold(block, flag_is_set, &flags[i >= 100]));
		pin_free(block);
	}
	ck_assert_uint_le(toy.bytes_ever, 125 * MIB);
}
END_TEST

static uintptr_t clock_now;

static int is_past(void *time)
{
	return clock_now >= (uintptr_t)time;
}

static void free_until(size_t size, uintptr_t time)
{
	char *block = must_alloc(size, NULL);

	assert_ok(pin_hold(block, is_past, (void *)time));
	pin_free(block);
}

/* A graph has many small blocks for good, and a slow stream 1,000 at a time.  Under 3 MiB is in
 * flight. */
START_TEST(ended_holds_do_not_wait_behind_a_slow_stream)
{
	static struct toy toy;

	assert_ok(toy_attach(&toy, "counter", TOY_ALLOCATES | TOY_ONLY_COUNTS));
	for (int i = 0; i < 5000; i++)
		free_until(64, UINTPTR_MAX);
	for (; clock_now < 3000; clock_now++) {
		free_until(64, clock_now + 1000);
		free_until(MIB, clock_now + 1);
	}
	ck_assert_uint_le(current_stats().peak_pinned_bytes, 12 * MIB);
}
END_TEST

/* The same, with the graph's and the slow stream's holds on the rows of one large block. */
START_TEST(nor_behind_many_holds_on_one_block)
{
	static struct toy toy;

	assert_ok(toy_attach(&toy, "counter", TOY_ALLOCATES | TOY_ONLY_COUNTS));
	char *table = must_alloc(MIB, NULL);

	for (int i = 0; i < 5000; i++)
		assert_ok(pin_hold(table, is_past, (void *)UINTPTR_MAX));
	for (; clock_now < 3000; clock_now++) {
		assert_ok(pin_hold(table, is_past, (void *)(clock_now + 1000)));
		free_until(MIB, clock_now + 1);
	}
	ck_assert_uint_le(current_stats().peak_pinned_bytes, 12 * MIB);
}
END_TEST

/* Past the limit, had they been kept. */
static void free_many_after(void *plugin)
{
	for (int i = 0; i < 20; i++)
		pin_free_after(must_alloc(MIB, NULL), plugin, 0);
	ck_assert_uint_eq(current_stats().held_bytes, 0);
	ck_assert_str_eq(captured_warnings(), "");
}

START_TEST(without_a_driver_nothing_is_kept)
{
	setenv("PINALLOC_MAX", "4M", 1);
	capture_warnings();
	free_many_after((char *[]){ "cuda", "HSA", "hip" }[_i]);
}
END_TEST

START_TEST(a_plugin_that_has_gone_has_no_work)
{
	static struct toy toy;

	capture_warnings();
	assert_ok(toy_attach(&toy, "toy", TOY_REGISTERS));
	in_child(free_many_after, "toy");
	assert_ok(pin_detach_plugin("toy"));
	free_many_after("toy");
}
END_TEST

START_TEST(an_unknown_name_keeps_the_block)
{
	capture_warnings();
	pin_free_after(must_alloc(MIB, NULL), (char *[]){ "cdua", "", NULL }[_i], 0);
	pin_trim();
	ck_assert_uint_ge(current_stats().held_bytes, MIB);
	ck_assert_contains(captured_warnings(), "is not in use");
}
END_TEST

static int is_done_at_a_cancellation_point(void *flag)
{
	pthread_testcancel();
	return flag_is_set(flag);
}

static void *wait_while_cancelled(void *unused)
{
	pthread_cancel(pthread_self());
	pin_wait_holds();
	return unused;
}

START_TEST(a_cancelled_poller_does_not_block_later_waits)
{
	atomic_bool is_done = true;

	assert_ok(pin_hold(must_alloc(100, NULL), is_done_at_a_cancellation_point, &is_done));
	join_thread(start_thread(wait_while_cancelled, NULL));
	assert_ok(pin_wait_holds());
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "holds"))
		return;
	TCase *tcase = add_case(suite, "holds");
	int count = COUNT_OF(sizes);

	tcase_add_loop_test(tcase, held_block_is_not_reused_trimmed_or_unlocked, 0, 2 * count);
	tcase_add_loop_test(tcase, fallback_block_can_be_held, 0, count);
	tcase_add_loop_test(tcase, every_hold_on_a_block_must_end, 0, count);
	tcase_add_loop_test(tcase, hold_that_ends_first_leaves_the_block_alive, 0, count);
	tcase_add_loop_test(tcase, realloc_moves_a_held_block, 0, 3 * count);
	tcase_add_test(tcase, neighbour_does_not_grow_into_a_held_block);
	tcase_add_loop_test(tcase, holds_outlive_the_allocator, 0, 2 * count);
	tcase_add_loop_test(tcase, free_never_polls, 0, count);
	tcase_add_loop_test(tcase, ended_holds_are_collected_before_the_pool_grows, 0, count);
	tcase_add_loop_test(tcase, bad_holds_are_refused, 0, count);
	tcase_add_loop_test(tcase, callback_may_use_the_library, 0, count);
	tcase_add_test(tcase, wait_covers_earlier_holds_only);
	tcase_add_test(tcase, racing_collectors_end_each_hold_once);
	tcase_add_test(tcase, lasting_holds_do_not_make_a_pipeline_grow);
	tcase_add_test(tcase, many_pending_holds_are_not_polled_over_and_over);
	tcase_add_test(tcase, a_deep_queue_costs_few_polls_for_each_request);
	tcase_add_test(tcase, one_stuck_hold_does_not_keep_later_ones_from_being_collected);
	tcase_add_test(tcase, ended_holds_do_not_wait_behind_a_slow_stream);
	tcase_add_test(tcase, nor_behind_many_holds_on_one_block);
	tcase_add_loop_test(tcase, without_a_driver_nothing_is_kept, 0, 3);
	tcase_add_test(tcase, a_plugin_that_has_gone_has_no_work);
	tcase_add_loop_test(tcase, an_unknown_name_keeps_the_block, 0, 3);
	tcase_add_test(tcase, a_cancelled_poller_does_not_block_later_waits);
}
