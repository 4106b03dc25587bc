// `ordeal SEED`: every step mixes messages, collectives and a window, and has a known answer. The seed picks up to two
// victims, which a timer kills wherever they then are. A call may fail, but one that succeeds must be right.
#include "../check.h"
#include <sys/time.h>

enum { STEPS = 60, LONGEST = 70000 };
static int out[LONGEST], in[LONGEST], *counter;

static void die(int number) { raise(SIGKILL); }

static int is_fault(int error) {
    CHECK(!error || error == MPIX_ERR_PROC_FAILED || error == MPIX_ERR_REVOKED || error == MPIX_ERR_PROC_FAILED_PENDING);
    return error;
}
#define TRY(call) do { if (is_fault(call)) return 0; } while (0)

static int in_a_window(MPI_Comm comm, MPI_Win win) {
    int n = size_of(comm);
    for (int i = 0; i < 1000; i++) out[i] = 1, counter[i] = 0;
    TRY(MPI_Win_fence(0, win));
    // The first long accumulate on each rank waits for the short ones, even if their origin has died.
    for (int turn = 0; turn < 100 * n; turn++) TRY(MPI_Accumulate(out, 1, MPI_INT, turn % n, 1, 1, MPI_INT, MPI_SUM, win));
    for (int turn = 0; turn < 20 * n; turn++) TRY(MPI_Accumulate(out, 1000, MPI_INT, turn % n, 0, 1000, MPI_INT, MPI_SUM, win));
    TRY(MPI_Win_fence(0, win));
    CHECK(counter[1] == 120 * n && counter[999] == 20 * n);
    TRY(MPI_Barrier(comm));
    TRY(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
    int error = MPI_Get(in, 1000, MPI_INT, 0, 0, 1000, MPI_INT, win);
    TRY(MPI_Win_unlock(0, win) ?: error);
    CHECK(in[0] == 20 * n);
    return 1;
}

static int take_step(MPI_Comm comm, int step) {
    int me = rank_of(comm), n = size_of(comm), len = (int[]){1, 300, 5000, LONGEST}[step / 6 % 4];
    MPI_Status status;
    MPI_Comm half;
    MPI_Win win;
    for (int i = 0; i < len; i++) out[i] = step + me + i, in[i] = -1;
    switch (step % 6) {
    case 0:
        TRY(MPI_Allreduce(out, in, len, MPI_INT, MPI_SUM, comm));
        for (int i = 0; i < len; i++) CHECK(in[i] == n * (step + i) + n * (n - 1) / 2);
        return 1;
    case 1:
        TRY(MPI_Bcast(out, len, MPI_INT, step % n, comm));
        for (int i = 0; i < len; i++) CHECK(out[i] == step + step % n + i);
        return 1;
    case 2:
        TRY(MPI_Alltoall(out, len / n, MPI_INT, in, len / n, MPI_INT, comm));
        for (int i = 0; i < len / n * n; i++) CHECK(in[i] == step + i / (len / n) + me * (len / n) + i % (len / n));
        return 1;
    case 3:
        // A live partner that has given up leaves this waiting, until the revocation comes.
        TRY(MPI_Sendrecv(out, len, MPI_INT, (me + 1) % n, step, in, len, MPI_INT, MPI_ANY_SOURCE, step, comm, &status));
        for (int i = 0; i < len; i++) CHECK(in[i] == step + status.MPI_SOURCE + i);
        return 1;
    case 4:
        TRY(MPI_Comm_split(comm, me % 2, me, &half));
        CHECK(size_of(half) == (n + 1 - me % 2) / 2);
        MPI_Comm_free(&half);
        return 1;
    default: {
        int made = !is_fault(MPI_Win_allocate(1000 * sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &counter, &win)), all = made;
        MPIX_Comm_agree(comm, &all);
        if (!all) return 0;
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        int worked = in_a_window(comm, win);
        if (!worked) MPIX_Comm_revoke(comm);
        CHECK(!MPI_Win_free(&win));
        return worked;
    }
    }
}

int main(int argc, char **argv) {
    MPI_Comm comm, survivors;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(WORLD, &comm);
    unsigned seed = atoi(argv[1]) * 2654435761u;
    int n = size_of(WORLD), first = rand_r(&seed) % n, second = rand_r(&seed) % (2 * n), fatal_step = rand_r(&seed) % (STEPS - 1);
    // The second dies soon after the first, and so often during the recovery.
    struct itimerval delay = {.it_value.tv_usec = 1 + rand_r(&seed) % 300};
    if (rank_of(WORLD) == second) delay.it_value.tv_usec += rand_r(&seed) % 3000;
    int is_victim = rank_of(WORLD) == first || rank_of(WORLD) == second, is_doomed = 0;
    signal(SIGALRM, die);
    for (int step = 0; step < STEPS;) {
        if (is_victim && step == fatal_step && !is_doomed++) setitimer(ITIMER_REAL, &delay, NULL);
        if (is_victim && step == STEPS - 1) pause();
        int worked = take_step(comm, step);
        if (!worked) MPIX_Comm_revoke(comm);
        if (!is_fault(MPIX_Comm_agree(comm, &worked)) && worked) {
            step++;
            continue;
        }
        CHECK(!MPIX_Comm_shrink(comm, &survivors));
        MPI_Comm_free(&comm);
        comm = survivors;
    }
    CHECK(size_of(comm) == n - 1 - (second < n && second != first));
    if (rank_of(comm) == 0) puts("ok");
    return MPI_Finalize();
}
