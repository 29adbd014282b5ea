/* other-machines.c - failures that only another machine, or a long wait, would bring about. */
#include "api/frontend.h"
#include "fakes/fake.h"
#include "inject.h"
#include "machine.h"
#include "support/plugin-helpers.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLANK_PLUGIN TEST_BUILD_DIR "/testsuite/support/.libs/blank-plugin.so"

static const struct fault no_record = { "pin_meta_alloc", ENOMEM, true };

static struct toy toy;

START_TEST(setuid_program_ignores_the_environment)
{
	machine.is_setuid = true;
	setenv("PINALLOC_MAX", "1", 1);
	setenv("PINALLOC_A_NAME_THAT_IS_FAR_LONGER_THAN_THAT_OF_ANY_SETTING_THAT_THERE_IS", "1", 1);
	capture_warnings();
	ck_assert_uint_gt(current_stats().budget_bytes, MIB);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(transparent_huge_pages_may_be_turned_off)
{
	pretend_file("/sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]");
	assert_null(TRY_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_TRANSPARENT }), ENOTSUP,
		    "turned off");
}
END_TEST

START_TEST(full_cgroup_refuses_before_the_kernel_would_kill)
{
	pretend_file("/proc/self/cgroup", "0::/job");
	pretend_file("/proc/self/mountinfo", "1 0 0:1 / /groups rw - cgroup2 none rw");
	pretend_file("/groups/job/memory.max", "67108864");
	pretend_file("/groups/job/memory.current", "66060288");
	assert_null(pin_alloc(MIB, NULL), ENOMEM, "cgroup's memory limit is 64");
	ck_assert_uint_eq(locked_bytes(), 0);
}
END_TEST

#define V2_MOUNT(root, point) "1 0 0:1 " root " " point " rw - cgroup2 none rw"

static void pretend_group(const char *name, const char *mounts)
{
	pretend_file("/proc/self/cgroup", name);
	pretend_file("/proc/self/mountinfo", mounts);
}

START_TEST(the_group_is_found_under_its_mount)
{
	static const struct {
		const char *name, *mounts, *limit;
	} cases[] = {
		{ "0::/a b\\c/job", V2_MOUNT("/a\\040b\\134c", "/my\\040groups"),
		  "/my groups/job/memory.max" },
		{ "0::/job10", V2_MOUNT("/job1", "/wrong") "\n" V2_MOUNT("/", "/groups"),
		  "/groups/job10/memory.max" },
		{ "0::/", V2_MOUNT("/", "/groups"), "/groups/memory.max" },
		{ "0::/../other", V2_MOUNT("/..", "/groups"), "/groups/other/memory.max" },
		{ "0::/job/step", V2_MOUNT("/", "/groups"), "/groups/job/memory.high" },
	};

	setenv("PINALLOC_MAX", "1G", 1);
	pretend_group(cases[_i].name, cases[_i].mounts);
	pretend_file(cases[_i].limit, "4194304");
	assert_null(pin_alloc(3 * MIB, NULL), ENOMEM, "cgroup's memory limit is 4 MiB");
	ck_assert_contains(pin_last_error(), strrchr(cases[_i].limit, '/') + 1);
}
END_TEST

START_TEST(a_neighbours_limit_is_not_taken_for_ours)
{
	pretend_group(_i ? "0::/job10" : "0::/../outside", V2_MOUNT("/job1", "/groups"));
	pretend_file("/groups/memory.max", "1048576");
	must_alloc(3 * MIB, NULL);
}
END_TEST

START_TEST(version_1_tells_of_a_parent_out_of_sight)
{
	setenv("PINALLOC_MAX", "1G", 1);
	pretend_group("4:memory:/job", "1 0 0:1 /job /groups rw - cgroup none rw,memory");
	pretend_file("/groups/memory.limit_in_bytes", "9223372036854771712");
	pretend_file("/groups/memory.stat", "cache 0\nhierarchical_memory_limit 4194304");
	assert_null(pin_alloc(3 * MIB, NULL), ENOMEM, "cgroup's memory limit is 4 MiB");
}
END_TEST

