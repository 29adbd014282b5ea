/* traits.c - each trait of a pinned allocator takes effect, or is refused with a reason. */
#include "suite.h"

#include <linux/mempolicy.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static const trait_t accepted[] = {
	{ omp_atk_sync_hint, omp_atv_contended },
	{ omp_atk_sync_hint, omp_atv_uncontended },
	{ omp_atk_sync_hint, omp_atv_serialized },
	{ omp_atk_sync_hint, omp_atv_private },
	{ omp_atk_access, omp_atv_all },
	{ omp_atk_access, omp_atv_thread },
	{ omp_atk_access, omp_atv_pteam },
	{ omp_atk_access, omp_atv_cgroup },
	{ omp_atk_alignment, 1 },
	{ omp_atk_fb_data, omp_default_mem_alloc },
	{ omp_atk_partition, omp_atv_environment },
	{ omp_atk_partition, omp_atv_nearest },
	{ omp_atk_partition, omp_atv_blocked },
	{ KEY_PART_SIZE, 100 },
	{ KEY_PREFERRED_DEVICE, 5 },
	{ KEY_TARGET_ACCESS, VALUE_MULTIPLE },
	{ KEY_ATOMIC_SCOPE, PIN_ATV_DEVICE },
	{ KEY_ATOMIC_SCOPE, PIN_ATV_ALL },
};

START_TEST(a_valid_trait_is_accepted)
{
	omp_allocator_handle_t given = PINNED(accepted[_i], { omp_atk_pool_size, MIB });
	omp_allocator_handle_t defaulted = PINNED({ accepted[_i].key, omp_atv_default });
	void *blocks[] = { omp_alloc(KIB, given), omp_alloc(KIB, defaulted) };

	assert_locked(blocks[0], KIB);
	assert_locked(blocks[1], KIB);
	omp_destroy_allocator(given);
	omp_destroy_allocator(defaulted);
}
END_TEST

static const struct {
	trait_t trait;
	const char *reason;
} refused[] = {
	{ { omp_atk_alignment, 3 }, "alignment" },
	{ { omp_atk_pool_size, 0 }, "pool_size" },
	{ { omp_atk_sync_hint, omp_atv_thread }, "sync_hint" },
	{ { omp_atk_partition, 23 }, "partition" },
	{ { omp_atk_access, omp_atv_private }, "trait 3 with value 6" },
	{ { omp_atk_fallback, 99 }, "trait 5 with value 99" },
	{ { omp_atk_fallback, omp_atv_allocator_fb }, "fb_data" },
	{ { KEY_PIN_DEVICE, 77 }, "device" },
	{ { KEY_DEVICE_ACCESS, 0 }, "trait 11" },
	{ { KEY_TARGET_ACCESS, omp_atv_thread }, "trait 12 with value 8" },
	{ { KEY_ATOMIC_SCOPE, omp_atv_thread }, "trait 13 with value 8" },
	{ { 15, 1 }, "trait 15" },
	{ { -4, 1 }, "trait -4" },
};

START_TEST(a_bad_trait_gives_a_null_handle)
{
	capture_warnings();
	ck_assert_uint_eq(TRY_PINNED(refused[_i].trait), omp_null_allocator);
	ck_assert_contains(captured_warnings(), refused[_i].reason);
}
END_TEST

