/* constructor.c - a runtime calls us from its constructor, while another thread starts the targets.
 */
#include "fakes/fake.h"
#include "support/plugin-helpers.h"

#include <unistd.h>

enum call { ATTACH, ALLOCATE, INIT, REGISTER, PLACE, ATTACH_AND_DETACH, CALL_COUNT };

static struct toy runtime;
static enum call call;
static atomic_bool is_constructing;

PIN_EXPORT void in_constructor(void);

void in_constructor(void)
{
	is_constructing = true;
	usleep(100 * 1000); /* for the other thread to reach the loader */
	if (call == ATTACH || call == ATTACH_AND_DETACH)
		assert_ok(toy_attach(&runtime, "runtime", TOY_REGISTERS));
	if (call == ATTACH_AND_DETACH)
		assert_ok(pin_detach_plugin("runtime"));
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

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "constructor");

	tcase_set_timeout(tests, 20); /* under the library's own last resort */
	tcase_add_loop_test(tests, neither_waits_for_the_other, 0, CALL_COUNT);
}
