/* threads.c - thread caches: exit, frees from other threads, and trims from outside. */
#include "support/helpers.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>

enum { RING_SLOTS = 256, HANDOFFS = 100000 };

static void *use_cache(void *arg)
{
	use_small_blocks();
	return arg;
}

START_TEST(exiting_threads_return_their_caches)
{
	size_t settled_locked = 0;
	uint64_t settled_metadata = 0;

	for (int i = 0; i < 200; i++) {
		join_thread(start_thread(use_cache, NULL));
		if (i == 10) {
			settled_locked = locked_bytes();
			settled_metadata = current_stats().metadata_bytes;
		}
	}
	ck_assert_uint_le(locked_bytes(), 2 * settled_locked);
	ck_assert_uint_le(current_stats().metadata_bytes, 2 * settled_metadata);
	assert_nothing_left();
}
END_TEST

static void *leave_a_block(void *size)
{
	char *block = must_alloc((size_t)size, NULL);

	fill_pattern(block, (size_t)size, 9);
	return block;
}

START_TEST(blocks_outlive_their_thread)
{
	for (size_t size = 10; size <= MIB; size *= 10) {
		char *block = join_thread(start_thread(leave_a_block, (void *)size));

		pin_trim();
		ck_assert(has_pattern(block, size, 9));
		assert_live_bytes(pin_usable_size(block));
		assert_locked(block, size);
		pin_free(block);
	}
	assert_nothing_left();
}
END_TEST

static pthread_key_t late_key;

/* Sets its key again, so that it also runs after pinalloc's own destructor.  It spares the last
 * round, in which TSan ends the thread. */
static void allocate_while_exiting(void *block)
{
	static _Thread_local int round;

	pin_free(block);
	use_small_blocks();
	if (++round < PTHREAD_DESTRUCTOR_ITERATIONS - 1)
		pthread_setspecific(late_key, must_alloc(100, NULL));
}

static void *set_late_key(void *block)
{
	pthread_setspecific(late_key, block ? block : must_alloc(100, NULL));
	return NULL;
}

START_TEST(key_destructors_may_allocate_and_free)
{
	ck_assert_int_eq(pthread_key_create(&late_key, allocate_while_exiting), 0);
	for (int i = 0; i < 20; i++)
		join_thread(start_thread(set_late_key, i % 2 ? must_alloc(100, NULL) : NULL));
	assert_nothing_left();
}
END_TEST

static _Atomic(char *) ring[RING_SLOTS];

static size_t handoff_size(int i)
{
	return i % 1000 == 0 ? 40 * KIB : 64 + (size_t)i % 449;
}

static void *consume(void *arg)
{
	for (int i = 0; i < HANDOFFS; i++) {
		char *block;

		while (!(block = atomic_exchange(&ring[i % RING_SLOTS], NULL)))
			sched_yield();
		ck_require(has_pattern(block, handoff_size(i), (uint64_t)i), "block %d changed", i);
		pin_free(block);
	}
	return arg;
}

START_TEST(blocks_freed_by_another_thread_come_back)
{
	pthread_t consumer = start_thread(consume, NULL);

	for (int i = 0; i < HANDOFFS; i++) {
		char *block = must_alloc(handoff_size(i), NULL);

		fill_pattern(block, handoff_size(i), (uint64_t)i);
		while (atomic_load(&ring[i % RING_SLOTS]))
			sched_yield();
		atomic_store(&ring[i % RING_SLOTS], block);
	}
	join_thread(consumer);
	/* More than 30 MiB went through the ring. */
	ck_assert_uint_le(current_stats().peak_pinned_bytes, 6 * MIB);
	assert_nothing_left();
}
END_TEST

START_TEST(trim_reaches_the_caches_of_idle_threads)
{
	struct idle_thread threads[3];

	for (int i = 0; i < COUNT_OF(threads); i++)
		start_idle_thread(&threads[i], use_small_blocks);
	ck_assert_uint_gt(current_stats().cached_bytes, 0);
	ck_assert_uint_eq(current_stats().live_bytes, 0);
	assert_nothing_left();
	for (int i = 0; i < COUNT_OF(threads); i++)
		end_idle_thread(&threads[i]);
	assert_nothing_left();
}
END_TEST

