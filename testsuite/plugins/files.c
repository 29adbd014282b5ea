/* files.c - finding, loading and starting plugin files, good and bad. */
#include "fakes/fake.h"
#include "support/plugin-helpers.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define HERE TEST_BUILD_DIR "/testsuite/plugins"

static char folder[] = HERE "/plugins-XXXXXX";
static const char *const files[] = { "one", "two", "cuda", "broken" };

static struct toy one;
static struct toy two;

static const char *path_of(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/pinalloc-%s.so", folder, name);
	return path;
}

static void copy_file(const char *from, const char *to)
{
	char bytes[4 * KIB];
	int source = open(from, O_RDONLY);
	int target = open(to, O_WRONLY | O_CREAT, 0755);

	ck_assert(source >= 0 && target >= 0);
	for (ssize_t got; (got = read(source, bytes, sizeof(bytes))) > 0;)
		ck_assert_int_eq(write(target, bytes, (size_t)got), got);
	close(source);
	close(target);
}

/* Copies, because the loader takes two links for one library. */
static void make_folder(void)
{
	ck_assert_ptr_nonnull(mkdtemp(folder));
	for (int i = 0; i < COUNT_OF(files); i++)
		copy_file(TEST_BUILD_DIR "/testsuite/support/.libs/blank-plugin.so",
			  path_of(files[i]));
	ck_assert_int_eq(truncate(path_of("broken"), 10), 0);
	setenv("PINALLOC_PLUGIN_PATH", folder, 1);
}

static void remove_folder(void)
{
	for (int i = 0; i < COUNT_OF(files); i++)
		unlink(path_of(files[i]));
	rmdir(folder);
}

static struct pin_plugin *fill_file(const char *name, struct toy *toy, unsigned int flags)
{
	void *library = dlopen(path_of(name), RTLD_NOW);
	struct pin_plugin *descriptor =
		must_succeed(dlsym(must_succeed(library), PIN_PLUGIN_SYMBOL));

	*descriptor = toy_descriptor(toy, name, flags);
	return descriptor;
}

static void use_plugins(const char *list)
{
	setenv("PINALLOC_PLUGINS", list, 1);
	capture_warnings();
}

START_TEST(names_and_paths_are_loaded_in_order)
{
	char list[2 * PATH_MAX];

	fill_file("one", &one, TOY_PROVIDES);
	fill_file("two", &two, TOY_PROVIDES);
	snprintf(list, sizeof(list), " %s , ONE ", path_of("two"));
	use_plugins(list);
	char *block = new_block(100, NULL);

	ck_assert_str_eq(query_block(block).provider, "two");
	ck_assert(toy_covers(&one, block, 100) && toy_covers(&two, block, 100));
	ck_assert(one.allocate.successes == 0 && two.register_range.successes == 0);
	ck_assert_str_eq(captured_warnings(), "");
	ck_assert_int_eq(pin_detach_plugin("one"), ENOENT);
}
END_TEST

START_TEST(a_registrar_may_come_before_the_provider)
{
	fill_file("one", &one, TOY_REGISTERS);
	fill_file("two", &two, TOY_PROVIDES);
	use_plugins("one,two");
	char *block = new_block(100, NULL);

	ck_assert_str_eq(query_block(block).provider, "two");
	ck_assert(toy_covers(&one, block, 100));
}
END_TEST

START_TEST(a_bad_file_is_reported_with_the_loaders_reason)
{
	static const char *const cases[][2] = {
		{ "absent", "No such file" },
		{ HERE "/absent.so", "No such file" },
		{ "broken", "file too short" },
		{ TEST_BUILD_DIR FAKE_CUDA_FILE, PIN_PLUGIN_SYMBOL },
	};
	char list[PATH_MAX];

	fill_file("one", &one, TOY_PROVIDES);
	snprintf(list, sizeof(list), "%s,one", cases[_i][0]);
	use_plugins(list);
	ck_assert_str_eq(query_block(new_block(100, NULL)).provider, "one");
	ck_assert_int_eq(captured_warning_count(), 1);
	ck_assert_contains(captured_warnings(), cases[_i][0]);
	ck_assert_contains(captured_warnings(), cases[_i][1]);
}
END_TEST

