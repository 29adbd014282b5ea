/* register.c - pin the caller's own memory with CUDA. */
#include "program.h"

#include <sys/mman.h>

static size_t page;
static char *pages; /* eight of them */

static void set_up(enum method method)
{
	page = page_size();
	pages = map_pages(8);
	load_fake_cuda(method);
	use_primary(0);
}

START_TEST(a_buffer_is_pinned_in_place)
{
	set_up(_i);
	fill_pattern(pages, 8 * page, 1);
	assert_ok(pin_register(pages + 10, 3 * page));
	assert_pinned(pages + 10, 3 * page);
	assert_ok(pin_unregister(pages + 10, 3 * page));
	ck_assert_uint_eq(fake->range_count(), 0);
	ck_assert(has_pattern(pages, 8 * page, 1));
}
END_TEST

START_TEST(an_inner_range_only_counts_a_reference)
{
	set_up(_i);
	char *block = alloc_pinned(1000);

	assert_ok(pin_register(pages, 4 * page));
	uint64_t calls = fake->calls("cuMemHostRegister_v2");

	assert_ok(pin_register(pages + page, page));
	assert_ok(pin_register(block + 100, 100));
	ck_assert_uint_eq(fake->calls("cuMemHostRegister_v2"), calls);
	assert_ok(pin_unregister(pages, 4 * page));
	assert_pinned(pages + page, page);
	assert_ok(pin_unregister(pages + page, page));
	assert_ok(pin_unregister(block + 100, 100));
	assert_pinned(block, 1000);
	ck_assert(!fake->touches(pages, 8 * page));
}
END_TEST

START_TEST(neighbours_in_a_page_leave_each_other_pinned)
{
	set_up(BY_REGISTER);
	assert_ok(pin_register(pages, 100));
	assert_ok(pin_register(pages + 100, 100));
	assert_ok(pin_unregister(pages, 100));
	assert_pinned(pages + 100, 100);
}
END_TEST

/* A neighbour that seems to cover the range may be unregistered first. */
START_TEST(a_driver_that_works_in_pages_refuses_a_neighbour)
{
	set_fake_option(_i ? "WHOLE_PAGES" : "PAGE_CONFLICTS", "1");
	set_up(BY_REGISTER);
	assert_ok(pin_register(pages + 8, 100));
	assert_ok(pin_register(pages + page, page)); /* so that the neighbour is not the newest */
	assert_error(pin_register(pages + 200, 100), EEXIST, "overlap");
	assert_pinned(pages + 8, 100);
	assert_ok(pin_unregister(pages + 8, 100));
	assert_ok(pin_unregister(pages + page, page));
	ck_assert_uint_eq(fake->range_count(), 0);
}
END_TEST

START_TEST(the_programs_registration_is_used_and_left)
{
	CUdeviceptr device_base;

	set_fake_option("ATTRIBUTE_91", "0");
	set_fake_option("BASE_POINTERS_ONLY", "1");
	set_up(BY_REGISTER);
	CU(cuMemHostRegister_v2(pages, 4 * page, 0));
	CU(cuMemHostGetDevicePointer_v2(&device_base, pages, 0));
	char *start = pages + (size_t)_i * page;

	assert_ok(pin_register(start, 2 * page));
	assert_pinned(start, 2 * page);
	ck_assert_uint_eq((uintptr_t)pin_device_pointer(pages + page + 5, "cuda"),
			  device_base + page + 5);
	assert_ok(pin_unregister(start, 2 * page));
	CU(cuMemHostUnregister(pages));
}
END_TEST

START_TEST(the_programs_host_allocation_is_used_and_left)
{
	void *memory;

	set_up(BY_REGISTER);
	CU(cuMemHostAlloc(&memory, 2 * page, 0));
	assert_ok(pin_register(memory, page));
	assert_pinned(memory, page);
	assert_ok(pin_unregister(memory, page));
	CU(cuMemFreeHost(memory));
}
END_TEST

/* In pages, against registrations of pages 2 to 3 and 4 to 5. */
static const struct {
	size_t first, count;
} overlaps[] = { { 1, 2 }, { 5, 2 }, { 0, 8 }, { 3, 2 } };

