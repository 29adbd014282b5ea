/* hsa-failures.c - HSA calls that fail give clean errors and leave nothing behind. */
#include "vendors.h"

static const char *const orders[] = { "hsa", "cuda,hsa", "hsa,cuda" };
enum { ORDER_COUNT = COUNT_OF(orders), BLOCKS = 3 };

struct trial {
	const char *plugins;
	uint64_t nth;
	bool persists;
	bool was_injected; /* set by the child */
};

/* Whatever failed, pinalloc's account of the bytes must match the driver's. */
static void assert_truthful(const void *address, size_t size)
{
	ck_assert_int_ge(pin_state(address), PIN_STATE_LOCKED);
	ck_assert_int_eq(is_known_to(address, "hsa"), hsa->covers(address, size));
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
		ck_assert(!hsa->touches(page, 100) && !cuda->touches(page, 100));
	}
	for (int i = 0; i < BLOCKS; i++)
		pin_free(blocks[i]);
	pin_trim();
}

static void run_trial(void *arg)
{
	struct trial *trial = arg;

	load_vendors(trial->plugins);
	capture_warnings();
	(trial->persists ? hsa->fail_from : hsa->fail_nth)(NULL, trial->nth, 0);
	exercise();
	trial->was_injected = hsa->failures() > 0;
	hsa->stop_failing();
	pin_free(new_block(2 * MIB, NULL));
	if (trial->persists && strstr(captured_warnings(), "would not take back"))
		return; /* the driver refused even to undo half an allocation */
	assert_all_released();
	ck_assert_uint_eq(status_bytes("VmLck"), 0);
	if (!trial->persists)
		ck_assert_int_eq(hsa_extras->references(), pin_find_device("hsa", 0) >= 0);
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
	ck_assert_uint_gt(trial->nth, 25);
}
END_TEST

START_TEST(the_drivers_limit_is_named)
{
	setenv("FAKE_HSA_MAX_MAPPED", "0x800000", 1);
	use_method(_i);
	load_vendors("hsa");
	assert_null(pin_alloc(9 * MIB, NULL), ENOMEM, "HSA_STATUS_ERROR_OUT_OF_RESOURCES");

	/* Idle regions make room. */
	pin_free(new_block(5 * MIB, NULL));
	assert_hsa_reaches(new_block(7 * MIB, NULL), 7 * MIB);
}
END_TEST

START_TEST(a_request_above_the_pools_maximum_fails)
{
	setenv("FAKE_HSA_MAX_ALLOCATION", "0x100000", 1);
	use_method(BY_DRIVER);
	load_vendors("hsa");
	ck_assert_ptr_null(pin_alloc(2 * MIB, NULL));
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
	hsa->fail_from(NULL, 1, 0);
	char *block = new_block(MIB, allocator);

	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	ck_assert_ptr_null(pin_device_pointer(block, "hsa"));
	ck_assert_uint_eq(current_stats().downgrades_driver, 1);
	ck_assert_int_eq(captured_warning_count(), 1);
	ck_assert_contains(captured_warnings(), "hsa_amd_");
}
END_TEST

START_TEST(memory_stays_mapped_until_the_driver_lets_go)
{
	use_method(_i);
	load_vendors("hsa");
	capture_warnings();
	char *block = new_block(MIB, NULL);

	hsa->fail_from(_i == BY_DRIVER ? "hsa_amd_memory_pool_free" : "hsa_amd_memory_unlock", 1,
		       0);
	pin_free(block);
	pin_trim();
	ck_assert(hsa->covers(block, MIB));
	ck_assert(is_mapped(block));
	hsa->stop_failing();
	assert_all_released();
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "failures");

	if (can_lock(4 * MIB, "failing each HSA call"))
		tcase_add_loop_test(tests, each_call_fails_in_turn, 0,
				    2 * ORDER_COUNT * METHOD_COUNT);
	tcase_add_loop_test(tests, the_drivers_limit_is_named, 0, METHOD_COUNT);
	tcase_add_test(tests, a_request_above_the_pools_maximum_fails);
	tcase_add_loop_test(tests, the_fallback_trait_follows_a_failure, 0, METHOD_COUNT);
	tcase_add_loop_test(tests, memory_stays_mapped_until_the_driver_lets_go, 0, METHOD_COUNT);
}
