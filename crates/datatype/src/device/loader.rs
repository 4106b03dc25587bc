//! Notices that the program has loaded a GPU's driver, whenever it does, without a call for each buffer.
//!
//! The dynamic loader appends each new library to a list. We keep a bookmark at the end of that list, a library that is
//! never unloaded: while its link to the next is null, nothing has come since we last looked. The program's own last
//! library can't serve, since holding it open would keep a plugin from being reloaded.
//!
//! Once something follows the bookmark, each buffer costs a look at the loader's count of loads, until that has stood
//! still for long enough to be worth another bookmark.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

/// The loader itself is last in most programs. The others are parts of glibc that do nothing when they are loaded.
const BOOKMARKS: [&CStr; 4] = [
    if cfg!(target_arch = "aarch64") { c"ld-linux-aarch64.so.1" } else { c"ld-linux-x86-64.so.2" },
    c"libanl.so.1",
    c"libutil.so.1",
    c"libBrokenLocale.so.1",
];
/// This many looks cost about as much as loading a bookmark.
const PATIENCE: usize = 4096;

/// The start of `struct link_map`, which `<link.h>` makes public.
#[repr(C)]
struct LinkMap {
    _address_name_and_dynamic: [usize; 3],
    next: AtomicUsize,
}

static NO_BOOKMARK: LinkMap = LinkMap { _address_name_and_dynamic: [0; 3], next: AtomicUsize::new(1) };
static BOOKMARK: AtomicPtr<LinkMap> = AtomicPtr::new(ptr::from_ref(&NO_BOOKMARK).cast_mut());

/// If not, all of the process's memory is the host's.
#[inline(always)]
pub fn may_be_in_use() -> bool {
    // SAFETY: a bookmark is never closed.
    unsafe { (*BOOKMARK.load(Acquire)).next.load(Relaxed) != 0 }
}

/// A handle of the loaded library whose file's name starts with `name`, which is the same in every call.
///
/// It holds no lock of ours while it waits for the loader's, which a constructor that calls MPI would have. Threads that
/// race here at worst look twice.
pub(super) fn find(name: &str) -> Option<*mut c_void> {
    static LOADS_SEARCHED: AtomicU64 = AtomicU64::new(0);
    static LOOKS_LEFT: AtomicUsize = AtomicUsize::new(0);
    static BOOKMARKS_USED: AtomicUsize = AtomicUsize::new(0);
    let search = || {
        let mut loads = 0;
        let path = each_library(|library| {
            loads = library.dlpi_adds;
            if loads == LOADS_SEARCHED.load(Relaxed) { Some(None) } else { path_if_named(library, name).map(Some) }
        });
        if path.is_none() && LOADS_SEARCHED.swap(loads, Relaxed) != 0 {
            LOOKS_LEFT.store(PATIENCE, Relaxed);
        }
        open(&path??, libc::RTLD_NOLOAD)
    };
    let (found, looks_left) = (search(), LOOKS_LEFT.load(Relaxed));
    LOOKS_LEFT.store(looks_left.checked_sub(1).unwrap_or(PATIENCE), Relaxed);
    if found.is_some() || looks_left > 0 {
        return found;
    }
    let mut unused = std::iter::from_fn(|| BOOKMARKS.get(BOOKMARKS_USED.fetch_add(1, Relaxed)));
    let bookmark = unused.find_map(|name| open_if_last(name))?;
    // Another thread may have loaded it just ahead of the bookmark.
    search().or_else(|| {
        BOOKMARK.store(bookmark, Release);
        None
    })
}

fn open(path: &CStr, flags: c_int) -> Option<*mut c_void> {
    // SAFETY: the library is loaded already, or is a bookmark, which has no code to run.
    Some(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags) }).filter(|handle| !handle.is_null())
}

fn open_if_last(name: &CStr) -> Option<*mut LinkMap> {
    let mut map = ptr::null_mut::<LinkMap>();
    // SAFETY: this request stores a pointer to the library's entry in the list, which lasts while the library is open.
    let is_last = unsafe {
        libc::dlinfo(open(name, 0)?, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0
            && (*map).next.load(Relaxed) == 0
    };
    is_last.then_some(map)
}

fn path_if_named(library: &libc::dl_phdr_info, name: &str) -> Option<CString> {
    // SAFETY: the loader gives each library's path as a string.
    let path = unsafe { CStr::from_ptr(library.dlpi_name) };
    path.to_bytes().rsplit(|&byte| byte == b'/').next()?.starts_with(name.as_bytes()).then(|| path.into())
}

/// The first thing that `look` finds.
fn each_library<T>(mut look: impl FnMut(&libc::dl_phdr_info) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn step(library: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes a library, and passes on the pointer below.
        unsafe { (*visit.cast::<Visit>())(&*library) }.into()
    }
    let mut found = None;
    let mut visit: Visit = &mut |library| {
        found = look(library);
        found.is_some()
    };
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    found
}
