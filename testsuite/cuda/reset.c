/* reset.c - the program resets a device, or destroys the context that pinned our memory. */
#include "program.h"

#include <unistd.h>

/* Bits of a loop test's index. */
enum { OWN_CONTEXT = 1, REVIVED_FIRST = 2, NOTICED_BY_GROWING = 4, VARIANTS = 8 };

static CUcontext use_context(int variant)
{
	return variant & OWN_CONTEXT ? use_own_context(1) : use_primary(1);
}

static void set_up(enum method method, int variant)
{
	set_fake_option("DEVICES", "2");
	load_fake_cuda(method);
	capture_warnings();
	use_context(variant);
}

static void reset_and_let_it_be_noticed(int variant)
{
	end_current_context();
	if (variant & REVIVED_FIRST)
		use_context(variant);
	if (variant & NOTICED_BY_GROWING)
		pin_free(alloc_pinned(2 * LARGE));
	else
		pin_trim();
}

START_TEST(registered_memory_is_registered_again)
{
	char *own = map_pages(1);

	set_up(BY_REGISTER, _i);
	char *small = alloc_pinned(100);
	char *large = alloc_pinned(3 * MIB);

	assert_ok(pin_register(own, 100));
	fill_pattern(small, 100, 1);
	for (int round = 0; round < 2; round++) {
		reset_and_let_it_be_noticed(_i);
		assert_pinned(small, 100);
		assert_pinned(large, 3 * MIB);
		assert_pinned(own, 100);
		ck_assert(has_pattern(small, 100, 1));
		if (!(_i & REVIVED_FIRST))
			break;
		pin_trim(); /* or the pool could serve the next large request */
	}
	ck_assert_int_eq(fake_cuda->primary_references(0), 0);
	ck_assert_str_eq(captured_warnings(), "");
	pin_free(small);
	pin_free(large);
	assert_ok(pin_unregister(own, 100));
	pin_trim();
	ck_assert(!fake->touches(small, 1) && !fake->touches(large, 1) && !fake->touches(own, 1));
}
END_TEST

START_TEST(lost_driver_memory_is_never_handed_out)
{
	set_up(BY_DRIVER, _i);
	char *live = alloc_pinned(100);

	pin_free(alloc_pinned(100));
	pin_free(alloc_pinned(MIB));
	reset_and_let_it_be_noticed(_i);
	for (int round = 0; round < 2; round++) {
		for (size_t size = 100; size <= MIB; size *= 10)
			for (int i = 0; i < 3; i++)
				memset(alloc_pinned(size), 1, size);
		if (round == 0)
			pin_free(live);
	}
	ck_assert_uint_eq(fake->calls("cuMemFreeHost"), 0);
}
END_TEST

START_TEST(a_lost_block_does_not_read_as_pinned)
{
	set_up(BY_DRIVER, 0);
	char *block = alloc_pinned(100);

	reset_and_let_it_be_noticed(0);
	ck_assert_int_lt(pin_state(block), PIN_STATE_LOCKED);
	pin_free(block);
	assert_all_given_back();
	ck_assert_int_eq(fake_cuda->primary_references(1), 1);
}
END_TEST

START_TEST(memory_that_survives_is_kept_and_given_back)
{
	set_fake_option("SURVIVE_RESET", "1");
	set_up(_i, 0);
	char *block = alloc_pinned(100);

	reset_and_let_it_be_noticed(0);
	assert_pinned(block, 100);
	ck_assert_uint_eq(fake->calls("cuMemHostAlloc") + fake->calls("cuMemHostRegister_v2"), 1);
	pin_free(block);
	assert_all_given_back();
}
END_TEST

START_TEST(memory_of_another_device_is_left_alone)
{
	set_up(_i, 0);
	char *doomed = alloc_pinned(LARGE);

	use_primary(0);
	char *block = alloc_pinned(100);

	use_primary(1);
	pin_free(doomed);
	reset_and_let_it_be_noticed(0);
	assert_pinned(block, 100);
	ck_assert_uint_eq(fake->range_count(), 1);
}
END_TEST

START_TEST(a_borrowed_registration_that_is_lost_becomes_ours)
{
	char *own = map_pages(1);

	set_up(BY_REGISTER, 0);
	CU(cuMemHostRegister_v2(own, 100, 0));
	assert_ok(pin_register(own, 100));
	reset_and_let_it_be_noticed(0);
	assert_pinned(own, 100);
	assert_ok(pin_unregister(own, 100));
	assert_all_given_back();
}
END_TEST

START_TEST(a_later_registration_by_the_program_is_not_undone)
{
	char *own = map_pages(1);

	set_up(BY_REGISTER, 0);
	assert_ok(pin_register(own, 100));
	CU(cuDevicePrimaryCtxReset_v2(1));
	use_primary(1);
	CU(cuMemHostRegister_v2(own, 100, 0));
	if (_i)
		pin_trim();
	assert_ok(pin_unregister(own, 100));
	CU(cuMemHostUnregister(own));
}
END_TEST

static void *trim_and_allocate(void *unused)
{
	(void)unused;
	pin_trim();
	return alloc_pinned(100);
}

/* The pause only lets a second thread that does not wait show itself. */
START_TEST(a_trim_waits_for_a_thread_that_is_recovering)
{
	set_up(_i, 0);
	alloc_pinned(100);
	end_current_context();
	fake->block("cuPointerGetAttributes");
	pthread_t first = start_thread(trim_and_allocate, NULL);

	fake->wait_until_blocked();
	pthread_t second = start_thread(trim_and_allocate, NULL);

	usleep(50 * 1000);
	fake->unblock();
	join_thread(first);
	join_thread(second);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "reset");

	tcase_add_loop_test(tcase, registered_memory_is_registered_again, 0, VARIANTS);
	tcase_add_loop_test(tcase, lost_driver_memory_is_never_handed_out, 0, VARIANTS);
	tcase_add_test(tcase, a_lost_block_does_not_read_as_pinned);
	tcase_add_loop_test(tcase, memory_that_survives_is_kept_and_given_back, 0, METHODS);
	tcase_add_loop_test(tcase, memory_of_another_device_is_left_alone, 0, METHODS);
	tcase_add_test(tcase, a_borrowed_registration_that_is_lost_becomes_ours);
	tcase_add_loop_test(tcase, a_later_registration_by_the_program_is_not_undone, 0, 2);
	tcase_add_loop_test(tcase, a_trim_waits_for_a_thread_that_is_recovering, 0, METHODS);
}