START_TEST(caches_that_can_shrink_count_as_free)
{
	if (_i) {
		pretend_file("/proc/meminfo", "MemTotal: 8000000 kB\nMemAvailable: 1024 kB");
		pretend_file("/proc/spl/kstat/zfs/arcstats",
			     "c_min   4   33554432\nsize    4   38797312\nl2_size 4   999999999");
	} else {
		pretend_group("0::/", V2_MOUNT("/", "/groups"));
		pretend_file("/groups/memory.max", "67108864");
		pretend_file("/groups/memory.current", "66060288");
		pretend_file("/groups/memory.stat",
			     "slab_reclaimable 5242880\nslab_unreclaimable 9999999");
	}
	must_alloc(3 * MIB, NULL);
	assert_null(pin_alloc(4 * MIB, NULL), ENOMEM, "only 6 MiB is available");
}
END_TEST

START_TEST(the_limits_are_read_with_no_descriptor_free)
{
	struct rlimit limit;

	setenv("PINALLOC_MAX", "1G", 1);
	pretend_group("0::/", V2_MOUNT("/", "/groups"));
	pretend_file("/groups/memory.max", "6291456");
	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = 32;
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
	while (dup(STDERR_FILENO) >= 0)
		continue;
	assert_null(pin_alloc(5 * MIB, NULL), ENOMEM, "cgroup's memory limit is 6 MiB");
	must_alloc(3 * MIB, NULL);
	for (int fd = STDOUT_FILENO; fd < 32; fd++)
		ck_assert_int_ge(fcntl(fd, F_GETFD), 0);
}
END_TEST

/* gVisor's mincore cannot tell the two apart. */
START_TEST(registering_needs_room_only_for_untouched_pages)
{
	size_t size = 3 * MIB;
	char *touched = memset(map_pages(size / page_size()), 1, size);
	char *untouched = map_shared(size);

	pretend_file("/proc/meminfo", "MemTotal: 8000000 kB\nMemAvailable: 4096 kB");
	assert_error(pin_register(untouched, size), ENOMEM, "only 4 MiB is available");
	assert_ok(pin_register(touched, size));
	ck_assert_uint_eq(locked_bytes(), size);
}
END_TEST

START_TEST(placement_needs_libnuma_and_a_node_with_memory)
{
	pretend_two_nodes();
	machine.lacks_libnuma = _i;
	machine.has_empty_nodes = true;
	ck_assert_ptr_null(TRY_ALLOCATOR({ PIN_ATK_PARTITION, PIN_ATV_NEAREST }));
	ck_assert_contains(pin_last_error(), _i ? "needs libnuma" : "no NUMA node with memory");
	assert_locked(must_alloc(100, NULL), 100);
}
END_TEST

/* Stripes cannot be bound, or pages land on another node.  Odd rounds are strict. */
START_TEST(misplaced_memory_is_a_downgrade_or_an_error)
{
	bool is_striped = _i / 2;
	const char *cause = is_striped ? "mbind" : "landed on node 0";

	setenv("PINALLOC_STRICT", _i % 2 ? "1" : "0", 1);
	capture_warnings();
	pretend_two_nodes();
	machine.bind_error = is_striped ? EPERM : 0;
	pin_allocator_t *allocator = is_striped
					     ? NEW_ALLOCATOR({ PIN_ATK_PARTITION, PIN_ATV_BLOCKED })
					     : NEW_ALLOCATOR({ PIN_ATK_NUMA_NODE, 1 });

	if (_i % 2) {
		assert_null(pin_alloc(MIB, allocator), ENOMEM, cause);
		ck_assert_uint_eq(locked_bytes(), 0);
		return;
	}
	assert_locked(must_alloc(MIB, allocator), MIB);
	ck_assert_contains(captured_warnings(), cause);
	ck_assert_uint_eq(current_stats().downgrades_placement, 1);
}
END_TEST

