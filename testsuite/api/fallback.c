/* fallback.c - what each fallback trait does, for each reason that a request can fail. */
#include "support/helpers.h"

enum cause { MEMLOCK, BUDGET, POOL_SIZE, CAUSES };

#define LIMIT (256 * KIB)
#define TOO_BIG (512 * KIB)

static const char *const cause_words[CAUSES] = { "memlock limit", "PINALLOC_MAX", "pool_size" };

static pin_allocator_t *limited_allocator(enum cause cause, uintptr_t fallback,
					  const pin_allocator_t *next)
{
	if (cause == MEMLOCK)
		limit_memlock(LIMIT);
	if (cause == BUDGET)
		setenv("PINALLOC_MAX", "256k", 1);
	return NEW_ALLOCATOR({ PIN_ATK_FALLBACK, fallback },
			     { PIN_ATK_FB_DATA, next ? (uintptr_t)next : PIN_ATV_DEFAULT },
			     { PIN_ATK_POOL_SIZE, cause == POOL_SIZE ? LIMIT : PIN_ATV_DEFAULT });
}

static void assert_downgrades(enum cause cause, uint64_t count)
{
	pin_stats_t stats = current_stats();

	ck_assert_uint_eq(stats.downgrades_memlock, cause == MEMLOCK ? count : 0);
	ck_assert_uint_eq(stats.downgrades_budget, cause == BUDGET ? count : 0);
	ck_assert_uint_eq(stats.downgrades_pool_size, cause == POOL_SIZE ? count : 0);
}

static void assert_pageable(const void *block)
{
	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	ck_assert(!kernel_has_locked(block, 1));
}

START_TEST(null_fb_fails_and_leaves_nothing)
{
	capture_warnings();
	pin_allocator_t *allocator = limited_allocator(_i, PIN_ATV_NULL_FB, NULL);

	assert_null(pin_alloc(TOO_BIG, allocator), ENOMEM, cause_words[_i]);
	ck_assert_contains(pin_last_error(), "256 KiB");
	ck_assert_uint_eq(locked_bytes(), 0);
	ck_assert_uint_eq(current_stats().regions, 0);
	assert_downgrades(_i, 0);
	ck_assert_str_eq(captured_warnings(), "");
	assert_locked(must_alloc(64, allocator), 64);
}
END_TEST

static void ask_too_much(void *allocator)
{
	pin_alloc(TOO_BIG, allocator);
}

START_TEST(abort_fb_aborts_with_the_cause)
{
	assert_aborts(ask_too_much, limited_allocator(_i, PIN_ATV_ABORT_FB, NULL), cause_words[_i]);
}
END_TEST

START_TEST(default_mem_fb_is_pageable_counted_and_reported_once)
{
	capture_warnings();
	pin_allocator_t *allocator = limited_allocator(_i, PIN_ATV_DEFAULT_MEM_FB, NULL);

	for (int i = 0; i < 3; i++) {
		char *block = must_succeed(pin_aligned_calloc(64 * KIB, 1, TOO_BIG, allocator));

		assert_pageable(block);
		ck_assert_uint_eq((uintptr_t)block % (64 * KIB), 0);
		ck_assert(is_zeroed(block, TOO_BIG));
		ck_assert_ptr_eq(query_block(block).allocator, allocator);
	}
	assert_downgrades(_i, 3);
	ck_assert_int_eq(captured_warning_count(), 1);
	ck_assert_contains(captured_warnings(), cause_words[_i]);
	ck_assert_str_eq(pin_last_error(), "");
	pin_destroy_allocator(allocator);
	assert_nothing_left();
}
END_TEST

START_TEST(small_blocks_fall_back_and_return_to_pinned_memory)
{
	static void *blocks[1000];
	uint64_t pageable = 0;

	capture_warnings();
	pin_allocator_t *allocator = limited_allocator(_i, PIN_ATV_DEFAULT_MEM_FB, NULL);

	alloc_many(blocks, COUNT_OF(blocks), 500, allocator);
	for (int i = 0; i < COUNT_OF(blocks); i++)
		pageable += pin_state(blocks[i]) == PIN_STATE_PAGEABLE;
	assert_locked(blocks[0], 500);
	assert_pageable(blocks[COUNT_OF(blocks) - 1]);
	assert_downgrades(_i, pageable);
	free_many(blocks, COUNT_OF(blocks));

	/* No cache may pass a pageable block off as a pinned one. */
	for (int i = 0; i < 200; i++)
		assert_locked(must_alloc(500, i % 2 ? allocator : NULL), 500);
}
END_TEST

START_TEST(realloc_follows_the_fallback_there_and_back)
{
	capture_warnings();
	char *block = must_alloc(1000, limited_allocator(_i, PIN_ATV_DEFAULT_MEM_FB, NULL));

	fill_pattern(block, 1000, 1);
	block = must_succeed(pin_realloc(block, TOO_BIG, NULL));
	assert_pageable(block);
	block = must_succeed(pin_realloc(block, 1000, NULL));
	assert_locked(block, 1000);
	ck_assert(has_pattern(block, 1000, 1));
}
END_TEST

