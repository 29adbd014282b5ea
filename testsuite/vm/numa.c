/* numa.c - where pages really land, as move_pages reports it. */
#include "guest.h"
#include "support/plugin-helpers.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Large enough to be faulted in by several threads. */
#define BIG (96 * MIB)

static const size_t sizes[] = { 64, 20 * KIB, 300 * KIB, 6 * MIB };
static const int memory_nodes[] = { 0, 2, 3 };
static const int nearest_to_cpu[] = { 0, 2, 2, 2 };
static const uintptr_t methods[] = { PIN_ATV_METHOD_REGISTER, PIN_ATV_METHOD_DRIVER };

static void count_pages(const char *block, size_t size, size_t counts[NODE_COUNT])
{
	memset(counts, 0, NODE_COUNT * sizeof(counts[0]));
	for (size_t at = 0; at < size; at += page_size())
		counts[node_of(block + at)]++;
}

static void assert_on_node(const char *block, size_t size, int node)
{
	for (size_t at = 0; at < size; at += page_size())
		ck_require(node_of(block + at) == node, "byte %zu of %zu is on node %d, not %d", at,
			   size, node_of(block + at), node);
	ck_assert_int_eq(query_block(block).node, node);
	ck_assert_int_ge(pin_state(block), PIN_STATE_LOCKED);
}

/* Leaves a free block of each size behind, as bait for another placement. */
static void assert_serves_from(pin_allocator_t *allocator, int node)
{
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		char *block = must_alloc(sizes[i], allocator);

		assert_on_node(block, sizes[i], node);
		pin_free(block);
	}
}

/* The stripes take turns from the start of the block, beginning with any of the nodes. */
static void assert_stripes(const char *block, size_t size, size_t stripe, const int nodes[],
			   size_t node_count)
{
	size_t first = 0;

	while (first < node_count - 1 && nodes[first] != node_of(block))
		first++;
	for (size_t i = 0; i * stripe < size; i++)
		assert_on_node(block + i * stripe,
			       size - i * stripe < stripe ? size - i * stripe : stripe,
			       nodes[(first + i) % node_count]);
}

static void assert_spread(pin_allocator_t *allocator, const int nodes[], size_t node_count)
{
	size_t counts[NODE_COUNT];
	size_t share = 48 * MIB / page_size() / node_count;
	size_t total = 0;

	count_pages(must_alloc(48 * MIB, allocator), 48 * MIB, counts);
	for (size_t i = 0; i < node_count; i++) {
		ck_assert_uint_ge(counts[nodes[i]], share - 2 * MIB / page_size());
		total += counts[nodes[i]];
	}
	ck_assert_uint_eq(total, share * node_count);
}

static pin_allocator_t *partitioned(uintptr_t partition)
{
	return NEW_ALLOCATOR({ PIN_ATK_PARTITION, partition });
}

static pin_allocator_t *on_node(int node)
{
	return NEW_ALLOCATOR({ PIN_ATK_NUMA_NODE, (uintptr_t)node });
}

static pin_allocator_t *striped(size_t part_size)
{
	return NEW_ALLOCATOR({ PIN_ATK_PARTITION, PIN_ATV_INTERLEAVED },
			     { PIN_ATK_PART_SIZE, part_size });
}

START_TEST(environment_is_local_to_the_caller)
{
	run_on_cpus(_i, _i);
	assert_serves_from(NULL, nearest_to_cpu[_i]);
}
END_TEST

/* Pages rightly follow a caller that the scheduler moves, and it leaves a real-time one alone. */
START_TEST(prefaulting_threads_do_not_scatter_a_block)
{
	const struct sched_param lowest = { .sched_priority = 1 };

	ck_assert_int_eq(sched_setscheduler(0, SCHED_FIFO, &lowest), 0);
	run_on_cpus(_i, _i);
	run_on_cpus(0, 3);
	char *block = must_alloc(BIG, NULL);

	assert_on_node(block, BIG, node_of(block));
}
END_TEST

START_TEST(environment_follows_the_policy_of_the_thread)
{
	const long modes[] = { MPOL_BIND, MPOL_PREFERRED };
	unsigned long mask = 1UL << CPULESS_NODE;

	ck_assert_int_eq(syscall(SYS_set_mempolicy, modes[_i], &mask, NODE_COUNT + 1L), 0);
	assert_serves_from(NULL, CPULESS_NODE);
	assert_on_node(must_alloc(BIG, NULL), BIG, CPULESS_NODE);
}
END_TEST

