/* openmp_pinned.c - a plain OpenMP program that asks for pinned memory and shows what is locked.
 *
 *     cc -fopenmp openmp_pinned.c -o openmp_pinned
 *     ./openmp_pinned
 *     pinalloc run --omp -- ./openmp_pinned
 *
 * or link the library in:
 *
 *     cc -fopenmp openmp_pinned.c $(pkg-config --libs pinalloc-omp) -o openmp_pinned */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 128 * 1024 };

/* What the kernel has locked for this process.  A GPU driver's pins do not show here. */
static long locked_kib(void)
{
	static const char field[] = "Locked:";
	FILE *smaps = fopen("/proc/self/smaps", "r");
	char line[512];
	long kib = 0;

	if (!smaps)
		return 0;
	while (fgets(line, sizeof(line), smaps)) {
		if (strncmp(line, field, strlen(field)) == 0)
			kib += strtol(line + strlen(field), NULL, 10);
	}
	fclose(smaps);
	return kib;
}

int main(void)
{
	omp_alloctrait_t traits[] = { { omp_atk_pinned, omp_atv_true },
				      { omp_atk_fallback, omp_atv_null_fb } };
	omp_allocator_handle_t pinned = omp_init_allocator(omp_default_mem_space, 2, traits);

	if (pinned == omp_null_allocator) {
		fputs("this OpenMP runtime has no pinned allocators\n", stderr);
		return EXIT_FAILURE;
	}
	double *values = omp_alloc(COUNT * sizeof(*values), pinned);
	double sum = 0;

	if (!values) {
		fputs("cannot pin the array; see `ulimit -l`\n", stderr);
		return EXIT_FAILURE;
	}
#pragma omp parallel for reduction(+ : sum)
	for (int i = 0; i < COUNT; i++) {
		values[i] = i;
		sum += values[i];
	}
	printf("sum %.0f; array %zu KiB; locked by the kernel %ld KiB\n", sum,
	       COUNT * sizeof(*values) / 1024, locked_kib());
	omp_free(values, pinned);
	omp_destroy_allocator(pinned);
	return EXIT_SUCCESS;
}
