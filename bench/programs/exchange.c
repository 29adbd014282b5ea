/* exchange.c - MPI ranks that pass buffers of 1 KiB to 16 MiB round a ring, each newly allocated.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 600, SIZES = 15 };

static long exchange(int step, int rank, int ranks)
{
	int count = (128 << step * 7 % SIZES) - step % 100;
	long *out = malloc((size_t)count * sizeof(*out));
	long *in = malloc((size_t)count * sizeof(*in));

	if (!out || !in)
		abort();
	for (int i = 0; i < count; i++)
		out[i] = i + rank;
	MPI_Sendrecv(out, count, MPI_LONG, (rank + 1) % ranks, 0, in, count, MPI_LONG,
		     (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	long last = in[count - 1];

	free(out);
	free(in);
	return last;
}

int main(int argc, char **argv)
{
	int rank;
	int ranks;
	long sum = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (int step = 0; step < STEPS; step++)
		sum += exchange(step, rank, ranks);
	if (rank == 0)
		printf("%ld\n", sum);
	return MPI_Finalize();
}
