/* pieces.c - private segments: their pieces, the background, holds, failures and fork. */
#include "support/plugin-helpers.h"

#include <unistd.h>

#define SIZE (8 * MIB)
#define MIB_UNITS                 \
	{                         \
		PIN_ATK_UNIT, MIB \
	}

static struct toy toy;
static size_t largest;

static int refuse_large(struct pin_range *range)
{
	return range->length > largest ? ENOTSUP : 0;
}

/* The usual piece is far larger than a test should pin. */
static void attach_taking(size_t bytes)
{
	largest = bytes;
	toy.register_range.decide = refuse_large;
	toy.device_offset = 64;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES | TOY_RESETS));
}

static void close_and_check(pin_segment_t *segment)
{
	char *base = pin_segment_base(segment);

	pin_segment_close(segment);
	ck_assert_int_eq(pin_state(base), PIN_STATE_UNKNOWN);
	assert_nothing_left();
	ck_assert_int_eq(toy.ranges, 0);
}

START_TEST(without_a_device_it_is_locked)
{
	pin_segment_t *segment = NEW_SEGMENT(NULL, MIB + 1, IN_ONE_PIECE);
	char *base = pin_segment_base(segment);

	ck_assert(pin_segment_size(segment) == MIB + 1 && pin_segment_pinned(segment) == MIB + 1);
	assert_locked(base, MIB + 1);
	ck_assert(is_zeroed(base, MIB + 1));
	ck_assert(query_block(base + MIB).block == base && query_block(base).block_size == MIB + 1);
	assert_error(pin_unregister(base, 0), ENOENT, "not registered");
	close_and_check(segment);
	pin_segment_close(NULL);
}
END_TEST

START_TEST(no_unit_is_ever_split)
{
	uint64_t seed = (uint64_t)_i + 1;
	size_t unit = _i == 0 ? 1 : random_size(&seed, 3 * MIB);
	size_t size = SIZE + random_size(&seed, 4 * MIB);

	attach_taking(3 * MIB);
	pin_segment_t *segment = NEW_SEGMENT(NULL, size, { PIN_ATK_UNIT, unit });
	char *base = pin_segment_base(segment);

	for (size_t offset = 0; offset < size;) {
		pin_info_t piece = query_block(base + offset);

		ck_assert(piece.region == base + offset && offset % unit == 0);
		ck_assert(toy_covers(&toy, piece.region, piece.region_size));
		ck_assert_ptr_eq(pin_device_pointer(base + offset, "toy"), base + offset + 64);
		ck_assert(unit * page_size() > MIB / 2 || offset % page_size() == 0);
		offset += piece.region_size;
	}
	ck_assert(toy.bytes == size && toy.ranges >= 3 && toy.ranges <= 16);
	close_and_check(segment);
}
END_TEST

START_TEST(every_device_has_every_piece)
{
	static struct toy other;

	attach_taking(MIB);
	if (_i)
		assert_ok(toy_attach(&other, "other", TOY_REGISTERS));
	pin_segment_t *segment = NEW_SEGMENT(NULL, SIZE, MIB_UNITS);

	if (!_i)
		assert_ok(toy_attach(&other, "other", TOY_REGISTERS));
	ck_assert(other.bytes == SIZE && other.ranges == 8);
	toy_reset(&toy);
	pin_trim();
	ck_assert(toy_covers(&toy, (char *)pin_segment_base(segment) + 7 * MIB, MIB));
	close_and_check(segment);
	ck_assert_int_eq(other.ranges, 0);
}
END_TEST

static atomic_bool may_go_on;

static void stall_after_two(const struct pin_range *range)
{
	(void)range;
	while (toy.register_range.successes == 3 && !may_go_on)
		usleep(1000);
}

static pin_segment_t *open_and_stall(void)
{
	attach_taking(MIB);
	toy.register_range.after_success = stall_after_two;
	pin_segment_t *segment = NEW_SEGMENT(NULL, SIZE, MIB_UNITS, IN_BACKGROUND);

	fill_pattern(pin_segment_base(segment), SIZE, 1);
	assert_ok(pin_segment_wait(segment, MIB + 1));
	while (toy.register_range.successes < 3)
		usleep(1000);
	return segment;
}

