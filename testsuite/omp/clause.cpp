/* clause.cpp - tell what the allocate clause gives: unpinned, pinned, and from a fallback. */
#include "locked.h"

#include <cstdint>
#include <cstdio>
#include <omp.h>

enum { ALIGNMENT = 256, ROOMY = 100000, TINY = 1 };

static const char *variable_from(omp_uintptr_t pinned, omp_uintptr_t pool_size)
{
	omp_alloctrait_t traits[] = { { omp_atk_alignment, ALIGNMENT },
				      { omp_atk_pool_size, pool_size },
				      { omp_atk_pinned, pinned } };
	omp_allocator_handle_t allocator = omp_init_allocator(omp_default_mem_space, 3, traits);
	const char *verdict = "misaligned";
	long variable = 0;

#pragma omp parallel num_threads(1) firstprivate(variable) allocate(allocator : variable)
	if (reinterpret_cast<std::uintptr_t>(&variable) % ALIGNMENT == 0)
		verdict = is_locked(&variable, sizeof(variable)) ? "locked" : "pageable";
	omp_destroy_allocator(allocator);
	return verdict;
}

int main()
{
	std::printf("%s %s %s\n", variable_from(omp_atv_false, ROOMY),
		    variable_from(omp_atv_true, ROOMY), variable_from(omp_atv_true, TINY));
	return 0;
}