START_TEST(only_a_missing_device_is_passed_over_in_silence)
{
	one.start.error = _i ? EIO : ENODEV;
	fill_file("one", &one, TOY_PROVIDES);
	fill_file("two", &two, TOY_PROVIDES);
	use_plugins("one,two");
	ck_assert_str_eq(query_block(new_block(100, NULL)).provider, "two");
	ck_assert_int_eq(captured_warning_count(), _i);
	ck_assert_int_eq(strstr(captured_warnings(), "the toy will not start") != NULL, _i);
}
END_TEST

/* The folder has no hsa plugin at all. */
START_TEST(unusable_default_plugins_are_not_fatal)
{
	fill_file("cuda", &one, TOY_PROVIDES)->abi = PIN_PLUGIN_ABI + 1;
	capture_warnings();
	unsetenv("PINALLOC_PLUGINS");
	assert_locked(new_block(100, NULL), 100);
	ck_assert_int_eq(one.start.successes, 0);
	ck_assert_ptr_null(strstr(captured_warnings(), "hsa"));
}
END_TEST

START_TEST(an_attached_plugin_replaces_a_default_one)
{
	fill_file("cuda", &one, TOY_PROVIDES);
	unsetenv("PINALLOC_PLUGINS");
	assert_ok(toy_attach(&two, "cuda", TOY_PROVIDES));
	ck_assert(toy_covers(&two, new_block(100, NULL), 100));
	ck_assert_int_eq(one.start.successes, 0);
}
END_TEST

START_TEST(another_abi_is_a_conflict)
{
	fill_file("one", &one, TOY_PROVIDES)->abi = 77;
	use_plugins("one");
	assert_conflict((const char *[]){ "one", "ABI", "77", "PINALLOC_PLUGINS", NULL });
	ck_assert_int_eq(one.start.successes, 0);
}
END_TEST

START_TEST(two_plugins_of_one_name_are_a_conflict)
{
	fill_file("one", &one, TOY_PROVIDES)->name = "twin";
	fill_file("two", &two, TOY_PROVIDES)->name = "twin";
	use_plugins(_i ? "one,two" : "one,one");
	assert_conflict((const char *[]){ "twin", "PINALLOC_PLUGINS", NULL });
}
END_TEST

static void arrange_a_conflict(void)
{
	fill_file("one", &one, TOY_PROVIDES);
	fill_file("two", &two, TOY_ALLOCATES);
	use_plugins("one,two");
}

START_TEST(a_later_plugin_that_only_allocates_is_a_conflict)
{
	arrange_a_conflict();
	assert_conflict((const char *[]){ "register", "PINALLOC_PLUGINS=two,one", NULL });
	ck_assert_int_eq(one.allocate.successes + two.allocate.successes, 0);
}
END_TEST

static void print_message(pin_severity_t severity, const char *message, void *tag)
{
	fprintf(stderr, "<%s:%d:%s>", (const char *)tag, severity,
		strstr(message, "pinalloc: ") || strchr(message, '\n') ? "decorated" : "bare");
}

static void allocate_with_handler(void *tag)
{
	pin_set_handler(print_message, tag);
	if (!tag)
		pin_set_handler(NULL, NULL);
	pin_free(pin_alloc(100, NULL));
}

START_TEST(a_handler_that_returns_from_a_conflict_aborts)
{
	arrange_a_conflict();
	assert_aborts(allocate_with_handler, "tag", "<tag:2:bare>");
	assert_aborts(allocate_with_handler, NULL, "pinalloc: ");
}
END_TEST

static void leave_quietly(pin_severity_t severity, const char *message, void *unused)
{
	(void)unused;
	_exit(severity == PIN_SEVERITY_FATAL && strstr(message, "PINALLOC_PLUGINS") ? 42 : 1);
}

