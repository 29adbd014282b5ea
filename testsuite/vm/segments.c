/* segments.c - segments and registered ranges in a cgroup, on hugetlb pages and on several nodes.
 */
#include "guest.h"
#include "support/toy-plugin.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define FOLDER "/mnt"
#define POOL FOLDER "/pool"
#define LARGE (160 * MIB)
#define FULL_GROUP "cgroup's memory limit is 256 MiB"

enum { RANKS = 16 };

static struct toy toy;

static void mount_as(const char *source, const char *type, const char *options)
{
	mkdir(FOLDER, S_IRWXU);
	ck_assert_int_eq(mount(source, FOLDER, type, 0, options), 0);
}

static void unmount(void)
{
	umount2(FOLDER, MNT_DETACH);
}

static void enter_job(void)
{
	struct groups groups;

	enter_new_group(&groups);
	limit_group(groups.parent, "256M");
}

static void attach_if(bool is_wanted)
{
	if (is_wanted)
		assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
}

static __attribute__((noreturn)) void be_rank(int number, size_t size, int gate, int answers)
{
	attach_if(number % 2);
	(void)!read(gate, &(char){ 0 }, 1);
	pin_segment_t *segment = NEW_SEGMENT(POOL, size, { PIN_ATK_UNIT, MIB },
					     { PIN_ATK_BACKGROUND, number % 4 / 2 });

	assert_ok(pin_segment_wait(segment, size));
	((char *)pin_segment_base(segment))[size - 1 - (size_t)number] = 1;
	(void)!write(answers, "y", 1);
	close(answers);
	for (;;)
		pause();
}

/* The first may go ahead, and be killed while it brings pages in.  Returns how many pinned it. */
static int run_ranks(size_t size, bool kills_one)
{
	struct stat status = { 0 };
	pid_t ranks[RANKS];
	int gate[2], answers[2];
	int count = 0;

	ck_assert(pipe(gate) == 0 && pipe(answers) == 0);
	for (int i = 0; i < RANKS; i++) {
		if ((ranks[i] = fork()) == 0) {
			close(gate[1]);
			be_rank(i, size, kills_one && i == 0 ? -1 : gate[0], answers[1]);
		}
	}
	close(answers[1]);
	while (kills_one && (size_t)status.st_blocks * 512 < 4 * MIB)
		stat(POOL, &status);
	if (kills_one)
		kill(ranks[0], SIGKILL);
	close(gate[1]);
	while (read(answers[0], &(char){ 0 }, 1) == 1)
		count++;
	for (int i = 0; i < RANKS; i++)
		ck_assert(kill(ranks[i], SIGKILL) == 0 && waitpid(ranks[i], NULL, 0) == ranks[i]);
	return count;
}

START_TEST(the_pages_of_16_ranks_count_once)
{
	mount_as("none", "tmpfs", "size=2g");
	enter_job();
	ck_assert_int_ge(run_ranks(LARGE, _i), RANKS - _i);
	const char *base = pin_segment_base(NEW_SEGMENT(POOL, 0, FOR_READING));
	int marks = 0;

	for (size_t i = 1; i <= RANKS; i++)
		marks += base[LARGE - i];
	ck_assert_int_ge(marks, RANKS - _i);
}
END_TEST

START_TEST(past_the_cgroups_limit_it_is_refused)
{
	mount_as("none", "tmpfs", "size=2g");
	enter_job();
	occupy(120 * MIB);
	assert_null(TRY_SEGMENT(_i ? POOL : NULL, LARGE, IN_BACKGROUND), ENOMEM, FULL_GROUP);
	ck_assert_int_ne(access(POOL, F_OK), 0);
}
END_TEST

START_TEST(room_that_goes_meanwhile_ends_the_pinning)
{
	setenv("PINALLOC_THREADS", "off", 1);
	enter_job();
	pin_segment_t *segment = NEW_SEGMENT(NULL, LARGE, IN_BACKGROUND);

	occupy(120 * MIB);
	assert_error(pin_segment_wait(segment, LARGE), ENOMEM, FULL_GROUP);
}
END_TEST

