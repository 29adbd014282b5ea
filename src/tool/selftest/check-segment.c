/* check-segment.c - private, shared and read-only segments are pinned, and copy correctly. */
#include "tool/selftest/checks.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static pin_segment_t *open_in_background(const char *path, size_t size)
{
	const pin_trait_t traits[] = { { PIN_ATK_BACKGROUND, PIN_ATV_TRUE } };
	pin_segment_t *segment = pin_segment_open(path, size, 1, traits);

	if (!segment)
		give_up("%s", pin_last_error());
	return segment;
}

static void use_and_close(const char *path, size_t size, unsigned int seed)
{
	pin_segment_t *segment = open_in_background(path, size);
	char *base = pin_segment_base(segment);

	fill(base, size, seed);
	EXPECT_OK(pin_segment_wait, segment, size);
	expect_pattern(base, size, seed, "after it was pinned in the background");
	expect_usable(base, size);
	fill(base, size, seed);
	pin_segment_close(segment);
	expect_unpinned(base, size, "after pin_segment_close");
}

/* Not every device can have pages that it may not write. */
static void read_and_close(const char *path, size_t size, unsigned int seed)
{
	const pin_trait_t traits[] = { { PIN_ATK_READ_ONLY, PIN_ATV_TRUE } };
	pin_segment_t *segment = pin_segment_open(path, 0, 1, traits);

	if (!segment && errno != ENOTSUP)
		give_up("%s", pin_last_error());
	if (!segment) {
		conclude(plan->current, PASSED, "but none can be read-only: %s", pin_last_error());
		return;
	}
	expect_pattern(pin_segment_base(segment), size, seed, "when the file was opened again");
	expect_pinned(pin_segment_base(segment), size);
	if (driver->send)
		expect_device_reads(pin_segment_base(segment), size, seed,
				    "after a copy from a read-only segment");
	pin_segment_close(segment);
}

/* The file has no name, so that a check which fails leaves nothing behind. */
void check_segment(void)
{
	size_t size = affordable(3 * PIN_MIB);
	unsigned int seed = new_seed();
	int file = memfd_create("pinalloc-selftest", MFD_CLOEXEC);
	char path[sizeof("/proc/self/fd/2147483647")];

	if (file < 0)
		skip("memfd_create: %s", strerror(errno));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	driver->open();
	use_and_close(NULL, size, new_seed());
	use_and_close(path, size, seed);
	read_and_close(path, size, seed);
	close(file);
}
