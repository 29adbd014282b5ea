/* short-threads.c - threads that exit with full caches, and whose blocks outlive them. */
#include "steps.h"

#include <limits.h>

enum { SIZES_PER_LIFE = 3, BLOCKS_PER_SIZE = 150, LARGE_BLOCKS = 8 };

static struct batch inheritances[CREW_SIZE];

static void use_heap(struct member *member)
{
	struct batch *batch = &inheritances[member->index];

	/* Sometimes a free is a thread's first call, and sometimes a large request. */
	if (roll(member, 2))
		batch_shrink(batch, batch->count / 2);
	for (int i = 0; i < LARGE_BLOCKS; i++)
		batch_add(batch, member, any_large_size(member, 256 * KIB));
	for (int i = 0; i < SIZES_PER_LIFE; i++)
		batch_add_many(batch, member, any_class_size(member), BLOCKS_PER_SIZE);
	batch_reorder(batch, member);
	batch_shrink(batch, BLOCKS_PER_SIZE);
}

struct life {
	struct member *member;
	bool works_before_exit;
	int destructor_rounds; /* it works in the last of them */
};

static pthread_key_t exit_key;

static void on_exit_round(void *arg)
{
	struct life *life = arg;

	if (--life->destructor_rounds > 0)
		pthread_setspecific(exit_key, life);
	else
		use_heap(life->member);
}

static void create_exit_key(void)
{
	ck_require(pthread_key_create(&exit_key, on_exit_round) == 0, "no key is left");
}

static void *live(void *arg)
{
	struct life *life = arg;

	if (life->works_before_exit)
		use_heap(life->member);
	if (life->destructor_rounds > 0)
		pthread_setspecific(exit_key, life);
	return NULL;
}

bool run_short_thread(struct member *member)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct life life = { .member = member, .works_before_exit = true };
	size_t kind = roll(member, 4);

	/* Destructors run in the order of their keys, and the library makes its key when a thread
	 * first needs a cache.  Ours must be the later one. */
	batch_add(&inheritances[member->index], member, PIN_LEAST_ALIGNMENT);
	pthread_once(&once, create_exit_key);
	/* This one works again after it has given up its cache. */
	if (kind == 0)
		life.destructor_rounds = 2;
	/* This one starts too late for the library to be told of its exit.  Sanitizers have
	 * dismantled their own record of the thread by then. */
	if (kind == 1 && !has_sanitizer())
		life = (struct life){ member, false, PTHREAD_DESTRUCTOR_ITERATIONS };
	join_thread(start_thread(live, &life));
	return true;
}

void free_inherited_blocks(void)
{
	for (int i = 0; i < CREW_SIZE; i++)
		batch_shrink(&inheritances[i], 0);
}
