// What each ULFM call says after rank 2 of 4 has died.
#include "../check.h"
#include <mpi-ext.h>

static int count_of(MPI_Group group) { int n; MPI_Group_size(group, &n); return n; }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int me = rank_of(WORLD), value = 0, flag, count;
    MPI_Comm comm, half, inter, rest;
    MPI_Request wildcard, request;
    MPI_Group group;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_split(WORLD, me / 2, me, &half);
    MPI_Intercomm_create(half, 0, WORLD, me < 2 ? 2 : 0, 0, &inter);
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &wildcard);
    flag = 1, MPIX_Comm_agree(comm, &flag);
    if (me == 2) raise(SIGKILL);

    CHECK(MPI_Recv(&count, 1, MPI_INT, 2, 0, comm, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
    CHECK(MPI_Send(&me, 1, MPI_INT, 2, 0, comm) == MPIX_ERR_PROC_FAILED && MPI_Barrier(comm) == MPIX_ERR_PROC_FAILED);
    CHECK(MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
    CHECK(MPI_Wait(&wildcard, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED_PENDING && wildcard != MPI_REQUEST_NULL);
    CHECK(MPI_Barrier(half) == (me == 3 ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS));
    MPIX_Comm_failure_get_acked(comm, &group);
    CHECK(count_of(group) == 0);
    MPIX_Comm_get_failed(comm, &group);
    CHECK(count_of(group) == 1);
    flag = ~(1 << me);
    CHECK(MPIX_Comm_agree(comm, &flag) == MPIX_ERR_PROC_FAILED && flag == ~0xb);

    if (me == 0) MPIX_Comm_failure_ack(comm);
    MPIX_Comm_ack_failed(comm, me == 0 ? 0 : 4, &count);
    CHECK(count == 1);
    CHECK(!MPIX_Comm_iagree(comm, &flag, &request) && !MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Send(&me, 1, MPI_INT, (int[]){1, 3, 0, 0}[me], 1, comm);
    CHECK(!MPI_Wait(&wildcard, MPI_STATUS_IGNORE) && value == (me == 0 ? 3 : me / 2));
    MPIX_Comm_agree(comm, &flag);

    // Only a revocation can end the second round, in which nothing is marked ready, or a call that no other leader makes.
    MPI_Request parts[2];
    MPI_Comm never;
    int next = (int[]){1, 3, 0, 0}[me], previous = (int[]){3, 0, 0, 1}[me];
    MPI_Psend_init(&me, 1, 1, MPI_INT, next, 4, comm, MPI_INFO_NULL, &parts[0]);
    MPI_Precv_init(&count, 1, 1, MPI_INT, previous, 4, comm, MPI_INFO_NULL, &parts[1]);
    CHECK(!MPI_Startall(2, parts) && !MPI_Pready(0, parts[0]) && !MPI_Waitall(2, parts, MPI_STATUSES_IGNORE));
    CHECK(count == previous && !MPI_Startall(2, parts));
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPIX_Comm_agree(comm, &flag);
    if (me == 3) CHECK(MPI_Intercomm_create(MPI_COMM_SELF, 0, comm, 0, 0, &never) == MPIX_ERR_REVOKED);
    if (me == 0) usleep(50000), MPIX_Comm_revoke(comm);
    if (me == 1) CHECK(MPI_Ssend(&me, 1, MPI_INT, 3, 2, comm) == MPIX_ERR_REVOKED);
    CHECK(MPI_Recv(&value, 1, MPI_INT, 0, 3, comm, MPI_STATUS_IGNORE) == MPIX_ERR_REVOKED);
    CHECK(!MPIX_Comm_is_revoked(comm, &flag) && flag);
    CHECK(MPI_Parrived(parts[1], 0, &flag) == MPIX_ERR_REVOKED);
    for (int i = 0; i < 2; i++) CHECK(MPI_Wait(&parts[i], MPI_STATUS_IGNORE) == MPIX_ERR_REVOKED);
    MPI_Errhandler chosen;
    CHECK(!MPIX_Comm_ishrink(comm, &rest, &request) && !MPI_Comm_set_errhandler(rest, MPI_ERRORS_ABORT));
    CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE) && size_of(rest) == 3);
    CHECK(!MPI_Comm_get_errhandler(rest, &chosen) && chosen == MPI_ERRORS_ABORT);
    MPI_Comm_set_errhandler(rest, MPI_ERRORS_RETURN);
    MPI_Comm alone;
    MPI_Comm_split(rest, me, 0, &alone), MPIX_Comm_revoke(alone);
    CHECK(MPI_Barrier(alone) == MPIX_ERR_REVOKED && !MPI_Comm_free(&alone));
    exercise(rest, 1);

    // News of a revocation that comes after the communicator has gone is not kept.
    size_t memory = 0;
    for (int round = 0; round < 4500; round++) {
        if (round == 1500) memory = heap_bytes();
        MPI_Comm brief;
        MPI_Comm_dup(rest, &brief), MPIX_Comm_revoke(brief), MPI_Comm_free(&brief);
        if (round % 10 == 0) MPI_Barrier(rest);
    }
    CHECK(heap_bytes() < memory + 20000);

    flag = me;
    MPIX_Comm_agree(inter, &flag);
    CHECK(flag == (me < 2 ? 3 : 0));
    CHECK(!MPIX_Comm_shrink(inter, &rest) && !MPI_Barrier(rest));
    MPI_Comm_remote_size(rest, &count);
    CHECK(count == (me < 2 ? 1 : 2));
    if (me == 0) puts("ok");
    return MPI_Finalize();
}
