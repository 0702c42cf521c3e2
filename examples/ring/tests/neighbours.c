#include <stdio.h>

#include "ring.h"

int main(void) {
  for (int rank = 0; rank < 5; rank++) {
    int back = ring_previous(ring_next(rank, 5), 5);
    if (back != rank) {
      fprintf(stderr, "error: one step on and one back leads from rank %d to %d\n", rank, back);
      return 1;
    }
  }
  return 0;
}