/* Odd rounds are strict; the later ones take the driver's memory, placed by the thread's policy. */
START_TEST(refused_placement_on_two_nodes_warns_once_or_fails)
{
	const char *call = _i / 2 ? "set_mempolicy" : "mbind";

	setenv("PINALLOC_STRICT", _i % 2 ? "1" : "0", 1);
	setenv("PINALLOC_METHOD", _i / 2 ? "driver" : "register", 1);
	capture_warnings();
	pretend_two_nodes();
	machine.bind_error = EPERM;
	attach_test_device(-1);
	pin_allocator_t *allocators[] = { NEW_ALLOCATOR({ PIN_ATK_NUMA_NODE, 0 }),
					  NEW_ALLOCATOR(
						  { PIN_ATK_PARTITION, PIN_ATV_INTERLEAVED }) };

	for (int i = 0; i < COUNT_OF(allocators); i++) {
		if (_i % 2)
			assert_null(pin_alloc(MIB, allocators[i]), ENOMEM, call);
		else
			ck_assert(toy_covers(&test_device, must_alloc(MIB, allocators[i]), MIB));
	}
	ck_assert_uint_eq(current_stats().downgrades_placement, _i % 2 ? 0 : 2);
	ck_assert_int_eq(captured_warning_count(), _i % 2 ? 0 : 1);
	ck_assert_int_eq(test_device.ranges, _i % 2 ? 0 : 2);
}
END_TEST

/* Node 1 is a GPU's, an expander's with ordinary memory, or a CPU's with movable memory. */
START_TEST(spreading_leaves_out_a_devices_memory)
{
	static const struct {
		const char *with_cpus;
		const char *with_normal_memory;
		unsigned long used;
	} machines[] = { { "0", "0", 1 }, { "0", "0-1", 3 }, { "0-1", "0", 3 } };

	pretend_two_nodes();
	pretend_file("/sys/devices/system/node/has_cpu", machines[_i / 2].with_cpus);
	pretend_file("/sys/devices/system/node/has_normal_memory",
		     machines[_i / 2].with_normal_memory);
	must_alloc(MIB, NEW_ALLOCATOR({ PIN_ATK_PARTITION,
					_i % 2 ? PIN_ATV_BLOCKED : PIN_ATV_INTERLEAVED }));
	ck_assert_uint_eq(machine.bound_nodes, machines[_i / 2].used);
}
END_TEST

START_TEST(hugetlb_is_refused_where_the_kernel_has_none)
{
	pretend_file("/proc/meminfo", "MemAvailable: 8000000 kB");
	assert_null(TRY_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_HUGETLB }), ENOTSUP,
		    "no hugetlb");
}
END_TEST

static void spread_over_nodes(void *partition)
{
	begin_failing();
	pin_allocator_t *allocator = TRY_ALLOCATOR({ PIN_ATK_PARTITION, (uintptr_t)partition });
	char *block = allocator ? pin_alloc(MIB, allocator) : NULL;

	expect(block ? is_page_locked(block) : errno == ENOMEM && *pin_last_error());
	end_failing();
	pin_destroy_allocator(allocator);
	pin_trim();
	expect(locked_bytes() == 0);
}

START_TEST(any_record_of_two_nodes_may_be_missing)
{
	uintptr_t partition = _i ? PIN_ATV_NEAREST : PIN_ATV_BLOCKED;

	capture_warnings();
	pretend_two_nodes();
	ck_assert_int_gt(sweep(&no_record, spread_over_nodes, (void *)partition), 4);
}
END_TEST

static int *outcomes; /* shared with the trials: how many went the way in question */

static void start_two_vendors(void *unused)
{
	(void)unused;
	begin_failing();
	pin_init();
	end_failing();
	if (pin_find_device("cuda", 0) >= 0 || pin_find_device("hsa", 0) < 0)
		return;
	const char *provider = query_block(must_alloc(100, NULL)).provider;

	expect(provider && strcmp(provider, "hsa") == 0);
	++*outcomes;
}

