/* files.c - segments of a file, in memory and on a disk. */
#include "support/plugin-helpers.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIZE (4 * MIB + 5)

static const char *const homes[] = { TEST_BUILD_DIR, "/dev/shm" };
static char folder[4000];
static char path[4096];
static struct toy toy;

/* Check gives a fixture no index. */
static void begin_in(int home)
{
	snprintf(folder, sizeof(folder), "%s/segment-XXXXXX", homes[home]);
	ck_assert_ptr_nonnull(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/pool", folder);
}

static void attach(void)
{
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
}

static void remove_folder(void)
{
	unlink(path);
	ck_assert_int_eq(rmdir(folder), 0);
	ck_assert_int_eq(toy.ranges, 0);
}

static struct stat status_of_file(void)
{
	struct stat status;

	ck_assert_int_eq(stat(path, &status), 0);
	return status;
}

static void write_pattern(size_t size)
{
	char *data = malloc(size);
	int fd = creat(path, S_IRUSR | S_IWUSR);

	fill_pattern(data, size, 1);
	ck_assert_int_eq(write(fd, data, size), (ssize_t)size);
	close(fd);
	free(data);
}

START_TEST(a_new_file_is_private_and_outlives_the_segment)
{
	begin_in(_i);
	attach();
	umask(0);
	pin_segment_t *first = NEW_SEGMENT(path, SIZE, IN_ONE_PIECE);
	pin_segment_t *second = NEW_SEGMENT(path, 0, IN_BACKGROUND);

	fill_pattern(pin_segment_base(first), SIZE, 1);
	ck_assert(toy_covers(&toy, pin_segment_base(first), SIZE));
	pin_segment_close(first);
	assert_ok(pin_segment_wait(second, SIZE));
	ck_assert(pin_segment_size(second) == SIZE &&
		  has_pattern(pin_segment_base(second), SIZE, 1));
	pin_segment_close(second);
	ck_assert_int_eq(status_of_file().st_mode & ACCESSPERMS, S_IRUSR | S_IWUSR);
	ck_assert_int_eq(status_of_file().st_size, SIZE);
}
END_TEST

START_TEST(a_file_is_lengthened_but_never_cut_or_cleared)
{
	begin_in(_i);
	attach();
	write_pattern(MIB + 8);
	pin_segment_close(NEW_SEGMENT(path, 10, IN_ONE_PIECE));
	ck_assert_int_eq(status_of_file().st_size, MIB + 8);
	pin_segment_t *segment = NEW_SEGMENT(path, SIZE, IN_ONE_PIECE);
	char *base = pin_segment_base(segment);

	ck_assert(has_pattern(base, MIB + 8, 1) && is_zeroed(base + MIB + 8, SIZE - MIB - 8));
	pin_segment_close(segment);
}
END_TEST

static int expect_read_only(struct pin_range *range)
{
	return range->flags & PIN_RANGE_READ_ONLY ? 0 : EIO;
}

START_TEST(a_read_only_one_is_the_files_own_pages)
{
	const struct timespec long_ago[2] = { { .tv_sec = 5 }, { .tv_sec = 5 } };

	begin_in(_i % 2);
	if (advice_is_heeded("the flag for read-only pages"))
		toy.register_range.decide = expect_read_only;
	if (_i >= 2)
		attach();
	write_pattern(SIZE);
	ck_assert(utimensat(AT_FDCWD, path, long_ago, 0) == 0 && chmod(path, S_IRUSR) == 0);
	pin_segment_t *segment = NEW_SEGMENT(path, 0, FOR_READING);
	char *base = pin_segment_base(segment);

	ck_assert(has_pattern(base, SIZE, 1));
	ck_assert(_i >= 2 ? toy_covers(&toy, base, SIZE) : kernel_has_locked(base, SIZE));
	if (is_linux_itself("the count of anonymous pages"))
		ck_assert_int_eq(strtol(mapping_field(base, "Anonymous"), NULL, 10), 0);
	pin_segment_close(segment);
	ck_assert(status_of_file().st_mtim.tv_sec == 5 && status_of_file().st_size == SIZE);
}
END_TEST

/* Each asks for another size, and marks its own last byte. */
START_TEST(processes_that_open_one_path_at_once_share_it)
{
	pid_t ranks[8];
	int gate[2];

	begin_in(_i % 2);
	ck_assert_int_eq(pipe(gate), 0);
	for (int i = 0; i < COUNT_OF(ranks); i++) {
		if ((ranks[i] = fork()) != 0)
			continue;
		size_t size = (size_t)(i + 1) * 100 * KIB;

		attach();
		close(gate[1]);
		(void)!read(gate[0], &(char){ 0 }, 1);
		((char *)pin_segment_base(NEW_SEGMENT(path, size, IN_ONE_PIECE)))[size - 1] =
			(char)(i + 1);
		_exit(0);
	}
	close(gate[1]);
	for (int i = 0; i < COUNT_OF(ranks); i++)
		assert_clean_exit(ranks[i]);
	pin_segment_t *whole = NEW_SEGMENT(path, 0, { PIN_ATK_PINNED, PIN_ATV_FALSE });
	const char *base = pin_segment_base(whole);

	ck_assert(pin_segment_size(whole) == 800 * KIB && pin_state(base) == PIN_STATE_PAGEABLE);
	assert_error(pin_segment_wait(whole, 1), ENOTSUP, "pinned false");
	for (int i = 0; i < COUNT_OF(ranks); i++)
		ck_assert_int_eq(base[(size_t)(i + 1) * 100 * KIB - 1], i + 1);
	pin_segment_close(whole);
}
END_TEST

static void write_to_inherited(void *segment)
{
	fill_pattern(pin_segment_base(segment), SIZE, 2);
	pin_segment_close(segment);
}

START_TEST(a_forked_child_shares_it)
{
	begin_in(1);
	toy.extra_offer = _i ? PIN_OFFER_NEEDS_FORK_GUARD : 0;
	attach();
	pin_segment_t *segment = NEW_SEGMENT(path, SIZE, IN_ONE_PIECE);

	in_child(write_to_inherited, segment);
	ck_assert(has_pattern(pin_segment_base(segment), SIZE, 2));
	pin_segment_close(segment);
}
END_TEST

START_TEST(a_file_that_is_cut_meanwhile_gives_an_error)
{
	setenv("PINALLOC_THREADS", "off", 1);
	begin_in(_i);
	attach();
	write_pattern(SIZE);
	pin_segment_t *segment = NEW_SEGMENT(path, 0, IN_BACKGROUND, FOR_READING);

	ck_assert_int_eq(truncate(path, 10), 0);
	ck_assert_int_ne(pin_segment_wait(segment, SIZE), 0);
	ck_assert_contains(pin_last_error(), "cut short");
	pin_segment_close(segment);
}
END_TEST

START_TEST(bad_input_names_its_cause_and_leaves_nothing)
{
	struct rlimit limit;

	setenv("PINALLOC_MAX", "2M", 1);
	begin_in(_i);
	attach();
	assert_null(TRY_SEGMENT(folder, 1, IN_ONE_PIECE), EISDIR, folder);
	assert_null(TRY_SEGMENT(folder, 0, FOR_READING), EISDIR, "Is a directory");
	assert_null(TRY_SEGMENT("", 1, IN_ONE_PIECE), ENOENT, "path is empty");
	assert_null(TRY_SEGMENT("/dev/zero", 1, IN_ONE_PIECE), EINVAL, "not a regular file");
	assert_null(TRY_SEGMENT("/absent/pool", 1, IN_ONE_PIECE), ENOENT, "its folder");
	assert_null(TRY_SEGMENT(path, 1, FOR_READING), ENOENT, path);
	assert_null(TRY_SEGMENT(path, 0, IN_ONE_PIECE), ENOENT, "No such file");
	assert_null(TRY_SEGMENT(path, SIZE_MAX - 1, IN_ONE_PIECE), ENOMEM, "overflows");
	assert_null(TRY_SEGMENT(path, SIZE, IN_BACKGROUND), ENOMEM, "budget is 2 MiB");
	void *block = must_alloc(MIB, NULL);

	assert_null(TRY_SEGMENT(path, MIB + 1, IN_BACKGROUND), ENOMEM, "is in use");
	pin_free(block);
	if (is_linux_itself("hugetlb pages"))
		ck_assert(!TRY_SEGMENT(path, 1, { PIN_ATK_HUGE_PAGES, PIN_ATV_HUGE_HUGETLB }) &&
			  last_error_mentions("hugetlb"));
	getrlimit(RLIMIT_FSIZE, &limit);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MIB, limit.rlim_max });
	assert_null(TRY_SEGMENT(path, MIB + 1, IN_ONE_PIECE), EFBIG, "ulimit -f");
	ck_assert_int_ne(access(path, F_OK), 0);
	write_pattern(104);
	assert_null(TRY_SEGMENT(path, 105, FOR_READING), EINVAL, "104 bytes of the 105");
	assert_null(TRY_SEGMENT(path, SIZE, IN_ONE_PIECE), EFBIG, "ulimit -f");
	ck_assert(status_of_file().st_size == 104 && truncate(path, 0) == 0);
	assert_null(TRY_SEGMENT(path, 0, IN_ONE_PIECE), EINVAL, "file is empty");
	if (unlink(path) == 0 && mkfifo(path, S_IRWXU) == 0)
		assert_null(TRY_SEGMENT(path, 1, FOR_READING), EINVAL, "not a regular file");
	assert_nothing_left();
}
END_TEST

void add_tests(Suite *suite)
{
	if (access("/dev/shm", W_OK) != 0)
		skip_program("/dev/shm cannot be written");
	TCase *tcase = add_case(suite, "files");

	tcase_add_checked_fixture(tcase, NULL, remove_folder);
	tcase_add_loop_test(tcase, a_new_file_is_private_and_outlives_the_segment, 0, 2);
	tcase_add_loop_test(tcase, a_file_is_lengthened_but_never_cut_or_cleared, 0, 2);
	tcase_add_loop_test(tcase, a_read_only_one_is_the_files_own_pages,
			    can_lock(2 * SIZE - MIB, "a locked file") ? 0 : 2, 4);
	tcase_add_loop_test(tcase, processes_that_open_one_path_at_once_share_it, 0, 10);
	tcase_add_loop_test(tcase, a_forked_child_shares_it, 0, 2);
	if (advice_is_heeded("a file that is cut short"))
		tcase_add_loop_test(tcase, a_file_that_is_cut_meanwhile_gives_an_error, 0, 2);
	tcase_add_loop_test(tcase, bad_input_names_its_cause_and_leaves_nothing, 0, 2);
}
