/* gpu.c - the driver itself shows that blocks are pinned and copy correctly.
 *
 * It uses nothing but the Driver API, and is built twice: for the machine's
 * driver, and for the fake so that its logic runs everywhere. */
#include "cuda-support.h"

#include <sys/wait.h>
#include <unistd.h>

static const size_t sizes[] = { 1, 100, 4 * KIB, 100 * KIB, MIB + 1, LARGE };

static void set_up(enum method method)
{
	ck_assert(load_cuda(GPU_DRIVER, method));
	use_primary(0);
}

static unsigned long long buffer_id(const char *address)
{
	unsigned int type = 0;
	unsigned long long id = 0;

	if (TRY_CU(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					 (uintptr_t)address)) != CUDA_SUCCESS ||
	    type != CU_MEMORYTYPE_HOST)
		return 0;
	CU(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, (uintptr_t)address));
	return id;
}

static void assert_driver_has(const char *block, size_t size)
{
	ck_assert_int_eq(pin_state(block), PIN_STATE_DEVICE);
	ck_assert_uint_ne(buffer_id(block), 0);
	ck_assert_uint_eq(buffer_id(block), buffer_id(block + size - 1));
}

static void assert_copies(char *block, size_t size)
{
	CUdeviceptr device_buffer = new_device_buffer(size);
	CUstream stream = new_stream();

	assert_driver_has(block, size);
	fill_pattern(block, size, size);
	CU(cuMemcpyHtoDAsync_v2(device_buffer, block, size, stream));
	CU(cuStreamSynchronize(stream));
	fill_pattern(block, size, 0);
	CU(cuMemcpyDtoHAsync_v2(block, device_buffer, size, stream));
	CU(cuStreamSynchronize(stream));
	ck_assert(has_pattern(block, size, size));
	CU(cuStreamDestroy_v2(stream));
	CU(cuMemFree_v2(device_buffer));
}

START_TEST(blocks_are_pinned_and_copy_correctly)
{
	char *blocks[COUNT_OF(sizes)];

	set_up(_i);
	for (int i = 0; i < COUNT_OF(sizes); i++)
		blocks[i] = must_alloc(sizes[i], NULL);
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		CUdeviceptr address;

		assert_copies(blocks[i], sizes[i]);
		CU(cuMemHostGetDevicePointer_v2(&address, blocks[i], 0));
		ck_assert_uint_eq((uintptr_t)pin_device_pointer(blocks[i], "cuda"), address);
		pin_free(blocks[i]);
	}
	pin_trim();
	for (int i = 0; i < COUNT_OF(sizes); i++)
		ck_assert_uint_eq(buffer_id(blocks[i]), 0);
}
END_TEST

static bool can_register(void)
{
	int supported = 0;

	CU(cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 0));
	return runs_if(supported, "registering", "a device that can register host memory");
}

START_TEST(the_callers_memory_is_pinned_or_borrowed)
{
	char *own = map_pages(4);
	size_t size = 4 * page_size();

	set_up(BY_REGISTER);
	if (!can_register())
		return;
	assert_ok(pin_register(own, size));
	assert_copies(own, size);
	assert_ok(pin_unregister(own, size));
	ck_assert_uint_eq(buffer_id(own), 0);

	CU(cuMemHostRegister_v2(own, size, 0));
	assert_ok(pin_register(own + 100, 1000));
	assert_copies(own + 100, 1000);
	assert_ok(pin_unregister(own + 100, 1000));
	CU(cuMemHostUnregister(own));
}
END_TEST

static void wait_for_byte(void *pipe_end)
{
	char byte;

	ck_require(read(*(int *)pipe_end, &byte, 1) == 1, "the pipe broke");
}

START_TEST(a_hold_protects_a_pending_copy)
{
	enum { SIZE = 256 * KIB };
	int gate[2];

	set_up(_i);
	CUdeviceptr device_buffer = new_device_buffer(SIZE);
	CUstream stream = new_stream();

	/* Pinning may wait for the stream, so all of it is done first. */
	assert_ok(pin_reserve(LARGE, NULL));
	char *block = must_alloc(SIZE, NULL);

	ck_assert_int_eq(pipe(gate), 0);
	fill_pattern(block, SIZE, 1);
	CU(cuLaunchHostFunc(stream, wait_for_byte, &gate[0]));
	CU(cuMemcpyHtoDAsync_v2(device_buffer, block, SIZE, stream));
	assert_ok(pin_hold_device(block, "cuda", (uintptr_t)stream));
	pin_free(block);
	char *next = memset(must_alloc(SIZE, NULL), 0, SIZE);

	ck_assert_int_eq(write(gate[1], "", 1), 1);
	assert_ok(pin_wait_holds());
	CU(cuStreamQuery(stream));
	CU(cuMemcpyDtoH_v2(next, device_buffer, SIZE));
	ck_assert(has_pattern(next, SIZE, 1));
}
END_TEST

START_TEST(a_capture_is_not_spoiled)
{
	CUgraph graph;

	set_up(_i);
	CUstream stream = new_stream();

	CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	char *block = must_alloc(LARGE, NULL);

	assert_error(pin_hold_device(block, "cuda", (uintptr_t)stream), ENOTSUP, "capturing");
	CU(cuStreamEndCapture(stream, &graph));
	CU(cuGraphDestroy(graph));
	assert_copies(block, LARGE);
}
END_TEST

START_TEST(pinning_recovers_from_the_end_of_a_context)
{
	set_up(_i % METHODS);
	if (_i >= METHODS)
		use_own_context(0);
	char *old = must_alloc(1000, NULL);
	bool survives = query_block(old).method == PIN_METHOD_REGISTER;

	end_current_context();
	use_primary(0);
	pin_trim();
	if (survives)
		assert_copies(old, 1000);
	pin_free(old);
	assert_copies(must_alloc(1000, NULL), 1000);
}
END_TEST

/* Asks in a child, because a started driver is of no use after Check's fork. */
static bool has_device(void)
{
	pid_t child = fork();
	int status;

	if (child == 0)
		_exit(!load_cuda(GPU_DRIVER, BY_REGISTER) || cuda_api.cuInit(0) != CUDA_SUCCESS);
	return waitpid(child, &status, 0) == child && status == 0;
}

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "gpu");

	/* A path names the fake, which must never be skipped. */
	if (!strchr(GPU_DRIVER, '/') && !has_device())
		skip_program("there is no CUDA driver with a device");
	tcase_add_loop_test(tcase, blocks_are_pinned_and_copy_correctly, 0, METHODS);
	tcase_add_test(tcase, the_callers_memory_is_pinned_or_borrowed);
	tcase_add_loop_test(tcase, a_hold_protects_a_pending_copy, 0, METHODS);
	tcase_add_loop_test(tcase, a_capture_is_not_spoiled, 0, METHODS);
	tcase_add_loop_test(tcase, pinning_recovers_from_the_end_of_a_context, 0, 2 * METHODS);
}
