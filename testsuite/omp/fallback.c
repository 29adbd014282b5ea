/* fallback.c - what a pinned allocator does when it cannot pin. */
#include "suite.h"

#include <stdlib.h>

/* Lowers the limit to two pages, and gives a size that then cannot be locked. */
static size_t starve(void)
{
	capture_warnings();
	limit_memlock(2 * page_size());
	return 4 * page_size();
}

START_TEST(null_fb_fails_and_leaves_nothing_locked)
{
	omp_allocator_handle_t pinned = PINNED({ omp_atk_fallback, omp_atv_null_fb });
	size_t size = starve();
	void *volatile plain = omp_alloc(size, omp_default_mem_alloc);

	fill(plain, size);
	ck_assert_ptr_null(omp_alloc(size, pinned));
	ck_assert_ptr_null(omp_calloc(1, size, pinned));
	ck_assert_ptr_null(omp_realloc(plain, size, pinned, omp_default_mem_alloc));
	ck_assert(is_filled(plain, size));
	ck_assert_uint_eq(status_bytes("VmLck"), 0);
	ck_assert_uint_eq(current_stats().downgrades_memlock, 0);
	omp_free(plain, omp_default_mem_alloc);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(the_default_fallback_is_counted_and_reported_once)
{
	omp_allocator_handle_t pinned = PINNED({ omp_atk_alignment, 2 * KIB });
	size_t size = starve();
	void *blocks[] = { omp_alloc(size, pinned), omp_calloc(1, size, pinned),
			   omp_aligned_alloc(64, size, pinned) };

	ck_assert(is_zero(blocks[1], size));
	for (int i = 0; i < 3; i++) {
		assert_pageable(blocks[i]);
		fill(blocks[i], size);
		blocks[i] = omp_realloc(blocks[i], 2 * size, pinned, pinned);
		assert_aligned(blocks[i], 2 * KIB);
		ck_assert(is_filled(blocks[i], size));
		omp_free(blocks[i], i ? pinned : omp_null_allocator);
	}
	ck_assert_uint_eq(status_bytes("VmLck"), 0);
	ck_assert_uint_eq(current_stats().downgrades_memlock, 6);
	ck_assert_int_eq(captured_warning_count(), 1);
	ck_assert_contains(captured_warnings(), "memlock");
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(a_fallback_block_can_hold_a_vector)
{
	omp_allocator_handle_t pinned = pinned_allocator();
	size_t size = starve();

	for (size_t i = 0; i < 40; i++) {
		void *block = i % 2 ? omp_alloc(size + i, pinned) : omp_calloc(1, size + i, pinned);

		assert_aligned(block, 16);
		block = omp_realloc(block, 2 * size + i, pinned, pinned);
		assert_aligned(block, 16);
		omp_free(block, pinned);
	}
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(the_runtime_resizes_a_fallback_block)
{
	omp_allocator_handle_t pinned = pinned_allocator();
	size_t size = starve();
	void *block = omp_alloc(size, pinned);
	uintptr_t before = (uintptr_t)block;

	fill(block, size);
	block = omp_realloc(block, size, pinned, pinned);
#if defined(KMP_VERSION_MAJOR) || defined(__SANITIZE_ADDRESS__)
	ck_assert_uint_ne((uintptr_t)block, before);
#else
	ck_assert_uint_eq((uintptr_t)block, before); /* libgomp resizes in place */
#endif
	block = omp_realloc(block, 3 * size, omp_null_allocator, omp_null_allocator);
	ck_assert(is_filled(block, size));
	ck_assert_int_eq(pin_state(block), PIN_STATE_UNKNOWN);
	ck_assert_uint_eq(status_bytes("VmLck"), 0);
	omp_free(block, pinned);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(a_block_leaves_a_full_pool_and_returns)
{
	omp_allocator_handle_t pinned = PINNED({ omp_atk_pool_size, KIB });
	void *block = omp_alloc(512, pinned);

	capture_warnings();
	fill(block, 512);
	block = omp_realloc(block, 8 * KIB, omp_null_allocator, omp_null_allocator);
	assert_pageable(block);
	ck_assert_uint_eq(current_stats().downgrades_pool_size, 1);
	block = omp_realloc(block, KIB, omp_null_allocator, pinned);
	assert_locked(block, KIB);
	ck_assert(is_filled(block, 512));
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(strict_allows_only_a_fallback_that_was_spelled_out)
{
	setenv("PINALLOC_STRICT", "1", 1);
	omp_allocator_handle_t implied = pinned_allocator();
	omp_allocator_handle_t spelled = PINNED({ omp_atk_fallback, omp_atv_default_mem_fb });
	size_t size = starve();
	void *block = omp_alloc(size, spelled);

	assert_pageable(block);
	ck_assert_ptr_null(omp_alloc(size, implied));
	omp_free(block, spelled);
	omp_destroy_allocator(implied);
	omp_destroy_allocator(spelled);
}
END_TEST

static void exceed_limit(void *unused)
{
	(void)unused;
	omp_allocator_handle_t pinned = PINNED({ omp_atk_fallback, omp_atv_abort_fb });
	void *volatile block = omp_alloc(starve(), pinned);

	omp_free(block, pinned);
}

START_TEST(abort_fb_aborts_with_the_cause)
{
	assert_aborts(exceed_limit, NULL, "memlock");
}
END_TEST

static omp_allocator_handle_t small_pool(omp_memspace_handle_t space, bool pinned,
					 omp_allocator_handle_t next)
{
	return must_exist(try_allocator(space, TRAITS({ omp_atk_pinned, pinned },
						      { omp_atk_pool_size, 4 * KIB },
						      { omp_atk_fallback, omp_atv_allocator_fb },
						      { omp_atk_fb_data, next })));
}

START_TEST(fb_data_leads_through_both_kinds)
{
	enum { LINKS = 5, SIZE = 3 * KIB };
	omp_allocator_handle_t chain[LINKS];
	void *blocks[LINKS];

	chain[4] = UNPINNED({ omp_atk_pool_size, 4 * KIB }, { omp_atk_fallback, omp_atv_null_fb });
	chain[3] = small_pool(omp_default_mem_space, true, chain[4]);
	chain[2] = small_pool(omp_low_lat_mem_space, false, chain[3]);
	chain[1] = small_pool(omp_default_mem_space, true, chain[2]);
	chain[0] = small_pool(omp_default_mem_space, false, chain[1]);
	for (int i = 0; i < LINKS; i++) {
		blocks[i] = omp_calloc(1, SIZE, chain[0]);
		ck_assert(blocks[i] && is_zero(blocks[i], SIZE));
		ck_assert_int_eq(kernel_has_locked(blocks[i], SIZE), i % 2);
	}
	ck_assert_ptr_null(omp_alloc(SIZE, chain[0]));
	for (int i = 0; i < LINKS; i++) {
		omp_free(blocks[i], chain[0]);
		blocks[i] = omp_alloc(SIZE, chain[0]);
		ck_assert_ptr_nonnull(blocks[i]);
	}
	for (int i = 0; i < LINKS; i++) {
		omp_free(blocks[i], omp_null_allocator);
		omp_destroy_allocator(chain[i]);
	}
}
END_TEST

START_TEST(realloc_follows_fb_data_into_pinned_memory)
{
	omp_allocator_handle_t first = small_pool(omp_default_mem_space, false,
						  (omp_allocator_handle_t)GNU_PINNED_MEM_ALLOC);
	void *block = omp_alloc(KIB, first);

	assert_pageable(block);
	fill(block, KIB);
	block = omp_realloc(block, 16 * KIB, omp_null_allocator, omp_null_allocator);
	assert_locked(block, 16 * KIB);
	ck_assert(is_filled(block, KIB));
	omp_free(block, first);
	omp_destroy_allocator(first);
}
END_TEST

void add_fallback_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "fallback");

	tcase_add_test(tcase, null_fb_fails_and_leaves_nothing_locked);
	tcase_add_test(tcase, the_default_fallback_is_counted_and_reported_once);
	tcase_add_test(tcase, a_fallback_block_can_hold_a_vector);
	tcase_add_test(tcase, the_runtime_resizes_a_fallback_block);
	tcase_add_test(tcase, a_block_leaves_a_full_pool_and_returns);
	tcase_add_test(tcase, strict_allows_only_a_fallback_that_was_spelled_out);
	tcase_add_test(tcase, abort_fb_aborts_with_the_cause);
	tcase_add_test(tcase, fb_data_leads_through_both_kinds);
	tcase_add_test(tcase, realloc_follows_fb_data_into_pinned_memory);
}
