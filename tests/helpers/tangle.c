// Ways of getting stuck, and of only seeming so. The argument chooses one.
#include "../check.h"
#include <pthread.h>

static int me, n, data[1 << 20];

static void take(int from, int tag, MPI_Comm comm) { MPI_Recv(data, 1, MPI_INT, from, tag, comm, MPI_STATUS_IGNORE); }

static void *send_later(void *seconds) {
    sleep((long)seconds);
    MPI_Send(&me, 1, MPI_INT, (me + 1) % n, 0, WORLD);
    return NULL;
}

#define MODE(name) if (!strcmp(argv[1], name))

int main(int argc, char **argv) {
    int provided;
    MPI_Comm halo;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    me = rank_of(WORLD), n = size_of(WORLD);
    MPI_Comm_dup(WORLD, &halo);
    MPI_Comm_set_name(halo, "halo");

    MODE("tag") {
        MPI_Send(data, 1, MPI_INT, (me + 1) % n, 7, halo);
        take((me + n - 1) % n, 5, halo);
    }
    MODE("long_sends") MPI_Send(data, 1 << 20, MPI_INT, (me + 1) % n, 3, WORLD);
    MODE("absent") me == 1 ? MPI_Probe(0, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE) : MPI_Barrier(halo);
    MODE("lock") {
        MPI_Win win;
        MPI_Win_create(data, 4, 4, MPI_INFO_NULL, WORLD, &win);
        if (me == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Barrier(WORLD);
        if (me == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win), MPI_Win_flush(0, win);
        MPI_Barrier(WORLD);
    }

    MODE("kind") me ? MPI_Barrier(halo) : MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, halo);
    MODE("op") MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, me ? MPI_MAX : MPI_SUM, halo);
    MODE("type") MPI_Allreduce(MPI_IN_PLACE, data, 1, me ? MPI_FLOAT : MPI_INT, MPI_SUM, halo);
    MODE("long_roots") MPI_Bcast(data, 1 << 20, MPI_INT, me, halo);
    MODE("roots") MPI_Bcast(data, 1, MPI_INT, me, halo);
    MODE("more") MPI_Bcast(data, me ? 8 : 64, MPI_INT, 0, halo);
    MODE("less") MPI_Bcast(data, me ? 64 : 8, MPI_INT, 0, halo);
    MODE("none") MPI_Bcast(data, !me, MPI_INT, 0, halo);
    MODE("roots_and_on") {
        MPI_Bcast(data, 1, MPI_INT, me, halo);
        for (;;) MPI_Barrier(halo);
    }

    // In each of these, all but rank 0 wait for it for longer than a proof takes.
    MODE("computing") if (me == 0) sleep(4);
    MODE("stopped") {
        pid_t stopped = getpid();
        if (me == 1) {
            MPI_Send(&stopped, 1, MPI_INT, 0, 1, WORLD);
            take(0, 0, WORLD);
        } else if (me == 0) {
            MPI_Recv(&stopped, 1, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
            sleep(1);
            kill(stopped, SIGSTOP);
            MPI_Send(data, 1, MPI_INT, 1, 0, WORLD);
            if (!fork()) sleep(4), kill(stopped, SIGCONT), _exit(0);
        }
    }
    MODE("accept") if (me == 0) {
        char port[MPI_MAX_PORT_NAME];
        MPI_Comm other;
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        MPI_Info hints;
        MPI_Info_create(&hints), MPI_Info_set(hints, "timeout", "4");
        CHECK(class_of(MPI_Comm_accept(port, hints, 0, MPI_COMM_SELF, &other)) == MPI_ERR_PORT);
    }
    MODE("thread") {
        pthread_t thread;
        pthread_create(&thread, NULL, send_later, (void *)atol(argv[2]));
        take((me + n - 1) % n, 0, WORLD);
        pthread_join(thread, NULL);
    }
    MODE("busy_and_waiting") {
        if (me == 0) touch("started"), await_file("finish");
    }
    return finish();
}
