/* holds.c - blocks stay out of use while a CUDA stream reads them.
 *
 * The fake aborts if memory is unpinned under a pending copy. */
#include "program.h"

#include <sched.h>

enum { COPIED = 48 };

static CUdeviceptr device_buffer;

static void set_up(enum method method)
{
	set_fake_option("DEVICES", "2");
	load_fake_cuda(method);
	use_primary(0);
	device_buffer = new_device_buffer(COPIED);
}

static void copy_and_hold(const char *block, CUstream stream)
{
	CU(cuMemcpyHtoDAsync_v2(device_buffer, block, COPIED, stream));
	assert_ok(pin_hold_device(block + 1, "cuda", (uintptr_t)stream));
}

static char *free_during_copy(size_t size, CUstream stream)
{
	char *block = alloc_pinned(size);

	fill_pattern(block, COPIED, size);
	copy_and_hold(block, stream);
	pin_free(block);
	return block;
}

static void assert_still_held(const char *block, size_t size)
{
	char *others[4];

	pin_trim();
	for (int i = 0; i < COUNT_OF(others); i++) {
		others[i] = memset(alloc_pinned(size), 0, COPIED);
		ck_assert(!ranges_overlap(block, size, others[i], size));
	}
	for (int i = 0; i < COUNT_OF(others); i++)
		pin_free(others[i]);
	ck_assert(fake->covers(block, size));
	ck_assert_uint_ge(current_stats().held_bytes, size);
}

static void finish(CUstream stream)
{
	fake_cuda->pause_stream(stream, false);
	assert_ok(pin_wait_holds());
	ck_assert_uint_eq(current_stats().held_bytes, 0);
}

static const size_t sizes[] = { 64, 20 * KIB, 3 * MIB };

START_TEST(a_freed_block_keeps_its_data_until_the_copy_ends)
{
	size_t size = sizes[_i / METHODS];
	char copied[COPIED];

	set_up(_i % METHODS);
	CUstream stream = new_paused_stream();

	assert_still_held(free_during_copy(size, stream), size);
	finish(stream);
	CU(cuStreamQuery(stream));
	CU(cuMemcpyDtoH_v2(copied, device_buffer, COPIED));
	ck_assert(has_pattern(copied, COPIED, size));
	assert_all_given_back();
}
END_TEST

START_TEST(every_stream_must_finish_whatever_its_context)
{
	set_up(_i);
	char *block = alloc_pinned(1000);
	CUstream first = new_paused_stream();
	CUcontext other = use_primary(1);
	CUstream second = new_paused_stream();

	copy_and_hold(block, first);
	copy_and_hold(block, second);
	ck_assert_ptr_eq(current_context(), other);
	ck_assert_int_eq(query_block(block).holds, 2);
	pin_free(block);
	fake_cuda->pause_stream(first, false);
	CU(cuStreamSynchronize(first));
	assert_still_held(block, 1000);
	finish(second);
	assert_all_given_back();
}
END_TEST

START_TEST(default_streams_are_the_callers)
{
	CUstream stream = (CUstream[]){ NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD }[_i];

	set_up(BY_REGISTER);
	fake_cuda->pause_stream(stream, true);
	assert_still_held(free_during_copy(1000, stream), 1000);
	finish(stream);
	CU(cuCtxSetCurrent(NULL));
	assert_error(pin_hold_device(alloc_pinned(1000), "cuda", (uintptr_t)stream), EIO,
		     "CUDA_ERROR_INVALID_CONTEXT");
}
END_TEST

START_TEST(later_work_does_not_prolong_a_hold)
{
	set_up(BY_REGISTER);
	CUstream stream = new_stream();
	char *later = alloc_pinned(1000);

	free_during_copy(1000, stream);
	CU(cuStreamSynchronize(stream));
	fake_cuda->pause_stream(stream, true);
	CU(cuMemcpyHtoDAsync_v2(device_buffer, later, COPIED, stream));
	assert_ok(pin_wait_holds());
	ck_assert_uint_eq(current_stats().held_bytes, 0);
}
END_TEST

START_TEST(ended_holds_are_collected_before_the_pool_grows)
{
	set_up(_i);
	CUstream stream = new_stream();

	for (int round = 0; round < 10; round++) {
		free_during_copy(LARGE, stream);
		CU(cuStreamSynchronize(stream));
	}
	ck_assert_uint_eq(fake->calls("cuMemHostAlloc") + fake->calls("cuMemHostRegister_v2"), 1);
}
END_TEST

START_TEST(events_are_pooled_per_context)
{
	set_up(BY_REGISTER);
	CUstream streams[3] = { new_stream() };

	use_primary(1);
	streams[1] = new_stream();
	use_own_context(1);
	streams[2] = new_stream();
	for (int round = 0; round < 30; round++) {
		free_during_copy(1000, streams[round % 3]);
		assert_ok(pin_wait_holds());
	}
	ck_assert_uint_eq(fake->calls("cuEventCreate"), 3);
	ck_assert_uint_eq(fake->calls("cuEventRecord"), 30);
}
END_TEST

