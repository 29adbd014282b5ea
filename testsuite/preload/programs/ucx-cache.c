/* ucx-cache.c - put blocks from malloc in UCX's registration cache, and count the entries that
 * outlive their pages. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>

enum { SLOTS = 16, REMEMBERED = 64, ROUNDS = 600 };

static ucs_rcache_t *cache;
static bool is_only_asking;
static int registrations;

static ucs_status_t on_register(void *context, ucs_rcache_t *of, void *arg,
				ucs_rcache_region_t *region, uint16_t flags)
{
	(void)context, (void)of, (void)arg, (void)region, (void)flags;
	registrations++;
	return is_only_asking ? UCS_ERR_CANCELED : UCS_OK;
}

static void on_deregister(void *context, ucs_rcache_t *of, ucs_rcache_region_t *region)
{
	(void)context, (void)of, (void)region;
}

static void on_merge(void *context, ucs_rcache_t *of, void *arg, ucs_rcache_region_t *region)
{
	(void)context, (void)of, (void)arg, (void)region;
}

static void on_dump(void *context, ucs_rcache_t *of, ucs_rcache_region_t *region, char *text,
		    size_t size)
{
	(void)context, (void)of, (void)region;
	snprintf(text, size, "-");
}

/* Returns whether the cache had it already. */
static bool look_up(void *start, size_t size)
{
	ucs_rcache_region_t *region;
	int before = registrations;

	if (ucs_rcache_get(cache, start, size, (size_t)getpagesize(), PROT_READ, NULL, &region) !=
	    UCS_OK)
		return false;
	ucs_rcache_region_put(cache, region);
	return registrations == before;
}

static bool is_gone(void *page)
{
	unsigned char is_resident = 0;

	return mincore(page, 1, &is_resident) != 0 || !(is_resident & 1);
}

int main(void)
{
	static const ucs_rcache_ops_t ops = { on_register, on_deregister, on_merge, on_dump };
	ucs_rcache_params_t parameters = { .region_struct_size = sizeof(ucs_rcache_region_t),
					   .ucm_events = UCM_EVENT_VM_UNMAPPED,
					   .ops = &ops,
					   .max_regions = -1UL,
					   .max_size = SIZE_MAX,
					   .max_unreleased = SIZE_MAX };
	char *blocks[SLOTS] = { 0 };
	void *pages[REMEMBERED] = { 0 };
	unsigned int seed = 1;
	int hits = 0;
	int gone = 0;
	int stale = 0;

	if (ucs_rcache_create(&parameters, "test", NULL, &cache) != UCS_OK) {
		puts("there is no cache");
		return 1;
	}
	for (int round = 0; round < ROUNDS; round++) {
		char **block = &blocks[rand_r(&seed) % SLOTS];
		size_t size = 1 + (size_t)rand_r(&seed) % ((size_t)6 << 20 >> rand_r(&seed) % 8);

		if (rand_r(&seed) % 4) {
			free(*block);
			*block = NULL;
		}
		*block = realloc(*block, size); /* NOLINT(bugprone-suspicious-realloc-usage) */
		if (!*block)
			return 1;
		is_only_asking = true;
		for (int i = 0; i < REMEMBERED; i++) {
			if (pages[i] && is_gone(pages[i])) {
				gone++;
				stale += look_up(pages[i], 1);
				pages[i] = NULL;
			}
		}
		is_only_asking = false;
		look_up(memset(*block, 1, size), size);
		hits += look_up(*block, size);
		pages[round % REMEMBERED] =
			(void *)((uintptr_t)(*block + size / 2) & -(uintptr_t)getpagesize());
	}
	printf("%d of %d hits, %d pages gone, %d stale\n", hits, ROUNDS, gone, stale);
	ucs_rcache_destroy(cache);
	return 0;
}
