/* A collective on the 11th, 101st or 1,000th communicator takes less than twice as long as on the first. It compares the
 * best of many interleaved samples, which a busy machine hardly changes. */
#include "../check.h"

int main(int argc, char **argv) {
    static MPI_Comm comms[1000];
    int picks[] = {0, 10, 100, 999}, one = 1, sum;
    double best[] = {1, 1, 1, 1};
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 1000; i++) MPI_Comm_dup(WORLD, &comms[i]), exercise(comms[i], i);
    for (int sample = 0; sample < 20000; sample++) {
        double start = MPI_Wtime();
        for (int i = 0; i < 10; i++) MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comms[picks[sample % 4]]);
        double taken = MPI_Wtime() - start;
        if (taken < best[sample % 4]) best[sample % 4] = taken;
    }
    for (int pick = 1; pick < 4; pick++) CHECK(best[pick] < 2 * best[0]);
    return finish();
}
