/* late_load.c - load the library with dlopen, as Python does, and use it from an older thread.
 *
 * Usage: late_load [library].  Check's support links the library, so this stands alone. */
#include <pinalloc.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 100 };

static pthread_barrier_t loaded;
static void *library;

static void require(int condition, const char *otherwise)
{
	if (!condition) {
		fprintf(stderr, "late_load: %s\n", otherwise);
		exit(EXIT_FAILURE);
	}
}

static void *find(const char *name)
{
	void *function = dlsym(library, name);

	require(function != NULL, name);
	return function;
}

#define CALL(function, ...) ((__typeof__(&(function)))find(#function))(__VA_ARGS__)

static void *allocate_once_loaded(void *unused)
{
	(void)unused;
	pthread_barrier_wait(&loaded);

	void *block = CALL(pin_alloc, SIZE, NULL);

	require(block != NULL, CALL(pin_last_error));
	require(CALL(pin_state, block) >= PIN_STATE_LOCKED, "the block is not pinned");
	return memset(block, 1, SIZE);
}

int main(int argc, char **argv)
{
	const char *path = argc > 1 ? argv[1] : ".libs/libpinalloc.so";
	pthread_t older;
	void *theirs;

	require(!dlopen(path, RTLD_NOW | RTLD_NOLOAD), "the library is loaded already");
	pthread_barrier_init(&loaded, NULL, 2);
	require(pthread_create(&older, NULL, allocate_once_loaded, NULL) == 0, "no thread");

	library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	require(library != NULL, dlerror());

	void *ours = allocate_once_loaded(NULL);

	pthread_join(older, &theirs);
	require(ours != theirs, "both threads got the same block");
	CALL(pin_free, ours);
	CALL(pin_free, theirs);
	puts("loaded late: pinned on both threads");
	return EXIT_SUCCESS;
}
