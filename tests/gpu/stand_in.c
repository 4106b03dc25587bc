/* A libcuda.so.1 for machines without a GPU, as strict as NVIDIA's documentation allows.

   The host faults if it touches device memory, managed memory included. Work is done only when its stream is waited
   for. Freed addresses are the first to be used again. With $STAND_IN_PTX, each module is also saved in that directory. */
#define _GNU_SOURCE
#include <ctype.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver.h"
#include "ptx.h"

#define COUNT(array) (sizeof array / sizeof *array)
#define EACH(item, array) for (__typeof__(*array) *item = array; item < array + COUNT(array); item++)
#define REQUIRE(condition, code) if (!(condition)) return CUDA_ERROR_##code
#define LEGACY ((CUstream)1)
#define PER_THREAD ((CUstream)2)

enum { SPACE = 1 << 30, GRAIN = 512 };
enum kind { UNUSED, PLAIN, MANAGED, POOLED, PINNED, MAPPED };

/* What a handle holds. */
struct origin { pid_t process; int file; ino_t inode; CUdeviceptr start; size_t len; };
struct allocation {
    enum kind kind;
    CUdeviceptr start;
    size_t len, id;
    char *bytes;
    CUcontext context;
    struct origin origin;
};
/* A copy of rows, or a fill if it has no source, or a kernel. */
struct work {
    char *from, *to, value;
    size_t from_pitch, to_pitch, width, height;
    struct program *program;
    uint64_t arguments[4];
    unsigned size[3];
};
struct CUstream_st { size_t context_id, count; struct work *work; };
struct CUctx_st { size_t id; struct CUstream_st legacy; };
struct CUmod_st { size_t context_id; struct program program; };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct { const char *name; int calls; CUresult failure; } functions[64];
static struct allocation allocations[128];
/* The first is the primary one. One that is destroyed has the id 0. */
static struct CUctx_st contexts[4];
static CUdeviceptr space;
static size_t last_id;
static __thread CUcontext stack[8];
static __thread int depth;
static __thread struct CUstream_st own_streams[COUNT(contexts)];
#define CURRENT stack[depth]

static __typeof__(*functions) *function_named(const char *name) {
    EACH(f, functions) if (!f->name || !strcmp(f->name, name)) return f->name = name, f;
    abort();
}

static void unlock(int *unused) { pthread_mutex_unlock(&mutex); }

#define LOCK __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&mutex)
#define ENTER LOCK; function_named(__func__)->calls++; \
    if (function_named(__func__)->failure) return function_named(__func__)->failure
#define INITIALISED ENTER; REQUIRE(space, NOT_INITIALIZED)
#define IN_CONTEXT INITIALISED; REQUIRE(CURRENT && CURRENT->id, INVALID_CONTEXT)

int stand_in_calls(const char *function) { LOCK; return function_named(function)->calls; }
void stand_in_fail(const char *function, CUresult code) { LOCK; function_named(function)->failure = code; }

CUresult cuGetErrorName(CUresult code, const char **name) {
#define NAME_OF(error, value) if (code == value) return *name = #error, CUDA_SUCCESS;
    ERRORS(NAME_OF)
    return *name = NULL, CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **text) { return *text = "as the stand-in says", CUDA_SUCCESS; }

