/* fake-ranges.c - a fake driver's table of the memory that it knows.
 *
 * A library cannot see munmap, so the table asks the kernel now and then
 * whether its ranges are still mapped. */
#include "fake-driver.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { AUDITED_PER_CHANGE = 32 };

/* All under the driver's lock. */
static struct fake_range *ranges;
static struct fake_range *next_to_audit;
static uint64_t last_id;

static uintptr_t page_start(const void *address)
{
	return (uintptr_t)address & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
}

static void audit(const struct fake_range *range)
{
	uintptr_t start = page_start(range->base);
	size_t length = (uintptr_t)range->base + range->length - start;

	if (!fake_is_shut_down() && syscall(SYS_msync, start, length, MS_ASYNC) != 0 &&
	    errno == ENOMEM)
		fake_violation("%zu bytes at %p were unmapped while still %s", range->length,
			       (void *)range->base,
			       range->kind == FAKE_REGISTERED ? "registered" : "allocated");
}

void fake_audit_ranges(size_t at_most)
{
	for (struct fake_range *range = ranges; range && at_most; range = range->next, at_most--) {
		if (!next_to_audit)
			next_to_audit = ranges;
		audit(next_to_audit);
		next_to_audit = next_to_audit->next;
	}
}

struct fake_range *fake_range_add(void *base, size_t length, enum fake_kind kind)
{
	struct fake_range *range = fake_new(sizeof(*range));

	fake_audit_ranges(AUDITED_PER_CHANGE);
	*range = (struct fake_range){
		.next = ranges, .base = base, .length = length, .kind = kind, .id = ++last_id
	};
	if (kind == FAKE_REGISTERED && fake_option("FORK_MOVES", 0))
		range->pages = fake_keep_pages(base, length);
	ranges = range;
	return range;
}

void fake_range_remove(struct fake_range *range)
{
	struct fake_range **link = &ranges;

	audit(range);
	while (*link != range)
		link = &(*link)->next;
	*link = range->next;
	if (next_to_audit == range)
		next_to_audit = range->next;
	fake_drop_pages(range->pages);
	free(range);
}

struct fake_range *fake_range_first(void)
{
	return ranges;
}

static bool overlaps(const struct fake_range *range, const void *address, size_t size)
{
	uintptr_t start = (uintptr_t)address;
	uintptr_t base = (uintptr_t)range->base;

	return start < base ? base - start < size : start - base < range->length;
}

bool fake_range_contains(const struct fake_range *range, const void *address, size_t size)
{
	size_t offset = (uintptr_t)address - (uintptr_t)range->base;

	return offset < range->length && size <= range->length - offset;
}

struct fake_range *fake_range_overlapping(const void *address, size_t size)
{
	struct fake_range *range = ranges;

	while (range && !overlaps(range, address, size))
		range = range->next;
	return range;
}

static bool is_lock_of_allocation(const struct fake_range *lock)
{
	for (const struct fake_range *older = lock->next; older; older = older->next)
		if (older->kind == FAKE_ALLOCATED && fake_range_contains(older, lock->base, 1))
			return true;
	return false;
}

size_t fake_count_ranges(const void *address, size_t size, size_t *bytes)
{
	size_t count = 0;

	*bytes = 0;
	for (const struct fake_range *range = ranges; range; range = range->next) {
		if (range->kind != FAKE_DEVICE_MEMORY && overlaps(range, address, size)) {
			count++;
			*bytes += is_lock_of_allocation(range) ? 0 : range->length;
		}
	}
	return count;
}

bool fake_is_inside_one_range(const void *address, size_t size)
{
	bool is_inside = false;

	for (const struct fake_range *range = ranges; range; range = range->next) {
		if (range->kind == FAKE_DEVICE_MEMORY || !overlaps(range, address, size))
			continue;
		if (!fake_range_contains(range, address, size))
			return false;
		is_inside = true;
	}
	return is_inside;
}

/* " rwxs offset major:minor ...".  Linux lets no driver pin a disk's pages for writing. */
static bool may_be_written(const char *fields)
{
	bool is_on_disk = strtoul(strchr(fields + strlen(" rwxs "), ' '), NULL, 16) != 0;

	return fields[2] == 'w' && !(fields[4] == 's' && is_on_disk);
}

static bool maps_allow(uintptr_t start, uintptr_t end, bool for_writing)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL;
	size_t capacity = 0;

	if (!maps)
		fake_violation("cannot read /proc/self/maps");
	while (start < end && getline(&line, &capacity, maps) > 0) {
		char *rest;
		uintptr_t low = strtoumax(line, &rest, 16);
		uintptr_t high = strtoumax(rest + 1, &rest, 16);

		if (low <= start && start < high && rest[1] == 'r' &&
		    (!for_writing || may_be_written(rest)))
			start = high;
	}
	free(line);
	fclose(maps);
	return start >= end;
}

bool fake_can_pin(const void *address, size_t size, bool for_writing)
{
	enum { POPULATE_READ = 22, POPULATE_WRITE = 23 };
	uintptr_t start = page_start(address);
	uintptr_t end = (uintptr_t)address + size;

	/* An emulator may ignore the advice and an old kernel refuse it, so the
	 * list of mappings has the first word. */
	if (end < start || !maps_allow(start, end, for_writing))
		return false;
	return syscall(SYS_madvise, start, end - start,
		       for_writing ? POPULATE_WRITE : POPULATE_READ) == 0 ||
	       errno == EINVAL;
}
