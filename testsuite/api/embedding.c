/* embedding.c - what a runtime needs: its own settings, a late start, a shutdown, and cheap forks.
 */
#include "support/plugin-helpers.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct toy toy;

START_TEST(settings_take_the_place_of_variables)
{
	setenv("PINALLOC_MAX", "1M", 1);
	setenv("PINALLOC_ALLOCATOR", "alignment=8k", 1);
	assert_ok(pin_configure(_i ? "Environment = off,plugins=none" : ""));
	assert_ok(pin_configure(" max=2 MiB , "));
	ck_assert_uint_eq(current_stats().budget_bytes, 2 * MIB);
	must_alloc(16, NULL);
	ck_assert_int_eq((uintptr_t)must_alloc(16, NULL) % (8 * KIB) == 0, !_i);
}
END_TEST

START_TEST(lists_may_have_commas)
{
	capture_warnings();
	assert_ok(pin_configure(
		"allocator=alignment=256, pool_size=1k, plugins=absent, missing, max=3M"));
	ck_assert_uint_eq((uintptr_t)must_alloc(1, NULL) % 256, 0);
	assert_null(pin_alloc(2 * KIB, NULL), ENOMEM, "pool_size");
	ck_assert_contains(captured_warnings(), "plugin missing");
	ck_assert_uint_eq(current_stats().budget_bytes, 3 * MIB);
}
END_TEST

START_TEST(a_bad_setting_is_named_and_changes_nothing)
{
	static const char *const cases[][2] = {
		{ "max=1M, colour=red", "colour=red" },
		{ "max=1M, threads=some", "threads=some" },
		{ "max=1M, strict", "\"strict\"" },
		{ "max=1M, cache_max=", "cache_max=" },
		{ "max=1M, plugins=cuda, threads off", "threads off" },
		{ "max=1M, allocator=alignment=3", "alignment" },
		{ "max=1M, allocator=pinned=true,nonsense=1", "nonsense" },
		{ NULL, "null" },
	};

	assert_error(pin_configure(cases[_i][0]), EINVAL, cases[_i][1]);
	ck_assert_uint_gt(current_stats().budget_bytes, MIB);
}
END_TEST

START_TEST(some_settings_can_change_late_and_others_not)
{
	static const char *const fixed[] = { "environment=off", "threads=off",
					     "decay=1s",        "trace=file",
					     "plugins=cuda",    "allocator=alignment=64" };
	char text[64];

	pin_free(must_alloc(2 * MIB, NULL));
	for (int i = 0; i < COUNT_OF(fixed); i++) {
		snprintf(text, sizeof(text), "max=1M, %s", fixed[i]);
		assert_error(pin_configure(text), EBUSY, "too late");
	}
	ck_assert_uint_gt(current_stats().budget_bytes, MIB);
	assert_ok(pin_configure("plugins=none, threads=on, cache_max=0, max=1M"));
	ck_assert_uint_eq(current_stats().pinned_bytes, 0);
	assert_null(pin_alloc(2 * MIB, NULL), ENOMEM, "budget is 1 MiB");
}
END_TEST

START_TEST(changing_settings_takes_no_memory)
{
	char text[64];
	size_t before = 0;

	if (_i)
		pin_free(must_alloc(10, NULL));
	for (int round = 0; round < 3000; round++) {
		snprintf(text, sizeof(text), _i ? "max=%dM" : "allocator=pool_size=%dM",
			 100 + round);
		assert_ok(pin_configure(text));
		before = round == 10 ? status_bytes("VmSize") : before;
	}
	ck_assert_uint_le(status_bytes("VmSize"), before + MIB);
}
END_TEST

static pthread_t caller;

static void expect_the_caller(void)
{
	ck_require(pthread_equal(pthread_self(), caller), "a callback ran on another thread");
}

START_TEST(without_threads_the_callers_do_the_work)
{
	struct stat before, after;

	caller = pthread_self();
	toy.allocate.hook = toy.release.hook = expect_the_caller;
	ck_assert_int_eq(stat("/proc/self/task", &before), 0);
	assert_ok(pin_configure("threads=off, cache_max=3M, decay=1h"));
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	char *kept = must_alloc(2 * MIB, NULL);

	pin_free(must_alloc(20 * MIB, NULL));
	pin_free(kept);
	ck_assert_int_eq(toy.release.calls, 0);
	must_alloc(2 * MIB, NULL);
	ck_assert_int_eq(toy.release.calls, 1);
	ck_assert(stat("/proc/self/task", &after) == 0 && after.st_nlink == before.st_nlink);
}
END_TEST

static void provide_afresh(void *late)
{
	assert_ok(toy_attach(late, "toy", TOY_ALLOCATES | TOY_REGISTERS));
	ck_assert_str_eq(query_block(must_alloc(3 * MIB, NULL)).provider, "toy");
}

START_TEST(a_late_runtime_provides_also_in_a_child)
{
	static struct toy parents, childs;

	assert_locked(must_alloc(100, NULL), 100);
	provide_afresh(&parents);
	in_child(provide_afresh, &childs);
}
END_TEST

