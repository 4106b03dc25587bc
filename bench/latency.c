// Prints the microseconds that 8 bytes take one way. latency.F90 does the same.
#include <mpi.h>
#include <stdio.h>

enum { TRIPS = 200000 };

int main(void) {
    int rank;
    double value = 0, start = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int trip = -TRIPS / 10; trip < TRIPS; trip++) {
        if (trip == 0) start = MPI_Wtime();
        if (rank == 1) MPI_Recv(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
        if (rank == 0) MPI_Recv(&value, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == 0) printf("%f\n", (MPI_Wtime() - start) / TRIPS / 2 * 1e6);
    return MPI_Finalize();
}
