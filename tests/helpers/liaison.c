// `liaison SEED`, on 3 ranks: they spawn 3 more, and the two jobs make intercommunicators until one of the six has died.
// The seed picks the victim, the call, and whether it dies before a call or when a timer says. Nothing is revoked, so
// each call must end by itself.
#include "../check.h"
#include <sys/time.h>

static void die(int number) { raise(SIGKILL); }

int main(int argc, char **argv) {
    MPI_Comm inter, all, made, rest;
    MPI_Group own, others;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&inter);
    int is_child = inter != MPI_COMM_NULL, error = 0;
    if (!is_child) CHECK(!MPI_Comm_spawn(argv[0], argv + 1, 3, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE));
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    CHECK(!MPI_Intercomm_merge(inter, is_child, &all));
    MPI_Comm_group(WORLD, &own), MPI_Comm_remote_group(inter, &others);
    unsigned seed = atoi(argv[1]);
    int is_victim = rank_of(all) == seed % 6, by_groups = seed / 6 % 2, is_timed = seed >= 12, worked = 1;
    MPIX_Comm_agree(all, &worked);

    signal(SIGALRM, die);
    if (is_victim && !is_timed) die(0);
    if (is_victim) setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + rand_r(&seed) % 3000}, NULL);
    // The victim's own job is to know first.
    if (!is_timed && is_child == seed % 6 / 3) CHECK(MPI_Barrier(WORLD) == MPIX_ERR_PROC_FAILED);
    do {
        error = by_groups ? MPI_Intercomm_create_from_groups(own, 0, others, 0, "tag", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made)
                          : MPI_Intercomm_create(WORLD, 0, all, is_child ? 0 : 3, 0, &made);
        CHECK(error == MPIX_ERR_PROC_FAILED || (!error && is_timed));
        worked = !error;
        if (worked) MPI_Comm_free(&made);
    } while (!MPIX_Comm_agree(all, &worked) && worked);

    CHECK(!MPIX_Comm_shrink(all, &rest) && size_of(rest) == 5);
    exercise(rest, 1);
    if (rank_of(rest) == 0) puts("ok");
    MPI_Comm_disconnect(&rest), MPI_Comm_disconnect(&all), MPI_Comm_disconnect(&inter);
    return MPI_Finalize();
}
