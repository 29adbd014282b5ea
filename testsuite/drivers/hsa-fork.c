/* hsa-fork.c - forking a process that uses HSA.  The fake aborts on any call in the child. */
#include "vendors.h"

#include <stdio.h>

enum { SMALL = 100, LARGE = 3 * MIB, FORK_BEHAVIOURS = 3 };

struct inherited {
	char *small;
	char *large;
};

static struct inherited allocate_inheritance(void)
{
	struct inherited blocks = { new_block(SMALL, NULL), new_block(LARGE, NULL) };

	pin_free(new_block(SMALL, NULL)); /* waits in the thread's cache */
	return blocks;
}

static void allocate_afresh(void *unused)
{
	(void)unused;
	for (size_t size = SMALL; size < MIB; size *= 32) {
		char *block = new_block(size, NULL);

		ck_assert_int_eq(pin_state(block), PIN_STATE_LOCKED);
		ck_assert(kernel_has_locked(block, size));
		memset(block, 0, size);
		pin_free(block);
	}
	pin_trim();
}

static void free_inheritance(void *arg)
{
	struct inherited *blocks = arg;

	ck_assert_int_le(pin_state(blocks->small), PIN_STATE_PAGEABLE);
	ck_assert_int_le(pin_state(blocks->large), PIN_STATE_PAGEABLE);
	ck_assert_ptr_null(pin_device_pointer(blocks->large, "hsa"));
	allocate_afresh(NULL);
	pin_free(blocks->small);
	pin_free(blocks->large);
	allocate_afresh(NULL);
}

static void overwrite_inheritance(void *arg)
{
	struct inherited *blocks = arg;

	ck_assert(is_intact(blocks->small, SMALL) && is_intact(blocks->large, LARGE));
	memset(blocks->small, 0, SMALL);
	memset(blocks->large, 0, LARGE);
	free_inheritance(blocks);
}

static void assert_parent_is_untouched(const struct inherited *blocks)
{
	ck_assert(is_intact(blocks->small, SMALL) && is_intact(blocks->large, LARGE));
	assert_hsa_reaches(blocks->small, SMALL);
	assert_hsa_reaches(blocks->large, LARGE);
	pin_free(blocks->small);
	pin_free(blocks->large);
	assert_all_released();
}

START_TEST(the_child_has_its_own_copy_of_registered_memory)
{
	load_vendors(_i ? "hsa,cuda" : "hsa");
	struct inherited blocks = allocate_inheritance();

	in_child(overwrite_inheritance, &blocks);
	assert_parent_is_untouched(&blocks);
}
END_TEST

START_TEST(the_child_never_reuses_pool_memory)
{
	char behaviour[16];

	snprintf(behaviour, sizeof(behaviour), "%d", _i);
	setenv("FAKE_HSA_FORK", behaviour, 1);
	use_method(BY_DRIVER);
	load_vendors("hsa");
	struct inherited blocks = allocate_inheritance();

	in_child(free_inheritance, &blocks);
	assert_parent_is_untouched(&blocks);
}
END_TEST

static void free_held_block(void *block)
{
	pin_free(block);
	ck_assert_int_eq(pin_hold_device(new_block(SMALL, NULL), "hsa", 1), ENODEV);
	assert_ok(pin_wait_holds());
	allocate_afresh(NULL);
}

START_TEST(the_child_polls_no_signal)
{
	load_vendors("hsa");
	char *block = new_block(SMALL, NULL);

	assert_ok(pin_hold_device(block, "hsa", new_signal(1).handle));
	in_child(free_held_block, block);
	ck_assert_int_eq(query_block(block).holds, 1);
}
END_TEST

static void *allocate_large(void *unused)
{
	(void)unused;
	return pin_alloc(LARGE, NULL);
}

START_TEST(a_thread_inside_the_driver_does_not_hang_the_child)
{
	static const char *const calls[] = { "hsa_iterate_agents", "hsa_amd_memory_lock_to_pool" };

	load_vendors("hsa");
	hsa->block(calls[_i]);
	pthread_t thread = start_thread(allocate_large, NULL);

	hsa->wait_until_blocked();
	in_child(allocate_afresh, NULL);
	hsa->unblock();
	assert_hsa_reaches(join_thread(thread), LARGE);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "fork");

	if (!can_lock(MIB, "the child's blocks"))
		return;
	tcase_add_loop_test(tests, the_child_has_its_own_copy_of_registered_memory, 0, 2);
	tcase_add_loop_test(tests, the_child_never_reuses_pool_memory, 0, FORK_BEHAVIOURS);
	tcase_add_test(tests, the_child_polls_no_signal);
	tcase_add_loop_test(tests, a_thread_inside_the_driver_does_not_hang_the_child, 0, 2);
}
