//! What a process does only once it is exiting and has finished with MPI. Until then it may open another session.
//!
//! One that exits without finalizing does none of it, which other launchers take as a failure.

use std::sync::{Mutex, MutexGuard};

use crate::{Job, Stage, system};

type Action = Box<dyn FnOnce() + Send>;

struct Farewell {
    /// A forked child has another id, and leaves all this to its parent.
    process: u32,
    is_exiting: bool,
    actions: Vec<(Job, Action)>,
}

static FAREWELL: Mutex<Farewell> = Mutex::new(Farewell { process: 0, is_exiting: false, actions: Vec::new() });

fn lock() -> MutexGuard<'static, Farewell> {
    FAREWELL.lock().expect("no action panics")
}

impl Job {
    /// Actions run in the reverse of the order in which they were added.
    pub fn at_exit(&self, action: impl FnOnce() + Send + 'static) {
        extern "C" fn on_exit() {
            lock().is_exiting = true;
            take_if_due();
        }
        let mut farewell = lock();
        farewell.process = std::process::id();
        farewell.actions.push((self.clone(), Box::new(action)));
        // Each action gets a handler, so that it runs before those of its library.
        system::at_exit(on_exit);
    }
}

/// The program may finalize from an exit handler that runs after ours.
pub(crate) fn take_if_due() {
    let mut farewell = lock();
    let is_due =
        |(job, _): &mut (Job, Action)| matches!(job.roster.stage(job.local_rank), Stage::Finalized | Stage::Idle);
    if farewell.is_exiting && farewell.process == std::process::id() {
        while let Some((_, action)) = farewell.actions.pop_if(is_due) {
            action();
        }
    }
}
