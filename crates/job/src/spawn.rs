//! Starts another job from inside one, by running Tutti's launcher. That works alike under any launcher, or none.
//!
//! The two talk on the launcher's standard input: a [`Request`], then [`News::Placed`], then the name of a port for the
//! new job to call. A failure may come at any point.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex, Once, OnceLock};

use serde::{Deserialize, Serialize};

use crate::system::spawn_helper;
use crate::wire::Line;
use crate::{Installation, Job};

/// Holds a job's id and its parents' port.
pub const PARENT_VARIABLE: &str = "TUTTI_PARENT";

/// One program of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct App {
    pub ranks: Option<usize>,
    pub directory: Option<PathBuf>,
    /// The program, then its arguments.
    pub words: Vec<OsString>,
    /// Directories in which to look for the program first.
    pub path: Option<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    /// Its `MPI_APPNUM`, if that is not its place in the job.
    pub number: Option<usize>,
}

/// The hosts for an app, as `mpirun`'s options would give them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Whereabouts {
    pub list: Option<String>,
    pub file: Option<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub apps: Vec<(App, Whereabouts)>,
    /// The id and the host of the spawning job, if Tutti's launcher started it.
    pub elder: Option<(u64, usize)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    Placed { has_other_hosts: bool },
    Failed(String),
}

/// The launchers that this process has started and not yet reaped.
static RUNNING: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

fn count_running(change: isize) {
    let mut running = RUNNING.0.lock().expect("counting doesn't panic");
    *running = running.wrapping_add_signed(change);
    RUNNING.1.notify_all();
}

/// A job that has yet to call its port. Once this is dropped, its launcher tells the user of any failure itself.
pub struct Unborn {
    line: UnixStream,
    obituary: Arc<OnceLock<String>>,
}

impl Unborn {
    /// Why it will never call.
    pub fn obituary(&self) -> Option<&String> {
        self.obituary.get()
    }
}

impl Drop for Unborn {
    fn drop(&mut self) {
        let _ = self.line.shutdown(std::net::Shutdown::Both);
    }
}

impl Job {
    /// Blocks until the launcher knows where the job goes. `open_port` is told whether other hosts must reach the port,
    /// and gives its name. `on_end` is called on another thread.
    pub fn spawn(
        &self,
        apps: Vec<(App, Whereabouts)>,
        open_port: impl FnOnce(bool) -> io::Result<String>,
        on_end: impl FnOnce() + Send + 'static,
    ) -> io::Result<Unborn> {
        let (program, (ours, theirs)) = (self.spawner(), UnixStream::pair()?);
        let unborn = Unborn { line: ours.try_clone()?, obituary: Arc::default() };
        // In a group of its own, it is not ended with this job.
        let started = Command::new(&program).arg("spawn").stdin(OwnedFd::from(theirs)).process_group(0).spawn();
        let mut launcher = started.map_err(|error| io::Error::other(format!("can't run {program:?}: {error}")))?;
        let elder = self.launcher.adopts_offspring().then(|| (self.roster.id(), self.roster.host()));
        let mut line = Line::new(ours);
        let talk = || {
            line.say(&Request { apps, elder })?;
            match line.hear()? {
                News::Placed { has_other_hosts } => line.say(&open_port(has_other_hosts)?),
                News::Failed(problem) => Err(io::Error::other(problem)),
            }
        };
        let (talked, kept) = (talk(), unborn.obituary.clone());
        self.outlast_offspring();
        count_running(1);
        let follow = move || {
            let said = if let Ok(News::Failed(problem)) = line.hear() { Some(problem) } else { None };
            kept.get_or_init(|| said.unwrap_or("its processes have ended without all calling MPI_Init".into()));
            on_end();
            drop(line);
            // This fails if the program has reaped it.
            let _ = launcher.wait();
            count_running(-1);
        };
        spawn_helper("tutti-spawn", follow).inspect_err(|_| count_running(-1)).and(talked).map(|()| unborn)
    }

    /// A Rust program is part of no installation, so it takes that of its `mpirun`, or else the one on the path.
    fn spawner(&self) -> PathBuf {
        let installations = [Installation::of_this_library().ok(), self.launcher.installation()].into_iter().flatten();
        installations.map(|tutti| tutti.program("tutti")).find(|program| program.exists()).unwrap_or("tutti".into())
    }

    /// Other launchers kill what a job leaves behind, so under those a process waits for its offspring as it exits.
    fn outlast_offspring(&self) {
        static REGISTERED: Once = Once::new();
        if self.is_guest() {
            let wait = || {
                drop(RUNNING.1.wait_while(RUNNING.0.lock().expect("counting doesn't panic"), |running| *running > 0))
            };
            REGISTERED.call_once(|| self.at_exit(wait));
        }
    }
}

/// The most processes, up to `most`, that a list such as `1,4:16:4` allows.
pub fn soft_count(list: &str, most: usize) -> Option<usize> {
    let best = |triplet: &str| {
        let numbers: Vec<i64> =
            triplet.split(':').map(|number| number.trim().parse::<i32>().ok().map(i64::from)).collect::<Option<_>>()?;
        let (first, last, step) = match numbers[..] {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] if step != 0 => (first, last, step),
            _ => return None,
        };
        let (lowest, highest) = (first.min(last), first.max(last).min(most as i64));
        Some(Some(highest - (highest - first).rem_euclid(step)).filter(|&count| count >= lowest.max(1)))
    };
    list.split(',').map(best).collect::<Option<Vec<_>>>()?.into_iter().flatten().max().map(|count| count as usize)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_soft_spawn_gets_the_most_that_its_list_allows() {
        for (list, expected) in [
            ("3", Some(3)),
            ("1:20", Some(10)),
            ("2:20:3, 1", Some(8)),
            ("21:1:-4", Some(9)),
            ("11:20", None),
            ("x", None),
        ] {
            assert_eq!(super::soft_count(list, 10), expected, "{list}");
        }
    }
}
