/* Each predefined reduction, and each shape of datatype, gives on a device the bytes that it gives on the host. */
#include "gpu.h"

/* Just long enough for a kernel. */
enum { LEN = (32 << 10) + 64, BYTES = 8 * LEN };

static char *pattern[2], *model, *tried[2];

static void reset(size_t len) {
    memcpy(model, pattern[1], len);
    copy(tried[0], pattern[0], len), copy(tried[1], pattern[1], len);
}

/* Many bytes are 0, for the logical operations. No real number is infinite or a NaN, whose bits a device may change. */
static void fill(char *bytes) {
    for (int at = 0; at < BYTES; at += 8) {
        int is_zero = draw() % 3 == 0;
        for (int i = 0; i < 8; i++) bytes[at + i] = is_zero ? 0 : draw() & (i % 2 ? 0xbf : 0xff);
    }
}

static void reductions(void) {
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR};
    /* Each with the first so many operations. The last three have no kernel of their own, or only for sums. */
    struct { MPI_Datatype type; int ops; } types[] = {
        {MPI_INT8_T, 10}, {MPI_INT16_T, 10}, {MPI_INT32_T, 10}, {MPI_INT64_T, 10}, {MPI_UINT8_T, 4}, {MPI_UINT16_T, 4},
        {MPI_UINT32_T, 4}, {MPI_UINT64_T, 4}, {MPI_FLOAT, 4}, {MPI_DOUBLE, 4}, {MPI_C_FLOAT_COMPLEX, 2}, {MPI_2INT, -1},
        {MPI_DOUBLE_INT, -1}};
    for (int t = 0; t < sizeof types / sizeof *types; t++)
        for (int o = 0; o < abs(types[t].ops); o++) {
            MPI_Op op = types[t].ops < 0 ? MPI_MAXLOC : ops[o];
            int size;
            MPI_Type_size(types[t].type, &size);
            reset(2 * LEN);
            MPI_Reduce_local(pattern[0], model, LEN / size, types[t].type, op);
            MPI_Reduce_local(o % 2 ? pattern[0] : tried[0], tried[1], LEN / size, types[t].type, op);
            CHECK(holds(tried[1], model, 2 * LEN));
        }
    for (int odd = 0; odd < 2; odd++) {
        reset(2 * LEN);
        MPI_Reduce_local(pattern[0] + odd, model + !odd, LEN / 4, MPI_INT, MPI_SUM);
        MPI_Reduce_local(tried[0] + odd, tried[1] + !odd, LEN / 4, MPI_INT, MPI_SUM);
        CHECK(holds(tried[1], model, 2 * LEN));
    }
}

/* One item, `at` bytes in, is packed and unpacked with its packed form on the device and on the host. */
static void try_layout(MPI_Datatype type, int at) {
    MPI_Type_commit(&type);
    for (int on_host = 0; on_host < 2; on_host++) {
        char *packed = on_host ? memcpy(malloc(BYTES), pattern[1], BYTES) : tried[1];
        reset(BYTES);
        MPI_Pack(pattern[0] + at, 1, type, model, BYTES, &(int){0}, WORLD);
        MPI_Pack(tried[0] + at, 1, type, packed, BYTES, &(int){0}, WORLD);
        CHECK(holds(packed, model, BYTES));
        reset(BYTES);
        MPI_Unpack(pattern[0], BYTES, &(int){0}, model + at, 1, type, WORLD);
        MPI_Unpack(on_host ? pattern[0] : tried[0], BYTES, &(int){0}, tried[1] + at, 1, type, WORLD);
        CHECK(holds(tried[1], model, BYTES));
    }
}

static void layouts(void) {
    enum { BLOCKS = 5000 };
    static int lengths[BLOCKS], places[BLOCKS];
    MPI_Datatype type;
    for (int width = 1; width <= 8; width *= 2)
        MPI_Type_vector(LEN / width / 3, 3 * width, 5 * width, MPI_BYTE, &type), try_layout(type, width);
    MPI_Type_vector(LEN / 8, 1, -3, MPI_DOUBLE, &type), try_layout(type, 4 * LEN);
    MPI_Type_create_subarray(3, (int[]){30, 32, 34}, (int[]){20, 21, 22}, (int[]){1, 2, 3}, MPI_ORDER_C, MPI_FLOAT, &type);
    try_layout(type, 0);
    for (int i = 0; i < BLOCKS; i++) lengths[i] = 1 + draw() % 4, places[i] = 5 * (i * 7 % BLOCKS);
    MPI_Type_indexed(BLOCKS, lengths, places, MPI_INT, &type), try_layout(type, 0);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    start_gpu();
    model = malloc(BYTES);
    for (int i = 0; i < 2; i++) fill(pattern[i] = malloc(BYTES)), tried[i] = allocate(DEVICE, BYTES);
    reductions();
    layouts();
    return finish();
}
