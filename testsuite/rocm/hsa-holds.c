/* hsa-holds.c - a freed block stays out of use until its HSA signal reaches 0. */
#include "support/vendors.h"

#include <sched.h>
#include <semaphore.h>

static const size_t sizes[] = { 64, 20 * KIB, 3 * MIB };
enum { SIZE_COUNT = COUNT_OF(sizes), RIVALS = 4 };

static void start_both(void)
{
	start_vendors("cuda,hsa");
}

static void set_signal(hsa_signal_t signal, hsa_signal_value_t value)
{
	HSA(hsa_signal_store_screlease)(signal, value);
}

static void assert_out_of_use(const char *block, size_t size)
{
	char *rivals[RIVALS];

	pin_trim();
	for (int i = 0; i < RIVALS; i++) {
		rivals[i] = memset(new_block(size, NULL), 0, size);
		ck_assert(!ranges_overlap(rivals[i], size, block, size));
	}
	for (int i = 0; i < RIVALS; i++)
		pin_free(rivals[i]);
	ck_assert(kfd->covers(block, size) && cuda->covers(block, size));
	ck_assert_uint_ge(current_stats().held_bytes, size);
}

/* The signal is the caller's again: one more look at it would keep the block. */
static void assert_hold_is_over(hsa_signal_t signal)
{
	assert_ok(pin_wait_holds());
	set_signal(signal, 1);
	assert_all_released();
	ck_assert_hsa(HSA(hsa_signal_destroy)(signal));
}

/* The runtime makes the ring of a copy engine, and keeps it, when that is first used. */
static void start_copy_engine(void)
{
	hsa_agent_t gpu = gpu_agent(0);
	hsa_signal_t done = new_signal(1);
	char *memory = pool_allocate(cpu_agent(0), FINE_POOL, 2);

	ck_assert_hsa(HSA(hsa_amd_agents_allow_access)(1, &gpu, NULL, memory));
	ck_assert_hsa(HSA(hsa_amd_memory_async_copy)(memory, gpu, memory + 1, cpu_agent(0), 1, 0,
						     NULL, done));
	wait_for_signal(done);
	ck_assert_hsa(HSA(hsa_signal_destroy)(done));
	kfd->set_baseline();
}

START_TEST(a_copy_in_flight_reads_the_freed_block_intact)
{
	start_copy_engine();
	size_t size = sizes[_i];
	hsa_signal_t gate = new_signal(1);
	hsa_signal_t done = new_signal(1);
	char *source = new_block(size, NULL);
	char *target = memset(new_block(size, NULL), 0, size);

	ck_assert_hsa(HSA(hsa_amd_memory_async_copy)(
		pin_device_pointer(target, "hsa"), gpu_agent(0), pin_device_pointer(source, "hsa"),
		cpu_agent(0), size, 1, &gate, done));
	assert_ok(pin_hold_device(source + size / 2, "hsa", done.handle));
	pin_free(source);
	assert_out_of_use(source, size);
	ck_assert(is_zeroed(target, size));
	set_signal(gate, 0);
	wait_for_signal(done);
	ck_assert_hsa(HSA(hsa_signal_destroy)(gate));
	ck_assert(is_intact(target, size));
	pin_free(target);
	assert_hold_is_over(done);
}
END_TEST

START_TEST(a_negative_signal_is_an_error_and_no_completion)
{
	hsa_signal_t signal = new_signal(1);
	char *block = new_block(sizes[_i], NULL);

	capture_warnings();
	assert_ok(pin_hold_device(block, "hsa", signal.handle));
	pin_free(block);
	set_signal(signal, -1);
	assert_error(pin_wait_holds(), EIO, "reports failure (-1)");
	assert_out_of_use(block, sizes[_i]);
	set_signal(signal, 0);
	assert_hold_is_over(signal);
}
END_TEST

START_TEST(every_signal_must_reach_zero)
{
	hsa_signal_t first = new_signal(1);
	hsa_signal_t second = new_signal(2);
	char *block = new_block(MIB, NULL);

	assert_ok(pin_hold_device(block, "hsa", first.handle));
	assert_ok(pin_hold_device(block, "hsa", second.handle));
	ck_assert_int_eq(query_block(block).holds, 2);
	pin_free(block);
	set_signal(first, 0);
	set_signal(second, 1);
	assert_out_of_use(block, MIB);
	set_signal(second, 0);
	assert_hold_is_over(second);
	ck_assert_hsa(HSA(hsa_signal_destroy)(first));
}
END_TEST

