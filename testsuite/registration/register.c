/* register.c - pin_register with mlock, where locks do not nest and cover whole pages. */
#include "support/helpers.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGES = 8 };

static size_t page;
static char *pages;

static void map_buffer(void)
{
	page = page_size();
	pages = map_pages(PAGES);
	fill_pattern(pages, PAGES * page, 1);
}

/* The picture has a letter for each page: L if the kernel has it locked. */
#define assert_pages(picture) ck_assert_str_eq(locked_picture(), picture)

static const char *locked_picture(void)
{
	static char picture[PAGES + 1];

	for (size_t i = 0; i < PAGES; i++)
		picture[i] = kernel_has_locked(pages + i * page, 1) ? 'L' : '.';
	return picture;
}

/* Sanitizers turn the C library's mlock into a no-op. */
static void lock_by_hand(size_t first, size_t count)
{
	ck_assert_int_eq(syscall(SYS_mlock, pages + first * page, count * page), 0);
}

START_TEST(range_is_locked_in_place_and_given_back)
{
	char *start = pages + page + 100;
	size_t size = 2 * page;

	assert_ok(pin_register(start, size));
	assert_pages(".LLL....");
	assert_locked(start, size);
	ck_assert_uint_eq(current_stats().pinned_bytes, locked_bytes());
	pin_info_t info = query_block(start + size - 1);

	ck_assert(info.block == start && info.block_size == size && !info.allocator);
	ck_assert_int_eq(info.method, PIN_METHOD_MLOCK);
	assert_error(pin_query(start - 1, &info), ENOENT, "no live block");
	assert_error(pin_query(start + size, &info), ENOENT, "no live block");

	ck_assert_uint_eq(pin_trim(), 0);
	assert_pages(".LLL....");
	assert_ok(pin_unregister(start, size));
	ck_assert_int_eq(pin_state(start), PIN_STATE_UNKNOWN);
	ck_assert(has_pattern(pages, PAGES * page, 1));
	assert_nothing_left();
}
END_TEST

START_TEST(same_range_counts_references)
{
	assert_ok(pin_register(pages, page));
	assert_ok(pin_register(pages, page));
	assert_ok(pin_unregister(pages, page));
	assert_pages("L.......");
	assert_ok(pin_unregister(pages, page));
	assert_error(pin_unregister(pages, page), ENOENT, "registered");
	assert_nothing_left();
}
END_TEST

START_TEST(inner_range_only_counts_a_reference)
{
	char *inner = pages + 2 * page + 8;

	assert_ok(pin_register(pages, 4 * page));
	pin_stats_t before = current_stats();

	assert_ok(pin_register(inner, 100));
	ck_assert_uint_eq(current_stats().pinned_bytes, before.pinned_bytes);
	ck_assert_uint_eq(current_stats().kernel_calls, before.kernel_calls);
	if (_i) {
		assert_ok(pin_unregister(inner, 100));
		assert_pages("LLLL....");
		assert_ok(pin_unregister(pages, 4 * page));
	} else {
		assert_ok(pin_unregister(pages, 4 * page));
		assert_error(pin_unregister(pages, 4 * page), ENOENT, "not registered");
		assert_locked(inner, 100);
		assert_ok(pin_unregister(inner, 100));
	}
	assert_nothing_left();
}
END_TEST

START_TEST(neighbours_on_one_page_do_not_unlock_each_other)
{
	char *const starts[] = { pages, pages + page + page / 2 };
	size_t size = page + page / 2;
	int first = _i % 2;
	int leaver = _i / 2;

	assert_ok(pin_register(starts[first], size));
	assert_ok(pin_register(starts[!first], size));
	ck_assert_ptr_eq(query_block(starts[1] - 1).block, starts[0]);
	ck_assert_ptr_eq(query_block(starts[1]).block, starts[1]);
	assert_ok(pin_unregister(starts[leaver], size));
	assert_pages(leaver ? "LL......" : ".LL.....");
	assert_locked(starts[!leaver], size);
	assert_ok(pin_unregister(starts[!leaver], size));
	assert_nothing_left();
}
END_TEST