static atomic_bool stop;

static void *churn_until_stopped(void *first_tag)
{
	uint64_t tag = (uintptr_t)first_tag;
	void *blocks[8];

	do {
		alloc_many(blocks, COUNT_OF(blocks), 48, NULL);
		for (int i = 0; i < COUNT_OF(blocks); i++)
			fill_pattern(blocks[i], 48, tag + (uint64_t)i);
		for (int i = 0; i < COUNT_OF(blocks); i++)
			ck_require(has_pattern(blocks[i], 48, tag++), "a block has two owners");
		free_many(blocks, COUNT_OF(blocks));
	} while (!atomic_load(&stop));
	return NULL;
}

START_TEST(trim_never_takes_a_block_that_a_busy_thread_is_using)
{
	pthread_t threads[3];

	for (uintptr_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(churn_until_stopped, (void *)(i * 1000));
	for (int i = 0; i < 300; i++) {
		pin_trim();
		pin_destroy_allocator(must_succeed(pin_init_allocator(0, NULL)));
		current_stats();
		sched_yield();
	}
	atomic_store(&stop, true);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	assert_nothing_left();
}
END_TEST

static pthread_barrier_t start_line;

static void *allocate_at_the_signal(void *size)
{
	pthread_barrier_wait(&start_line);
	return leave_a_block(size);
}

START_TEST(first_requests_may_race)
{
	pthread_t threads[8];
	void *blocks[COUNT_OF(threads)];
	size_t size = _i % 2 ? 64 : 100 * KIB;

	pthread_barrier_init(&start_line, NULL, COUNT_OF(threads));
	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(allocate_at_the_signal, (void *)size);
	for (int i = 0; i < COUNT_OF(threads); i++) {
		blocks[i] = join_thread(threads[i]);
		assert_locked(blocks[i], size);
	}
	ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
	free_many(blocks, COUNT_OF(blocks));
	assert_nothing_left();
}
END_TEST

static void *allocate_while_cancelled(void *result)
{
	pthread_cancel(pthread_self());
	*(void **)result = pin_alloc(5 * MIB, NULL);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	return NULL;
}

START_TEST(allocation_is_no_cancellation_point)
{
	void *block = NULL;

	ck_assert_ptr_ne(join_thread(start_thread(allocate_while_cancelled, &block)),
			 PTHREAD_CANCELED);
	pin_free(must_succeed(block));
	assert_nothing_left();
}
END_TEST

/* Deeper than a thread's stack, so that overflows in every round. */
static void *allocate_in_bursts(void *unused)
{
	void **blocks[200];

	for (int round = has_sanitizer() ? 200 : 10000; round > 0; round--) {
		for (int i = 0; i < COUNT_OF(blocks); i++) {
			blocks[i] = (void **)must_alloc(8 * KIB, NULL);
			*blocks[i] = &blocks[i];
		}
		for (int i = 0; i < COUNT_OF(blocks); i++) {
			ck_require(*blocks[i] == &blocks[i], "a block was handed out twice");
			pin_free(blocks[i]);
		}
	}
	return unused;
}

START_TEST(bursts_on_two_threads_share_no_block)
{
	pthread_t other = start_thread(allocate_in_bursts, NULL);

	allocate_in_bursts(NULL);
	join_thread(other);
	assert_nothing_left();
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "threads"))
		return;
	TCase *tcase = add_case(suite, "threads");

	tcase_add_test(tcase, exiting_threads_return_their_caches);
	tcase_add_test(tcase, blocks_outlive_their_thread);
	tcase_add_test(tcase, key_destructors_may_allocate_and_free);
	tcase_add_test(tcase, blocks_freed_by_another_thread_come_back);
	tcase_add_test(tcase, trim_reaches_the_caches_of_idle_threads);
	tcase_add_test(tcase, trim_never_takes_a_block_that_a_busy_thread_is_using);
	tcase_add_test(tcase, bursts_on_two_threads_share_no_block);
	tcase_add_loop_test(tcase, first_requests_may_race, 0, 20);
	tcase_add_test(tcase, allocation_is_no_cancellation_point);
}