START_TEST(a_block_can_be_held_for_both_vendors)
{
	void *context;
	int (*retain)(void **, int);
	int (*push)(void *);
	void *library = dlopen(TEST_BUILD_DIR FAKE_CUDA_FILE, RTLD_NOW);
	hsa_signal_t signal = new_signal(1);
	char *block = new_block(MIB, NULL);

	ck_assert_ptr_nonnull(library);
	retain = (int (*)(void **, int))dlsym(library, "cuDevicePrimaryCtxRetain");
	push = (int (*)(void *))dlsym(library, "cuCtxPushCurrent_v2");
	ck_assert(retain(&context, 0) == 0 && push(context) == 0);
	assert_ok(pin_hold_device(block, "cuda", 0));
	assert_ok(pin_hold_device(block, "hsa", signal.handle));
	pin_free(block);
	assert_out_of_use(block, MIB);
	ck_assert_uint_gt(cuda->calls("cuEventQuery"), 0);
	set_signal(signal, 0);
	assert_hold_is_over(signal);
}
END_TEST

static void *finish_once_polled(void *signal)
{
	uint64_t calls = current_stats().driver_calls;

	while (current_stats().driver_calls < calls + 3)
		sched_yield();
	set_signal(*(hsa_signal_t *)signal, 0);
	return NULL;
}

START_TEST(waiting_lasts_until_the_signal_ends)
{
	hsa_signal_t signal = new_signal(1);
	char *block = new_block(64, NULL);

	assert_ok(pin_hold_device(block, "hsa", signal.handle));
	pthread_t thread = start_thread(finish_once_polled, &signal);

	assert_ok(pin_wait_holds());
	ck_assert_int_eq(HSA(hsa_signal_load_scacquire)(signal), 0);
	join_thread(thread);

	/* The signal is the caller's again. */
	set_signal(signal, 1);
	pin_free(block);
	assert_hold_is_over(signal);
}
END_TEST

START_TEST(a_null_signal_is_refused)
{
	char *block = new_block(64, NULL);

	assert_error(pin_hold_device(block, "hsa", 0), EINVAL, "signal");
	pin_free(block);
	assert_all_released();
}
END_TEST

static sem_t handler_ran;
static uint64_t calls_in_handler;

static bool free_in_handler(hsa_signal_value_t value, void *block)
{
	uint64_t calls = current_stats().driver_calls;

	(void)value;
	pin_free(block);
	calls_in_handler = current_stats().driver_calls - calls + cuda->calls_by_this_thread();
	sem_post(&handler_ran);
	return false;
}

START_TEST(a_free_in_a_signal_handler_calls_no_driver)
{
	hsa_signal_t signal = new_signal(1);
	char *block = new_block(sizes[_i], NULL);

	sem_init(&handler_ran, 0, 0);
	assert_ok(pin_hold_device(block, "hsa", signal.handle));
	ck_assert_hsa(HSA(hsa_amd_signal_async_handler)(signal, HSA_SIGNAL_CONDITION_EQ, 0,
							free_in_handler, block));
	set_signal(signal, 0);
	ck_assert_int_eq(sem_wait(&handler_ran), 0);
	ck_assert_uint_eq(calls_in_handler, 0);
	assert_hold_is_over(signal);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "signals");

	require_rocm(ROCR_SONAME);
	tcase_add_checked_fixture(tests, start_both, NULL);
	tcase_add_loop_test(tests, a_copy_in_flight_reads_the_freed_block_intact, 0, SIZE_COUNT);
	tcase_add_loop_test(tests, a_negative_signal_is_an_error_and_no_completion, 0, SIZE_COUNT);
	tcase_add_test(tests, every_signal_must_reach_zero);
	tcase_add_test(tests, a_block_can_be_held_for_both_vendors);
	tcase_add_test(tests, waiting_lasts_until_the_signal_ends);
	tcase_add_test(tests, a_null_signal_is_refused);
	tcase_add_loop_test(tests, a_free_in_a_signal_handler_calls_no_driver, 0, SIZE_COUNT);
}
