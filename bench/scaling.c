/* scaling.c - how the time of a job grows when there is ten times as much of it. */
#include "counted.h"

#include "tool/workloads/stamps.h"

#include <pinalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { MOST = 5000, BLOCKS_PER_ALLOCATOR = 100 };

static void *things[MOST];

static void ranges(size_t count)
{
	char *pages = map_untouched(count * 128 * KIB);

	require(pages);
	for (size_t i = 0; i < count; i++) {
		STAMP(pages + i * 128 * KIB, 4 * KIB);
		require(pin_register(pages + i * 128 * KIB, 4 * KIB) == 0);
	}
	for (size_t i = 0; i < count; i++)
		require(pin_unregister(pages + i * 128 * KIB, 4 * KIB) == 0);
	CHECK_ALL_STAMPS();
	munmap(pages, count * 128 * KIB);
}

static int has_ended(void *flag)
{
	return *(bool *)flag;
}

static void holds(size_t count)
{
	bool are_done = false;

	for (size_t i = 0; i < count; i++) {
		void *block = pin_alloc(MIB, NULL);

		require(block && pin_hold(block, has_ended, &are_done) == 0);
		STAMP(block, MIB);
		pin_free(block);
	}
	/* A held block keeps its contents after it is freed. */
	CHECK_ALL_STAMPS();
	are_done = true;
	require(pin_wait_holds() == 0);
}

static void regions(size_t count)
{
	for (size_t i = 0; i < count; i++) {
		require((things[i] = pin_alloc(MIB, NULL)));
		STAMP(things[i], MIB);
	}
	for (size_t i = 0; i < count; i++) {
		CHECK_STAMP(things[i]);
		pin_free(things[i]);
	}
}

/* Each falls back on the one before, and is destroyed with its blocks alive. */
static void allocators(size_t count)
{
	for (size_t i = 0; i < count; i++) {
		pin_trait_t traits[] = { { PIN_ATK_FALLBACK, PIN_ATV_ALLOCATOR_FB },
					 { PIN_ATK_FB_DATA, i ? (uintptr_t)things[i - 1] : 0 } };

		require((things[i] = pin_init_allocator(2, traits)));
		for (int j = 0; j < BLOCKS_PER_ALLOCATOR; j++) {
			void *block = pin_alloc(64, things[i]);

			require(block);
			STAMP(block, 64);
		}
	}
	CHECK_ALL_STAMPS();
	for (size_t i = count; i > 0; i--)
		pin_destroy_allocator(things[i - 1]);
}

/* Every other block is freed, and few of the gaps suit the alignment that is then asked for. */
static void aligned(size_t count)
{
	for (size_t i = 0; i < count; i++)
		require((things[i] = pin_alloc(36 * KIB, NULL)));
	for (size_t i = 0; i < count; i += 2)
		pin_free(things[i]);
	for (size_t i = 0; i < count; i += 2) {
		require((things[i] = pin_aligned_alloc(64 * KIB, 36 * KIB, NULL)));
		STAMP(things[i], 36 * KIB);
	}
	CHECK_ALL_STAMPS();
	for (size_t i = 0; i < count; i++)
		pin_free(things[i]);
}

/* The provider takes no more than a MiB at a time. */
static void pieces(size_t count)
{
	const pin_trait_t unit = { PIN_ATK_UNIT, MIB };
	pin_segment_t *segment = pin_segment_open(NULL, count * MIB, 1, &unit);

	require(segment);
	STAMP(pin_segment_base(segment), count * MIB);
	CHECK_ALL_STAMPS();
	pin_segment_close(segment);
}

static double time_of(void (*job)(size_t), size_t count)
{
	struct timespec start;
	struct timespec end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	job(count);
	pin_trim();
	clock_gettime(CLOCK_MONOTONIC, &end);
	return (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
}

bool measure_scaling(const char *workload)
{
	static const struct {
		const char *name;
		void (*job)(size_t);
	} jobs[] = { { "ranges", ranges },         { "holds", holds },     { "regions", regions },
		     { "allocators", allocators }, { "aligned", aligned }, { "pieces", pieces } };

	for (size_t i = 0; i < sizeof(jobs) / sizeof(jobs[0]); i++) {
		if (strcmp(workload, jobs[i].name) != 0)
			continue;
		time_of(jobs[i].job, MOST / 10); /* the start of the library is no part of it */
		printf("few %.0f\n", time_of(jobs[i].job, MOST / 10));
		printf("many %.0f\n", time_of(jobs[i].job, MOST));
		return true;
	}
	return false;
}
