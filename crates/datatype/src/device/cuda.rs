//! NVIDIA's driver, which is only ever used where the program has loaded it, and is never initialised from here.
//!
//! The declarations have the names that `cuda.h` gives them, and a test compiles them against it.

#![allow(non_snake_case, non_camel_case_types, reason = "see above")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_ulonglong, c_void};
use std::ops::Range;
use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::{Failure, Result, loader};
use crate::Stride;

type CUresult = c_uint;
type CUdevice = c_int;
type CUdeviceptr = usize;
type CUpointer_attribute = c_uint;
type CUcontext = usize;
type CUstream = usize;
type CUmodule = usize;
type CUfunction = usize;
type CUipcMemHandle = SharedHandle;
type CUDA_MEMCPY2D = Rows;

const CUDA_ERROR_INVALID_VALUE: CUresult = 1;
const CUDA_ERROR_NOT_INITIALIZED: CUresult = 3;
const CUDA_ERROR_DEINITIALIZED: CUresult = 4;
const CUDA_ERROR_STUB_LIBRARY: CUresult = 34;
const CUDA_ERROR_NO_DEVICE: CUresult = 100;
const CUDA_ERROR_INVALID_CONTEXT: CUresult = 201;
const CUDA_ERROR_NOT_FOUND: CUresult = 500;
const CU_POINTER_ATTRIBUTE_CONTEXT: CUpointer_attribute = 1;
const CU_POINTER_ATTRIBUTE_MEMORY_TYPE: CUpointer_attribute = 2;
const CU_POINTER_ATTRIBUTE_BUFFER_ID: CUpointer_attribute = 7;
const CU_POINTER_ATTRIBUTE_IS_MANAGED: CUpointer_attribute = 8;
const CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: CUpointer_attribute = 9;
const CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: CUpointer_attribute = 11;
const CU_POINTER_ATTRIBUTE_RANGE_SIZE: CUpointer_attribute = 12;
const CU_MEMORYTYPE_HOST: c_uint = 1;
const CU_MEMORYTYPE_DEVICE: c_uint = 2;
const CU_STREAM_LEGACY: CUstream = 1;
const CU_STREAM_PER_THREAD: CUstream = 2;
const CU_STREAM_DEFAULT: c_uint = 0;
const CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS: c_uint = 1;
const CU_IPC_HANDLE_SIZE: usize = 64;

/// Every device's `CU_DEVICE_ATTRIBUTE_MAX_PITCH`.
const LONGEST_PITCH: isize = i32::MAX as isize;

/// Names an allocation to other processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct SharedHandle(pub [u8; CU_IPC_HANDLE_SIZE]);

#[repr(C)]
struct Rows {
    ends: [RowsEnd; 2],
    width: usize,
    height: usize,
}

#[repr(C)]
struct RowsEnd {
    corner: [usize; 2],
    memory_type: c_uint,
    host: usize,
    device: CUdeviceptr,
    array: usize,
    pitch: usize,
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        /// An older driver lacks some.
        struct Driver { $($name: Option<unsafe extern "C" fn($($argument),*) -> CUresult>),* }

        impl Driver {
            fn new(library: *mut c_void) -> Self {
                // SAFETY: the library is open, and each function has the type that it is declared with.
                Self { $($name: unsafe {
                    let address = libc::dlsym(library, concat!(stringify!($name), "\0").as_ptr().cast());
                    std::mem::transmute_copy(&address)
                }),* }
            }
        }
    };
}

functions! {
    cuGetErrorName(CUresult, *mut *const c_char);
    cuGetErrorString(CUresult, *mut *const c_char);
    cuPointerGetAttributes(c_uint, *mut CUpointer_attribute, *mut *mut c_void, CUdeviceptr);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuCtxPushCurrent_v2(CUcontext);
    cuCtxPopCurrent_v2(*mut CUcontext);
    cuCtxGetId(CUcontext, *mut c_ulonglong);
    cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream);
    cuMemcpy2DAsync_v2(*const CUDA_MEMCPY2D, CUstream);
    cuStreamCreate(*mut CUstream, c_uint);
    cuStreamSynchronize(CUstream);
    cuMemAlloc_v2(*mut CUdeviceptr, usize);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuModuleLoadData(*mut CUmodule, *const c_void);
    cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
    cuLaunchKernel(CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void,
        *mut *mut c_void);
    cuIpcGetMemHandle(*mut CUipcMemHandle, CUdeviceptr);
    cuIpcOpenMemHandle_v2(*mut CUdeviceptr, CUipcMemHandle, c_uint);
    cuIpcCloseMemHandle(CUdeviceptr);
}

static DRIVER: OnceLock<Driver> = OnceLock::new();

/// Calls a function, which is unsafe, and gives its code.
macro_rules! code_of {
    ($name:ident($($argument:expr),*)) => {
        if let Some(function) = DRIVER.wait().$name { function($($argument),*) } else { CUDA_ERROR_NOT_FOUND }
    };
}

