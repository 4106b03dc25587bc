// runs: 4 150
/* `soak ROUNDS [SEED]`: a seeded mix of messages, collectives, communicators, windows and files, with every byte checked.
 * With such as "1200s" for ROUNDS it goes on that long, and no rank may then have more memory or descriptors than after
 * a quarter of the time. */
#include "../check.h"
#include <dirent.h>

enum { MOST_RANKS = 16, LONGEST = 1 << 19, ROOM = 2 * LONGEST, GAP = 0xee };
typedef unsigned char byte;

static unsigned seed, round_number;
static byte *out, *in;
static MPI_Comm comm;
static int me, n, next, previous;

/* The same on all ranks. */
static int below(int limit) { return rand_r(&seed) % limit; }
/* Each power of two is as likely as any other. */
static int length(int most) { return below(1 + most / (1 << below(20))); }

static byte value(int rank, int at) { return ((at + 1u) * 2654435761u + rank * 0x1b000000u + round_number * 0x25000000u) >> 24; }
static void fill(byte *data, int rank, int len, int step) { for (int i = 0; i < len; i++) data[i * step] = value(rank, i); }
static void clear(int len) { memset(in, GAP, len + 1); }

static void expect(const byte *data, int rank, int from, int len, int step) {
    for (int i = 0; i < len; i++) CHECK(data[i * step] == value(rank, from + i) && (step == 1 || data[i * step + 1] == GAP));
}

static MPI_Datatype spaced(int len, int step) {
    MPI_Datatype type;
    MPI_Type_vector(len, 1, step, MPI_BYTE, &type), MPI_Type_commit(&type);
    return type;
}

static void ring(void) {
    int len = length(LONGEST - 1), steps[] = {1 + below(2), 1 + below(2)}, tag = below(1000), how = below(4), count;
    MPI_Datatype sent = spaced(len, steps[0]), received = spaced(len, steps[1]);
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    fill(out, me, len, steps[0]), clear(len * steps[1]);
    if (how == 0) MPI_Sendrecv(out, 1, sent, next, tag, in, 1, received, previous, tag, comm, &status);
    else {
        (how == 1 ? MPI_Issend : MPI_Isend)(out, 1, sent, next, tag, comm, &request);
        if (how == 3) MPI_Mprobe(MPI_ANY_SOURCE, tag, comm, &message, &status), MPI_Mrecv(in, 1, received, &message, &status);
        else MPI_Recv(in, 1, received, previous, MPI_ANY_TAG, comm, &status);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == tag && count == len && in[len * steps[1]] == GAP);
    expect(in, previous, 0, len, steps[1]);
    MPI_Type_free(&sent), MPI_Type_free(&received);
}

/* Many messages at once, received in the reverse of their order. */
static void burst(void) {
    MPI_Request requests[400];
    int count = 1 + below(200), len = length(LONGEST / count), index;
    fill(out, me, count * len, 1), clear(count * len);
    for (int i = 0; i < count; i++) MPI_Isend(out + i * len, len, MPI_BYTE, next, i, comm, &requests[i]);
    for (int i = count; i--;) MPI_Irecv(in + i * len, len, MPI_BYTE, previous, i, comm, &requests[count + i]);
    do MPI_Waitany(2 * count, requests, &index, MPI_STATUS_IGNORE); while (index != MPI_UNDEFINED);
    expect(in, previous, 0, count * len, 1);
}

static void partitions(void) {
    MPI_Request requests[2];
    int count = 1 + below(8), len = length(LONGEST / count);
    MPI_Psend_init(out, count, len, MPI_BYTE, next, 0, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, count, len, MPI_BYTE, previous, 0, comm, MPI_INFO_NULL, &requests[1]);
    clear(count * len), MPI_Startall(2, requests), fill(out, me, count * len, 1);
    for (int i = count; i--;) MPI_Pready(i, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect(in, previous, 0, count * len, 1);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

/* Makes a collective call in any of its three forms. */
#define CALL(Name, name, ...) do { \
    MPI_Request request = MPI_REQUEST_NULL; \
    int form = below(3); \
    if (form == 0) MPI_##Name(__VA_ARGS__, comm); \
    if (form == 1) MPI_I##name(__VA_ARGS__, comm, &request); \
    if (form == 2) MPI_##Name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, &request), MPI_Start(&request); \
    MPI_Wait(&request, MPI_STATUS_IGNORE); \
    if (form == 2) MPI_Request_free(&request); \
} while (0)

static void movement(void) {
    int len = length(LONGEST / n), root = below(n), kind = below(5), counts[MOST_RANKS], places[MOST_RANKS];
    fill(out, me, n * len, 1), clear(n * len);
    for (int i = 0; i < n; i++) counts[i] = len / (1 + (i + me) % 3), places[i] = i * len;
    if (kind == 0) CALL(Bcast, bcast, me == root ? out : in, n * len, MPI_BYTE, root);
    if (kind == 1) CALL(Scatter, scatter, out, len, MPI_BYTE, in, len, MPI_BYTE, root);
    if (kind == 2) CALL(Gather, gather, out, len, MPI_BYTE, in, len, MPI_BYTE, root);
    if (kind == 3) CALL(Allgather, allgather, out, len, MPI_BYTE, in, len, MPI_BYTE);
    if (kind == 4) CALL(Alltoallv, alltoallv, out, counts, places, MPI_BYTE, in, counts, places, MPI_BYTE);
    if (kind == 0) expect(me == root ? out : in, root, 0, n * len, 1);
    if (kind == 1) expect(in, root, me * len, len, 1);
    for (int i = 0; i < n && (kind > 2 || (kind == 2 && me == root)); i++)
        kind == 4 ? expect(in + i * len, i, me * len, counts[i], 1) : expect(in + i * len, i, 0, len, 1);
    CHECK(in[n * len] == GAP);
}

static void reduction(void) {
    int len = length(LONGEST / n), root = below(n), kind = below(4);
    fill(out, me, n * len, 1), clear(len);
    if (kind == 0) CALL(Allreduce, allreduce, out, in, len, MPI_UINT8_T, MPI_SUM);
    if (kind == 1) CALL(Reduce, reduce, out, in, len, MPI_UINT8_T, MPI_SUM, root);
    if (kind == 2) CALL(Scan, scan, out, in, len, MPI_UINT8_T, MPI_SUM);
    if (kind == 3) CALL(Reduce_scatter_block, reduce_scatter_block, out, in, len, MPI_UINT8_T, MPI_SUM);
    for (int i = 0; i < len && (kind != 1 || me == root); i++) {
        byte sum = 0;
        for (int rank = 0; rank < (kind == 2 ? me + 1 : n); rank++) sum += value(rank, kind == 3 ? me * len + i : i);
        CHECK(in[i] == sum);
    }
    CHECK(in[len] == GAP);
}

static void window(void) {
    int len = length(LONGEST), is_allocated = below(2), accumulates = below(2);
    byte *own = is_allocated ? NULL : malloc(len + 1);
    MPI_Win win;
    if (is_allocated) MPI_Win_allocate(len, 1, MPI_INFO_NULL, comm, &own, &win);
    else MPI_Win_create(own, len, 1, MPI_INFO_NULL, comm, &win);
    for (int i = 0; i < len; i++) own[i] = 0;
    fill(out, me, len, 1), clear(len), MPI_Win_fence(0, win);
    if (accumulates) MPI_Accumulate(out, len, MPI_UINT8_T, next, 0, len, MPI_UINT8_T, MPI_SUM, win);
    else MPI_Put(out, len, MPI_BYTE, next, 0, len, MPI_BYTE, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win), expect(own, previous, 0, len, 1), MPI_Barrier(comm);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win), MPI_Get(in, len, MPI_BYTE, next, 0, len, MPI_BYTE, win), MPI_Win_unlock(next, win);
    expect(in, me, 0, len, 1), MPI_Win_free(&win);
    if (!is_allocated) free(own);
}