START_TEST(a_handler_may_end_the_process_its_own_way)
{
	arrange_a_conflict();
	pin_set_handler(leave_quietly, NULL);
	pin_free(pin_alloc(100, NULL));
}
END_TEST

static void allocate_in_handler(pin_severity_t severity, const char *message, void *count)
{
	ck_assert_int_eq(severity, PIN_SEVERITY_WARNING);
	ck_assert_contains(message, "absent");
	pin_free(pin_alloc(100, NULL));
	++*(int *)count;
}

START_TEST(a_handler_may_allocate)
{
	int count = 0;

	use_plugins("absent");
	pin_set_handler(allocate_in_handler, &count);
	assert_locked(new_block(100, NULL), 100);
	ck_assert_int_eq(count, 1);
}
END_TEST

START_TEST(a_plugins_warning_reaches_the_handler)
{
	fill_file("one", &one, TOY_PROVIDES);
	use_plugins("one");
	assert_ok(pin_init());
	ck_assert_uint_eq(one.host->abi, PIN_PLUGIN_ABI);
	ck_assert_uint_eq(one.host->size, sizeof(*one.host));
	one.host->warn("%d%% of %s", 50, "%n");
	ck_assert_contains(captured_warnings(), "50% of %n");
}
END_TEST

static char *inner_block;
static bool asks_about_targets;

static void *use_the_allocator(void *unused)
{
	inner_block = pin_alloc(100, NULL);
	if (inner_block)
		fill_pattern(inner_block, 100, 2);
	else
		ck_assert_str_ne(pin_last_error(), "");
	if (asks_about_targets) {
		pin_init();
		pin_device_count();
	}
	pin_trim();
	current_stats();
	return unused;
}

static void call_back_here(void)
{
	use_the_allocator(NULL);
}

static void call_back_from_another_thread(void)
{
	join_thread(start_thread(use_the_allocator, NULL));
}

/* The inner request may be refused, but it must return, and must not choose the provider. */
START_TEST(a_starting_plugin_may_call_the_allocator)
{
	one.start.hook = _i & 1 ? call_back_from_another_thread : call_back_here;
	asks_about_targets = _i & 4;
	if (_i & 2) {
		assert_ok(toy_attach(&one, "one", TOY_PROVIDES));
	} else {
		fill_file("one", &one, TOY_PROVIDES);
		use_plugins("one");
	}
	char *block = new_block(100, NULL);

	ck_assert_int_eq(one.start.successes, 1);
	/* The block may share the region that the other thread got from mlock, which the helper
	 * may be registering now. */
	if (_i & 1)
		assert_ok(pin_wait_registered());
	ck_assert(toy_covers(&one, block, 100));
	ck_assert_pstr_eq(query_block(new_block(MIB, NULL)).provider, "one");
	if (inner_block) {
		ck_assert(has_pattern(inner_block, 100, 2));
		ck_assert_int_eq(is_known_to(inner_block, "one"),
				 toy_covers(&one, inner_block, 100));
		pin_free(inner_block);
	}
}
END_TEST

START_TEST(a_block_allocated_while_attaching_does_not_keep_files_from_starting)
{
	fill_file("two", &two, TOY_PROVIDES);
	use_plugins("two");
	one.start.hook = call_back_here;
	assert_ok(toy_attach(&one, "one", TOY_REGISTERS));
	ck_assert(toy_covers(&two, new_block(100, NULL), 100));
}
END_TEST

START_TEST(two_plugins_that_only_allocate_are_a_conflict)
{
	fill_file("one", &one, TOY_ALLOCATES);
	fill_file("two", &two, TOY_ALLOCATES);
	use_plugins("one,two");
	assert_conflict((const char *[]){ "PINALLOC_PLUGINS=one or PINALLOC_PLUGINS=two", NULL });
}
END_TEST

START_TEST(without_a_path_a_missing_plugin_is_named_in_the_installed_folder)
{
	unsetenv("PINALLOC_PLUGIN_PATH");
	use_plugins("absent");
	assert_locked(new_block(100, NULL), 100);
	ck_assert_contains(captured_warnings(), "/pinalloc/pinalloc-absent.so");
}
END_TEST

