/* placement.c - what any machine can show of placement and huge pages.
 *
 * Where pages really land is judged in the guest of testsuite/vm. */
#include "support/filter.h"
#include "support/plugin-helpers.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MASK_WORDS = 16, MASK_BITS = 64 * MASK_WORDS };

static const size_t sizes[] = { 64, 5000, 300 * KIB };
static const uintptr_t partitions[] = { PIN_ATV_ENVIRONMENT, PIN_ATV_NEAREST, PIN_ATV_BLOCKED,
					PIN_ATV_INTERLEAVED };
static const uintptr_t advice_values[] = { PIN_ATV_DEFAULT, PIN_ATV_HUGE_TRANSPARENT,
					   PIN_ATV_HUGE_OFF };

static int usable_node;

/* The node of a page, or -1 where the kernel will not say. */
static int node_at(const void *address)
{
	int node = -1;

	syscall(SYS_get_mempolicy, &node, NULL, 0L, address, (long)(MPOL_F_NODE | MPOL_F_ADDR));
	return node;
}

static int policy_at(const void *address)
{
	int mode = -1;

	syscall(SYS_get_mempolicy, &mode, NULL, 0L, address, address ? (long)MPOL_F_ADDR : 0L);
	return mode;
}

static pin_allocator_t *on_usable_node(void)
{
	return NEW_ALLOCATOR({ PIN_ATK_NUMA_NODE, (uintptr_t)usable_node });
}

START_TEST(every_partition_gives_locked_memory)
{
	bool striped = _i == COUNT_OF(partitions);

	capture_warnings();
	pin_allocator_t *allocator =
		NEW_ALLOCATOR({ PIN_ATK_PARTITION, striped ? PIN_ATV_INTERLEAVED : partitions[_i] },
			      { PIN_ATK_PART_SIZE, striped ? 64 * KIB : PIN_ATV_DEFAULT });

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		char *block = must_alloc(sizes[i], allocator);

		assert_locked(block, sizes[i]);
		ck_assert_int_eq(query_block(block).node, node_at(block));
	}
	ck_assert_int_eq(policy_at(NULL), MPOL_DEFAULT);
	ck_assert_str_eq(captured_warnings(), "");
	pin_destroy_allocator(allocator);
	assert_nothing_left();
}
END_TEST

START_TEST(numa_node_binds_and_keeps_its_blocks_apart)
{
	pin_free(must_alloc(sizes[_i], NULL));
	char *bound = must_alloc(sizes[_i], on_usable_node());

	ck_assert_int_ne(policy_at(bound), MPOL_DEFAULT);
	ck_assert_int_eq(node_at(bound), usable_node);
	pin_free(bound);
	ck_assert_int_eq(policy_at(must_alloc(sizes[_i], NULL)), MPOL_DEFAULT);
}
END_TEST

START_TEST(allocators_of_one_placement_share_regions)
{
	ck_assert_ptr_eq(query_block(must_alloc(64, on_usable_node())).region,
			 query_block(must_alloc(64, on_usable_node())).region);
}
END_TEST

START_TEST(policy_of_the_thread_is_left_as_found)
{
	unsigned long mask[MASK_WORDS] = { 0 };

	mask[usable_node / 64] = 1UL << usable_node % 64;
	ck_assert_int_eq(syscall(SYS_set_mempolicy, (long)MPOL_INTERLEAVE, mask, (long)MASK_BITS),
			 0);
	must_alloc(MIB, on_usable_node());
	must_alloc(MIB, NEW_ALLOCATOR({ PIN_ATK_PARTITION, PIN_ATV_NEAREST }));
	ck_assert_int_eq(policy_at(NULL), MPOL_INTERLEAVE);
}
END_TEST

