/* fake-pages.c - keep pages as a driver does whose pins a fork does not heed.
 *
 * A pipe keeps a page that is spliced into it, and no kernel copies such a page at a fork.  So if
 * the fork shares it, the parent's next write goes to another page, and the pipe shows the old one.
 * A pipe has few slots, so it has a sample of a range's pages, with the first and the last. */
#include "fake-driver.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SAMPLES = 32 };

struct fake_pages {
	int ends[2];
	size_t count;
	size_t bytes;
	struct iovec samples[SAMPLES];
};

static void open_pipe(int ends[2])
{
	if (pipe2(ends, O_CLOEXEC) != 0 ||
	    fcntl(ends[1], F_SETPIPE_SZ, SAMPLES * getpagesize()) < 0)
		fake_violation("cannot make a pipe to keep pages in");
}

static void close_pipe(const int ends[2])
{
	close(ends[0]);
	close(ends[1]);
}

struct fake_pages *fake_keep_pages(char *base, size_t length)
{
	size_t page = (size_t)getpagesize();
	char *first = base - (uintptr_t)base % page;
	size_t last = (size_t)(base + length - 1 - first) / page;
	struct fake_pages *pages = fake_new(sizeof(*pages));

	pages->count = last < SAMPLES ? last + 1 : SAMPLES;
	for (size_t i = 0; i < pages->count; i++) {
		char *start = first + (i ? i * last / (pages->count - 1) : 0) * page;
		char *end = start + page < base + length ? start + page : base + length;

		start = start > base ? start : base;
		pages->samples[i] = (struct iovec){ start, (size_t)(end - start) };
		pages->bytes += (size_t)(end - start);
	}
	fake_can_pin(base, length, true);
	open_pipe(pages->ends);
	if (vmsplice(pages->ends[1], pages->samples, pages->count, 0) != (ssize_t)pages->bytes)
		fake_violation("this kernel cannot splice pages");
	return pages;
}

void fake_drop_pages(struct fake_pages *pages)
{
	if (pages)
		close_pipe(pages->ends);
	free(pages);
}

bool fake_read_kept_pages(const char *address, size_t size, char *to)
{
	const struct fake_range *range = fake_range_overlapping(address, 1);
	const struct fake_pages *pages = range ? range->pages : NULL;
	bool is_same = true;
	int copy[2];

	if (!pages)
		return true;
	char *kept = fake_new(pages->bytes);
	const char *next = kept;

	open_pipe(copy);
	if (tee(pages->ends[0], copy[1], pages->bytes, 0) != (ssize_t)pages->bytes ||
	    read(copy[0], kept, pages->bytes) != (ssize_t)pages->bytes)
		fake_violation("cannot read the pages that are kept");
	close_pipe(copy);
	for (size_t i = 0; i < pages->count; next += pages->samples[i++].iov_len) {
		const char *sample = pages->samples[i].iov_base;
		const char *start = sample > address ? sample : address;
		const char *end = sample + pages->samples[i].iov_len;

		end = end < address + size ? end : address + size;
		if (start >= end ||
		    memcmp(start, next + (start - sample), (size_t)(end - start)) == 0)
			continue;
		is_same = false;
		if (to)
			memcpy(to + (start - address), next + (start - sample),
			       (size_t)(end - start));
	}
	free(kept);
	return is_same;
}
