/* `traffic MOST [confined]`: every pair of ranks swaps up to MOST ints, by message and through a window on the heap. With
 * "confined", the kernel refuses copies between processes, as in many containers. */
#include "../check.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void refuse_kernel_copies(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), /* the system call's number */
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    CHECK(syscall(SYS_process_vm_readv, getpid(), 0L, 0L, 0L, 0L, 0L) < 0 && errno == EPERM);
}

int main(int argc, char **argv) {
    if (argc > 2) refuse_kernel_copies();
    MPI_Init(&argc, &argv);
    int me = rank_of(WORLD), n = size_of(WORLD), most = atoi(argv[1]), previous = (me + n - 1) % n;
    int *out = malloc(sizeof(int) * n * most), *in = malloc(sizeof(int) * n * most);
    MPI_Win win;
    MPI_Win_create(in, sizeof(int) * most, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    for (int count = 1; count <= most; count *= 8) {
        for (int i = 0; i < n * count; i++) out[i] = 7 * me + i;
        MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, WORLD);
        for (int i = 0; i < n * count; i++) CHECK(in[i] == 7 * (i / count) + me * count + i % count);
        MPI_Win_fence(0, win), MPI_Put(out, count, MPI_INT, (me + 1) % n, 0, count, MPI_INT, win), MPI_Win_fence(0, win);
        for (int i = 0; i < count; i++) CHECK(in[i] == 7 * previous + i);
    }
    MPI_Win_free(&win);
    return finish();
}