START_TEST(a_partial_overlap_changes_nothing)
{
	set_up(BY_REGISTER);
	char *start = pages + overlaps[_i].first * page;
	size_t size = overlaps[_i].count * page;

	CU(cuMemHostRegister_v2(pages + 2 * page, 2 * page, 0));
	CU(cuMemHostRegister_v2(pages + 4 * page, 2 * page, 0));
	assert_error(pin_register(start, size), EEXIST, "overlap");
	ck_assert_uint_eq(fake->range_bytes(), 4 * page);
	ck_assert_int_eq(pin_state(start), PIN_STATE_UNKNOWN);
	assert_error(pin_unregister(start, size), ENOENT, "regist");
}
END_TEST

START_TEST(a_partial_overlap_with_our_own_range_changes_nothing)
{
	set_up(BY_REGISTER);
	assert_ok(pin_register(pages, 2 * page));
	assert_error(pin_register(pages + page, 2 * page), EEXIST, "overlap");
	assert_pinned(pages, 2 * page);
	ck_assert_uint_eq(fake->range_bytes(), 2 * page);
}
END_TEST

START_TEST(unmapped_memory_is_refused)
{
	set_up(BY_REGISTER);
	assert_ok(pin_init());
	ck_assert_int_eq(mprotect(pages + page, page, PROT_NONE), 0);
	assert_error(pin_register(pages, 3 * page), EFAULT, "not");
	ck_assert_uint_eq(fake->range_count(), 0);
}
END_TEST

START_TEST(shared_memory_is_pinned)
{
	set_up(BY_REGISTER);
	char *shared = map_shared(page);

	assert_ok(pin_register(shared, page));
	assert_pinned(shared, page);
}
END_TEST

START_TEST(read_only_memory_is_pinned_where_the_device_allows_it)
{
	set_fake_option("ATTRIBUTE_113", _i ? "1" : "0");
	set_up(BY_REGISTER);
	ck_assert_int_eq(mprotect(pages, 2 * page, PROT_READ), 0);
	if (_i) {
		assert_ok(pin_register(pages, 2 * page));
		assert_pinned(pages, 2 * page);
	} else {
		assert_error(pin_register(pages, 2 * page), ENOTSUP, "CUDA_ERROR_NOT_SUPPORTED");
		ck_assert_int_eq(pin_state(pages), PIN_STATE_UNKNOWN);
	}
}
END_TEST

START_TEST(where_the_device_cannot_register_the_range_is_locked)
{
	set_fake_option("ATTRIBUTE_99", "0");
	set_up(BY_REGISTER);
	capture_warnings();
	assert_ok(pin_register(pages, page));
	assert_locked(pages, page);
}
END_TEST

START_TEST(a_range_that_the_program_unregistered_can_still_be_dropped)
{
	set_up(BY_REGISTER);
	capture_warnings();
	assert_ok(pin_register(pages, page));
	CU(cuMemHostUnregister(pages));
	assert_ok(pin_unregister(pages, page));
	assert_all_given_back();
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "register");

	tcase_add_loop_test(tcase, a_buffer_is_pinned_in_place, 0, METHODS);
	tcase_add_loop_test(tcase, an_inner_range_only_counts_a_reference, 0, METHODS);
	tcase_add_test(tcase, neighbours_in_a_page_leave_each_other_pinned);
	tcase_add_loop_test(tcase, a_driver_that_works_in_pages_refuses_a_neighbour, 0, 2);
	tcase_add_loop_test(tcase, the_programs_registration_is_used_and_left, 0, 2);
	tcase_add_test(tcase, the_programs_host_allocation_is_used_and_left);
	tcase_add_loop_test(tcase, a_partial_overlap_changes_nothing, 0, COUNT_OF(overlaps));
	tcase_add_test(tcase, a_partial_overlap_with_our_own_range_changes_nothing);
	if (advice_is_heeded("unmapped_memory_is_refused"))
		tcase_add_test(tcase, unmapped_memory_is_refused);
	tcase_add_test(tcase, shared_memory_is_pinned);
	if (advice_is_heeded("read_only_memory_is_pinned_where_the_device_allows_it"))
		tcase_add_loop_test(tcase, read_only_memory_is_pinned_where_the_device_allows_it, 0,
				    2);
	tcase_add_test(tcase, where_the_device_cannot_register_the_range_is_locked);
	tcase_add_test(tcase, a_range_that_the_program_unregistered_can_still_be_dropped);
}
