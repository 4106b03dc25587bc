//! An auditor for the dynamic loader (rtld-audit(7)).
//!
//! `mpirun` puts Tutti's libraries first in `LD_LIBRARY_PATH`, but an RPATH or a full path outranks that, and a script
//! may change it. So wherever the loader looks for an MPI library, this gives it the one beside this file.

use std::ffi::{CStr, CString, OsStr, c_char, c_uint};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::OnceLock;

use tutti_job::{Abi, Installation};

/// The first that the process has asked for.
static ABI: OnceLock<Abi> = OnceLock::new();

/// Nothing here differs between versions of the interface.
#[unsafe(no_mangle)]
extern "C" fn la_version(version: c_uint) -> c_uint {
    version
}

/// Is given the name as it was asked for, then each place where it might be. Returns the path for the loader to try.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(path: *const c_char, _cookie: *mut usize, _origin: c_uint) -> *const c_char {
    // SAFETY: the loader passes a string.
    let text = unsafe { CStr::from_ptr(path) }.to_bytes();
    // This was Open MPI's name before it was MVAPICH's, and Rmpi still tries it. It goes on when no such file is found.
    if text == b"libmpi.so.0" && ABI.get() == Some(&Abi::OpenMpi) {
        return c"libmpi.so.0, beside Open MPI's ABI".as_ptr();
    }
    // The loader never frees it, and a process asks only a few times.
    ours(OsStr::from_bytes(text).as_ref()).map_or(path, |ours| ours.into_raw())
}

fn ours(path: &Path) -> Option<CString> {
    let name = path.file_name()?.to_str().filter(|name| name.starts_with("libmpi"))?;
    // A program may probe for files to learn which MPI there is, so one that is missing must stay so.
    let file = if path == name { path.into() } else { path.canonicalize().ok()? };
    let (abi, soname) = match ABI.get() {
        // Programs open this to make global the symbols of the MPI that they are linked with.
        Some(&abi) if name == "libmpi.so" => (abi, abi.sonames()[0]),
        // Rmpi does so by the name of Open MPI 1.4, which is now MVAPICH's.
        Some(&abi @ Abi::OpenMpi) if name == "libmpi.so.0" => (abi, abi.sonames()[0]),
        // A name with no version tells its ABI by what it is a link to.
        _ => known_as(name).or_else(|| known_as(file.file_name()?.to_str()?))?,
    };
    ABI.get_or_init(|| abi);
    CString::new(Installation::of_this_library().ok()?.libraries().join(soname).into_os_string().into_vec()).ok()
}

/// From such as `libmpi.so.40`, `libmpi.so.40.30.4`, or `libmpi-0a1b2c3d.so.40.30.4` as wheels name their copies.
fn known_as(file: &str) -> Option<(Abi, &'static str)> {
    let (stem, version) = file.split_once(".so.")?;
    let is_hash = |hash: &str| hash.len() == 8 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    let stem = stem.split_once('-').filter(|halves| is_hash(halves.1)).map_or(stem, |halves| halves.0);
    let mut sonames = Abi::ALL.into_iter().flat_map(|abi| abi.sonames().iter().map(move |&soname| (abi, soname)));
    sonames.find(|known| known.1.split_once(".so.") == version.split('.').next().map(|major| (stem, major)))
}
