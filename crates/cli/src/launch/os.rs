//! The launcher's signals and child processes, as Linux has them.

use std::ffi::OsString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;

use anyhow::{Result, ensure};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::{CpuSet, sched_setaffinity};

/// The signals that end the job, once the ranks have had their chance to act on them.
pub const ENDING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
const OTHERS: [Signal; 6] = [Signal::CHILD, Signal::TSTP, Signal::CONT, Signal::USR1, Signal::USR2, Signal::ALARM];

/// While this exists, the signals above wait to be asked for.
pub struct Signals(libc::sigset_t, OwnedFd);

fn set_of(signals: impl IntoIterator<Item = Signal>) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: the first call initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), signal.as_raw()));
        set.assume_init()
    }
}

fn mask(how: i32, set: &libc::sigset_t) {
    // SAFETY: it only reads the set.
    unsafe { libc::pthread_sigmask(how, set, ptr::null_mut()) };
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: it only fills in the action, for which zeroes are valid too.
    unsafe {
        libc::sigaction(signal.as_raw(), ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

impl Signals {
    /// Call it before starting any thread. A signal that was ignored, as under `nohup`, stays so.
    pub fn take_over() -> io::Result<Self> {
        // SAFETY: no handler is involved. Were it ignored, the kernel would discard the ranks' statuses.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let set = set_of(ENDING.into_iter().filter(|&signal| !is_ignored(signal)).chain(OTHERS));
        mask(libc::SIG_BLOCK, &set);
        // Reading the terminal from the background then fails, instead of stopping the launcher.
        mask(libc::SIG_BLOCK, &set_of([Signal::TTIN]));
        // SAFETY: it only reads the set, and what it returns is ours.
        match unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: as above.
            descriptor => Ok(Self(set, unsafe { OwnedFd::from_raw_fd(descriptor) })),
        }
    }

    /// A signal that has come, if any. The descriptor is readable while there is one.
    pub fn take(&self) -> Option<Signal> {
        // The record starts with the signal's number.
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.1, &mut record).ok()?;
        Signal::from_named_raw(i32::from_ne_bytes(*record.first_chunk()?))
    }

    pub fn give_back(&self) {
        mask(libc::SIG_UNBLOCK, &self.0);
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.1.as_fd()
    }
}

/// Keeps a helper program from the terminal's signals, and from outliving the launcher.
pub fn detach(command: &mut Command) -> &mut Command {
    let prepare = || {
        mask(libc::SIG_SETMASK, &set_of([]));
        Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?)
    };
    // SAFETY: it only makes system calls.
    unsafe { command.process_group(0).pre_exec(prepare) }
}

/// The launcher must have no other thread yet.
pub fn adopt_variables(variables: Vec<(OsString, OsString)>) {
    // SAFETY: there is one thread.
    variables.into_iter().for_each(|(name, value)| unsafe { std::env::set_var(name, value) });
}

/// A child that has ended since the last call, with its status.
pub fn reap() -> Option<(Pid, i32)> {
    process::wait(WaitOptions::NOHANG).ok()?.map(|(process, status)| (process, status.as_raw()))
}

