/* direct.c - the library's first call frees a block that came straight from the runtime, as one
 * of a module that has brought the runtime with it under RTLD_DEEPBIND does. */
#define _GNU_SOURCE 1

#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>

enum { POOL_SIZE = 4000, MOST_OF_IT = 3000 };

#define DIRECT(name) ((__typeof__(&(name)))dlsym(runtime, #name))

int main(void)
{
	omp_alloctrait_t traits[] = { { omp_atk_pool_size, POOL_SIZE },
				      { omp_atk_fallback, omp_atv_null_fb } };
	Dl_info file;

	if (!dladdr((void *)omp_get_num_threads, &file))
		return 1;
	void *runtime = dlopen(file.dli_fname, RTLD_NOW | RTLD_NOLOAD);
	omp_allocator_handle_t pool = DIRECT(omp_init_allocator)(omp_default_mem_space, 2, traits);
	void *block = DIRECT(omp_alloc)(MOST_OF_IT, pool);

	if (!block || DIRECT(omp_alloc)(MOST_OF_IT, pool))
		return 1;
	omp_free(block, pool);
	block = omp_alloc(MOST_OF_IT, pool);
	puts(block ? "freed" : "not freed");
	omp_free(block, pool);
	omp_destroy_allocator(pool);
	return 0;
}
