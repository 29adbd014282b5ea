/* hsa-locks.c - our locks beside the program's, on the real runtime.
 *
 * ROCr can end neither of two locks that begin at one address and differ in length. */
#include "support/vendors.h"

static const size_t sizes[] = { 16, 300 * KIB, 4 * MIB };
enum { SIZE_COUNT = COUNT_OF(sizes) };

static char *program_locks(void *address, size_t size)
{
	void *agent_address;

	ck_assert_hsa(HSA(hsa_amd_memory_lock)(address, size, NULL, 0, &agent_address));
	ck_assert_ptr_eq(kfd->resolve(0, agent_address, size), address);
	return agent_address;
}

static void lock_and_unlock(char *block, size_t size)
{
	size_t ours = kfd->userptrs_at(block);

	for (size_t length = size / 2; length <= size; length += size / 2) {
		program_locks(block, length);
		ck_assert_hsa(HSA(hsa_amd_memory_unlock)(block));
		ck_assert_uint_eq(kfd->userptrs_at(block), ours);
		assert_hsa_reaches(block, size);
	}
}

START_TEST(the_program_may_lock_a_regions_first_block)
{
	size_t size = sizes[_i / METHOD_COUNT];

	use_method(_i % METHOD_COUNT);
	start_vendors("hsa");
	for (size_t alignment = 16; alignment <= 2 * MIB; alignment *= 2 * MIB / 16) {
		char *block = must_succeed(pin_aligned_alloc(alignment, size, NULL));

		ck_assert_ptr_eq(query_block(block).region, block);
		lock_and_unlock(block, size);
		pin_free(block);
		assert_all_released();
	}
}
END_TEST

START_TEST(the_runtime_knows_a_regions_first_byte)
{
	hsa_amd_pointer_info_t info = { .size = sizeof(info) };

	setenv("KFD_SVM", "0", 1); /* which would hide the lock */
	start_vendors("hsa");
	ck_assert_hsa(HSA(hsa_amd_pointer_info)(new_block(4 * MIB, NULL), &info, NULL, NULL, NULL));
	ck_assert_int_eq(info.type, HSA_EXT_POINTER_TYPE_LOCKED);
}
END_TEST

START_TEST(a_borrowed_lock_outlasts_its_owners_unlock)
{
	char *page = map_pages(1);

	start_vendors("hsa");
	program_locks(page + 8, KIB + 1);
	assert_ok(pin_register(page + 8 + 100 * _i, 200));
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(page + 8));
	assert_hsa_reaches(page + 8 + 100 * _i, 200);
	assert_ok(pin_unregister(page + 8 + 100 * _i, 200));
	ck_assert(!hsa_retains(page, page_size()));
}
END_TEST

/* ROCr 5.2 reports only the outer lock. */
START_TEST(a_lock_inside_another_is_not_made_endless)
{
	size_t page = page_size();
	char *pages = map_pages(17);

	start_vendors("hsa");
	program_locks(pages, 8 * page);
	program_locks(pages + page, page);
	int error = pin_register(pages + page, 16 * page);

	if (error) {
		ck_assert_int_eq(error, EEXIST);
	} else {
		assert_hsa_reaches(pages + page, 16 * page);
		assert_ok(pin_unregister(pages + page, 16 * page));
	}
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(pages + page));
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(pages));
	ck_assert(!hsa_retains(pages, 17 * page));
}
END_TEST

START_TEST(the_kernels_error_is_passed_on)
{
	start_vendors("hsa");
	kfd->fail_from(KFD_REGISTER, 1, _i ? ENOMEM : EFAULT);
	ck_assert_int_eq(pin_register(map_pages(1), 100), _i ? ENOMEM : EIO);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "locks");

	require_rocm(ROCR_SONAME);
	if (runs_if(!has_red_zones(), "a region's first block", "blocks without red zones"))
		tcase_add_loop_test(tests, the_program_may_lock_a_regions_first_block, 0,
				    SIZE_COUNT * METHOD_COUNT);
	tcase_add_test(tests, the_runtime_knows_a_regions_first_byte);
	tcase_add_loop_test(tests, a_borrowed_lock_outlasts_its_owners_unlock, 0, 2);
	tcase_add_test(tests, a_lock_inside_another_is_not_made_endless);
	tcase_add_loop_test(tests, the_kernels_error_is_passed_on, 0, 2);
}
