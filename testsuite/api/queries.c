/* queries.c - pin_state, pin_query, the counters, and the device calls with no device. */
#include "support/helpers.h"

#include <stdatomic.h>
#include <stdio.h>

static const size_t sizes[] = { 48, 5000, 200 * KIB };

START_TEST(any_address_has_a_state)
{
	const uintptr_t wild[] = { 0, 1, (uintptr_t)1 << 47, (uintptr_t)1 << 56, UINTPTR_MAX };
	pin_info_t info = { .struct_size = sizeof(info) };
	char *block = _i ? must_alloc(64, NULL) : NULL;
	char *other = malloc(64);

	for (int i = 0; i < COUNT_OF(wild); i++) {
		ck_assert_int_eq(pin_state((void *)wild[i]), PIN_STATE_UNKNOWN);
		assert_error(pin_query((void *)wild[i], &info), ENOENT, "no live block");
	}
	/* A table that ignored the high bits would take this for the block. */
	ck_assert_int_eq(pin_state(block + ((size_t)1 << 55)), PIN_STATE_UNKNOWN);
	ck_assert_int_eq(pin_state(&info), PIN_STATE_UNKNOWN);
	ck_assert_int_eq(pin_state(other), PIN_STATE_UNKNOWN);
	free(other);
}
END_TEST

START_TEST(state_agrees_with_the_kernel_across_a_region)
{
	pin_info_t info = query_block(must_alloc(sizes[_i], NULL));
	size_t step = page_size();

	for (char *page = (char *)info.region - step;
	     page <= (char *)info.region + info.region_size; page += step)
		ck_require((pin_state(page) == PIN_STATE_LOCKED) == kernel_has_locked(page, 1),
			   "state %d at offset %td", pin_state(page), page - (char *)info.region);
}
END_TEST

START_TEST(query_describes_a_block_from_any_byte)
{
	pin_allocator_t *allocator = must_succeed(pin_init_allocator(0, NULL));
	void *blocks[3];

	alloc_many(blocks, COUNT_OF(blocks), sizes[_i], allocator);
	char *block = blocks[1];
	size_t usable = pin_usable_size(block);
	const size_t offsets[] = { 0, 1, usable / 2, usable - 1 };

	for (int i = 0; i < COUNT_OF(offsets); i++) {
		pin_info_t info = query_block(block + offsets[i]);

		ck_assert_ptr_eq(info.block, block);
		ck_assert_uint_eq(info.block_size, usable);
		ck_assert_ptr_eq(info.allocator, allocator);
		ck_assert(block >= (char *)info.region);
		ck_assert(block + usable <= (char *)info.region + info.region_size);
		ck_assert_int_eq(info.state, PIN_STATE_LOCKED);
		ck_assert_int_eq(info.method, PIN_METHOD_MLOCK);
		ck_assert_ptr_null(info.provider);
		ck_assert(info.holds == 0 && info.plugin_count == 0 && info.refused_count == 0);
	}
}
END_TEST

START_TEST(freed_block_is_not_found_but_still_has_a_state)
{
	pin_info_t info = { .struct_size = sizeof(info) };
	char *block = must_alloc(sizes[_i], NULL);

	pin_free(block);
	assert_error(pin_query(block, &info), ENOENT, "no live block");
	assert_error(pin_query(block + 17, &info), ENOENT, "no live block");
	assert_locked(block, sizes[_i]);
	pin_trim();
	ck_assert_int_eq(pin_state(block), PIN_STATE_UNKNOWN);
	ck_assert(!is_mapped(block));
}
END_TEST

START_TEST(struct_sizes_are_checked)
{
	char *block = must_alloc(64, NULL);
	pin_info_t info = { .struct_size = 0 };
	pin_stats_t stats = { .struct_size = 0 };

	assert_error(pin_query(block, NULL), EINVAL, "struct is null");
	assert_error(pin_query(block, &info), EINVAL, "struct_size");
	assert_error(pin_get_stats(NULL), EINVAL, "struct is null");
	assert_error(pin_get_stats(&stats), EINVAL, "struct_size");
}
END_TEST

START_TEST(structs_of_a_newer_header_are_served)
{
	char *block = must_alloc(64, NULL);
	struct {
		pin_info_t known;
		uint64_t newer;
	} info = { .known.struct_size = sizeof(info) };
	struct {
		pin_stats_t known;
		uint64_t newer;
	} stats = { .known.struct_size = sizeof(stats) };

	assert_ok(pin_query(block, &info.known));
	ck_assert_ptr_eq(info.known.block, block);
	assert_ok(pin_get_stats(&stats.known));
	ck_assert_uint_eq(stats.known.pinned_bytes, locked_bytes());
}
END_TEST