static void allocate_while_starting(void)
{
	assert_locked(new_block(100, NULL), 100);
}

START_TEST(a_starting_plugin_may_allocate_before_the_default_device_exists)
{
	one.start.hook = allocate_while_starting;
	fill_file("one", &one, TOY_PROVIDES);
	setenv("PINALLOC_ALLOCATOR", "pin_device=0", 1);
	use_plugins("one");
	ck_assert(toy_covers(&one, new_block(100, NULL), 100));
	ck_assert_str_eq(captured_warnings(), "");
}
END_TEST

static void *allocate_a_block(void *unused)
{
	(void)unused;
	return must_alloc(100, NULL);
}

START_TEST(threads_that_ask_together_start_a_file_once)
{
	pthread_t threads[4];

	fill_file("one", &one, TOY_PROVIDES);
	use_plugins("one");
	one.start.delay_us = 100000;
	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(allocate_a_block, NULL);
	for (int i = 0; i < COUNT_OF(threads); i++)
		ck_assert(toy_covers(&one, join_thread(threads[i]), 100));
	ck_assert_int_eq(one.start.calls, 1);
}
END_TEST

START_TEST(a_file_that_waits_for_the_program_is_joined_by_a_new_region)
{
	struct pin_plugin *descriptor = fill_file("one", &one, TOY_REGISTERS);

	descriptor->join = descriptor->start;
	one.start.error = EAGAIN;
	use_plugins("one");
	char *block = new_block(100, NULL);

	ck_assert(!toy_covers(&one, block, 100));
	one.start.error = 0;
	new_block(2 * MIB, NULL);
	ck_assert(toy_covers(&one, block, 100));
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "files");

	tcase_set_timeout(tests, 20); /* a deadlock shows as a timeout */
	tcase_add_unchecked_fixture(tests, make_folder, remove_folder);
	tcase_add_test(tests, names_and_paths_are_loaded_in_order);
	tcase_add_test(tests, a_registrar_may_come_before_the_provider);
	tcase_add_loop_test(tests, a_bad_file_is_reported_with_the_loaders_reason, 0, 4);
	tcase_add_loop_test(tests, only_a_missing_device_is_passed_over_in_silence, 0, 2);
	tcase_add_test(tests, unusable_default_plugins_are_not_fatal);
	tcase_add_test(tests, an_attached_plugin_replaces_a_default_one);
	tcase_add_test(tests, another_abi_is_a_conflict);
	tcase_add_loop_test(tests, two_plugins_of_one_name_are_a_conflict, 0, 2);
	tcase_add_test(tests, a_later_plugin_that_only_allocates_is_a_conflict);
	tcase_add_test(tests, a_handler_that_returns_from_a_conflict_aborts);
	tcase_add_exit_test(tests, a_handler_may_end_the_process_its_own_way, 42);
	tcase_add_test(tests, a_handler_may_allocate);
	tcase_add_test(tests, a_plugins_warning_reaches_the_handler);
	tcase_add_test(tests, a_block_allocated_while_attaching_does_not_keep_files_from_starting);

	/* From another thread, pin_init() and pin_device_count() each wait for 30 seconds. */
	tcase_add_loop_test(tests, a_starting_plugin_may_call_the_allocator, 0, 5);
	tcase_add_loop_test(tests, a_starting_plugin_may_call_the_allocator, 6, 7);
	tcase_add_test(tests, two_plugins_that_only_allocate_are_a_conflict);
	tcase_add_test(tests, without_a_path_a_missing_plugin_is_named_in_the_installed_folder);
	tcase_add_test(tests, a_starting_plugin_may_allocate_before_the_default_device_exists);
	tcase_add_test(tests, threads_that_ask_together_start_a_file_once);
	tcase_add_test(tests, a_file_that_waits_for_the_program_is_joined_by_a_new_region);
}
