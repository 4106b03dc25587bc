/* Each rank leaves a file named after it once all are connected, and then they talk for ever. With "quiet", they wait
 * instead. With "busy SECONDS", the last rank is sent more than sockets hold, but computes that long first.
 * With "tolerant", they talk until one has failed, and then the others finish. */
#include "../check.h"

int main(int argc, char **argv) {
    static char flood[1 << 16];
    int rank, size;
    char name[32];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Barrier(WORLD);
    snprintf(name, sizeof name, "up%d", rank);
    touch(name);
    if (argc == 2 && !strcmp(argv[1], "tolerant")) {
        MPI_Comm survivors;
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        while (MPI_Barrier(WORLD) == MPI_SUCCESS) {}
        CHECK(!MPIX_Comm_shrink(WORLD, &survivors) && size_of(survivors) == size - 1);
        exercise(survivors, 1);
        return finish();
    }
    while (argc == 1) MPI_Barrier(WORLD);
    if (argc == 2) wait_for_ever();
    if (rank == size - 1) sleep(atoi(argv[2]));
    for (int i = 0; i < 500; i++) {
        if (rank == 0) MPI_Send(flood, sizeof flood, MPI_CHAR, size - 1, 0, WORLD);
        if (rank == size - 1) MPI_Recv(flood, sizeof flood, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    return finish();
}
