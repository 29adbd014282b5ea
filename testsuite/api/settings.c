/* settings.c - the PINALLOC_ variables, typed as people type them. */
#include "support/plugin-helpers.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct {
	const char *text;
	uint64_t bytes;
} good_sizes[] = {
	{ "65536", 64 * KIB },  { "64k", 64 * KIB },     { "64K", 64 * KIB },
	{ "64 KiB", 64 * KIB }, { " 64 kb ", 64 * KIB }, { "\t64KIB\n", 64 * KIB },
	{ "8192B", 8 * KIB },   { "3m", 3 * MIB },       { "0.5 MiB", 512 * KIB },
	{ "1.5G", 1536 * MIB }, { "2GB", 2 * GIB },      { "0.25 gib", 256 * MIB },
	{ "010M", 10 * MIB },   { "1T", 1024 * GIB },
};

static const char *const bad_sizes[] = {
	"lots",         "-1",    "64 Q", "64kk",
	"1.5.2G",       "k",     "%",    ".",
	"1,5G",         "64k 2", "%s%n", "99999999999999999999999",
	"17179869184G",
};

static const char *const names[] = {
	"PINALLOC_CACHE_MAX", "PINALLOC_METHOD", "PINALLOC_STRICT",   "PINALLOC_QUIET",
	"PINALLOC_DEBUG",     "PINALLOC_STATS",  "PINALLOC_MIN_SIZE", "PINALLOC_ALLOCATOR",
};
static const char *const unknown_names[] = { "PINALLOC_MAXX", "PINALLOC_MA", "PINALLOC_" };

static const char *const on_words[] = { "1", "on", "true", "yes", "ON", " True ", "YES" };
static const char *const off_words[] = { "0", "off", "false", "no", " Off ", "" };

static const char *const bad_allocators[] = {
	"colour=red",
	"alignment",
	"alignment=",
	"=64",
	"alignment=24",
	"fallback=sometimes",
	"alignment=64,alignment=64",
	"fallback=allocator_fb",
	"pinned=false,pool_size=lots",
	"pinned=false,numa_node=1000",
};

static void report_budget(void *share)
{
	uint64_t *budget = share;

	*budget = current_stats().budget_bytes;
}

static void assert_one_warning_naming(const char *name)
{
	ck_assert_msg(captured_warning_count() == 1, "warnings: \"%s\"", captured_warnings());
	ck_assert_contains(captured_warnings(), name);
}

/* Settings are read once, so each other value needs a process of its own. */
static uint64_t budget_with(const char *setting)
{
	uint64_t *shared = map_shared(sizeof(*shared));

	if (setting)
		setenv("PINALLOC_MAX", setting, 1);
	in_child(report_budget, shared);
	unsetenv("PINALLOC_MAX");
	return *shared;
}

