/* Every kind of call must leave in GPU memory just the bytes that it leaves in the host's, gaps included. */
#include "gpu.h"

/* The lengths are in items of 8 bytes: one frame, several, and more than a bin. */
enum { SHORT = 3, MEDIUM = 4500, LONG = 70001, MOST_RANKS = 4, BYTES = 2 * 8 * (LONG + MOST_RANKS) };

static MPI_Comm comm;
static MPI_Datatype type;
static MPI_Aint extent;
static MPI_Op unordered;
static MPI_Request request;
static int form, rank, size, root, next, previous, is_inter;
/* The items in all, those for each member, and the same for calls that list them. */
static int n, each, counts[MOST_RANKS], places[MOST_RANKS], offsets[MOST_RANKS];
static MPI_Aint wide_offsets[MOST_RANKS];
static MPI_Datatype types[MOST_RANKS];

static void wait(void) { MPI_Wait(&request, MPI_STATUS_IGNORE); }
static void run_planned(void) { MPI_Start(&request), wait(), MPI_Request_free(&request); }

#define IN_FORM(Name, name, ...) (form == 0 ? (void)MPI_##Name(__VA_ARGS__) \
    : form == 1 ? (MPI_I##name(__VA_ARGS__, &request), wait()) \
    : (MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request), run_planned()))
#define CASE(name) static void name(char *in, char *out)
#define COLLECTIVE(label, Name, name, ...) CASE(label) { IN_FORM(Name, name, __VA_ARGS__, comm); }

COLLECTIVE(bcast, Bcast, bcast, out, n, type, root)
COLLECTIVE(gather, Gather, gather, in, each, MPI_INT64_T, out, each, type, root)
COLLECTIVE(gatherv, Gatherv, gatherv, in, each, type, out, counts, places, type, root)
COLLECTIVE(scatter, Scatter, scatter, in, each, type, out, each, MPI_INT64_T, root)
COLLECTIVE(scatterv, Scatterv, scatterv, in, counts, places, type, out, each, type, root)
COLLECTIVE(allgather, Allgather, allgather, in, each, type, out, each, type)
COLLECTIVE(allgatherv, Allgatherv, allgatherv, in, each, type, out, counts, places, type)
COLLECTIVE(alltoall, Alltoall, alltoall, in, each, type, out, each, type)
COLLECTIVE(alltoallv, Alltoallv, alltoallv, in, counts, places, type, out, counts, places, type)
COLLECTIVE(alltoallw, Alltoallw, alltoallw, in, counts, offsets, types, out, counts, offsets, types)
COLLECTIVE(reduce, Reduce, reduce, in, out, n, type, MPI_MAX, root)
COLLECTIVE(allreduce, Allreduce, allreduce, in, out, n, type, MPI_SUM)
COLLECTIVE(allreduce_unordered, Allreduce, allreduce, in, out, n, MPI_INT64_T, unordered)
COLLECTIVE(reduce_scatter, Reduce_scatter, reduce_scatter, in, out, counts, type, MPI_BXOR)
COLLECTIVE(reduce_scatter_block, Reduce_scatter_block, reduce_scatter_block, in, out, each, type, MPI_SUM)
COLLECTIVE(scan, Scan, scan, in, out, n, type, MPI_SUM)
COLLECTIVE(exscan, Exscan, exscan, in, out, n, type, MPI_MIN)
COLLECTIVE(allreduce_in_place, Allreduce, allreduce, MPI_IN_PLACE, out, n, type, MPI_SUM)
COLLECTIVE(allgather_in_place, Allgather, allgather, MPI_IN_PLACE, 0, type, out, each, type)
COLLECTIVE(alltoall_in_place, Alltoall, alltoall, MPI_IN_PLACE, 0, type, out, each, type)
COLLECTIVE(reduce_scatter_in_place, Reduce_scatter, reduce_scatter, MPI_IN_PLACE, out, counts, type, MPI_SUM)
COLLECTIVE(neighbor_allgather, Neighbor_allgather, neighbor_allgather, in, each, type, out, each, type)
COLLECTIVE(neighbor_allgatherv, Neighbor_allgatherv, neighbor_allgatherv, in, each, type, out, counts, places, type)
COLLECTIVE(neighbor_alltoall, Neighbor_alltoall, neighbor_alltoall, in, each, type, out, each, type)
COLLECTIVE(neighbor_alltoallv, Neighbor_alltoallv, neighbor_alltoallv, in, counts, places, type, out, counts, places, type)
COLLECTIVE(neighbor_alltoallw, Neighbor_alltoallw, neighbor_alltoallw, in, counts, wide_offsets, types, out, counts,
           wide_offsets, types)

