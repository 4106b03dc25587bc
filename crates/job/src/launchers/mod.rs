//! What a process needs from whatever started it, and the protocols for getting it.

pub(crate) mod in_process;
pub(crate) mod mpirun;
pub(crate) mod pmi;
#[allow(unsafe_code)]
pub mod pmix;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use rustix::fs::{FileType, fstat};

use crate::{HostMap, Installation};

/// Takes a rank and its card. It is called on any thread, and must not block.
pub type Deliver = Box<dyn Fn(u32, io::Result<Vec<u8>>) + Send + Sync>;

/// The most bytes in a card: PMI's values have at most 1,024 characters.
pub const MAX_CARD: usize = 500;

/// A card is what a process's peers need in order to reach it. Only the job's processes can read it.
pub trait Launcher: fmt::Debug + Send + Sync {
    /// Gives the others this process's card, without waiting for them. Call it at most once.
    fn publish(&self, card: &[u8], deliver: Deliver) -> io::Result<()>;

    /// After publishing, asks for another's card. It is delivered once that process has published it.
    fn look_up(&self, rank: u32) -> io::Result<()>;

    /// Has the launcher end the job, if it wouldn't on seeing this process exit.
    fn abort(&self, _status: u8) {}

    /// Says that this process is about to exit, having finished with MPI.
    fn leave(&self) {}

    /// That which it is part of, if it is Tutti's.
    fn installation(&self) -> Option<Installation> {
        None
    }

    /// Whether it waits for the jobs that its ranks spawn, and passes signals on to them.
    fn adopts_offspring(&self) -> bool {
        false
    }

    /// Whether it watches for a deadlock.
    fn keeps_vigil(&self) -> bool {
        false
    }

    /// Whether the host's shared memory lasts when no rank holds it.
    fn holds_memory(&self) -> bool {
        false
    }
}

/// Waits, for a second at most, until the launcher has read this process's output. Once told to abort, Hydra reads no more.
fn await_reading_of_output() {
    let (start, streams) = (Instant::now(), (io::stdout(), io::stderr()));
    for stream in [streams.1.as_fd(), streams.0.as_fd()] {
        let is_pipe = fstat(stream).is_ok_and(|facts| FileType::from_raw_mode(facts.st_mode) == FileType::Fifo);
        let is_unread = || rustix::io::ioctl_fionread(stream).is_ok_and(|bytes| bytes > 0);
        while is_pipe && is_unread() && start.elapsed() < Duration::from_secs(1) {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// What another launcher tells a process.
pub(crate) struct Introduction {
    /// No other running job has it.
    pub job_name: Vec<u8>,
    pub rank: usize,
    pub hosts: HostMap,
    pub app_number: Option<usize>,
    pub launcher: &'static dyn Launcher,
}
