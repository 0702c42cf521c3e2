#ifndef RING_H
#define RING_H

#include <mpi.h>

int ring_next(int rank, int size);
int ring_previous(int rank, int size);

/* Passes a token once round two or more ranks, each of which adds one. Rank 0 gets the total. */
int ring_pass_token(MPI_Comm comm);

#endif
