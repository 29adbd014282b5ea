/* spaces.c - OpenMP's memory spaces lie on the nodes that the firmware describes.
 *
 * This guest has one CPU on each of the nodes 0 and 1.  The nodes 2 and 3 are faster memory beside
 * them, and node 4 is slower memory. */
#include "guest.h"

#include <linux/mempolicy.h>
#include <omp.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIZE (4 * MIB)

static omp_allocator_handle_t pinned_in(omp_memspace_handle_t space, omp_uintptr_t partition)
{
	omp_alloctrait_t traits[] = { { omp_atk_pinned, omp_atv_true },
				      { omp_atk_fallback, omp_atv_null_fb },
				      { omp_atk_partition, partition } };

	return omp_init_allocator(space, COUNT_OF(traits), traits);
}

/* A bit for each node that has a page of a new block. */
static unsigned int nodes_of(omp_allocator_handle_t allocator, size_t size)
{
	ck_assert(allocator != omp_null_allocator);
	char *block = must_succeed(omp_alloc(size, allocator));
	unsigned int nodes = 0;

	assert_locked(block, size);
	for (size_t at = 0; at < size; at += page_size())
		nodes |= 1U << node_of(block + at);
	return nodes;
}

START_TEST(each_space_has_its_nearest_node)
{
	omp_allocator_handle_t fast = pinned_in(omp_high_bw_mem_space, omp_atv_environment);
	omp_allocator_handle_t large = pinned_in(omp_large_cap_mem_space, omp_atv_environment);
	omp_allocator_handle_t plain = pinned_in(omp_default_mem_space, omp_atv_nearest);

	for (int cpu = 0; cpu < 2; cpu++) {
		run_on_cpus(cpu, cpu);
		for (size_t size = 64; size <= SIZE; size *= 256) {
			ck_assert_uint_eq(nodes_of(fast, size), 1U << (2 + cpu));
			ck_assert_uint_eq(nodes_of(large, size), 1U << 4);
			ck_assert_uint_eq(nodes_of(plain, size), 1U << cpu);
		}
		ck_assert_int_eq(node_of(occupy(page_size())), cpu);
	}
}
END_TEST

START_TEST(a_partition_stays_within_the_space)
{
	ck_assert_uint_eq(nodes_of(pinned_in(omp_high_bw_mem_space, omp_atv_interleaved), SIZE),
			  0xc);
	ck_assert_uint_eq(nodes_of(pinned_in(omp_high_bw_mem_space, omp_atv_blocked), SIZE), 0xc);
}
END_TEST

START_TEST(a_full_space_does_not_spill)
{
	ck_assert_ptr_null(omp_alloc(200 * MIB, pinned_in(omp_high_bw_mem_space, omp_atv_nearest)));
}
END_TEST

START_TEST(the_users_binding_stands)
{
	unsigned long allowed = 1UL << 0 | 1UL << 3;

	run_on_cpus(0, 0);
	ck_assert_int_eq(syscall(SYS_set_mempolicy, MPOL_BIND, &allowed, 64L), 0);
	ck_assert_uint_eq(nodes_of(pinned_in(omp_high_bw_mem_space, omp_atv_nearest), SIZE),
			  1U << 3);
	ck_assert_uint_eq(nodes_of(pinned_in(omp_large_cap_mem_space, omp_atv_nearest), SIZE),
			  1U << 0);
}
END_TEST

void add_tests(Suite *suite)
{
	require_guest();
	TCase *tcase = add_case(suite, "spaces");

	tcase_add_test(tcase, each_space_has_its_nearest_node);
	tcase_add_test(tcase, a_partition_stays_within_the_space);
	tcase_add_test(tcase, a_full_space_does_not_spill);
	tcase_add_test(tcase, the_users_binding_stands);
}
