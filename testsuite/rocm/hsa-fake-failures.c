/* hsa-fake-failures.c - each call of the HSA runtime fails in turn, as only a fake's can. */
#include "faked.h"
#include "hsa-host.h"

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
		assert_fake_reaches(address, size);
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

	load_fakes(trial->plugins);
	capture_warnings();
	(trial->persists ? hsa->fail_from : hsa->fail_nth)(NULL, trial->nth, 0);
	exercise();
	trial->was_injected = hsa->failures() > 0;
	hsa->stop_failing();
	pin_free(new_block(2 * MIB, NULL));
	if (trial->persists && strstr(captured_warnings(), "would not take back"))
		return; /* the driver refused even to undo half an allocation */
	assert_fakes_are_empty();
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

/* The program's own reference would expose an unpaired hsa_shut_down(). */
START_TEST(a_half_started_plugin_leaves_the_program_its_runtime)
{
	int refusals = 0;

	setenv("FAKE_HSA_GPUS", "2", 1);
	setenv("FAKE_HSA_NODES", "2", 1);
	open_plugin();
	load_fakes("none");
	ck_assert_hsa(HSA(hsa_init)());
	for (uint64_t nth = 1; hsa->failures() == nth - 1; nth++) {
		reason[0] = '\0';
		hsa->fail_nth(NULL, nth, 0);
		int error = _i ? join_plugin() : start_plugin();

		hsa->stop_failing();
		if (error) {
			ck_assert_contains(reason, "HSA_STATUS_ERROR (0x1000)");
			refusals++;
		} else {
			ck_assert_int_eq(offer.device_count, 2);
			plugin->stop(plugin->user_data);
		}
		ck_assert_int_eq(hsa_extras->references(), 1);
	}
	ck_assert_int_gt(refusals, 20);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "failures");

	if (can_lock(4 * MIB, "failing each HSA call"))
		tcase_add_loop_test(tests, each_call_fails_in_turn, 0,
				    2 * ORDER_COUNT * METHOD_COUNT);
	tcase_add_loop_test(tests, a_half_started_plugin_leaves_the_program_its_runtime, 0, 2);
}
