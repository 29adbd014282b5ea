/* vendors-register.c - pin_register() with HSA, alone and beside CUDA. */
#include "support/vendors.h"

#include <sys/mman.h>

static const char *const orders[] = { "cuda,hsa", "hsa,cuda" };

static void assert_both_have(const char *address, size_t size)
{
	ck_assert_int_eq(pin_state(address), PIN_STATE_DEVICE);
	ck_assert(cuda->covers(address, size) && is_known_to(address, "cuda"));
	assert_hsa_reaches(address, size);
}

static void assert_neither_has(const char *address, size_t size)
{
	ck_assert(!cuda->touches(address, size) && !hsa_retains(address, size));
	ck_assert_int_eq(pin_state(address), PIN_STATE_UNKNOWN);
}

/* Starts the runtime as the program. */
static void start_hsa_first(void)
{
	load_vendors("hsa");
	ck_assert_hsa(HSA(hsa_init)());
}

static char *program_locks(void *address, size_t size, int gpu_count)
{
	hsa_agent_t gpus[] = { gpu_agent(0), gpu_agent(1) };
	void *agent_address;

	ck_assert_hsa(HSA(hsa_amd_memory_lock)(address, size, gpus, gpu_count, &agent_address));
	return agent_address;
}

START_TEST(an_unaligned_buffer_reaches_both)
{
	size_t size = 2 * page_size();
	char *buffer = map_pages(3) + 123;

	load_vendors(orders[_i]);
	fill_pattern(buffer, size, 1);
	assert_ok(pin_register(buffer, size));
	assert_both_have(buffer, size);
	assert_both_have(buffer + size - 1, 1);
	assert_ok(pin_unregister(buffer, size));
	assert_neither_has(buffer, size);
	ck_assert(has_pattern(buffer, size, 1));
}
END_TEST

static uint64_t registration_calls(void)
{
	return current_stats().driver_calls - cuda->calls(NULL) + kfd->calls(KFD_ANY) +
	       cuda->calls("cuMemHostRegister_v2") + cuda->calls("cuMemHostUnregister");
}

START_TEST(an_inner_range_only_counts_a_reference)
{
	char *buffer = map_pages(1);

	load_vendors(orders[_i]);
	char *block = new_block(KIB, NULL);

	assert_ok(pin_register(buffer, KIB));
	uint64_t calls = registration_calls();

	assert_ok(pin_register(buffer + 100, 200));
	assert_ok(pin_register(block + 100, 200));
	assert_ok(pin_unregister(block + 100, 200));
	assert_ok(pin_unregister(buffer, KIB));
	ck_assert_uint_eq(registration_calls(), calls);
	assert_both_have(buffer + 100, 200);
	assert_both_have(block, KIB);
	assert_ok(pin_unregister(buffer + 100, 200));
	assert_neither_has(buffer, KIB);
}
END_TEST

START_TEST(neighbours_in_a_page_do_not_unpin_each_other)
{
	char *page = map_pages(1);

	load_vendors(orders[_i]);
	assert_ok(pin_register(page, 100));
	assert_ok(pin_register(page + 100, 100));
	assert_both_have(page, 100);
	assert_ok(pin_unregister(page, 100));
	assert_both_have(page + 100, 100);
	assert_ok(pin_unregister(page + 100, 100));
	assert_neither_has(page, 200);
}
END_TEST

START_TEST(an_overlap_that_cuda_cannot_serve_changes_nothing)
{
	size_t page = page_size();
	char *pages = map_pages(3);

	load_vendors(orders[_i]);
	assert_ok(pin_register(pages, 2 * page));
	ck_assert_int_eq(pin_register(pages + page, 2 * page), EEXIST);
	assert_both_have(pages, 2 * page);
	assert_neither_has(pages + 2 * page, page);
	ck_assert_int_eq(pin_unregister(pages + page, 2 * page), ENOENT);
}
END_TEST

START_TEST(a_failure_of_either_driver_changes_nothing)
{
	char *page = map_pages(1);

	load_vendors(orders[_i % 2]);
	assert_ok(pin_init());
	if (_i / 2)
		kfd->fail_from(KFD_REGISTER, 1, EIO);
	else
		cuda->fail_from("cuMemHostRegister_v2", 1, 0);
	assert_error(pin_register(page, 100), EIO, _i / 2 ? "HSA_STATUS_ERROR" : "CUDA_ERROR");
	assert_neither_has(page, 100);
}
END_TEST