START_TEST(nearest_follows_a_thread_that_moves)
{
	const int route[] = { 0, 2, 0, 1, 3, 0 };
	pin_allocator_t *nearest = partitioned(PIN_ATV_NEAREST);
	char *carried = NULL;

	for (int i = 0; i < COUNT_OF(route); i++) {
		run_on_cpus(route[i], route[i]);
		pin_free(carried);
		assert_serves_from(nearest, nearest_to_cpu[route[i]]);
		carried = must_alloc(sizes[0], nearest);
	}
}
END_TEST

START_TEST(numa_node_places_every_size)
{
	for (int i = 0; i < 2 * COUNT_OF(memory_nodes); i++)
		assert_serves_from(on_node(memory_nodes[i % 3]), memory_nodes[i % 3]);
	assert_on_node(must_alloc(BIG, on_node(CPULESS_NODE)), BIG, CPULESS_NODE);
	ck_assert_uint_eq(current_stats().downgrades_placement, 0);
}
END_TEST

START_TEST(node_without_memory_is_refused)
{
	assert_null(TRY_ALLOCATOR({ PIN_ATK_NUMA_NODE, MEMORYLESS_NODE }), ENODEV, "node 1");
	assert_null(TRY_ALLOCATOR({ PIN_ATK_NUMA_NODE, NODE_COUNT }), ENODEV, "node 4");
}
END_TEST

START_TEST(realloc_and_reserve_keep_the_placement)
{
	pin_allocator_t *far = on_node(CPULESS_NODE);

	assert_ok(pin_reserve(8 * MIB, far));
	uint64_t calls = current_stats().kernel_calls;
	char *block = must_succeed(pin_realloc(must_alloc(100, far), 4 * MIB, NULL));

	ck_assert_uint_eq(current_stats().kernel_calls, calls);
	assert_on_node(block, 4 * MIB, CPULESS_NODE);
	assert_on_node(must_succeed(pin_realloc(block, 4 * MIB, on_node(0))), 4 * MIB, 0);
}
END_TEST

START_TEST(full_node_is_refused_before_the_oom_killer_wakes)
{
	pin_allocator_t *far = on_node(CPULESS_NODE);
	void *blocks[256];

	assert_null(pin_alloc(256 * MIB, far), ENOMEM, "node");
	ck_assert_int_ge(alloc_until_refused(blocks, COUNT_OF(blocks), MIB, far), 96);
	ck_assert_contains(pin_last_error(), "node");
}
END_TEST

START_TEST(preferred_node_that_is_full_spills_with_a_warning)
{
	uintptr_t device = (uintptr_t)attach_test_device(CPULESS_NODE);

	capture_warnings();
	must_alloc(200 * MIB, NEW_ALLOCATOR({ PIN_ATK_PREFERRED_DEVICE, device }));
	ck_assert_uint_eq(current_stats().downgrades_placement, 1);
	ck_assert_int_eq(captured_warning_count(), 1);
	ck_assert_contains(captured_warnings(), "node 3");
}
END_TEST

START_TEST(binding_to_a_full_node_wakes_no_oom_killer)
{
	unsigned long mask = 1UL << CPULESS_NODE;
	struct groups groups;

	if (_i) {
		enter_new_group(&groups);
		write_file(groups.own, "cpuset.mems", "3");
	} else {
		ck_assert_int_eq(
			syscall(SYS_set_mempolicy, (long)MPOL_BIND, &mask, NODE_COUNT + 1L), 0);
	}
	assert_null(pin_alloc(256 * MIB, NULL), ENOMEM, "available");
}
END_TEST

START_TEST(blocked_gives_each_node_one_part_of_each_block)
{
	const size_t parts[] = { 4 * MIB, 100 * KIB, MIB, 4 * MIB, 8 * KIB };
	pin_allocator_t *blocked = partitioned(PIN_ATV_BLOCKED);

	for (int i = 0; i < COUNT_OF(parts); i++) {
		char *block = must_alloc(3 * parts[i], blocked);

		assert_stripes(block, 3 * parts[i], parts[i], memory_nodes, 3);
		pin_free(block);
	}
	char *grown = must_succeed(pin_realloc(must_alloc(3 * MIB, blocked), 6 * MIB, NULL));

	assert_stripes(grown, 6 * MIB, 2 * MIB, memory_nodes, 3);
	assert_stripes(must_succeed(pin_realloc(grown, 3 * MIB, NULL)), 3 * MIB, MIB, memory_nodes,
		       3);
}
END_TEST

START_TEST(interleaved_spreads_evenly)
{
	assert_spread(partitioned(PIN_ATV_INTERLEAVED), memory_nodes, 3);
}
END_TEST

