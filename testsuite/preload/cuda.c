/* cuda.c - a program linked with libcuda: its choice of device, resets, and the known limits. */
#include "cuda-program.h"
#include "scenario.h"

extern const struct fake_control fake_control;
extern const struct fake_cuda_control fake_cuda_control;

static void use_device(CUdevice device)
{
	CUcontext context;

	assert_cuda(cuInit(0));
	assert_cuda(cuDevicePrimaryCtxRetain(&context, device));
	assert_cuda(cuCtxSetCurrent(context));
}

static char *new_registered(size_t size)
{
	char *block = must_malloc(size);

	assert_ok(pin_wait_registered());
	ck_assert(fake_control.covers(block, size));
	return block;
}

static void let_the_helper_look(void)
{
	uint64_t calls = fake_control.calls("cuDeviceGetCount");

	await(fake_control.calls("cuDeviceGetCount") >= calls + 3);
}

/* The fake reads its devices in cuInit, as the driver does CUDA_VISIBLE_DEVICES. */
static void the_program_chooses_its_device_in_main(void)
{
	char *block = must_malloc(LARGE);

	let_the_helper_look();
	setenv("FAKE_CUDA_DEVICES", "4", 1);
	assert_cuda(cuInit(0));
	let_the_helper_look();
	assert_ok(pin_wait_registered());
	ck_assert_int_eq(fake_cuda_control.contexts_started(), 0);
	use_device(2);
	await(fake_control.covers(block, LARGE));
	ck_assert_int_eq(fake_cuda_control.contexts_started(), 1);
	ck_assert_int_eq(fake_cuda_control.primary_references(0), 0);
}

/* The fake aborts if it is called here. */
static void keep_off_the_driver(void *unused)
{
	(void)unused;
	exercise_heap();
	assert_ok(pin_wait_registered());
	ck_assert_int_eq(count_threads(), 1);
}

static void a_worker_forked_before_a_device_is_chosen(void)
{
	assert_cuda(cuInit(0));
	in_child(keep_off_the_driver, NULL);
}

static void the_heap_is_registered_again_after_a_reset(void)
{
	use_device(0);
	char *block = new_registered(LARGE);

	fill_pattern(block, LARGE, 1);
	assert_cuda(cuDevicePrimaryCtxReset_v2(0));
	use_device(0);
	char *later = must_malloc(3 * MIB);

	await(fake_control.covers(later, 3 * MIB) && fake_control.covers(block, LARGE));
	ck_assert(has_pattern(block, LARGE, 1));
}

/* Programs reset a device to give it up, and go on allocating. */
static void a_reset_device_is_not_started_again(void)
{
	use_device(0);
	new_registered(LARGE);
	assert_cuda(cuDevicePrimaryCtxReset_v2(0));
	char *block = must_malloc(3 * MIB);

	assert_ok(pin_wait_registered());
	ck_assert_int_eq(fake_cuda_control.contexts_started(), 1);
	use_device(0);
	assert_ok(pin_wait_registered());
	ck_assert(fake_control.covers(block, 3 * MIB));
}

static void another_context_needs_pin_wait_registered(void)
{
	char *block = must_malloc(LARGE);
	CUcontext context;

	assert_cuda(cuInit(0));
	assert_cuda(cuCtxCreate_v2(&context, 0, 0));
	let_the_helper_look();
	ck_assert(!fake_control.touches(block, LARGE));
	assert_ok(pin_wait_registered());
	ck_assert(fake_control.covers(block, LARGE));
	block = must_malloc(3 * MIB);
	await(fake_control.covers(block, 3 * MIB));
	ck_assert_int_eq(fake_cuda_control.contexts_started(), 1);
}

/* The helper cannot see this context, so the hold itself must find the plugin and join it. */
static void a_hold_joins_the_plugin_whatever_the_case(void)
{
	CUcontext context;

	assert_cuda(cuInit(0));
	assert_cuda(cuCtxCreate_v2(&context, 0, 0));
	assert_ok(pin_hold_device(must_malloc(KIB), "CUDA", 0));
	assert_ok(pin_wait_holds());
}

/* Only the helper may unregister a region, so malloc waits for it to free the budget. */
static void registered_regions_make_room_in_the_budget(void)
{
	use_device(0);
	capture_warnings();
	for (size_t size = 9 * MIB; size <= 13 * MIB; size += 2 * MIB)
		heap.free(new_registered(size));
	ck_assert_str_eq(captured_warnings(), "");
}

struct upload {
	CUstream stream;
	CUdeviceptr target;
};

