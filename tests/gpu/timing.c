/* On two ranks: times 64 MiB beside what the program could do by hand, and says whether the goals are met. */
#include "gpu.h"

enum { BYTES = 64 << 20, COUNT = BYTES / sizeof(float) };

static char *data, *room, *pinned;
static int rank;

/* Only rank 0 copies, as only one rank does for a message. */
static void copy_twice(void) { for (int i = 0; i < 2 && !rank; i++) copy(room, data, BYTES); }

static void there_and_back(void) {
    for (int sender = 0; sender < 2; sender++)
        if (rank == sender) MPI_Send(data, BYTES, MPI_BYTE, !rank, 0, WORLD);
        else MPI_Recv(room, BYTES, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void allreduce(void) { MPI_Allreduce(data, room, COUNT, MPI_FLOAT, MPI_SUM, WORLD); }

static void allreduce_by_hand(void) {
    copy(pinned, data, BYTES);
    MPI_Allreduce(MPI_IN_PLACE, pinned, COUNT, MPI_FLOAT, MPI_SUM, WORLD);
    copy(room, pinned, BYTES);
}

/* The least of several times, in milliseconds. */
static double timed(void (*work)(void), int rounds) {
    double least = 1e9;
    while (rounds--) {
        MPI_Barrier(WORLD);
        double start = MPI_Wtime();
        work();
        double took = 1e3 * (MPI_Wtime() - start);
        least = took < least ? took : least;
    }
    return least;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_of(WORLD);
    /* Both use the first GPU, whose own copy is the yardstick. */
    CHECK(!cuInit(0) && !cuDeviceGet(&device, 0) && !cuDevicePrimaryCtxRetain(&context, device));
    data = allocate(DEVICE, BYTES), room = allocate(DEVICE, BYTES), pinned = allocate(PINNED, BYTES);
    CU(cuMemsetD8_v2((CUdeviceptr)data, 0, BYTES));
    int rounds = atoi(argv[1]);
    double copied = timed(copy_twice, rounds) / 2, sent = timed(there_and_back, rounds) / 2;
    double by_hand = timed(allreduce_by_hand, rounds), reduced = timed(allreduce, rounds);
    if (!rank) {
        printf("message %.3f ms, copy %.3f ms: %.0f%% of its speed, goal 80%%: %s\n", sent, copied, 100 * copied / sent,
               copied >= 0.8 * sent ? "met" : "missed");
        printf("allreduce %.3f ms, by hand %.3f ms: %.1f times as fast, goal 2: %s\n", reduced, by_hand, by_hand / reduced,
               by_hand >= 2 * reduced ? "met" : "missed");
    }
    MPI_Finalize();
}
