// Rank 1 works far longer than the others, and each sends 10 messages of 4,000 bytes to the next.
#include "../check.h"

int main(int argc, char **argv) {
    int out[1000] = {0}, in[1000];
    MPI_Init(&argc, &argv);
    int me = rank_of(WORLD), n = size_of(WORLD);
    for (int round = 0; round < 10; round++) {
        if (me == 1) usleep(50000);
        MPI_Sendrecv(out, 1000, MPI_INT, (me + 1) % n, 0, in, 1000, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
    }
    return finish();
}
