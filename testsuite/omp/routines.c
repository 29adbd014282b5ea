/* routines.c - the omp_ routines give locked memory, and blocks move between allocators. */
#include "suite.h"

#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4 };

START_TEST(every_routine_locks)
{
	static const size_t sizes[] = { 64, 5 * KIB, 512 * KIB };
	size_t size = sizes[_i];
	omp_allocator_handle_t pinned = pinned_allocator();

	ck_assert_uint_eq(status_bytes("VmLck"), 0);
	void *blocks[] = { omp_alloc(size, pinned), omp_aligned_alloc(64, size, pinned),
			   omp_calloc(size / 8, 8, pinned), omp_aligned_calloc(64, 1, size, pinned),
			   omp_realloc(NULL, size, pinned, omp_null_allocator) };

	assert_aligned(blocks[1], 64);
	assert_aligned(blocks[3], 64);
	for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++) {
		assert_locked(blocks[i], size);
		assert_aligned(blocks[i], 16);
		omp_free(blocks[i], i % 2 ? pinned : omp_null_allocator);
	}
	ck_assert_uint_eq(current_stats().live_bytes, 0);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(calloc_zeroes_reused_memory)
{
	omp_allocator_handle_t pinned = pinned_allocator();

	for (int round = 0; round < 4; round++) {
		void *block = round % 2 ? omp_calloc(8, 128, pinned)
					: omp_aligned_calloc(256, 8, 128, pinned);

		ck_assert(is_zero(block, KIB));
		fill(block, KIB);
		omp_free(block, pinned);
	}
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(zero_sizes_give_null_even_with_abort_fb)
{
	omp_allocator_handle_t pinned = PINNED({ omp_atk_fallback, omp_atv_abort_fb });

	ck_assert_ptr_null(omp_alloc(0, pinned));
	ck_assert_ptr_null(omp_aligned_alloc(64, 0, pinned));
	ck_assert_ptr_null(omp_calloc(0, 8, pinned));
	ck_assert_ptr_null(omp_aligned_calloc(64, 64, 0, pinned));
	ck_assert_ptr_null(omp_realloc(omp_alloc(8, pinned), 0, pinned, pinned));
	ck_assert_ptr_null(
		omp_realloc(omp_alloc(8, omp_default_mem_alloc), 0, pinned, omp_null_allocator));
	omp_free(NULL, pinned);
	ck_assert_uint_eq(current_stats().live_bytes, 0);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(impossible_requests_give_null)
{
	omp_allocator_handle_t pinned = pinned_allocator();
	volatile size_t huge = SIZE_MAX - 7;
	volatile size_t odd = 48;
	volatile size_t top_bit = SIZE_MAX / 2 + 1;
	void *block = omp_alloc(64, pinned);

	capture_warnings();
	fill(block, 64);
	ck_assert_ptr_null(omp_alloc(huge, pinned));
	ck_assert_ptr_null(omp_calloc(huge / 4 + 4, 4, pinned));
	ck_assert_ptr_null(omp_aligned_alloc(top_bit, 1, pinned));
	ck_assert_ptr_null(omp_aligned_alloc(top_bit / 2, top_bit - 1, pinned));
	ck_assert_ptr_null(omp_aligned_alloc(odd, 96, pinned));
	ck_assert_contains(captured_warnings(), "alignment 48 is not a power of two");
	ck_assert_ptr_null(omp_realloc(block, huge, pinned, pinned));
	ck_assert_uint_ge(current_stats().live_bytes, 64);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(realloc_keeps_the_blocks_allocator)
{
	omp_allocator_handle_t pinned = PINNED({ omp_atk_alignment, 512 });
	void *block = omp_alloc(100, pinned);

	fill(block, 100);
	for (size_t size = 200; size < MIB; size *= 5) {
		block = omp_realloc(block, size, omp_null_allocator, omp_null_allocator);
		assert_locked(block, size);
		assert_aligned(block, 512);
		ck_assert(is_filled(block, 100));
	}
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(realloc_moves_between_worlds)
{
	static const size_t sizes[] = { 3000, 40 * KIB, 1000, 9000, 300 * KIB, 500, 200, 64 };
	omp_allocator_handle_t allocators[] = { omp_default_mem_alloc, pinned_allocator(),
						UNPINNED({ omp_atk_alignment, 128 }),
						pinned_allocator() };
	omp_allocator_handle_t from = allocators[0];
	size_t old_size = 100;
	void *block = omp_alloc(old_size, from);

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		omp_allocator_handle_t to = allocators[(i + 1) % 4];

		fill(block, old_size);
		block = omp_realloc(block, sizes[i], to, _i ? from : omp_null_allocator);
		ck_assert(is_filled(block, old_size < sizes[i] ? old_size : sizes[i]));
		ck_assert_int_eq(kernel_has_locked(block, sizes[i]), i % 2 == 0);
		assert_aligned(block, to == allocators[2] ? 128 : 8);
		old_size = sizes[i];
		from = to;
	}
	omp_free(block, omp_null_allocator);
	ck_assert_uint_eq(current_stats().live_bytes, 0);
	for (int i = 1; i < 4; i++)
		omp_destroy_allocator(allocators[i]);
}
END_TEST

START_TEST(realloc_hands_a_block_to_another_pinned_allocator)
{
	omp_allocator_handle_t first = pinned_allocator();
	omp_allocator_handle_t second = pinned_allocator();
	void *block = omp_alloc(256, first);

	fill(block, 256);
	block = omp_realloc(block, 256, second, first);
	omp_destroy_allocator(first);
	ck_assert_uint_ge(query_block(block).block_size, 256);
	ck_assert(is_filled(block, 256));
	omp_destroy_allocator(second);
	ck_assert_uint_eq(current_stats().live_bytes, 0);
}
END_TEST

START_TEST(blocks_of_pin_alloc_are_accepted)
{
	void *block =
		omp_realloc(pin_alloc(64, NULL), 9000, omp_null_allocator, omp_null_allocator);

	assert_locked(block, 9000);
	omp_free(block, omp_null_allocator);
	ck_assert_uint_eq(current_stats().live_bytes, 0);
}
END_TEST

START_TEST(the_predefined_allocator_locks)
{
	omp_allocator_handle_t pinned = (omp_allocator_handle_t)GNU_PINNED_MEM_ALLOC;
	void *block = omp_alloc(64, pinned);

	assert_locked(block, 64);
	block = omp_realloc(block, 8 * KIB, omp_null_allocator, omp_null_allocator);
	assert_locked(block, 8 * KIB);
	omp_free(block, pinned);
	limit_memlock(0);
	ck_assert_ptr_null(omp_alloc(4 * MIB, pinned));
}
END_TEST

static bool default_is_locked(void)
{
	void *block = omp_alloc(64, omp_null_allocator);
	bool locked = kernel_has_locked(block, 64);

	omp_free(block, omp_null_allocator);
	return locked;
}

static void *check_other_thread(void *locked)
{
	*(bool *)locked = default_is_locked();
	return NULL;
}

START_TEST(teams_and_tasks_inherit_the_default)
{
	omp_allocator_handle_t pinned = pinned_allocator();
	bool in_pthread = true;
	int locked = 0;
	pthread_t thread;

	ck_assert(!default_is_locked());
	omp_set_default_allocator(pinned);
	ck_assert_uint_eq(omp_get_default_allocator(), pinned);
#pragma omp parallel num_threads(THREADS) shared(locked)
	{
#pragma omp task shared(locked)
#pragma omp critical
		locked += default_is_locked();
#pragma omp barrier
		omp_set_default_allocator(omp_default_mem_alloc);
		ck_assert(!default_is_locked());
	}
	ck_assert_int_eq(locked, THREADS);
	ck_assert(default_is_locked());
	ck_assert_int_eq(pthread_create(&thread, NULL, check_other_thread, &in_pthread), 0);
	pthread_join(thread, NULL);
	ck_assert(!in_pthread);
	omp_set_default_allocator(omp_default_mem_alloc);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(setting_a_null_default_gives_default_memory)
{
	setenv("OMP_ALLOCATOR", "ompx_gnu_pinned_mem_alloc", 1);
	ck_assert(default_is_locked());
	omp_set_default_allocator(omp_null_allocator);
	ck_assert_uint_eq(omp_get_default_allocator(), omp_default_mem_alloc);
	ck_assert(!default_is_locked());
}
END_TEST

START_TEST(every_routine_takes_the_default)
{
	omp_allocator_handle_t pinned = pinned_allocator();
	omp_allocator_handle_t null = omp_null_allocator;
	void *plain = omp_alloc(64, null);

	omp_set_default_allocator(pinned);
	void *blocks[] = { omp_aligned_alloc(64, 64, null), omp_calloc(1, 64, null),
			   omp_aligned_calloc(64, 1, 64, null), omp_realloc(NULL, 64, null, null) };

	for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
		assert_locked(blocks[i], 64);
	/* libgomp keeps the block's allocator here, and libomp takes the default. */
	fill(plain, 64);
	plain = omp_realloc(plain, 128, null, null);
	ck_assert(is_filled(plain, 64));
#ifdef KMP_VERSION_MAJOR
	assert_locked(plain, 128);
#else
	assert_pageable(plain);
#endif
	omp_free(plain, null);
	omp_set_default_allocator(omp_default_mem_alloc);
	omp_destroy_allocator(pinned);
}
END_TEST

/* The runtime reuses the address of a destroyed handle for one of the other kind. */
START_TEST(handles_come_and_go_on_many_threads)
{
	enum { ROUNDS = 40, BATCH = 200 };
	int mistaken = 0;

#pragma omp parallel num_threads(THREADS) reduction(+ : mistaken)
	for (int round = 0; round < ROUNDS; round++) {
		omp_allocator_handle_t allocators[BATCH];

		for (int i = 0; i < BATCH; i++) {
			omp_alloctrait_t trait = { omp_atk_pinned, (i + round) % 2 };

			allocators[i] = omp_init_allocator(omp_default_mem_space, 1, &trait);
		}
		for (int i = 0; i < BATCH; i++) {
			void *block = omp_alloc(32, allocators[i]);

			mistaken += (pin_state(block) == PIN_STATE_LOCKED) != (i + round) % 2;
			omp_free(block, allocators[i]);
			omp_destroy_allocator(allocators[i]);
		}
	}
	ck_assert_int_eq(mistaken, 0);
}
END_TEST

/* Enough requests to open the fast path, after which the runtime gives the same handle again. */
START_TEST(a_reused_handle_has_only_its_new_traits)
{
	omp_allocator_handle_t first = pinned_allocator();

	for (int i = 0; i < 100000; i++)
		omp_free(omp_alloc(64, first), first);
	omp_destroy_allocator(first);

	omp_allocator_handle_t second =
		PINNED({ omp_atk_pool_size, 100 }, { omp_atk_fallback, omp_atv_null_fb });
	void *block = omp_alloc(64, second);

	assert_locked(block, 64);
	ck_assert_ptr_null(omp_alloc(64, second));
	omp_free(block, second);
	omp_destroy_allocator(second);
}
END_TEST

static void free_twice(void *unused)
{
	omp_allocator_handle_t pinned = pinned_allocator();
	void *volatile block = omp_alloc(64, pinned);

	(void)unused;
	omp_free(block, pinned);
	omp_free(block, pinned);
}

START_TEST(a_double_free_aborts)
{
	assert_aborts(free_twice, NULL, "double free");
}
END_TEST

#ifdef KMP_VERSION_MAJOR
START_TEST(llvms_host_memory_is_pinned)
{
	omp_allocator_handle_t made = must_exist(try_allocator(
		(omp_memspace_handle_t)LLVM_TARGET_HOST_MEM, TRAITS({ omp_atk_alignment, 64 })));
	omp_allocator_handle_t both[] = { (omp_allocator_handle_t)LLVM_TARGET_HOST_MEM, made };

	for (int i = 0; i < 2; i++) {
		void *block = omp_alloc(KIB, both[i]);

		assert_locked(block, KIB);
		omp_free(block, both[i]);
	}
	omp_destroy_allocator(made);
}
END_TEST
#endif

static void free_too_late(void *size)
{
	omp_allocator_handle_t pinned = pinned_allocator();
	void *block = omp_alloc((size_t)size, pinned);

	omp_destroy_allocator(pinned);
	omp_free(block, omp_null_allocator);
}

START_TEST(a_free_after_the_allocators_end_names_that_cause)
{
	assert_aborts(free_too_late, (void *)KIB, "allocator has been destroyed");
	assert_aborts(free_too_late, (void *)MIB, "allocator has been destroyed");
}
END_TEST

void add_routine_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "routines");

	tcase_add_loop_test(tcase, every_routine_locks, 0, 3);
	tcase_add_test(tcase, calloc_zeroes_reused_memory);
	tcase_add_test(tcase, zero_sizes_give_null_even_with_abort_fb);
	tcase_add_test(tcase, impossible_requests_give_null);
	tcase_add_test(tcase, realloc_keeps_the_blocks_allocator);
	tcase_add_loop_test(tcase, realloc_moves_between_worlds, 0, 2);
	tcase_add_test(tcase, realloc_hands_a_block_to_another_pinned_allocator);
	tcase_add_test(tcase, blocks_of_pin_alloc_are_accepted);
	tcase_add_test(tcase, the_predefined_allocator_locks);
	tcase_add_test(tcase, teams_and_tasks_inherit_the_default);
	tcase_add_test(tcase, setting_a_null_default_gives_default_memory);
	tcase_add_test(tcase, every_routine_takes_the_default);
	tcase_add_test(tcase, handles_come_and_go_on_many_threads);
	tcase_add_test(tcase, a_reused_handle_has_only_its_new_traits);
	tcase_add_test(tcase, a_double_free_aborts);
	tcase_add_test(tcase, a_free_after_the_allocators_end_names_that_cause);
#ifdef KMP_VERSION_MAJOR
	tcase_add_test(tcase, llvms_host_memory_is_pinned);
#endif
}