CASE(expected) {
    MPI_Irecv(out, n, type, previous, 0, comm, &request);
    MPI_Barrier(comm);
    (form == 0 ? MPI_Send : form == 1 ? MPI_Ssend : MPI_Bsend)(in, n, MPI_INT64_T, next, 0, comm);
    wait();
}

CASE(unexpected) {
    MPI_Message message;
    MPI_Send_init(in, n, type, next, 0, comm, &request);
    MPI_Start(&request);
    MPI_Mprobe(previous, 0, comm, &message, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    MPI_Mrecv(out, n + 1, MPI_INT64_T, &message, MPI_STATUS_IGNORE);
    wait(), MPI_Request_free(&request);
}

CASE(truncated) {
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK(MPI_Sendrecv(in, n, type, next, 0, out, n - 1, type, previous, 0, comm, MPI_STATUS_IGNORE) == MPI_ERR_TRUNCATE);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
}

CASE(replace) { MPI_Sendrecv_replace(out, n, type, next, 0, previous, 0, comm, MPI_STATUS_IGNORE); }

CASE(partitioned) {
    MPI_Request send;
    MPI_Psend_init(in, size, each, type, next, 0, comm, MPI_INFO_NULL, &send);
    MPI_Precv_init(out, size, each, type, previous, 0, comm, MPI_INFO_NULL, &request);
    MPI_Start(&send), MPI_Pready_range(0, size - 1, send);
    run_planned();
    request = send, wait(), MPI_Request_free(&request);
}

CASE(reduce_local) { MPI_Reduce_local(in, out, n, form ? type : MPI_INT64_T, form ? MPI_SUM : unordered); }
CASE(pack) { MPI_Pack(in, n, type, out, BYTES, &(int){form}, comm); }
CASE(unpack) { MPI_Unpack(in, BYTES, &(int){2 * form}, out, n, type, comm); }
CASE(pack_external) { MPI_Pack_external("external32", in, n, type, out, BYTES, &(MPI_Aint){0}); }
CASE(unpack_external) { MPI_Unpack_external("external32", in, BYTES, &(MPI_Aint){0}, out, n, type); }

/* The datatype has a part of each buffer, and a variable on the host. */
CASE(absolute) {
    int64_t local = rank;
    MPI_Aint addresses[] = {(MPI_Aint)out, (MPI_Aint)&local, (MPI_Aint)in};
    MPI_Datatype parts;
    MPI_Type_create_struct(3, (int[]){each, 1, 1}, addresses, (MPI_Datatype[]){MPI_INT64_T, MPI_INT64_T, type}, &parts);
    MPI_Type_commit(&parts);
    MPI_Bcast(MPI_BOTTOM, 1, parts, root, comm);
    CHECK(local == root);
    MPI_Type_free(&parts);
}

/* The window is `out`: the program's own, or attached to a dynamic one. */
CASE(window) {
    MPI_Win win;
    MPI_Aint own = form == 1 ? (MPI_Aint)out : 0, there;
    MPI_Sendrecv(&own, 1, MPI_AINT, previous, 0, &there, 1, MPI_AINT, next, 0, comm, MPI_STATUS_IGNORE);
    if (form == 1) MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win), MPI_Win_attach(win, out, n * extent);
    else MPI_Win_create(out, n * extent, 1, MPI_INFO_NULL, comm, &win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(in, n, type, next, there, n, type, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Put(in, n / 2, MPI_INT64_T, next, there, n / 2, type, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    MPI_Rget(in, n, type, next, there, n, type, win, &request), wait();
    MPI_Fetch_and_op(in, in + 8, MPI_INT64_T, next, there, MPI_SUM, win);
    MPI_Win_flush(next, win);
    MPI_Get_accumulate(NULL, 0, type, in + 16, 1, MPI_INT64_T, next, there, 1, MPI_INT64_T, MPI_NO_OP, win);
    MPI_Win_flush(next, win);
    MPI_Compare_and_swap(in + 8, in + 16, in, MPI_INT64_T, next, there, win);
    MPI_Win_unlock(next, win);
    MPI_Win_free(&win);
}

CASE(allocated_window) {
    MPI_Win win;
    char *base;
    MPI_Win_allocate(n * extent, 1, MPI_INFO_NULL, comm, &base, &win);
    MPI_Win_fence(0, win);
    MPI_Put(in, n, type, next, 0, n, MPI_INT64_T, win);
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(in, n, type, out, n, type, previous, 0, n, MPI_INT64_T, MPI_PROD, win);
    MPI_Win_fence(0, win);
    MPI_Get(in, n, MPI_INT64_T, next, 0, n, MPI_INT64_T, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

/* The members' items alternate in the file. */
CASE(file) {
    MPI_File file;
    MPI_Datatype every;
    char name[32];
    int first = rank_of(WORLD);
    MPI_Bcast(&first, 1, MPI_INT, 0, comm);
    sprintf(name, "data%d", first);
    MPI_Type_create_resized(MPI_INT64_T, 0, 8 * size, &every), MPI_Type_commit(&every);
    CHECK(!MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, 8 * rank, MPI_INT64_T, every, form == 2 ? "external32" : "native", MPI_INFO_NULL);
    if (form == 0) MPI_File_iwrite_at_all(file, 0, in, n, type, &request), wait();
    else MPI_File_write_at_all(file, 0, in, n, type, MPI_STATUS_IGNORE);
    MPI_File_write_at(file, 1, in, 2, type, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    (form == 1 ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, out, n, type, MPI_STATUS_IGNORE);
    MPI_File_close(&file), MPI_Type_free(&every);
}

#define LISTED(name) {#name, name}
/* Those before `scan` work on intercommunicators too. */
static const struct { const char *name; void (*run)(char *, char *); } cases[] = {
    LISTED(bcast), LISTED(gather), LISTED(gatherv), LISTED(scatter), LISTED(scatterv), LISTED(allgather),
    LISTED(allgatherv), LISTED(alltoall), LISTED(alltoallv), LISTED(alltoallw), LISTED(reduce), LISTED(allreduce),
    LISTED(allreduce_unordered), LISTED(reduce_scatter), LISTED(reduce_scatter_block), LISTED(scan), LISTED(exscan),
    LISTED(allreduce_in_place), LISTED(allgather_in_place), LISTED(alltoall_in_place), LISTED(reduce_scatter_in_place),
    LISTED(neighbor_allgather), LISTED(neighbor_allgatherv), LISTED(neighbor_alltoall), LISTED(neighbor_alltoallv),
    LISTED(neighbor_alltoallw), LISTED(expected), LISTED(unexpected), LISTED(truncated), LISTED(replace),
    LISTED(partitioned), LISTED(reduce_local), LISTED(pack), LISTED(unpack), LISTED(pack_external),
    LISTED(unpack_external), LISTED(absolute), LISTED(window), LISTED(allocated_window), LISTED(file),
};

static char *memory[PINNED + 1][2], *pattern[2], *model[2];
static MPI_Datatype layouts[3];

/* `placing` says where memory is: all on the device, or for each rank and buffer in a place of its own. */
static void compare(int index, int items, int layout, int placing) {
    char *tried[2];
    n = items, each = n / (size < 2 ? 2 : size), type = layouts[layout];
    MPI_Type_get_extent(type, &(MPI_Aint){0}, &extent);
    int listed = strstr(cases[index].name, "neighbor") ? 2 : size;
    for (int i = 0; i < listed; i++) {
        counts[i] = each, places[i] = (listed - 1 - i) * each, types[i] = type;
        wide_offsets[i] = offsets[i] = places[i] * extent;
    }
    size_t len = (n + MOST_RANKS) * extent;
    for (int i = 0; i < 2; i++) {
        tried[i] = memory[placing ? (placing + rank_of(WORLD) + 2 * i) % (PINNED + 1) : DEVICE][i];
        memcpy(model[i], pattern[i], len), copy(tried[i], pattern[i], len);
    }
    cases[index].run(model[0], model[1]);
    cases[index].run(tried[0], tried[1]);
    if (holds(tried[0], model[0], len) && holds(tried[1], model[1], len)) return;
    fprintf(stderr, "%s differs: form %d, %d items, layout %d, placing %d, %d ranks\n", cases[index].name, form, n, layout,
            placing, size);
    exit(1);
}

/* Short data has every combination. Longer data takes turns, which differ with the communicator. */
static void try_all(MPI_Comm given, int longest) {
    static int turn;
    MPI_Comm_test_inter(comm = given, &is_inter);
    rank = rank_of(comm), size = size_of(comm), root = size - 1;
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    if (!is_inter) MPI_Cart_create(given, 1, &size, &(int){1}, 0, &comm);
    else if (rank_of(WORLD) % 2) root = rank == root ? MPI_ROOT : MPI_PROC_NULL;
    for (int i = 0; i < sizeof cases / sizeof *cases && !(is_inter && cases[i].run == scan); i++, turn++) {
        for (form = 0; form < 3; form++) {
            for (int layout = 0; layout < 3; layout++) compare(i, SHORT * size, layout, (turn + form + layout) % 3);
            if (longest > SHORT) compare(i, MEDIUM, (turn + form) % 2, form ? turn % 5 + 1 : 0);
        }
        form = turn % 3;
        if (longest == LONG) compare(i, LONG, 0, 0), compare(i, LONG, turn % 2, turn / 2 % 2 ? 0 : 5);
    }
    turn++;
}

static void subtract_twice(void *left, void *right, int *count, MPI_Datatype *unused) {
    for (int i = 0; i < *count; i++) ((uint64_t *)right)[i] -= 2 * ((uint64_t *)left)[i];
}

int main(int argc, char **argv) {
    MPI_Comm part, across;
    MPI_Datatype shifted;
    MPI_Init(&argc, &argv);
    start_gpu();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Op_create(subtract_twice, 0, &unordered);
    layouts[0] = MPI_INT64_T;
    MPI_Type_create_resized(MPI_INT64_T, 0, 16, &layouts[1]), MPI_Type_commit(&layouts[1]);
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){16}, MPI_INT64_T, &shifted);
    MPI_Type_create_resized(shifted, 0, 24, &layouts[2]), MPI_Type_commit(&layouts[2]);
    unsigned seed = rank_of(WORLD);
    for (int i = 0; i < 2; i++) {
        for (int place = HOST; place <= PINNED; place++) memory[place][i] = allocate(place, BYTES);
        pattern[i] = malloc(BYTES), model[i] = malloc(BYTES);
        for (int at = 0; at < BYTES / 4; at++) ((int *)pattern[i])[at] = rand_r(&seed);
    }
    ipc_receives();
    try_all(WORLD, argc > 1 ? LONG : MEDIUM);
    CHECK((ipc_receives() > 0) == (argc > 1 && allows("ipc")));

    /* No hierarchy applies to one member, to one host's members, or to one member of each host. */
    try_all(MPI_COMM_SELF, MEDIUM);
    if (size_of(WORLD) == 4) {
        MPI_Comm_split(WORLD, rank_of(WORLD) / 2, 0, &part);
        try_all(part, SHORT);
        MPI_Comm_split(WORLD, rank_of(WORLD) % 2, 0, &part);
        try_all(part, SHORT);
        MPI_Intercomm_create(part, 0, WORLD, 1 - rank_of(WORLD) % 2, 0, &across);
        try_all(across, MEDIUM);
    }
    return finish();
}
