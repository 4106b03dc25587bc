// runs: 2; 4
// Short accumulates, which are processor atomics, have the results of long ones, and lose nothing beside them.
#include "../check.h"
#include <pthread.h>

enum { LONG = 512, TURNS = 150000, THREADS = 2 };
static MPI_Win win;
static long *own, ones[LONG];

// The same operation on up to 4 values and, in another rank's part, on 8 of which those are the first.
static void compare_with_long_ones(MPI_Datatype type, MPI_Op op) {
    unsigned char start[64], operand[64], before[2][64], after[2][64];
    int width, count = 1 + draw() % 4, given = 1 + draw() % count;
    MPI_Type_size(type, &width);
    for (int i = 0; i < 64; i++) start[i] = draw() % 4 ? draw() : 0, operand[i] = draw();
    // No NaNs, whose bits may differ.
    for (int i = 3; i < 64; i += 4) start[i] &= 0xbf, operand[i] &= 0xbf;
    for (int rank = 0; rank < 2; rank++) {
        int values = rank ? 8 : count;
        MPI_Put(start, 64, MPI_BYTE, rank, 0, 64, MPI_BYTE, win), MPI_Win_flush(rank, win);
        MPI_Get_accumulate(operand, given, type, before[rank], values, type, rank, 0, values, type, op, win);
        MPI_Win_flush(rank, win);
        MPI_Get(after[rank], 64, MPI_BYTE, rank, 0, 64, MPI_BYTE, win), MPI_Win_flush(rank, win);
    }
    CHECK(!memcmp(before[0], start, count * width) && !memcmp(after[0], after[1], 64));
}

// Runs of short ones are long enough to leave the lock, and a long one then comes while others are under way.
static void *count_up(void *turns) {
    for (long turn = 1, seen, last = -1; turn <= (long)turns; turn++) {
        if (turn % 30000 == 0) MPI_Accumulate(ones, LONG, MPI_LONG, 0, 0, LONG, MPI_LONG, MPI_SUM, win);
        else if (turn % 2) MPI_Accumulate(ones, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, win);
        else {
            MPI_Fetch_and_op(ones, &seen, MPI_LONG, 0, 0, MPI_SUM, win), MPI_Win_flush(0, win);
            CHECK(seen > last);
            last = seen;
        }
    }
    return NULL;
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Win_allocate(sizeof ones, sizeof(long), MPI_INFO_NULL, WORLD, &own, &win);
    MPI_Win_lock_all(0, win);
    MPI_Datatype types[] = {MPI_FLOAT, MPI_DOUBLE, MPI_INT8_T, MPI_UINT16_T, MPI_INT, MPI_UINT64_T};
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_REPLACE, MPI_NO_OP, MPI_LAND, MPI_LXOR, MPI_BOR, MPI_BXOR};
    for (int i = 0; i < 300 && rank_of(WORLD) == 0; i++) {
        if (i % 6 >= 2 || i / 6 % 10 < 6) compare_with_long_ones(types[i % 6], ops[i / 6 % 10]);
        if (i % 30 == 0) compare_with_long_ones(MPI_2INT, MPI_MAXLOC), compare_with_long_ones(MPI_C_FLOAT_COMPLEX, MPI_SUM);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < LONG; i++) ones[i] = 1, own[i] = 0;
    MPI_Win_sync(win), MPI_Barrier(WORLD);

    // Where frames carry them, there are no atomics to mix with.
    MPI_Aint reach;
    long *part;
    int unit;
    MPI_Win_shared_query(win, (rank_of(WORLD) + 1) % size_of(WORLD), &reach, &unit, &part);
    long turns = reach > 0 ? TURNS : 100, n = size_of(WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &turns, 1, MPI_LONG, MPI_MIN, WORLD);
    pthread_t threads[THREADS];
    count_up((void *)turns);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, count_up, (void *)turns);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(win), MPI_Barrier(WORLD);
    if (rank_of(WORLD) == 0) CHECK(own[0] == (1 + THREADS) * n * turns && own[LONG - 1] == (1 + THREADS) * n * (turns / 30000));
    MPI_Win_free(&win);
    return finish();
}