START_TEST(each_cause_has_its_own_warning)
{
	capture_warnings();
	pin_allocator_t *by_budget = limited_allocator(BUDGET, PIN_ATV_DEFAULT_MEM_FB, NULL);
	pin_allocator_t *by_pool_size = limited_allocator(POOL_SIZE, PIN_ATV_DEFAULT_MEM_FB, NULL);

	for (int i = 0; i < 4; i++)
		ask_too_much(i % 2 ? by_budget : by_pool_size);
	ck_assert_int_eq(captured_warning_count(), 2);
}
END_TEST

START_TEST(allocator_fb_passes_the_request_down_a_chain)
{
	pin_allocator_t *last = must_succeed(pin_init_allocator(0, NULL));
	pin_allocator_t *middle = limited_allocator(POOL_SIZE, PIN_ATV_ALLOCATOR_FB, last);
	pin_allocator_t *first = limited_allocator(POOL_SIZE, PIN_ATV_ALLOCATOR_FB, middle);
	pin_allocator_t *const owners[] = { first, middle, last, last };
	char *block = NULL;

	for (int i = 0; i < COUNT_OF(owners); i++) {
		block = must_alloc(LIMIT, first);
		ck_assert_ptr_eq(query_block(block).allocator, owners[i]);
		assert_locked(block, LIMIT);
	}
	assert_downgrades(POOL_SIZE, 0);
	pin_destroy_allocator(first);
	assert_live_bytes(3 * LIMIT);
	pin_free(block);
}
END_TEST

START_TEST(allocator_fb_ends_as_the_last_allocator_says)
{
	pin_allocator_t *refusing = limited_allocator(POOL_SIZE, PIN_ATV_NULL_FB, NULL);
	pin_allocator_t *aborting = limited_allocator(POOL_SIZE, PIN_ATV_ABORT_FB, NULL);

	assert_null(
		pin_alloc(TOO_BIG, limited_allocator(POOL_SIZE, PIN_ATV_ALLOCATOR_FB, refusing)),
		ENOMEM, "pool_size");
	assert_aborts(ask_too_much, limited_allocator(POOL_SIZE, PIN_ATV_ALLOCATOR_FB, aborting),
		      "pool_size");
}
END_TEST

START_TEST(fallback_keeps_the_alignment_trait)
{
	capture_warnings();
	uintptr_t next =
		_i ? (uintptr_t)must_succeed(pin_init_allocator(0, NULL)) : PIN_ATV_DEFAULT;
	pin_allocator_t *allocator = NEW_ALLOCATOR(
		{ PIN_ATK_ALIGNMENT, 1024 }, { PIN_ATK_POOL_SIZE, 1 }, { PIN_ATK_FB_DATA, next },
		{ PIN_ATK_FALLBACK, _i ? PIN_ATV_ALLOCATOR_FB : PIN_ATV_DEFAULT_MEM_FB });

	for (int i = 0; i < 10; i++)
		ck_assert_uint_eq((uintptr_t)must_alloc(40, allocator) % 1024, 0);
}
END_TEST

START_TEST(reserve_ignores_fallback_and_pool_size)
{
	pin_allocator_t *allocator = limited_allocator(_i, PIN_ATV_DEFAULT_MEM_FB, NULL);

	if (_i == POOL_SIZE) {
		assert_ok(pin_reserve(TOO_BIG, allocator));
		ck_assert_uint_ge(locked_bytes(), TOO_BIG);
	} else {
		assert_error(pin_reserve(TOO_BIG, allocator), ENOMEM, cause_words[_i]);
		ck_assert_uint_eq(current_stats().regions, 0);
	}
}
END_TEST

START_TEST(destroyed_fb_data_is_an_error_even_with_a_successor)
{
	pin_allocator_t *next = must_succeed(pin_init_allocator(0, NULL));
	pin_allocator_t *allocator = limited_allocator(POOL_SIZE, PIN_ATV_ALLOCATOR_FB, next);

	pin_destroy_allocator(next);
	must_succeed(pin_init_allocator(0, NULL));
	assert_null(pin_alloc(TOO_BIG, allocator), ENOMEM, "fb_data");
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(4 * MIB, "fallbacks"))
		return;
	TCase *tcase = add_case(suite, "fallback");

	tcase_add_loop_test(tcase, null_fb_fails_and_leaves_nothing, 0, CAUSES);
	tcase_add_loop_test(tcase, abort_fb_aborts_with_the_cause, 0, CAUSES);
	tcase_add_loop_test(tcase, default_mem_fb_is_pageable_counted_and_reported_once, 0, CAUSES);
	tcase_add_loop_test(tcase, small_blocks_fall_back_and_return_to_pinned_memory, 0, CAUSES);
	tcase_add_loop_test(tcase, realloc_follows_the_fallback_there_and_back, 0, CAUSES);
	tcase_add_test(tcase, each_cause_has_its_own_warning);
	tcase_add_test(tcase, destroyed_fb_data_is_an_error_even_with_a_successor);
	tcase_add_test(tcase, allocator_fb_passes_the_request_down_a_chain);
	tcase_add_test(tcase, allocator_fb_ends_as_the_last_allocator_says);
	tcase_add_loop_test(tcase, fallback_keeps_the_alignment_trait, 0, 2);
	tcase_add_loop_test(tcase, reserve_ignores_fallback_and_pool_size, 0, CAUSES);
}