START_TEST(other_host_spaces_lock)
{
	omp_allocator_handle_t pinned = must_exist(
		try_allocator(omp_low_lat_mem_space, TRAITS({ omp_atk_pinned, omp_atv_true })));
	void *block = omp_alloc(64, pinned);

	assert_locked(block, 64);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(the_larger_alignment_wins)
{
	omp_allocator_handle_t pinned = PINNED({ omp_atk_alignment, KIB });

	for (int i = 0; i < 3; i++) {
		assert_aligned(omp_alloc(8, pinned), KIB);
		assert_aligned(omp_calloc(1, 8, pinned), KIB);
		assert_aligned(omp_aligned_alloc(32, 32, pinned), KIB);
		assert_aligned(omp_aligned_alloc(16 * KIB, 16 * KIB, pinned), 16 * KIB);
	}
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(pool_size_caps_the_bytes_in_use)
{
	omp_allocator_handle_t pinned =
		PINNED({ omp_atk_pool_size, 4096 }, { omp_atk_fallback, omp_atv_null_fb });
	void *first = omp_alloc(3000, pinned);
	void *second = omp_alloc(1096, pinned);

	assert_locked(first, 3000);
	assert_locked(second, 1096);
	ck_assert_ptr_null(omp_alloc(1, pinned));
	omp_free(first, omp_null_allocator);
	second = omp_realloc(second, 4096, omp_null_allocator, omp_null_allocator);
	assert_locked(second, 4096);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(the_settings_of_pinallocs_default_allocator_do_not_apply)
{
	omp_allocator_handle_t pinned;

	setenv("PINALLOC_ALLOCATOR", "pinned=false,pool_size=16", 1);
	pinned = pinned_allocator();
	void *blocks[] = { omp_alloc(64, pinned),
			   omp_alloc(64, (omp_allocator_handle_t)GNU_PINNED_MEM_ALLOC) };

	assert_locked(blocks[0], 64);
	assert_locked(blocks[1], 64);
	omp_free(blocks[1], omp_null_allocator);
	omp_destroy_allocator(pinned);
}
END_TEST

/* The kernel's memory policy for an address, or -1 where it will not tell. */
static int policy_at(void *address)
{
	int policy;

	return syscall(SYS_get_mempolicy, &policy, NULL, 0, address, MPOL_F_ADDR) ? -1 : policy;
}

START_TEST(partition_is_both_pinned_and_placed)
{
	omp_allocator_handle_t pinned = PINNED({ omp_atk_partition, omp_atv_interleaved });
	void *block = omp_alloc(MIB, pinned);

	assert_locked(block, MIB);
	ck_assert_int_eq(policy_at(block), MPOL_INTERLEAVE);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(any_part_size_is_accepted)
{
	omp_allocator_handle_t pinned =
		PINNED({ omp_atk_partition, omp_atv_interleaved }, { KEY_PART_SIZE, 10000 });
	void *block = omp_alloc(MIB, pinned);

	assert_locked(block, MIB);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(each_thread_has_a_pool_size_under_access_thread)
{
	omp_allocator_handle_t allocator =
		PINNED({ omp_atk_access, _i ? omp_atv_thread : omp_atv_all },
		       { omp_atk_pool_size, 64 * KIB }, { omp_atk_fallback, omp_atv_null_fb });
	int served = 0;

#pragma omp parallel num_threads(4) reduction(+ : served)
	{
		void *block = omp_alloc(40 * KIB, allocator);

		served += block && kernel_has_locked(block, 40 * KIB);
		served += 10 * (omp_alloc(40 * KIB, allocator) != NULL);
		served += 100 * (block && omp_realloc(block, 65 * KIB, omp_null_allocator,
						      omp_null_allocator));
	}
	ck_assert_int_eq(served, _i ? 4 : 1);
	omp_destroy_allocator(allocator);
	ck_assert_uint_eq(current_stats().live_bytes, 0);
}
END_TEST

static void *fill_own_pool(void *allocator)
{
	void *block = omp_alloc(KIB, (omp_allocator_handle_t)(uintptr_t)allocator);
	void *result = block ? allocator : NULL;

	omp_free(block, omp_null_allocator);
	return result;
}

START_TEST(threads_that_end_pass_their_pools_on)
{
	omp_allocator_handle_t allocator =
		PINNED({ omp_atk_access, omp_atv_thread }, { omp_atk_pool_size, KIB },
		       { omp_atk_fallback, omp_atv_null_fb });
	size_t after_first = 0;

	for (int i = 0; i < 500; i++) {
		pthread_t thread;
		void *was_served;

		ck_assert(pthread_create(&thread, NULL, fill_own_pool,
					 (void *)(uintptr_t)allocator) == 0);
		ck_assert(pthread_join(thread, &was_served) == 0 && was_served);
		after_first = after_first ?: current_stats().metadata_bytes;
	}
	ck_assert_uint_le(current_stats().metadata_bytes, after_first + 16 * KIB);
}
END_TEST

void add_trait_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "traits");

	tcase_add_loop_test(tcase, a_valid_trait_is_accepted, 0,
			    sizeof(accepted) / sizeof(*accepted));
	tcase_add_loop_test(tcase, a_bad_trait_gives_a_null_handle, 0,
			    sizeof(refused) / sizeof(*refused));
	tcase_add_test(tcase, other_host_spaces_lock);
	tcase_add_test(tcase, the_larger_alignment_wins);
	tcase_add_test(tcase, pool_size_caps_the_bytes_in_use);
	tcase_add_test(tcase, the_settings_of_pinallocs_default_allocator_do_not_apply);
	tcase_add_loop_test(tcase, each_thread_has_a_pool_size_under_access_thread, 0, 2);
	tcase_add_test(tcase, threads_that_end_pass_their_pools_on);
	tcase_add_test(tcase, any_part_size_is_accepted);
	if (policy_at(suite) >= 0)
		tcase_add_test(tcase, partition_is_both_pinned_and_placed);
	else
		puts("skipped: placement: the kernel refuses get_mempolicy");
}