/* The context of any stream but a default one has to be looked up. */
START_TEST(a_hold_and_its_poll_make_few_calls)
{
	set_up(BY_REGISTER);
	CUstream stream = _i ? new_stream() : NULL;
	char *block = alloc_pinned(MIB);
	uint64_t before = 0;

	for (int round = 0; round < 2; round++) {
		before = fake->calls_by_this_thread();
		copy_and_hold(block, stream);
		CU(cuStreamSynchronize(stream));
		assert_ok(pin_wait_holds());
	}
	ck_assert_uint_eq(fake->calls_by_this_thread() - before, _i ? 10 : 9);
}
END_TEST

static void *resume_once_polled(void *stream)
{
	while (fake->calls("cuEventQuery") < 50)
		sched_yield();
	fake_cuda->pause_stream(stream, false);
	return NULL;
}

START_TEST(a_request_at_the_limit_waits_for_a_stream)
{
	setenv("PINALLOC_MAX", "12M", 1);
	set_up(_i);
	CUstream stream = new_paused_stream();

	free_during_copy(LARGE, stream);
	pthread_t resumer = start_thread(resume_once_polled, stream);

	alloc_pinned(LARGE);
	ck_assert_uint_eq(current_stats().held_bytes, 0);
	join_thread(resumer);
}
END_TEST

START_TEST(a_refusal_names_the_holds_that_did_not_end)
{
	CUgraph graph;

	setenv("PINALLOC_MAX", "12M", 1);
	set_up(BY_REGISTER);
	CUstream stream = _i ? new_paused_stream() : new_stream();

	if (!_i)
		CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	free_during_copy(LARGE, stream);
	if (!_i)
		CU(cuStreamEndCapture(stream, &graph));
	assert_null(pin_alloc(LARGE, NULL), ENOMEM,
		    _i ? "1 on unfinished device work, and 0 on graphs"
		       : "0 on unfinished device work, and 1 on graphs");
}
END_TEST

