//! PMIx, which `srun --mpi=pmix` and `prterun` speak, through the system's library. There is never a fence.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::OnceLock;
use std::{fmt, fs, io, ptr, slice};

use super::{Deliver, Introduction, Launcher};
use crate::system::{Library, without_signals};
use crate::{HostMap, MAX_RANKS};

/// The few declarations that are used, which a test compares with `pmix.h`. They hold from PMIx 4.2 to 6.1.
pub mod declared {
    pub const RANK_WILDCARD: u32 = u32::MAX - 1;
    pub const GLOBAL: u8 = 3;
    pub const UINT32: u16 = 14;
    pub const BYTE_OBJECT: u16 = 27;
    pub const ERR_TIMEOUT: i32 = -24;

    #[repr(C)]
    #[derive(Clone, Copy)]
    pub struct Proc {
        pub nspace: [u8; 256],
        pub rank: u32,
    }

    /// A byte object's data is its address and length. A number is at the start.
    #[repr(C)]
    pub struct Value {
        pub r#type: u16,
        pub data: [usize; 3],
    }
}

use declared::*;

const CARD_KEY: &CStr = c"tutti.card";
/// How far up from a rank its launcher is looked for, past wrapper scripts.
const ANCESTORS: usize = 8;

/// No call is given any info.
type Infos = *const c_void;
type OnValue = unsafe extern "C" fn(i32, *const Value, *mut c_void);

struct Pmix {
    me: Proc,
    deliver: OnceLock<Deliver>,
    finalize: unsafe extern "C" fn(Infos, usize) -> i32,
    abort: unsafe extern "C" fn(i32, *const c_char, *const Proc, usize) -> i32,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> i32,
    commit: unsafe extern "C" fn() -> i32,
    get: unsafe extern "C" fn(&Proc, *const c_char, Infos, usize, &mut *mut Value) -> i32,
    get_nb: unsafe extern "C" fn(*const Proc, *const c_char, Infos, usize, OnValue, *mut c_void) -> i32,
    resolve_nodes: unsafe extern "C" fn(*const u8, &mut *mut c_char) -> i32,
    resolve_peers: unsafe extern "C" fn(*const c_char, *const u8, &mut *mut Proc, &mut usize) -> i32,
    error_string: unsafe extern "C" fn(i32) -> *const c_char,
}

/// The library has one connection for the process.
static PMIX: OnceLock<Pmix> = OnceLock::new();

/// The copy of the library that the launcher has loaded, if we may look: it is sure to understand its server.
fn launchers_library() -> Option<CString> {
    let parent_of = |process: &String| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_string())
    };
    std::iter::successors(Some("self".to_string()), parent_of).take(ANCESTORS).find_map(|process| {
        let maps = fs::read_to_string(format!("/proc/{process}/maps")).ok()?;
        let line = maps.lines().find(|line| line.contains("/libpmix.so.2"))?;
        CString::new(&line[line.find('/')?..]).ok()
    })
}

pub(crate) fn introduce() -> io::Result<Introduction> {
    // SAFETY: the signatures are those of `pmix.h`. Its plugins need the library's symbols to be global.
    let pmix = unsafe {
        let load = |name: &CStr| Library::load(name, libc::RTLD_GLOBAL);
        let library =
            launchers_library().and_then(|path| load(&path).ok()).map_or_else(|| load(c"libpmix.so.2"), Ok)?;
        let init: unsafe extern "C" fn(&mut Proc, Infos, usize) -> i32 = library.function(c"PMIx_Init", None)?;
        let mut pmix = Pmix {
            me: Proc { nspace: [0; _], rank: 0 },
            deliver: OnceLock::new(),
            finalize: library.function(c"PMIx_Finalize", None)?,
            abort: library.function(c"PMIx_Abort", None)?,
            put: library.function(c"PMIx_Put", None)?,
            commit: library.function(c"PMIx_Commit", None)?,
            get: library.function(c"PMIx_Get", None)?,
            get_nb: library.function(c"PMIx_Get_nb", None)?,
            resolve_nodes: library.function(c"PMIx_Resolve_nodes", None)?,
            resolve_peers: library.function(c"PMIx_Resolve_peers", None)?,
            error_string: library.function(c"PMIx_Error_string", None)?,
        };
        let status = without_signals(|| init(&mut pmix.me, ptr::null(), 0));
        pmix.check("PMIx_Init", status)?;
        PMIX.get_or_init(|| pmix)
    };
    Ok(Introduction {
        job_name: pmix.me.nspace.into_iter().take_while(|&byte| byte != 0).collect(),
        rank: pmix.me.rank as usize,
        hosts: pmix.hosts(pmix.number(RANK_WILDCARD, c"pmix.job.size")?.min(MAX_RANKS))?,
        app_number: pmix.number(pmix.me.rank, c"pmix.appnum").ok(),
        launcher: pmix,
    })
}

