/* observe-allocation.c - what kind of memory cuMemHostAlloc gives.
 *
 * Most of it is never freed, so that the next observation does not get it back. */
#include "tool/selftest/observe.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SMALL ((size_t)512)
#define LARGE (4 * PIN_MIB)
#define SAMPLES 8

static void small_allocations_packed(void)
{
	size_t least = SIZE_MAX;

	open_cuda();
	uintptr_t last = (uintptr_t)host_alloc(SMALL);

	for (int i = 0; i < SAMPLES; i++) {
		uintptr_t next = (uintptr_t)host_alloc(SMALL);

		least = pin_min(least, next > last ? next - last : last - next);
		last = next;
	}
	answer(yes_or_no(least < pin_page_size()), "allocations of %zu bytes lie %zu or more apart",
	       SMALL, least);
}

/* A neighbour keeps the driver's chunk alive, if there is one. */
static void reallocate(size_t size)
{
	size_t dirty = 0;

	open_cuda();
	host_alloc(size);
	GPU_CALL(cuMemFreeHost, memset(host_alloc(size), 1, size));

	const char *again = host_alloc(size);

	for (size_t i = 0; i < size; i++)
		dirty += again[i] != 0;
	answer(dirty ? "dirty" : "zeroed", "%zu of %zu bytes are not 0 after a free of that size",
	       dirty, size);
}

static void small_contents(void)
{
	reallocate(SMALL);
}

static void large_contents(void)
{
	reallocate(LARGE);
}

static void large_alignment(void)
{
	uintptr_t bits = 0;

	open_cuda();
	for (int i = 0; i < 3; i++)
		bits |= (uintptr_t)host_alloc(LARGE + SMALL);
	answer(bits % pin_page_size() ? "less" : "page", "three allocations are aligned to %s",
	       PIN_SIZE(bits & -bits));
}

static void mapping(void)
{
	open_cuda();

	uintptr_t address = (uintptr_t)host_alloc(LARGE);
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[PATH_MAX + 128];

	while (maps && fgets(line, sizeof(line), maps)) {
		char *rest;
		uintptr_t start = strtoumax(line, &rest, 16);
		uintptr_t end = strtoumax(rest + 1, &rest, 16);
		char rights[5] = "";
		char name[256] = "no name";

		if (start <= address && address < end &&
		    sscanf(rest, "%4s %*s %*s %*s %255[^\n]", rights, name) >= 1) {
			answer(rights[3] == 's' ? "shared" : "private", "%s, %s", rights, name);
			fclose(maps);
			return;
		}
	}
	give_up("/proc/self/maps does not show the allocation");
}

static void over_fork(void)
{
	open_cuda();
	answer_with_childs_view(host_alloc(LARGE));
}

/* The lower of two allocations of this size that touch, or NULL. */
static char *find_neighbours(size_t size)
{
	char *samples[SAMPLES];

	for (int i = 0; i < SAMPLES; i++) {
		samples[i] = host_alloc(size);
		for (int other = 0; other < i; other++) {
			if (samples[other] + size == samples[i])
				return samples[other];
			if (samples[i] + size == samples[other])
				return samples[i];
		}
	}
	return NULL;
}

static void copy_across_allocations(void)
{
	static const size_t sizes[] = { 2 * PIN_MIB, 64 * PIN_KIB, SMALL };

	open_cuda();
	for (size_t i = 0; i < PIN_COUNT_OF(sizes); i++) {
		char *lower = find_neighbours(sizes[i]);

		if (lower) {
			answer_with_result("cuMemcpyHtoDAsync_v2",
					   GPU_TRY(cuMemcpyHtoDAsync_v2, device_buffer, lower,
						   2 * sizes[i], gpu.stream));
			GPU_CALL(cuStreamSynchronize, gpu.stream);
			return;
		}
	}
	conclude(plan->current, SKIPPED, "no two allocations were adjacent");
}

/* Gives the node on which an allocation lands while the thread prefers `node`. */
static int allocate_preferring(int node)
{
	unsigned long mask = 1UL << node;
	int found = -1;

	if (syscall(SYS_set_mempolicy, MPOL_PREFERRED, &mask, 8 * sizeof(mask) + 1) != 0)
		give_up("set_mempolicy failed: %s", strerror(errno));
	char *memory = host_alloc(LARGE);

	syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0UL);
	*memory = 1;
	if (syscall(SYS_get_mempolicy, &found, NULL, 0UL, memory, MPOL_F_NODE | MPOL_F_ADDR) != 0)
		give_up("get_mempolicy failed: %s", strerror(errno));
	return found;
}

static void follows_policy(void)
{
	unsigned long allowed[PIN_MAX_NODES / (8 * sizeof(long))] = { 0 };

	if (syscall(SYS_get_mempolicy, NULL, allowed, 8 * sizeof(allowed), NULL,
		    MPOL_F_MEMS_ALLOWED) != 0 ||
	    __builtin_popcountl(allowed[0]) < 2) {
		conclude(plan->current, SKIPPED, "there are not two NUMA nodes to choose from");
		return;
	}
	open_cuda();

	int one = __builtin_ctzl(allowed[0]);
	int other = __builtin_ctzl(allowed[0] & (allowed[0] - 1));
	int for_one = allocate_preferring(one);
	int for_other = allocate_preferring(other);

	answer(yes_or_no(for_one == one && for_other == other),
	       "preferring nodes %d and %d gave nodes %d and %d", one, other, for_one, for_other);
}

const struct probe allocation_observations[] = {
	{ "alloc-small-packed", small_allocations_packed, OBSERVES, NULL },
	{ "alloc-small-contents", small_contents, OBSERVES, NULL },
	{ "alloc-large-contents", large_contents, OBSERVES, NULL },
	{ "alloc-large-alignment", large_alignment, OBSERVES, NULL },
	{ "alloc-mapping", mapping, OBSERVES, NULL },
	{ "alloc-over-fork", over_fork, OBSERVES, NULL },
	{ "alloc-follows-policy", follows_policy, OBSERVES, NULL },
	{ "copy-across-allocations", copy_across_allocations, OBSERVES, NULL },
	{ 0 },
};