/// Such as "signal 11 (Segmentation fault)".
pub fn describe(signal: i32) -> String {
    // SAFETY: it returns a string for any number, which is copied before any other call.
    format!("signal {signal} ({})", unsafe { std::ffi::CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy())
}

/// The local time, such as "Sat Jan  2 14:05:09 2027".
pub fn date() -> String {
    let (mut parts, mut text) = (MaybeUninit::zeroed(), [0_u8; 64]);
    // SAFETY: the first call fills in the parts, for which zeroes are valid too, and the second keeps within the text.
    let len = unsafe {
        libc::localtime_r(&libc::time(ptr::null_mut()), parts.as_mut_ptr());
        libc::strftime(text.as_mut_ptr().cast(), text.len(), c"%a %b %e %T %Y".as_ptr(), parts.as_ptr())
    };
    String::from_utf8_lossy(&text[..len]).into()
}

/// From `<fcntl.h>`.
const F_SETSIG: i32 = 10;
/// What the launcher needs besides the ranks' descriptors and its daemons'.
const OWN_DESCRIPTORS: usize = 32;

/// The ranks, and whatever they start, as one process group that doesn't outlive the launcher.
///
/// The ranks inherit the reading end of a pipe that only the launcher could write to. When that end sees the other
/// close, however the launcher ended, the kernel sends the group SIGKILL.
pub struct Family {
    /// By local rank, for those still running.
    members: Vec<Option<Pid>>,
    group: Option<Pid>,
    lifeline: (OwnedFd, OwnedFd),
    /// The user's limit on open files, which the ranks keep.
    open_files: Rlimit,
}

impl Family {
    /// Every member inherits `shared`. The launcher will hold `descriptors` for them.
    pub fn new(shared: BorrowedFd<'_>, descriptors: usize) -> Result<Self> {
        let open_files = process::getrlimit(Resource::Nofile);
        let (needed, most) = ((descriptors + OWN_DESCRIPTORS) as u64, open_files.maximum.unwrap_or(u64::MAX));
        ensure!(
            needed <= most,
            "this many ranks need {needed} open files, but the limit is {most}; raise `ulimit -Hn`"
        );
        process::setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;
        let lifeline = pipe_with(PipeFlags::CLOEXEC)?;
        fcntl_setfd(&lifeline.0, FdFlags::empty())?;
        fcntl_setfd(shared, FdFlags::empty())?;
        Ok(Self { members: Vec::new(), group: None, lifeline, open_files })
    }

    /// Starts the next rank, on `processors` if they are given. The launcher must have no other thread yet.
    ///
    /// It doesn't wait for the program to load, so ranks start side by side. If loading fails, the new process gives the
    /// error to `explain`, and exits with the status that this returns.
    pub fn spawn(
        &mut self,
        mut command: Command,
        variables: impl Iterator<Item = (OsString, OsString)>,
        processors: &[usize],
        explain: impl FnOnce(io::Error) -> u8,
    ) -> io::Result<()> {
        let launcher = process::getpid();
        // SAFETY: with one thread, the child may do all that the parent could.
        let Some(member) = Pid::from_raw(match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            forked => forked,
        }) else {
            // Having `command` set them would copy every other variable too.
            adopt_variables(variables.collect());
            let status = explain(self.become_member(launcher, processors).map_or_else(Into::into, |()| command.exec()));
            // SAFETY: it has no preconditions, and skips the destructors that belong to the launcher.
            unsafe { libc::_exit(status.into()) }
        };
        // Both sides set the group, since either may come first.
        let _ = process::setpgid(Some(member), self.group);
        self.members.push(Some(member));
        if self.group.is_none() {
            self.group = Some(member);
            self.control_lifeline(libc::F_SETOWN, -member.as_raw_pid());
            self.control_lifeline(F_SETSIG, libc::SIGKILL);
            self.control_lifeline(libc::F_SETFL, libc::O_ASYNC);
        }
        Ok(())
    }

    fn become_member(&self, launcher: Pid, processors: &[usize]) -> rustix::io::Result<()> {
        process::setpgid(None, self.group)?;
        // This covers a rank that leaves the group, and the moment before the lifeline is tied.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(launcher) {
            return Err(Errno::SRCH);
        }
        let mut affinity = CpuSet::new();
        processors.iter().for_each(|&processor| affinity.set(processor));
        // This fails if there are none or a sandbox forbids it, and the job is right without it.
        let _ = sched_setaffinity(None, &affinity);
        mask(libc::SIG_SETMASK, &set_of([]));
        process::setrlimit(Resource::Nofile, self.open_files)
    }

    fn control_lifeline(&self, operation: i32, value: i32) {
        // SAFETY: each operation used here takes a number.
        unsafe { libc::fcntl(self.lifeline.0.as_raw_fd(), operation, value) };
    }

    /// The local rank of a process that has been reaped, if it was a member.
    pub fn forget(&mut self, process: Pid) -> Option<usize> {
        self.members.iter().position(|&member| member == Some(process)).inspect(|&rank| self.members[rank] = None)
    }

    pub fn has_ended(&self, member: usize) -> bool {
        self.members[member].is_none()
    }

    /// Signals each process once. A member that has not been reaped keeps its id, and its group's, from being reused.
    pub fn signal(&self, signal: Signal) {
        let (inside, outside): (Vec<Pid>, Vec<Pid>) =
            self.members.iter().flatten().partition(|&&member| process::getpgid(Some(member)).ok() == self.group);
        self.group.filter(|_| !inside.is_empty()).inspect(|&group| _ = process::kill_process_group(group, signal));
        outside.into_iter().for_each(|member| _ = process::kill_process(member, signal));
    }

    /// Lets whatever the ranks left running in the background go on.
    pub fn release(&self) {
        self.control_lifeline(libc::F_SETFL, 0);
    }
}

impl Drop for Family {
    /// Cuts the lifeline while our own reading end is still open, since the ranks that held theirs may be gone.
    fn drop(&mut self) {
        let _ = rustix::io::write(&self.lifeline.1, b"!");
    }
}
