// runs: 1; 3
// An access outside a window or an epoch is an error that writes nothing, and windows give back what they take.
#include "../check.h"

#define FAILS(class, call) CHECK(class_of(call) == class)

static int count_mappings(void) {
    int lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;) lines += c == '\n';
    fclose(maps);
    return lines;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int me = rank_of(WORLD), n = size_of(WORLD), next = (me + 1) % n, length;
    int memory[16] = {0}, data[4] = {1, 2, 3, 4}, room = 4 + next, *base;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards), MPI_Type_commit(&backwards);

    MPI_Win win;
    MPI_Win_create(memory + 1, (4 + me) * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Put(data, 1, MPI_INT, next, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush(next, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock(next, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_wait(win));
    FAILS(MPI_ERR_RMA_FLAVOR, MPI_Win_attach(win, data, sizeof data));
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
    if (n > 1) FAILS(MPI_ERR_RMA_SYNC, MPI_Put(data, 1, MPI_INT, me, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_free(&win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Put(data, 1, MPI_INT, next, -1, 1, MPI_INT, win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Put(data, 2, MPI_INT, next, 0, 1, backwards, win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Put(data, 1, MPI_INT, next, INTPTR_MAX / 2 + 1, 1, MPI_INT, win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Fetch_and_op(data, data + 1, MPI_INT, next, room, MPI_SUM, win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Put(data, 4, MPI_INT, next, room - 3, 4, MPI_INT, win));
    MPI_Error_string(MPI_ERR_RMA_RANGE, text, &length);
    CHECK(strstr(text, "MPI_Put") && strstr(text, "16 bytes at displacement"));
    FAILS(MPI_ERR_TRUNCATE, MPI_Put(data, 2, MPI_INT, next, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_TRUNCATE, MPI_Get(data, 1, MPI_INT, next, 0, 2, MPI_INT, win));
    FAILS(MPI_ERR_OP, MPI_Accumulate(data, 1, MPI_FLOAT, next, 0, 1, MPI_FLOAT, MPI_BXOR, win));
    FAILS(MPI_ERR_TYPE, MPI_Accumulate(data, 1, MPI_SHORT, next, 0, 1, MPI_INT, MPI_SUM, win));
    FAILS(MPI_SUCCESS, MPI_Put(data, 1, MPI_INT, next, room - 1, 1, MPI_INT, win));
    MPI_Win_unlock(next, win);
    FAILS(MPI_SUCCESS, MPI_Win_free(&win));
    for (int i = 0; i < 16; i++) CHECK(memory[i] == (i == 4 + me));

    // Only its target knows what a dynamic window has, so the error may wait for the flush.
    MPI_Aint own, theirs;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, memory + 8, 3 * sizeof(int));
    FAILS(MPI_ERR_RMA_ATTACH, MPI_Win_attach(win, memory + 10, sizeof(int)));
    FAILS(MPI_ERR_BASE, MPI_Win_detach(win, memory + 9));
    MPI_Get_address(memory + 8, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, (me + n - 1) % n, 0, &theirs, 1, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Win_lock_all(0, win);
    FAILS(MPI_ERR_RMA_RANGE, MPI_Put(data, 4, MPI_INT, next, theirs, 4, MPI_INT, win) ?: MPI_Win_flush(next, win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Get(data, 1, MPI_INT, next, 8, 1, MPI_INT, win) ?: MPI_Win_flush(next, win));
    FAILS(MPI_SUCCESS, MPI_Win_unlock_all(win));
    MPI_Win_free(&win);
    CHECK(memory[8] == 0 && data[0] == 1);

    FAILS(MPI_ERR_NO_MEM, MPI_Win_allocate(me == n - 1 ? INTPTR_MAX : 8, 1, MPI_INFO_NULL, WORLD, &base, &win));
    // What is wrong on one rank is an error on all.
    int is_last = me == n - 1;
    FAILS((is_last ? MPI_ERR_SIZE : MPI_ERR_ARG), MPI_Win_create(data, is_last ? -1 : 4, 1, MPI_INFO_NULL, WORLD, &win));
    FAILS((is_last ? MPI_ERR_BASE : MPI_ERR_ARG), MPI_Win_create(is_last ? NULL : data, 4, 1, MPI_INFO_NULL, WORLD, &win));
    FAILS((me == 0 ? MPI_ERR_DISP : MPI_ERR_ARG), MPI_Win_allocate(8, me, MPI_INFO_NULL, WORLD, &base, &win));
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    int is_first = rank_of(host) == 0;
    FAILS((is_first ? MPI_ERR_SIZE : MPI_ERR_ARG), MPI_Win_allocate_shared(-is_first, 1, MPI_INFO_NULL, host, &base, &win));
    CHECK(win == MPI_WIN_NULL);
    long mappings = 0, resident = 0;
    for (int round = 0; round < 100; round++) {
        if (round == 10) mappings = count_mappings(), resident = status_kb("VmRSS:");
        FAILS(MPI_SUCCESS, MPI_Win_allocate(1 << 20, 1, MPI_INFO_NULL, WORLD, &base, &win));
        memset(base, 1, 1 << 20);
        MPI_Win_free(&win);
    }
    CHECK(count_mappings() < mappings + 20 && status_kb("VmRSS:") < resident + 8192);
    return finish();
}