START_TEST(in_the_background_it_is_usable_and_holds_up_nobody)
{
	pin_segment_t *segment = open_and_stall();
	char *base = pin_segment_base(segment);
	char *own = map_pages(1);

	ck_assert_uint_eq(pin_segment_pinned(segment), 2 * MIB);
	ck_assert(pin_state(base + 2 * MIB - 1) == PIN_STATE_DEVICE &&
		  pin_state(base + SIZE - 1) == PIN_STATE_PAGEABLE);
	assert_null(pin_device_pointer(base + SIZE - 1, NULL), ENODEV, "no plugin knows");
	ck_assert(query_block(base + SIZE - 1).block == base &&
		  !query_block(base + SIZE - 1).region);
	assert_error(pin_register(base + 5 * MIB, 100), EEXIST, "in a segment");
	assert_ok(pin_register(base + MIB, 100));
	assert_ok(pin_unregister(base + MIB, 100));
	assert_ok(pin_register(own, 100));
	assert_ok(pin_unregister(own, 100));
	pin_free(must_alloc(100 * KIB, NULL));
	may_go_on = true;
	assert_ok(pin_segment_wait(segment, SIZE_MAX));
	ck_assert(has_pattern(base, SIZE, 1) && pin_segment_pinned(segment) == SIZE);
	close_and_check(segment);
}
END_TEST

START_TEST(closing_stops_the_background)
{
	pin_segment_t *segment = open_and_stall();

	toy.register_range.delay_us = 500000;
	pthread_t thread = start_thread(set_later, &may_go_on);

	close_and_check(segment);
	ck_assert_int_lt(toy.register_range.successes, 8);
	join_thread(thread);
}
END_TEST

static void use_inherited(void *segment)
{
	char *base = pin_segment_base(segment);

	ck_assert(pin_segment_pinned(segment) == 0 && pin_state(base) == PIN_STATE_PAGEABLE);
	assert_error(pin_segment_wait(segment, 1), ENOTSUP, "forked child");
	ck_assert(has_pattern(base, SIZE, 1));
	fill_pattern(base, SIZE, 2);
	pin_segment_close(segment);
	ck_assert_int_eq(pin_state(base), PIN_STATE_UNKNOWN);
}

START_TEST(a_child_has_a_pageable_copy_and_no_holds)
{
	pin_segment_t *segment = open_and_stall();
	atomic_bool is_done = false;

	assert_ok(pin_hold(pin_segment_base(segment), flag_is_set, &is_done));
	in_child(use_inherited, segment);
	is_done = may_go_on = true;
	assert_ok(pin_segment_wait(segment, SIZE));
	ck_assert(has_pattern(pin_segment_base(segment), SIZE, 1));
	close_and_check(segment);
}
END_TEST

/* The kernel would put a new mapping where the fork has left that one out. */
static void close_beside_own(void *inherited)
{
	static struct toy childs;
	char *base = pin_segment_base(inherited);

	ck_assert_ptr_null(strstr(mapping_field(base, "VmFlags"), "rd"));
	assert_ok(toy_attach(&childs, "child's", TOY_PROVIDES));
	char *own = pin_segment_base(NEW_SEGMENT(NULL, MIB, IN_ONE_PIECE));

	fill_pattern(own, MIB, 1);
	pin_segment_close(inherited);
	ck_assert(has_pattern(own, MIB, 1) && !is_mapped(base));
}

START_TEST(a_child_can_be_left_without_it)
{
	attach_taking(SIZE);
	pin_segment_t *segment = NEW_SEGMENT(NULL, MIB, { PIN_ATK_FORK, PIN_ATV_FORK_OMIT });

	in_child(close_beside_own, segment);
	close_and_check(segment);
}
END_TEST

static void fail_after_three(const struct pin_range *range)
{
	(void)range;
	if (toy.register_range.successes == 3)
		toy.register_range.error = EIO;
}

