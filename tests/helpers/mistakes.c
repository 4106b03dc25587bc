// Mistakes that only `mpirun --check` finds, and correct code that is much like them. The argument chooses. For 2 ranks.
#include "../check.h"

#define MODE(name) if (!strcmp(argv[1], name))
#define IGNORE MPI_STATUS_IGNORE

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second) {
    MPI_Datatype made;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second}, &made);
    MPI_Type_commit(&made);
    return made;
}

int main(int argc, char **argv) {
    static int out[1 << 16], in[1 << 16];
    MPI_Request requests[3];
    MPI_Datatype type;
    MPI_Init(&argc, &argv);
    int me = rank_of(WORLD), other = 1 - me, flag = 0;

    MODE("types") for (int i = 0; i < 3; i++) {
        if (me == 0) MPI_Send(out, 3, MPI_INT, 1, 5, WORLD);
        if (me == 1) MPI_Recv(in, 8, MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
    }
    MODE("struct") {
        MPI_Message message;
        type = me ? pair_of(MPI_INT, MPI_DOUBLE) : pair_of(MPI_DOUBLE, MPI_INT);
        if (me == 0) MPI_Send(out, 9000, type, 1, 0, WORLD);
        if (me == 1) MPI_Mprobe(0, 0, WORLD, &message, IGNORE), MPI_Mrecv(in, 9000, type, &message, IGNORE);
        MPI_Type_free(&type);
    }
    MODE("persistent_types") {
        MPI_Send_init(out, 1, MPI_UNSIGNED, me, 0, WORLD, &requests[0]);
        MPI_Recv_init(in, 1, MPI_INT, me, 0, WORLD, &requests[1]);
        MPI_Startall(2, requests), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    }
    MODE("bcast") MPI_Bcast(in, 2 - me, me ? MPI_DOUBLE : MPI_INT, 0, WORLD);
    MODE("igatherv") {
        MPI_Igatherv(out, 1, me ? MPI_FLOAT : MPI_INT, in, (int[]){1, 1}, (int[]){0, 1}, MPI_INT, 0, WORLD, requests);
        MPI_Wait(requests, IGNORE);
    }

    MODE("changed") {
        MPI_Isend(out, 4, MPI_INT, other, 0, WORLD, requests);
        out[3]++;
        MPI_Recv(in, 4, MPI_INT, other, 0, WORLD, IGNORE);
        MPI_Wait(requests, IGNORE);
    }
    MODE("changed_input") {
        MPI_Allreduce_init(out, in, 1 << 16, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
        for (int round = 0; round < 2; round++) {
            out[0]++, MPI_Start(requests);
            out[40000] += round, MPI_Wait(requests, IGNORE);
        }
        MPI_Request_free(requests);
    }
    MODE("overlap") {
        MPI_Irecv(in, 4, MPI_INT, other, 0, WORLD, requests);
        MPI_Send(in + 3, 4, MPI_INT, other, 0, WORLD);
        MPI_Wait(requests, IGNORE);
    }
    MODE("blocks") MPI_Allgatherv(out, 2, MPI_INT, in, (int[]){2, 2}, (int[]){0, 1}, MPI_INT, WORLD);

    MODE("buffered") {
        MPI_Send(out, 1, MPI_INT, other, 0, WORLD);
        MPI_Recv(in, 1, MPI_INT, other, 0, WORLD, IGNORE);
    }
    MODE("hasty_root") {
        MPI_Irecv(in, 1, MPI_INT, me, 1, WORLD, requests), MPI_Send(out, 1, MPI_INT, me, 1, WORLD), MPI_Wait(requests, IGNORE);
        if (me == 1) MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, IGNORE);
        MPI_Bcast(out, 1, MPI_INT, 0, WORLD);
        if (me == 0) MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
    }

    MODE("leaks") {
        MPI_Comm copy;
        for (int i = 0; i < argc + 1; i++) MPI_Comm_dup(WORLD, &copy);
        MPI_Comm_free(&copy);
        MPI_Type_contiguous(2, MPI_INT, &type);
        MPI_Irecv(in, 1, MPI_INT, other, 0, WORLD, requests);
    }

    MODE("none") {
        // Interleaved receives, sends that share memory, and a short message in a type with other gaps.
        MPI_Type_vector(100, 1, 2, MPI_INT, &type), MPI_Type_commit(&type);
        for (int i = 0; i < 2; i++) MPI_Irecv(in + i, 1, type, other, i, WORLD, &requests[i]);
        MPI_Type_free(&type);
        MPI_Isend(out, 50, MPI_2INT, other, 1, WORLD, &requests[2]), MPI_Send(out, 7, MPI_INT, other, 0, WORLD);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        // Packed data, the null process, and calls in place.
        MPI_Sendrecv(out, 8, MPI_PACKED, other, 0, in, 1, MPI_DOUBLE, other, 0, WORLD, IGNORE);
        MPI_Sendrecv(in, 2, MPI_INT, MPI_PROC_NULL, 0, in + 1, 2, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
        MPI_Sendrecv_replace(in, 2, MPI_INT, me ? MPI_PROC_NULL : 1, 0, me ? 0 : MPI_PROC_NULL, 0, WORLD, IGNORE);
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, WORLD);
        MPI_Reduce(in, me ? in : out, 2, MPI_INT, MPI_SUM, 0, WORLD);
        MPI_Scatter(out, 1, me ? MPI_FLOAT : MPI_INT, in, 1, MPI_INT, 0, WORLD);
        // The data is the program's again once it has seen that the send is complete.
        MPI_Isend(out, 1, MPI_INT, other, 0, WORLD, requests), MPI_Recv(in, 1, MPI_INT, other, 0, WORLD, IGNORE);
        while (!flag) MPI_Request_get_status(requests[0], &flag, IGNORE);
        out[0]++, MPI_Wait(requests, IGNORE);
        // Buffering that the program has asked for.
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(out, 1, MPI_INT, other, 0, WORLD), MPI_Recv(out, 1, MPI_INT, other, 0, WORLD, IGNORE);
        MPI_Type_create_f90_real(6, 30, &type);
    }
    return finish();
}
