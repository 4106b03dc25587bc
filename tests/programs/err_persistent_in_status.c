// runs: 2
/* With errors returned, MPI_Waitall and MPI_Testall report a truncated persistent receive as MPI_ERR_IN_STATUS
 * and a good one as success. */
#include "../check.h"

int main(int argc, char **argv) {
    int me, np;
    MPI_Init(&argc, &argv);
    MPI_Status *volatile no_statuses = NULL;
    CHECK(MPI_Waitall(0, NULL, no_statuses) == MPI_SUCCESS);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &np);
    CHECK(np == 2);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int k = 0; k < 4; k++) {
        int poll = k & 1, too_long = k & 2, data[6] = {1, 2, 3, 4, 5, 6};
        if (me == 1) {
            MPI_Send(data, too_long ? 6 : 3, MPI_INT, 0, k, MPI_COMM_WORLD);
            continue;
        }
        int in[6] = {0}, done = 0, rc;
        MPI_Request rq;
        MPI_Status st;
        st.MPI_ERROR = MPI_SUCCESS;
        MPI_Recv_init(in, 3, MPI_INT, 1, k, MPI_COMM_WORLD, &rq);
        /* The message is already there, so the failure is known before the completion call. */
        MPI_Probe(1, k, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(MPI_Start(&rq) == MPI_SUCCESS);
        if (poll)
            do rc = MPI_Testall(1, &rq, &done, &st); while (rc == MPI_SUCCESS && !done);
        else
            rc = MPI_Waitall(1, &rq, &st);
        if (too_long) {
            CHECK(class_of(rc) == MPI_ERR_IN_STATUS);
            CHECK(class_of(st.MPI_ERROR) == MPI_ERR_TRUNCATE);
        } else {
            CHECK(rc == MPI_SUCCESS && in[0] == 1 && in[2] == 3 && rq != MPI_REQUEST_NULL);
        }
        CHECK(in[3] == 0 && in[4] == 0 && in[5] == 0);
        if (rq != MPI_REQUEST_NULL) MPI_Request_free(&rq);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (me == 0) puts("ok");
    return 0;
}