/// A question that is under way. The library reads the process until it has answered.
struct Question(Proc);

impl Pmix {
    fn check(&self, call: &str, status: i32) -> io::Result<()> {
        if status != 0 {
            // SAFETY: it returns a constant string for any status.
            let name = unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
            return Err(io::Error::other(format!("{call} failed with {name} ({status})")));
        }
        Ok(())
    }

    fn number(&self, rank: u32, key: &CStr) -> io::Result<usize> {
        let mut value = ptr::null_mut();
        // SAFETY: on success the value is ours to read and free, and a number owns nothing.
        unsafe {
            self.check("PMIx_Get", (self.get)(&Proc { rank, ..self.me }, key.as_ptr(), ptr::null(), 0, &mut value))?;
            let number = ((*value).r#type == UINT32).then(|| (*value).data.as_ptr().cast::<u32>().read() as usize);
            libc::free(value.cast());
            number.ok_or_else(|| io::Error::other(format!("{key:?} is not a number")))
        }
    }

    fn hosts(&self, size: usize) -> io::Result<HostMap> {
        let (mut names, mut hosts, space) = (ptr::null_mut(), vec![None; size], self.me.nspace.as_ptr());
        // SAFETY: on success each answer is null, or ours to read and free.
        unsafe {
            self.check("PMIx_Resolve_nodes", (self.resolve_nodes)(space, &mut names))?;
            let list = if names.is_null() { c"" } else { CStr::from_ptr(names) };
            for (host, name) in list.to_bytes().split(|&byte| byte == b',').enumerate() {
                let (name, mut peers, mut count) = (CString::new(name)?, ptr::null_mut(), 0);
                // The list may have hosts on which the job has no rank.
                if (self.resolve_peers)(name.as_ptr(), space, &mut peers, &mut count) == 0 && count > 0 {
                    for peer in slice::from_raw_parts(peers, count) {
                        hosts.get_mut(peer.rank as usize).into_iter().for_each(|place| *place = Some(host as u32));
                    }
                    libc::free(peers.cast());
                }
            }
            libc::free(names.cast());
        }
        let known = hosts.into_iter().map(|host| Some(host? as usize)).collect::<Option<_>>();
        known.ok_or_else(|| io::Error::other("it doesn't say which host each rank is on"))
    }
}

unsafe extern "C" fn on_card(status: i32, value: *const Value, question: *mut c_void) {
    // SAFETY: `look_up` made the question, which is answered once. The value lasts for this call.
    let (pmix, rank, value) =
        unsafe { (PMIX.wait(), Box::from_raw(question.cast::<Question>()).0.rank, value.as_ref()) };
    let card = match value {
        // Some servers give up on a rank that has not yet called MPI_Init.
        _ if status == ERR_TIMEOUT => match pmix.look_up(rank) {
            Ok(()) => return,
            Err(error) => Err(error),
        },
        Some(&Value { r#type: BYTE_OBJECT, data: [address, len, _] }) if status == 0 && len > 0 => {
            // SAFETY: that is what a byte object holds.
            Ok(unsafe { slice::from_raw_parts(address as *const u8, len) }.into())
        }
        _ => pmix.check("PMIx_Get", status).and(Err(io::Error::other("it is not one of Tutti's"))),
    };
    pmix.deliver.wait()(rank, card);
}

impl Launcher for Pmix {
    fn publish(&self, card: &[u8], deliver: Deliver) -> io::Result<()> {
        self.deliver.get_or_init(|| deliver);
        let value = Value { r#type: BYTE_OBJECT, data: [card.as_ptr() as usize, card.len(), 0] };
        // SAFETY: the library copies the value.
        unsafe {
            self.check("PMIx_Put", (self.put)(GLOBAL, CARD_KEY.as_ptr(), &value))?;
            self.check("PMIx_Commit", (self.commit)())
        }
    }

    fn look_up(&self, rank: u32) -> io::Result<()> {
        let question = Box::into_raw(Box::new(Question(Proc { rank, ..self.me })));
        // SAFETY: the question lasts until `on_card` has it.
        let status = unsafe {
            (self.get_nb)(&raw const (*question).0, CARD_KEY.as_ptr(), ptr::null(), 0, on_card, question.cast())
        };
        self.check("PMIx_Get_nb", status)
    }

    fn abort(&self, status: u8) {
        super::await_reading_of_output();
        // SAFETY: no list of processes stands for the whole job.
        unsafe { (self.abort)(status.into(), c"a rank aborted the job".as_ptr(), ptr::null(), 0) };
    }

    fn leave(&self) {
        // SAFETY: it is given nothing.
        unsafe { (self.finalize)(ptr::null(), 0) };
    }
}

impl fmt::Debug for Pmix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pmix")
    }
}
