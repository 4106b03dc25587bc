/* One rank of a job in several languages. polyglot.rs describes it. */
#include "../check.h"
#include <stddef.h>

typedef struct { uint8_t kind; double place[2]; int id; } Body;
static MPI_Datatype BODY;
static MPI_Op FIRST;

static Body body(int rank) { return (Body){rank, {rank / 2.0, -1}, rank + 1}; }
static int same(Body a, Body b) {
    return a.kind == b.kind && a.place[0] == b.place[0] && a.place[1] == b.place[1] && a.id == b.id;
}

static void first_with_highest_id(void *left, void *right, int *count, MPI_Datatype *type) {
    for (Body *a = left, *b = right; a < (Body *)left + *count; a++, b++)
        *b = (Body){a->kind, {a->place[0], a->place[1]}, a->id > b->id ? a->id : b->id};
}

static void take_part(MPI_Comm comm) {
    int rank = rank_of(comm), size = size_of(comm), next = (rank + 1) % size, previous = (rank + size - 1) % size, sum;
    double real = rank, most;
    MPI_Request request;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Iallreduce(&real, &most, 1, MPI_DOUBLE, MPI_MAX, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == size * (size - 1) / 2 && most == size - 1);

    Body own = body(rank), one, all[size], *exposed;
    MPI_Allgather(&own, 1, BODY, all, 1, BODY, comm);
    for (int other = 0; other < size; other++) CHECK(same(all[other], body(other)));
    MPI_Sendrecv(&own, 1, BODY, next, 5, &one, 1, BODY, MPI_ANY_SOURCE, 5, comm, MPI_STATUS_IGNORE);
    CHECK(same(one, body(previous)));
    MPI_Allreduce(&own, &one, 1, BODY, FIRST, comm);
    CHECK(same(one, (Body){0, {0, -1}, size}));

    MPI_Win window;
    MPI_Win_allocate(2 * sizeof own, sizeof own, MPI_INFO_NULL, comm, &exposed, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&own, 1, BODY, next, 1, 1, BODY, window);
    MPI_Win_fence(0, window);
    CHECK(same(exposed[1], body(previous)));
    MPI_Win_free(&window);

    MPI_File file;
    memset(all, 0, sizeof all);
    CHECK(!MPI_File_open(comm, "bodies", MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file));
    MPI_File_write_at_all(file, 21 * rank, &own, 1, BODY, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_File_read_at_all(file, 0, all, size, BODY, MPI_STATUS_IGNORE);
    for (int other = 0; other < size; other++) CHECK(same(all[other], body(other)));
    MPI_File_close(&file);
}

static void take_part_in_derived(MPI_Comm world) {
    int rank = rank_of(world), size = size_of(world), shape[2] = {0}, one = 1, members;
    MPI_Comm made;
    take_part(world);
    MPI_Comm_dup(world, &made), take_part(made), MPI_Comm_free(&made);
    MPI_Comm_split(world, 0, size - rank, &made), take_part(made), MPI_Comm_free(&made);
    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made), take_part(made), MPI_Comm_free(&made);
    MPI_Dims_create(size, 2, shape);
    MPI_Cart_create(world, 2, shape, (int[]){1, 1}, 0, &made), take_part(made), MPI_Comm_free(&made);
    MPI_Comm_split(world, rank % 2, 0, &made);
    MPI_Allreduce(&one, &members, 1, MPI_INT, MPI_SUM, made);
    CHECK(members == (size + 1 - rank % 2) / 2);
    MPI_Comm_free(&made);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Type_create_struct(3, (int[]){1, 2, 1}, (MPI_Aint[]){0, offsetof(Body, place), offsetof(Body, id)},
                           (MPI_Datatype[]){MPI_UINT8_T, MPI_DOUBLE, MPI_INT}, &BODY);
    MPI_Type_commit(&BODY);
    MPI_Op_create(first_with_highest_id, 0, &FIRST);
    take_part_in_derived(WORLD);

    MPI_Session session;
    MPI_Group group;
    MPI_Comm made, bridge;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "polyglot", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
    take_part(made);
    MPI_Comm_free(&made), MPI_Group_free(&group), MPI_Session_finalize(&session);

    MPI_Comm_get_parent(&bridge);
    if (argc > 1) MPI_Comm_spawn(argv[1], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &bridge, MPI_ERRCODES_IGNORE);
    if (bridge != MPI_COMM_NULL) {
        MPI_Intercomm_merge(bridge, argc == 1, &made);
        take_part_in_derived(made);
        MPI_Comm_free(&made), MPI_Comm_disconnect(&bridge);
    }
    puts("C");
    return MPI_Finalize();
}
