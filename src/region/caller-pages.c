/* caller-pages.c - look at, lock and unlock pages that are not ours. */
#include "region/caller-pages.h"

#include "base/file.h"
#include "base/kernel.h"
#include "base/meta.h"
#include "base/pagesize.h"
#include "region/memlock.h"

#include <stdlib.h>
#include <string.h>

struct pin_pages pin_pages_under(const void *address, size_t size)
{
	char *start = pin_align_down(address, pin_page_size());
	char *end = pin_align_up((const char *)address + size, pin_page_size());

	return (struct pin_pages){ start, (size_t)(end - start) / pin_page_size(), NULL };
}

size_t pin_pages_bytes(const struct pin_pages *pages)
{
	return pages->count * pin_page_size();
}

static char *page_at(const struct pin_pages *pages, size_t index)
{
	return pages->start + index * pin_page_size();
}

/* Whether the mappings under a range all allow that.  A line is "start-end rwxp ...".  This reads
 * every mapping below the range, and each mlock makes one; so it comes last. */
static bool mappings_allow(const void *address, size_t size, bool is_writing)
{
	pin_for_each_line(line, "/proc/thread-self/maps") {
		char *rest;
		uintptr_t start = strtoull(line.text, &rest, 16);
		uintptr_t end = strtoull(rest + 1, &rest, 16);

		if (start >= (uintptr_t)address + size)
			break;
		if (end > (uintptr_t)address && rest[2] != 'w' && (is_writing || rest[1] != 'r'))
			return false;
	}
	return true;
}

/* EINVAL means that the pages do not allow it, or that the kernel is older than 5.14. */
static int populate(const void *address, size_t size, int advice)
{
	struct pin_pages pages = pin_pages_under(address, size);

	return pin_sys_advise(pages.start, pin_pages_bytes(&pages), advice);
}

bool pin_pages_are_readable(const void *address, size_t size)
{
	return populate(address, size, MADV_POPULATE_READ) == 0 ||
	       mappings_allow(address, size, false);
}

bool pin_pages_are_writable(const void *address, size_t size)
{
	int code = populate(address, size, MADV_POPULATE_WRITE);

	if (code == 0 || (code == EINVAL && populate(address, size, MADV_POPULATE_READ) == 0))
		return code == 0;
	return mappings_allow(address, size, true);
}

/* gVisor's calls every page resident. */
static bool is_mincore_truthful(void)
{
	static _Atomic enum { UNTRIED, TRUTHFUL, BLIND } verdict;
	unsigned char is_resident = 0;

	if (pin_load(&verdict) == UNTRIED) {
		void *fresh = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (fresh == MAP_FAILED)
			return true;
		mincore(fresh, 1, &is_resident);
		pin_sys_unmap(fresh, 1);
		pin_store(&verdict, is_resident & 1 ? BLIND : TRUTHFUL);
	}
	return pin_load(&verdict) == TRUTHFUL;
}

/* "start-end ...", and later "Rss: 4 kB".  A mapping's resident pages may all be in the range. */
size_t pin_pages_without_entry(const struct pin_pages *pages)
{
	uintptr_t end = (uintptr_t)page_at(pages, pages->count);
	size_t overlap = 0;
	size_t resident = 0;

	pin_for_each_line(line, "/proc/thread-self/smaps") {
		char *rest;
		uintptr_t start = pin_max(strtoull(line.text, &rest, 16), (uintptr_t)pages->start);

		if (*rest == '-')
			overlap = pin_excess(pin_min(strtoull(rest + 1, NULL, 16), end), start);
		else if (strncmp(line.text, "Rss:", strlen("Rss:")) == 0)
			resident += pin_min(
				strtoull(line.text + strlen("Rss:"), NULL, 10) * PIN_KIB, overlap);
	}
	return pin_excess(pin_pages_bytes(pages), resident);
}

size_t pin_pages_maybe_absent(const struct pin_pages *pages)
{
	unsigned char is_resident[2048];
	size_t absent = pages->count;

	if (!is_mincore_truthful())
		return pin_pages_bytes(pages);
	for (size_t first = 0; first < pages->count; first += sizeof(is_resident)) {
		size_t count = pin_min(pages->count - first, sizeof(is_resident));

		if (mincore(page_at(pages, first), count * pin_page_size(), is_resident) != 0)
			continue;
		for (size_t i = 0; i < count; i++)
			absent -= is_resident[i] & 1;
	}
	return absent * pin_page_size();
}

size_t pin_pages_absent(const struct pin_pages *pages)
{
	return is_mincore_truthful() ? pin_pages_maybe_absent(pages)
				     : pin_pages_without_entry(pages);
}

struct mapping {
	size_t size;
	struct pin_pages part; /* in the range */
	bool is_copied_on_write;
	bool has_file;
	size_t page_size;
	size_t anonymous;
	size_t unshared;
};

/* "start-end rwxp offset major:minor inode ..." */
static struct mapping read_heading(const char *text, const struct pin_pages *pages)
{
	char *rest;
	uintptr_t start = strtoull(text, &rest, 16);
	uintptr_t end = strtoull(rest + 1, &rest, 16);
	uintptr_t first = pin_max(start, (uintptr_t)pages->start);
	size_t overlap = pin_excess(pin_min(end, (uintptr_t)page_at(pages, pages->count)), first);

