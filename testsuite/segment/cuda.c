/* cuda.c - segments on the fake CUDA driver: contexts, streams, graphs, resets, fork and exit. */
#include "cuda/program.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define SIZE (3 * MIB)

/* The other context is the one that the plugin has met last. */
START_TEST(it_is_pinned_in_the_openers_context)
{
	setenv("PINALLOC_THREADS", _i ? "on" : "off", 1);
	set_fake_option("DEVICES", "3");
	load_fake_cuda(BY_REGISTER);
	CUcontext mine = use_primary(1);

	alloc_pinned(1);
	CUcontext other = use_own_context(2);

	alloc_pinned(LARGE);
	CU(cuCtxSetCurrent(mine));
	pin_segment_t *segment = NEW_SEGMENT(NULL, SIZE, IN_BACKGROUND);

	CU(cuCtxSetCurrent(other));
	assert_ok(pin_segment_wait(segment, SIZE));
	ck_assert_ptr_eq(context_that_pinned(pin_segment_base(segment)), mine);
	ck_assert(current_context() == other && fake_cuda->contexts_started() == 2);
	pin_segment_close(segment);
}
END_TEST

START_TEST(it_outlives_its_context)
{
	setenv("PINALLOC_THREADS", "off", 1);
	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	pin_segment_t *early = NEW_SEGMENT(NULL, SIZE, IN_ONE_PIECE);
	pin_segment_t *late = NEW_SEGMENT(NULL, SIZE, IN_BACKGROUND);

	fill_pattern(pin_segment_base(early), SIZE, 1);
	end_current_context();
	use_primary(0);
	pin_trim();
	assert_ok(pin_segment_wait(late, SIZE));
	assert_pinned(pin_segment_base(early), SIZE);
	assert_pinned(pin_segment_base(late), SIZE);
	ck_assert(has_pattern(pin_segment_base(early), SIZE, 1));
	pin_segment_close(early);
	pin_segment_close(late);
	assert_all_given_back();
}
END_TEST

static void *resume_later(void *stream)
{
	usleep(200000);
	fake_cuda->pause_stream(stream, false);
	return NULL;
}

/* The fake aborts if the memory goes while its copy is pending. */
START_TEST(the_end_of_a_segment_or_range_waits_for_its_copy)
{
	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	pin_segment_t *segment = _i ? NEW_SEGMENT(NULL, SIZE, IN_ONE_PIECE) : NULL;
	char *base = _i ? pin_segment_base(segment) : map_pages(SIZE / page_size());
	CUstream stream = new_paused_stream();

	assert_ok(_i ? 0 : pin_register(base, SIZE));
	CU(cuMemcpyHtoDAsync_v2(new_device_buffer(MIB), base + MIB, MIB, stream));
	assert_ok(pin_hold_device(base + MIB, "cuda", (uintptr_t)stream));
	pthread_t thread = start_thread(resume_later, stream);

	pin_segment_close(segment);
	assert_ok(_i ? 0 : pin_unregister(base, 0));
	CU(cuStreamQuery(stream));
	join_thread(thread);
	assert_all_given_back();
}
END_TEST

START_TEST(a_file_on_a_disk_can_only_be_read)
{
	char path[] = TEST_BUILD_DIR "/segment-XXXXXX";

	load_fake_cuda(BY_REGISTER);
	close(mkstemp(path));
	assert_null(TRY_SEGMENT(path, SIZE, IN_ONE_PIECE), ENOTSUP, "on a disk must be read_only");
	pin_segment_t *segment = NEW_SEGMENT(path, SIZE, FOR_READING);

	unlink(path);
	assert_pinned(pin_segment_base(segment), SIZE);
	pin_segment_close(segment);
}
END_TEST

static void read_copy(void *base)
{
	ck_assert(has_pattern(base, SIZE, 1));
}

START_TEST(after_a_fork_the_device_sees_what_the_parent_writes)
{
	set_fake_option("FORK_MOVES", "1");
	load_cuda(TEST_BUILD_DIR FAKE_OLD_CUDA_FILE, BY_REGISTER);
	use_primary(0);
	pin_segment_t *segment = NEW_SEGMENT(NULL, SIZE, IN_ONE_PIECE);
	char *base = pin_segment_base(segment);
	char *back = map_pages(SIZE / page_size());
	CUdeviceptr buffer = new_device_buffer(SIZE);

	fill_pattern(base, SIZE, 1);
	in_child(read_copy, base);
	fill_pattern(base, SIZE, 2);
	CU(cuMemcpyHtoD_v2(buffer, base, SIZE));
	CU(cuMemcpyDtoH_v2(back, buffer, SIZE));
	ck_assert(has_pattern(back, SIZE, 2));
	pin_segment_close(segment);
}
END_TEST

/* The driver's own exit handler shuts it down, and a call after that would fail and warn. */
static void exit_during_the_work(void)
{
	pid_t child = fork();

	if (child != 0) {
		assert_clean_exit(child);
		return;
	}
	set_fake_option("SHUTDOWN_AT_EXIT", "1");
	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	static pin_segment_t *volatile segment;

	segment = NEW_SEGMENT(NULL, 40 * MIB, IN_BACKGROUND);
	exit(!segment);
}

START_TEST(a_program_may_exit_while_it_is_being_pinned)
{
	ck_assert_str_eq(stderr_of(exit_during_the_work), "");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "segments on CUDA");
	struct stat folder;

	if (advice_is_heeded("telling a read-only mapping") &&
	    runs_if(stat(TEST_BUILD_DIR, &folder) == 0 && major(folder.st_dev) != 0,
		    "a file on a disk", "a build folder on one"))
		tcase_add_test(tcase, a_file_on_a_disk_can_only_be_read);
	tcase_add_loop_test(tcase, it_is_pinned_in_the_openers_context, 0, 2);
	tcase_add_test(tcase, it_outlives_its_context);
	tcase_add_loop_test(tcase, the_end_of_a_segment_or_range_waits_for_its_copy, 0, 2);
	if (advice_is_heeded("the fork guard"))
		tcase_add_test(tcase, after_a_fork_the_device_sees_what_the_parent_writes);
	if (runs_if(!has_sanitizer(), "exit with a thread at work", "a build with no sanitizer"))
		tcase_add_test(tcase, a_program_may_exit_while_it_is_being_pinned);
}
