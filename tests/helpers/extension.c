/* Stands for a Python extension. It never calls MPI_Init, and is given a communicator that mpi4py made. */
#include <mpi.h>

int count_members(MPI_Comm comm) {
    int count = 1;
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
    return count;
}
