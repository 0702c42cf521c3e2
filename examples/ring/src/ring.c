#include "ring.h"

int ring_next(int rank, int size) { return (rank + 1) % size; }

int ring_previous(int rank, int size) { return (rank + size - 1) % size; }

int ring_pass_token(MPI_Comm comm) {
  int rank, size, token = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  if (rank > 0) MPI_Recv(&token, 1, MPI_INT, ring_previous(rank, size), 0, comm, MPI_STATUS_IGNORE);
  token += 1;
  MPI_Send(&token, 1, MPI_INT, ring_next(rank, size), 0, comm);
  if (rank == 0) MPI_Recv(&token, 1, MPI_INT, ring_previous(rank, size), 0, comm, MPI_STATUS_IGNORE);
  return token;
}