START_TEST(counters_follow_the_blocks_and_the_kernel)
{
	void *blocks[COUNT_OF(sizes)];
	size_t live = 0;

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		blocks[i] = must_alloc(sizes[i], NULL);
		live += pin_usable_size(blocks[i]);
		assert_live_bytes(live);
		ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
	}
	pin_stats_t busy = current_stats();

	ck_assert(busy.regions && busy.metadata_bytes && busy.kernel_calls && busy.kernel_ns);
	ck_assert(!busy.idle_bytes && !busy.driver_calls && !busy.pageable_bytes);
	free_many(blocks, COUNT_OF(blocks));
	ck_assert_uint_eq(current_stats().live_bytes, 0);
	ck_assert_uint_gt(current_stats().cached_bytes, 0);
	ck_assert_uint_eq(pin_trim(), busy.pinned_bytes);
	ck_assert_uint_eq(pin_trim(), 0);
	ck_assert_uint_eq(current_stats().peak_pinned_bytes, busy.pinned_bytes);
	assert_nothing_left();
}
END_TEST

START_TEST(having_no_device_is_no_error)
{
	pin_device_info_t device = { .struct_size = sizeof(device) };

	assert_ok(pin_init());
	ck_assert_uint_eq(locked_bytes(), 0);
	ck_assert_int_eq(pin_device_count(), 0);
	assert_error(pin_device_info(0, &device), ENODEV, "no device");
	assert_error(pin_device_info(-1, &device), ENODEV, "no device");
	ck_assert_int_eq(pin_find_device("cuda", 0), -1);

	char *block = must_alloc(64, NULL);

	assert_null(pin_device_pointer(block, NULL), ENODEV, "no plugin knows");
	assert_null(pin_device_pointer(block, "cuda"), ENODEV, "cuda");
	assert_null(pin_device_pointer(&device, NULL), ENOENT, "does not manage");
	assert_error(pin_hold_device(block, "cuda", 0), ENODEV, "cuda");
	assert_error(pin_detach_plugin("cuda"), ENOENT, "cuda");
	assert_ok(pin_wait_registered());
}
END_TEST

START_TEST(version_matches_the_header)
{
	char expected[32];

	snprintf(expected, sizeof(expected), "%d.%d.%d", PIN_VERSION_MAJOR, PIN_VERSION_MINOR,
		 PIN_VERSION_PATCH);
	ck_assert_str_eq(pin_version(), expected);
	ck_assert_str_eq(pin_version(), PACKAGE_VERSION);
}
END_TEST

static _Atomic(void *) latest;
static atomic_bool is_over;

static void *ask_state(void *unused)
{
	while (!is_over) {
		pin_state_t state = pin_state(latest);

		ck_require(state == PIN_STATE_UNKNOWN || state == PIN_STATE_LOCKED, "state %d",
			   state);
	}
	return unused;
}

START_TEST(state_is_true_while_the_region_is_being_released)
{
	setenv("PINALLOC_CACHE_MAX", "0", 1);
	pthread_t asker = start_thread(ask_state, NULL);

	for (int i = 0; i < 3000; i++) {
		void *block = must_alloc(40 * KIB, NULL);

		latest = block;
		pin_free(block);
	}
	is_over = true;
	join_thread(asker);
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(2 * MIB, "the queries"))
		return;
	TCase *tcase = add_case(suite, "queries");

	tcase_add_loop_test(tcase, any_address_has_a_state, 0, 2);
	tcase_add_loop_test(tcase, state_agrees_with_the_kernel_across_a_region, 0,
			    COUNT_OF(sizes));
	tcase_add_loop_test(tcase, query_describes_a_block_from_any_byte, 0, COUNT_OF(sizes));
	tcase_add_loop_test(tcase, freed_block_is_not_found_but_still_has_a_state, 0,
			    COUNT_OF(sizes));
	tcase_add_test(tcase, struct_sizes_are_checked);
	tcase_add_test(tcase, structs_of_a_newer_header_are_served);
	tcase_add_test(tcase, counters_follow_the_blocks_and_the_kernel);
	tcase_add_test(tcase, having_no_device_is_no_error);
	tcase_add_test(tcase, version_matches_the_header);
	tcase_add_test(tcase, state_is_true_while_the_region_is_being_released);
}
