/* The stand-in's interpreter for the few instructions that Tutti's kernels use. It refuses any other. */

#define OPERATIONS(X) X(ld) X(st) X(mov) X(cvt) X(add) X(mul) X(mad) X(div) X(rem) X(and) X(or) X(xor) X(setp) X(selp) \
    X(bra) X(ret)
#define ENUMERATOR(name) OP_##name,
#define NAME(name) #name,
enum { OPERATIONS(ENUMERATOR) OPERATION_COUNT };
static const char *const operation_names[] = {OPERATIONS(NAME)};

/* Arguments, registers and constants all have a slot. The special registers come first. */
enum { ALWAYS, THREAD, THREADS, COLUMN, COLUMNS, ROW, FIRST_ARGUMENT, MOST_SLOTS = 64 };
struct instruction { int operation, guard, operands[4], offset, bits; char kind, test[3]; };
struct program {
    char entry[32], names[MOST_SLOTS][16];
    uint64_t slots[MOST_SLOTS];
    struct instruction code[64];
    int slot_count, arguments, length, label;
};

static int slot_named(struct program *p, const char *name) {
    for (int slot = 0; slot < p->slot_count; slot++)
        if (!strcmp(p->names[slot], name)) return slot;
    p->slots[p->slot_count] = strtoull(name, NULL, 10);
    snprintf(p->names[p->slot_count], sizeof *p->names, "%s", name);
    return p->slot_count++;
}

/* A program has one label, and `bra` goes there. */
static int parse_statement(struct program *p, char *text) {
    const char *gaps = " \n,[]";
    char *rest, *word = strtok_r(text, gaps, &rest), *parts;
    struct instruction in = {.guard = ALWAYS};
    if (!word || !strcmp(word, ".reg")) return 1;
    if (strchr(word, ':')) p->label = p->length, word = strtok_r(NULL, gaps, &rest);
    if (*word == '@') in.guard = slot_named(p, word + 1), word = strtok_r(NULL, gaps, &rest);
    for (word = strtok_r(word, ".", &parts); strcmp(word, operation_names[in.operation]);)
        if (++in.operation == OPERATION_COUNT) return 0;
    while ((word = strtok_r(NULL, ".", &parts))) {
        if (!strcmp(word, "param")) in.operation = OP_mov;
        else if (!strcmp(word, "pred")) in.kind = 'b', in.bits = 1;
        else if (strchr("usbf", *word) && isdigit(word[1])) in.kind = *word, in.bits = atoi(word + 1);
        else if (strstr("lt gt ge ne lo rn wide", word)) memcpy(in.test, word, 2);
        else return 0;
    }
    for (int n = 0; n < 4 && (word = strtok_r(NULL, gaps, &rest)); n++) {
        if ((parts = strchr(word, '+'))) in.offset = atoi(parts + 1), *parts = 0;
        in.operands[n] = slot_named(p, word);
    }
    p->code[p->length++] = in;
    return 1;
}

static int parse(struct program *p, char *text) {
    static const char *const special[] = {"1", "%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x", "%ctaid.y"};
    char *head = strstr(text, ".entry"), *body = strchr(text, '{'), *end = strchr(text, '}'), *rest, name[16];
    if (!head || !body || !end || sscanf(head, ".entry %31[a-z]", p->entry) != 1) return 0;
    *body++ = *end = 0;
    for (int slot = 0; slot < FIRST_ARGUMENT; slot++) slot_named(p, special[slot]);
    for (; (head = strstr(head + 1, ".param")) && sscanf(head, ".param .u64 %15[a-z]", name) == 1; p->arguments++)
        slot_named(p, name);
    for (char *statement = strtok_r(body, ";", &rest); statement; statement = strtok_r(NULL, ";", &rest))
        if (!parse_statement(p, statement)) return 0;
    return 1;
}

/* The low bits of `word`, widened as the instruction's type says. */
static uint64_t widened(const struct instruction *in, uint64_t word) {
    int spare = (64 - in->bits) % 64;
    return in->kind == 's' ? (uint64_t)((int64_t)(word << spare) >> spare) : word << spare >> spare;
}

union word { uint64_t bits; float single; double real; };

static double real(const struct instruction *in, uint64_t bits) {
    return in->bits == 32 ? (union word){bits}.single : (union word){bits}.real;
}

/* A sum or a product of two floats that is rounded twice has the bits of one that is rounded once. */
static uint64_t rounded(const struct instruction *in, double value) {
    return in->bits == 32 ? (uint32_t)(union word){.single = value}.bits : (union word){.real = value}.bits;
}

static int is_less(const struct instruction *in, uint64_t a, uint64_t b) {
    return in->kind == 'f' ? real(in, a) < real(in, b) : in->kind == 's' ? (int64_t)a < (int64_t)b : a < b;
}

static char *reach(CUdeviceptr address, size_t len);

static CUresult run_thread(const struct program *p, uint64_t *slots) {
    for (const struct instruction *in = p->code;; in++) {
        if (!slots[in->guard]) continue;
        uint64_t *out = slots + in->operands[0], last = slots[in->operands[3]];
        uint64_t a = widened(in, slots[in->operands[1]]), b = widened(in, slots[in->operands[2]]);
        switch (in->operation) {
        case OP_ld: case OP_st: {
            uint64_t address = slots[in->operands[in->operation == OP_ld]] + in->offset;
            char *memory = reach(address, in->bits / 8);
            if (!memory) return CUDA_ERROR_ILLEGAL_ADDRESS;
            if (address & (in->bits / 8 - 1)) return CUDA_ERROR_MISALIGNED_ADDRESS;
            if (in->operation == OP_st) memcpy(memory, &a, in->bits / 8);
            else memcpy(out, memory, in->bits / 8), *out = widened(in, *out);
            break;
        }
        case OP_mov: case OP_cvt: *out = a; break;
        case OP_add: *out = in->kind == 'f' ? rounded(in, real(in, a) + real(in, b)) : a + b; break;
        case OP_mul: *out = in->kind == 'f' ? rounded(in, real(in, a) * real(in, b)) : a * b; break;
        case OP_mad: *out = a * b + last; break;
        case OP_div: *out = a / b; break;
        case OP_rem: *out = a % b; break;
        case OP_and: *out = a & b; break;
        case OP_or: *out = a | b; break;
        case OP_xor: *out = a ^ b; break;
        case OP_setp:
            *out = in->test[0] == 'n' ? a != b : in->test[0] == 'l' ? is_less(in, a, b)
                 : in->test[1] == 't' ? is_less(in, b, a) : !is_less(in, a, b);
            break;
        case OP_selp: *out = last ? a : b; break;
        case OP_bra: in = p->code + p->label - 1; break;
        case OP_ret: return CUDA_SUCCESS;
        }
    }
}

static CUresult run_grid(const struct program *p, const uint64_t *arguments, const unsigned size[3]) {
    uint64_t slots[MOST_SLOTS];
    CUresult code = CUDA_SUCCESS;
    memcpy(slots, p->slots, sizeof slots);
    memcpy(slots + FIRST_ARGUMENT, arguments, p->arguments * sizeof *slots);
    slots[COLUMNS] = size[0], slots[THREADS] = size[2];
    for (slots[ROW] = 0; slots[ROW] < size[1]; slots[ROW]++)
        for (slots[COLUMN] = 0; slots[COLUMN] < size[0]; slots[COLUMN]++)
            for (slots[THREAD] = 0; slots[THREAD] < size[2] && !code; slots[THREAD]++) code = run_thread(p, slots);
    return code;
}
