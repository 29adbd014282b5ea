/* worker-segment.c - the time to open a large segment, beside the least that a program can do. */
#include "bare.h"

#include "tool/workloads/harness.h"
#include "tool/workloads/stamps.h"

#include <pinalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *open_segment(size_t size, bool is_in_background)
{
	const pin_trait_t traits[] = { { PIN_ATK_UNIT, 1 << 20 },
				       { PIN_ATK_BACKGROUND, is_in_background } };
	pin_segment_t *segment = pin_segment_open(NULL, size, 2, traits);

	if (!segment)
		give_up("%s", pin_last_error());
	return pin_segment_base(segment);
}

/* SEGMENT_MIB in the environment varies the size. */
int main(int argc, char **argv)
{
	size_t size = strtoull(getenv("SEGMENT_MIB") ?: "8192", NULL, 10) << 20;

	if (argc < 3) {
		fprintf(stderr, "usage: %s segment|bare whole|open\n", argv[0]);
		return 2;
	}
	bool is_in_background = strcmp(argv[2], "open") == 0;
	double start = seconds_now();
	char *base = strcmp(argv[1], "bare") == 0 ? pin_barely(size)
						  : open_segment(size, is_in_background);

	printf("nanoseconds %.0f\n", (seconds_now() - start) * 1e9);
	STAMP(base, size);
	printf("live %zu\nlocked %zu\n", is_in_background ? 0 : size,
	       (size_t)kernel_locked_bytes());
	CHECK_ALL_STAMPS();
	return !base;
}
