// Prints the microseconds that 8 bytes take one way, as latency.F90 does, or with an argument those of their allreduce.
#include <mpi.h>
#include <stdio.h>

enum { TRIPS = 200000 };

int main(int argc, char **argv) {
    int rank, reduces = argc > 1;
    double value = 0, sum, start = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int trip = -TRIPS / 10; trip < TRIPS; trip++) {
        if (trip == 0) start = MPI_Wtime();
        if (reduces) {
            MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            continue;
        }
        if (rank == 1) MPI_Recv(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
        if (rank == 0) MPI_Recv(&value, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == 0) printf("%f\n", (MPI_Wtime() - start) / TRIPS / (reduces ? 1 : 2) * 1e6);
    return MPI_Finalize();
}
