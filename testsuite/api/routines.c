/* routines.c - the allocation routines: sizes, alignments, zeroing, realloc and bad arguments. */
#include "support/helpers.h"

#include <stdio.h>

/* Either side of the step from size classes to whole pages, and well clear of it. */
static const size_t sizes[] = { 1, 100, 4096, 32 * KIB, 32 * KIB + 1, 300 * KIB };
static const size_t huge_sizes[] = { SIZE_MAX,           SIZE_MAX - 7,     SIZE_MAX - 4095,
				     SIZE_MAX - 2 * MIB, SIZE_MAX / 2 + 1, SIZE_MAX / 2,
				     (size_t)1 << 56,    (size_t)1 << 47 };

static size_t allowed_waste(size_t size)
{
	return size <= 32 * KIB ? size / 8 + 16 : page_size();
}

START_TEST(the_cache_serves_only_what_it_has)
{
	ck_assert_ptr_null(pin_alloc_cached(256, 100, NULL));
	ck_assert_uint_eq(current_stats().pinned_bytes, 0);
	pin_free(must_alloc(MIB, NULL));
	void *block = pin_aligned_alloc(256, 100, NULL);

	pin_free(block);
	errno = EDOM;
	ck_assert_ptr_null(pin_alloc_cached(1, MIB, NULL));
	ck_assert_ptr_null(pin_alloc_cached(1, 0, NULL));
	ck_assert_ptr_null(pin_alloc_cached(3, 100, NULL));
	ck_assert_ptr_null(pin_alloc_cached(256, SIZE_MAX, NULL));
	ck_assert_int_eq(errno, EDOM);
	ck_assert_ptr_eq(pin_alloc_cached(256, 100, NULL), has_red_zones() ? NULL : block);
}
END_TEST

START_TEST(every_size_gets_a_snug_block_of_its_own)
{
	char *previous = must_alloc(1, NULL);

	/* A small pool has coarser classes, and a thread follows the change at its next refill. */
	char *ballast = must_alloc(MIB, NULL);

	pin_free(must_alloc(4 * KIB, NULL));
	for (size_t size = 1; size <= 72 * KIB; size++) {
		char *block = must_alloc(size, NULL);
		size_t usable = pin_usable_size(block);

		ck_require((uintptr_t)block % 16 == 0, "%zu bytes at %p", size, (void *)block);
		ck_require(usable >= size && usable - size <= allowed_waste(size),
			   "%zu bytes gave %zu", size, usable);
		ck_require(!ranges_overlap(block, usable, previous, pin_usable_size(previous)),
			   "%zu bytes overlap the block before", size);
		block[0] = block[usable - 1] = 1;
		pin_free(previous);
		previous = block;
	}
	pin_free(previous);
	pin_free(ballast);
	assert_nothing_left();
}
END_TEST

START_TEST(every_size_meets_every_alignment)
{
	size_t alignment = (size_t)1 << _i;
	pin_allocator_t *aligned = NEW_ALLOCATOR({ PIN_ATK_ALIGNMENT, alignment });

	/* Sizes that share a 16-byte step behave alike, so past 4 KiB try its two ends. */
	for (size_t size = 1; size <= 40 * KIB; size += size < 4 * KIB || size % 16 == 0 ? 1 : 15) {
		char *blocks[] = { must_succeed(pin_aligned_alloc(alignment, size, NULL)),
				   must_succeed(pin_aligned_alloc(alignment, size, NULL)),
				   must_alloc(size, aligned) };

		for (int i = 0; i < COUNT_OF(blocks); i++) {
			ck_require((uintptr_t)blocks[i] % alignment == 0 &&
					   pin_usable_size(blocks[i]) >= size,
				   "%zu bytes aligned to %zu at %p", size, alignment,
				   (void *)blocks[i]);
			blocks[i][size - 1] = 1;
			pin_free(blocks[i]);
		}
	}
}
END_TEST

START_TEST(huge_alignment_does_not_lock_the_gap)
{
	size_t alignment = (size_t)1 << _i;
	char *block = must_succeed(pin_aligned_calloc(alignment, 3, 1000, NULL));

	ck_assert_uint_eq((uintptr_t)block % alignment, 0);
	ck_assert(is_zeroed(block, 3000));
	assert_locked(block, 3000);
	ck_assert_uint_le(locked_bytes(), 4 * MIB);
	pin_free(block);
	assert_nothing_left();
}
END_TEST

