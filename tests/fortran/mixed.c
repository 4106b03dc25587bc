// The C half of mixed.F90. It is also a profiling tool, which counts sends.
#include <mpi.h>

static int sends;

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(buf, count, datatype, dest, tag, comm);
}

int sends_seen(void) { return sends; }

int size_in_c(MPI_Fint comm) {
    int size;
    MPI_Comm_size(MPI_Comm_f2c(comm), &size);
    return size;
}

MPI_Fint double_in_c(void) { return MPI_Type_c2f(MPI_DOUBLE); }

// Returns the integer that Fortran set, and sets an address in its place.
MPI_Aint swap_attribute(int keyval) {
    MPI_Aint *integer, value;
    int found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, &integer, &found);
    value = found ? *integer : 0;
    MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, (void *)0x1234);
    return value;
}
