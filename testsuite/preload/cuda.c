/* cuda.c - a program linked with libcuda: the heap stays unknown to CUDA until it asks, and then
 * follows its choice of device and its resets. */
#include "cuda-program.h"
#include "scenario.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/personality.h>
#include <unistd.h>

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

/* The fake reads its devices in cuInit, as the driver does CUDA_VISIBLE_DEVICES. */
static void the_program_chooses_its_device_in_main(void)
{
	char *block = must_malloc(LARGE);

	assert_ok(pin_wait_registered());
	setenv("FAKE_CUDA_DEVICES", "4", 1);
	assert_cuda(cuInit(0));
	assert_ok(pin_wait_registered());
	ck_assert_int_eq(fake_cuda_control.contexts_started(), 0);
	use_device(2);
	assert_ok(pin_wait_registered());
	ck_assert(fake_control.covers(block, LARGE));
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

static void a_context_of_the_programs_own_serves(void)
{
	char *block = must_malloc(LARGE);
	CUcontext context;

	assert_cuda(cuInit(0));
	assert_cuda(cuCtxCreate_v2(&context, 0, 0));
	ck_assert(!fake_control.touches(block, LARGE));
	assert_ok(pin_wait_registered());
	ck_assert(fake_control.covers(block, LARGE));
	block = must_malloc(3 * MIB);
	await(fake_control.covers(block, 3 * MIB));
	ck_assert_int_eq(fake_cuda_control.contexts_started(), 1);
}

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
	/* Until CUDA has the heap, a block past a user's memlock limit earns a warning. */
	assert_ok(pin_wait_registered());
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

/* Each makes the program, or pinalloc, use CUDA in one more way than the last. */
static void use_cuda_without_asking(int ways)
{
	use_device(0);
	if (ways > 0)
		ck_assert_int_eq(pin_state(must_alloc(KIB, NULL)), PIN_STATE_DEVICE);
	if (ways > 1) {
		char *held = must_malloc(KIB);

		assert_ok(pin_hold_device(held, "cuda", 0));
		heap.free(held);
		pin_trim();
	}
}

static void assert_as_with_glibc(char *block, size_t size)
{
	struct upload upload = begin_upload(block, size);
	unsigned int type;

	fill_pattern(block, size, 2);
	ck_assert(arrives_intact(upload, size));
	assert_cuda(cuMemcpyDtoHAsync_v2(block, upload.target, size, upload.stream));
	ck_assert(has_pattern(block, size, 1));
	ck_assert_int_eq(
		cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)block),
		CUDA_ERROR_INVALID_VALUE);
	assert_cuda(cuMemHostRegister_v2(block, size, 0));
	assert_cuda(cuMemHostUnregister(block));
	assert_locked(block, size);
}

static void the_heap_is_locked_and_unknown_to_cuda(void)
{
	char *oldest = must_malloc(LARGE);

	for (int ways = 0; ways < 3; ways++) {
		use_cuda_without_asking(ways);
		char *large = must_malloc(LARGE);

		usleep(100 * 1000); /* for a helper thread, if there is one, to do its worst */
		assert_as_with_glibc(oldest, LARGE);
		assert_as_with_glibc(large, LARGE);
		assert_as_with_glibc(must_malloc(100), 100);
	}
	assert_ok(pin_wait_registered());
	ck_assert(fake_control.covers(oldest, LARGE));
}

static void nothing_watches_for_a_context(void)
{
	fake_control.exempt_thread(true);
	use_device(0);
	fake_control.exempt_thread(false);
	exercise_heap();
	ck_assert_int_eq(count_threads(), 1);
	ck_assert_uint_eq(fake_control.calls(NULL), 0);
}

static void a_driver_without_the_heap_lifts_no_limit(void)
{
	use_cuda_without_asking(1);
	limit_memlock(USERS_LIMIT);
	ck_assert_ptr_null(heap.malloc(2 * USERS_LIMIT));
	assert_ok(pin_wait_registered());
	new_registered(2 * USERS_LIMIT);
}

static void nor_does_one_that_locks_nothing(void)
{
	use_device(0);
	assert_ok(pin_wait_registered());
	limit_memlock(USERS_LIMIT);
	ck_assert_ptr_null(heap.malloc(2 * USERS_LIMIT));
}