static void *poll_holds(void *unused)
{
	pin_trim();
	ck_assert_int_eq(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
	return unused;
}

START_TEST(polling_spoils_no_capture)
{
	CUgraph graph;

	set_up(BY_REGISTER);
	CUstream busy = new_paused_stream();
	CUstream captured = new_stream();

	CU(cuStreamBeginCapture_v2(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
	free_during_copy(1000, busy);
	poll_holds(NULL);
	join_thread(start_thread(poll_holds, NULL));
	ck_assert_uint_ge(fake->calls("cuEventQuery"), 2);
	finish(busy);
	CU(cuStreamEndCapture(captured, &graph));
	CU(cuGraphDestroy(graph));
}
END_TEST

static void assert_held_bytes(size_t bytes)
{
	pin_trim();
	ck_assert_uint_ge(current_stats().held_bytes, bytes);
	ck_assert_uint_le(current_stats().held_bytes, bytes + (has_red_zones() ? bytes / 64 : 0));
}

START_TEST(a_hold_on_a_capturing_stream_follows_the_graph)
{
	CUstream stream;
	CUgraph graph;
	CUgraphExec executable;
	char seen = 0;

	set_up(BY_REGISTER);
	char *block = alloc_pinned(MIB);

	*block = 7;
	CU(cuStreamCreate(&stream, 0));
	CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	CU(cuMemcpyHtoDAsync_v2(device_buffer, block, 1, stream));
	assert_error(pin_hold_device(block, "cuda", 0), ENOTSUP, "capturing");
	pin_free_after(block, "cuda", (uintptr_t)stream);
	assert_held_bytes(MIB);
	CU(cuStreamEndCapture(stream, &graph));
	CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
	CU(cuGraphDestroy(graph));
	assert_held_bytes(MIB);
	CU(cuGraphLaunch(executable, stream));
	CU(cuGraphExecDestroy(executable));
	assert_held_bytes(MIB);
	CU(cuMemcpyDtoHAsync_v2(&seen, device_buffer, 1, stream));
	ck_assert_int_eq(seen, 7);
	assert_ok(pin_wait_holds());
	assert_held_bytes(0);
}
END_TEST

static void free_again(void *block)
{
	pin_free_after(block, "cuda", 0);
}

START_TEST(without_a_hold_the_block_stays_out_of_use)
{
	static const char *const failing[] = { "cuStreamIsCapturing", "cuStreamGetCaptureInfo_v2",
					       "cuUserObjectCreate", "cuGraphRetainUserObject" };
	CUstream stream;
	CUgraph graph;

	set_up(BY_REGISTER);
	capture_warnings();
	char *blocks[] = { alloc_pinned(MIB), alloc_pinned(MIB) };

	CU(cuStreamCreate(&stream, 0));
	CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	assert_ok(pin_hold_device(blocks[0], "cuda", (uintptr_t)stream));
	fake->fail_nth(failing[_i], 1, 0);
	errno = EDOM;
	pin_free_after(blocks[0], "cuda", (uintptr_t)stream);
	pin_free_after(blocks[1], "no such plugin", 0);
	pin_free_after(NULL, "cuda", 0);
	ck_assert_int_eq(errno, EDOM);
	ck_assert_int_eq(captured_warning_count(), 1);
	ck_assert_contains(captured_warnings(), failing[_i]);
	CU(cuStreamEndCapture(stream, &graph));
	CU(cuGraphDestroy(graph));
	assert_ok(pin_wait_holds());
	assert_held_bytes(2 * MIB);
	assert_aborts(free_again, blocks[0], "double free");
}
END_TEST

START_TEST(a_driver_without_its_plugin_may_have_work)
{
	load_fake_cuda(BY_REGISTER);
	setenv("PINALLOC_PLUGINS", "none", 1);
	use_primary(0);
	capture_warnings();
	pin_free_after(must_alloc(MIB, NEW_ALLOCATOR({ PIN_ATK_PINNED, false })), "cuda", 0);
	assert_held_bytes(MIB);
	ck_assert_contains(captured_warnings(), "is loaded, but the plugin is not in use");
}
END_TEST

static const int query_errors[] = { CUDA_ERROR_UNKNOWN, CUDA_ERROR_DEINITIALIZED,
				    CUDA_ERROR_CONTEXT_IS_DESTROYED, CUDA_ERROR_INVALID_HANDLE };

START_TEST(a_driver_error_is_not_completion)
{
	set_up(BY_REGISTER);
	capture_warnings();
	CUstream stream = new_paused_stream();

	fake->fail_from("cuEventQuery", 1, query_errors[_i]);
	char *block = free_during_copy(1000, stream);

	assert_error(pin_wait_holds(), EIO, "cuEventQuery");
	assert_still_held(block, 1000);
	fake->stop_failing();
	finish(stream);
}
END_TEST

START_TEST(a_device_fault_leaves_the_block_held)
{
	set_up(BY_REGISTER);
	capture_warnings();
	char *block = free_during_copy(1000, new_paused_stream());

	fake_cuda->fault(CUDA_ERROR_ILLEGAL_ADDRESS);
	assert_error(pin_wait_holds(), EIO, "CUDA_ERROR_ILLEGAL_ADDRESS");
	pin_trim();
	assert_pinned(block, 1000);
}
END_TEST

/* The fake aborts if an event of the old context is used. */
START_TEST(a_hold_ends_with_its_context)
{
	bool is_primary = _i < 2;
	bool is_replaced_first = _i % 2;

	set_fake_option("REUSE_HANDLES", "1");
	set_up(BY_REGISTER);
	CUcontext context = is_primary ? current_context() : use_own_context(0);

	free_during_copy(1000, new_stream());
	assert_ok(pin_wait_holds());
	free_during_copy(1000, new_paused_stream());
	end_current_context();
	if (!is_replaced_first)
		assert_ok(pin_wait_holds());
	ck_assert_ptr_eq(is_primary ? use_primary(0) : use_own_context(0), context);
	pin_trim();
	ck_assert_uint_eq(current_stats().held_bytes, 0);

	device_buffer = new_device_buffer(COPIED);
	CUstream stream = new_paused_stream();

	assert_still_held(free_during_copy(1000, stream), 1000);
	finish(stream);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "holds");

	tcase_add_loop_test(tcase, a_freed_block_keeps_its_data_until_the_copy_ends, 0,
			    COUNT_OF(sizes) * METHODS);
	tcase_add_loop_test(tcase, every_stream_must_finish_whatever_its_context, 0, METHODS);
	tcase_add_loop_test(tcase, default_streams_are_the_callers, 0, 3);
	tcase_add_test(tcase, later_work_does_not_prolong_a_hold);
	tcase_add_loop_test(tcase, ended_holds_are_collected_before_the_pool_grows, 0, METHODS);
	tcase_add_test(tcase, events_are_pooled_per_context);
	tcase_add_loop_test(tcase, a_hold_and_its_poll_make_few_calls, 0, 2);
	tcase_add_loop_test(tcase, a_request_at_the_limit_waits_for_a_stream, 0, METHODS);
	tcase_add_loop_test(tcase, a_refusal_names_the_holds_that_did_not_end, 0, 2);
	tcase_add_test(tcase, polling_spoils_no_capture);
	tcase_add_test(tcase, a_hold_on_a_capturing_stream_follows_the_graph);
	tcase_add_test(tcase, a_driver_without_its_plugin_may_have_work);
	tcase_add_loop_test(tcase, without_a_hold_the_block_stays_out_of_use, 0, 4);
	tcase_add_loop_test(tcase, a_driver_error_is_not_completion, 0, COUNT_OF(query_errors));
	tcase_add_test(tcase, a_device_fault_leaves_the_block_held);
	tcase_add_loop_test(tcase, a_hold_ends_with_its_context, 0, 4);
}
