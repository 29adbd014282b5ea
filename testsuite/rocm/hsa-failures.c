/* hsa-failures.c - what the kernel refuses ROCr gives clean errors and leaves nothing behind.
 *
 * ROCr does not report a failure to give memory back, so that is left to the fake. */
#include "support/vendors.h"

#include <sys/mman.h>

static const char *const orders[] = { "hsa", "cuda,hsa", "hsa,cuda" };
enum { ORDER_COUNT = COUNT_OF(orders), BLOCKS = 3 };

struct trial {
	const char *plugins;
	uint64_t nth;
	bool persists;
	bool was_injected; /* set by the child */
};

/* A lock that fails at its second step leaves an SVM range that no GPU has. */
static bool gpus_have(const void *address, size_t size)
{
	return kfd->covers(address, size) && kfd_range_at(address).gpus != 0;
}

/* Whatever failed, pinalloc's account of the bytes must match the driver's. */
static void assert_truthful(const void *address, size_t size)
{
	ck_assert_int_ge(pin_state(address), PIN_STATE_LOCKED);
	ck_assert_int_eq(is_known_to(address, "hsa"), gpus_have(address, size));
	if (is_known_to(address, "hsa"))
		assert_hsa_reaches(address, size);
	if (was_refused_by(address, "hsa"))
		ck_assert_contains(captured_warnings(), "hsa_amd_");
}

static void exercise(void)
{
	char *page = map_pages(1);
	char *blocks[BLOCKS];

	for (int i = 0; i < BLOCKS; i++) {
		size_t size = (size_t)64 << (7 * i);

		blocks[i] = pin_alloc(size, NULL);
		if (blocks[i]) {
			assert_truthful(memset(blocks[i], 1, size), size);
		} else {
			ck_assert_int_eq(errno, ENOMEM);
			ck_assert_contains(pin_last_error(), "hsa_amd_");
		}
	}
	if (pin_register(page, 100) == 0) {
		assert_truthful(page, 100);
		assert_ok(pin_unregister(page, 100));
	} else {
		ck_assert(!hsa_retains(page, 100) && !cuda->touches(page, 100));
	}
	munmap(page, 100);
	for (int i = 0; i < BLOCKS; i++)
		pin_free(blocks[i]);
	pin_trim();
}

static void run_trial(void *arg)
{
	struct trial *trial = arg;

	capture_warnings();
	start_vendors(trial->plugins);
	(trial->persists ? kfd->fail_from : kfd->fail_nth)(KFD_REGISTER | KFD_MAP, trial->nth, EIO);
	exercise();
	trial->was_injected = kfd->failures() > 0;
	kfd->stop_failing();
	pin_free(new_block(2 * MIB, NULL));
	assert_all_released();
	ck_assert_uint_eq(status_bytes("VmLck"), 0);
	ck_assert_int_eq(drop_hsa_references(), 1);
}

START_TEST(each_call_fails_in_turn)
{
	struct trial *trial = map_shared(sizeof(*trial));

	use_method(_i % METHOD_COUNT);
	*trial = (struct trial){ .plugins = orders[_i / METHOD_COUNT % ORDER_COUNT],
				 .persists = _i >= METHOD_COUNT * ORDER_COUNT };
	do {
		trial->nth++;
		in_child(run_trial, trial);
	} while (trial->was_injected);
	ck_assert_uint_gt(trial->nth, 4);
}
END_TEST

START_TEST(the_drivers_limit_is_named)
{
	use_method(_i);
	start_vendors("hsa");
	/* The kernel counts a pool's allocation, and again its lock. */
	bool is_pools = _i == BY_DRIVER && !locks_by_svm();

	kfd->limit_bytes(is_pools ? 16 * MIB : 8 * MIB);
	assert_null(pin_alloc(9 * MIB, NULL), ENOMEM, "the kernel driver is out of memory");
	assert_null(pin_alloc(17 * MIB, NULL), ENOMEM,
		    is_pools ? "HSA_STATUS_ERROR_OUT_OF_RESOURCES" : "hsa_amd_memory_lock");

	/* Idle regions make room. */
	pin_free(new_block(5 * MIB, NULL));
	assert_hsa_reaches(new_block(7 * MIB, NULL), 7 * MIB);
}
END_TEST

START_TEST(a_request_above_the_pools_maximum_fails)
{
	setenv("KFD_SVM", "0", 1); /* with which no pool is used */
	setenv("KFD_NODE_BYTES", "0x800000", 1);
	use_method(BY_DRIVER);
	load_vendors("hsa");
	ck_assert_ptr_null(pin_alloc(16 * MIB, NULL));
	ck_assert_contains(pin_last_error(), "HSA_STATUS_ERROR_INVALID_ALLOCATION");
	assert_hsa_reaches(new_block(MIB / 2, NULL), MIB / 2);
}
END_TEST

START_TEST(the_fallback_trait_follows_a_failure)
{
	use_method(_i);
	load_vendors("hsa");
	capture_warnings();
	pin_allocator_t *allocator = NEW_ALLOCATOR({ PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB });

	assert_ok(pin_init());
	kfd->fail_from(KFD_REGISTER, 1, EIO);
	char *block = new_block(MIB, allocator);

	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	ck_assert_ptr_null(pin_device_pointer(block, "hsa"));
	ck_assert_uint_eq(current_stats().downgrades_driver, 1);
	ck_assert_int_eq(captured_warning_count(), 1);
	ck_assert_contains(captured_warnings(), "hsa_amd_");
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "failures");

	require_rocm(ROCR_SONAME);
	if (can_lock(4 * MIB, "failing each call of the kernel"))
		tcase_add_loop_test(tests, each_call_fails_in_turn, 0,
				    2 * ORDER_COUNT * METHOD_COUNT);
	tcase_add_loop_test(tests, the_drivers_limit_is_named, 0, METHOD_COUNT);
	tcase_add_test(tests, a_request_above_the_pools_maximum_fails);
	tcase_add_loop_test(tests, the_fallback_trait_follows_a_failure, 0, METHOD_COUNT);
}
