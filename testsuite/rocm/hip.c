/* hip.c - blocks are pinned in the eyes of the real HIP. */
#include "hip-api.h"
#include "support/vendors.h"

#include <malloc.h>
#include <unistd.h>

enum { SIZE = 3 * MIB, SMALL = 100 };

/* The default plugins, less the one for which this machine may have a driver. */
#define PLUGINS "hsa,hip"

static char *device;
static void *stream;

static void start_program(void)
{
	HIP_MUST(hipMalloc, &device, SIZE);
	HIP_MUST(hipStreamCreate, &stream);
}

static void load_both(void)
{
	load_vendors(PLUGINS);
	load_rocm(HIP_SONAME);
	capture_warnings();
}

static void assert_hip_has(char *address, size_t size)
{
	void *device_address;

	ck_assert(is_known_to(address, "hip") && is_known_to(address, "hsa"));
	ck_assert_int_eq(hip_memory_type(address), HIP_HOST_MEMORY);
	ck_assert_int_eq(hip_memory_type(address + size - 1), HIP_HOST_MEMORY);
	HIP_MUST(hipHostGetDevicePointer, &device_address, address, 0);
	ck_assert_ptr_eq(pin_device_pointer(address, "hip"), device_address);
	ck_assert_ptr_eq(kfd->resolve(0, device_address, size), address);
}

static void assert_hipMemcpy_waits(char *block)
{
	fill_pattern(block, SIZE, 1);
	pthread_t resumer = stall_for_a_while();

	HIP_MUST(hipMemcpy, device, block, SIZE, HIP_TO_DEVICE);
	fill_pattern(block, SIZE, 2);
	join_thread(resumer);
	resumer = stall_for_a_while();
	HIP_MUST(hipMemcpy, block, device, SIZE, HIP_TO_HOST);
	ck_assert(has_pattern(block, SIZE, 1));
	join_thread(resumer);
}

/* A pageable copy would block here for good. */
static void assert_copy_is_direct(char *block)
{
	kfd->stall(true);
	HIP_MUST(hipMemcpyAsync, device, block, SIZE, HIP_TO_DEVICE, stream);
	fill_pattern(block, SIZE, 3);
	kfd->stall(false);
	HIP_MUST(hipStreamSynchronize, stream);
	memset(block, 0, SIZE);
	HIP_MUST(hipMemcpy, block, device, SIZE, HIP_TO_HOST);
	ck_assert(has_pattern(block, SIZE, 3));
}

static void assert_given_back(char *block)
{
	pin_free(block);
	pin_trim();
	ck_assert(!kfd->touches(block, 1));
	ck_assert_int_eq(hip_memory_type(block), HIP_UNKNOWN_MEMORY);
}