START_TEST(larger_of_the_two_alignments_wins)
{
	pin_allocator_t *aligned = NEW_ALLOCATOR({ PIN_ATK_ALIGNMENT, 512 });

	for (int i = 0; i < 20; i++) {
		void *by_trait = must_succeed(pin_aligned_alloc(32, 40, aligned));
		void *by_argument = must_succeed(pin_aligned_alloc(8192, 40, aligned));

		ck_assert_uint_eq((uintptr_t)by_trait % 512, 0);
		ck_assert_uint_eq((uintptr_t)by_argument % 8192, 0);
	}
}
END_TEST

START_TEST(blocks_are_locked_and_resident)
{
	char *block = must_alloc(sizes[_i], NULL);

	assert_locked(block, pin_usable_size(block));
	ck_assert_uint_ge(resident_pages(block, sizes[_i]) * page_size(), sizes[_i]);
}
END_TEST

START_TEST(calloc_zeroes_memory_that_was_used)
{
	void *blocks[8];

	for (int round = 0; round < 2; round++) {
		alloc_many(blocks, COUNT_OF(blocks), sizes[_i], NULL);
		for (int i = 0; i < COUNT_OF(blocks); i++)
			fill_pattern(blocks[i], pin_usable_size(blocks[i]), 1);
		free_many(blocks, COUNT_OF(blocks));
		for (int i = 0; i < COUNT_OF(blocks); i++) {
			blocks[i] = must_succeed(round ? pin_aligned_calloc(256, 1, sizes[_i], NULL)
						       : pin_calloc(sizes[_i], 1, NULL));
			ck_assert(is_zeroed(blocks[i], sizes[_i]));
		}
		free_many(blocks, COUNT_OF(blocks));
	}
}
END_TEST

START_TEST(calloc_zeroes_what_a_block_grew_into)
{
	assert_ok(pin_reserve(2 * MIB, NULL));
	char *block = must_succeed(pin_realloc(must_alloc(100 * KIB, NULL), MIB, NULL));

	fill_pattern(block, MIB, 1);
	ck_assert_ptr_nonnull(pin_realloc(block, 100 * KIB, NULL));
	ck_assert(is_zeroed(must_succeed(pin_calloc(1, 1500 * KIB, NULL)), 1500 * KIB));
}
END_TEST

START_TEST(nothing_is_not_an_error)
{
	errno = 0;
	bool all_null = !pin_alloc(0, NULL) && !pin_calloc(0, 8, NULL) &&
			!pin_calloc(SIZE_MAX, 0, NULL) && !pin_aligned_alloc(64, 0, NULL) &&
			!pin_aligned_calloc(64, 0, 0, NULL) && !pin_realloc(NULL, 0, NULL);
	int error = errno;

	ck_assert(all_null);
	ck_assert_int_eq(error, 0);
	pin_free(NULL);
	ck_assert_uint_eq(pin_usable_size(NULL), 0);
	ck_assert_ptr_null(pin_alloc(0, NEW_ALLOCATOR({ PIN_ATK_FALLBACK, PIN_ATV_ABORT_FB })));
	ck_assert_str_eq(pin_last_error(), "");
	ck_assert_uint_eq(locked_bytes(), 0);
}
END_TEST

START_TEST(impossible_sizes_fail)
{
	size_t size = huge_sizes[_i];
	pin_allocator_t *counted = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, SIZE_MAX - 1 });

	assert_null(pin_alloc(size, NULL), ENOMEM, "too large");
	assert_null(pin_alloc(size, counted), ENOMEM, size == SIZE_MAX ? "pool_size" : "too large");
	use_small_blocks(); /* so that a size which wraps around would find a cached block */
	assert_null(pin_calloc(1, size, NULL), ENOMEM, "too large");
	assert_null(pin_aligned_alloc(64, size, NULL), ENOMEM, "too large");
	assert_null(pin_aligned_calloc(4096, 1, size, NULL), ENOMEM, "too large");
	assert_null(pin_aligned_alloc(2 * MIB, size, NULL), ENOMEM, "too large");
	assert_null(pin_aligned_alloc(SIZE_MAX / 2 + 1, size, NULL), ENOMEM, "too large");
	assert_error(pin_reserve(size, NULL), ENOMEM, "too large");
	assert_null(pin_alloc(size, NEW_ALLOCATOR({ PIN_ATK_PINNED, false })), ENOMEM, "too large");
	assert_null(pin_alloc(size, NEW_ALLOCATOR({ PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB })),
		    ENOMEM, "");
	assert_nothing_left();
	assert_locked(must_alloc(64, counted), 64);
}
END_TEST

