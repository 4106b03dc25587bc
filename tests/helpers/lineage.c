// A parent and a child, of which one ends badly. The first argument says how:
//   rounds N         No failure: spawns, merges, duplicates and disconnects N times, and checks that nothing grows, and that
//                    a group of the first child stays distinct from all later ones.
//   child-dies       The child crashes while they are connected, and the parent is outside MPI.
//   parent-dies      The same the other way round.
//   child-dies-free  The child crashes after the disconnect, and then the parent finishes.
//   parent-dies-free The parent crashes after the disconnect, and then the child finishes.
//   both-wait-free   After the disconnect, both print their process ids, and wait to be ended.
#include "../check.h"
#include <dirent.h>

static int entries(const char *path) {
    int count = 0;
    DIR *directory = opendir(path);
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

static void one_round(MPI_Comm inter, int is_child) {
    MPI_Comm merged, copy;
    MPI_Intercomm_merge(inter, is_child, &merged);
    MPI_Comm_dup(merged, &copy);
    for (int i = 0; i < 10; i++) exercise(copy, i);
    MPI_Comm_free(&copy), MPI_Comm_free(&merged), MPI_Comm_disconnect(&inter);
}

// A thread waits for each spawned launcher, so the threads count the processes too.
static int rounds(char **argv, int count) {
    long descriptors = 0, threads = 0, memory = 0, space = 0, heap = 0;
    MPI_Group first, latest, common;
    for (int round = 0; round < count; round++) {
        MPI_Comm inter;
        MPI_Comm_spawn(argv[0], argv + 1, 1 + round % 2, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
        MPI_Comm_remote_group(inter, &latest);
        if (round == 0) MPI_Group_incl(latest, 1, (int[]){0}, &first);
        MPI_Group_intersection(first, latest, &common);
        CHECK((common == MPI_GROUP_EMPTY) == (round > 0));
        MPI_Group_free(&latest), MPI_Group_free(&common);
        one_round(inter, 0);
        if (round != count / 4 && round != count - 1) continue;
        // The children go in their own time, and are forgotten in the next call that looks.
        for (int look = 0, flag; look < 30; look++) usleep(10000), MPI_Iprobe(0, 0, WORLD, &flag, MPI_STATUS_IGNORE);
        long now[] = {entries("/proc/self/fd"), entries("/proc/self/task"), status_kb("RssAnon:"), status_kb("RssShmem:"), heap_bytes()};
        if (getenv("VERBOSE")) dprintf(1, "round %d: %ld descriptors, %ld threads, %ld + %ld KiB, heap of %ld\n", round, now[0] - 3, now[1] - 2, now[2], now[3], now[4]);
        if (round == count - 1) CHECK(now[0] <= descriptors && now[1] <= threads && now[2] < memory + 256 && now[3] < space + 1024);
        // The heap's figure includes glibc's caches, which fill slowly, unless they are turned off.
        if (round == count - 1 && strstr(getenv("GLIBC_TUNABLES") ?: "", "tcache_count=0")) CHECK(now[4] < heap + 12000);
        descriptors = now[0], threads = now[1], memory = now[2], space = now[3], heap = now[4];
    }
    return finish();
}

int main(int argc, char **argv) {
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL;
    if (!strcmp(argv[1], "rounds")) return is_child ? one_round(other, 1), MPI_Finalize() : rounds(argv, atoi(argv[2]));
    if (!is_child) MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Barrier(other);
    if (strstr(argv[1], "free")) MPI_Comm_disconnect(&other);
    if (strstr(argv[1], is_child ? "child" : "parent")) raise(SIGKILL);
    if (strstr(argv[1], "wait")) printf("%d\n", getpid()), fflush(stdout);
    if (!strstr(argv[1], "dies-free")) pause();
    usleep(300000);
    return finish();
}
