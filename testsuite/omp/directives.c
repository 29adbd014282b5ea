/* directives.c - the allocate clause and directive put variables in locked memory. */
#include "kmpc.h"
#include "suite.h"

enum { THREADS = 3, ELEMENTS = 2048 };

/* How many threads of a team find their private copy locked, aligned and initialised. */
static int locked_copies(omp_allocator_handle_t allocator, size_t alignment)
{
	int values[ELEMENTS] = { 7 };
	int locked = 0;

	(void)allocator; /* for compilers without -fopenmp */
#pragma omp parallel num_threads(THREADS) firstprivate(values) allocate(allocator : values) \
	reduction(+ : locked)
	locked += kernel_has_locked(values, sizeof(values)) && values[0] == 7 &&
		  (uintptr_t)values % alignment == 0;
	return locked;
}

START_TEST(the_clause_locks)
{
	omp_allocator_handle_t pinned = PINNED({ omp_atk_alignment, 256 });

	ck_assert_int_eq(locked_copies(pinned, 256), THREADS);
	ck_assert_int_eq(locked_copies((omp_allocator_handle_t)GNU_PINNED_MEM_ALLOC, 1), THREADS);
	ck_assert_int_eq(locked_copies(omp_default_mem_alloc, 1), 0);
	ck_assert_uint_eq(current_stats().live_bytes, 0);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(the_clause_takes_the_default)
{
	omp_allocator_handle_t pinned = pinned_allocator();
	int locked = 0;
	int value = 0;

	omp_set_default_allocator(pinned);
#pragma omp parallel num_threads(THREADS) private(value) allocate(value) reduction(+ : locked)
	locked += kernel_has_locked(&value, sizeof(value));
	ck_assert_int_eq(locked, THREADS);
	omp_set_default_allocator(omp_default_mem_alloc);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(the_clause_falls_back)
{
	omp_allocator_handle_t pinned = PINNED({ omp_atk_pool_size, 64 });

	capture_warnings();
	ck_assert_int_eq(locked_copies(pinned, 1), 0);
	ck_assert_uint_eq(current_stats().downgrades_pool_size, THREADS);
	omp_destroy_allocator(pinned);
}
END_TEST

static void overfill_pool(void *unused)
{
	(void)unused;
	locked_copies(PINNED({ omp_atk_pool_size, 64 }, { omp_atk_fallback, omp_atv_null_fb }), 1);
}

START_TEST(the_clause_aborts_on_null_fb)
{
	assert_aborts(overfill_pool, NULL,
		      "allocate clause or directive cannot have its 8192 bytes");
}
END_TEST

#if defined(__clang__) || __GNUC__ >= 14
START_TEST(the_directive_locks)
{
	omp_allocator_handle_t pinned = pinned_allocator();

	{
		int values[ELEMENTS];
#pragma omp allocate(values) allocator(pinned)

		ck_assert(kernel_has_locked(values, sizeof(values)));
	}
	ck_assert_uint_eq(current_stats().live_bytes, 0);
	omp_destroy_allocator(pinned);
}
END_TEST
#endif

#ifdef KMP_VERSION_MAJOR
START_TEST(the_other_entry_points_of_libomp_lock)
{
	omp_alloctrait_t trait = { omp_atk_pinned, omp_atv_true };
	int thread = __kmpc_global_thread_num(NULL);
	uintptr_t pinned = __kmpc_init_allocator(thread, 0, 1, &trait);
	void *aligned = __kmpc_aligned_alloc(thread, 512, 512, pinned);
	void *zeroed = __kmpc_calloc(thread, 4, 16, pinned);

	assert_locked(aligned, 512);
	assert_aligned(aligned, 512);
	assert_locked(zeroed, 64);
	zeroed = __kmpc_realloc(thread, zeroed, 9000, pinned, pinned);
	assert_locked(zeroed, 9000);
	ck_assert(is_zero(zeroed, 64));
	__kmpc_free(thread, aligned, pinned);
	__kmpc_destroy_allocator(thread, pinned);
	ck_assert_uint_eq(current_stats().live_bytes, 0);
}
END_TEST
#endif

void add_directive_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "directives");

	tcase_add_test(tcase, the_clause_locks);
	tcase_add_test(tcase, the_clause_takes_the_default);
	tcase_add_test(tcase, the_clause_falls_back);
	tcase_add_test(tcase, the_clause_aborts_on_null_fb);
#if defined(__clang__) || __GNUC__ >= 14
	tcase_add_test(tcase, the_directive_locks);
#endif
#ifdef KMP_VERSION_MAJOR
	tcase_add_test(tcase, the_other_entry_points_of_libomp_lock);
#endif
}
