/* fork.c - after a fork the device sees what the parent writes, and the child has its copy.
 *
 * The fakes keep their pages in pipes, which no kernel heeds at a fork.  So the kernel acts as an
 * old one does, and a personality makes it say so too. */
#include "fakes/fake.h"
#include "support/plugin-helpers.h"

#include <alloca.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (3 * MIB)

enum driver { CUDA, OLD_CUDA, HSA, DRIVERS };

static const struct fake_control *fake;
static struct toy toy;

static void seem_old(void)
{
	struct utsname system;

	personality(UNAME26);
	ck_assert(uname(&system) == 0 && system.release[0] < '5');
}

/* The plugin of a driver from before CUDA 12 asks for the guard on any kernel. */
static void use_driver(enum driver driver)
{
	static const char *const files[] = {
		TEST_BUILD_DIR FAKE_CUDA_FILE,
		TEST_BUILD_DIR "/testsuite/fakes/old/.libs/libcuda.so.1",
		TEST_BUILD_DIR FAKE_HSA_FILE,
	};

	if (driver != OLD_CUDA)
		seem_old();
	if (is_linux_itself("the device's view")) {
		setenv("FAKE_CUDA_FORK_MOVES", "1", 1);
		setenv("FAKE_HSA_FORK_MOVES", "1", 1);
	}
	setenv("PINALLOC_PLUGINS", driver == HSA ? "hsa" : "cuda", 1);
	fake = must_succeed((void *)fake_open(files[driver]));
	capture_warnings();
}

/* Each side writes while the other lives.  Twice, as the first fork must leave nothing amiss. */
static void fork_and_write(char *memory, size_t size)
{
	for (uint64_t tag = 1; tag <= 2; tag++) {
		int gate[2];
		char byte;

		fill_pattern(memory, size, tag);
		ck_assert_int_eq(pipe(gate), 0);
		pid_t child = fork();

		if (child == 0) {
			close(gate[1]);
			bool has_copy =
				read(gate[0], &byte, 1) == 0 && has_pattern(memory, size, tag);

			memset(memory, 0, size);
			_exit(!has_copy);
		}
		fill_pattern(memory, size, 7);
		ck_assert(fake->covers(memory, size) && fake->sees(memory, size));
		close(gate[1]);
		close(gate[0]);
		assert_clean_exit(child);
		ck_assert(has_pattern(memory, size, 7));
	}
	ck_assert_str_eq(captured_warnings(), "");
}

START_TEST(allocated_blocks)
{
	use_driver(_i);
	fork_and_write(must_alloc(SIZE, NULL), SIZE);
	fork_and_write(must_alloc(5000, NULL), 5000);
}
END_TEST

static void expect_neighbours(void *pages)
{
	ck_assert(((char *)pages)[0] == 5 && ((char *)pages)[page_size() + SIZE - 1] == 5);
}

START_TEST(a_registered_range_and_its_neighbours)
{
	char *pages = memset(map_pages(SIZE / page_size() + 1), 5, SIZE + page_size());

	use_driver(_i);
	assert_ok(pin_register(pages + 100, SIZE));
	fork_and_write(pages + 100, SIZE);
	in_child(expect_neighbours, pages);
	ck_assert_ptr_null(strstr(mapping_field(pages, "VmFlags"), "dc"));
}
END_TEST

/* The range shares its first page with the frames of fork, wherever in the page it begins. */
START_TEST(a_range_on_the_forking_threads_stack)
{
	use_driver(CUDA);
	for (size_t size = 64; size < 3 * page_size(); size += page_size() / 3) {
		char *range = alloca(size);

		assert_ok(pin_register(range, size));
		fork_and_write(range, size);
		assert_ok(pin_unregister(range, size));
	}
}
END_TEST

static char beside_our_own_data[100];

START_TEST(a_range_of_static_data)
{
	use_driver(CUDA);
	assert_ok(pin_register(beside_our_own_data, sizeof(beside_our_own_data)));
	fork_and_write(beside_our_own_data, sizeof(beside_our_own_data));
}
END_TEST