START_TEST(a_small_shm_gives_an_error_and_no_signal)
{
	setenv("PINALLOC_THREADS", "off", 1);
	mount_as("none", "tmpfs", "size=64m");
	assert_null(TRY_SEGMENT(POOL, 65 * MIB, IN_BACKGROUND), ENOSPC, POOL);
	ck_assert(last_error_mentions("only 64 MiB free") && last_error_mentions("--shm-size"));
	ck_assert_int_ne(access(POOL, F_OK), 0);
	pin_segment_t *first = NEW_SEGMENT(POOL, 40 * MIB, IN_BACKGROUND);

	assert_null(TRY_SEGMENT(FOLDER "/second", 40 * MIB, IN_BACKGROUND), ENOSPC,
		    "only 24 MiB free");
	memset(pin_segment_base(first), 1, 40 * MIB);
}
END_TEST

START_TEST(data_past_the_segment_is_no_space_for_it)
{
	mount_as("none", "tmpfs", "size=64m");
	int fd = open(POOL, O_CREAT | O_RDWR, S_IRWXU);

	ck_assert_int_eq(pwrite(fd, occupy(50 * MIB), 50 * MIB, 100 * MIB), 50 * MIB);
	assert_null(TRY_SEGMENT(POOL, 40 * MIB, IN_BACKGROUND), ENOSPC, "needs 40 MiB more");
}
END_TEST

static void reserve_hugetlb(const char *pages)
{
	write_file("/proc/sys/vm", "nr_hugepages", pages);
}

START_TEST(hugetlb_pages_need_no_room_and_no_lock)
{
	reserve_hugetlb("24");
	mount_as("none", "hugetlbfs", "");
	limit_memlock(0);
	pin_trait_t huge = { PIN_ATK_HUGE_PAGES, _i ? PIN_ATV_DEFAULT : PIN_ATV_HUGE_HUGETLB };

	assert_null(TRY_SEGMENT(_i ? POOL : NULL, 50 * MIB, huge), ENOMEM, "nr_hugepages");
	ck_assert_int_ne(access(POOL, F_OK), 0);
	pin_segment_t *segment = NEW_SEGMENT(_i ? POOL : NULL, 41 * MIB, huge);
	char *base = pin_segment_base(segment);

	ck_assert_int_eq(pin_state(base + 41 * MIB - 1), PIN_STATE_LOCKED);
	ck_assert_int_eq(strtol(mapping_field(base, "KernelPageSize"), NULL, 10), 2048);
	ck_assert_uint_eq(read_counter("/proc", "meminfo", "HugePages_Free:"), 3);
	pin_segment_close(segment);
	unlink(POOL);
	ck_assert_uint_eq(read_counter("/proc", "meminfo", "HugePages_Free:"), 24);
}
END_TEST

START_TEST(ranks_share_hugetlb_pages_of_which_there_is_one_set)
{
	reserve_hugetlb("24");
	mount_as("none", "hugetlbfs", "");
	ck_assert_int_eq(run_ranks(40 * MIB, false), RANKS);
}
END_TEST

START_TEST(pages_of_1_gib)
{
	pin_trait_t huge = { PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_HUGETLB_1G };

	mount_as("none", "hugetlbfs", "pagesize=1G");
	attach_if(true);
	assert_null(TRY_SEGMENT(_i ? POOL : NULL, GIB + 1, huge), ENOMEM, "");
	pin_segment_t *segment =
		NEW_SEGMENT(_i ? POOL : NULL, 600 * MIB, huge, { PIN_ATK_UNIT, MIB });
	char *base = pin_segment_base(segment);

	ck_assert_int_eq(strtol(mapping_field(base, "KernelPageSize"), NULL, 10), GIB / KIB);
	ck_assert(toy.bytes == 600 * MIB && toy.ranges == 3);
	pin_segment_close(segment);
	unlink(POOL);
}
END_TEST

