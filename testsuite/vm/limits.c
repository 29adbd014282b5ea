/* limits.c - a request that does not fit is refused before it can wake the OOM killer.
 *
 * A kill fails the test that it hits, and init.sh checks that there was none at all. */
#include "guest.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIMIT (96 * MIB)

static struct groups groups;

static void confine(bool by_parent)
{
	enter_new_group(&groups);
	limit_group(by_parent ? groups.parent : groups.own, "96M");
}

/* So that only the check of what is really there can refuse. */
static void lift_budget(void)
{
	setenv("PINALLOC_MAX", "10G", 1);
}

static void assert_refused_by_cgroup(size_t size)
{
	assert_null(pin_alloc(size, NULL), ENOMEM, "cgroup");
	ck_assert_contains(pin_last_error(), "96 MiB");
}

START_TEST(default_budget_is_a_share_of_the_limit)
{
	confine(_i);
	ck_assert_double_eq_tol((double)current_stats().budget_bytes, 0.9 * (double)LIMIT, MIB);
	assert_null(pin_alloc(128 * MIB, NULL), ENOMEM, "cgroup");
	assert_locked(must_alloc(64 * MIB, NULL), 64 * MIB);
}
END_TEST

START_TEST(other_memory_of_the_process_counts)
{
	confine(_i);
	occupy(64 * MIB);
	assert_refused_by_cgroup(48 * MIB);
	assert_locked(must_alloc(16 * MIB, NULL), 16 * MIB);
}
END_TEST

/* Shared memory is listed with the file cache, but without swap it cannot be reclaimed. */
START_TEST(shared_memory_of_a_sibling_group_counts)
{
	confine(true);
	memset(map_shared(64 * MIB), 1, 64 * MIB);
	ck_assert_int_eq(chdir(groups.parent), 0);
	ck_assert_int_eq(mkdir("sibling", S_IRWXU), 0);
	write_file("sibling", "cgroup.procs", "0");
	assert_refused_by_cgroup(48 * MIB);
}
END_TEST

START_TEST(limit_that_is_set_later_counts)
{
	enter_new_group(&groups);
	must_alloc(MIB, NULL);
	limit_group(groups.own, "96M");
	assert_refused_by_cgroup(128 * MIB);
}
END_TEST

/* A container sees its own group at the root of the mount. */
START_TEST(limit_is_found_inside_a_container)
{
	confine(false);
	ck_assert_int_eq(unshare(_i ? CLONE_NEWNS | CLONE_NEWCGROUP : CLONE_NEWNS), 0);
	ck_assert_int_eq(mount(groups.own, root_group(), "none", MS_BIND, NULL), 0);
	lift_budget();
	assert_refused_by_cgroup(128 * MIB);
}
END_TEST

/* The mount is older than the namespace, so its root reads "/../..". */
START_TEST(limit_is_found_from_a_namespace_with_the_hosts_mount)
{
	confine(_i);
	ck_assert_int_eq(unshare(CLONE_NEWCGROUP), 0);
	lift_budget();
	assert_refused_by_cgroup(128 * MIB);
}
END_TEST

/* Only version 1 tells of it. */
START_TEST(limit_of_a_parent_out_of_sight_counts)
{
	confine(true);
	ck_assert_int_eq(unshare(CLONE_NEWNS | CLONE_NEWCGROUP), 0);
	ck_assert_int_eq(mount(groups.own, root_group(), "none", MS_BIND, NULL), 0);
	lift_budget();
	assert_refused_by_cgroup(128 * MIB);
}
END_TEST

START_TEST(file_cache_counts_as_free)
{
	static char buffer[MIB];

	confine(_i);
	int disk = open("/dev/nvme0n1", O_RDONLY);

	/* The second pass makes the pages active. */
	for (size_t at = 0; at < (size_t)(1 + _i) * 72 * MIB; at += MIB)
		ck_assert_int_eq(pread(disk, buffer, MIB, (off_t)(at % (72 * MIB))), MIB);
	ck_assert_uint_ge(read_counter(groups.own, "memory.stat", has_cgroup1() ? "cache" : "file"),
			  64 * MIB);
	assert_locked(must_alloc(64 * MIB, NULL), 64 * MIB);
	close(disk);
}
END_TEST