/* In a process with threads, glibc resets each FILE in the child before any handler runs. */
START_TEST(a_range_in_glibcs_heap)
{
	use_driver(CUDA);
	FILE *file = must_succeed(fopen("/dev/null", "we"));
	char *after = malloc(20000);
	struct idle_thread thread;

	start_idle_thread(&thread, use_small_blocks);
	assert_ok(pin_register(file, sizeof(*file)));
	assert_ok(pin_register(after + 8000, 12000));
	fork_and_write(after + 8000, 12000);
	end_idle_thread(&thread);
	assert_ok(pin_unregister(after + 8000, 12000));
	assert_ok(pin_unregister(file, sizeof(*file)));
	fclose(file);
	free(after);
}
END_TEST

static void expect_absent(void *address)
{
	ck_assert(!is_mapped(address));
}

START_TEST(the_programs_own_advice_stands)
{
	char *pages = map_pages(4);

	use_driver(CUDA);
	ck_assert_int_eq(madvise(pages, 2 * page_size(), MADV_DONTFORK), 0);
	assert_ok(pin_register(pages, 4 * page_size()));
	fork_and_write(pages + 2 * page_size(), 2 * page_size());
	in_child(expect_absent, pages);
}
END_TEST

static void expect_guard(void *page)
{
	ck_assert_ptr_null(strstr(mapping_field(page, "VmFlags"), "rd"));
	ck_assert_int_eq(mprotect(page, page_size(), PROT_READ), 0);
	ck_assert_int_eq(*(char *)page, 9);
}

START_TEST(a_protected_page_is_copied_as_it_is)
{
	use_driver(CUDA);
	char *block = memset(must_alloc(SIZE, NULL), 9, SIZE);

	ck_assert_int_eq(mprotect(block, page_size(), PROT_NONE), 0);
	in_child(expect_guard, block);
	expect_guard(block);
}
END_TEST

static void free_and_allocate(void *block)
{
	pin_free(block);
	pin_trim();
	memset(must_alloc(1000, NULL), 0, 1000);
}

START_TEST(a_fork_without_handlers_leaves_the_parent_its_pages)
{
	use_driver(CUDA);
	char *block = must_alloc(SIZE, NULL);
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	if (child == 0)
		_exit(is_mapped(block));
	fill_pattern(block, SIZE, 1);
	ck_assert(fake->sees(block, SIZE));
	assert_clean_exit(child);
}
END_TEST

START_TEST(without_memory_for_a_copy_the_child_goes_without)
{
	struct rlimit limit;

	use_driver(CUDA);
	char *block = must_alloc(32 * MIB, NULL);

	ck_assert_int_eq(getrlimit(RLIMIT_AS, &limit), 0);
	limit.rlim_cur = status_bytes("VmSize") + 16 * MIB;
	ck_assert_int_eq(setrlimit(RLIMIT_AS, &limit), 0);
	in_child(free_and_allocate, block);
	fill_pattern(block, 32 * MIB, 1);
	ck_assert(fake->sees(block, 32 * MIB));
	ck_assert_contains(captured_warnings(), "the child may be without them");
}
END_TEST

static char *guard_page;
static atomic_int faults;
static atomic_bool is_over;

static void lift_guard(int number)
{
	(void)number;
	faults++;
	mprotect(guard_page, page_size(), PROT_READ);
}

static void *keep_faulting(void *unused)
{
	for (int expected = 1; !is_over; expected++) {
		mprotect(guard_page, page_size(), PROT_NONE);
		ck_require(*(volatile char *)guard_page == 0 && faults == expected,
			   "a fault was lost");
	}
	return unused;
}

static void *keep_protecting(void *block)
{
	while (!is_over) {
		ck_require(mprotect(block, page_size(), PROT_NONE) == 0, "mprotect failed");
		ck_require(mprotect(block, page_size(), PROT_READ | PROT_WRITE) == 0, "it failed");
		++*(volatile char *)block;
	}
	return NULL;
}

static void do_nothing(void *unused)
{
	(void)unused;
}

