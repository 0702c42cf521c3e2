/* Passes a token round all ranks. Each adds one, so it comes back as the number of ranks. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size, token = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  printf("rank %d of %d on %s\n", rank, size, getenv("SLURMD_NODENAME"));
  fflush(stdout);

  /* With an argument, the last rank aborts with that code while the others wait for the token. */
  if (argc > 1 && rank == size - 1) {
    MPI_Abort(MPI_COMM_WORLD, atoi(argv[1]));
    return atoi(argv[1]); /* MPICH's MPI_Abort can return before Slurm has ended the step. */
  }

  if (rank > 0) MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  token++;
  MPI_Send(&token, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
  if (rank == 0) {
    MPI_Recv(&token, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("the token came back as %d\n", token);
  }
  return MPI_Finalize();
}
