/* unloader.c - load two runtimes that each embed the library, use one from a thread, and close both
 * while that thread runs on. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static void *(*allocate)(size_t);
static void (*release)(void *);
static pthread_barrier_t barrier;

static void *work(void *unused)
{
	release(allocate(100));
	allocate((size_t)-1); /* leaves the thread an error to keep */
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return unused;
}

int main(int argc, char **argv)
{
	void *first = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
	void *second = first ? dlopen(argv[2], RTLD_NOW) : NULL;
	pthread_t thread;

	if (!second)
		return puts(dlerror() ?: "usage: unloader RUNTIME RUNTIME") != 0;
	allocate = dlsym(second, "rt_alloc");
	release = dlsym(second, "rt_free");
	/* Both attach a plugin of one name, which one heap would refuse. */
	for (int i = 0; i < 2; i++) {
		void *runtime = i ? second : first;
		_Bool (*upload)(const void *, size_t) = dlsym(runtime, "rt_upload");
		void *(*allocate_there)(size_t) = dlsym(runtime, "rt_alloc");

		if (!upload(allocate_there(100), 100))
			return 1;
	}
	pthread_barrier_init(&barrier, NULL, 2);
	if (pthread_create(&thread, NULL, work, NULL) != 0)
		return 1;
	pthread_barrier_wait(&barrier);
	dlclose(second);
	dlclose(first);
	pthread_barrier_wait(&barrier);
	pthread_join(thread, NULL);
	return puts("survived") < 0;
}