START_TEST(another_thread_may_protect_its_block_meanwhile)
{
	use_driver(CUDA);
	pthread_t thread = start_thread(keep_protecting, must_alloc(SIZE, NULL));

	for (int round = 0; round < 30; round++)
		in_child(do_nothing, NULL);
	is_over = true;
	join_thread(thread);
}
END_TEST

static void expect_signals_as_they_were(void *unused)
{
	struct sigaction action;
	sigset_t blocked;
	stack_t stack;

	(void)unused;
	ck_assert(sigaction(SIGSEGV, NULL, &action) == 0 && action.sa_handler == lift_guard);
	ck_assert(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
	ck_assert(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 &&
		  !sigismember(&blocked, SIGINT));
}

START_TEST(the_programs_faults_reach_its_handler)
{
	use_driver(CUDA);
	must_alloc(SIZE, NULL);
	guard_page = map_pages(1);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = lift_guard }, NULL);
	pthread_t thread = start_thread(keep_faulting, NULL);

	for (int round = 0; round < 30; round++)
		in_child(expect_signals_as_they_were, NULL);
	is_over = true;
	join_thread(thread);
	expect_signals_as_they_were(NULL);
}
END_TEST

static int allocate_privately(struct pin_range *range)
{
	range->base = map_pages(range->length / page_size() + 1);
	return 0;
}

/* A user's plugin that asks for the guard, or does not know that it should. */
START_TEST(a_plugin_with_a_pipe)
{
	int pipes[2];
	char seen;

	if (_i & 1)
		seem_old();
	else
		toy.extra_offer = PIN_OFFER_NEEDS_FORK_GUARD;
	toy.allocate.decide = allocate_privately;
	assert_ok(toy_attach(&toy, "toy", _i & 2 ? TOY_ALLOCATES : TOY_REGISTERS));
	char *block = memset(must_alloc(MIB, NULL), 1, MIB);

	ck_assert(pipe(pipes) == 0 && vmsplice(pipes[1], &(struct iovec){ block, 1 }, 1, 0) == 1);
	pid_t child = fork();

	if (child == 0)
		_exit(0);
	*block = 7;
	ck_assert(read(pipes[0], &seen, 1) == 1 && seen == 7);
	assert_clean_exit(child);
}
END_TEST

/* It also shows that the fake can go stale. */
START_TEST(a_new_kernel_is_trusted)
{
	use_driver(CUDA);
	personality(PER_LINUX);
	char *block = must_alloc(SIZE, NULL);

	if (!runs_if(!strstr(mapping_field(block, "VmFlags"), "dc"), "this", "a newer kernel"))
		return;
	in_child(free_and_allocate, block);
	fill_pattern(block, SIZE, 1);
	ck_assert(!fake->sees(block, SIZE));
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(4 * MIB, "every test") || !advice_is_heeded("every test"))
		return;
	TCase *tests = add_case(suite, "fork");
	int drivers = access(TEST_BUILD_DIR FAKE_HSA_FILE, F_OK) == 0 ? DRIVERS : HSA;

	tcase_add_loop_test(tests, allocated_blocks, 0, drivers);
	tcase_add_loop_test(tests, a_registered_range_and_its_neighbours, 0, drivers);
	tcase_add_test(tests, a_range_on_the_forking_threads_stack);
	tcase_add_test(tests, a_range_of_static_data);
	tcase_add_test(tests, a_protected_page_is_copied_as_it_is);
	tcase_add_test(tests, a_fork_without_handlers_leaves_the_parent_its_pages);
	if (runs_if(!has_sanitizer(), "the tests of glibc's heap, limits and signals",
		    "no sanitizer")) {
		tcase_add_test(tests, a_range_in_glibcs_heap);
		tcase_add_test(tests, without_memory_for_a_copy_the_child_goes_without);
		tcase_add_test(tests, another_thread_may_protect_its_block_meanwhile);
		tcase_add_test(tests, the_programs_faults_reach_its_handler);
	}
	if (!is_linux_itself("the tests of advice and of pipes"))
		return;
	tcase_add_test(tests, the_programs_own_advice_stands);
	tcase_add_loop_test(tests, a_plugin_with_a_pipe, 0, 4);
	tcase_add_test(tests, a_new_kernel_is_trusted);
}
