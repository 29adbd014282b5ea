/* unloading.c - load and unload the only module with an image, while other threads allocate.
 *
 * Usage: unloading MODULE ROUNDS */
#include "meter.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 3 };

static atomic_bool is_over;

static void *allocate(void *unused)
{
	const omp_alloctrait_t trait = { omp_atk_pinned, omp_atv_true };
	const omp_allocator_handle_t host_memory = (omp_allocator_handle_t)100;

	while (!is_over) {
		omp_allocator_handle_t pinned =
			omp_init_allocator(omp_default_mem_space, 1, &trait);
		void *blocks[] = { omp_alloc(100, pinned), omp_alloc(100, host_memory) };

		REQUIRE(blocks[0] && blocks[1]);
		omp_free(blocks[0], pinned);
		omp_free(blocks[1], host_memory);
		omp_destroy_allocator(pinned);
	}
	return unused;
}

static _Thread_local bool is_to_stall;
static atomic_bool has_stalled;

/* The library calls this as a pool grows. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	if (is_to_stall && !atomic_exchange(&has_stalled, true))
		usleep(500000);
	return (int)syscall(SYS_clock_gettime, clock, now);
}

static void *allocate_slowly(void *unused)
{
	is_to_stall = true;
	omp_free(omp_alloc(2 << 20, (omp_allocator_handle_t)100), omp_null_allocator);
	REQUIRE(has_stalled);
	return unused;
}

/* The module comes back at another address, while a request from its first life is under way. */
static void reload_during_a_request(const char *path)
{
	void *module = dlopen(path, RTLD_NOW);
	struct link_map *map;
	pthread_t thread;

	REQUIRE(module && dlinfo(module, RTLD_DI_LINKMAP, &map) == 0);
	void *base = (void *)map->l_addr;
	size_t size = (uintptr_t)map->l_ld - map->l_addr;

	omp_free(omp_alloc(100, (omp_allocator_handle_t)100), omp_null_allocator);
	REQUIRE(pthread_create(&thread, NULL, allocate_slowly, NULL) == 0);
	while (!has_stalled)
		usleep(1000);
	REQUIRE(dlclose(module) == 0);
	REQUIRE(mmap(base, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
	module = dlopen(path, RTLD_NOW);
	REQUIRE(module && pthread_join(thread, NULL) == 0 && dlclose(module) == 0);
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];

	REQUIRE(argc == 3 && omp_get_max_threads() > 0);
	reload_during_a_request(argv[1]);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, allocate, NULL) == 0);
	for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--) {
		void *module = dlopen(argv[1], RTLD_NOW);

		REQUIRE(module && dlclose(module) == 0);
	}
	is_over = true;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
