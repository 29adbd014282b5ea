/* defaults.c - tell what the default allocator gives, wherever it can be inherited or changed.
 *
 * The words are for the main thread, a team, a new thread, a team member that sets
 * omp_default_mem_alloc, the main thread after that, and a large request. */
#include "locked.h"

#include <omp.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

enum { SMALL = 100, LARGE = 100000, ALIGNED = 2048 };

/* Two small neighbours cannot both be aligned by chance. */
static bool are_aligned(void *const blocks[2])
{
	return ((uintptr_t)blocks[0] | (uintptr_t)blocks[1]) % ALIGNED == 0;
}

static const char *kind_of_block(size_t size)
{
	void *blocks[] = { omp_alloc(size, omp_null_allocator),
			   omp_alloc(size, omp_get_default_allocator()) };
	const char *kind = "pageable";

	if (!blocks[0] && !blocks[1])
		kind = "null";
	else if (is_locked(blocks[0], size) != is_locked(blocks[1], size))
		kind = "mixed";
	else if (is_locked(blocks[0], size))
		kind = size == SMALL && are_aligned(blocks) ? "aligned" : "locked";
	omp_free(blocks[0], omp_null_allocator);
	omp_free(blocks[1], omp_null_allocator);
	return kind;
}

static void *in_new_thread(void *kind)
{
	*(const char **)kind = kind_of_block(SMALL);
	return NULL;
}

int main(void)
{
	const char *first = kind_of_block(SMALL);
	const char *in_team = "none";
	const char *in_thread = "none";
	const char *changed = "none";
	pthread_t thread;

#pragma omp parallel num_threads(2)
	if (omp_get_thread_num() == 1) {
		in_team = kind_of_block(SMALL);
		omp_set_default_allocator(omp_default_mem_alloc);
		if (omp_get_default_allocator() == omp_default_mem_alloc)
			changed = kind_of_block(SMALL);
	}
	if (pthread_create(&thread, NULL, in_new_thread, &in_thread) == 0)
		pthread_join(thread, NULL);
	omp_set_default_allocator(omp_get_default_allocator());
	printf("%s %s %s %s %s ", first, in_team, in_thread, changed, kind_of_block(SMALL));
	puts(kind_of_block(LARGE));
	return 0;
}
