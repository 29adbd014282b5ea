/* constructor.c - a library's constructor runs while another thread starts the targets.  It calls
 * us, or waits for that thread. */
#include "fakes/fake.h"
#include "support/plugin-helpers.h"

#include <unistd.h>

enum call { ATTACH, ALLOCATE, INIT, REGISTER, PLACE, ATTACH_AND_DETACH, CALL_COUNT, RUN_A_TEAM };
enum { TEAM = 4 };

static struct toy runtime;
static enum call call;
static atomic_bool is_constructing;

static char *blocks_of_team[TEAM];

/* Each round makes the pool grow, and none may wait anew. */
static void *work_in_team(void *unused)
{
	(void)unused;
	for (int round = 1; round < 16; round++)
		must_alloc((size_t)round * KIB, NULL);
	pin_free_after(must_alloc(100, NULL), "hip", 0);
	return must_alloc(100, NULL);
}

static void run_a_team(void)
{
	pthread_t threads[TEAM];

	for (int i = 0; i < TEAM; i++)
		threads[i] = start_thread(work_in_team, NULL);
	for (int i = 0; i < TEAM; i++)
		blocks_of_team[i] = join_thread(threads[i]);
}

PIN_EXPORT void in_constructor(void);

void in_constructor(void)
{
	is_constructing = true;
	usleep(100 * 1000); /* for the other thread to reach the loader */
	if (call == ATTACH || call == ATTACH_AND_DETACH)
		assert_ok(toy_attach(&runtime, "runtime", TOY_REGISTERS));
	if (call == ATTACH_AND_DETACH)
		assert_ok(pin_detach_plugin("runtime"));
	if (call == RUN_A_TEAM)
		run_a_team();
	if (call == ALLOCATE)
		ck_assert(is_known_to(must_alloc(100, NULL), "cuda"));
	if (call == INIT)
		assert_ok(pin_init());
	if (call == REGISTER)
		assert_ok(pin_register(map_pages(1), page_size()));
	if (call == PLACE)
		must_alloc(100, NEW_ALLOCATOR({ PIN_ATK_PREFERRED_DEVICE, 0 }));
}

static void *load(void *unused)
{
	must_succeed(dlopen(TEST_BUILD_DIR "/testsuite/plugins/.libs/constructed.so", RTLD_NOW));
	return unused;
}

START_TEST(neither_waits_for_the_other)
{
	call = _i;
	must_succeed(dlopen(TEST_BUILD_DIR FAKE_CUDA_FILE, RTLD_NOW));
	setenv("PINALLOC_PLUGINS", "cuda", 1);
	setenv("PINALLOC_STRICT", "1", 1);
	pthread_t loader = start_thread(load, NULL);

	while (!is_constructing)
		usleep(1000);
	char *block = must_alloc(100, NULL);

	join_thread(loader);
	ck_assert(is_known_to(block, "cuda"));
	ck_assert_int_eq(is_known_to(block, "runtime"), call == ATTACH);
}
END_TEST

START_TEST(with_no_plugin_a_team_does_not_meet_the_loader)
{
	call = RUN_A_TEAM;
	load(NULL);
	assert_locked(blocks_of_team[0], 100);
	ck_assert_uint_eq(current_stats().downgrades_registration, 0);
}
END_TEST

/* No further call is made, and still the blocks reach the device. */
START_TEST(a_team_is_served_before_the_start)
{
	call = RUN_A_TEAM;
	must_succeed(dlopen(TEST_BUILD_DIR FAKE_CUDA_FILE, RTLD_NOW));
	setenv("PINALLOC_PLUGINS", "cuda", 1);
	load(NULL);
	ck_assert_uint_gt(current_stats().downgrades_registration, 0);
	for (int i = 0; i < TEAM; i++)
		while (!is_known_to(blocks_of_team[i], "cuda"))
			usleep(1000);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "constructor");

	tcase_set_timeout(tests, 20); /* under the library's own last resort */
	tcase_add_loop_test(tests, neither_waits_for_the_other, 0, CALL_COUNT);
	if (!can_lock(4 * MIB, "the tests of a team"))
		return;
	tcase_add_test(tests, with_no_plugin_a_team_does_not_meet_the_loader);
	tcase_add_test(tests, a_team_is_served_before_the_start);
}
