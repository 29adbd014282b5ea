/* caches.c - a thread's stacks grow with its swings, and its stash serves large blocks safely. */
#include "engine/idle.h"
#include "heap/block.h"
#include "heap/threads.h"
#include "support/helpers.h"
#include "support/malloc-client.h"
#include "support/toy-plugin.h"

#include <sched.h>

enum { SWING = 1600 };

static struct pin_pool *pool_of(const void *block)
{
	return pin_pool_at((unsigned int)pin_packed_pool(pin_map_area(block)));
}

static void swing(size_t size, int times)
{
	static void *blocks[SWING];

	while (times-- > 0) {
		alloc_many(blocks, SWING, size, NULL);
		for (int i = 0; i < SWING; i++)
			fill_pattern(blocks[i], size, (uint64_t)i);
		for (int i = 0; i < SWING; i++)
			ck_require(has_pattern(blocks[i], size, (uint64_t)i), "a block is shared");
		free_many(blocks, SWING);
	}
}

START_TEST(a_stack_grows_only_with_repeated_swings)
{
	swing(64, 1);
	ck_assert_uint_le(pin_cached_bytes(NULL), 128 * 64);
	swing(64, 30);
	ck_assert_uint_ge(pin_cached_bytes(NULL), SWING * 64);
	assert_nothing_left();
}
END_TEST

START_TEST(a_stack_stays_within_its_bytes)
{
	swing(1024, 30);
	ck_assert_uint_le(pin_cached_bytes(NULL), 256 * KIB);
	assert_nothing_left();
}
END_TEST

/* As if this thread had met another at the pool's lock. */
static void open_stash(void)
{
	void *small = must_alloc(16, NULL);
	struct pin_pool *pool = pool_of(small);

	pin_free(must_alloc(3 * MIB, NULL));
	pin_free(small);
	pin_cache_flush(pool);
	pin_cache_open_stash(pool);
}

static char *stashed(size_t size)
{
	char *block = must_alloc(size, NULL);

	pin_free(block);
	ck_assert_uint_eq(pin_cached_bytes(NULL), size);
	return block;
}

START_TEST(one_thread_stashes_nothing)
{
	pin_free(must_alloc(16, NULL));
	pin_trim();
	pin_free(must_alloc(100 * KIB, NULL));
	ck_assert_uint_eq(pin_cached_bytes(NULL), 0);
}
END_TEST

START_TEST(a_stashed_block_serves_a_near_size_and_is_cleared)
{
	open_stash();
	char *block = memset(stashed(100 * KIB), 1, 100 * KIB);
	void *others[] = { must_alloc(76 * KIB, NULL), must_alloc(104 * KIB, NULL),
			   must_succeed(pin_aligned_alloc(64 * KIB, 100 * KIB, NULL)) };

	ck_assert_uint_eq(pin_cached_bytes(NULL), 100 * KIB);
	ck_assert_ptr_eq(pin_calloc(1, 80 * KIB, NULL), block);
	ck_assert(is_zeroed(block, 80 * KIB));
	pin_free(block);
	free_many(others, COUNT_OF(others));
	assert_nothing_left();
}
END_TEST

static void free_twice(void *unused)
{
	(void)unused;
	open_stash();
	pin_free(stashed(100 * KIB));
}

START_TEST(a_second_free_of_a_stashed_block_is_fatal)
{
	assert_aborts(free_twice, NULL, "double free");
}
END_TEST

static void allocate_afresh(void *inherited)
{
	char *block = must_alloc(100 * KIB, NULL);

	ck_assert_ptr_ne(block, inherited);
	assert_locked(block, 100 * KIB);
}

START_TEST(a_child_gets_nothing_from_its_parents_stash)
{
	open_stash();
	in_child(allocate_afresh, stashed(100 * KIB));
}
END_TEST

START_TEST(a_users_cap_keeps_the_stash_closed)
{
	setenv("PINALLOC_CACHE_MAX", "1G", 1);
	open_stash();
	pin_free(must_alloc(100 * KIB, NULL));
	ck_assert_uint_eq(pin_cached_bytes(NULL), 0);
}
END_TEST

START_TEST(no_block_of_a_vast_region_is_stashed)
{
	pin_free(must_alloc(40 * MIB, NULL));
	void *block = must_alloc(3 * MIB, NULL);

	ck_assert_uint_eq(current_stats().regions, 1);
	pin_cache_open_stash(pool_of(block));
	pin_free(block);
	ck_assert_uint_eq(current_stats().idle_bytes, 40 * MIB);
}
END_TEST