START_TEST(a_failure_half_way_leaves_what_there_is)
{
	setenv("PINALLOC_THREADS", _i ? "on" : "off", 1);
	capture_warnings();
	attach_taking(MIB);
	toy.register_range.after_success = fail_after_three;
	pin_segment_t *segment = NEW_SEGMENT(NULL, SIZE, MIB_UNITS, IN_BACKGROUND);
	char *base = pin_segment_base(segment);

	fill_pattern(base, SIZE, 1);
	ck_assert(_i || toy.register_range.calls == 0);
	assert_ok(pin_segment_wait(segment, 1));
	ck_assert(_i || pin_segment_pinned(segment) == MIB);
	assert_error(pin_segment_wait(segment, SIZE), EIO, "past 3145728 bytes: plugin toy failed");
	assert_ok(pin_segment_wait(segment, 3 * MIB));
	ck_assert(has_pattern(base, SIZE, 1) && toy.bytes == 3 * MIB);
	close_and_check(segment);
	ck_assert_int_eq(captured_warning_count(), _i);
}
END_TEST

START_TEST(in_the_foreground_a_failure_leaves_nothing)
{
	attach_taking(MIB);
	toy.register_range.after_success = fail_after_three;
	assert_null(TRY_SEGMENT(NULL, SIZE, MIB_UNITS), EIO, "private segment: plugin toy failed");
	ck_assert_int_eq(toy.ranges, 0);
	assert_nothing_left();
}
END_TEST

static void *wait_for_all(void *segment)
{
	assert_ok(pin_segment_wait(segment, SIZE));
	ck_require(toy.bytes == SIZE, "it returned early");
	return NULL;
}

START_TEST(many_threads_may_wait)
{
	pthread_t threads[6];

	setenv("PINALLOC_THREADS", _i ? "on" : "off", 1);
	attach_taking(MIB);
	toy.register_range.delay_us = 1000;
	pin_segment_t *segment = NEW_SEGMENT(NULL, SIZE, MIB_UNITS, IN_BACKGROUND);

	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(wait_for_all, segment);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	ck_assert_int_eq(toy.register_range.successes, 8);
	close_and_check(segment);
}
END_TEST

/* The hold is on a part that has yet to be pinned. */
START_TEST(closing_waits_for_holds)
{
	atomic_bool is_done = false;

	setenv("PINALLOC_THREADS", "off", 1);
	attach_taking(MIB);
	pin_segment_t *segment = NEW_SEGMENT(NULL, SIZE, MIB_UNITS, IN_BACKGROUND);
	char *base = pin_segment_base(segment);

	assert_ok(pin_hold_device(base + SIZE - 1, "toy", (uintptr_t)&is_done));
	ck_assert_int_eq(query_block(base).holds, 1);
	assert_ok(pin_segment_wait(segment, SIZE));
	pthread_t thread = start_thread(set_later, &is_done);

	pin_segment_close(segment);
	ck_assert(is_done && toy.ranges == 0);
	join_thread(thread);
}
END_TEST

START_TEST(what_a_driver_may_still_use_stays_mapped)
{
	atomic_bool is_done = false;

	capture_warnings();
	attach_taking(MIB);
	pin_segment_t *segment = NEW_SEGMENT(NULL, MIB, IN_ONE_PIECE);
	char *base = pin_segment_base(segment);

	assert_ok(_i ? pin_hold_device(base, "toy", (uintptr_t)&is_done) : 0);
	(_i ? &toy.hold_poll : &toy.unregister_range)->error = EIO;
	pin_segment_close(segment);
	ck_assert(is_mapped(base) && toy.ranges == 1 && captured_warning_count() == 1);
	toy.unregister_range.error = 0;
	pin_trim();
	ck_assert_int_eq(is_mapped(base), _i);
}
END_TEST

START_TEST(idle_memory_makes_way_and_the_budget_is_kept)
{
	setenv("PINALLOC_MAX", "10M", 1);
	setenv("PINALLOC_CACHE_MAX", "10M", 1);
	attach_taking(SIZE);
	assert_null(TRY_SEGMENT(NULL, 11 * MIB, IN_BACKGROUND), ENOMEM, "budget is 10 MiB");
	pin_free(must_alloc(6 * MIB, NULL));
	close_and_check(NEW_SEGMENT(NULL, SIZE, IN_ONE_PIECE));
}
END_TEST

static char *common_pages;