CUresult cuInit(unsigned flags) {
    ENTER;
    REQUIRE(!flags, INVALID_VALUE);
    if (!space) space = (CUdeviceptr)mmap(NULL, SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) { INITIALISED; return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { INITIALISED; REQUIRE(!ordinal, INVALID_DEVICE); return *device = 0; }

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    INITIALISED;
    REQUIRE(!device, INVALID_DEVICE);
    if (!contexts->id) contexts->id = ++last_id;
    return *context = contexts, CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    INITIALISED;
    EACH(c, contexts) if (c > contexts && !c->id) return c->id = ++last_id, *context = stack[++depth] = c, CUDA_SUCCESS;
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static void release(struct allocation *a) {
    munmap(a->bytes, a->len);
    if (a->kind != MAPPED) close(a->origin.file);
    *a = (struct allocation){UNUSED};
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    INITIALISED;
    EACH(a, allocations) if (a->context == context) release(a);
    depth -= CURRENT == context;
    return context->id = 0;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    INITIALISED;
    REQUIRE(context && context->id && depth + 1 < COUNT(stack), INVALID_CONTEXT);
    return stack[++depth] = context, CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) { IN_CONTEXT; return *context = stack[depth--], CUDA_SUCCESS; }

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    INITIALISED;
    REQUIRE(context->id, INVALID_CONTEXT);
    return *id = context->id, CUDA_SUCCESS;
}

static struct allocation *overlapping(CUdeviceptr start, size_t len) {
    EACH(a, allocations) if (start < a->start + a->len && a->start < start + len) return a;
    return NULL;
}

/* The file has its bytes, and stays open in its owner for other processes to find. */
static CUresult add(CUdeviceptr *address, enum kind kind, struct origin origin, int file) {
    struct allocation made = {kind, space, origin.len, ++last_id, NULL, CURRENT, origin}, *other;
    made.bytes = mmap(NULL, made.len, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    while ((other = overlapping(made.start, made.len))) made.start = (other->start + other->len + GRAIN - 1) & -GRAIN;
    if (kind == PINNED) made.start = (CUdeviceptr)made.bytes;
    if (kind == MAPPED) close(file);
    else made.origin.start = made.start;
    EACH(a, allocations) if (!a->kind) return *a = made, *address = made.start, CUDA_SUCCESS;
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static ino_t inode_of(int file) { struct stat status; return fstat(file, &status) ? 0 : status.st_ino; }

static CUresult allocate(CUdeviceptr *address, size_t len, enum kind kind) {
    REQUIRE(len, INVALID_VALUE);
    int file = memfd_create("device", MFD_CLOEXEC);
    REQUIRE(!ftruncate(file, len), OUT_OF_MEMORY);
    return add(address, kind, (struct origin){getpid(), file, inode_of(file), 0, len}, file);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t len) { IN_CONTEXT; return allocate(address, len, PLAIN); }
CUresult cuMemAllocManaged(CUdeviceptr *to, size_t len, unsigned _) { IN_CONTEXT; return allocate(to, len, MANAGED); }
CUresult cuMemAllocAsync(CUdeviceptr *to, size_t len, CUstream _) { IN_CONTEXT; return allocate(to, len, POOLED); }

CUresult cuMemHostAlloc(void **memory, size_t len, unsigned flags) {
    IN_CONTEXT;
    CUdeviceptr address = 0;
    CUresult code = allocate(&address, len, PINNED);
    return *memory = (void *)address, code;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    IN_CONTEXT;
    struct allocation *a = overlapping(address, 1);
    REQUIRE(a && a->start == address && a->kind < PINNED, INVALID_VALUE);
    return release(a), CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data, CUdeviceptr address) {
    INITIALISED;
    struct allocation none = {UNUSED}, *a = overlapping(address, 1) ?: &none;
    for (unsigned i = 0; i < count; i++) switch (attributes[i]) {
#define ANSWER(attribute, type, value) case CU_POINTER_ATTRIBUTE_##attribute: *(type *)data[i] = value; break;
        ANSWER(CONTEXT, CUcontext, a->kind == POOLED ? NULL : a->context)
        ANSWER(MEMORY_TYPE, unsigned, !a->kind ? 0 : a->kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE)
        ANSWER(BUFFER_ID, unsigned long long, a->id)
        ANSWER(IS_MANAGED, unsigned, a->kind == MANAGED)
        ANSWER(DEVICE_ORDINAL, int, a->kind ? 0 : -2)
        ANSWER(RANGE_START_ADDR, CUdeviceptr, a->start)
        ANSWER(RANGE_SIZE, size_t, a->len)
        default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

/* Where the bytes really are, if all are in one allocation. */
static char *bytes_in(struct allocation *a, CUdeviceptr address, size_t len) {
    return a && address + len <= a->start + a->len ? a->bytes + (address - a->start) : NULL;
}

static int is_device(CUdeviceptr address) { return address - space < SPACE; }

static char *for_copy(CUdeviceptr address, size_t len) {
    return is_device(address) ? bytes_in(overlapping(address, 1), address, len) : (char *)address;
}

/* A kernel can use neither ordinary memory nor another context's. */
static char *reach(CUdeviceptr address, size_t len) {
    struct allocation *a = overlapping(address, 1);
    return a && a->context == CURRENT ? bytes_in(a, address, len) : NULL;
}

static CUstream stream_named(CUstream stream) {
    if (!stream || stream == LEGACY) return &CURRENT->legacy;
    return stream == PER_THREAD ? own_streams + (CURRENT - contexts) : stream->context_id == CURRENT->id ? stream : NULL;
}

static CUresult enqueue(CUstream stream, struct work work) {
    REQUIRE(stream = stream_named(stream), INVALID_HANDLE);
    if (stream->count % 256 == 0) stream->work = realloc(stream->work, (stream->count + 256) * sizeof work);
    return stream->work[stream->count++] = work, CUDA_SUCCESS;
}

/* A stream's work waits for the legacy stream's, but an empty stream waits for nothing. */
static CUresult drain(CUstream stream) {
    CUresult code = stream->count && stream != &CURRENT->legacy ? drain(&CURRENT->legacy) : CUDA_SUCCESS;
    for (struct work *w = stream->work; w < stream->work + stream->count && !code; w++) {
        if (w->program) code = run_grid(w->program, w->arguments, w->size);
        else if (!w->from) memset(w->to, w->value, w->width);
        for (size_t row = 0; row < w->height; row++)
            memcpy(w->to + row * w->to_pitch, w->from + row * w->from_pitch, w->width);
    }
    return stream->count = 0, code;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(!flags, INVALID_VALUE);
    *stream = calloc(1, sizeof **stream);
    return (*stream)->context_id = CURRENT->id, CUDA_SUCCESS;
}

/* If it fails, the work is lost. */
CUresult cuStreamSynchronize(CUstream stream) {
    { LOCK; if (function_named(__func__)->failure) stream_named(stream)->count = 0; }
    IN_CONTEXT;
    REQUIRE(stream = stream_named(stream), INVALID_HANDLE);
    return drain(stream);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t len) {
    IN_CONTEXT;
    REQUIRE(reach(to, len), INVALID_VALUE);
    return enqueue(LEGACY, (struct work){.to = reach(to, len), .value = value, .width = len});
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t len, CUstream stream) {
    IN_CONTEXT;
    struct work copy = {for_copy(from, len), for_copy(to, len), .width = len, .height = 1};
    REQUIRE(copy.from && copy.to && (to + len <= from || from + len <= to), INVALID_VALUE);
    return enqueue(stream, copy);
}

static char *rows_at(unsigned type, const void *host, CUdeviceptr device, size_t pitch, const CUDA_MEMCPY2D *c) {
    CUdeviceptr address = type == CU_MEMORYTYPE_HOST ? (CUdeviceptr)host : device;
    if (type != (is_device(address) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST)) return NULL;
    if (pitch < c->WidthInBytes || pitch > INT32_MAX) return NULL;
    return for_copy(address, (c->Height - 1) * pitch + c->WidthInBytes);
}

/* Within a device, the real one may refuse a pitch. This one always does. */
CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *c, CUstream stream) {
    IN_CONTEXT;
    char *from = rows_at(c->srcMemoryType, c->srcHost, c->srcDevice, c->srcPitch, c);
    char *to = rows_at(c->dstMemoryType, c->dstHost, c->dstDevice, c->dstPitch, c);
    REQUIRE(from && to && c->srcMemoryType != c->dstMemoryType, INVALID_VALUE);
    REQUIRE(!(c->srcXInBytes | c->srcY | c->dstXInBytes | c->dstY), INVALID_VALUE);
    return enqueue(stream, (struct work){from, to, 0, c->srcPitch, c->dstPitch, c->WidthInBytes, c->Height});
}

static void save(const char *directory, const char *text) {
    char path[4096];
    uint64_t hash = 0;
    for (const char *c = text; *c; c++) hash = hash * 131 + *c;
    snprintf(path, sizeof path, "%s/%lx.ptx", directory, hash);
    FILE *file = fopen(path, "wx");
    if (file) fputs(text, file), fclose(file);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    IN_CONTEXT;
    if (getenv("STAND_IN_PTX")) save(getenv("STAND_IN_PTX"), image);
    *module = calloc(1, sizeof **module);
    (*module)->context_id = CURRENT->id;
    return parse(&(*module)->program, strdupa(image)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    IN_CONTEXT;
    REQUIRE(!strcmp(name, module->program.entry), NOT_FOUND);
    return *function = (CUfunction)module, CUDA_SUCCESS;
}

/* It runs fewer columns than it is asked to, so that short data takes a kernel round its loop too. */
CUresult cuLaunchKernel(CUfunction function, unsigned columns, unsigned rows, unsigned layers, unsigned threads,
                        unsigned height, unsigned thickness, unsigned shared, CUstream stream, void **arguments,
                        void **extra) {
    IN_CONTEXT;
    CUmodule module = (CUmodule)function;
    struct work kernel = {.program = &module->program, .size = {columns < 3 ? columns : 3, rows, threads}};
    REQUIRE(module->context_id == CURRENT->id, INVALID_HANDLE);
    REQUIRE(columns - 1 < INT32_MAX && rows - 1 < 65535 && threads - 1 < 1024, INVALID_VALUE);
    REQUIRE(layers == 1 && height == 1 && thickness == 1 && !shared && !extra, INVALID_VALUE);
    for (int i = 0; i < module->program.arguments; i++) kernel.arguments[i] = *(uint64_t *)arguments[i];
    return enqueue(stream, kernel);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    IN_CONTEXT;
    struct allocation *a = overlapping(address, 1);
    REQUIRE(a && a->start == address && a->kind == PLAIN, INVALID_VALUE);
    REQUIRE(a->context == CURRENT, INVALID_CONTEXT);
    memcpy(memset(handle, 0, sizeof *handle), &a->origin, sizeof a->origin);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    IN_CONTEXT;
    struct origin origin;
    char path[64];
    memcpy(&origin, &handle, sizeof origin);
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, INVALID_VALUE);
    REQUIRE(origin.process != getpid(), INVALID_CONTEXT);
    EACH(a, allocations) REQUIRE(a->origin.process != origin.process || a->origin.start >= origin.start + origin.len
                                 || origin.start >= a->origin.start + a->len, ALREADY_MAPPED);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", origin.process, origin.file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE(inode_of(file) == origin.inode, INVALID_HANDLE);
    return add(address, MAPPED, origin, file);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    IN_CONTEXT;
    struct allocation *a = overlapping(address, 1);
    REQUIRE(a && a->start == address && a->kind == MAPPED && a->context == CURRENT, INVALID_VALUE);
    return release(a), CUDA_SUCCESS;
}