START_TEST(part_size_sets_the_stripe)
{
	const size_t part_sizes[] = { 4 * KIB, 192 * KIB, 2 * MIB };
	pin_allocator_t *allocator = striped(part_sizes[_i]);

	for (size_t size = 7 * MIB; size > MIB; size -= 2 * MIB + 4 * KIB) {
		char *block = must_alloc(size, allocator);

		assert_stripes(block, size, part_sizes[_i], memory_nodes, 3);
		pin_free(block);
	}
}
END_TEST

START_TEST(stripes_may_outnumber_the_mappings_that_a_process_can_have)
{
	write_file("/proc/sys/vm", "max_map_count", "1000");
	char *block = pin_alloc(16 * MIB, striped(8 * KIB));

	write_file("/proc/sys/vm", "max_map_count", "65530");
	assert_stripes(must_succeed(block), 16 * MIB, 8 * KIB, memory_nodes, 3);
}
END_TEST

START_TEST(device_traits_place_near_the_device)
{
	int node = _i / 2;
	int expected = node == MEMORYLESS_NODE ? 2 : node;
	uintptr_t device = (uintptr_t)attach_test_device(node);
	const pin_trait_key_t keys[] = { PIN_ATK_PIN_DEVICE, PIN_ATK_PREFERRED_DEVICE };

	run_on_cpus(expected == 0 ? 2 : 0, expected == 0 ? 2 : 0);
	for (int i = 0; i < COUNT_OF(keys); i++) {
		pin_allocator_t *allocator =
			NEW_ALLOCATOR({ keys[i], device }, { PIN_ATK_METHOD, methods[_i % 2] });

		assert_serves_from(allocator, expected);
		ck_assert(toy_covers(&test_device, must_alloc(MIB, allocator), MIB));
		pin_trim();
	}
	assert_serves_from(NULL, expected == 0 ? 2 : 0);
}
END_TEST

START_TEST(provider_memory_is_placed_by_either_method)
{
	setenv("PINALLOC_METHOD", _i ? "driver" : "register", 1);
	attach_test_device(0);
	run_on_cpus(2, 2);
	assert_serves_from(on_node(CPULESS_NODE), CPULESS_NODE);
	assert_serves_from(partitioned(PIN_ATV_NEAREST), 2);
	assert_spread(partitioned(PIN_ATV_INTERLEAVED), memory_nodes, 3);
	assert_stripes(must_alloc(6 * MIB, partitioned(PIN_ATV_BLOCKED)), 6 * MIB, 2 * MIB,
		       memory_nodes, 3);
}
END_TEST

/* Node 0 or 2 is out of bounds, and the thread runs on it. */
static void assert_confined_to(const int nodes[2], int barred)
{
	run_on_cpus(barred, barred);
	assert_null(TRY_ALLOCATOR({ PIN_ATK_NUMA_NODE, (uintptr_t)barred }), ENODEV, "node");
	assert_serves_from(NULL, nodes[0]);
	assert_serves_from(partitioned(PIN_ATV_NEAREST), nodes[0]);
	assert_serves_from(on_node(nodes[1]), nodes[1]);
	assert_spread(partitioned(PIN_ATV_INTERLEAVED), nodes, 2);
	assert_stripes(must_alloc(8 * MIB, partitioned(PIN_ATV_BLOCKED)), 8 * MIB, 4 * MIB, nodes,
		       2);
	assert_stripes(must_alloc(MIB, striped(64 * KIB)), MIB, 64 * KIB, nodes, 2);
	ck_assert_uint_eq(current_stats().downgrades_placement, 0);
}

START_TEST(cpuset_that_leaves_a_gap_is_respected)
{
	struct groups groups;

	enter_new_group(&groups);
	write_file(groups.own, "cpuset.mems", "0,3");
	assert_confined_to((const int[]){ 0, 3 }, 2);
}
END_TEST

START_TEST(membind_is_respected)
{
	assert_confined_to((const int[]){ 2, 3 }, 0);
}
END_TEST

START_TEST(membind_is_respected_by_prefaulting_threads)
{
	size_t counts[NODE_COUNT];

	run_on_cpus(0, 0);
	run_on_cpus(0, 3);
	count_pages(must_alloc(BIG, NULL), BIG, counts);
	ck_assert_uint_eq(counts[0], 0);
}
END_TEST

START_TEST(membind_outranks_the_node_of_a_device)
{
	uintptr_t device = (uintptr_t)attach_test_device(0);

	capture_warnings();
	assert_serves_from(NEW_ALLOCATOR({ PIN_ATK_PREFERRED_DEVICE, device },
					 { PIN_ATK_METHOD, methods[_i] }),
			   2);
}
END_TEST

