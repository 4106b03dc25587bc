// `instructions CASE`: rank 1 makes a short call many times, each time finding that rank 0 has done its part. So what
// `counted` runs is the call's own cost, with no waiting.
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { SEND, RECV, ISEND_WAIT, IRECV_WAIT, ALLREDUCE, BARRIER, PUT_FLUSH, CASES };
static const char *names[CASES] = {"send", "recv", "isend_wait", "irecv_wait", "allreduce", "barrier", "put_flush"};
static double value, sum;
static MPI_Win win;

__attribute__((noipa)) void counted(int call, int other) {
    MPI_Request request;
    switch (call) {
    case SEND: MPI_Send(&value, 1, MPI_DOUBLE, other, 0, WORLD); break;
    case RECV: MPI_Recv(&value, 1, MPI_DOUBLE, other, 0, WORLD, MPI_STATUS_IGNORE); break;
    case ISEND_WAIT: MPI_Isend(&value, 1, MPI_DOUBLE, other, 0, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE); break;
    case IRECV_WAIT: MPI_Irecv(&value, 1, MPI_DOUBLE, other, 0, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE); break;
    case ALLREDUCE: MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD); break;
    case BARRIER: MPI_Barrier(WORLD); break;
    case PUT_FLUSH: MPI_Put(&value, 1, MPI_DOUBLE, other, 0, 1, MPI_DOUBLE, win), MPI_Win_flush(other, win); break;
    }
}

int main(int argc, char **argv) {
    int rank, call = 0;
    double *memory;
    while (strcmp(names[call], argv[1])) call++;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Win_allocate(sizeof value, sizeof value, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < 201; round++) {
        if (rank == 1) usleep(300), counted(call, 0);
        else counted(call <= IRECV_WAIT ? call ^ 1 : call, 1);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
