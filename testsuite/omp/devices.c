/* devices.c - OpenMP's pinned blocks are registered with the GPU driver, here a fake one. */
#include "suite.h"

#include "fakes/fake.h"

#include <stdlib.h>

static const struct fake_control *cuda;

static void load_driver(void)
{
	setenv("PINALLOC_PLUGINS", "cuda", 1);
	cuda = fake_open("libcuda.so.1"); /* checks.bash puts the fake first in the path */
	ck_assert_msg(cuda, "%s", dlerror());
	capture_warnings();
}

START_TEST(the_first_pinned_request_starts_the_driver)
{
	omp_allocator_handle_t pinned = pinned_allocator();
	omp_allocator_handle_t before =
		UNPINNED({ omp_atk_fallback, omp_atv_allocator_fb }, { omp_atk_fb_data, pinned });
	void *plain = omp_alloc(KIB, omp_null_allocator);

	omp_free(omp_alloc(KIB, before), before);
	ck_assert_uint_eq(cuda->calls(NULL), 0);
	limit_memlock(0);
	void *block = omp_alloc(KIB, pinned);

	ck_assert(cuda->covers(block, KIB));
	ck_assert(!cuda->touches(plain, KIB));
	plain = omp_realloc(plain, 3 * MIB, pinned, omp_null_allocator);
	ck_assert(cuda->covers(plain, 3 * MIB));
	ck_assert_ptr_nonnull(pin_device_pointer(plain, "cuda"));
	omp_destroy_allocator(before);
	omp_destroy_allocator(pinned);
	pin_trim();
	/* The plugin keeps one byte in a context of the runtime's, to notice its end. */
	ck_assert_uint_le(cuda->range_bytes(), 1);
}
END_TEST

START_TEST(device_numbers_are_pinallocs)
{
	uintptr_t count = (uintptr_t)pin_device_count();
	omp_allocator_handle_t allocators[] = { PINNED({ KEY_PIN_DEVICE, count - 1 }),
						PINNED({ KEY_PREFERRED_DEVICE, count - 1 }),
						PINNED({ KEY_PREFERRED_DEVICE, count }) };

	for (int i = 0; i < 3; i++) {
		ck_assert(cuda->covers(omp_alloc(KIB, allocators[i]), KIB));
		omp_destroy_allocator(allocators[i]);
	}
	ck_assert_uint_eq(TRY_PINNED({ KEY_PIN_DEVICE, count + 100 }), omp_null_allocator);
}
END_TEST

START_TEST(a_failing_driver_leads_to_the_fallback)
{
	omp_allocator_handle_t pinned = pinned_allocator();

	ck_assert_int_eq(pin_init(), 0);
	cuda->fail_from("cuMemHostRegister_v2", 1, 0);
	void *block = omp_alloc(KIB, pinned);

	assert_pageable(block);
	ck_assert(!cuda->touches(block, KIB));
	ck_assert_uint_eq(current_stats().downgrades_driver, 1);
	ck_assert_contains(captured_warnings(), "cuda");
	omp_free(block, pinned);
	omp_destroy_allocator(pinned);
}
END_TEST

START_TEST(the_hosts_device_number_is_accepted)
{
	omp_allocator_handle_t pinned = PINNED({ KEY_PIN_DEVICE, omp_get_initial_device() });
	void *block = omp_alloc(KIB, pinned);

	assert_locked(block, KIB);
	omp_destroy_allocator(pinned);
}
END_TEST

void add_device_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "fake driver");

	tcase_add_checked_fixture(tcase, load_driver, NULL);
	tcase_add_test(tcase, the_first_pinned_request_starts_the_driver);
	tcase_add_test(tcase, device_numbers_are_pinallocs);
	tcase_add_test(tcase, a_failing_driver_leads_to_the_fallback);
	tcase_add_test(add_case(suite, "no driver"), the_hosts_device_number_is_accepted);
}
