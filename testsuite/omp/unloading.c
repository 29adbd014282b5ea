/* unloading.c - load and unload the only module with an image, while other threads allocate.
 *
 * Usage: unloading MODULE ROUNDS */
#include "meter.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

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

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];

	REQUIRE(argc == 3 && omp_get_max_threads() > 0);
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
