//! What Tutti needs of the C library and the loader. The threads and libraries that it brings into a program don't
//! disturb how the program handles signals.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::mem::{self, MaybeUninit};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{fs, io, ptr, thread};

/// Runs `start` with every signal blocked, which the threads that it makes inherit.
pub fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled in before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let started = start();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        started
    }
}

/// Starts a thread that none of the program's signals go to.
pub fn spawn_helper(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    without_signals(|| thread::Builder::new().name(name.into()).spawn(work).map(drop))
}

/// Runs `load`, then undoes the signal handlers that it installed, as some of libfabric's providers do.
pub fn keeping_handlers<T>(load: impl FnOnce() -> T) -> T {
    // SAFETY: zeroes are a valid action, and each signal only gets back the one that it had.
    unsafe {
        let before: [libc::sigaction; 32] = std::array::from_fn(|signal| {
            let mut action = mem::zeroed();
            libc::sigaction(signal as i32, ptr::null(), &mut action);
            action
        });
        let loaded = load();
        (1..before.len()).for_each(|signal| _ = libc::sigaction(signal as i32, &before[signal], ptr::null_mut()));
        loaded
    }
}

/// A shared library, which stays loaded.
#[derive(Clone, Copy, Debug)]
pub struct Library(*mut c_void);

impl Library {
    /// # Safety
    /// The library's initialisers are sound to run.
    pub unsafe fn load(name: &CStr, flags: i32) -> io::Result<Self> {
        // SAFETY: as promised.
        found(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags) }).map(Self)
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F>(self, name: &CStr, version: Option<&CStr>) -> io::Result<F> {
        // SAFETY: the handle is open, and the caller vouches for the type.
        unsafe {
            let address = found(match version {
                Some(version) => libc::dlvsym(self.0, name.as_ptr(), version.as_ptr()),
                None => libc::dlsym(self.0, name.as_ptr()),
            })?;
            Ok(mem::transmute_copy(&address))
        }
    }
}

fn found(address: *mut c_void) -> io::Result<*mut c_void> {
    if address.is_null() {
        // SAFETY: the loader has just failed on this thread, so it has a message.
        return Err(io::Error::other(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy()));
    }
    Ok(address)
}

pub fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))?;
    Ok(bytes)
}

/// A copy of a descriptor that a launcher has left open for this process.
pub(crate) fn inherited(descriptor: u64) -> io::Result<File> {
    let descriptor = i32::try_from(descriptor).map_err(io::Error::other)?;
    // SAFETY: it is only duplicated, which fails harmlessly if it is closed.
    Ok(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?.into())
}

/// The same, and no program that this one starts inherits it.
pub(crate) fn inherited_for_good(descriptor: u64) -> io::Result<File> {
    // SAFETY: it only sets a flag, of a descriptor that is open.
    inherited(descriptor).inspect(|_| _ = unsafe { libc::fcntl(descriptor as i32, libc::F_SETFD, libc::FD_CLOEXEC) })
}

/// All of this host's, whichever this process may use.
pub(crate) fn online_processors() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}

pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: our library is never unloaded.
    unsafe { libc::atexit(handler) };
}

pub fn flush_c_streams() {
    // SAFETY: null stands for all streams.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Exits without running the program's exit handlers, which might call MPI.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

/// Whether the process has loaded a library whose file has this name.
pub(crate) fn has_loaded(mut name: &str) -> bool {
    unsafe extern "C" fn has_name(library: *mut libc::dl_phdr_info, _: usize, name: *mut c_void) -> c_int {
        // SAFETY: the loader describes a library, whose path is a string, and passes on the pointer below.
        let (path, name) = unsafe { (CStr::from_ptr((*library).dlpi_name), *name.cast::<&str>()) };
        (path.to_bytes().rsplit(|&byte| byte == b'/').next() == Some(name.as_bytes())).into()
    }
    // SAFETY: the name outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(has_name), (&raw mut name).cast()) != 0 }
}

/// The file that this code was loaded from. Unlike the loader, the kernel gives a path that holds in any directory.
pub(crate) fn own_file() -> io::Result<PathBuf> {
    let (maps, here) = (fs::read("/proc/self/maps")?, own_file as fn() -> _ as usize);
    let path_if_here = |line: &[u8]| {
        let (start, end) = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
        (usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?).contains(&here).then_some(())?;
        Some(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]).into())
    };
    maps.split(|&byte| byte == b'\n').find_map(path_if_here).ok_or_else(|| io::ErrorKind::NotFound.into())
}

/// Processes for which this is the same can find each other by process id and by local socket.
pub fn machine() -> u64 {
    static MACHINE: LazyLock<u64> = LazyLock::new(|| {
        let facts = || {
            let spaces = [fs::read_link("/proc/self/ns/pid")?, fs::read_link("/proc/self/ns/net")?];
            let (boot, user) = (fs::read("/proc/sys/kernel/random/boot_id")?, rustix::process::geteuid().as_raw());
            io::Result::Ok(format!("{boot:?} {spaces:?} {user} {}", crate::host_name()))
        };
        let alone = |_| format!("{:?}", random_bytes::<16>());
        siphasher::sip::SipHasher13::new().hash(facts().unwrap_or_else(alone).as_bytes())
    });
    *MACHINE
}