START_TEST(read_only_memory_works_where_the_runtime_allows_it)
{
	char *page = map_pages(1);

	load_vendors("cuda,hsa");
	ck_assert_int_eq(mprotect(page, page_size(), PROT_READ), 0);
	ck_assert_int_eq(pin_register(page, 100), locks_by_svm() ? 0 : ENOTSUP);
	if (locks_by_svm()) {
		assert_both_have(page, 100);
	} else {
		ck_assert_contains(pin_last_error(), "read-only");
		assert_neither_has(page, 100);
	}
}
END_TEST

/* An SVM range is not named by its start, so there even that overlap is served. */
START_TEST(hsa_serves_an_overlap_unless_it_has_the_same_start)
{
	size_t page = page_size();
	char *pages = map_pages(3);

	load_vendors("hsa");
	assert_ok(pin_register(pages, 2 * page));
	ck_assert_int_eq(pin_register(pages, 3 * page), locks_by_svm() ? 0 : EEXIST);
	if (locks_by_svm()) {
		assert_hsa_reaches(pages, 3 * page);
		assert_ok(pin_unregister(pages, 3 * page));
	}
	assert_ok(pin_register(pages + page, 2 * page));
	assert_ok(pin_unregister(pages, 2 * page));
	assert_hsa_reaches(pages + page, 2 * page);
	assert_ok(pin_unregister(pages + page, 2 * page));
	assert_neither_has(pages, 3 * page);
}
END_TEST

START_TEST(the_programs_lock_is_used_and_left)
{
	char *page = map_pages(1);

	start_hsa_first();
	char *agent_address = program_locks(page, KIB, 2);

	for (size_t offset = 0; offset <= 100; offset += 100) {
		assert_ok(pin_register(page + offset, 200));
		ck_assert_ptr_eq(pin_device_pointer(page + offset, "hsa"), agent_address + offset);
		assert_ok(pin_unregister(page + offset, 200));
		ck_assert(kfd->covers(page, KIB));
	}
}
END_TEST

/* ROCr maps a userptr to all GPUs, whichever were asked for. */
START_TEST(a_lock_for_only_some_gpus_serves_all)
{
	char *page = map_pages(1);

	start_hsa_first();
	program_locks(page, KIB, 1);
	assert_ok(pin_register(page, KIB));
	assert_hsa_reaches(page, KIB);
}
END_TEST

START_TEST(the_programs_pool_memory_is_used_and_left)
{
	size_t page = page_size();

	start_hsa_first();
	char *memory = pool_allocate(cpu_agent(0), FINE_POOL, 2 * page);

	assert_ok(pin_register(memory + page, page));
	assert_hsa_reaches(memory + page, page);
	assert_ok(pin_unregister(memory + page, page));
	ck_assert_hsa(HSA(hsa_amd_memory_pool_free)(memory));
}
END_TEST

START_TEST(a_gpus_own_memory_is_refused)
{
	start_hsa_first();
	assert_error(pin_register(pool_allocate(gpu_agent(0), COARSE_POOL, 100), 100), ENOTSUP,
		     "GPU's memory");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "both vendors");

	require_rocm(ROCR_SONAME);
	tcase_add_loop_test(tests, an_unaligned_buffer_reaches_both, 0, 2);
	tcase_add_loop_test(tests, an_inner_range_only_counts_a_reference, 0, 2);
	tcase_add_loop_test(tests, neighbours_in_a_page_do_not_unpin_each_other, 0, 2);
	tcase_add_loop_test(tests, an_overlap_that_cuda_cannot_serve_changes_nothing, 0, 2);
	tcase_add_loop_test(tests, a_failure_of_either_driver_changes_nothing, 0, 4);
	tcase_add_test(tests, read_only_memory_works_where_the_runtime_allows_it);

	tests = add_case(suite, "hsa alone");
	tcase_add_test(tests, hsa_serves_an_overlap_unless_it_has_the_same_start);
	tcase_add_test(tests, the_programs_lock_is_used_and_left);
	tcase_add_test(tests, a_lock_for_only_some_gpus_serves_all);
	tcase_add_test(tests, the_programs_pool_memory_is_used_and_left);
	tcase_add_test(tests, a_gpus_own_memory_is_refused);
}