static void stash_one(void)
{
	open_stash();
	stashed(100 * KIB);
}

START_TEST(trim_reaches_a_sleeping_threads_stash)
{
	struct idle_thread idle;

	start_idle_thread(&idle, stash_one);
	assert_nothing_left();
	end_idle_thread(&idle);
}
END_TEST

START_TEST(decay_calls_in_a_sleeping_threads_stash)
{
	struct idle_thread idle;

	start_idle_thread(&idle, stash_one);
	pin_idle_decay();
	ck_assert_uint_eq(pin_cached_bytes(NULL), 0);
	end_idle_thread(&idle);
}
END_TEST

static void *take_as_malloc(size_t size)
{
	return must_succeed(take_from_mallocs_pool(size));
}

static void fill_mallocs_stash(void)
{
	void *blocks[5];

	pin_malloc_free(take_as_malloc(16));
	for (int i = 0; i < COUNT_OF(blocks); i++)
		blocks[i] = take_as_malloc(MIB);
	pin_cache_open_stash(pin_pool_at(PIN_POOL_CLIENT));
	for (int i = 0; i < COUNT_OF(blocks); i++)
		pin_malloc_free(blocks[i]);
	ck_assert_uint_eq(pin_cached_bytes(NULL), 5 * MIB);
}

START_TEST(malloc_calls_in_a_stash_before_it_gives_up)
{
	struct idle_thread idle;

	setenv("PINALLOC_MAX", "8M", 1);
	ck_assert(set_up_mallocs_pool());
	start_idle_thread(&idle, fill_mallocs_stash);
	void *block = take_as_malloc(4 * MIB);

	assert_locked(block, 4 * MIB);
	pin_malloc_free(block);
	end_idle_thread(&idle);
}
END_TEST

START_TEST(a_stash_stays_within_its_bounds)
{
	size_t size = _i ? 2 * MIB : 36 * KIB;
	int count = _i ? 12 : 60;
	void *blocks[60];

	open_stash();
	alloc_many(blocks, count, size, NULL);
	pin_cache_open_stash(pool_of(blocks[0]));
	free_many(blocks, count);
	ck_assert_uint_eq(pin_cached_bytes(NULL), _i ? 16 * MIB : PIN_STASH_PLACES * size);
	assert_nothing_left();
}
END_TEST

/* What all stashes together may keep when nothing is live. */
#define BASIC_QUOTAS (32 * MIB)

static struct idle_thread workers[12];

/* The toy touches no page, and no memlock limit binds it.  Decay would empty every stash, and a
 * thread that has to grow the pool empties its own. */
static void prepare_for_workers(void)
{
	static struct toy toy;

	assert_ok(pin_configure("max=1G"));
	assert_ok(pin_configure("decay=off"));
	assert_ok(pin_configure("method=register"));
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES | TOY_ONLY_COUNTS));
	assert_ok(pin_reserve(256 * MIB, NULL));
}

/* One buffer at a time, each too large for those before it.  A stash could keep all 10 MiB. */
static void use_growing_buffers(void)
{
	open_stash();
	for (size_t size = MIB; size <= 4 * MIB; size += MIB)
		pin_free(must_alloc(size, NULL));
}

static void start_workers(void)
{
	for (int i = 0; i < COUNT_OF(workers); i++)
		start_idle_thread(&workers[i], use_growing_buffers);
}

static void end_workers(void)
{
	for (int i = 0; i < COUNT_OF(workers); i++)
		end_idle_thread(&workers[i]);
}

START_TEST(all_stashes_together_stay_in_proportion_to_what_is_live)
{
	size_t live = (size_t)_i * 24 * MIB;

	prepare_for_workers();
	void *block = live ? must_alloc(live, NULL) : NULL;

	start_workers();
	ck_assert_uint_le(pin_cached_bytes(NULL), BASIC_QUOTAS + live);
	ck_assert_uint_ge(pin_cached_bytes(NULL), BASIC_QUOTAS + live - PIN_STASHED_MOST);
	end_workers();
	pin_free(block);
	assert_nothing_left();
}
END_TEST

