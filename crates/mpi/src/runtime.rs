//! What one rank has besides its objects: its engine, the call that each thread is in, and the way in which it fails.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::{Arc, Weak};
use std::{fmt, mem};

use parking_lot::Mutex;
use tutti_engine::Narrator;
use tutti_engine::process::{Interface, Process};
use tutti_job::Abi;
use tutti_job::settings::Setting;
use tutti_job::stall::{Finding, Site};

use crate::error::{Attempt, Problem};
use crate::harness::Harness;
use crate::wakers::Wakers;
use crate::{Comm, Error, Result};

/// The exit status of a Rust program that has panicked.
const PANICKED: i32 = 101;
/// A report of a wait must fit in a notice.
const MOST_QUOTED: usize = 300;

/// A function of this crate, and where the program called it.
#[derive(Clone, Copy)]
struct Call(&'static str, &'static Location<'static>);

impl fmt::Display for Call {
    /// A drop has no place in the program.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(name, place) = self;
        if name.contains(' ') { f.write_str(name) } else { write!(f, "{name} at {}:{}", place.file(), place.line()) }
    }
}

static OF_PROCESS: Runtime = Runtime::new(Process::unjoined(), None);

thread_local! {
    /// In a test, each rank is a thread.
    static CURRENT: Cell<&'static Runtime> = const { Cell::new(&OF_PROCESS) };
    /// A walk of the stack, as for C, would miss calls that were inlined.
    static LAST_CALL: Cell<Call> = const { Cell::new(Call("an MPI call", Location::caller())) };
}

pub struct Runtime {
    pub(crate) process: Process,
    harness: Option<Harness>,
    pub(crate) wakers: Wakers,
    pub(crate) parent: Mutex<Option<Comm>>,
    /// For reports: the communicators, each with the call that made it.
    comms: Mutex<Vec<(Weak<tutti_engine::Comm>, Call)>>,
    pub(crate) last_error: Mutex<Option<Error>>,
}

/// Unwinding out of the engine would leave it with buffers whose borrows have ended.
struct Bulkhead(&'static Runtime);

impl Drop for Bulkhead {
    fn drop(&mut self) {
        self.0.end_job(PANICKED, &format!("{} panicked inside {}", self.0.process.who(), LAST_CALL.get()))
    }
}

impl Runtime {
    pub(crate) const fn new(process: Process, harness: Option<Harness>) -> Self {
        Self {
            process,
            harness,
            wakers: Wakers::new(),
            parent: Mutex::new(None),
            comms: Mutex::new(Vec::new()),
            last_error: Mutex::new(None),
        }
    }

    pub(crate) fn current() -> &'static Self {
        CURRENT.get()
    }

    pub(crate) fn make_current(&'static self) {
        CURRENT.set(self);
    }

    /// Every use of the engine goes through this.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn call<T>(&'static self, name: &'static str, work: impl FnOnce() -> Attempt<T>) -> Result<T> {
        let place = Location::caller();
        LAST_CALL.set(Call(name, place));
        let bulkhead = Bulkhead(self);
        let outcome = work();
        mem::forget(bulkhead);
        outcome.map_err(|problem| self.blame(name, place, problem))
    }

    /// The same, for what can't fail.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn enter<T>(&'static self, name: &'static str, work: impl FnOnce() -> T) -> T {
        self.call(name, || Ok(work())).expect("the work has no error")
    }

    #[cold]
    fn blame(&self, name: &'static str, place: &'static Location<'static>, problem: Problem) -> Error {
        let error = problem.in_context(format_args!("{}: {}", self.process.who(), Call(name, place)));
        self.last_error.lock().insert(error).clone()
    }

    /// Has reports name `comm` after the call that this thread is in.
    pub(crate) fn register(&self, comm: &Arc<tutti_engine::Comm>) {
        let mut comms = self.comms.lock();
        if comms.len() == comms.capacity() {
            comms.retain(|(comm, _)| comm.strong_count() > 0);
            let living = comms.len();
            comms.reserve(living);
        }
        comms.push((Arc::downgrade(comm), LAST_CALL.get()));
    }

    /// Runs the program's code where other ranks depend on its end. `place` follows "panicked".
    pub(crate) fn must_not_panic<T>(&self, place: &str, work: impl FnOnce() -> T) -> T {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| self.end_in_panic(place, &*panic))
    }

    pub(crate) fn end_in_panic(&self, place: &str, panic: &dyn Any) -> ! {
        let text = panic.downcast_ref().map(String::as_str).or(panic.downcast_ref().copied());
        self.end_job(PANICKED, &format!("{} panicked{place}: {}", self.process.who(), text.unwrap_or("no message")))
    }

    /// The stack is never unwound, so whatever the engine has borrowed stays where it is.
    pub(crate) fn end_job(&self, status: i32, message: &str) -> ! {
        match &self.harness {
            Some(harness) => harness.fail(message),
            None => self.process.abort(status.into(), message),
        }
    }
}

impl Narrator for Runtime {
    fn call(&self) -> (String, Option<Site>) {
        // A `?` that leaves a function early drops what it has, and that may wait for ever before the error is seen.
        let (call, error) = (LAST_CALL.get(), self.last_error.lock());
        let error = error.as_ref().filter(|_| call.0.contains("drop"));
        let cause = error.map(|error| format!(", after the error \"{:.MOST_QUOTED$}\"", error.to_string()));
        (format!("{call}{}", cause.unwrap_or_default()), None)
    }

    fn find_comm(&self, is_wanted: &dyn Fn(&tutti_engine::Comm) -> bool) -> Option<(Arc<tutti_engine::Comm>, String)> {
        let comms = self.comms.lock().clone();
        let (comm, maker) = comms
            .into_iter()
            .find_map(|(comm, maker)| Some((comm.upgrade().filter(|comm| is_wanted(comm))?, maker)))?;
        Some((comm, if maker.0 == "run" { "the world".into() } else { format!("the communicator from {maker}") }))
    }

    fn allows_threads(&self) -> bool {
        self.harness.as_ref().is_none_or(Harness::has_more_threads)
    }

    fn fail(&self, problem: &str) {
        self.give_up(problem)
    }

    fn announce(&self, finding: Finding) {
        match (&self.harness, finding) {
            (Some(harness), Finding::Proven(report) | Finding::Likely(report)) => harness.fail(&report),
            (_, finding) => self.process.announce(finding),
        }
    }
}

impl Interface for Runtime {
    fn before_start(&self) -> Result<(), String> {
        // The C library has an engine of its own, and whichever started second would be a job of one.
        if let Some(abi) = Abi::ALL.into_iter().find(|abi| self.harness.is_none() && abi.is_loaded()) {
            let library = abi.sonames()[0];
            return Err(format!("this process has {library} as well as the crate tutti-mpi; give C its own ranks"));
        }
        // Checked ranks make exchanges of their own, in which this one would take no part.
        if self.process.settings()?.get(Setting::Check) != 0 {
            return Err("a job with Rust ranks can't be checked; leave out `--check`, and unset TUTTI_CHECK".into());
        }
        Ok(())
    }

    fn give_up(&self, problem: &str) -> ! {
        self.end_job(1, &format!("{}: {problem}", self.process.who()))
    }
}