	return (struct mapping){ .size = end - start,
				 .part = pin_pages_under((void *)first, overlap),
				 .is_copied_on_write = rest[2] == 'w' && rest[4] == 'p',
				 .has_file = !strstr(rest, " 00:00 0") };
}

/* The kernel counts only for the whole mapping.  In a file's, mincore cannot tell the copies from
 * the file's own pages, so we assume that as many copies as possible lie outside the range. */
static size_t room_needed_by(const struct mapping *mapping)
{
	size_t bytes = pin_pages_bytes(&mapping->part);
	size_t own = pin_min(mapping->anonymous, mapping->unshared);

	if (bytes == 0 || mapping->page_size > pin_page_size())
		return 0;
	if (mapping->is_copied_on_write && mapping->has_file)
		return pin_min(bytes, mapping->size - own);
	return pin_max(pin_pages_absent(&mapping->part),
		       mapping->is_copied_on_write ? pin_excess(bytes, own) : 0);
}

static void add_field(const char *text, const char *name, size_t *bytes)
{
	if (strncmp(text, name, strlen(name)) == 0)
		*bytes += strtoull(text + strlen(name), NULL, 10) * PIN_KIB;
}

size_t pin_pages_room_needed(const struct pin_pages *pages)
{
	struct mapping mapping = { 0 };
	size_t needed = 0;

	pin_for_each_line(line, "/proc/thread-self/smaps") {
		if (line.text[strspn(line.text, "0123456789abcdef")] == '-') {
			needed += room_needed_by(&mapping);
			mapping = read_heading(line.text, pages);
			if (mapping.part.start >= page_at(pages, pages->count))
				break;
		}
		add_field(line.text, "KernelPageSize:", &mapping.page_size);
		add_field(line.text, "Anonymous:", &mapping.anonymous);
		add_field(line.text, "Private_Clean:", &mapping.unshared);
		add_field(line.text, "Private_Dirty:", &mapping.unshared);
	}
	return mapping.size ? needed + room_needed_by(&mapping) : pin_pages_absent(pages);
}

static size_t bitmap_size(const struct pin_pages *pages)
{
	return pin_round_up(pages->count, 64) / 8;
}

static bool was_locked(const struct pin_pages *pages, const char *page)
{
	size_t index = (size_t)(page - pages->start) / pin_page_size();

	return pages->locked_before && (pages->locked_before[index / 64] >> index % 64 & 1);
}

/* The kernel only says whether any page of a range is locked, so halve the runs that have one. */
static void note_earlier_locks(struct pin_pages *pages, pin_find_locker *find)
{
	size_t run = pages->count;

	for (size_t index = 0; index < pages->count;) {
		char *page = page_at(pages, index);

		run = pin_min(run, pages->count - index);
		if (!pin_sys_has_locked(page, run * pin_page_size())) {
			index += run;
			run *= 2;
		} else if (run > 1) {
			run /= 2;
		} else {
			const struct pin_pages *locker = find(page, pages);

			if (!locker || was_locked(locker, page))
				pages->locked_before[index / 64] |= UINT64_C(1) << index % 64;
			index++;
		}
	}
}

bool pin_pages_lock(struct pin_pages *pages, pin_find_locker *find, struct pin_error *error)
{
	if (pin_sys_has_locked(pages->start, pin_pages_bytes(pages))) {
		pages->locked_before = pin_meta_alloc(bitmap_size(pages));
		if (!pages->locked_before)
			return pin_refuse_metadata(error);
		note_earlier_locks(pages, find);
	}
	int code = pin_sys_lock(pages->start, pin_pages_bytes(pages));

	if (code == 0)
		return true;
	pin_pages_unlock(pages, find);
	return pin_memlock_refuse(code, pin_pages_bytes(pages), error);
}

/* munlock stops at the first page that the program has unmapped. */
static void unlock_around_holes(const struct pin_pages *pages, size_t first, size_t end)
{
	for (size_t run = end - first; first < end;) {
		run = pin_min(run, end - first);
		bool is_unlocked =
			pin_sys_unlock(page_at(pages, first), run * pin_page_size()) == 0;

		if (is_unlocked || run == 1)
			first += run;
		run = is_unlocked ? 2 * run : pin_max(run / 2, 1);
	}
}

void pin_pages_unlock(struct pin_pages *pages, pin_find_locker *find)
{
	size_t first = 0;

	for (size_t index = 0; index <= pages->count; index++) {
		const char *page = page_at(pages, index);

		if (index < pages->count && !was_locked(pages, page) && !find(page, pages))
			continue;
		if (index > first)
			unlock_around_holes(pages, first, index);
		first = index + 1;
	}
	pin_pages_forget(pages);
}

void pin_pages_forget(struct pin_pages *pages)
{
	pin_meta_free(pages->locked_before, bitmap_size(pages));
	pages->locked_before = NULL;
}
