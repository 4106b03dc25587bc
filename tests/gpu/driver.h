/* The part of CUDA's driver interface that Tutti and its tests use. With NVIDIAS_HEADER the types and constants are
   NVIDIA's own, so compiling checks the prototypes here, and the constants, against them. */
#include <stddef.h>

#ifdef NVIDIAS_HEADER
#include <cuda.h>
#define CONSTANT(name, value) _Static_assert((size_t)name == value, #name);
#else
#define CONSTANT(name, value) enum { name = value };
typedef unsigned CUresult, CUpointer_attribute;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct { char reserved[64]; } CUipcMemHandle;
#define END(side, host) size_t side##XInBytes, side##Y; unsigned side##MemoryType; host void *side##Host; \
    CUdeviceptr side##Device; void *side##Array; size_t side##Pitch;
typedef struct { END(src, const) END(dst, ) size_t WidthInBytes, Height; } CUDA_MEMCPY2D;
#endif
_Static_assert(sizeof(CUipcMemHandle) == 64 && sizeof(CUDA_MEMCPY2D) == 128, "sizes");
_Static_assert(offsetof(CUDA_MEMCPY2D, srcMemoryType) == 16 && offsetof(CUDA_MEMCPY2D, srcHost) == 24
    && offsetof(CUDA_MEMCPY2D, srcDevice) == 32 && offsetof(CUDA_MEMCPY2D, srcPitch) == 48
    && offsetof(CUDA_MEMCPY2D, dstXInBytes) == 56 && offsetof(CUDA_MEMCPY2D, WidthInBytes) == 112, "offsets");

#define ERRORS(X) X(CUDA_SUCCESS, 0) X(CUDA_ERROR_INVALID_VALUE, 1) X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    X(CUDA_ERROR_NOT_INITIALIZED, 3) X(CUDA_ERROR_INVALID_DEVICE, 101) X(CUDA_ERROR_INVALID_CONTEXT, 201) \
    X(CUDA_ERROR_ALREADY_MAPPED, 208) X(CUDA_ERROR_INVALID_PTX, 218) X(CUDA_ERROR_INVALID_HANDLE, 400) \
    X(CUDA_ERROR_NOT_FOUND, 500) X(CUDA_ERROR_ILLEGAL_ADDRESS, 700) X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)
ERRORS(CONSTANT)
CONSTANT(CU_POINTER_ATTRIBUTE_CONTEXT, 1) CONSTANT(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)
CONSTANT(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7) CONSTANT(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)
CONSTANT(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) CONSTANT(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)
CONSTANT(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) CONSTANT(CU_MEMORYTYPE_HOST, 1) CONSTANT(CU_MEMORYTYPE_DEVICE, 2)
CONSTANT(CU_MEM_ATTACH_GLOBAL, 1) CONSTANT(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)

CUresult cuInit(unsigned);
CUresult cuGetErrorName(CUresult, const char **);
CUresult cuGetErrorString(CUresult, const char **);
CUresult cuDeviceGetCount(int *);
CUresult cuDeviceGet(CUdevice *, int);
CUresult cuDevicePrimaryCtxRetain(CUcontext *, CUdevice);
CUresult cuCtxCreate_v2(CUcontext *, unsigned, CUdevice);
CUresult cuCtxDestroy_v2(CUcontext);
CUresult cuCtxPushCurrent_v2(CUcontext);
CUresult cuCtxPopCurrent_v2(CUcontext *);
CUresult cuCtxGetId(CUcontext, unsigned long long *);
CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute *, void **, CUdeviceptr);
CUresult cuMemAlloc_v2(CUdeviceptr *, size_t);
CUresult cuMemAllocManaged(CUdeviceptr *, size_t, unsigned);
CUresult cuMemAllocAsync(CUdeviceptr *, size_t, CUstream);
CUresult cuMemHostAlloc(void **, size_t, unsigned);
CUresult cuMemFree_v2(CUdeviceptr);
CUresult cuMemsetD8_v2(CUdeviceptr, unsigned char, size_t);
CUresult cuMemcpyAsync(CUdeviceptr, CUdeviceptr, size_t, CUstream);
CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *, CUstream);
CUresult cuStreamCreate(CUstream *, unsigned);
CUresult cuStreamSynchronize(CUstream);
CUresult cuModuleLoadData(CUmodule *, const void *);
CUresult cuModuleGetFunction(CUfunction *, CUmodule, const char *);
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream,
                        void **, void **);
CUresult cuIpcGetMemHandle(CUipcMemHandle *, CUdeviceptr);
CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *, CUipcMemHandle, unsigned);
CUresult cuIpcCloseMemHandle(CUdeviceptr);

/* Only the stand-in has these: the calls of a function so far, and what it fails with from now on, or 0. */
int stand_in_calls(const char *function);
void stand_in_fail(const char *function, CUresult code);
