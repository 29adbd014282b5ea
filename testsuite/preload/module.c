/* module.c - a library that allocates: in its constructor, in fork handlers and on request. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

enum { LARGE_SIZE = 300000, MANY_KEYS = 40 };

EXPORT char *module_early_text;
EXPORT int module_handler_calls;

EXPORT void *module_malloc(size_t size);
EXPORT void module_free(void *block);
EXPORT char *module_thread_storage(void);

void *module_malloc(size_t size)
{
	return malloc(size);
}

void module_free(void *block)
{
	free(block);
}

/* In a library that dlopen loaded, the loader allocates this on first use. */
char *module_thread_storage(void)
{
	static __thread char storage[LARGE_SIZE];

	return storage;
}

static void allocate_over_fork(void)
{
	void *volatile large = malloc(LARGE_SIZE);
	void *volatile small = calloc(1, 1);

	module_handler_calls += large && small;
	free(large);
	free(small);
}

/* The keys push the replacement's own past the 32 for which pthread_setspecific needs no malloc. */
__attribute__((constructor)) static void on_load(void)
{
	pthread_key_t key;

	for (int i = 0; i < MANY_KEYS; i++)
		pthread_key_create(&key, NULL);
	pthread_atfork(allocate_over_fork, allocate_over_fork, allocate_over_fork);
	module_early_text = strdup("early");
}
