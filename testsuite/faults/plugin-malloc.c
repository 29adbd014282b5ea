/* plugin-malloc.c - fail each of the plugins' own calls to calloc and realloc in turn. */
#include "support/helpers.h"

#include "fakes/fake.h"

#define EXPORT __attribute__((visibility("default")))

void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

static const struct {
	const char *plugin;
	const char *driver;
} vendors[] = { { "cuda", TEST_BUILD_DIR FAKE_CUDA_FILE },
		{ "hsa", TEST_BUILD_DIR FAKE_HSA_FILE } };

static int *calls_left; /* shared with the trials; the call that brings it to 0 fails */

static bool is_due(const void *caller)
{
	Dl_info file;

	return calls_left && dladdr(caller, &file) &&
	       strncmp(basename(file.dli_fname), "pinalloc-", strlen("pinalloc-")) == 0 &&
	       --*calls_left == 0;
}

EXPORT void *calloc(size_t count, size_t size)
{
	return is_due(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

EXPORT void *realloc(void *block, size_t size)
{
	return is_due(__builtin_return_address(0)) ? NULL : __libc_realloc(block, size);
}

static void hold_on_default_stream(char *block, const struct fake_control *driver)
{
	void *library = dlopen(vendors[0].driver, RTLD_NOW);
	int (*retain)(void **, int) = dlsym(library, "cuDevicePrimaryCtxRetain");
	int (*set_current)(void *) = dlsym(library, "cuCtxSetCurrent");
	void *context;

	ck_require(driver->is_started() && retain(&context, 0) == 0 && set_current(context) == 0,
		   "no context");
	if (pin_hold_device(block, "cuda", 0) != 0) {
		ck_assert_contains(pin_last_error(), "calloc");
		assert_ok(pin_hold_device(block, "cuda", 0));
	}
}

static void run_trial(void *path)
{
	const struct fake_control *driver = fake_open(path);

	ck_require(driver, "%s", dlerror());
	capture_warnings();
	if (pin_device_count() == 0) {
		ck_assert_contains(captured_warnings(), "memory");
		ck_assert_int_eq(driver->object_count(), 0);
		return;
	}
	char *block = pin_alloc(100, NULL) ?: must_alloc(100, NULL);

	ck_assert(driver->covers(block, 100));
	if (pin_find_device("cuda", 0) == 0)
		hold_on_default_stream(block, driver);
	pin_free(block);
	assert_ok(pin_wait_holds());
	pin_trim();
	ck_assert_uint_eq(driver->range_count(), 0);
}

START_TEST(each_call_fails_in_turn)
{
	int nth = 0;

	setenv("PINALLOC_PLUGINS", vendors[_i].plugin, 1);
	calls_left = map_shared(sizeof(*calls_left));
	do {
		*calls_left = ++nth;
		in_child(run_trial, (void *)vendors[_i].driver);
	} while (*calls_left <= 0);
	ck_assert_int_gt(nth, 1);
}
END_TEST

void add_tests(Suite *suite)
{
	tcase_add_loop_test(add_case(suite, "malloc"), each_call_fails_in_turn, 0,
			    COUNT_OF(vendors));
}