static void one_block_can_be_registered_alone(void)
{
	use_device(0);
	char *block = must_malloc(KIB);
	char *neighbour = must_malloc(KIB);

	assert_ok(pin_register(block, KIB));
	ck_assert(fake_control.covers(block, KIB) && !fake_control.touches(neighbour, KIB));
	ck_assert_int_eq(pin_state(block), PIN_STATE_DEVICE);
	ck_assert_str_eq(query_block(block).plugins[0], "cuda");
	ck_assert_ptr_eq(pin_device_pointer(block, "cuda"), block);
	assert_locked(neighbour, KIB);
	assert_ok(pin_unregister(block, KIB));
	ck_assert(!fake_control.touches(block, KIB));
	assert_locked(block, KIB);
}

static void a_hold_keeps_a_block_that_cuda_does_not_know(void)
{
	use_device(0);
	char *block = must_malloc(LARGE);
	struct upload upload = begin_upload(block, LARGE);

	assert_ok(pin_hold_device(block, "cuda", (uintptr_t)upload.stream));
	heap.free(block);
	ck_assert(!ranges_overlap(must_malloc(LARGE), LARGE, block, LARGE));
	ck_assert(arrives_intact(upload, LARGE));
	must_malloc(3 * MIB);
	await(current_stats().held_bytes == 0);
	ck_assert_uint_eq(fake_control.range_count(), 0);
}

/* Or pin_alloc would start the fake HSA runtime, which takes the heap. */
static void *keep_allocating(void *is_over)
{
	while (!*(atomic_bool *)is_over)
		exercise_heap();
	return NULL;
}

static void use_inherited_heap(void *block)
{
	ck_assert(has_pattern(block, LARGE, 1));
	heap.free(block);
	exercise_heap();
	ck_assert_int_eq(fflush(NULL), 0);
}

/* The personality has the kernel give an old release.  With a thread and a FILE, glibc touches the
 * heap in the child before any handler runs. */
static void the_device_keeps_the_heap_over_a_fork(void)
{
	atomic_bool is_over = false;

	personality(UNAME26);
	if (is_linux_itself("the device's view"))
		setenv("FAKE_CUDA_FORK_MOVES", "1", 1);
	FILE *file = must_succeed(fopen("/dev/null", "we"));

	use_device(0);
	char *block = new_registered(LARGE);
	pthread_t thread = start_thread(keep_allocating, &is_over);

	ck_assert(fake_control.covers(file, 1));
	for (int round = 0; round < 20; round++) {
		fill_pattern(block, LARGE, 1);
		in_child(use_inherited_heap, block);
		fill_pattern(block, LARGE, 2);
		ck_assert(fake_control.sees(block, LARGE));
	}
	is_over = true;
	join_thread(thread);
	fclose(file);
}

#define CUDA_ALONE "PINALLOC_PLUGINS=cuda "

void add_tests(Suite *suite)
{
	static const struct scenario scenarios[] = {
		SCENARIO(the_heap_is_locked_and_unknown_to_cuda, .settings = CUDA_ALONE),
		SCENARIO(nothing_watches_for_a_context),
		SCENARIO(a_driver_without_the_heap_lifts_no_limit,
			 .settings = CUDA_ALONE "PINALLOC_STRICT=1"),
		SCENARIO(nor_does_one_that_locks_nothing,
			 .settings = "PINALLOC_STRICT=1 FAKE_CUDA_ATTRIBUTE_100=1"),
		SCENARIO(one_block_can_be_registered_alone, .settings = CUDA_ALONE),
		SCENARIO(a_hold_keeps_a_block_that_cuda_does_not_know),
		SCENARIO(the_program_chooses_its_device_in_main),
		SCENARIO(a_worker_forked_before_a_device_is_chosen),
		SCENARIO(the_heap_is_registered_again_after_a_reset),
		SCENARIO(the_device_keeps_the_heap_over_a_fork, .settings = CUDA_ALONE),
		SCENARIO(a_reset_device_is_not_started_again),
		SCENARIO(a_context_of_the_programs_own_serves),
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