START_TEST(small_requests_stop_short_of_the_limit)
{
	static void *blocks[LIMIT / KIB];
	size_t size = _i ? 200 * KIB : KIB;

	confine(false);
	lift_budget();
	occupy(64 * MIB);
	int count = alloc_until_refused(blocks, COUNT_OF(blocks), size, NULL);

	ck_assert_contains(pin_last_error(), "cgroup");
	ck_assert_uint_ge((size_t)count * size, 16 * MIB);
}
END_TEST

START_TEST(idle_memory_is_released_to_make_room)
{
	confine(false);
	lift_budget();
	pin_free(must_alloc(56 * MIB, NEW_ALLOCATOR({ PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_OFF })));
	assert_locked(must_alloc(64 * MIB, NULL), 64 * MIB);
}
END_TEST

static pthread_barrier_t start_line;

static void *ask_for_more_than_half(void *arg)
{
	(void)arg;
	pthread_barrier_wait(&start_line);
	return pin_alloc(52 * MIB, NULL);
}

START_TEST(racing_requests_do_not_count_the_same_room_twice)
{
	pthread_t threads[4];
	int granted = 0;

	confine(false);
	lift_budget();
	pthread_barrier_init(&start_line, NULL, COUNT_OF(threads));
	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(ask_for_more_than_half, NULL);
	for (int i = 0; i < COUNT_OF(threads); i++)
		granted += join_thread(threads[i]) != NULL;
	ck_assert_int_eq(granted, 1);
}
END_TEST

START_TEST(registering_needs_room_only_for_untouched_pages)
{
	confine(false);
	char *touched = occupy(64 * MIB);

	assert_error(pin_register(map_pages(48 * MIB / page_size()), 48 * MIB), ENOMEM, "cgroup");
	assert_ok(pin_register(touched, 64 * MIB));
}
END_TEST

START_TEST(memory_of_the_machine_is_a_limit_too)
{
	size_t available = read_counter("/proc", "meminfo", "MemAvailable:") * KIB;

	lift_budget();
	occupy(128 * MIB);
	assert_null(pin_alloc(available - 32 * MIB, NULL), ENOMEM, "available");
}
END_TEST

void add_tests(Suite *suite)
{
	require_guest();
	TCase *tcase = add_case(suite, has_cgroup1() ? "cgroup1" : "cgroup2");

	tcase_add_loop_test(tcase, default_budget_is_a_share_of_the_limit, 0, 2);
	tcase_add_loop_test(tcase, other_memory_of_the_process_counts, 0, 2);
	tcase_add_test(tcase, shared_memory_of_a_sibling_group_counts);
	tcase_add_test(tcase, limit_that_is_set_later_counts);
	tcase_add_loop_test(tcase, limit_is_found_inside_a_container, 0, 2);
	tcase_add_loop_test(tcase, limit_is_found_from_a_namespace_with_the_hosts_mount, 0, 2);
	if (has_cgroup1())
		tcase_add_test(tcase, limit_of_a_parent_out_of_sight_counts);
	tcase_add_loop_test(tcase, file_cache_counts_as_free, 0, 2);
	tcase_add_loop_test(tcase, small_requests_stop_short_of_the_limit, 0, 2);
	tcase_add_test(tcase, idle_memory_is_released_to_make_room);
	tcase_add_test(tcase, racing_requests_do_not_count_the_same_room_twice);
	tcase_add_test(tcase, registering_needs_room_only_for_untouched_pages);
	tcase_add_test(tcase, memory_of_the_machine_is_a_limit_too);
}
