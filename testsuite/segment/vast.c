/* vast.c - 2 TiB on a provider that touches no page, and a pretended machine that has room. */
#include "faults/inject.h"
#include "region/caller-pages.h"
#include "region/placement.h"
#include "support/toy-plugin.h"

#include <stdio.h>
#include <sys/mman.h>

#define TIB (1024 * GIB)

static struct toy toy;
static _Atomic size_t faulted;

WRAPPER(bool, pin_pages_are_writable, (const void *address, size_t size))
{
	return address && size;
}

WRAPPER(size_t, pin_pages_maybe_absent, (const struct pin_pages *pages))
{
	(void)pages;
	return 0;
}

WRAPPER(bool, pin_prefault, (char *base, size_t size, size_t unit, bool is_writing))
{
	faulted += size;
	return base && unit && is_writing;
}

WRAPPER(bool, pin_room_could_fit,
	(const struct pin_placement *placement, size_t bytes, struct pin_error *error))
{
	return placement && bytes && error;
}

WRAPPER(void *, mmap, (void *hint, size_t size, int protection, int flags, int fd, off_t offset))
{
	return __real_mmap(hint, size, protection, flags | MAP_NORESERVE, fd, offset);
}

static int refuse_512_gib(struct pin_range *range)
{
	return range->length >= 512 * GIB ? ENOMEM : 0;
}

static void attach(void)
{
	setenv("PINALLOC_MAX", "3T", 1);
	toy.register_range.decide = refuse_512_gib;
	assert_ok(toy_attach(&toy, "toy", TOY_PROVIDES | TOY_ONLY_COUNTS));
}

START_TEST(two_tib_take_few_records)
{
	pin_segment_t *segment = NEW_SEGMENT(NULL, 2 * TIB, { PIN_ATK_UNIT, 3 * MIB + 1 },
					     { PIN_ATK_BACKGROUND, _i });

	assert_ok(pin_segment_wait(segment, SIZE_MAX));
	ck_assert(toy.bytes == 2 * TIB && faulted == 2 * TIB);
	ck_assert_int_eq(toy.register_range.calls, toy.ranges);
	ck_assert_int_eq(pin_state((char *)pin_segment_base(segment) + 2 * TIB - 1),
			 PIN_STATE_DEVICE);
	ck_assert_uint_lt(current_stats().metadata_bytes, 2 * TIB / 10000);
	printf("2 TiB: %d pieces, %zu bytes of records\n", toy.ranges,
	       (size_t)current_stats().metadata_bytes);
	pin_segment_close(segment);
	ck_assert_int_eq(toy.ranges, 0);
}
END_TEST

START_TEST(without_a_unit_the_drivers_refusal_stands)
{
	assert_null(TRY_SEGMENT(NULL, 2 * TIB, IN_ONE_PIECE), ENOMEM, "failed to register 2 TiB");
	ck_assert_uint_eq(current_stats().regions, 0);
}
END_TEST

void add_tests(Suite *suite)
{
	/* An emulator, which ignores advice, would keep a record of each page. */
	void *probe = has_sanitizer() || !advice_is_heeded("2 TiB")
			      ? MAP_FAILED
			      : mmap(NULL, 2 * TIB, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (probe == MAP_FAILED)
		skip_program(
			"this process cannot map 2 TiB, or runs under a sanitizer or an emulator");
	munmap(probe, 2 * TIB);
	TCase *tcase = add_case(suite, "vast");

	tcase_add_checked_fixture(tcase, attach, NULL);
	tcase_add_loop_test(tcase, two_tib_take_few_records, 0, 2);
	tcase_add_test(tcase, without_a_unit_the_drivers_refusal_stands);
}
