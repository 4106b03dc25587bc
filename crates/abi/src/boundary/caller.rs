//! Finds the call that a thread is in by walking its stack, so that calls need record nothing.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

use tutti_job::record::Call;
use tutti_job::stall::Site;

/// Far more than lie between a wait and the program.
const MOST_FRAMES: usize = 64;
/// From `<dlfcn.h>`: `dladdr1` is to give the `link_map`, whose first word is what the loader added to addresses.
const RTLD_DL_LINKMAP: c_int = 2;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, frames: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
}

/// An address within each call instruction, from the innermost.
fn frames() -> Vec<usize> {
    unsafe extern "C" fn visit(context: *mut c_void, frames: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes its own context, and the pointer below.
        let (frames, returns_to) = unsafe { (&mut *frames.cast::<Vec<usize>>(), _Unwind_GetIP(context)) };
        frames.push(returns_to.wrapping_sub(1));
        (frames.len() == MOST_FRAMES).into()
    }
    let mut frames = Vec::<usize>::new();
    // SAFETY: the vector outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    frames
}

/// Where the address is, and the exported function that has it.
fn look_up(address: usize) -> Option<(Site, Option<String>)> {
    let (mut info, mut map) = (MaybeUninit::<libc::Dl_info>::uninit(), std::ptr::null_mut());
    // SAFETY: on success the loader has filled in both, and nobody unloads a file while its frames are being looked up.
    unsafe {
        (libc::dladdr1(address as _, info.as_mut_ptr(), &mut map, RTLD_DL_LINKMAP) != 0).then_some(())?;
        let (info, [bias, path]) = (info.assume_init(), map.cast::<[usize; 2]>().read());
        // Only the executable has no path in its `link_map`.
        let path = Some(CStr::from_ptr(path as _).to_bytes()).filter(|path| !path.is_empty());
        let file = std::fs::canonicalize(OsStr::from_bytes(path.unwrap_or(b"/proc/self/exe"))).ok()?;
        let name = info.dli_sname.as_ref().map(|name| CStr::from_ptr(name).to_string_lossy().into());
        Some((Site { file, address: (address - bias) as u64 }, name))
    }
}

/// A thread's stack at some moment. Taking one is far cheaper than reading it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trail(Vec<usize>);

impl Trail {
    pub fn here() -> Self {
        Self(frames())
    }

    /// The innermost MPI function, and the first place beyond it that is not in this library or a tool's wrapper of that
    /// function.
    pub fn call(&self) -> Call {
        let is_mpi = |name: &String| name.starts_with("MPI") || name.starts_with("PMPI");
        let mut frames = self.0.iter().copied().filter_map(look_up).peekable();
        let own = frames.peek().map(|(site, _)| site.file.clone());
        let call = frames.find_map(|(_, name)| name.filter(is_mpi));
        let site = frames.find(|(site, name)| Some(&site.file) != own.as_ref() && !name.as_ref().is_some_and(is_mpi));
        (call.map_or("an MPI call".into(), |name| name.trim_start_matches('P').into()), site.map(|(site, _)| site))
    }
}