START_TEST(overflow_is_named)
{
	size_t root = (size_t)1 << 32;

	assert_null(pin_alloc(SIZE_MAX, NULL), ENOMEM, "overflow");
	assert_null(pin_calloc(root, root, NULL), ENOMEM, "overflow");
	assert_null(pin_calloc(SIZE_MAX / 8 + 2, 8, NULL), ENOMEM, "overflow");
	assert_null(pin_aligned_calloc(64, root + 1, root, NULL), ENOMEM, "overflow");
}
END_TEST

START_TEST(bad_alignments_fail)
{
	const size_t alignments[] = { 0, 3, 24, 4097, SIZE_MAX };

	for (int i = 0; i < COUNT_OF(alignments); i++) {
		assert_null(pin_aligned_alloc(alignments[i], 64, NULL), EINVAL, "power of two");
		assert_null(pin_aligned_calloc(alignments[i], 1, 64, NULL), EINVAL, "alignment");
	}
	assert_null(pin_aligned_alloc(SIZE_MAX / 2 + 1, 64, NULL), ENOMEM, "too large");
}
END_TEST

START_TEST(realloc_keeps_contents_between_all_sizes)
{
	for (int to = 0; to < COUNT_OF(sizes); to++) {
		char *block = must_succeed(pin_realloc(NULL, sizes[_i], NULL));

		fill_pattern(block, sizes[_i], 7);
		block = must_succeed(pin_realloc(block, sizes[to], NULL));
		ck_assert(has_pattern(block, to < _i ? sizes[to] : sizes[_i], 7));
		ck_assert_uint_ge(pin_usable_size(block), sizes[to]);
		assert_live_bytes(pin_usable_size(block));
		assert_locked(block, sizes[to]);
		ck_assert_ptr_null(pin_realloc(block, 0, NULL));
	}
	assert_nothing_left();
}
END_TEST

START_TEST(realloc_stays_in_place_where_it_can)
{
	char *small = must_alloc(100, NULL);

	ck_assert_ptr_eq(pin_realloc(small, pin_usable_size(small), NULL), small);
	ck_assert_ptr_eq(pin_realloc(small, 99, NULL), small);

	assert_ok(pin_reserve(4 * MIB, NULL));
	char *large = must_alloc(2 * MIB, NULL);

	ck_assert_ptr_eq(pin_realloc(large, MIB, NULL), large);
	ck_assert_uint_eq(pin_usable_size(large), MIB);
	ck_assert_ptr_eq(pin_realloc(large, 3 * MIB, NULL), large);
	assert_locked(large, 3 * MIB);
}
END_TEST

START_TEST(growing_block_is_locked_at_every_step)
{
	char *block = NULL;

	for (size_t size = 1000; size < 2 * MIB; size += size / 4) {
		block = must_succeed(pin_realloc(block, size, NULL));
		assert_locked(block, pin_usable_size(block));
	}
}
END_TEST

START_TEST(realloc_keeps_or_changes_the_allocator)
{
	pin_allocator_t *aligned = NEW_ALLOCATOR({ PIN_ATK_ALIGNMENT, 8192 });
	pin_allocator_t *pageable = NEW_ALLOCATOR({ PIN_ATK_PINNED, false });
	char *block = must_alloc(sizes[_i], NULL);

	fill_pattern(block, sizes[_i], 3);
	block = must_succeed(pin_realloc(block, sizes[_i], aligned));
	ck_assert_uint_eq((uintptr_t)block % 8192, 0);
	block = must_succeed(pin_realloc(block, sizes[_i] + 9000, NULL));
	ck_assert_uint_eq((uintptr_t)block % 8192, 0);
	ck_assert_ptr_eq(query_block(block).allocator, aligned);

	block = must_succeed(pin_realloc(block, sizes[_i] + 9000, pageable));
	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	pin_destroy_allocator(aligned);
	ck_assert(has_pattern(block, sizes[_i], 3));
	pin_destroy_allocator(pageable);
	assert_nothing_left();
}
END_TEST

