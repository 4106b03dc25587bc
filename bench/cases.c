/* Times MPI operations through the C interface: `cases NAME[:BYTES]...`.
 * Rank 0 prints "NAME:BYTES microseconds-per-operation", the median of five batches.
 * For "memory" it prints KiB, and for "idle" the percentage of a core.
 * Buffers that are received into are sent on again; "relay" also works on what it received. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { WINDOW = 64, BATCHES = 5, PARTITIONS = 16, EXCHANGES = 256 };
static const double BATCH_SECONDS = 0.02;

static int rank, size, peer, bytes, doubles, turn;
static char *a, *b;
static MPI_Request requests[16384], persistent;
static MPI_Datatype layout;
static MPI_Comm ring, private[2];
static int *counts, *offsets;
static MPI_Datatype *types;
static char *program;
static MPI_Win win;
static MPI_File file;

static void swap(void) { char *t = a; a = b; b = t; }

static void bounce(int count, MPI_Datatype type) {
    if (rank % 2 == 0) MPI_Send(a, count, type, peer, 0, WORLD);
    MPI_Recv(a, count, type, peer, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank % 2 == 1) MPI_Send(a, count, type, peer, 0, WORLD);
}
static void pingpong(void) { bounce(bytes, MPI_BYTE); }
static void relay(void) {
    if (rank % 2 == 1) MPI_Recv(a, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < bytes; i += 64) a[i]++;
    MPI_Send(a, bytes, MPI_BYTE, peer, 0, WORLD);
    if (rank % 2 == 0) MPI_Recv(a, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
}
static void typed(void) { bounce(1, layout); }

/* A window of messages one way, then the same buffers back. */
static void stream(void) {
    for (int sender = 0; sender < 2; sender++) {
        for (int i = 0; i < WINDOW; i++) {
            char *at = a + (size_t)i * bytes;
            if (rank % 2 == sender) MPI_Isend(at, bytes, MPI_BYTE, peer, 0, WORLD, &requests[i]);
            else MPI_Irecv(at, bytes, MPI_BYTE, peer, 0, WORLD, &requests[i]);
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    }
}

static void shift(void) {
    MPI_Sendrecv(a, bytes, MPI_BYTE, (rank + 1) % size, 0, b, bytes, MPI_BYTE, (rank + size - 1) % size, 0, WORLD,
                 MPI_STATUS_IGNORE);
    swap();
}

static void halo(void) {
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Irecv(b, bytes, MPI_BYTE, left, 0, WORLD, &requests[0]);
    MPI_Irecv(b + bytes, bytes, MPI_BYTE, right, 1, WORLD, &requests[1]);
    MPI_Isend(a, bytes, MPI_BYTE, right, 0, WORLD, &requests[2]);
    MPI_Isend(a + bytes, bytes, MPI_BYTE, left, 1, WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    swap();
}

/* The sender computes between starting a message and waiting for it, and the receiver computes as long once it has it. */
static void compute(void) { for (double end = MPI_Wtime() + 200e-6 + 200e-12 * bytes; MPI_Wtime() < end;) {} }
static void overlap(void) {
    if (rank % 2 == 0) MPI_Isend(a, bytes, MPI_BYTE, peer, 0, WORLD, requests);
    else MPI_Recv(a, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
    compute();
    if (rank % 2 == 0) MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

/* BYTES receives with distinct tags, matched in reverse order. */
static void match(void) {
    if (rank % 2) for (int i = 0; i < bytes; i++) MPI_Irecv(a + i, 1, MPI_BYTE, peer, i, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    if (rank % 2) MPI_Waitall(bytes, requests, MPI_STATUSES_IGNORE);
    else for (int i = bytes; i--;) MPI_Send(a + i, 1, MPI_BYTE, peer, i, WORLD);
}

static void barrier(void) { MPI_Barrier(WORLD); }
static void bcast(void) { MPI_Bcast(a, bytes, MPI_BYTE, turn++ % size, WORLD); }
static void reduce(void) { MPI_Reduce(a, b, doubles, MPI_DOUBLE, MPI_SUM, turn++ % size, WORLD); swap(); }
static void allreduce(void) { MPI_Allreduce(a, b, doubles, MPI_DOUBLE, MPI_SUM, WORLD); swap(); }
static void allgather(void) { MPI_Allgather(a, bytes, MPI_BYTE, b, bytes, MPI_BYTE, WORLD); swap(); }
static void alltoall(void) { MPI_Alltoall(a, bytes, MPI_BYTE, b, bytes, MPI_BYTE, WORLD); swap(); }
static void iallreduce(void) {
    MPI_Iallreduce(a, b, doubles, MPI_DOUBLE, MPI_SUM, WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    swap();
}
static void restart(void) { MPI_Start(&persistent); MPI_Wait(&persistent, MPI_STATUS_IGNORE); }

/* A new communicator is used once, so set-up that is put off until first use is counted. */
static void use_and_free(MPI_Comm comm) {
    MPI_Allreduce(a, b, 1, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Comm_free(&comm);
}
static void comm_dup(void) { MPI_Comm c; MPI_Comm_dup(WORLD, &c); use_and_free(c); }
static void comm_split(void) { MPI_Comm c; MPI_Comm_split(WORLD, 0, -rank, &c); use_and_free(c); }

static void gatherv(void) {
    MPI_Gatherv(a, bytes, MPI_BYTE, b, counts, offsets, MPI_BYTE, turn++ % size, WORLD);
    swap();
}
static void scatterv(void) {
    MPI_Scatterv(a, counts, offsets, MPI_BYTE, b, bytes, MPI_BYTE, turn++ % size, WORLD);
    swap();
}
static void allgatherv(void) { MPI_Allgatherv(a, bytes, MPI_BYTE, b, counts, offsets, MPI_BYTE, WORLD); swap(); }
static void alltoallv(void) { MPI_Alltoallv(a, counts, offsets, MPI_BYTE, b, counts, offsets, MPI_BYTE, WORLD); swap(); }
static void alltoallw(void) { MPI_Alltoallw(a, counts, offsets, types, b, counts, offsets, types, WORLD); swap(); }
static void scan(void) { MPI_Scan(a, b, doubles, MPI_DOUBLE, MPI_SUM, WORLD); swap(); }
static void exscan(void) { MPI_Exscan(a, b, doubles, MPI_DOUBLE, MPI_SUM, WORLD); swap(); }
static void reduce_scatter(void) { MPI_Reduce_scatter_block(a, b, doubles, MPI_DOUBLE, MPI_SUM, WORLD); swap(); }
static void neighbors(void) { MPI_Neighbor_alltoall(a, bytes, MPI_BYTE, b, bytes, MPI_BYTE, ring); swap(); }

static void wildcard(void) {
    if (rank % 2 == 0) MPI_Send(a, bytes, MPI_BYTE, peer, turn++ % 100, WORLD);
    MPI_Recv(a, bytes, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &(MPI_Status){0});
    if (rank % 2 == 1) MPI_Send(a, bytes, MPI_BYTE, peer, turn++ % 100, WORLD);
}

/* There and back. Open MPI 5 has these functions, though it says that it is MPI 3.1. */
static void partitioned(void) {
    for (int sender = 0; sender < 2; sender++) {
        MPI_Start(&requests[sender]);
        if (rank % 2 == sender) for (int i = 0; i < PARTITIONS; i++) MPI_Pready(i, requests[sender]);
        MPI_Wait(&requests[sender], MPI_STATUS_IGNORE);
    }
}

/* Two threads of each rank swap messages with the peer's at once, each on its own communicator. */
static void *exchanges(void *second) {
    size_t at = second ? bytes : 0;
    for (int i = 0; i < EXCHANGES; i++)
        MPI_Sendrecv(a + at, bytes, MPI_BYTE, peer, 0, b + at, bytes, MPI_BYTE, peer, 0, private[second != NULL],
                     MPI_STATUS_IGNORE);
    return NULL;
}
static void two_threads(void) {
    pthread_t second;
    pthread_create(&second, NULL, exchanges, &second);
    exchanges(NULL);
    pthread_join(second, NULL);
}

static void make_column(void) { MPI_Type_vector(doubles, 1, 4, MPI_DOUBLE, &layout); MPI_Type_commit(&layout); }
static void make_records(void) {
    MPI_Datatype record, padded;
    MPI_Type_create_struct(3, (int[]){3, 1, 1}, (MPI_Aint[]){0, 32, 48},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_FLOAT}, &record);
    MPI_Type_create_resized(record, 0, 64, &padded);
    MPI_Type_contiguous(bytes / 32, padded, &layout);
    MPI_Type_commit(&layout);
}
static void make_persistent(void) {
    MPI_Allreduce_init(a, b, doubles, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, &persistent);
}
static void make_blocks(void) {
    counts = malloc(size * sizeof *counts), offsets = malloc(size * sizeof *offsets);
    types = malloc(size * sizeof *types);
    for (int i = 0; i < size; i++) counts[i] = bytes, offsets[i] = (size - 1 - i) * bytes, types[i] = MPI_BYTE;
}
static void make_ring(void) { MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring); }
static void make_private(void) { MPI_Comm_dup(WORLD, &private[0]); MPI_Comm_dup(WORLD, &private[1]); }
static void make_partitioned(void) {
    int each = bytes / PARTITIONS;
    MPI_Psend_init(a, PARTITIONS, each, MPI_BYTE, peer, 0, WORLD, MPI_INFO_NULL, &requests[rank % 2]);
    MPI_Precv_init(a, PARTITIONS, each, MPI_BYTE, peer, 0, WORLD, MPI_INFO_NULL, &requests[1 - rank % 2]);
}
static void free_persistent(void) { MPI_Request_free(&persistent); }
static void free_blocks(void) { free(counts), free(offsets), free(types); }
static void free_ring(void) { MPI_Comm_free(&ring); }
static void free_private(void) { MPI_Comm_free(&private[0]); MPI_Comm_free(&private[1]); }
static void free_partitioned(void) { MPI_Request_free(&requests[0]); MPI_Request_free(&requests[1]); }

/* One-sided calls, by all ranks at once. Each completes before the next starts. */
static void put(void) { MPI_Put(a, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, win); MPI_Win_flush(peer, win); }
static void get(void) { MPI_Get(a, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, win); MPI_Win_flush(peer, win); }
static void get_column(void) { MPI_Get(a, doubles, MPI_DOUBLE, peer, 0, 1, layout, win); MPI_Win_flush(peer, win); }
static void fetch_add(void) { MPI_Fetch_and_op(a, b, MPI_LONG, peer, 0, MPI_SUM, win); MPI_Win_flush(peer, win); }
static void counter(void) { MPI_Fetch_and_op(a, b, MPI_LONG, 0, 0, MPI_SUM, win); MPI_Win_flush(0, win); }
static void accumulate(void) {
    MPI_Accumulate(a, doubles, MPI_DOUBLE, peer, 0, doubles, MPI_DOUBLE, MPI_SUM, win);
    MPI_Win_flush(peer, win);
}
static void fence(void) { MPI_Put(a, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, win); MPI_Win_fence(0, win); }
static void contend(void) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(a, bytes, MPI_BYTE, 0, 0, bytes, MPI_BYTE, win);
    MPI_Win_unlock(0, win);
}

static void allocate_window(void) {
    char *base;
    MPI_Win_allocate(2 * bytes, 1, MPI_INFO_NULL, WORLD, &base, &win);
    memset(base, 0, 2 * bytes);
}
static void create_window(void) { MPI_Win_create(b + 2 * bytes, 2 * bytes, 1, MPI_INFO_NULL, WORLD, &win); }
static void free_window(void) { MPI_Win_free(&win); }
static void win_allocate(void) { allocate_window(); free_window(); }
static void win_create(void) { create_window(); free_window(); }
static void lock_all(void) {
    MPI_Type_vector(doubles, 1, 2, MPI_DOUBLE, &layout);
    MPI_Type_commit(&layout);
    MPI_Win_lock_all(0, win);
}
static void lock_allocated(void) { allocate_window(); lock_all(); }
static void lock_created(void) { create_window(); lock_all(); }
static void unlock_window(void) { MPI_Win_unlock_all(win); free_window(); }
static void fence_allocated(void) { allocate_window(); MPI_Win_fence(0, win); }
static void fence_created(void) { create_window(); MPI_Win_fence(0, win); }

/* Collective I/O on a file that stays in the page cache. */
static void write_all(void) { MPI_File_write_at_all(file, 0, a, bytes, MPI_BYTE, MPI_STATUS_IGNORE); }
static void read_all(void) { MPI_File_read_at_all(file, 0, a, bytes, MPI_BYTE, MPI_STATUS_IGNORE); }
static void open_file(MPI_Offset displacement) {
    char path[4096];
    snprintf(path, sizeof path, "%s/tutti-cases-%d", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", (int)getpid());
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
    MPI_Type_commit(&layout);
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, displacement, MPI_BYTE, layout, "native", MPI_INFO_NULL);
    write_all();
}
static void open_interleaved(void) {
    MPI_Type_vector(bytes / 256, 256, 256 * size, MPI_BYTE, &layout);
    open_file(256 * rank);
}
/* A 3-D array of doubles, cut along its rows so that each rank has 64 by 64 of every plane. */
static void open_subarray(void) {
    int own[3] = {bytes / (64 * 64 * 8), 64, 64}, whole[3] = {own[0], 64, 64 * size}, start[3] = {0, 0, 64 * rank};
    MPI_Type_create_subarray(3, whole, own, start, MPI_ORDER_C, MPI_DOUBLE, &layout);
    open_file(0);
}
static void close_file(void) { MPI_File_close(&file); }

/* One round with a new job of one rank, from either side. */
static void meet(MPI_Comm inter, int is_child) {
    MPI_Comm merged, copy;
    MPI_Intercomm_merge(inter, is_child, &merged);
    MPI_Comm_dup(merged, &copy);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy), MPI_Comm_free(&merged), MPI_Comm_disconnect(&inter);
}
static void spawn(void) {
    MPI_Comm inter;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    meet(inter, 0);
}

static const struct benchmark {
    const char *name;
    void (*step)(void);
    int operations; /* per step */
    void (*before)(void), (*after)(void);
} BENCHMARKS[] = {
    {"pingpong", pingpong, 2}, {"relay", relay, 2}, {"stream", stream, 2 * WINDOW}, {"halo", halo, 1},
    {"shift", shift, 1}, {"overlap", overlap, 1}, {"match", match, 1},
    {"column", typed, 2, make_column}, {"records", typed, 2, make_records},
    {"barrier", barrier, 1}, {"bcast", bcast, 1}, {"reduce", reduce, 1}, {"allreduce", allreduce, 1},
    {"allgather", allgather, 1}, {"alltoall", alltoall, 1}, {"iallreduce", iallreduce, 1},
    {"allreduce_init", restart, 1, make_persistent, free_persistent},
    {"comm_dup", comm_dup, 1}, {"comm_split", comm_split, 1},
    {"gatherv", gatherv, 1, make_blocks, free_blocks}, {"scatterv", scatterv, 1, make_blocks, free_blocks},
    {"allgatherv", allgatherv, 1, make_blocks, free_blocks}, {"alltoallv", alltoallv, 1, make_blocks, free_blocks},
    {"alltoallw", alltoallw, 1, make_blocks, free_blocks},
    {"scan", scan, 1}, {"exscan", exscan, 1}, {"reduce_scatter", reduce_scatter, 1},
    {"neighbors", neighbors, 1, make_ring, free_ring}, {"wildcard", wildcard, 2},
    {"partitioned", partitioned, 2, make_partitioned, free_partitioned},
    {"two_threads", two_threads, 2 * EXCHANGES, make_private, free_private},
    {"put", put, 1, lock_allocated, unlock_window}, {"own_put", put, 1, lock_created, unlock_window},
    {"get", get, 1, lock_allocated, unlock_window}, {"own_get", get, 1, lock_created, unlock_window},
    {"get_column", get_column, 1, lock_allocated, unlock_window},
    {"own_get_column", get_column, 1, lock_created, unlock_window},
    {"fetch_add", fetch_add, 1, lock_allocated, unlock_window},
    {"own_fetch_add", fetch_add, 1, lock_created, unlock_window},
    {"accumulate", accumulate, 1, lock_allocated, unlock_window},
    {"own_accumulate", accumulate, 1, lock_created, unlock_window},
    {"fence", fence, 1, fence_allocated, free_window}, {"own_fence", fence, 1, fence_created, free_window},
    {"counter", counter, 1, lock_allocated, unlock_window}, {"contend", contend, 1, allocate_window, free_window},
    {"win_allocate", win_allocate, 1}, {"win_create", win_create, 1},
    {"write_all", write_all, 1, open_interleaved, close_file}, {"read_all", read_all, 1, open_interleaved, close_file},
    {"write_cube", write_all, 1, open_subarray, close_file}, {"spawn", spawn, 1},
};

static double batch(void (*step)(void), long steps) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (long i = 0; i < steps; i++) step();
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static int ascending(const void *x, const void *y) {
    return (*(const double *)x > *(const double *)y) - (*(const double *)x < *(const double *)y);
}

static double microseconds(const struct benchmark *benchmark) {
    size_t room = (size_t)bytes * (benchmark->step == stream ? WINDOW : size < 4 ? 4 : size) + 64;
    a = memset(malloc(room), 0, room);
    b = memset(malloc(room), 0, room);
    if (benchmark->before) benchmark->before();
    long steps = 1;
    batch(benchmark->step, 1);
    while (batch(benchmark->step, steps) < BATCH_SECONDS) steps *= 2;
    double seconds[BATCHES];
    for (int i = 0; i < BATCHES; i++) seconds[i] = batch(benchmark->step, steps);
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    if (benchmark->after) benchmark->after();
    free(a);
    free(b);
    return 1e6 * seconds[BATCHES / 2] / steps / benchmark->operations;
}

/* The largest proportional set size of any rank, in KiB. */
static double memory(void) {
    char line[256];
    double kib = 0;
    FILE *rollup = fopen("/proc/self/smaps_rollup", "r");
    while (rollup && fgets(line, sizeof line, rollup)) sscanf(line, "Pss: %lf", &kib);
    if (rollup) fclose(rollup);
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return kib;
}

/* The percentage of a core that rank 0 uses while it waits a second for the others. */
static double idle(void) {
    double start = MPI_Wtime(), before = clock();
    if (rank > 0) sleep(1);
    MPI_Barrier(WORLD);
    return 100 * (clock() - before) / CLOCKS_PER_SEC / (MPI_Wtime() - start);
}

static double measure(const char *name) {
    if (!strcmp(name, "memory")) return memory();
    if (!strcmp(name, "idle")) return idle();
    for (size_t k = 0; k < sizeof BENCHMARKS / sizeof *BENCHMARKS; k++)
        if (!strcmp(BENCHMARKS[k].name, name)) return microseconds(&BENCHMARKS[k]);
    fprintf(stderr, "no case named %s\n", name);
    return MPI_Abort(WORLD, 2);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, getenv("CASES_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) return meet(parent, 1), MPI_Finalize();
    program = argv[0];
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    peer = (rank ^ 1) < size ? rank ^ 1 : MPI_PROC_NULL;
    MPI_Barrier(WORLD);
    for (int i = 1; i < argc; i++) {
        char name[32];
        bytes = 0;
        sscanf(argv[i], "%31[^:]:%d", name, &bytes);
        doubles = bytes / 8;
        double figure = measure(name);
        if (rank == 0) printf("%s %.4f\n", argv[i], figure), fflush(stdout);
    }
    return MPI_Finalize();
}