/* Of a block filled with pattern 1, on a stream that is busy with something else. */
static struct upload begin_upload(char *block, size_t size)
{
	struct upload upload;

	fill_pattern(block, size, 1);
	assert_cuda(cuMemAlloc_v2(&upload.target, size));
	assert_cuda(cuStreamCreate(&upload.stream, CU_STREAM_NON_BLOCKING));
	fake_cuda_control.pause_stream(upload.stream, true);
	assert_cuda(cuMemcpyHtoDAsync_v2(upload.target, block, size, upload.stream));
	return upload;
}

static bool arrives_intact(struct upload upload, size_t size)
{
	static char copy[LARGE];

	fake_cuda_control.pause_stream(upload.stream, false);
	assert_cuda(cuStreamSynchronize(upload.stream));
	assert_cuda(cuMemcpyDtoH_v2(copy, upload.target, size));
	return has_pattern(copy, size, 1);
}

static bool survives_early_overwrite(char *block, size_t size)
{
	struct upload upload = begin_upload(block, size);

	fill_pattern(block, size, 2);
	return arrives_intact(upload, size);
}

static void an_early_overwrite_is_safe_only_while_pageable(void)
{
	use_device(0);
	ck_assert(!survives_early_overwrite(new_registered(LARGE), LARGE));
	ck_assert(survives_early_overwrite(must_malloc(KIB), KIB));
}

static bool survives_early_free(bool is_held)
{
	char *block = new_registered(KIB);
	struct upload upload = begin_upload(block, KIB);

	if (is_held)
		assert_ok(pin_hold_device(block, "cuda", (uintptr_t)upload.stream));
	heap.free(block);
	fill_pattern(must_malloc(KIB), KIB, 2);
	return arrives_intact(upload, KIB);
}

static void an_early_free_needs_a_hold(void)
{
	use_device(0);
	ck_assert(!survives_early_free(false));
	ck_assert(survives_early_free(true));
}

static void the_heap_is_already_registered(void)
{
	use_device(0);
	char *block = new_registered(LARGE);
	char *pages = map_pages(1);

	ck_assert_int_eq(cuMemHostRegister_v2(block, LARGE, 0),
			 CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
	assert_ok(pin_register(block, LARGE));
	assert_ok(pin_unregister(block, LARGE));
	ck_assert(fake_control.covers(block, LARGE));
	assert_cuda(cuMemHostRegister_v2(pages, page_size(), 0));
}

static void a_passing_registration_is_not_borrowed(void)
{
	use_device(0);
	char *block = new_registered(4 * LARGE);
	pin_info_t info = query_block(block);

	/* A reset is the one way to have the program's registration come first. */
	assert_cuda(cuDevicePrimaryCtxReset_v2(0));
	use_device(0);
	assert_cuda(cuMemHostRegister_v2(info.region, info.region_size, 0));
	capture_warnings();
	ck_assert_int_eq(pin_wait_registered(), EIO);
	ck_assert_int_ne(pin_state(block), PIN_STATE_DEVICE);
	assert_cuda(cuMemHostUnregister(info.region));
	assert_ok(pin_wait_registered());
	ck_assert(fake_control.covers(block, 4 * LARGE));
}

static void without_plugins_the_program_may_register(void)
{
	use_device(0);
	char *block = must_malloc(LARGE);

	assert_ok(pin_wait_registered());
	assert_cuda(cuMemHostRegister_v2(block, LARGE, 0));
	assert_cuda(cuMemHostUnregister(block));
}

void add_tests(Suite *suite)
{
	static const struct scenario scenarios[] = {
		SCENARIO(the_program_chooses_its_device_in_main),
		SCENARIO(a_worker_forked_before_a_device_is_chosen),
		SCENARIO(the_heap_is_registered_again_after_a_reset),
		SCENARIO(a_reset_device_is_not_started_again),
		SCENARIO(another_context_needs_pin_wait_registered),
		SCENARIO(a_hold_joins_the_plugin_whatever_the_case),
		SCENARIO(registered_regions_make_room_in_the_budget,
			 .settings = "PINALLOC_MAX=16M"),
		SCENARIO(an_early_overwrite_is_safe_only_while_pageable,
			 .settings = "PINALLOC_MIN_SIZE=64k"),
		SCENARIO(an_early_free_needs_a_hold),
		SCENARIO(the_heap_is_already_registered),
		SCENARIO(a_passing_registration_is_not_borrowed),
		SCENARIO(without_plugins_the_program_may_register,
			 .settings = "PINALLOC_PLUGINS=none"),
	};

	add_scenarios(suite, scenarios, COUNT_OF(scenarios));
}