START_TEST(blocks_are_pinned_whichever_starts_first)
{
	use_method(_i % METHOD_COUNT);
	load_both();
	if (_i / METHOD_COUNT)
		start_program();
	char *small = new_block(SMALL, NULL);
	char *large = new_block(SIZE, NULL);

	if (!(_i / METHOD_COUNT))
		start_program();
	ck_assert_int_eq(query_block(large).method, reported_method(_i % METHOD_COUNT));
	assert_hip_has(small, SMALL);
	assert_hip_has(large, SIZE);
	assert_hipMemcpy_waits(large);
	assert_copy_is_direct(large);
	assert_given_back(large);
	ck_assert_int_eq(pin_device_count(), 2);
	ck_assert_str_eq(query_device(1).plugin, "hsa");
	ck_assert_int_eq(HIP(hipGetLastError)(), 0);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(a_hip_that_is_loaded_late_gets_the_older_blocks)
{
	use_method(_i % METHOD_COUNT);
	load_vendors(PLUGINS);
	char *block = new_block(SIZE, NULL);

	ck_assert_ptr_null(dlopen(HIP_SONAME, RTLD_NOW | RTLD_NOLOAD));
	start_program();
	assert_hipMemcpy_waits(block);
	if (_i / METHOD_COUNT == 0)
		assert_hip_has(new_block(SIZE, NULL), SIZE);
	else if (_i / METHOD_COUNT == 1)
		assert_ok(pin_hold_device(block, "hip", 0));
	else
		assert_ok(pin_wait_registered());
	assert_hip_has(block, SIZE);
	assert_copy_is_direct(block);
}
END_TEST

/* On the second GPU's stream while the first is current, and on the default stream. */
START_TEST(a_held_block_stays_out_of_use_until_its_copy_has_run)
{
	int current;

	load_both();
	HIP_MUST(hipSetDevice, _i);
	start_program();
	HIP_MUST(hipSetDevice, 0);
	void *used = _i ? stream : NULL;
	char *block = new_block(SIZE, NULL);

	HIP_MUST(hipMemcpyAsync, device, block, SIZE, HIP_TO_DEVICE, used);
	HIP_MUST(hipStreamSynchronize, used);
	fill_pattern(block, SIZE, 5);
	kfd->stall(true);
	HIP_MUST(hipMemcpyAsync, device, block, SIZE, HIP_TO_DEVICE, used);
	assert_ok(pin_hold_device(block, "hip", (uintptr_t)used));
	pin_free(block);
	char *rival = new_block(SIZE, NULL);

	ck_assert(!ranges_overlap(rival, SIZE, block, SIZE));
	ck_assert_int_eq(HIP(hipGetLastError)(), 0);
	HIP_MUST(hipGetDevice, &current);
	ck_assert_int_eq(current, 0);
	kfd->stall(false);
	assert_ok(pin_wait_holds());
	ck_assert_uint_eq(current_stats().held_bytes, 0);
	HIP_MUST(hipMemcpy, rival, device, SIZE, HIP_TO_HOST);
	ck_assert(has_pattern(rival, SIZE, 5));
}
END_TEST

/* A stream keeps its last copy's memory until it gets more work, and hipHostUnregister gives that
 * only to the GPU that was current at the registration. */
static void trim_after_a_copy_on_another_gpu(void *unused)
{
	(void)unused;
	load_both();
	char *block = new_block(SIZE, NULL);

	HIP_MUST(hipSetDevice, 1);
	start_program();
	HIP_MUST(hipMemcpyAsync, device, block, SIZE, HIP_TO_DEVICE, stream);
	assert_ok(pin_hold_device(block, "hip", (uintptr_t)stream));
	pin_free(block);
	assert_ok(pin_wait_holds());
	pin_trim();
	HIP_MUST(hipMemcpyAsync, device, "", 1, HIP_TO_DEVICE, stream);
	HIP_MUST(hipStreamSynchronize, stream);
	while (current_stats().pinned_bytes > 0)
		pin_trim();
	ck_assert(!kfd->touches(block, 1));
}

/* In a child, which skips HIP's destructors: they can race with its thread that retires work. */
START_TEST(memory_stays_while_another_gpus_stream_keeps_its_lock)
{
	use_method(_i);
	in_child(trim_after_a_copy_on_another_gpu, NULL);
}
END_TEST

START_TEST(a_capture_is_not_spoiled)
{
	void *graph;

	load_both();
	start_program();
	char *block = new_block(SIZE, NULL);

	assert_ok(pin_hold_device(block, "hip", (uintptr_t)stream));
	pin_free(new_block(2 * SIZE, NULL));
	HIP_MUST(hipStreamBeginCapture, stream, 0);
	HIP_MUST(hipMemcpyAsync, device, block, SIZE, HIP_TO_DEVICE, stream);
	assert_ok(pin_wait_holds());
	assert_ok(pin_hold_device(block, "hip", (uintptr_t)stream));
	ck_assert_uint_gt(pin_trim(), 0);
	ck_assert(is_known_to(new_block(3 * SIZE, NULL), "hip"));
	HIP_MUST(hipStreamEndCapture, stream, &graph);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

static void assert_is_held(void)
{
	pin_trim();
	ck_assert_uint_ge(current_stats().held_bytes, SIZE);
}

START_TEST(a_hold_on_a_capturing_stream_follows_the_graph)
{
	void *graph;
	void *executable;

	load_both();
	start_program();
	char *block = new_block(SIZE, NULL);

	HIP_MUST(hipStreamBeginCapture, stream, 0);
	HIP_MUST(hipMemcpyAsync, device, block, SIZE, HIP_TO_DEVICE, stream);
	pin_free_after(block, "hip", (uintptr_t)stream);
	HIP_MUST(hipStreamEndCapture, stream, &graph);
	HIP_MUST(hipGraphInstantiateWithFlags, &executable, graph, 0);
	HIP_MUST(hipGraphDestroy, graph);
	assert_is_held();
	HIP_MUST(hipGraphLaunch, executable, stream);
	HIP_MUST(hipStreamSynchronize, stream);
	assert_is_held();
	kfd->stall(true);
	HIP_MUST(hipGraphLaunch, executable, stream);
	HIP_MUST(hipGraphExecDestroy, executable);
	assert_is_held();
	kfd->stall(false);
	HIP_MUST(hipStreamSynchronize, stream);
	assert_ok(pin_wait_holds());
	ck_assert_uint_eq(current_stats().held_bytes, 0);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

/* There, HIP frees a registered range twice, which the perturbation makes a crash. */
static void reset_one_gpu_without_svm(char *block)
{
	ck_assert_int_eq(captured_warning_count(), 1);
	ck_assert_contains(captured_warnings(), "HIP's copies stay pageable");
	ck_assert(!is_known_to(block, "hip"));
	assert_ok(pin_register(map_pages(1), 100));
	assert_ok(pin_hold_device(block, "hip", (uintptr_t)stream));
	mallopt(M_PERTURB, 0xa5);
	ck_assert_int_eq(HIP(hipDeviceReset)(), 0);
	assert_ok(pin_wait_holds());
	start_program();
	assert_hipMemcpy_waits(block);
}

/* With one GPU a reset empties HIP's table, and with two it does not. */
START_TEST(blocks_are_pinned_again_after_a_reset)
{
	setenv("KFD_GPUS", _i / METHOD_COUNT ? "2" : "1", 1);
	use_method(_i % METHOD_COUNT);
	load_both();
	start_program();
	char *block = new_block(SIZE, NULL);

	if (_i / METHOD_COUNT == 0 && !locks_by_svm()) {
		reset_one_gpu_without_svm(block);
		return;
	}
	for (int round = 0; round < 2; round++) {
		assert_ok(pin_hold_device(block, "hip", (uintptr_t)stream));
		ck_assert_int_eq(HIP(hipDeviceReset)(), 0);
		start_program();
		assert_hipMemcpy_waits(block);
		pin_trim();
		assert_ok(pin_wait_holds());
		assert_hip_has(block, SIZE);
		assert_copy_is_direct(block);
	}
	assert_given_back(block);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(the_program_may_pin_a_block_again)
{
	void *agent_address;

	use_method(_i);
	load_both();
	start_program();
	char *block = new_block(SIZE, NULL);

	HIP_MUST(hipHostRegister, block, SIZE / 2, 0);
	HIP_MUST(hipHostUnregister, block);
	ck_assert_hsa(HSA(hsa_amd_memory_lock)(block, SIZE / 3, NULL, 0, &agent_address));
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(block));
	assert_hip_has(block, SIZE);
	assert_given_back(block);
}
END_TEST

START_TEST(the_callers_memory_is_registered_or_borrowed)
{
	size_t page = page_size();
	char *pages = map_pages(6);
	char *allocation;
	void *agent_address;

	load_both();
	assert_ok(pin_register(pages + 8, page));
	assert_hip_has(pages + 8, page);
	assert_error(pin_register(pages + 16, page), EEXIST, "overlap");
	assert_ok(pin_unregister(pages + 8, page));
	ck_assert_int_eq(hip_memory_type(pages + 8), HIP_UNKNOWN_MEMORY);

	HIP_MUST(hipHostRegister, pages, page, 0);
	HIP_MUST(hipHostRegister, pages + page, page, 0);
	ck_assert_int_eq(pin_register(pages + 8, page), EEXIST);
	assert_ok(pin_register(pages, 100));
	assert_hip_has(pages, 100);
	assert_ok(pin_unregister(pages, 100));
	HIP_MUST(hipHostUnregister, pages);
	HIP_MUST(hipHostUnregister, pages + page);

	ck_assert_hsa(HSA(hsa_amd_memory_lock)(pages, 2 * page, NULL, 0, &agent_address));
	assert_ok(pin_register(pages, page));
	assert_hip_has(pages, page);
	assert_ok(pin_unregister(pages, page));
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(pages));
	ck_assert(!hsa_retains(pages, 6 * page));

	HIP_MUST(hipHostMalloc, &allocation, page, 0);
	assert_ok(pin_register(allocation, page));
	assert_ok(pin_unregister(allocation, page));
	ck_assert_int_eq(hip_memory_type(allocation), HIP_HOST_MEMORY);
	allocation = pool_allocate(cpu_agent(0), FINE_POOL, page);
	assert_ok(pin_register(allocation, page));
	assert_hsa_reaches(allocation, page);
	assert_ok(pin_unregister(allocation, page));
}
END_TEST

/* HIP would take it, and then reject every copy that runs past the program's part. */
START_TEST(a_range_around_the_programs_registration_is_refused)
{
	size_t page = page_size();
	char *pages = map_pages(4);

	load_both();
	HIP_MUST(hipHostRegister, pages + page, page, 0);
	assert_error(pin_register(pages, 4 * page), EEXIST, "overlap");
	ck_assert_int_eq(hip_memory_type(pages), HIP_UNKNOWN_MEMORY);
	ck_assert_int_eq(hip_memory_type(pages + page), HIP_HOST_MEMORY);
	HIP_MUST(hipHostUnregister, pages + page);
	ck_assert(!hsa_retains(pages, 4 * page));
	assert_ok(pin_register(pages, 4 * page));
	assert_hip_has(pages, 4 * page);
}
END_TEST

/* With HSA's lock in place, only a range that it lacks reaches the kernel. */
START_TEST(a_refusal_is_on_record)
{
	load_both();
	setenv("PINALLOC_PLUGINS", "hip", 1);
	assert_ok(pin_init());
	kfd->fail_from(KFD_REGISTER, 1, ENOMEM);
	char *block = new_block(MIB, NULL);

	ck_assert(was_refused_by(block, "hip"));
	assert_locked(block, MIB);
	ck_assert_contains(captured_warnings(), "hipHostRegister");
	assert_error(pin_register(map_pages(1), 100), ENOMEM, "hipHostRegister");
	ck_assert_int_eq(HIP(hipGetLastError)(), 0);
}
END_TEST

static void keep_off_hip(void *inherited)
{
	uint64_t calls = current_stats().driver_calls;

	load_rocm(HIP_SONAME);
	ck_assert(is_intact(inherited, SIZE));
	pin_free(inherited);
	assert_ok(pin_wait_registered());
	ck_assert_int_eq(pin_hold_device(new_block(SMALL, NULL), "hip", 0), ENODEV);
	pin_trim();
	ck_assert_uint_eq(current_stats().driver_calls, calls);
}

START_TEST(a_child_keeps_off_hip)
{
	load_vendors(PLUGINS);
	if (_i)
		load_rocm(HIP_SONAME);
	in_child(keep_off_hip, new_block(SIZE, NULL));
}
END_TEST

static char *last_block;

static void clean_up_late(void)
{
	pin_free(last_block);
	pin_trim();
	pin_wait_holds();
	_exit(captured_warning_count());
}

static void exit_with_a_hold(void *unused)
{
	(void)unused;
	atexit(clean_up_late);
	load_both();
	start_program();
	last_block = new_block(SIZE, NULL);
	pin_free(new_block(SIZE, NULL));
	assert_ok(pin_hold_device(last_block, "hip", (uintptr_t)stream));
	exit(EXIT_FAILURE);
}

START_TEST(calls_after_hips_destructors_are_silent)
{
	in_child(exit_with_a_hold, NULL);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "hip");

	require_rocm(HIP_SONAME);
	tcase_add_loop_test(tests, blocks_are_pinned_whichever_starts_first, 0, 2 * METHOD_COUNT);
	tcase_add_loop_test(tests, a_hip_that_is_loaded_late_gets_the_older_blocks, 0,
			    3 * METHOD_COUNT);
	tcase_add_loop_test(tests, a_held_block_stays_out_of_use_until_its_copy_has_run, 0, 2);
	tcase_add_loop_test(tests, memory_stays_while_another_gpus_stream_keeps_its_lock, 0,
			    METHOD_COUNT);
	tcase_add_test(tests, a_capture_is_not_spoiled);
	tcase_add_test(tests, a_hold_on_a_capturing_stream_follows_the_graph);
	tcase_add_loop_test(tests, blocks_are_pinned_again_after_a_reset, 0, 2 * METHOD_COUNT);
	tcase_add_loop_test(tests, the_program_may_pin_a_block_again, 0, METHOD_COUNT);
	tcase_add_test(tests, the_callers_memory_is_registered_or_borrowed);
	tcase_add_test(tests, a_range_around_the_programs_registration_is_refused);
	tcase_add_test(tests, a_refusal_is_on_record);
	tcase_add_loop_test(tests, a_child_keeps_off_hip, 0, 2);
	tcase_add_test(tests, calls_after_hips_destructors_are_silent);
}
