/* Shared by the test programs. Each runs in an empty directory, where files serve as signals outside MPI. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(c) do { if (!(c)) { \
    fprintf(stderr, "check failed: line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

static inline int rank_of(MPI_Comm c) { int r; MPI_Comm_rank(c, &r); return r; }
static inline int size_of(MPI_Comm c) { int n; MPI_Comm_size(c, &n); return n; }
static inline int class_of(int e) { int c = MPI_SUCCESS; if (e) MPI_Error_class(e, &c); return c; }
/* Seeded alike on all ranks, and unlike rand() not shared with libraries. */
static inline int draw(void) { static unsigned seed = 1; return rand_r(&seed); }
static inline void touch(const char *f) { close(open(f, O_CREAT | O_WRONLY, 0600)); }
static inline void await_file(const char *f) { while (access(f, F_OK)) usleep(10000); }

/* A field of /proc/self/status, such as "VmRSS:", in KiB. */
static inline long status_kb(const char *key) {
    char line[256];
    long v = 0;
    FILE *f = fopen("/proc/self/status", "r");
    while (f && fgets(line, sizeof line, f))
        if (!strncmp(line, key, strlen(key))) v = atol(line + strlen(key));
    if (f) fclose(f);
    return v;
}

static inline size_t heap_bytes(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

/* Proves an intracommunicator works and carries only its own traffic. */
static inline void exercise(MPI_Comm c, int token) {
    int r = rank_of(c), n = size_of(c), in = -1, sum, mine = token + r;
    MPI_Sendrecv(&token, 1, MPI_INT, (r + 1) % n, 0, &in, 1, MPI_INT,
                 MPI_ANY_SOURCE, MPI_ANY_TAG, c, MPI_STATUS_IGNORE);
    CHECK(in == token);
    MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, c);
    CHECK(sum == n * token + n * (n - 1) / 2);
}

/* With a generalized request under way, this is no deadlock. */
static inline void wait_for_ever(void) {
    MPI_Request excuse;
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &excuse);
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Ends a world-model program; rank 0 prints "ok" once every rank got here. */
static inline int finish(void) {
    int r = rank_of(WORLD);
    MPI_Barrier(WORLD);
    MPI_Finalize();
    if (r == 0) fputs("ok\n", stdout);
    return 0;
}