static void *meddle(void *first_seed)
{
	uint64_t seed = (uintptr_t)first_seed;

	for (int round = 0; round < 40; round++) {
		size_t size = random_size(&seed, 3 * MIB);
		pin_segment_t *segment = NEW_SEGMENT(NULL, size, { PIN_ATK_UNIT, 100 * KIB + 1 },
						     { PIN_ATK_BACKGROUND, round % 2 });
		char *base = pin_segment_base(segment);
		char *range = common_pages + next_random(&seed) % (16 * KIB);
		size_t length = random_size(&seed, 16 * KIB);
		atomic_bool is_done = true;

		base[size - 1] = 1;
		assert_ok(pin_hold(base + size - 1, flag_is_set, &is_done));
		assert_ok(pin_register(range, length));
		ck_require(toy_covers(&toy, range, length), "a range is not pinned");
		assert_ok(pin_segment_wait(segment, size / 2));
		ck_require(size < 2 || toy_covers(&toy, base + size / 2 - 1, 1),
			   "a piece is not pinned");
		assert_ok(pin_unregister(range, length));
		if (round % 8 == 0)
			pin_trim();
		ck_require(base[size - 1] == 1, "a write was lost");
		pin_segment_close(segment);
	}
	return NULL;
}

START_TEST(threads_use_segments_and_overlapping_ranges_at_once)
{
	pthread_t threads[6];

	largest = MIB;
	toy.register_range.decide = refuse_large;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES | TOY_OVERLAPS));
	common_pages = map_pages(16);
	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(meddle, (void *)(uintptr_t)(i + 1));
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	assert_nothing_left();
	ck_assert_int_eq(toy.ranges, 0);
}
END_TEST

START_TEST(bad_requests_name_their_cause)
{
	assert_null(TRY_SEGMENT(NULL, 0, IN_ONE_PIECE), EINVAL, "neither a size nor a path");
	assert_null(TRY_SEGMENT(NULL, SIZE_MAX, IN_ONE_PIECE), ENOMEM, "overflows");
	assert_null(TRY_SEGMENT(NULL, 8192 * GIB, IN_BACKGROUND), ENOMEM, "cannot pin 8 TiB");
	assert_null(TRY_SEGMENT(NULL, 1, FOR_READING), EINVAL, "needs a path");
	assert_null(TRY_SEGMENT(NULL, 1, { PIN_ATK_UNIT, 0 }), EINVAL, "trait unit");
	assert_null(TRY_SEGMENT(NULL, 1, { PIN_ATK_POOL_SIZE, 9 }), EINVAL, "only for allocators");
	assert_null(TRY_SEGMENT(NULL, 1, { PIN_ATK_PIN_DEVICE, 9 }), ENODEV, "no device 9");
	assert_null(TRY_SEGMENT(NULL, 1, IN_BACKGROUND, { PIN_ATK_PINNED, PIN_ATV_FALSE }), EINVAL,
		    "needs pinned");
	assert_null(TRY_ALLOCATOR(MIB_UNITS), EINVAL, "only for segments");
	assert_nothing_left();
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tcase = add_case(suite, "pieces");

	if (can_lock(2 * MIB, "a segment with no device"))
		tcase_add_test(tcase, without_a_device_it_is_locked);
	tcase_add_loop_test(tcase, no_unit_is_ever_split, 0, 16);
	tcase_add_loop_test(tcase, every_device_has_every_piece, 0, 2);
	tcase_add_test(tcase, in_the_background_it_is_usable_and_holds_up_nobody);
	tcase_add_test(tcase, closing_stops_the_background);
	tcase_add_test(tcase, a_child_has_a_pageable_copy_and_no_holds);
	if (advice_is_heeded("a segment that a fork leaves out"))
		tcase_add_test(tcase, a_child_can_be_left_without_it);
	tcase_add_loop_test(tcase, a_failure_half_way_leaves_what_there_is, 0, 2);
	tcase_add_test(tcase, in_the_foreground_a_failure_leaves_nothing);
	tcase_add_loop_test(tcase, many_threads_may_wait, 0, 2);
	tcase_add_test(tcase, closing_waits_for_holds);
	tcase_add_loop_test(tcase, what_a_driver_may_still_use_stays_mapped, 0, 2);
	tcase_add_test(tcase, idle_memory_makes_way_and_the_budget_is_kept);
	tcase_add_test(tcase, threads_use_segments_and_overlapping_ranges_at_once);
	tcase_add_test(tcase, bad_requests_name_their_cause);
}
