// runs: 1; 3
// Spawned jobs get their arguments and hints, work with their parents like any other ranks, and spawn in turn.
#include "../check.h"

static char *self;

// Collectives, constructors, windows and a file, on ranks of several jobs.
static void use_everything(MPI_Comm all) {
    enum { LONG = 100000 };
    static int data[LONG];
    int me = rank_of(all), n = size_of(all), *base, one = 1;
    exercise(all, 7);
    for (int i = 0; i < LONG; i++) data[i] = i + me;
    MPI_Allreduce(MPI_IN_PLACE, data, LONG, MPI_INT, MPI_SUM, all);
    for (int i = 0; i < LONG; i++) CHECK(data[i] == n * i + n * (n - 1) / 2);
    MPI_Comm half, again, inter, host;
    MPI_Group group;
    MPI_Comm_split(all, me % 2, -me, &half);
    MPI_Comm_group(half, &group);
    MPI_Comm_create_group(all, group, 3, &again);
    MPI_Intercomm_create(again, 0, all, (n - 1) % 2 == me % 2 ? n - 2 : n - 1, 5, &inter);
    exercise(again, 8);
    MPI_Barrier(inter);
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    for (int shared = 0; shared < 2; shared++) {
        MPI_Win win;
        MPI_Comm comm = shared ? host : all;
        (shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &base, &win);
        *base = 0;
        MPI_Win_fence(0, win);
        for (int rank = 0; rank < size_of(comm); rank++) MPI_Accumulate(&one, 1, MPI_INT, rank, 0, 1, MPI_INT, MPI_SUM, win);
        MPI_Win_fence(0, win);
        CHECK(*base == size_of(comm));
        MPI_Win_free(&win);
    }
    MPI_File file;
    CHECK(!MPI_File_open(all, "ranks", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    MPI_File_write_ordered(file, &me, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, data, n, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < n; i++) CHECK(data[i] == i);
    MPI_File_close(&file);
    MPI_Group_free(&group), MPI_Comm_free(&half), MPI_Comm_free(&again), MPI_Comm_free(&inter), MPI_Comm_free(&host);
}

// Each generation joins all the earlier ones, and together they spawn the next.
static void descend(MPI_Comm all, int generations) {
    char left[16], *arguments[] = {"descend", left, NULL};
    MPI_Comm inter, merged;
    if (generations == 0) return use_everything(all);
    sprintf(left, "%d", generations - 1);
    MPI_Comm_spawn(self, arguments, generations, MPI_INFO_NULL, size_of(all) - 1, all, &inter, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(inter, 0, &merged);
    CHECK(rank_of(merged) == rank_of(all));
    descend(merged, generations - 1);
    MPI_Comm_free(&merged), MPI_Comm_disconnect(&inter);
}

// Two siblings that have never met are introduced by their parent.
static void introduce(MPI_Comm with_parent, MPI_Comm second) {
    MPI_Comm inter, merged;
    int is_second = with_parent == MPI_COMM_NULL;
    MPI_Intercomm_create(is_second ? WORLD : with_parent, 0, second, 0, 1, &inter);
    MPI_Intercomm_merge(inter, is_second, &merged);
    exercise(merged, 9);
    MPI_Comm_free(&merged), MPI_Comm_free(&inter);
}

static void child(MPI_Comm parent, char **argv) {
    MPI_Comm merged = MPI_COMM_NULL;
    MPI_Errhandler handler;
    int *number, found;
    char directory[4096];
    if (!strcmp(argv[1], "second")) introduce(MPI_COMM_NULL, parent);
    else if (strcmp(argv[1], "brief")) MPI_Intercomm_merge(parent, 1, &merged);
    if (!strcmp(argv[1], "descend")) descend(merged, atoi(argv[2]));
    if (!strcmp(argv[1], "first")) introduce(merged, MPI_COMM_NULL);
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &number, &found);
    MPI_Comm_get_errhandler(parent, &handler);
    if (!strcmp(argv[1], ":")) CHECK(rank_of(WORLD) == 0 && *number == 0 && !strcmp(argv[2], "$a 'b'") && !getenv("SET"));
    if (!strcmp(argv[1], "hinted")) {
        CHECK(size_of(WORLD) == 3 && *number == 40 && handler == MPI_ERRORS_RETURN && !strcmp(getenv("SET"), "a=b"));
        CHECK(!strcmp(getcwd(directory, sizeof directory), "/") && !strcmp(getenv("TOO"), "c"));
    }
    if (merged != MPI_COMM_NULL) MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

static void write_hints(const char *text) {
    FILE *file = rank_of(WORLD) == 0 ? fopen("hints", "w") : NULL;
    if (file) fputs(text, file), fclose(file);
}

static void hints_and_failures(void) {
    MPI_Comm inter, merged;
    MPI_Info infos[2] = {MPI_INFO_NULL};
    char *folder = strdup(self), *name = strrchr(folder, '/'), text[MPI_MAX_ERROR_STRING];
    *name++ = 0;
    const char *hints[][2] = {{"file", "hints"}, {"path", folder}, {"soft", "1:2"}, {"appnum", "40"},
                              {"mpi_initial_errhandler", "mpi_errors_return"}};
    write_hints("# More hints\r\n\r\nWdir\t= /\r\nappnum=7\r\nenv=SET=a=b\r\nenv = TOO=c\r\n");
    MPI_Info_create(&infos[1]);
    for (int i = 0; i < 5; i++) MPI_Info_set(infos[1], hints[i][0], hints[i][1]);
    int codes[4], length;
    char **arguments[] = {(char *[]){":", "$a 'b'", NULL}, (char *[]){"hinted", NULL}};
    MPI_Comm_spawn_multiple(2, (char *[]){self, name}, arguments, (int[]){1, 3}, infos, 0, WORLD, &inter, codes);
    CHECK(!codes[0] && !codes[1] && !codes[2] && codes[3] == MPI_ERR_SPAWN);
    MPI_Intercomm_merge(inter, 0, &merged);
    MPI_Comm_free(&merged), MPI_Comm_disconnect(&inter);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    const char *hopeless[][2] = {{"./absent", "can't find"}, {"true", "MPI_Init"}};
    write_hints("wdir=/\n-n 4\n");
    int refusal = MPI_Comm_spawn(self, MPI_ARGV_NULL, 1, infos[1], 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    MPI_Error_string(refusal, text, &length);
    CHECK(refusal == MPI_ERR_SPAWN && strstr(text, "line 2"));
    for (int i = 0; i < 2; i++) {
        int error = MPI_Comm_spawn(hopeless[i][0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &inter, codes);
        MPI_Error_string(error, text, &length);
        CHECK(error == MPI_ERR_SPAWN && codes[0] && codes[1] && inter == MPI_COMM_NULL && strstr(text, hopeless[i][1]));
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(int argc, char **argv) {
    MPI_Comm parent, first, second, merged;
    MPI_Init(&argc, &argv);
    self = argv[0];
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) return child(parent, argv), MPI_Finalize();
    descend(WORLD, 2);
    hints_and_failures();
    MPI_Comm_spawn(self, (char *[]){"brief", NULL}, 3, MPI_INFO_NULL, 0, WORLD, &first, MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&first);
    MPI_Comm_spawn(self, (char *[]){"first", NULL}, 2, MPI_INFO_NULL, 0, WORLD, &first, MPI_ERRCODES_IGNORE);
    MPI_Comm_spawn(self, (char *[]){"second", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &second, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(first, 0, &merged);
    introduce(merged, second);
    MPI_Comm_free(&merged), MPI_Comm_disconnect(&first), MPI_Comm_disconnect(&second);
    return finish();
}
