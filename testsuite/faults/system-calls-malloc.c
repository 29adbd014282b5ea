/* system-calls-malloc.c - fail each system call in turn under the malloc replacement, which is
 * linked in.
 *
 * glibc's own calls do not fail, so malloc must not either. */
#include "inject.h"
#include "region/backlog.h"
#include "support/plugin-helpers.h"

#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

static const struct fault no_record = { "pin_meta_alloc", ENOMEM, true };
static const size_t sizes[] = { 24, 5000, 100 * KIB, 2 * MIB + 1, 64, 300 * KIB };

static pin_stats_t read_stats(void)
{
	pin_stats_t stats = { .struct_size = sizeof(stats) };

	expect(pin_get_stats(&stats) == 0);
	return stats;
}

static uint64_t count_downgrades(void)
{
	pin_stats_t stats = read_stats();

	return stats.downgrades_memlock + stats.downgrades_budget;
}

static char *checked(char *block, size_t size, uint64_t downgrades_before)
{
	expect(block && malloc_usable_size(block) >= size);
	if (pin_state(block) == PIN_STATE_LOCKED)
		expect(is_page_locked(block) && is_page_locked(block + size - 1));
	else
		expect(count_downgrades() > downgrades_before);
	return block;
}

static void use_malloc(void)
{
	uint64_t before = count_downgrades();
	char *blocks[COUNT_OF(sizes)];

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		blocks[i] = checked(i % 2 ? calloc(1, sizes[i]) : memalign(64, sizes[i]), sizes[i],
				    before);
		expect(i % 2 == 0 || is_zeroed(blocks[i], sizes[i]));
		fill_pattern(blocks[i], sizes[i], (uint64_t)i);
	}
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		char *block = checked(realloc(blocks[i], sizes[i] + 70 * KIB), sizes[i], before);

		expect(has_pattern(block, sizes[i], (uint64_t)i));
		errno = EDOM;
		free(block);
		expect(errno == EDOM);
	}
	malloc_trim(0);
}

/* This is a forked child, so it starts with nothing locked. */
static void run_trial(void *unused)
{
	(void)unused;
	pin_trim();
	begin_failing();
	use_malloc();
	end_failing();
	use_malloc();
	pin_trim();
	expect(read_stats().pinned_bytes == 0);
	expect(mapped_region_bytes() == 0 || keeps_failing("munmap"));
	/* Reading the kernel's figure calls malloc. */
	size_t locked = locked_bytes();

	expect(locked == read_stats().pinned_bytes);
}

START_TEST(each_use_fails_in_turn)
{
	const struct fault *fault = &faults[_i];
	int uses = sweep(fault, run_trial, NULL);

	if (uses > 0)
		printf("%s failed with error %d at each of %d uses\n", fault->call, fault->error,
		       uses);
	ck_assert(uses > 0 || (!is_failing("mmap") && !is_failing("mlock2")));
}
END_TEST

/* Nothing has needed the default allocator yet. */
static void move_to_default_allocator(void *unused)
{
	(void)unused;
	char *block = must_succeed(malloc(100));

	fill_pattern(block, 100, 1);
	begin_failing();
	char *moved = pin_realloc(block, 200, NULL);

	expect(moved || (errno == ENOMEM && last_error_mentions("out of memory")));
	end_failing();
	expect(has_pattern(moved ?: block, 100, 1));
	free(moved ?: block);
}

START_TEST(block_survives_a_move_that_lacks_any_record)
{
	ck_assert_int_gt(sweep(&no_record, move_to_default_allocator, NULL), 1);
}
END_TEST

static _Thread_local bool is_in_malloc;
static struct toy eager;

static void expect_no_malloc(void)
{
	expect(!is_in_malloc);
}

static void register_as_the_helper_might(void)
{
	uint32_t ranks = pin_ranks_held;

	pin_ranks_held = 0; /* the helper would hold none of this thread's locks */
	if (pin_load(&pin_regions_lock.word) == PIN_LOCK_FREE)
		pin_backlog_settle(PIN_WORK_LIVE, false);
	pin_ranks_held = ranks;
	before_next_record(register_as_the_helper_might);
}

static void lose_a_registered_region(void *unused)
{
	(void)unused;
	eager.unregister_range.hook = expect_no_malloc;
	assert_ok(toy_attach(&eager, "eager", TOY_REGISTERS));
	before_next_record(register_as_the_helper_might);
	begin_failing();
	is_in_malloc = true;
	char *block = must_succeed(malloc(3 * MIB));

	is_in_malloc = false;
	end_failing();
	before_next_record(NULL);
	for (int naps = 0; pin_state(block) == PIN_STATE_UNKNOWN && eager.bytes >= 3 * MIB;
	     naps++) {
		expect(naps < 10000);
		usleep(1000);
	}
	free(block);
}

START_TEST(helper_releases_a_registered_region_that_malloc_could_not_record)
{
	capture_warnings();
	ck_assert_int_gt(sweep(&no_record, lose_a_registered_region, NULL), 1);
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(7 * MIB, "every test"))
		return;
	TCase *tcase = add_case(suite, "malloc");

	tcase_add_loop_test(tcase, each_use_fails_in_turn, 0, fault_count);
	tcase_add_test(tcase, block_survives_a_move_that_lacks_any_record);
	tcase_add_test(tcase, helper_releases_a_registered_region_that_malloc_could_not_record);
}