START_TEST(stashes_are_called_in_when_the_live_memory_is_freed)
{
	prepare_for_workers();
	void *block = must_alloc(128 * MIB, NULL);

	start_workers();
	ck_assert_uint_gt(pin_cached_bytes(NULL), 2 * BASIC_QUOTAS);
	pin_free(block);
	ck_assert_uint_le(pin_cached_bytes(NULL), BASIC_QUOTAS);
	end_workers();
}
END_TEST

/* More threads come and go than the quotas would serve at once. */
START_TEST(a_thread_that_exits_gives_its_quota_back)
{
	prepare_for_workers();
	for (int i = 0; i < COUNT_OF(workers); i++) {
		start_idle_thread(&workers[i], use_growing_buffers);
		ck_assert_uint_eq(pin_cached_bytes(NULL), 10 * MIB);
		end_idle_thread(&workers[i]);
	}
}
END_TEST

static struct shared_buffer {
	pthread_mutex_t lock;
	void *block;
} shared_buffers[16];

static void refill_or_free(struct shared_buffer *buffer, bool may_free)
{
	pthread_mutex_lock(&buffer->lock);
	if (!buffer->block) {
		buffer->block = must_alloc(MIB, NULL);
	} else if (may_free) {
		pin_cache_open_stash(pool_of(buffer->block));
		pin_free(buffer->block);
		buffer->block = NULL;
	}
	pthread_mutex_unlock(&buffer->lock);
}

static void *share_buffers(void *index)
{
	uint64_t seed = (uintptr_t)index;

	pin_free(must_alloc(16, NULL));
	for (int round = 3000; round > 0; round--) {
		refill_or_free(&shared_buffers[next_random(&seed) % COUNT_OF(shared_buffers)],
			       next_random(&seed) % 4 == 0);
		sched_yield();
	}
	return NULL;
}

/* A thread that frees more than it allocates stashes blocks which the others then lack.  While one
 * of those calls the stashes in and tries again, the rest must not take what it has found. */
START_TEST(sixteen_shared_blocks_always_fit_in_twenty)
{
	static struct toy toy;
	pthread_t threads[8];

	setenv("PINALLOC_MAX", "20M", 1);
	/* The others get to run during the try, even on one core. */
	toy.release.delay_us = toy.unregister_range.delay_us = 500;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES | TOY_ONLY_COUNTS));
	for (int i = 0; i < COUNT_OF(shared_buffers); i++)
		pthread_mutex_init(&shared_buffers[i].lock, NULL);
	for (uintptr_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(share_buffers, (void *)i);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	for (int i = 0; i < COUNT_OF(shared_buffers); i++)
		pin_free(shared_buffers[i].block);
	assert_nothing_left();
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "caches") ||
	    !runs_if(!has_red_zones(), "caches", "blocks without red zones"))
		return;
	TCase *tcase = add_case(suite, "caches");

	tcase_add_test(tcase, a_stack_grows_only_with_repeated_swings);
	tcase_add_test(tcase, a_stack_stays_within_its_bytes);
	tcase_add_test(tcase, one_thread_stashes_nothing);
	tcase_add_test(tcase, a_stashed_block_serves_a_near_size_and_is_cleared);
	tcase_add_test(tcase, a_second_free_of_a_stashed_block_is_fatal);
	tcase_add_test(tcase, a_child_gets_nothing_from_its_parents_stash);
	tcase_add_test(tcase, a_users_cap_keeps_the_stash_closed);
	tcase_add_test(tcase, trim_reaches_a_sleeping_threads_stash);
	tcase_add_test(tcase, decay_calls_in_a_sleeping_threads_stash);
	tcase_add_test(tcase, malloc_calls_in_a_stash_before_it_gives_up);
	tcase_add_loop_test(tcase, all_stashes_together_stay_in_proportion_to_what_is_live, 0, 2);
	tcase_add_test(tcase, stashes_are_called_in_when_the_live_memory_is_freed);
	tcase_add_test(tcase, a_thread_that_exits_gives_its_quota_back);
	tcase_add_test(tcase, sixteen_shared_blocks_always_fit_in_twenty);
	if (can_lock(64 * MIB, "a vast region"))
		tcase_add_test(tcase, no_block_of_a_vast_region_is_stashed);
	tcase_add_loop_test(tcase, a_stash_stays_within_its_bounds, 0,
			    can_lock(64 * MIB, "a full stash") ? 2 : 1);
}