START_TEST(random_overlapping_ranges_stay_locked)
{
	struct {
		char *start;
		size_t size;
	} ranges[6] = { 0 };
	uint64_t seed = (uint64_t)_i;

	for (int step = 0; step < 150; step++) {
		uint64_t i = next_random(&seed) % COUNT_OF(ranges);

		if (ranges[i].start) {
			assert_ok(pin_unregister(ranges[i].start, ranges[i].size));
			ranges[i].start = NULL;
		} else {
			ranges[i].start = pages + next_random(&seed) % (5 * page);
			ranges[i].size = random_size(&seed, 3 * page);
			assert_ok(pin_register(ranges[i].start, ranges[i].size));
		}
		for (i = 0; i < COUNT_OF(ranges); i++)
			if (ranges[i].start)
				assert_locked(ranges[i].start, ranges[i].size);
	}
	for (int i = 0; i < COUNT_OF(ranges); i++)
		if (ranges[i].start)
			assert_ok(pin_unregister(ranges[i].start, ranges[i].size));
	assert_nothing_left();
}
END_TEST

START_TEST(pages_that_the_program_locked_stay_locked)
{
	lock_by_hand(1, 1);
	lock_by_hand(4, 3);
	assert_ok(pin_register(pages, 5 * page + 10));
	assert_ok(pin_register(pages + 5 * page + 10, 2 * page));
	assert_pages("LLLLLLLL");
	assert_ok(pin_unregister(pages, 5 * page + 10));
	assert_pages(".L..LLLL");
	assert_ok(pin_unregister(pages + 5 * page + 10, 2 * page));
	assert_pages(".L..LLL.");
}
END_TEST

START_TEST(range_in_a_block_only_counts_a_reference)
{
	size_t size = _i ? 200 * KIB : 200;
	char *block = must_alloc(size, NULL);
	size_t locked = locked_bytes();

	assert_ok(pin_register(block, size));
	assert_ok(pin_register(block + 10, 20));
	ck_assert_uint_eq(current_stats().pinned_bytes, locked);
	ck_assert_ptr_eq(query_block(block + 15).block, block);
	assert_ok(pin_unregister(block, size));
	assert_ok(pin_unregister(block + 10, 20));
	assert_error(pin_unregister(block, size), ENOENT, "not registered");
	assert_locked(block, size);
	pin_free(block);
	assert_nothing_left();
}
END_TEST

START_TEST(our_memory_outside_one_block_is_refused)
{
	size_t size = _i ? 200 * KIB : 200;
	size_t overrun = has_red_zones() ? 2 * page : 1;
	void *blocks[3];

	alloc_many(blocks, COUNT_OF(blocks), size, NULL);
	pin_free(blocks[2]);
	assert_error(pin_register(blocks[0], pin_usable_size(blocks[0]) + overrun), EINVAL,
		     "block");
	assert_error(pin_register((char *)blocks[1] - 1, 2), EINVAL, "block");
	assert_error(pin_register(blocks[2], 1), EINVAL, "block");
	assert_locked(blocks[0], size);
}
END_TEST

START_TEST(pageable_block_can_be_pinned_for_a_while)
{
	char *block = must_alloc(100 * KIB, NEW_ALLOCATOR({ PIN_ATK_PINNED, false }));

	assert_ok(pin_register(block, 100 * KIB));
	assert_locked(block, 100 * KIB);
	assert_ok(pin_unregister(block, 100 * KIB));
	ck_assert_int_eq(pin_state(block), PIN_STATE_PAGEABLE);
	pin_free(block);
	assert_nothing_left();
}
END_TEST

START_TEST(bad_ranges_change_nothing)
{
	assert_ok(pin_register(pages, page));
	assert_error(pin_register(pages, 0), EINVAL, "is empty");
	assert_error(pin_register(pages, SIZE_MAX), EINVAL, "overflows");
	assert_error(pin_register(NULL, page), EFAULT, "not mapped");
	assert_error(pin_unregister(pages, page - 1), ENOENT, "not registered");
	assert_error(pin_unregister(pages + 1, page - 1), ENOENT, "not registered");
	assert_error(pin_unregister(pages + page, page), ENOENT, "not registered");
	assert_error(pin_unregister(NULL, 0), ENOENT, "not registered");
	assert_pages("L.......");
}
END_TEST

/* The kernel leaves the pages before a hole locked, although mlock fails. */
START_TEST(hole_in_the_range_changes_nothing)
{
	assert_ok(pin_register(pages, page));
	lock_by_hand(2, 1);
	ck_assert_int_eq(_i ? munmap(pages + 5 * page, page)
			    : mprotect(pages + 5 * page, page, PROT_NONE),
			 0);
	assert_error(pin_register(pages, PAGES * page), EFAULT, "part of it is not");
	assert_pages("L.L.....");
	ck_assert_uint_eq(current_stats().pinned_bytes, page);
	assert_error(pin_unregister(pages, PAGES * page), ENOENT, "not registered");
}
END_TEST

