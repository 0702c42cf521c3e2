/* Each rank waits for a message that the other never sends. */
#include <mpi.h>
#include <stdio.h>
#include <sys/prctl.h>

static void await_halo(int from) {
  int halo;
  MPI_Recv(&halo, 1, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  int rank;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* lets gdb attach where ptrace_scope is 1 */
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  printf("rank %d is exchanging\n", rank);
  fflush(stdout);
  await_halo(1 - rank);
  return MPI_Finalize();
}