static void file(void) {
    int len = length(LONGEST), first = rank_of(WORLD);
    char name[32];
    MPI_File handle;
    MPI_Request request;
    MPI_Bcast(&first, 1, MPI_INT, 0, comm), snprintf(name, sizeof name, "soak%u-%d", round_number, first);
    CHECK(!MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &handle));
    fill(out, me, len, 1), clear(len);
    CHECK(!MPI_File_set_atomicity(handle, 1) && !MPI_File_write_at_all(handle, me * len, out, len, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_Barrier(comm);
    CHECK(!MPI_File_iread_at(handle, next * len, in, len, MPI_BYTE, &request) && !MPI_Wait(&request, MPI_STATUS_IGNORE));
    expect(in, next, 0, len, 1);
    CHECK(!MPI_File_close(&handle));
}

/* Each round has a new communicator of some of the ranks, in some order. Its members draw alike. */
static void play_round(unsigned first_seed) {
    static void (*const plays[])(void) = {ring, ring, burst, partitions, movement, movement, reduction, reduction, window, file};
    seed = first_seed * 1000003 + ++round_number;
    int groups = 1 + below(2), turn = below(MOST_RANKS), direction = below(2) ? 1 : -1, rank = rank_of(WORLD);
    MPI_Comm_split(WORLD, rank % groups, direction * ((rank + turn) % size_of(WORLD)), &comm);
    me = rank_of(comm), n = size_of(comm), next = (me + 1) % n, previous = (me + n - 1) % n;
    for (int step = 0; step < 4; step++) plays[below(sizeof plays / sizeof *plays)](), MPI_Barrier(comm);
    MPI_Comm_free(&comm);
}

/* The heap in use and the resident memory, in KiB, and the open descriptors. */
static void measure(long usage[3]) {
    DIR *descriptors = opendir("/proc/self/fd");
    for (usage[2] = 0; readdir(descriptors);) usage[2]++;
    closedir(descriptors), malloc_trim(0);
    usage[0] = heap_bytes() >> 10, usage[1] = status_kb("VmRSS:");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    CHECK(size_of(WORLD) <= MOST_RANKS);
    out = malloc(ROOM + 1), in = malloc(ROOM + 1);
    unsigned first_seed = argc > 2 ? atoi(argv[2]) : 1, amount = atoi(argv[1]);
    if (!strchr(argv[1], 's')) {
        while (round_number < amount) play_round(first_seed);
        return finish();
    }
    long usage[4][3];
    double start = MPI_Wtime();
    for (int quarter = 0; quarter < 4; quarter++) {
        for (int goes_on = 1; goes_on; MPI_Bcast(&goes_on, 1, MPI_INT, 0, WORLD))
            play_round(first_seed), goes_on = MPI_Wtime() < start + amount * (quarter + 1) / 4.0;
        MPI_Barrier(WORLD), measure(usage[quarter]);
    }
    printf("rank %d, %u rounds; by quarter:", rank_of(WORLD), round_number);
    for (int kind = 0; kind < 3; kind++) {
        printf(" %s", (const char *[]){"heap KiB", "resident KiB", "descriptors"}[kind]);
        for (int quarter = 0; quarter < 4; quarter++) printf(" %ld", usage[quarter][kind]);
    }
    puts(""), fflush(stdout), MPI_Barrier(WORLD);
    // Queues and tables keep the largest size that they have needed, and shared pages count once touched.
    CHECK(usage[3][0] <= usage[0][0] + 512 && usage[3][1] <= usage[0][1] + 4096 && usage[3][2] <= usage[0][2]);
    return finish();
}
