/* joining.c - the replacement must join a driver that the program starts, and never start one.
 *
 * This is built once for each fake driver.  Either gets the heap only when the program asks. */
#include "fakes/fake.h"
#include "scenario.h"

#include <malloc.h>
#include <pinalloc-plugin.h>
#include <pty.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void *library;
static const struct fake_control *fake;

#define DRIVER(function) ((__typeof__(&(function)))must_find(library, #function))

#ifdef WITH_HSA
#include "fakes/hsa-control.h"

#define DRIVER_FILE TEST_BUILD_DIR FAKE_HSA_FILE
#define PLUGIN "hsa"
#define OPTION "FAKE_HSA_"
#define REGISTER "hsa_amd_memory_lock_to_pool"

static void start_driver(void)
{
	ck_require(DRIVER(hsa_init)() == HSA_STATUS_SUCCESS, "hsa_init failed");
}

static void call_driver(void)
{
	uint16_t major;

	DRIVER(hsa_system_get_info)(HSA_SYSTEM_INFO_VERSION_MAJOR, &major);
}
#else
#include "cuda-program.h"

#define DRIVER_FILE TEST_BUILD_DIR FAKE_CUDA_FILE
#define PLUGIN "cuda"
#define OPTION "FAKE_CUDA_"
#define REGISTER "cuMemHostRegister_v2"