START_TEST(next_plugin_provides_when_the_first_cannot_be_recorded)
{
	outcomes = map_shared(sizeof(*outcomes));
	ck_assert(fake_open(TEST_BUILD_DIR FAKE_CUDA_FILE) &&
		  fake_open(TEST_BUILD_DIR FAKE_HSA_FILE));
	setenv("PINALLOC_PLUGINS", "cuda,hsa", 1);
	capture_warnings();
	sweep(&no_record, start_two_vendors, NULL);
	ck_assert_int_gt(*outcomes, 0);
}
END_TEST

static void allocate_while_starting(void)
{
	begin_failing();
	char *block = pin_alloc(100, NULL);

	expect(block || (errno == ENOMEM && last_error_mentions("out of memory")));
	end_failing();
	pin_free(block);
	pin_free(must_alloc(100, NULL));
}

static void attach_plugin_that_allocates(void *unused)
{
	(void)unused;
	toy.start.hook = allocate_while_starting;
	expect(toy_attach(&toy, "hungry", 0) == 0);
}

START_TEST(any_record_of_a_starting_plugins_block_may_be_missing)
{
	setenv("PINALLOC_ALLOCATOR", "alignment=64", 1);
	ck_assert_int_gt(sweep(&no_record, attach_plugin_that_allocates, NULL), 1);
}
END_TEST

static pin_allocator_t *counted;
static char *rivals_block;

static void allocate_as_rival(void)
{
	rivals_block = must_alloc(64, counted);
}

/* A slab gets its table of charges with its first counted block. */
START_TEST(two_threads_that_charge_a_new_slab_share_one_table)
{
	counted = NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, 128 });
	must_alloc(64, NULL);
	before_next_record(allocate_as_rival);
	char *block = must_alloc(64, counted);

	assert_null(pin_alloc(1, counted), ENOMEM, "pool_size");
	pin_free(block);
	pin_free(must_succeed(rivals_block));
	must_alloc(128, counted);
}
END_TEST

/* A front end falls back after whatever error came last. */
START_TEST(fallback_after_an_error_without_a_cause_is_counted)
{
	capture_warnings();
	assert_null(pin_alloc(SIZE_MAX, NULL), ENOMEM, "too large");
	pin_note_fallback();
	ck_assert_uint_eq(current_stats().downgrades_budget, 1);
}
END_TEST

static void expect_to_be_alone(void)
{
	ck_require(toy.allocate.inside == 1, "two regions are faulted in where one fits");
}

static void *allocate_large(void *unused)
{
	(void)unused;
	return must_alloc(4 * MIB, NULL);
}

START_TEST(request_that_is_crowded_out_waits_for_the_other)
{
	pretend_file("/proc/meminfo", "MemAvailable: 8192 kB");
	toy.allocate.hook = expect_to_be_alone;
	/* The pause lets the other thread find the machine too full for both. */
	toy.allocate.delay_us = 100 * 1000;
	assert_ok(toy_attach(&toy, "slow", TOY_ALLOCATES | TOY_ALIGNS));
	pthread_t other = start_thread(allocate_large, NULL);

	toy_await(&toy.allocate, 1);
	char *block = allocate_large(NULL);

	ck_assert(!ranges_overlap(block, 4 * MIB, join_thread(other), 4 * MIB));
}
END_TEST

static void *start_slow_plugin(void *unused)
{
	assert_ok(pin_init());
	return unused;
}

START_TEST(waiting_for_a_stuck_plugin_ends)
{
	setenv("PINALLOC_STRICT", "1", 1);
	toy.start.is_blocked = true;
	setenv("PINALLOC_PLUGINS", BLANK_PLUGIN, 1);
	*(struct pin_plugin *)must_succeed(
		dlsym(dlopen(BLANK_PLUGIN, RTLD_NOW), PIN_PLUGIN_SYMBOL)) =
		toy_descriptor(&toy, "slow", 0);
	pthread_t other = start_thread(start_slow_plugin, NULL);

	toy_await(&toy.start, 1);
	machine.is_impatient = true;
	assert_error(pin_init(), EAGAIN, "still starting");
	assert_null(pin_alloc(100, NULL), ENOMEM, "still starting");
	toy.start.is_blocked = false;
	join_thread(other);
	assert_ok(pin_init());
	assert_locked(must_alloc(100, NULL), 100);
}
END_TEST