START_TEST(memlock_limit_changes_nothing)
{
	limit_memlock(4 * page);
	assert_ok(pin_register(pages + 2 * page, page));
	assert_error(pin_register(pages, PAGES * page), ENOMEM, "memlock limit");
	assert_pages("..L.....");
	ck_assert_uint_eq(current_stats().pinned_bytes, page);
}
END_TEST

START_TEST(idle_memory_gives_way_to_a_registration)
{
	limit_memlock(2 * MIB);
	pin_free(must_alloc(1536 * KIB, NULL));
	assert_ok(pin_register(map_pages(MIB / page), MIB));
}
END_TEST

START_TEST(other_kinds_of_memory_can_be_registered)
{
	static const char constant[] = "in a read-only file mapping";
	char on_stack[100] = "";
	char *from_malloc = calloc(1, 100);
	void *const kinds[] = { map_shared(page), (void *)constant, on_stack, from_malloc, pages };

	ck_assert_int_eq(mprotect(pages, page, PROT_READ), 0);
	for (int i = 0; i < COUNT_OF(kinds); i++) {
		assert_ok(pin_register(kinds[i], sizeof(constant)));
		assert_locked(kinds[i], sizeof(constant));
		assert_ok(pin_unregister(kinds[i], sizeof(constant)));
	}
	free(from_malloc);
	assert_nothing_left();
}
END_TEST

START_TEST(range_that_was_unmapped_can_be_unregistered)
{
	assert_ok(pin_register(pages, 4 * page));
	ck_assert_int_eq(munmap(pages + page, page), 0);
	assert_ok(pin_unregister(pages, 4 * page));
	assert_nothing_left();
}
END_TEST

static void *register_a_slice(void *start)
{
	for (int i = 0; i < 200; i++) {
		assert_ok(pin_register(start, page / 2));
		ck_require(page_is_locked(pages), "a neighbour unlocked the page");
		assert_ok(pin_unregister(start, page / 2));
	}
	return NULL;
}

START_TEST(threads_may_register_parts_of_one_page)
{
	pthread_t threads[4];

	for (size_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(register_a_slice, pages + i * page / 4);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	assert_nothing_left();
}
END_TEST

/* All of it is replaced, or one page in the middle. */
START_TEST(range_that_was_mapped_anew_is_locked_anew)
{
	char *fresh = _i ? pages + page : pages;

	assert_ok(pin_register(pages, 3 * page));
	ck_assert_ptr_eq(mmap(fresh, (_i ? 1 : 3) * page, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 fresh);
	assert_ok(pin_register(pages, 3 * page));
	assert_pages("LLL.....");
	assert_ok(pin_unregister(pages, 3 * page));
	assert_ok(pin_unregister(pages, 3 * page));
	assert_nothing_left();
}
END_TEST

void add_tests(Suite *suite)
{
	if (!can_lock(4 * MIB, "pin_register"))
		return;
	TCase *tcase = add_case(suite, "register");

	tcase_add_checked_fixture(tcase, map_buffer, NULL);
	tcase_add_test(tcase, range_is_locked_in_place_and_given_back);
	tcase_add_test(tcase, same_range_counts_references);
	tcase_add_loop_test(tcase, inner_range_only_counts_a_reference, 0, 2);
	tcase_add_loop_test(tcase, neighbours_on_one_page_do_not_unlock_each_other, 0, 4);
	tcase_add_loop_test(tcase, random_overlapping_ranges_stay_locked, 0, 3);
	tcase_add_test(tcase, pages_that_the_program_locked_stay_locked);
	tcase_add_loop_test(tcase, range_in_a_block_only_counts_a_reference, 0, 2);
	tcase_add_loop_test(tcase, our_memory_outside_one_block_is_refused, 0, 2);
	tcase_add_test(tcase, pageable_block_can_be_pinned_for_a_while);
	tcase_add_test(tcase, bad_ranges_change_nothing);
	if (advice_is_heeded("hole_in_the_range_changes_nothing"))
		tcase_add_loop_test(tcase, hole_in_the_range_changes_nothing, 0, 2);
	tcase_add_test(tcase, memlock_limit_changes_nothing);
	tcase_add_test(tcase, idle_memory_gives_way_to_a_registration);
	tcase_add_test(tcase, other_kinds_of_memory_can_be_registered);
	tcase_add_test(tcase, range_that_was_unmapped_can_be_unregistered);
	tcase_add_test(tcase, threads_may_register_parts_of_one_page);
	tcase_add_loop_test(tcase, range_that_was_mapped_anew_is_locked_anew, 0, 2);
}
