/* `fate HOW`: rank 2 ends in that way while the others wait in a collective. With "untidy" all skip
 * MPI_Finalize. With "wait" none ends, and each leaves a file named after its process id. */
#include "../check.h"
#define HOW(word) (!strcmp(argv[1], word))

int main(int argc, char **argv) {
    int rank, values[2] = {0};
    char name[32];
    if (HOW("absent") && !strcmp(getenv("TUTTI_RANK"), "2")) return 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    int is_chosen = rank == 2;
    if (HOW("wait")) {
        snprintf(name, sizeof name, "%d", (int)getpid());
        touch(name);
        wait_for_ever();
    }
    if (is_chosen && HOW("kill")) raise(SIGKILL);
    if (is_chosen && HOW("segv")) raise(SIGSEGV);
    if (is_chosen && HOW("exit")) exit(0);
    if (HOW("untidy")) exit(0);
    if (is_chosen && HOW("abort")) MPI_Abort(WORLD, 42);
    if (HOW("truncate")) MPI_Sendrecv(values, 2, MPI_INT, 0, 5, values, is_chosen ? 1 : 2, MPI_INT, 0, 5, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Finalize();
    if (is_chosen) return 7;
    usleep(400000);
    puts("finished");
    return 0;
}
