/* checks.c - the index of ranges is right, queries take no lock, and a debug build's checks can
 * fail. */
#include "base/ranges.h"
#include "heap/block.h"
#include "heap/validate.h"
#include "support/helpers.h"
#include "support/toy-plugin.h"

static int depth_of(const struct pin_span *span)
{
	return span ? 1 + (int)pin_max(depth_of(span->children[0]), depth_of(span->children[1]))
		    : 0;
}

START_TEST(the_index_finds_exactly_what_overlaps)
{
	static struct pin_span spans[300];
	struct pin_ranges ranges = { 0 };
	uint64_t seed = 1;

	for (int step = 0; step < 20000; step++) {
		struct pin_span *span = &spans[next_random(&seed) % COUNT_OF(spans)];
		uintptr_t start = next_random(&seed) % 5000;
		size_t size = random_size(&seed, 2000);
		size_t found = 0;

		for (struct pin_span *last = NULL;
		     (last = pin_ranges_next(&ranges, (void *)start, size, last));)
			found++;
		for (int i = 0; i < COUNT_OF(spans); i++)
			found -= spans[i].start < start + size && spans[i].end > start;
		ck_require(found == 0, "step %d", step);
		if (span->end) {
			pin_ranges_remove(&ranges, span);
			span->end = 0;
		} else {
			pin_ranges_add(&ranges, span, (void *)start, size);
		}
	}
}
END_TEST

START_TEST(the_index_stays_shallow_for_ranges_in_order)
{
	static struct pin_span spans[1 << 16];
	struct pin_ranges ranges = { 0 };

	for (uintptr_t i = 0; i < COUNT_OF(spans); i++)
		pin_ranges_add(&ranges, &spans[i], (void *)(i * _i), 1);
	ck_assert_int_le(depth_of(ranges.root), 64);
}
END_TEST

static struct pin_extent *extent_of_a_new_block(void)
{
	struct pin_block block;

	pin_block_vet(must_alloc(100 * KIB, NULL), &block, "test");
	pin_heap_validate();
	return block.extent;
}

static void stretch_an_extent(void *unused)
{
	(void)unused;
	extent_of_a_new_block()->size += PIN_GRANULE;
	pin_heap_validate();
}

static void lose_count_of_a_user(void *unused)
{
	(void)unused;
	extent_of_a_new_block()->area->users++;
	pin_trim();
}

static void lock_against_the_ranks(void *unused)
{
	struct pin_pool *pool = extent_of_a_new_block()->area->pool;

	(void)unused;
	pin_lock(&pin_regions_lock);
	pin_lock(pin_pool_lock(pool));
}

static void wait_under_a_lock(void *unused)
{
	_Atomic uint32_t word = 0;

	(void)unused;
	pin_lock(&pin_regions_lock);
	pin_wait_while(&word, 0, 0);
}

static void unlock_twice(void *unused)
{
	(void)unused;
	pin_lock(&pin_regions_lock);
	pin_unlock(&pin_regions_lock);
	pin_unlock(&pin_regions_lock);
}

static void *take_lock(void *lock)
{
	pin_lock(lock);
	return NULL;
}

/* This thread has a lock of the same rank, so only the record of the owner can tell them apart. */
static void unlock_for_another_thread(void *unused)
{
	static struct pin_lock ours = { .rank = PIN_RANK_POOL };
	static struct pin_lock theirs = { .rank = PIN_RANK_POOL };

	(void)unused;
	join_thread(start_thread(take_lock, &theirs));
	pin_lock(&ours);
	pin_unlock(&theirs);
}

START_TEST(only_its_owner_may_release_a_lock)
{
	assert_aborts(_i ? unlock_for_another_thread : unlock_twice, NULL, "pin_is_this_thread");
}
END_TEST

START_TEST(a_broken_invariant_is_caught)
{
	static void (*const faults[])(void *) = { stretch_an_extent, lose_count_of_a_user,
						  lock_against_the_ranks, wait_under_a_lock };

	assert_aborts(faults[_i], NULL, "assertion failed");
}
END_TEST

static void *ask_about(void *block)
{
	uintptr_t handle;

	ck_assert_int_eq(pin_state(block), PIN_STATE_DEVICE);
	assert_ok(pin_get_handle(block, "first", &handle));
	ck_assert_ptr_eq(pin_device_pointer(block, "second"), (char *)block + 2 * GIB);
	ck_assert_ptr_eq(pin_device_pointer(block, NULL), (char *)block + GIB);
	return NULL;
}

/* The plugin that comes first has the later slot. */
START_TEST(questions_about_a_block_take_no_lock)
{
	static struct toy toys[] = { { .device_offset = 0 },
				     { .device_offset = GIB },
				     { .device_offset = 2 * GIB } };

	assert_ok(toy_attach(&toys[0], "gone", TOY_REGISTERS));
	assert_ok(toy_attach(&toys[1], "first", TOY_REGISTERS));
	assert_ok(pin_detach_plugin("gone"));
	assert_ok(toy_attach(&toys[2], "second", TOY_REGISTERS));
	char *block = must_alloc(100, NULL);

	PIN_GUARD(&pin_regions_lock);
	join_thread(start_thread(ask_about, block + 50));
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "checks");

	tcase_add_test(tests, the_index_finds_exactly_what_overlaps);
	tcase_add_loop_test(tests, the_index_stays_shallow_for_ranges_in_order, 0, 2);
	tcase_add_test(tests, questions_about_a_block_take_no_lock);
	if (!runs_if(PIN_DEBUG, "breaking invariants", "--enable-debug"))
		return;
	tcase_add_loop_test(tests, a_broken_invariant_is_caught, 0, 4);
	tcase_add_loop_test(tests, only_its_owner_may_release_a_lock, 0, 2);
}
