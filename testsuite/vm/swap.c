/* swap.c - pinned memory stays resident while pageable memory beside it is swapped out. */
#include "guest.h"

#define SIZE (8 * MIB)

static bool is_resident(const void *address, size_t size)
{
	return resident_pages(address, size) * page_size() >= size;
}

START_TEST(pinned_memory_stays_resident_under_pressure)
{
	static void *small[1000];
	struct groups groups;

	enter_new_group(&groups);
	limit_group(groups.own, "48M");
	char *block = must_alloc(SIZE, NULL);
	char *registered = occupy(SIZE);
	char *control = must_alloc(SIZE, NEW_ALLOCATOR({ PIN_ATK_PINNED, false }));

	alloc_many(small, COUNT_OF(small), 1000, NULL);
	assert_ok(pin_register(registered, SIZE));
	fill_pattern(block, SIZE, 1);
	fill_pattern(control, SIZE, 2);
	ck_assert(is_resident(control, SIZE));

	occupy(96 * MIB);
	ck_assert_uint_lt(resident_pages(control, SIZE) * page_size(), SIZE / 2);
	ck_assert_uint_gt(status_bytes("VmSwap"), SIZE);
	ck_assert(is_resident(block, SIZE));
	ck_assert(is_resident(registered, SIZE));
	for (int i = 0; i < COUNT_OF(small); i++)
		ck_require(is_resident(small[i], 1000), "small block %d was swapped out", i);
	ck_assert(has_pattern(block, SIZE, 1) && has_pattern(control, SIZE, 2));
}
END_TEST

void add_tests(Suite *suite)
{
	require_guest();
	tcase_add_test(add_case(suite, "swap"), pinned_memory_stays_resident_under_pressure);
}
