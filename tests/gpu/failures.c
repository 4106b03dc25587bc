/* On two ranks, with the stand-in: a driver's error is the MPI error of the operation that met it, and of no other. */
#include <sys/wait.h>

#include "gpu.h"

enum { SHORT = 8, LONG = 1 << 20 };

static int rank;
static char host[LONG];

static void fail(const char *function, int on_rank) {
    if (rank == on_rank) stand_in_fail(function, CUDA_ERROR_ILLEGAL_ADDRESS);
}

#define FAILS(function, on_rank, call) do { \
    char text[MPI_MAX_ERROR_STRING]; \
    fail(function, on_rank); \
    int code = call; \
    stand_in_fail(function, CUDA_SUCCESS); \
    MPI_Error_string(code, text, &(int){0}); \
    CHECK(rank != on_rank ? !code \
          : code == MPI_ERR_OTHER && strstr(text, function " failed with CUDA_ERROR_ILLEGAL_ADDRESS")); \
    MPI_Barrier(WORLD); \
} while (0)

static int pass(void *memory, int len) {
    if (rank) return MPI_Recv(memory, len, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    return MPI_Send(memory, len, MPI_BYTE, 1, 0, WORLD);
}

static int waited(int code, MPI_Request *request) { return code ?: MPI_Wait(request, MPI_STATUS_IGNORE); }

static void windows(char *memory) {
    MPI_Win win;
    MPI_Win_create(memory, LONG, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int target = 0; target < 2; target++) {
        FAILS("cuMemcpyAsync", 0,
              rank ? 0 : MPI_Put(memory + 8, 8, MPI_BYTE, target, 0, 8, MPI_BYTE, win) | MPI_Win_flush_all(win));
        FAILS("cuMemcpyAsync", 0,
              rank ? 0 : MPI_Get(memory + 8, 8, MPI_BYTE, target, 0, 8, MPI_BYTE, win) | MPI_Win_flush_all(win));
    }
    /* The target's failure is the origin's error. */
    fail("cuMemcpyAsync", 1);
    MPI_Barrier(WORLD);
    FAILS("cuMemcpyAsync", 0, rank ? MPI_Barrier(WORLD)
          : (MPI_Put(host, 8, MPI_BYTE, 1, 0, 8, MPI_BYTE, win), MPI_Win_flush(1, win)) + MPI_Barrier(WORLD));
    CHECK(!MPI_Win_unlock_all(win) && !MPI_Win_free(&win));
}

static void files(char *memory) {
    MPI_File file;
    MPI_Offset size;
    MPI_File_open(MPI_COMM_SELF, rank ? "second" : "first", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    FAILS("cuMemcpyAsync", 0, MPI_File_write_at(file, 0, memory, SHORT, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(!MPI_File_get_size(file, &size) && size == rank * SHORT);
    FAILS("cuMemcpyAsync", 1, MPI_File_read_at(file, 0, memory, SHORT, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_File_close(&file);
}

/* A faster path that can't be had gives way to a slower one. */
static void refusals(char *memory) {
    const char *optional[] = {"cuIpcGetMemHandle", "cuIpcOpenMemHandle_v2", "cuMemHostAlloc", "cuMemAlloc_v2"};
    for (int i = 0; i < 4; i++) stand_in_fail(optional[i], CUDA_ERROR_OUT_OF_MEMORY);
    for (int i = 0; i < 2; i++) {
        copy(memory, memset(host, 1 + rank, LONG), LONG);
        CHECK(!MPI_Allreduce(MPI_IN_PLACE, memory, LONG, MPI_INT8_T, MPI_SUM, WORLD));
        CHECK(holds(memory, memset(host, 3, LONG), LONG));
        stand_in_fail(optional[0], CUDA_SUCCESS);
    }
    for (int i = 0; i < 4; i++) stand_in_fail(optional[i], CUDA_SUCCESS);
}

int main(int argc, char **argv) {
    MPI_Request request;
    int status;
    MPI_Init(&argc, &argv);
    start_gpu();
    rank = rank_of(WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    char *memory = allocate(DEVICE, LONG), *managed = allocate(MANAGED, LONG);
    if (!fork()) signal(SIGSEGV, _exit), _exit(*(volatile char *)memory);
    CHECK(wait(&status) > 0 && WEXITSTATUS(status) == SIGSEGV);

    refusals(memory);
    for (int side = 0; side < 2; side++) {
        FAILS("cuMemcpyAsync", side, pass(memory, SHORT));
        FAILS("cuStreamSynchronize", side, pass(managed, LONG));
        FAILS("cuCtxPushCurrent", side, (fail("cuCtxPushCurrent_v2", side), MPI_Bcast(managed, LONG, MPI_BYTE, 0, WORLD)));
        stand_in_fail("cuCtxPushCurrent_v2", CUDA_SUCCESS);
        FAILS("cuMemcpyAsync", side, MPI_Allreduce(memory, host, SHORT, MPI_INT, MPI_SUM, WORLD));
        FAILS("cuMemcpyAsync", side,
              waited(MPI_Iallgather(host, 1, MPI_INT, memory, 1, MPI_INT, MPI_COMM_SELF, &request), &request));
    }
    FAILS("cuMemcpyAsync", 1, pass(memory, LONG));
    CHECK(MPI_Pack(memory + LONG - 4, 2, MPI_INT, host, 8, &(int){0}, WORLD) == MPI_ERR_OTHER);
    FAILS("cuPointerGetAttributes", 0, MPI_Send(memory, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD));
    FAILS("cuMemcpyAsync", 0, MPI_Pack(memory, 1, MPI_INT, host, 4, &(int){0}, WORLD));
    FAILS("cuStreamSynchronize", 0, MPI_Reduce_local(memory, managed, LONG / 64, MPI_INT, MPI_SUM));
    if (allows("kernels")) FAILS("cuLaunchKernel", 0, MPI_Reduce_local(memory, managed, LONG / 64, MPI_INT, MPI_SUM));
    windows(memory);
    files(memory);
    CHECK(!pass(memory, LONG) && !pass(managed, LONG));

    /* Only the paths that are allowed have been tried, and a mapping is made once. */
    CHECK((stand_in_calls("cuMemHostAlloc") > 0) == allows("pinned"));
    CHECK((stand_in_calls("cuMemAlloc_v2") > 1) == allows("kernels"));
    int opened = stand_in_calls("cuIpcOpenMemHandle_v2");
    CHECK((opened > 0) == allows("ipc") && !pass(memory, LONG) && stand_in_calls("cuIpcOpenMemHandle_v2") == opened);
    return finish();
}