START_TEST(preferred_device_that_is_absent_is_no_error)
{
	capture_warnings();
	assert_locked(must_alloc(64, NEW_ALLOCATOR({ PIN_ATK_PREFERRED_DEVICE, 3 })), 64);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

/* As Docker's default profile does, or a kernel without NUMA. */
static void refuse_numa_calls(int error)
{
	refuse_call(SYS_mbind, error);
	refuse_call(SYS_set_mempolicy, error);
	refuse_call(SYS_get_mempolicy, error);
	refuse_call(SYS_move_pages, error);
	capture_warnings();
}

START_TEST(refused_mbind_is_silent_if_no_placement_was_asked_for)
{
	setenv("PINALLOC_STRICT", "1", 1);
	refuse_numa_calls(_i ? EPERM : ENOSYS);
	char *block = must_alloc(5 * MIB, NULL);

	assert_locked(block, 5 * MIB);
	ck_assert_int_eq(query_block(block).node, -1);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

/* With more nodes it is one; see testsuite/faults/other-machines.c. */
START_TEST(refused_mbind_is_no_downgrade_on_one_node)
{
	setenv("PINALLOC_STRICT", "1", 1);
	if (_i / 2) {
		setenv("PINALLOC_METHOD", "driver", 1);
		attach_test_device(-1);
	}
	refuse_numa_calls(_i % 2 ? EPERM : ENOSYS);
	pin_allocator_t *allocators[] = {
		on_usable_node(), NEW_ALLOCATOR({ PIN_ATK_PARTITION, PIN_ATV_INTERLEAVED })
	};

	for (int i = 0; i < 2 * COUNT_OF(sizes); i++)
		ck_assert_int_eq(pin_state(must_alloc(sizes[i / 2], allocators[i % 2])),
				 _i / 2 ? PIN_STATE_DEVICE : PIN_STATE_LOCKED);
	ck_assert_str_eq(captured_warnings(), "");
	ck_assert_uint_eq(current_stats().downgrades_placement, 0);
}
END_TEST

START_TEST(huge_pages_may_be_off_for_the_process)
{
	pin_allocator_t *older = NEW_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_TRANSPARENT });

	capture_warnings();
	ck_assert_int_eq(prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL), 0);
	assert_null(TRY_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_TRANSPARENT }), ENOTSUP,
		    "PR_SET_THP_DISABLE");
	assert_locked(must_alloc(2 * MIB, NULL), 2 * MIB);
	ck_assert_str_eq(captured_warnings(), "");
	assert_locked(must_alloc(2 * MIB, older), 2 * MIB);
	ck_assert_contains(captured_warnings(), "PR_SET_THP_DISABLE");
	ck_assert_uint_eq(current_stats().downgrades_placement, 1);
}
END_TEST

START_TEST(huge_pages_are_advised_as_the_trait_says)
{
	bool off = advice_values[_i] == PIN_ATV_HUGE_OFF;
	char *block = must_alloc(6 * MIB, NEW_ALLOCATOR({ PIN_ATK_HUGE_PAGES, advice_values[_i] }));

	assert_locked(block, 6 * MIB);
	ck_assert_contains(mapping_field(block, "VmFlags"), off ? " nh" : " hg");
	if (!off && page_size() == 4 * KIB && !has_red_zones()) /* which spoil the round size */
		ck_assert_uint_eq((uintptr_t)query_block(block).region % (2 * MIB), 0);
}
END_TEST

START_TEST(hugetlb_takes_effect_or_says_why_not)
{
	capture_warnings();
	pin_allocator_t *allocator = TRY_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_HUGETLB });
	char *block = allocator ? pin_alloc(MIB, allocator) : NULL;

	if (!block) {
		ck_assert_contains(pin_last_error(), "huge");
	} else if (!strstr(mapping_field(block, "VmFlags"), " ht")) {
		assert_locked(block, MIB);
		ck_assert_contains(captured_warnings(), "huge");
		ck_assert_uint_eq(current_stats().downgrades_placement, 1);
	}
	pin_free(block);
	assert_nothing_left();
}
END_TEST

/* qemu-user drops the advice, and so accepts it even for an address that is not mapped. */
static bool kernel_takes_huge_page_advice(void)
{
	return access("/sys/kernel/mm/transparent_hugepage", F_OK) == 0 &&
	       madvise(NULL, page_size(), MADV_HUGEPAGE) != 0;
}

void add_tests(Suite *suite)
{
	if (!can_lock(8 * MIB, "placement"))
		return;
	TCase *tcase = add_case(suite, "placement");

	tcase_add_test(tcase, preferred_device_that_is_absent_is_no_error);
	tcase_add_test(tcase, hugetlb_takes_effect_or_says_why_not);
	if (runs_if(kernel_takes_huge_page_advice(), "huge-page advice",
		    "transparent huge pages")) {
		tcase_add_loop_test(tcase, huge_pages_are_advised_as_the_trait_says, 0,
				    COUNT_OF(advice_values));
		tcase_add_test(tcase, huge_pages_may_be_off_for_the_process);
	}

	usable_node = node_at(&usable_node);
	if (!runs_if(usable_node >= 0 && policy_at(NULL) == MPOL_DEFAULT, "NUMA",
		     "the memory policy calls, and no policy set"))
		return;
	tcase_add_loop_test(tcase, every_partition_gives_locked_memory, 0,
			    COUNT_OF(partitions) + 1);
	tcase_add_loop_test(tcase, numa_node_binds_and_keeps_its_blocks_apart, 0, COUNT_OF(sizes));
	tcase_add_test(tcase, allocators_of_one_placement_share_regions);
	tcase_add_test(tcase, policy_of_the_thread_is_left_as_found);
	if (!can_filter_calls("refused mbind"))
		return;
	tcase_add_loop_test(tcase, refused_mbind_is_silent_if_no_placement_was_asked_for, 0, 2);
	if (runs_if(access("/sys/devices/system/node/node1", F_OK) != 0, "refused mbind",
		    "one node"))
		tcase_add_loop_test(tcase, refused_mbind_is_no_downgrade_on_one_node, 0, 4);
}