START_TEST(a_provider_shuts_down_with_blocks_alive)
{
	static struct toy other;
	static char own[100];

	use_method(_i);
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	assert_ok(toy_attach(&other, "other", TOY_REGISTERS));
	char *blocks[] = { new_block(100, NULL), new_block(2 * MIB, NULL) };

	assert_ok(pin_register(own, sizeof(own)));
	pin_free(must_alloc(100, NULL));
	assert_ok(pin_detach_plugin("toy"));
	ck_assert(toy.stop.successes == 1 && toy.ranges == 0);
	for (int i = 0; i < COUNT_OF(blocks); i++) {
		ck_assert_int_eq(pin_state(blocks[i]),
				 _i == BY_DRIVER ? PIN_STATE_PAGEABLE : PIN_STATE_DEVICE);
		ck_assert(_i == BY_DRIVER || is_intact(blocks[i], i ? 2 * MIB : 100));
		ck_assert_ptr_null(query_block(blocks[i]).provider);
		pin_free(blocks[i]);
	}
	assert_ok(pin_unregister(own, 0));
	char *block = must_alloc(100, NULL);

	ck_assert(kernel_has_locked(block, 100));
	pin_free(block);
	assert_nothing_left();
	ck_assert_int_eq(other.ranges, 0);
}
END_TEST

static void *allocate_once(void *unused)
{
	(void)unused;
	return pin_alloc(2 * MIB, NULL);
}

START_TEST(a_request_that_a_shutdown_overtakes_is_still_pinned)
{
	use_method(_i);
	toy.allocate.delay_us = 200 * 1000;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	toy.register_range.delay_us = 200 * 1000;
	pthread_t thread = start_thread(allocate_once, NULL);

	toy_await(_i == BY_DRIVER ? &toy.allocate : &toy.register_range, 1);
	assert_ok(pin_detach_plugin("toy"));
	assert_locked(must_succeed(join_thread(thread)), 2 * MIB);
}
END_TEST

START_TEST(unregistering_by_address_ends_the_latest)
{
	char *pages = map_pages(4);

	assert_ok(pin_register(pages, page_size()));
	assert_ok(pin_register(pages, 4 * page_size()));
	assert_error(pin_unregister(pages + 1, 0), ENOENT, "not registered");
	assert_ok(pin_unregister(pages, 0));
	ck_assert_uint_eq(locked_bytes(), page_size());
	assert_ok(pin_unregister(pages, 0));
	assert_error(pin_unregister(pages, 0), ENOENT, "not registered");
}
END_TEST

START_TEST(registering_locks_where_the_provider_cannot)
{
	char *pages = map_pages(4);

	capture_warnings();
	assert_ok(toy_attach(&toy, "toy", TOY_ALLOCATES));
	assert_ok(pin_register(pages, 4 * page_size()));
	assert_locked(pages, 4 * page_size());
	ck_assert(was_refused_by(pages, "toy") && captured_warning_count() == 1);
	assert_ok(pin_unregister(pages, 0));
	ck_assert_uint_eq(locked_bytes(), 0);
}
END_TEST

static pin_allocator_t *omitting;

/* An emulator ignores the advice, and gVisor does not show it. */
static bool knows_dontfork(void)
{
	char *page = map_pages(1);

	return madvise(page, page_size(), MADV_DONTFORK) == 0 &&
	       strstr(mapping_field(page, "VmFlags"), "dc");
}

static void use_omitted(void *block)
{
	ck_assert_uint_eq(resident_pages(block, MIB), 0);
	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	ck_assert(is_intact(new_block(100, omitting), 100));
	pin_free(block);
	pin_trim();
	ck_assert(!is_mapped(block));
}

START_TEST(a_child_may_be_spared_a_block)
{
	if (!runs_if(knows_dontfork(), "leaving pages out of a fork", "a kernel that shows it"))
		return;
	if (_i)
		assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES));
	omitting = NEW_ALLOCATOR({ PIN_ATK_FORK, PIN_ATV_FORK_OMIT });
	char *block = new_block(MIB, omitting);

	pin_free(must_alloc(100, omitting));
	ck_assert_contains(mapping_field(block, "VmFlags"), "dc");
	ck_assert(!strstr(
		mapping_field(must_alloc(MIB, NEW_ALLOCATOR({ PIN_ATK_FORK, PIN_ATV_FORK_COPY })),
			      "VmFlags"),
		"dc"));
	in_child(use_omitted, block);
	ck_assert(is_intact(block, MIB));
}
END_TEST

START_TEST(a_free_after_the_allocator_names_that_cause)
{
	pin_allocator_t *allocator = pin_init_allocator(0, NULL);
	char *block = must_alloc(_i ? MIB : 100, allocator);

	pin_destroy_allocator(allocator);
	assert_aborts(pin_free, block, "its allocator has been destroyed");
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(7 * MIB, "every test"))
		return;
	TCase *tests = add_case(suite, "embedding");

	tcase_add_loop_test(tests, settings_take_the_place_of_variables, 0, 2);
	tcase_add_test(tests, lists_may_have_commas);
	tcase_add_loop_test(tests, a_bad_setting_is_named_and_changes_nothing, 0, 8);
	tcase_add_test(tests, some_settings_can_change_late_and_others_not);
	tcase_add_loop_test(tests, changing_settings_takes_no_memory, 0, 2);
	tcase_add_test(tests, without_threads_the_callers_do_the_work);
	tcase_add_test(tests, a_late_runtime_provides_also_in_a_child);
	tcase_add_loop_test(tests, a_provider_shuts_down_with_blocks_alive, 0, METHOD_COUNT);
	tcase_add_loop_test(tests, a_request_that_a_shutdown_overtakes_is_still_pinned, 0,
			    METHOD_COUNT);
	tcase_add_test(tests, unregistering_by_address_ends_the_latest);
	tcase_add_test(tests, registering_locks_where_the_provider_cannot);
	tcase_add_loop_test(tests, a_child_may_be_spared_a_block, 0, 2);
	tcase_add_loop_test(tests, a_free_after_the_allocator_names_that_cause, 0, 2);
}
