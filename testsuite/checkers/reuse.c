/* reuse.c - two threads write to the same blocks in turn: each to its own, or both to shared ones.
 *
 * They take turns by a relaxed flag, which orders nothing in the eyes of a race detector. */
#include <pinalloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static size_t size;
static char *shared;
static _Atomic(char *) firsts_block;
static atomic_bool has_met_it;

static void *write_first(void *unused)
{
	char *block = shared ?: pin_alloc(size, NULL);

	*block = 1;
	if (!shared)
		pin_free(block);
	atomic_store_explicit(&firsts_block, block, memory_order_relaxed);
	while (!atomic_load_explicit(&has_met_it, memory_order_relaxed))
		sched_yield();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t first;

	size = strtoul(argv[1], NULL, 10);
	shared = argc > 2 ? pin_alloc(size, NULL) : NULL;
	pthread_create(&first, NULL, write_first, NULL);
	while (!atomic_load_explicit(&firsts_block, memory_order_relaxed))
		sched_yield();
	char *block = shared ?: pin_alloc(size, NULL);

	*block = 2;
	atomic_store_explicit(&has_met_it, true, memory_order_relaxed);
	pthread_join(first, NULL);
	puts(block == firsts_block ? "reused" : "not reused");
	return 0;
}