macro_rules! call {
    ($name:ident $arguments:tt) => {
        outcome(stringify!($name), code_of!($name $arguments))
    };
}

fn outcome(function: &str, code: CUresult) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    let (mut name, mut meaning) = (ptr::null(), ptr::null());
    // SAFETY: each stores a pointer to a string that lasts, or null.
    let [name, meaning] = unsafe {
        code_of!(cuGetErrorName(code, &mut name));
        code_of!(cuGetErrorString(code, &mut meaning));
        [name, meaning].map(|text| if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }.to_string_lossy())
    };
    let function = function.trim_end_matches("_v2");
    Err(Failure(format!("the CUDA driver's {function} failed with {name} ({code}: {meaning})").into()))
}

pub fn is_loaded() -> bool {
    DRIVER.get().is_some()
        || loader::may_be_in_use()
            && loader::find("libcuda.so").map(|found| _ = DRIVER.set(Driver::new(found))).is_some()
}

/// Whether this process has the driver, or could load it and find a GPU. The second file is that of WSL.
pub fn is_available() -> bool {
    is_loaded() || ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"].iter().any(|path| Path::new(path).exists())
}

/// Memory on a device, or managed memory.
pub struct Allocation {
    pub context: Context,
    pub addresses: Range<usize>,
    /// No other allocation of this process ever has it.
    pub id: u64,
    /// Managed memory isn't, nor is what pools and virtual mappings give.
    pub is_shareable: bool,
}

