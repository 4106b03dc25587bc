/* On two ranks: memory and contexts come and go, threads take turns, and the program's own work is still pending. */
#include <pthread.h>

#include "gpu.h"

/* The longer is more than the workspace of the kernels. */
enum { LEN = 300 << 10, LONGER = 5 << 20, MANY = 40 };

static int rank;
static char expected[LONGER];

/* Nothing waits for the fill, which is in the default stream. */
static void *filled(int value, size_t len) {
    void *memory = allocate(DEVICE, len);
    CUcontext popped;
    CHECK(!cuCtxPushCurrent_v2(context) && !cuMemsetD8_v2((CUdeviceptr)memory, value, len) && !cuCtxPopCurrent_v2(&popped));
    return memory;
}

static void swap(void *data, void *room, int len, int tag) {
    MPI_Sendrecv(data, len, MPI_BYTE, !rank, tag, room, len, MPI_BYTE, !rank, tag, WORLD, MPI_STATUS_IGNORE);
}

static void swap_fresh(int value, int len) {
    char *data = filled(value + rank, len), *room = filled(0, len);
    swap(data + 1, room + 1, len - 1, 0);
    CHECK(holds(room + 1, memset(expected, value + !rank, len), len - 1));
    CU(cuMemFree_v2((CUdeviceptr)data) || cuMemFree_v2((CUdeviceptr)room));
}

static void *swap_in_thread(void *room) {
    for (int round = 0; round < 4; round++) swap(((char **)room)[0], ((char **)room)[1], 4 * LEN, 1 + round);
    return NULL;
}

int main(int argc, char **argv) {
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    start_gpu();
    rank = rank_of(WORLD);
    ipc_receives();

    /* The same addresses come back with other contents, and in other sizes. */
    for (int round = 0; round < 6; round++) swap_fresh(2 * round + 1, LEN * (1 + round / 2 % 2));
    CHECK(ipc_receives() == 6 * allows("ipc"));

    /* More allocations than a reader keeps mapped. */
    char *many[MANY], *room = filled(0, LONGER);
    for (int i = 0; i < MANY; i++) many[i] = filled(i, LEN);
    for (int i = 0; i < 2 * MANY; i++) {
        swap(many[i % MANY], room, LEN, 0);
        CHECK(holds(room, memset(expected, i % MANY, LEN), LEN));
    }
    CHECK(ipc_receives() == (6 + 2 * MANY) * allows("ipc"));

    /* An operand from the host, and packing to it, each take several parts. */
    MPI_Datatype halves;
    MPI_Type_vector(2, LONGER / 16 - 1, LONGER / 16, MPI_INT64_T, &halves), MPI_Type_commit(&halves);
    char *wide = filled(1, LONGER);
    MPI_Reduce_local(memset(expected, 2, LONGER), wide, LONGER / 8, MPI_INT64_T, MPI_SUM);
    MPI_Pack(wide, 1, halves, expected, LONGER, &(int){0}, WORLD);
    for (int at = 0; at < LONGER; at++) CHECK(expected[at] == (at < LONGER - 16 ? 3 : 2));

    /* Either thread may move the other's messages. */
    pthread_t thread;
    char *theirs[] = {filled(7, 4 * LEN), allocate(MANAGED, 4 * LEN)};
    pthread_create(&thread, NULL, swap_in_thread, theirs);
    for (int round = 0; round < 4; round++) swap(wide, room, LONGER / 2, 0);
    pthread_join(thread, NULL);
    CHECK(holds(room, expected, LONGER / 2) && holds(theirs[1], memset(expected, 7, 4 * LEN), 4 * LEN));

    /* A new context may have the address of one that was destroyed, but none of its streams, kernels or pinned memory. */
    for (int round = 0; round < 2; round++) {
        CHECK(!cuCtxCreate_v2(&context, 0, device) && !cuCtxPopCurrent_v2(&context));
        swap_fresh(20 + round, LEN);
        char *sum = filled(1 + round, LEN);
        MPI_Allreduce(MPI_IN_PLACE, sum, LEN / 8, MPI_INT64_T, MPI_SUM, WORLD);
        CHECK(holds(sum, memset(expected, 2 + 2 * round, LEN), LEN));
        CHECK(!cuCtxDestroy_v2(context));
    }
    return finish();
}