/* With no idle memory allowed, the helper thread is the one to release a freed region. */
static void lean_on_the_helper(void *unused)
{
	(void)unused;
	begin_failing();
	attach_test_device(-1);
	for (int round = 0; round < 2; round++) {
		pin_free(must_alloc(MIB, NULL));
		for (int naps = 0; test_device.ranges > 0; naps++) {
			expect(naps < 10000);
			usleep(1000);
		}
	}
	end_failing();
}

START_TEST(helper_stays_when_it_cannot_tell_whether_it_is_alone)
{
	static const struct fault unreadable[] = { { "stat", EIO, true },
						   { "readlink", EIO, true } };

	setenv("PINALLOC_CACHE_MAX", "0", 1);
	ck_assert_int_gt(sweep(&unreadable[_i], lean_on_the_helper, NULL), 0);
}
END_TEST

/* A folder has a link for each folder in it, and two more. */
static bool has_one_thread(void)
{
	struct stat tasks;

	return !has_sanitizer() && stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3;
}

void add_tests(Suite *suite)
{
	if (!can_lock(4 * MIB, "every test"))
		return;
	TCase *tcase = add_case(suite, "machine");

	tcase_add_test(tcase, setuid_program_ignores_the_environment);
	tcase_add_test(tcase, transparent_huge_pages_may_be_turned_off);
	tcase_add_test(tcase, full_cgroup_refuses_before_the_kernel_would_kill);
	tcase_add_loop_test(tcase, the_group_is_found_under_its_mount, 0, 5);
	tcase_add_loop_test(tcase, a_neighbours_limit_is_not_taken_for_ours, 0, 2);
	tcase_add_test(tcase, version_1_tells_of_a_parent_out_of_sight);
	tcase_add_loop_test(tcase, caches_that_can_shrink_count_as_free, 0, 2);
	if (runs_if(!has_sanitizer(), "a full table of descriptors", "a build without sanitizers"))
		tcase_add_test(tcase, the_limits_are_read_with_no_descriptor_free);
	tcase_add_test(tcase, registering_needs_room_only_for_untouched_pages);
	tcase_add_loop_test(tcase, placement_needs_libnuma_and_a_node_with_memory, 0, 2);
	tcase_add_loop_test(tcase, misplaced_memory_is_a_downgrade_or_an_error, 0, 4);
	tcase_add_loop_test(tcase, refused_placement_on_two_nodes_warns_once_or_fails, 0, 4);
	tcase_add_loop_test(tcase, spreading_leaves_out_a_devices_memory, 0, 6);
	tcase_add_test(tcase, hugetlb_is_refused_where_the_kernel_has_none);
	tcase_add_loop_test(tcase, any_record_of_two_nodes_may_be_missing, 0, 2);
	if (runs_if(access(TEST_BUILD_DIR FAKE_HSA_FILE, R_OK) == 0, "two vendors", "HSA's header"))
		tcase_add_test(tcase, next_plugin_provides_when_the_first_cannot_be_recorded);
	tcase_add_test(tcase, any_record_of_a_starting_plugins_block_may_be_missing);
	if (runs_if(!has_red_zones(), "a slab's first charge", "blocks without notes"))
		tcase_add_test(tcase, two_threads_that_charge_a_new_slab_share_one_table);
	tcase_add_test(tcase, fallback_after_an_error_without_a_cause_is_counted);
	tcase_add_test(tcase, request_that_is_crowded_out_waits_for_the_other);
	tcase_add_test(tcase, waiting_for_a_stuck_plugin_ends);
	if (runs_if(has_one_thread(), "an unreadable /proc", "a process with no hidden thread"))
		tcase_add_loop_test(tcase, helper_stays_when_it_cannot_tell_whether_it_is_alone, 0,
				    2);
}
