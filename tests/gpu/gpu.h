/* Shared by the programs that pass GPU memory. No context is current while they call MPI. */
#include "../check.h"
#include "driver.h"

#define CU(call) do { CUcontext popped; CHECK(!cuCtxPushCurrent_v2(context)); CHECK(!(call)); \
    CHECK(!cuStreamSynchronize(NULL) && !cuCtxPopCurrent_v2(&popped) && popped == context); } while (0)

enum place { HOST, DEVICE, MANAGED, POOLED, PINNED };

static CUcontext context;
static CUdevice device;

static inline void start_gpu(void) {
    int count;
    CHECK(!cuInit(0) && !cuDeviceGetCount(&count) && !cuDeviceGet(&device, rank_of(WORLD) % count));
    CHECK(!cuDevicePrimaryCtxRetain(&context, device));
}

static inline void *allocate(enum place place, size_t len) {
    CUdeviceptr address;
    void *pinned;
    switch (place) {
    case HOST: return malloc(len);
    case DEVICE: CU(cuMemAlloc_v2(&address, len)); break;
    case MANAGED: CU(cuMemAllocManaged(&address, len, CU_MEM_ATTACH_GLOBAL)); break;
    case POOLED: CU(cuMemAllocAsync(&address, len, NULL)); break;
    case PINNED: CU(cuMemHostAlloc(&pinned, len, 0)); return pinned;
    }
    return (void *)address;
}

static inline void copy(void *to, const void *from, size_t len) {
    CU(cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, len, NULL));
}

static inline int holds(const void *memory, const void *expected, size_t len) {
    void *found = malloc(len);
    copy(found, memory, len);
    int is_same = !memcmp(found, expected, len);
    return free(found), is_same;
}

/* Whether TUTTI_GPU allows these paths. */
static inline int allows(const char *paths) {
    const char *all = "staged pinned kernels ipc";
    return strstr(all, paths) <= strstr(all, getenv("TUTTI_GPU") ?: "staged");
}

/* The messages that this rank has read through IPC since the first call. */
static inline unsigned long long ipc_receives(void) {
    static MPI_T_pvar_session session;
    static MPI_T_pvar_handle handle;
    static int has_started;
    int index, unused;
    unsigned long long count;
    if (!has_started++) {
        CHECK(!MPI_T_init_thread(MPI_THREAD_SINGLE, &unused) && !MPI_T_pvar_session_create(&session));
        CHECK(!MPI_T_pvar_get_index("gpu_ipc_receives", MPI_T_PVAR_CLASS_COUNTER, &index));
        CHECK(!MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &unused) && !MPI_T_pvar_start(session, handle));
    }
    CHECK(!MPI_T_pvar_read(session, handle, &count));
    return count;
}
