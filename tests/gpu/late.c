/* On two ranks, and not linked with the driver: it is loaded after MPI has settled down without it, and after that many
   other libraries have come and gone. The very next call passes device memory. */
#include "../check.h"

#include <dlfcn.h>
#include <link.h>
#include <mpi-ext.h>

#include "driver.h"

#define CU(name, ...) CHECK(!((__typeof__(name) *)dlsym(driver, #name))(__VA_ARGS__))

static int looks;

/* Counts Tutti's looks at the list of libraries. */
int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data) {
    looks++;
    return ((__typeof__(dl_iterate_phdr) *)dlsym(RTLD_NEXT, "dl_iterate_phdr"))(visit, data);
}

static int looks_in(int calls) {
    int before = looks;
    while (calls--) MPI_Send(&before, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    return looks - before;
}

static int has_kind(const char *kind) {
    MPI_Session session;
    MPI_Info asked, given;
    char kinds[256];
    MPI_Info_create(&asked), MPI_Info_set(asked, "mpi_memory_alloc_kinds", "cuda:managed,rocm");
    MPI_Session_init(asked, MPI_ERRORS_ARE_FATAL, &session), MPI_Session_get_info(session, &given);
    MPI_Info_get_string(given, "mpi_memory_alloc_kinds", &(int){sizeof kinds}, kinds, &(int){0});
    MPI_Session_finalize(&session);
    return strstr(kinds, kind) != NULL;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank = rank_of(WORLD), value = rank + 1, plugins = atoi(argv[1]);
    CHECK(MPIX_CUDA_AWARE_SUPPORT && !MPIX_ROCM_AWARE_SUPPORT && !MPIX_Query_rocm_support());
    CHECK(MPIX_Query_cuda_support() == has_kind("cuda") && (!has_kind("cuda") || !access("/dev/nvidiactl", F_OK)));
    CHECK(looks_in(1) < 3 && looks_in(1000) == 0);

    /* Each that stays loaded for a while moves the bookmark on, until there are none left. None is kept loaded. */
    for (int i = 0; i < plugins; i++) {
        void *plugin = dlopen("libresolv.so.2", RTLD_NOW);
        CHECK(plugin && looks_in(5000) > 0 && (i > 1 || looks_in(1000) == 0));
        CHECK(!dlclose(plugin) && !dlopen("libresolv.so.2", RTLD_NOW | RTLD_NOLOAD));
    }
    exercise(WORLD, 1);
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));

    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(driver);
    if (rank) {
        CHECK(looks_in(10) > 0 && MPIX_Query_cuda_support());
        CHECK(((__typeof__(cuDeviceGetCount) *)dlsym(driver, "cuDeviceGetCount"))(&(int){0}) == CUDA_ERROR_NOT_INITIALIZED);
    }
    CUcontext context;
    CUdeviceptr memory;
    CU(cuInit, 0);
    CU(cuDevicePrimaryCtxRetain, &context, 0);
    CU(cuCtxPushCurrent_v2, context);
    CU(cuMemAlloc_v2, &memory, sizeof value);
    CU(cuMemcpyAsync, memory, (CUdeviceptr)&value, sizeof value, NULL);
    CU(cuStreamSynchronize, NULL);
    MPI_Allreduce((void *)memory, &value, 1, MPI_INT, MPI_PROD, WORLD);
    CHECK(value == 2 && MPIX_Query_cuda_support() && has_kind("cuda,cuda:managed") && !has_kind("rocm"));
    return finish();
}