START_TEST(size_is_understood)
{
	setenv("PINALLOC_MAX", good_sizes[_i].text, 1);
	capture_warnings();
	ck_assert_uint_eq(current_stats().budget_bytes, good_sizes[_i].bytes);
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

START_TEST(percentages_are_of_usable_memory_and_the_default_is_ninety)
{
	double all = (double)budget_with("100%");
	double tolerance = (double)MIB;

	ck_assert(all > 0 && all <= (double)sysconf(_SC_PHYS_PAGES) * (double)page_size());
	ck_assert_double_eq_tol((double)budget_with("50%"), all / 2, tolerance);
	ck_assert_double_eq_tol((double)budget_with(" 12.5 % "), all / 8, tolerance);
	ck_assert_double_eq_tol((double)budget_with(NULL), all * 0.9, tolerance);
}
END_TEST

START_TEST(bad_size_gives_one_message_and_the_default)
{
	uint64_t usual = budget_with(NULL);

	setenv("PINALLOC_MAX", bad_sizes[_i], 1);
	capture_warnings();
	use_small_blocks();
	ck_assert_uint_eq(current_stats().budget_bytes, usual);
	assert_one_warning_naming("PINALLOC_MAX");
	ck_assert_contains(captured_warnings(), bad_sizes[_i]);
}
END_TEST

START_TEST(every_setting_reports_a_bad_value)
{
	char long_value[10 * KIB] = "";

	setenv(names[_i / 2], _i % 2 ? memset(long_value, 'x', sizeof(long_value) - 1) : "maybe",
	       1);
	capture_warnings();
	assert_locked(must_alloc(64, NULL), 64);
	assert_one_warning_naming(names[_i / 2]);
}
END_TEST

START_TEST(unknown_name_gives_one_message_on_stderr)
{
	setenv(unknown_names[_i], "4k", 1);
	setenv("PINALLOCATOR", "is not ours", 1);
	const char *output = stderr_of(use_small_blocks);

	ck_assert_ptr_eq(strstr(output, "pinalloc: "), output);
	ck_assert_contains(output, unknown_names[_i]);
	ck_assert_ptr_eq(strchr(output, '\n'), output + strlen(output) - 1);
}
END_TEST

START_TEST(long_unknown_name_is_reported_too)
{
	char name[KIB] = "PINALLOC_";

	memset(name + strlen(name), 'X', sizeof(name) - sizeof("PINALLOC_"));
	setenv(name, "1", 1);
	capture_warnings();
	use_small_blocks();
	assert_one_warning_naming("PINALLOC_XXXX");
}
END_TEST

static void lock_a_new_region(void)
{
	must_alloc(MIB, NULL);
}

START_TEST(end_of_a_trace_is_reported_unless_quiet)
{
	int file = memfd_create("trace", MFD_ALLOW_SEALING);
	char path[32];

	snprintf(path, sizeof(path), "/proc/%%p/fd/%d", file);
	setenv("PINALLOC_TRACE", path, 1);
	setenv("PINALLOC_QUIET", _i ? "1" : "0", 1);
	use_small_blocks();
	ck_assert_int_eq(fcntl(file, F_ADD_SEALS, F_SEAL_GROW), 0);
	const char *output = stderr_of(lock_a_new_region);

	if (_i)
		ck_assert_str_eq(output, "");
	else
		ck_assert_contains(output, "the trace ends here");
}
END_TEST

static void suffer_a_downgrade(void)
{
	must_alloc(2, NEW_ALLOCATOR({ PIN_ATK_POOL_SIZE, 1 },
				    { PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB }));
}

START_TEST(quiet_hides_warnings_but_still_counts)
{
	setenv("PINALLOC_QUIET", on_words[_i], 1);
	ck_assert_str_eq(stderr_of(suffer_a_downgrade), "");
	ck_assert_uint_eq(current_stats().downgrades_pool_size, 1);
}
END_TEST

START_TEST(quiet_can_be_turned_off)
{
	setenv("PINALLOC_QUIET", off_words[_i], 1);
	capture_warnings();
	suffer_a_downgrade();
	assert_one_warning_naming("pool_size");
}
END_TEST

START_TEST(debug_explains_and_the_default_is_silence)
{
	setenv("PINALLOC_DEBUG", _i ? "yes" : "no", 1);
	const char *output = stderr_of(use_small_blocks);

	if (_i)
		ck_assert_contains(output, "mlock");
	else
		ck_assert_str_eq(output, "");
}
END_TEST

START_TEST(strict_allows_a_fallback_that_was_asked_for)
{
	setenv("PINALLOC_STRICT", "on", 1);
	capture_warnings();
	suffer_a_downgrade();
	ck_assert_uint_eq(current_stats().downgrades_pool_size, 1);
}
END_TEST

START_TEST(allocator_setting_shapes_only_the_default_allocator)
{
	setenv("PINALLOC_ALLOCATOR",
	       _i ? " Alignment = 4 KiB , POOL_SIZE=10000,Fallback= DEFAULT_MEM_FB , pinned=Yes,"
		  : "alignment=4096,pool_size=10000,fallback=default_mem_fb,sync_hint=private",
	       1);
	capture_warnings();
	for (int i = 0; i < 12; i++) {
		char *block = must_alloc(1000, NULL);

		ck_assert_uint_eq((uintptr_t)block % 4096, 0);
		ck_assert_int_eq(pin_state(block), i < 10 ? PIN_STATE_LOCKED : PIN_STATE_PAGEABLE);
	}
	assert_one_warning_naming("pool_size");
	assert_locked(must_alloc(20000, must_succeed(pin_init_allocator(0, NULL))), 20000);
}
END_TEST

START_TEST(bad_allocator_setting_gives_one_message_and_the_default)
{
	setenv("PINALLOC_ALLOCATOR", bad_allocators[_i], 1);
	capture_warnings();
	use_small_blocks();
	assert_locked(must_alloc(64, NULL), 64);
	assert_one_warning_naming("PINALLOC_ALLOCATOR");
	ck_assert_str_eq(pin_last_error(), "");
}
END_TEST

START_TEST(method_setting_overrides_the_provider)
{
	static const struct {
		const char *name, *value;
		pin_method_t method;
	} cases[] = {
		{ "PINALLOC_METHOD", "", PIN_METHOD_DRIVER },
		{ "PINALLOC_METHOD", "driver", PIN_METHOD_DRIVER },
		{ "PINALLOC_METHOD", " Register ", PIN_METHOD_REGISTER },
		{ "PINALLOC_ALLOCATOR", "method=register", PIN_METHOD_REGISTER },
	};

	setenv(cases[_i].name, cases[_i].value, 1);
	attach_test_device(-1);
	ck_assert_int_eq(query_block(must_alloc(64, NULL)).method, cases[_i].method);
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(4 * MIB, "settings"))
		return;
	TCase *tcase = add_case(suite, "settings");

	tcase_add_loop_test(tcase, size_is_understood, 0, COUNT_OF(good_sizes));
	tcase_add_test(tcase, percentages_are_of_usable_memory_and_the_default_is_ninety);
	tcase_add_loop_test(tcase, bad_size_gives_one_message_and_the_default, 0,
			    COUNT_OF(bad_sizes));
	tcase_add_loop_test(tcase, every_setting_reports_a_bad_value, 0, 2 * COUNT_OF(names));
	tcase_add_loop_test(tcase, unknown_name_gives_one_message_on_stderr, 0,
			    COUNT_OF(unknown_names));
	tcase_add_test(tcase, long_unknown_name_is_reported_too);
	tcase_add_loop_test(tcase, end_of_a_trace_is_reported_unless_quiet, 0, 2);
	tcase_add_loop_test(tcase, quiet_hides_warnings_but_still_counts, 0, COUNT_OF(on_words));
	tcase_add_loop_test(tcase, quiet_can_be_turned_off, 0, COUNT_OF(off_words));
	tcase_add_loop_test(tcase, debug_explains_and_the_default_is_silence, 0, 2);
	tcase_add_test(tcase, strict_allows_a_fallback_that_was_asked_for);
	tcase_add_loop_test(tcase, allocator_setting_shapes_only_the_default_allocator, 0, 2);
	tcase_add_loop_test(tcase, bad_allocator_setting_gives_one_message_and_the_default, 0,
			    COUNT_OF(bad_allocators));
	tcase_add_loop_test(tcase, method_setting_overrides_the_provider, 0, 4);
}
