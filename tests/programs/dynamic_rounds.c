// runs: 2; 2 disconnect
// Spawning, merging and duplicating work again and again, whether the merged communicators are freed or disconnected.
#include "../check.h"

static void join(MPI_Comm inter, int is_child, int (*release)(MPI_Comm *)) {
    MPI_Comm merged, copy;
    int others;
    MPI_Comm_remote_size(inter, &others), MPI_Intercomm_merge(inter, is_child, &merged), MPI_Comm_dup(merged, &copy);
    CHECK(rank_of(merged) == rank_of(inter) + (is_child ? others : 0));
    exercise(merged, 1), exercise(copy, 2);
    release(&copy), release(&merged), MPI_Comm_disconnect(&inter);
}

int main(int argc, char **argv) {
    MPI_Comm inter;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&inter);
    int (*release)(MPI_Comm *) = argc > 1 ? MPI_Comm_disconnect : MPI_Comm_free;
    if (inter != MPI_COMM_NULL) return join(inter, 1, release), MPI_Finalize();
    for (int round = 0; round < 4; round++) {
        MPI_Comm_spawn(argv[0], argv + 1, 1 + round % 2, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
        join(inter, 0, release);
    }
    return finish();
}