static void start_driver(void)
{
	CUcontext context;

	assert_cuda(DRIVER(cuInit)(0));
	assert_cuda(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
}

static void call_driver(void)
{
	int count;

	DRIVER(cuDeviceGetCount)(&count);
}
#endif

static void load_driver(void)
{
	library = must_open(DRIVER_FILE, 0);
	fake = must_find(library, "fake_control");
}

/* With no call that could do the helper's work for it.  HSA locks a region that is older than its
 * library from the second byte. */
static void await_registered(const void *block, size_t size)
{
	await(fake->covers((const char *)block + 1, size - 1));
	await(pin_state(block) == PIN_STATE_DEVICE);
}

static void join_driver(void)
{
	load_driver();
	start_driver();
	assert_ok(pin_wait_registered());
	await_registered(must_malloc(LARGE), LARGE);
}

static void a_driver_on_the_path_is_not_loaded(void)
{
	exercise_heap();
	assert_ok(pin_wait_registered());
	ck_assert_ptr_null(dlopen(DRIVER_FILE, RTLD_NOW | RTLD_NOLOAD));
	ck_assert_int_eq(count_threads(), 1);
}

static void no_plugins_means_no_thread(void)
{
	load_driver();
	exercise_heap();
	ck_assert_int_eq(count_threads(), 1);
	start_driver();
	assert_ok(pin_wait_registered());
	ck_assert_uint_eq(fake->range_count(), 0);
}

static void allocating_everything_first(void)
{
	char *small = must_malloc(100);
	char *large = must_malloc(3 * MIB);

	fill_pattern(large, 3 * MIB, 1);
	load_driver();
	start_driver();
	assert_ok(pin_wait_registered());
	await_registered(small, 100);
	await_registered(large, 3 * MIB);
	ck_assert(has_pattern(large, 3 * MIB, 1));
	ck_assert_str_eq(query_block(large).plugins[0], PLUGIN);
}

static void later_regions_follow(void)
{
	uint64_t seed = 1;

	join_driver();
	uint64_t own_calls = fake->calls_by_this_thread();

	for (int round = 0; round < 100; round++) {
		size_t size = random_size(&seed, 4 * MIB);
		char *block = must_malloc(size);

		await_registered(block, size);
		if (round % 4)
			heap.free(block);
	}
	ck_assert_uint_eq(fake->calls_by_this_thread(), own_calls);
}

static void released_regions_are_unregistered(void)
{
	join_driver();
	char *block = must_malloc(4 * MIB);

	await_registered(block, 4 * MIB);
	heap.free(block);
	await(!fake->touches(block, 4 * MIB));
	await(!is_mapped(block));
}

static void memlock_does_not_cap_the_driver(void)
{
	limit_memlock(0);
	capture_warnings();
	char *before = must_malloc(2 * USERS_LIMIT);

	ck_assert_int_eq(pin_state(before), PIN_STATE_PAGEABLE);
	join_driver();
	await_registered(before, 2 * USERS_LIMIT);
	await_registered(must_malloc(2 * USERS_LIMIT), 2 * USERS_LIMIT);
	ck_assert_int_eq(captured_warning_count(), 1);
}

/* A region that awaits the helper still counts against the budget. */
static void replacing_buffers_stays_within_the_budget(void)
{
	/* gVisor can take longer over a release than malloc will wait. */
	if (!is_linux_itself(__func__))
		return;
	join_driver();
	capture_warnings();
	for (size_t size = 20 * MIB; size < 26 * MIB; size += MIB) {
		char *block = must_malloc(size);

		ck_assert_msg(is_ours(block), "%s", captured_warnings());
		await_registered(block, size);
		heap.free(block);
	}
}

static void a_refusal_leaves_the_program_running(void)
{
	join_driver();
	capture_warnings();
	fake->fail_from(REGISTER, 1, 0);
	char *block = must_malloc(4 * MIB);

	ck_assert_int_eq(pin_wait_registered(), EIO);
	ck_assert_int_eq(query_block(block).refused_count, 1);
	ck_assert_int_ne(pin_state(block), PIN_STATE_DEVICE);
	await(captured_warning_count() == 1);
}

/* Registering what it inherited would give every worker a copy of the parent's heap. */
static void work_with_own_driver(void *inherited)
{
	start_driver();
	assert_ok(pin_wait_registered());
	await_registered(must_malloc(LARGE), LARGE);
	await_registered(must_malloc(100), 100);
	ck_assert(has_pattern(inherited, LARGE, 1));
	ck_assert_int_eq(pin_state(inherited), PIN_STATE_PAGEABLE);
}

static char *new_inheritance(void)
{
	char *block = must_malloc(LARGE);

	fill_pattern(block, LARGE, 1);
	return block;
}

static void workers_forked_before_the_start(void)
{
	load_driver();
	char *block = new_inheritance();

	for (int worker = 0; worker < 20; worker++)
		in_child(work_with_own_driver, block);
	ck_assert(!fake->is_started());
	join_driver();
}

static void a_worker_forked_right_after_loading(void)
{
	char *block = new_inheritance();

	load_driver();
	in_child(work_with_own_driver, block);
}

static void load_and_work(void *inherited)
{
	load_driver();
	work_with_own_driver(inherited);
}

static void a_worker_that_loads_the_driver(void)
{
	in_child(load_and_work, new_inheritance());
}

/* The fake aborts if it is called here. */
static void work_without_driver(void *inherited)
{
	ck_assert(has_pattern(inherited, LARGE, 1));
	ck_assert_int_eq(pin_state(inherited), PIN_STATE_PAGEABLE);
	heap.free(inherited);
	exercise_heap();
	assert_ok(pin_wait_registered());
	pin_trim();
	assert_locked(must_malloc(LARGE), LARGE);
	ck_assert_int_eq(count_threads(), 1);
}

static void workers_forked_after_the_start(void)
{
	char *block = new_inheritance();

	load_driver();
	start_driver();
	in_child(work_without_driver, block);
	assert_ok(pin_wait_registered());
	await_registered(block, LARGE);
	in_child(work_without_driver, block);
	await_registered(must_malloc(3 * MIB), 3 * MIB);
}

/* glibc forks here without calling fork by its name, so nobody has asked the driver. */
static void a_child_of_forkpty_keeps_off_the_driver(void)
{
	char *block = new_inheritance();
	int terminal;

	if (!runs_if(access("/dev/ptmx", R_OK | W_OK) == 0, __func__, "pseudo-terminals"))
		return;
	load_driver();
	start_driver();
	pid_t child = forkpty(&terminal, NULL, NULL, NULL);

	if (child == 0) {
		work_without_driver(block);
		_exit(0);
	}
	assert_clean_exit(child);
}

static void *call_and_allocate(void *seed)
{
	for (int round = 0; round < 100; round++) {
		char *block = must_malloc(random_size(seed, 4 * MIB));

		call_driver();
		heap.free(block);
	}
	return NULL;
}

/* No idle region is kept, so that each of the driver's blocks needs a new one. */
static void the_driver_allocates_under_its_lock(void)
{
	uint64_t seeds[] = { 1, 2 };

	join_driver();
	pthread_t thread = start_thread(call_and_allocate, &seeds[0]);

	call_and_allocate(&seeds[1]);
	in_child(work_without_driver, new_inheritance());
	join_thread(thread);
	await(fake->background_allocations() > 0);
	char *block = must_malloc(3 * MIB);

	assert_ok(pin_wait_registered());
	ck_assert(fake->covers(block, 3 * MIB));
}

static void *wait_registered(void *has_returned)
{
	assert_ok(pin_wait_registered());
	*(atomic_bool *)has_returned = true;
	return NULL;
}

static int never_done(void *unused)
{
	return unused != NULL;
}

/* With a freed block held, each of these would ask the helper.  At a tenth of a second for each,
 * the test would run out of time. */
static void grow_many_times(void)
{
	for (int i = 0; i < 1500; i++) {
		heap.free(must_malloc(MIB));
		malloc_trim(0);
	}
}

static void hold_a_freed_block(void)
{
	char *block = must_malloc(KIB);

	join_driver();
	assert_ok(pin_hold(block, never_done, NULL));
	heap.free(block);
}

static void an_exit_handler_does_not_wait_for_the_stopped_helper(void)
{
	atexit(grow_many_times);
	hold_a_freed_block();
	exit(0);
}

static void malloc_waits_only_once_for_a_stuck_helper(void)
{
	hold_a_freed_block();
	fake->block(REGISTER);
	must_malloc(3 * MIB);
	fake->wait_until_blocked();
	grow_many_times();
	fake->unblock();
}

static void malloc_does_not_wait_for_a_stuck_driver(void)
{
	atomic_bool has_returned = false;

	join_driver();
	fake->block(REGISTER);
	char *stuck = must_malloc(3 * MIB);

	fake->wait_until_blocked();
	pthread_t waiter = start_thread(wait_registered, &has_returned);

	for (size_t size = MIB; size < 8 * MIB; size += MIB) {
		heap.free(must_malloc(size));
		exercise_heap();
		nap();
	}
	in_child(heap.free, stuck);
	ck_assert(!has_returned && pin_state(stuck) != PIN_STATE_DEVICE);
	fake->unblock();
	join_thread(waiter);
	ck_assert(fake->covers(stuck, 3 * MIB));
}

/* A request that meets a limit waits for freed regions to be unmapped.  This one cannot be until
 * the driver's call has returned, and the driver may itself be waiting for that request. */
static void malloc_does_not_wait_for_a_region_freed_while_registering(void)
{
	limit_memlock(USERS_LIMIT);
	join_driver();
	fake->block(REGISTER);
	char *stuck = must_malloc(3 * MIB);

	fake->wait_until_blocked();
	heap.free(stuck);
	char *block = must_malloc(2 * USERS_LIMIT);

	fake->unblock();
	await_registered(block, 2 * USERS_LIMIT);
}

static void exit_while_registering(void *unused)
{
	(void)unused;
	join_driver();
	for (int i = 0; i < 4; i++)
		must_malloc(MIB);
	exit(0);
}

static void the_program_may_exit_at_any_time(void)
{
	fflush(NULL);
	for (int round = 0; round < 10; round++)
		in_child(exit_while_registering, NULL);
}

static void put_fakes_on_the_path(void)
{
	char *path;

	if (asprintf(&path, "%s:%s", TEST_BUILD_DIR FAKE_DIR,
		     getenv("LD_LIBRARY_PATH") ?: TEST_BUILD_DIR "/.libs") < 0)
		abort();
	setenv("LD_LIBRARY_PATH", path, 1);
	free(path);
}

/* The helper asks about the holds, as malloc must not call out. */
static void a_held_block_comes_back(void)
{
	static atomic_bool has_ended;

	join_driver();
	char *block = must_malloc(LARGE);

	assert_ok(pin_hold(block, flag_is_set, &has_ended));
	heap.free(block);
	ck_assert_uint_gt(current_stats().held_bytes, 0);
	has_ended = true;
	must_malloc(3 * MIB);
	await(current_stats().held_bytes == 0);
}

#define BLANK_PLUGIN TEST_BUILD_DIR "/testsuite/support/.libs/blank-plugin.so"

static void a_plugin_that_cannot_join_is_left_alone(void)
{
	struct pin_plugin *plugin = must_find(must_open(BLANK_PLUGIN, 0), PIN_PLUGIN_SYMBOL);

	*plugin = (struct pin_plugin){ .abi = PIN_PLUGIN_ABI,
				       .size = sizeof(*plugin),
				       .name = "shy" };
	capture_warnings();
	assert_ok(pin_wait_registered());
	assert_locked(must_malloc(LARGE), LARGE);
	ck_assert_int_eq(pin_find_device("shy", 0), 0);
	ck_assert_str_eq(captured_warnings(), "");
}

static void a_loaded_driver_is_not_started(void)
{
	load_driver();
	char *block = must_malloc(LARGE);

	assert_ok(pin_wait_registered());
	pin_trim();
	ck_assert(!fake->is_started());
	assert_locked(block, LARGE);
}

static void a_running_driver_gets_nothing_unasked(void)
{
	char *older = must_malloc(3 * MIB);

	load_driver();
	start_driver();
	exercise_heap();
	char *newer = must_malloc(LARGE);

	ck_assert_int_eq(count_threads(), 1);
	ck_assert_uint_eq(fake->range_count(), 0);

	/* Nor when pin_alloc has made it the provider. */
	ck_assert_int_eq(pin_state(must_alloc(100, NULL)), PIN_STATE_DEVICE);
	pin_trim();
	ck_assert(!fake->touches(older, 3 * MIB) && !fake->touches(newer, LARGE));
	assert_locked(newer, LARGE);
}

static void a_driver_loaded_with_the_program(void)
{
	allocating_everything_first();
}

static void strict_lets_a_driver_with_the_heap_pass_memlock(void)
{
	limit_memlock(USERS_LIMIT);
	join_driver();
	await_registered(must_malloc(2 * USERS_LIMIT), 2 * USERS_LIMIT);
}

static void the_helper_takes_no_signals(void)
{
	sigset_t signals;
	int received;

	join_driver();
	ck_assert_int_eq(count_threads(), 2);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	ck_assert_int_eq(pthread_sigmask(SIG_BLOCK, &signals, NULL), 0);
	ck_assert_int_eq(kill(getpid(), SIGUSR1), 0);
	ck_assert_int_eq(sigwait(&signals, &received), 0);
}

static void the_helper_does_not_outlive_the_last_thread(void)
{
	fflush(NULL);
	pid_t child = fork();
	int status = -1;

	if (child == 0) {
		join_driver();
		pthread_exit(NULL);
	}
	for (int naps = 0; naps < 10000 && waitpid(child, &status, WNOHANG) == 0; naps++)
		nap();
	if (status == -1)
		kill(child, SIGKILL);
	ck_assert_int_eq(status, 0);
}

#define QUIET "PINALLOC_QUIET=1 "
#define NO_IDLE "PINALLOC_CACHE_MAX=0 "

void add_tests(Suite *suite)
{
	static const struct scenario scenarios[] = {
		SCENARIO(a_driver_on_the_path_is_not_loaded),
		SCENARIO(no_plugins_means_no_thread, .settings = "PINALLOC_PLUGINS=none"),
		SCENARIO(allocating_everything_first),
		SCENARIO(later_regions_follow),
		SCENARIO(released_regions_are_unregistered, .settings = NO_IDLE),
		SCENARIO(memlock_does_not_cap_the_driver),
		SCENARIO(replacing_buffers_stays_within_the_budget, .settings = "PINALLOC_MAX=36M"),
		SCENARIO(a_refusal_leaves_the_program_running),
		SCENARIO(workers_forked_before_the_start),
		SCENARIO(a_worker_forked_right_after_loading),
		SCENARIO(a_worker_that_loads_the_driver),
		SCENARIO(workers_forked_after_the_start),
		SCENARIO(a_child_of_forkpty_keeps_off_the_driver),
		SCENARIO(the_driver_allocates_under_its_lock,
			 .settings = QUIET NO_IDLE OPTION "MALLOC=1048576"),
		SCENARIO(malloc_does_not_wait_for_a_stuck_driver),
		SCENARIO(malloc_does_not_wait_for_a_region_freed_while_registering,
			 .settings = NO_IDLE),
		SCENARIO(malloc_waits_only_once_for_a_stuck_helper),
		SCENARIO(an_exit_handler_does_not_wait_for_the_stopped_helper),
		SCENARIO(the_program_may_exit_at_any_time, .settings = OPTION "SHUTDOWN_AT_EXIT=1"),
		SCENARIO(a_held_block_comes_back),
		SCENARIO(a_plugin_that_cannot_join_is_left_alone,
			 .settings = "PINALLOC_PLUGINS=" BLANK_PLUGIN),
		SCENARIO(a_loaded_driver_is_not_started),
		SCENARIO(a_running_driver_gets_nothing_unasked, .settings = QUIET),
		SCENARIO(a_driver_loaded_with_the_program, .also_preload = DRIVER_FILE),
		SCENARIO(strict_lets_a_driver_with_the_heap_pass_memlock,
			 .settings = "PINALLOC_STRICT=1"),
		SCENARIO(the_helper_takes_no_signals),
		SCENARIO(the_helper_does_not_outlive_the_last_thread),
	};

	put_fakes_on_the_path();
	add_scenarios(suite, scenarios, COUNT_OF(scenarios));
}