START_TEST(transparent_huge_pages_are_there_or_off)
{
	char *block = must_alloc(8 * MIB,
				 NEW_ALLOCATOR({ PIN_ATK_HUGE_PAGES, _i ? PIN_ATV_HUGE_TRANSPARENT
									: PIN_ATV_HUGE_OFF }));

	ck_assert_uint_eq(strtoull(mapping_field(block, "AnonHugePages"), NULL, 10) * KIB,
			  _i ? 8 * MIB : 0);
}
END_TEST

/* Eight of the 24 pages are on each node that has memory. */
static void fill_huge_pool(void)
{
	write_file("/proc/sys/vm", "nr_hugepages", "24");
}

static void drain_huge_pool(void)
{
	write_file("/proc/sys/vm", "nr_hugepages", "0");
}

static size_t used_huge_bytes(void)
{
	return (24 - read_counter("/proc", "meminfo", "HugePages_Free:")) * 2 * MIB;
}

static pin_allocator_t *hugetlb_on_far_node(void)
{
	return NEW_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_HUGETLB },
			     { PIN_ATK_NUMA_NODE, CPULESS_NODE });
}

START_TEST(hugetlb_takes_pages_from_the_pool_of_the_node)
{
	pin_allocator_t *allocator = hugetlb_on_far_node();

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		char *block = must_alloc(sizes[i], allocator);

		ck_assert_contains(mapping_field(block, "VmFlags"), " ht");
		assert_on_node(block, sizes[i], CPULESS_NODE);
	}
	ck_assert_uint_eq(used_huge_bytes(), current_stats().pinned_bytes);
	pin_destroy_allocator(allocator);
	assert_nothing_left();
	ck_assert_uint_eq(used_huge_bytes(), 0);
}
END_TEST

/* mmap reserves from the whole pool, so it succeeds, and a touch would raise SIGBUS. */
START_TEST(hugetlb_fails_when_the_node_has_too_few_pages)
{
	assert_null(pin_alloc(24 * MIB, hugetlb_on_far_node()), ENOMEM, "huge");
	ck_assert_uint_eq(used_huge_bytes(), 0);
}
END_TEST

static void add_hugetlb_tests(TCase *tcase)
{
	tcase_add_unchecked_fixture(tcase, fill_huge_pool, drain_huge_pool);
	tcase_add_test(tcase, hugetlb_takes_pages_from_the_pool_of_the_node);
	tcase_add_test(tcase, hugetlb_fails_when_the_node_has_too_few_pages);
}

static void add_membind_tests(TCase *tcase)
{
	tcase_add_test(tcase, membind_is_respected);
	tcase_add_test(tcase, membind_is_respected_by_prefaulting_threads);
	tcase_add_loop_test(tcase, membind_outranks_the_node_of_a_device, 0, COUNT_OF(methods));
}

void add_tests(Suite *suite)
{
	require_guest();
	if (getenv("PIN_VM_MEMBIND")) {
		add_membind_tests(add_case(suite, "membind"));
		return;
	}
	/* Huge pages come first, while memory is still in one piece. */
	add_hugetlb_tests(add_case(suite, "hugetlb"));
	TCase *tcase = add_case(suite, "numa");

	tcase_add_loop_test(tcase, transparent_huge_pages_are_there_or_off, 0, 2);
	tcase_add_loop_test(tcase, environment_is_local_to_the_caller, 0, 3);
	tcase_add_loop_test(tcase, prefaulting_threads_do_not_scatter_a_block, 0, 3);
	tcase_add_loop_test(tcase, environment_follows_the_policy_of_the_thread, 0, 2);
	tcase_add_test(tcase, nearest_follows_a_thread_that_moves);
	tcase_add_test(tcase, numa_node_places_every_size);
	tcase_add_test(tcase, node_without_memory_is_refused);
	tcase_add_test(tcase, realloc_and_reserve_keep_the_placement);
	tcase_add_test(tcase, blocked_gives_each_node_one_part_of_each_block);
	tcase_add_test(tcase, interleaved_spreads_evenly);
	tcase_add_loop_test(tcase, part_size_sets_the_stripe, 0, 3);
	tcase_add_test(tcase, stripes_may_outnumber_the_mappings_that_a_process_can_have);
	tcase_add_loop_test(tcase, device_traits_place_near_the_device, 0, 2 * NODE_COUNT);
	tcase_add_loop_test(tcase, provider_memory_is_placed_by_either_method, 0, 2);
	tcase_add_test(tcase, cpuset_that_leaves_a_gap_is_respected);
	tcase_add_test(tcase, full_node_is_refused_before_the_oom_killer_wakes);
	tcase_add_test(tcase, preferred_node_that_is_full_spills_with_a_warning);
	tcase_add_loop_test(tcase, binding_to_a_full_node_wakes_no_oom_killer, 0, 2);
}
