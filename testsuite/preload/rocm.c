/* rocm.c - the malloc replacement beside the real ROCr and HIP. */
#include "rocm/hip-api.h"
#include "scenario.h"

enum { SIZE = 2 * MIB };

static void await_hsa(const char *block)
{
	await(pin_state(block) == PIN_STATE_DEVICE);
	ck_assert_ptr_eq(kfd->resolve(0, pin_device_pointer(block, "hsa"), SIZE), block);
}

static void lock_and_unlock(char *block)
{
	void *agent_address;

	ck_assert_ptr_eq(query_block(block).region, block);
	ck_assert_hsa(HSA(hsa_amd_memory_lock)(block, SIZE / 2, NULL, 0, &agent_address));
	ck_assert_hsa(HSA(hsa_amd_memory_unlock)(block));
	await_hsa(block);
	heap.free(block);
	pin_trim();
	ck_assert(!kfd->touches(block, 1));
}

static void the_program_may_lock_a_block_of_any_age(void)
{
	char *older = must_malloc(SIZE);

	load_rocm(ROCR_SONAME);
	char *newer = must_malloc(SIZE);
	hsa_amd_pointer_info_t info = { .size = sizeof(info) };

	ck_assert_hsa(HSA(hsa_init)());
	ck_assert(!kfd->touches(older, SIZE) && !kfd->touches(newer, SIZE));
	assert_ok(pin_wait_registered());
	await_hsa(older);
	await_hsa(newer);
	ck_assert_hsa(HSA(hsa_amd_pointer_info)(newer, &info, NULL, NULL, NULL));
	ck_assert(info.type == HSA_EXT_POINTER_TYPE_LOCKED || locks_by_svm());
	lock_and_unlock(older);
	lock_and_unlock(newer);
}

/* A copy that waits needs another thread to end the stall. */
static bool survives_early_overwrite(char *block, char *device)
{
	bool may_wait = hip_memory_type(block) == HIP_UNKNOWN_MEMORY;

	fill_pattern(block, SIZE, 1);
	kfd->stall(true);
	pthread_t resumer = may_wait ? stall_for_a_while() : pthread_self();

	HIP_MUST(hipMemcpyAsync, device, block, SIZE, HIP_TO_DEVICE, NULL);
	fill_pattern(block, SIZE, 2);
	kfd->stall(false);
	if (may_wait)
		join_thread(resumer);
	HIP_MUST(hipMemcpy, block, device, SIZE, HIP_TO_HOST);
	return has_pattern(block, SIZE, 1);
}

static void keep_off_hip(void *unused)
{
	uint64_t calls = current_stats().driver_calls;

	(void)unused;
	assert_ok(pin_wait_registered());
	pin_free(must_alloc(100, NULL));
	ck_assert_uint_eq(current_stats().driver_calls, calls);
}

static void hip_gets_the_heap_only_on_request(void)
{
	char *device;

	HIP_MUST(hipMalloc, &device, SIZE);
	char *block = must_malloc(SIZE);

	in_child(keep_off_hip, NULL);
	assert_ok(pin_hold_device(block, "hip", 0));
	ck_assert_int_eq(hip_memory_type(must_alloc(100, NULL)), HIP_HOST_MEMORY);
	ck_assert_int_eq(hip_memory_type(block), HIP_UNKNOWN_MEMORY);
	ck_assert(survives_early_overwrite(block, device));
	HIP_MUST(hipHostRegister, block, SIZE / 2, 0);
	HIP_MUST(hipHostUnregister, block);

	assert_ok(pin_wait_registered());
	await_hsa(block);
	ck_assert_int_eq(hip_memory_type(block), HIP_HOST_MEMORY);
	ck_assert(!survives_early_overwrite(block, device));
	char *later = must_malloc(3 * SIZE);

	await(hip_memory_type(later) == HIP_HOST_MEMORY);
	assert_ok(pin_wait_holds());
	lock_and_unlock(block);
}

static void asking_starts_no_hip(void)
{
	load_rocm(HIP_SONAME);
	assert_ok(pin_wait_registered());
	ck_assert_uint_eq(kfd->calls(KFD_OPEN), 0);
}

/* HIP's compiler alone would pass an ordinary memlock limit. */
#define SETTINGS "PINALLOC_PLUGINS=hsa,hip PINALLOC_QUIET=1"

void add_tests(Suite *suite)
{
	enum { HIP_SCENARIOS = 2 };
	static const struct scenario scenarios[] = {
		SCENARIO(the_program_may_lock_a_block_of_any_age, .settings = SETTINGS),
		SCENARIO(hip_gets_the_heap_only_on_request, .settings = SETTINGS),
		SCENARIO(asking_starts_no_hip, .settings = SETTINGS),
	};
	bool has_hip = runs_if(getenv("TEST_ROCM"), "HIP", "the runtimes that TEST_ROCM names");

	require_rocm(ROCR_SONAME);
	add_scenarios(suite, scenarios, COUNT_OF(scenarios) - (has_hip ? 0 : HIP_SCENARIOS));
}
