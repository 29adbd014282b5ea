/* process.c - fork, exit, callbacks and stuck calls, with CUDA as the provider.
 *
 * The fake aborts on any call from a forked child or from a stream callback. */
#include "program.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static enum method method;
static bool child_can_lock;

static const char *pinning_call(void)
{
	return method == BY_DRIVER ? "cuMemHostAlloc" : "cuMemHostRegister_v2";
}

static void use_the_heap_in_child(void *inherited)
{
	ck_assert_int_lt(pin_state(inherited), PIN_STATE_LOCKED);
	if (method == BY_REGISTER) {
		ck_assert(has_pattern(inherited, 1000, 1));
		fill_pattern(inherited, 1000, 2);
	}
	pin_free(inherited);
	if (child_can_lock) {
		char *fresh = memset(must_alloc(1000, NULL), 3, 1000);

		assert_locked(fresh, 1000);
		ck_assert_int_eq(pin_state(fresh), PIN_STATE_LOCKED);
		assert_error(pin_hold_device(fresh, "cuda", 0), ENODEV, "cuda");
		pin_free(fresh);
	}
	pin_wait_holds();
	pin_trim();
}

static char *prepare_fork(int index)
{
	method = index % METHODS;
	child_can_lock = can_lock(256 * KIB, "allocating in the child");
	set_fake_option("DONTFORK", index < METHODS ? "0" : "1");
	load_fake_cuda(method);
	use_primary(0);
	char *block = alloc_pinned(1000);

	fill_pattern(block, 1000, 1);
	return block;
}

START_TEST(a_child_calls_no_driver_and_leaves_the_parent_alone)
{
	char *block = prepare_fork(_i);
	char *held = alloc_pinned(1000);

	assert_ok(pin_hold_device(held, "cuda", (uintptr_t)new_paused_stream()));
	pin_free(held);
	pin_free(alloc_pinned(LARGE));
	in_child(use_the_heap_in_child, block);
	ck_assert(has_pattern(block, 1000, 1));
	assert_pinned(block, 1000);
}
END_TEST

START_TEST(a_thread_inside_the_driver_does_not_hang_the_child)
{
	char *block = prepare_fork(_i);

	fake->block(pinning_call());
	pthread_t thread = start_thread(alloc_large, NULL);

	fake->wait_until_blocked();
	in_child(use_the_heap_in_child, block);
	fake->unblock();
	join_thread(thread);
}
END_TEST

static void fall_back_to_mlock(void *unused)
{
	(void)unused;
	assert_ok(pin_init());
	ck_assert_int_eq(pin_device_count(), 0);
	ck_assert_uint_eq(fake->calls("cuInit"), 0);
	if (child_can_lock)
		pin_free_after(must_alloc(100, NULL), "cuda", 0);
	ck_assert_uint_eq(current_stats().held_bytes, 0);
}

START_TEST(a_child_of_a_cuda_program_finds_no_device)
{
	child_can_lock = can_lock(256 * KIB, "allocating in the child");
	set_fake_option("CHILD_ERROR", "3");
	load_fake_cuda(BY_REGISTER);
	use_primary(0);
	in_child(fall_back_to_mlock, NULL);
}
END_TEST

START_TEST(a_stuck_call_does_not_block_those_the_pool_can_serve)
{
	bool is_releasing = _i >= METHODS;

	method = _i % METHODS;
	load_fake_cuda(method);
	char *spare = must_alloc(2 * LARGE, NULL);

	ck_assert_ptr_eq(pin_realloc(spare, 16 * MIB, NULL), spare);
	if (is_releasing)
		pin_free(alloc_pinned(LARGE));
	fake->block(!is_releasing         ? pinning_call()
		    : method == BY_DRIVER ? "cuMemFreeHost"
					  : "cuMemHostUnregister");
	pthread_t thread = start_thread(is_releasing ? trim_in_thread : alloc_large, NULL);

	fake->wait_until_blocked();
	for (size_t size = 16; size <= 256 * KIB; size *= 4)
		pin_free(alloc_pinned(size));
	ck_assert_uint_gt(current_stats().pinned_bytes, 0);
	ck_assert(fake->is_blocked());
	fake->unblock();
	join_thread(thread);
}
END_TEST

