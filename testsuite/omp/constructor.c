/* constructor.c - a module whose constructor has a team, in which only the workers allocate.  They
 * make the process's first call of an allocator routine while the loader waits for them. */
#include <omp.h>
#include <stdio.h>

static void *blocks[2];

static __attribute__((constructor)) void allocate_in_a_team(void)
{
	const omp_alloctrait_t pinned = { omp_atk_pinned, omp_atv_true };

#pragma omp parallel num_threads(3)
	if (omp_get_thread_num() > 0)
		blocks[omp_get_thread_num() - 1] =
			omp_alloc(4096, omp_init_allocator(omp_default_mem_space, 1, &pinned));
}

int main(void)
{
	puts(blocks[0] && blocks[1] ? "served" : "refused");
	return 0;
}