impl Allocation {
    /// The driver is loaded.
    pub fn at(address: usize) -> Result<Option<Self>> {
        let mut attributes = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            CU_POINTER_ATTRIBUTE_BUFFER_ID,
        ];
        // On a little-endian machine a word that starts as 0 serves for values of every width.
        let mut values = attributes.map(|_| 0_usize);
        let mut places = values.each_mut().map(|value| ptr::from_mut(value).cast());
        let count = attributes.len() as c_uint;
        // SAFETY: each attribute has a place.
        match unsafe { code_of!(cuPointerGetAttributes(count, attributes.as_mut_ptr(), places.as_mut_ptr(), address)) }
        {
            // The driver doesn't know the address, or isn't running and so has no memory.
            CUDA_ERROR_INVALID_VALUE
            | CUDA_ERROR_INVALID_CONTEXT
            | CUDA_ERROR_NOT_INITIALIZED
            | CUDA_ERROR_DEINITIALIZED
            | CUDA_ERROR_STUB_LIBRARY
            | CUDA_ERROR_NO_DEVICE => return Ok(None),
            code => outcome("cuPointerGetAttributes", code)?,
        }
        let [memory_type, is_managed, context, ordinal, start, len, id] = values;
        if memory_type != CU_MEMORYTYPE_DEVICE as usize && (is_managed == 0 || context == 0) {
            return Ok(None);
        }
        let is_shareable = context != 0 && is_managed == 0;
        let context = if context == 0 { Context::primary(ordinal as c_int)? } else { Context(context) };
        Ok(Some(Self { context, addresses: start..start + len, id: id as u64, is_shareable }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Context(CUcontext);

impl Context {
    /// For memory that belongs to a device and to no context.
    fn primary(ordinal: c_int) -> Result<Self> {
        static RETAINED: Mutex<BTreeMap<c_int, Context>> = Mutex::new(BTreeMap::new());
        let (mut retained, mut device, mut context) = (RETAINED.lock(), 0, 0);
        if let Some(&context) = retained.get(&ordinal) {
            return Ok(context);
        }
        // SAFETY: each stores one value.
        unsafe {
            call!(cuDeviceGet(&mut device, ordinal))?;
            call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        }
        Ok(*retained.entry(ordinal).or_insert(Self(context)))
    }

    /// Unlike its address, this is never another context's. Drivers before CUDA 12 have none.
    pub fn id(self) -> Option<u64> {
        let mut id = 0;
        // SAFETY: it stores one value.
        (unsafe { code_of!(cuCtxGetId(self.0, &mut id)) } == 0).then_some(id)
    }

    /// Any thread may make progress, whatever context it has or lacks.
    pub fn enter(self) -> Result<Queue> {
        // SAFETY: the context lasts as long as its memory, which a buffer's maker has vouched for.
        unsafe { call!(cuCtxPushCurrent_v2(self.0)) }.map(|()| Queue { stream: Stream(CU_STREAM_PER_THREAD) })
    }
}

/// Ours all wait for the work that the program has put in the default stream, since a `cudaMemcpy` or a `cudaMemset`
/// may return before it is done.
#[derive(Clone, Copy)]
pub struct Stream(CUstream);

#[derive(Clone, Copy)]
pub struct Function(CUfunction);

/// Work for a device, which is done in order. The context is this thread's current one until the queue is dropped.
pub struct Queue {
    pub stream: Stream,
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: it undoes the push that made this queue.
        unsafe { code_of!(cuCtxPopCurrent_v2(&mut 0)) };
    }
}

/// What the unsafe methods are given must keep a buffer's promise until the queue has been waited for.
impl Queue {
    /// Either address may be the host's or any device's.
    pub unsafe fn copy(&self, from: usize, to: usize, len: usize) -> Result<()> {
        // SAFETY: as promised.
        unsafe { call!(cuMemcpyAsync(to, from, len, self.stream.0)) }
    }

    /// Whether [`Self::copy_rows`] takes it.
    pub fn is_rows(stride: &Stride) -> bool {
        stride.count > 1 && (stride.len as isize..=LONGEST_PITCH).contains(&stride.step)
    }

    /// Copies between `rows` of a device's memory, whose offset is an address, and their `packed` form on the host.
    pub unsafe fn copy_rows(&self, rows: Stride, packed: usize, packs: bool) -> Result<()> {
        let end =
            |memory_type, host, device, pitch| RowsEnd { corner: [0; 2], memory_type, host, device, array: 0, pitch };
        let device = end(CU_MEMORYTYPE_DEVICE, 0, rows.offset as usize, rows.step as usize);
        let host = end(CU_MEMORYTYPE_HOST, packed, 0, rows.len);
        let copy =
            Rows { ends: if packs { [device, host] } else { [host, device] }, width: rows.len, height: rows.count };
        // SAFETY: as promised.
        unsafe { call!(cuMemcpy2DAsync_v2(&copy, self.stream.0)) }
    }

    /// Runs `columns` by `rows` blocks of `threads`. The function takes 64-bit arguments.
    pub unsafe fn launch<const N: usize>(
        &self,
        Function(function): Function,
        [columns, rows, threads]: [usize; 3],
        mut arguments: [usize; N],
    ) -> Result<()> {
        let mut places = arguments.each_mut().map(|argument| ptr::from_mut(argument).cast());
        let ([x, y, threads], stream) = ([columns, rows, threads].map(|size| size as c_uint), self.stream.0);
        // SAFETY: as promised.
        unsafe {
            call!(cuLaunchKernel(function, x, y, 1, threads, 1, 1, 0, stream, places.as_mut_ptr(), ptr::null_mut()))
        }
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is this context's.
        unsafe { call!(cuStreamSynchronize(self.stream.0)) }
    }

    /// Waits even if some of the work couldn't be started, since the rest may still use its memory.
    pub fn finish(&self, started: Result<()>) -> Result<()> {
        started.and(self.wait())
    }

    /// The stream, and all that the next three make, last as long as the context.
    pub fn new_stream(&self) -> Result<Stream> {
        let mut stream = 0;
        // SAFETY: it stores one value.
        unsafe { call!(cuStreamCreate(&mut stream, CU_STREAM_DEFAULT)) }.map(|()| Stream(stream))
    }

    pub fn allocate(&self, len: usize) -> Result<usize> {
        let mut address = 0;
        // SAFETY: it stores one value.
        unsafe { call!(cuMemAlloc_v2(&mut address, len)) }.map(|()| address)
    }

    pub fn allocate_pinned(&self, len: usize) -> Result<usize> {
        let mut address = ptr::null_mut();
        // SAFETY: it stores one value.
        unsafe { call!(cuMemHostAlloc(&mut address, len, 0)) }.map(|()| address as usize)
    }

    pub fn compile(&self, source: &CStr, name: &CStr) -> Result<Function> {
        let (mut module, mut function) = (0, 0);
        // SAFETY: each reads a string and stores one value.
        unsafe {
            call!(cuModuleLoadData(&mut module, source.as_ptr().cast()))?;
            call!(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
        }
        Ok(Function(function))
    }

    /// Another process's streams can't wait for this one's default stream, so this does.
    pub fn share(&self, allocation: &Allocation) -> Result<SharedHandle> {
        let mut handle = SharedHandle([0; _]);
        // SAFETY: the first stores one value.
        unsafe {
            call!(cuIpcGetMemHandle(&mut handle, allocation.addresses.start))?;
            call!(cuStreamSynchronize(CU_STREAM_LEGACY))?;
        }
        Ok(handle)
    }

    /// Returns where another process's allocation starts in this one.
    pub fn map(&self, handle: SharedHandle) -> Result<usize> {
        let mut address = 0;
        // SAFETY: it stores one value.
        unsafe { call!(cuIpcOpenMemHandle_v2(&mut address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)) }?;
        Ok(address)
    }

    /// Nothing may use the mapping any more.
    pub unsafe fn unmap(&self, address: usize) {
        // SAFETY: as promised. It fails only if the mapping has gone already.
        unsafe { code_of!(cuIpcCloseMemHandle(address)) };
    }
}