START_TEST(a_free_in_a_stream_callback_calls_no_driver)
{
	setenv("PINALLOC_CACHE_MAX", "0", 1);
	load_fake_cuda(_i);
	use_primary(0);
	CUstream stream = new_paused_stream();
	char *blocks[] = { alloc_pinned(100), alloc_pinned(LARGE), alloc_pinned(LARGE) };

	assert_ok(pin_hold_device(blocks[2], "cuda", (uintptr_t)stream));
	for (int i = 0; i < COUNT_OF(blocks); i++)
		CU(cuLaunchHostFunc(stream, pin_free, blocks[i]));
	fake_cuda->pause_stream(stream, false);
	CU(cuStreamSynchronize(stream));
	ck_assert_uint_eq(current_stats().live_bytes, 0);
	/* The cap is met without another call of ours. */
	while (fake->touches(blocks[1], 1))
		usleep(1000);
}
END_TEST

START_TEST(a_free_keeps_errno_and_calls_no_driver)
{
	setenv("PINALLOC_CACHE_MAX", "0", 1);
	load_fake_cuda(_i);
	char *block = alloc_pinned(LARGE);
	uint64_t calls = fake->calls_by_this_thread();

	errno = EDOM;
	pin_free(block);
	int after = errno;

	ck_assert_int_eq(after, EDOM);
	ck_assert_uint_eq(fake->calls_by_this_thread(), calls);
}
END_TEST

static char *freed_by_handler[2];
static char *freed_by_destructor;
static char *registered;

static void clean_up_after_the_driver(void)
{
	if (TRY_CU(cuCtxSynchronize()) != CUDA_ERROR_DEINITIALIZED)
		fputs("the driver is still running\n", stderr);
	pin_free(freed_by_handler[0]);
	pin_free(freed_by_handler[1]);
	if (pin_unregister(registered, 100) != 0)
		fputs(pin_last_error(), stderr);
	pin_trim();
}

__attribute__((destructor)) static void free_last(void)
{
	pin_free(freed_by_destructor);
}

static void exit_with_live_blocks(void *output)
{
	dup2(*(int *)output, STDERR_FILENO);
	atexit(clean_up_after_the_driver);
	use_primary(0);
	freed_by_handler[0] = alloc_pinned(100);
	freed_by_handler[1] = alloc_pinned(LARGE);
	freed_by_destructor = alloc_pinned(LARGE);
	registered = map_pages(1);
	assert_ok(pin_register(registered, 100));
	assert_ok(pin_hold_device(freed_by_handler[0], "cuda", (uintptr_t)new_paused_stream()));
	exit(EXIT_SUCCESS);
}

START_TEST(frees_after_the_driver_has_shut_down_are_silent)
{
	int output = memfd_create("stderr", 0);
	char text[512] = "";

	set_fake_option("SHUTDOWN_AT_EXIT", "1");
	set_fake_option("SHUTDOWN_UNMAPS", "1");
	load_fake_cuda(_i);
	in_child(exit_with_live_blocks, &output);
	ck_assert_int_ge(pread(output, text, sizeof(text) - 1, 0), 0);
	ck_assert_str_eq(text, "");
}
END_TEST

/* Longer than a request waits for a plugin that may be waiting for it in turn. */
START_TEST(requests_wait_for_a_driver_that_is_slow_to_start)
{
	load_fake_cuda(BY_REGISTER);
	fake->block("cuInit");
	pthread_t first = start_thread(alloc_large, NULL);

	fake->wait_until_blocked();
	pthread_t second = start_thread(alloc_large, NULL);

	sleep(3);
	fake->unblock();
	join_thread(first);
	ck_assert_pstr_eq(query_block(join_thread(second)).provider, "cuda");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "process");

	tcase_add_loop_test(tcase, a_child_calls_no_driver_and_leaves_the_parent_alone, 0,
			    2 * METHODS);
	tcase_add_loop_test(tcase, a_thread_inside_the_driver_does_not_hang_the_child, 0, METHODS);
	tcase_add_test(tcase, a_child_of_a_cuda_program_finds_no_device);
	tcase_add_loop_test(tcase, a_stuck_call_does_not_block_those_the_pool_can_serve, 0,
			    2 * METHODS);
	tcase_add_loop_test(tcase, a_free_in_a_stream_callback_calls_no_driver, 0, METHODS);
	tcase_add_loop_test(tcase, a_free_keeps_errno_and_calls_no_driver, 0, METHODS);
	tcase_add_loop_test(tcase, frees_after_the_driver_has_shut_down_are_silent, 0, METHODS);
	tcase_add_test(tcase, requests_wait_for_a_driver_that_is_slow_to_start);
}