START_TEST(failed_realloc_keeps_the_block)
{
	setenv("PINALLOC_MAX", "2M", 1);
	char *block = must_alloc(sizes[_i], NULL);
	size_t usable = pin_usable_size(block);

	fill_pattern(block, usable, 5);
	assert_null(pin_realloc(block, 3 * MIB, NULL), ENOMEM, "PINALLOC_MAX");
	for (int i = 0; i < COUNT_OF(huge_sizes); i++)
		assert_null(pin_realloc(block, huge_sizes[i], NULL), ENOMEM, "too large");
	ck_assert_uint_eq(pin_usable_size(block), usable);
	ck_assert(has_pattern(block, usable, 5));
	assert_locked(block, usable);
	pin_free(block);
	assert_nothing_left();
}
END_TEST

START_TEST(free_leaves_errno_alone)
{
	setenv("PINALLOC_CACHE_MAX", "0", 1);
	char *block = must_alloc(sizes[_i], NULL);

	errno = EDOM;
	pin_free(block);
	int error = errno;

	ck_assert_int_eq(error, EDOM);
	ck_assert(!is_mapped(block));
}
END_TEST

static void *fail_differently(void *arg)
{
	ck_assert_str_eq(pin_last_error(), "");
	assert_null(pin_calloc(SIZE_MAX, 2, NULL), ENOMEM, "overflow");
	return arg;
}

START_TEST(last_error_belongs_to_the_thread_and_outlives_success)
{
	char before[512];

	assert_null(pin_aligned_alloc(3, 8, NULL), EINVAL, "alignment");
	snprintf(before, sizeof(before), "%s", pin_last_error());
	join_thread(start_thread(fail_differently, NULL));
	pin_free(must_alloc(MIB, NULL));
	pin_trim();
	ck_assert_str_eq(pin_last_error(), before);
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "the allocation routines"))
		return;
	TCase *tcase = add_case(suite, "routines");

	tcase_add_test(tcase, every_size_gets_a_snug_block_of_its_own);
	tcase_add_loop_test(tcase, every_size_meets_every_alignment, 0, 18);
	tcase_add_loop_test(tcase, huge_alignment_does_not_lock_the_gap, 18, 31);
	tcase_add_test(tcase, larger_of_the_two_alignments_wins);
	tcase_add_loop_test(tcase, blocks_are_locked_and_resident, 0, COUNT_OF(sizes));
	tcase_add_loop_test(tcase, calloc_zeroes_memory_that_was_used, 0, COUNT_OF(sizes));
	tcase_add_test(tcase, calloc_zeroes_what_a_block_grew_into);
	tcase_add_test(tcase, nothing_is_not_an_error);
	tcase_add_loop_test(tcase, impossible_sizes_fail, 0, COUNT_OF(huge_sizes));
	tcase_add_test(tcase, overflow_is_named);
	tcase_add_test(tcase, bad_alignments_fail);
	tcase_add_loop_test(tcase, realloc_keeps_contents_between_all_sizes, 0, COUNT_OF(sizes));
	if (runs_if(!has_red_zones(), "realloc in place", "blocks without red zones"))
		tcase_add_test(tcase, realloc_stays_in_place_where_it_can);
	tcase_add_test(tcase, the_cache_serves_only_what_it_has);
	tcase_add_test(tcase, growing_block_is_locked_at_every_step);
	tcase_add_loop_test(tcase, realloc_keeps_or_changes_the_allocator, 0, COUNT_OF(sizes));
	tcase_add_loop_test(tcase, failed_realloc_keeps_the_block, 0, COUNT_OF(sizes));
	tcase_add_loop_test(tcase, free_leaves_errno_alone, 0, COUNT_OF(sizes));
	tcase_add_test(tcase, last_error_belongs_to_the_thread_and_outlives_success);
}
