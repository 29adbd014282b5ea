/* unload.c - dlclose the library while threads that used it, and its own, still run.
 *
 * This is no Check suite, since those are linked with the library. */
#include "fakes/fake.h"

#include <pinalloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMALL = 100, LARGE = 9 << 20 };

static const struct fake_control *fake;
static void *library;
static pthread_barrier_t barrier;

static void require(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "failed: %s\n", what);
		exit(EXIT_FAILURE);
	}
}

#define LOOK_UP(name) ((__typeof__(name) *)dlsym(library, #name))

static char *alloc_pinned(size_t size)
{
	char *block = LOOK_UP(pin_alloc)(size, NULL);

	require(block && fake->covers(block, size), "a block is pinned");
	return block;
}

/* Exits with a thread cache, after the library has been closed. */
static void *outlive_the_library(void *unused)
{
	LOOK_UP(pin_free)(alloc_pinned(SMALL));
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return unused;
}

static void open_library(void)
{
	library = dlopen(TEST_BUILD_DIR "/.libs/libpinalloc.so", RTLD_NOW);
	require(library, "the library loads");
}

static void unload(const char *method)
{
	pthread_t thread;

	setenv("PINALLOC_METHOD", method, 1);
	fake = fake_open(TEST_BUILD_DIR FAKE_CUDA_FILE);
	require(fake, "the fake driver loads");
	open_library();
	pthread_barrier_init(&barrier, NULL, 2);
	require(pthread_create(&thread, NULL, outlive_the_library, NULL) == 0, "a thread starts");
	pthread_barrier_wait(&barrier);
	char *large = alloc_pinned(LARGE);
	char *kept = alloc_pinned(LARGE);

	/* The library's thread is inside the driver, releasing the region. */
	fake->block(strcmp(method, "driver") == 0 ? "cuMemFreeHost" : "cuMemHostUnregister");
	LOOK_UP(pin_free)(large);
	fake->wait_until_blocked();
	require(dlclose(library) == 0, "dlclose succeeds");
	fake->unblock();
	pthread_barrier_wait(&barrier);
	pthread_join(thread, NULL);

	open_library();
	LOOK_UP(pin_free)(kept);
	while (fake->touches(large, 1) || fake->touches(kept, 1))
		usleep(1000);
}

int main(void)
{
	static const char *const methods[] = { "register", "driver" };

	setenv("PINALLOC_PLUGINS", "cuda", 1);
	setenv("PINALLOC_PLUGIN_PATH", TEST_BUILD_DIR "/plugins/.libs", 1);
	setenv("PINALLOC_CACHE_MAX", "0", 1);
	for (int i = 0; i < 2; i++) {
		pid_t child = fork();
		int status;

		if (child == 0) {
			alarm(120);
			unload(methods[i]);
			return EXIT_SUCCESS;
		}
		require(waitpid(child, &status, 0) == child && status == 0, methods[i]);
	}
	return EXIT_SUCCESS;
}
