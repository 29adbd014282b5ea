/* ranks.c - an MPI job whose buffers come and go, as a cache of registrations least likes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	int rank, size;
	long wrong = 0, all_wrong;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (int round = 0; round < 40; round++) {
		int count = 1 << (2 + round % 20);
		int *sent = malloc((size_t)count * sizeof(int));
		int *sums = calloc((size_t)count, sizeof(int));

		for (int i = 0; i < count; i++)
			sent[i] = rank + round + i % 1000;
		MPI_Allreduce(sent, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
		for (int i = 0; i < count; i++)
			wrong += sums[i] != size * (size - 1) / 2 + size * (round + i % 1000);
		free(sent);
		free(sums);
	}
	MPI_Reduce(&wrong, &all_wrong, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d ranks, %ld wrong\n", size, all_wrong);
	return MPI_Finalize();
}
