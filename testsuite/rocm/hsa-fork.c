/* hsa-fork.c - forking a process that uses HSA.
 *
 * ROCr keeps a child's calls from the kernel, so the child checks pinalloc's count of them. */
#include "support/vendors.h"

enum { SMALL = 100, LARGE = 3 * MIB };

struct inherited {
	char *small;
	char *large;
};

static void (*child_action)(void *);

static void act_without_driver(void *arg)
{
	uint64_t calls = current_stats().driver_calls;

	child_action(arg);
	ck_assert_uint_eq(current_stats().driver_calls, calls);
}

static void in_quiet_child(void (*action)(void *), void *arg)
{
	child_action = action;
	in_child(act_without_driver, arg);
}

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
	start_vendors(_i ? "hsa,cuda" : "hsa");
	struct inherited blocks = allocate_inheritance();

	in_quiet_child(overwrite_inheritance, &blocks);
	assert_parent_is_untouched(&blocks);
}
END_TEST

/* The child lacks such memory, except that ROCr 6 lets it have a copy of the large block. */
START_TEST(the_child_never_reuses_pool_memory)
{
	use_method(BY_DRIVER);
	start_vendors("hsa");
	struct inherited blocks = allocate_inheritance();

	in_quiet_child(free_inheritance, &blocks);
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
	in_quiet_child(free_held_block, block);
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
	/* The thread stops in hsa_init(), or else in the lock. */
	(_i ? start_vendors : load_vendors)("hsa");
	kfd->block(KFD_REGISTER);
	pthread_t thread = start_thread(allocate_large, NULL);

	kfd->wait_until_blocked();
	in_quiet_child(allocate_afresh, NULL);
	kfd->unblock();
	assert_hsa_reaches(join_thread(thread), LARGE);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "fork");

	require_rocm(ROCR_SONAME);
	if (!can_lock(MIB, "the child's blocks"))
		return;
	tcase_add_loop_test(tests, the_child_has_its_own_copy_of_registered_memory, 0, 2);
	tcase_add_test(tests, the_child_never_reuses_pool_memory);
	tcase_add_test(tests, the_child_polls_no_signal);
	tcase_add_loop_test(tests, a_thread_inside_the_driver_does_not_hang_the_child, 0, 2);
}