START_TEST(pages_lie_where_the_traits_say)
{
	const char *path = _i ? POOL : NULL;

	setenv("PINALLOC_STRICT", "1", 1);
	mount_as("none", "tmpfs", "size=2g");
	pin_segment_t *segment = NEW_SEGMENT(path, 24 * MIB, { PIN_ATK_NUMA_NODE, CPULESS_NODE });

	ck_assert_int_eq(node_of((char *)pin_segment_base(segment) + 23 * MIB), CPULESS_NODE);
	unlink(POOL);
	char *base = pin_segment_base(
		NEW_SEGMENT(path, 24 * MIB, { PIN_ATK_PARTITION, PIN_ATV_BLOCKED }));

	ck_assert(node_of(base + 8 * MIB - 1) == 0 && node_of(base + 8 * MIB) == 2 &&
		  node_of(base + 16 * MIB) == 3);
	unlink(POOL);
	base = pin_segment_base(NEW_SEGMENT(path, 24 * MIB,
					    { PIN_ATK_PARTITION, PIN_ATV_INTERLEAVED },
					    { PIN_ATK_PART_SIZE, MIB }));
	ck_assert(node_of(base + 21 * MIB) == 0 && node_of(base + 22 * MIB) == 2 &&
		  node_of(base + 23 * MIB) == 3);
}
END_TEST

/* Its pages are in memory, and yet pinning copies each. */
START_TEST(a_private_mapping_of_a_file_counts_its_copies)
{
	mount_as("none", "tmpfs", "size=2g");
	enter_job();
	attach_if(_i);
	int fd = open(POOL, O_CREAT | O_RDWR, S_IRWXU);

	ck_assert_int_eq(ftruncate(fd, LARGE), 0);
	char *shared = memset(mmap(NULL, LARGE, PROT_WRITE, MAP_SHARED, fd, 0), 1, LARGE);
	char *copy = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);

	assert_error(pin_register(copy, LARGE), ENOMEM, FULL_GROUP);
	assert_ok(pin_register(shared, LARGE));
	assert_ok(pin_register(copy, 50 * MIB));
}
END_TEST

START_TEST(pages_that_were_only_read_count_and_written_ones_do_not)
{
	enter_job();
	attach_if(true);
	char *own = occupy(120 * MIB);
	char *zeroes = mmap(NULL, LARGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	ck_assert_int_eq(madvise(zeroes, LARGE, MADV_POPULATE_READ), 0);
	assert_error(pin_register(zeroes, LARGE), ENOMEM, FULL_GROUP);
	occupy(60 * MIB);
	assert_ok(pin_register(own, 120 * MIB));
}
END_TEST

START_TEST(an_untouched_hugetlb_mapping_has_its_pages_reserved)
{
	reserve_hugetlb("24");
	enter_job();
	attach_if(_i);
	occupy(220 * MIB);
	char *pages = mmap(NULL, 48 * MIB, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);

	assert_ok(pin_register(pages, 48 * MIB));
	ck_assert_uint_eq(read_counter("/proc", "meminfo", "HugePages_Free:"), 0);
}
END_TEST

void add_tests(Suite *suite)
{
	require_guest();
	TCase *tcase = add_case(suite, "segments");

	tcase_add_checked_fixture(tcase, unmount, unmount);
	if (strcmp(getenv("PIN_VM_STAGE") ?: "", "gigantic") == 0) {
		tcase_add_loop_test(tcase, pages_of_1_gib, 0, 2);
		return;
	}
	tcase_add_loop_test(tcase, the_pages_of_16_ranks_count_once, 0, 2);
	tcase_add_loop_test(tcase, past_the_cgroups_limit_it_is_refused, 0, 2);
	tcase_add_test(tcase, room_that_goes_meanwhile_ends_the_pinning);
	tcase_add_test(tcase, a_small_shm_gives_an_error_and_no_signal);
	tcase_add_test(tcase, data_past_the_segment_is_no_space_for_it);
	tcase_add_loop_test(tcase, pages_lie_where_the_traits_say, 0, 2);
	tcase_add_loop_test(tcase, a_private_mapping_of_a_file_counts_its_copies, 0, 2);
	tcase_add_test(tcase, pages_that_were_only_read_count_and_written_ones_do_not);
	tcase_add_loop_test(tcase, hugetlb_pages_need_no_room_and_no_lock, 0, 2);
	tcase_add_test(tcase, ranks_share_hugetlb_pages_of_which_there_is_one_set);
	tcase_add_loop_test(tcase, an_untouched_hugetlb_mapping_has_its_pages_reserved, 0, 2);
}
