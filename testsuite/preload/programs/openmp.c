/* openmp.c - an OpenMP program whose threads free each other's blocks. */
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 2000 };

static int length_of(int row)
{
	return row % 100 ? row + 1 : 100000;
}

int main(void)
{
	static long *rows[ROWS];
	long sum = 0;

#pragma omp parallel for schedule(dynamic) num_threads(4)
	for (int row = 0; row < ROWS; row++) {
		rows[row] = calloc(length_of(row), sizeof(long));
		if (!rows[row])
			abort();
		for (int i = 0; i < length_of(row); i += 2)
			rows[row][i] = row ^ i;
	}
#pragma omp parallel for reduction(+ : sum) num_threads(4)
	for (int row = 0; row < ROWS; row++) {
		for (int i = 0; i < length_of(row); i++)
			sum += rows[row][i];
		free(rows[row]);
	}
	printf("%ld\n", sum);
	return 0;
}
