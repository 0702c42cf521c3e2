#include <stdio.h>
#include <stdlib.h>

#include "ring.h"

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char *node = getenv("SLURMD_NODENAME");
  printf("rank %d of %d on %s\n", rank, size, node ? node : "this machine");

  int token = ring_pass_token(MPI_COMM_WORLD);
  int failed = rank == 0 && token != size;
  if (failed) fprintf(stderr, "error: the token came back as %d, not %d\n", token, size);
  MPI_Finalize();
  return failed;
}
