//! Runs a job inside a test, with a thread and an engine for each rank.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::{fs, thread};

use tutti_engine::process::Process;
use tutti_job::topology::usable_cores;
use tutti_job::{HostMap, Job, MAX_LOCAL_RANKS};

use crate::runtime::Runtime;
use crate::{AnyError, Comm, run};

/// As for a program's main thread.
const STACK_BYTES: usize = 8 << 20;

/// One rank's link to its test.
pub(crate) struct Harness {
    /// No other rank's has it, and Linux keeps all of it.
    thread_name: String,
    report: Box<dyn Fn(String) + Send + Sync>,
}

impl Harness {
    pub fn fail(&self, message: &str) -> ! {
        (self.report)(message.into());
        loop {
            thread::park();
        }
    }

    /// A thread that is given no name has its parent's.
    pub fn has_more_threads(&self) -> bool {
        let is_ours = |thread: &fs::DirEntry| {
            fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name.trim_end() == self.thread_name)
        };
        fs::read_dir("/proc/self/task").map_or(true, |threads| threads.flatten().filter(is_ours).count() > 1)
    }
}

/// Runs `body` as each of `ranks` ranks, and returns their results in order. It needs no `mpirun`, so it works under plain
/// `cargo test`, beside any number of other tests.
///
/// ```
/// let sums = tutti_mpi::test(4, |world| Ok(world.all_reduce_one(world.rank(), tutti_mpi::Sum)?));
/// assert_eq!(sums, [6; 4]);
/// ```
///
/// The ranks are threads, so they share statics. What a job takes of memory, and its one descriptor, last as long as the
/// process. So do the other ranks of one that has failed, asleep in their calls, which is why `body` can't borrow.
///
/// # Panics
///
/// With the rank's message as soon as one panics or returns an error, and with the report if they deadlock.
#[track_caller]
pub fn test<R: Send + 'static>(
    ranks: usize,
    body: impl Fn(&Comm) -> Result<R, AnyError> + Send + Sync + 'static,
) -> Vec<R> {
    static THREADS: AtomicU32 = AtomicU32::new(0);
    assert!((1..=MAX_LOCAL_RANKS).contains(&ranks), "ranks is {ranks}, but must be from 1 to {MAX_LOCAL_RANKS}");
    let jobs = Job::in_process(&HostMap::even(1, ranks), usable_cores(), |_| Default::default());
    let (body, (sender, endings)) = (Arc::new(body), channel());
    for job in jobs.expect("there is no room for the job's memory") {
        let (rank, body, success, failure) = (job.rank, body.clone(), sender.clone(), sender.clone());
        let thread_name = format!("rank {rank} {:x}", THREADS.fetch_add(1, Relaxed) % (1 << 16));
        let thread = thread::Builder::new().name(thread_name.clone()).stack_size(STACK_BYTES);
        let harness = Harness { thread_name, report: Box::new(move |message| _ = failure.send(Err(message))) };
        let runtime: &Runtime = Box::leak(Box::new(Runtime::new(Process::in_job(job), Some(harness))));
        let started = thread.spawn(move || {
            runtime.make_current();
            _ = success.send(Ok((rank, run(&*body))));
        });
        started.expect("there is no room for a rank's thread");
    }
    match endings.iter().take(ranks).collect::<Result<std::collections::BTreeMap<_, _>, _>>() {
        Ok(results) => results.into_values().collect(),
        Err(message) => panic!("{message}"),
    }
}
