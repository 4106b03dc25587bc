//! One process's use of MPI: when its engine starts, when it may exit, and how it ends a job.

use std::io::Write;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tutti_job::settings::{Setting, Settings};
use tutti_job::stall::Finding;
use tutti_job::{Job, Stage, system};

use crate::{Engine, Group, Narrator, Transport};

/// The error is a sentence for the user.
type Result<T> = std::result::Result<T, String>;

/// The binding that the program calls.
pub trait Interface: Narrator {
    /// May refuse to join the job.
    fn before_start(&self) -> Result<()>;

    fn after_start(&self, _engine: &'static Engine) {}

    /// The last user has finished, so the process may be about to exit.
    fn before_parting(&self) {}

    /// The transport can't go on. This ends the job.
    fn give_up(&self, problem: &str) -> !;
}

/// Where the world model stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Before,
    During,
    After,
}

struct Users {
    phase: Phase,
    sessions: usize,
}

/// An interface keeps one for as long as the process runs. Its engine starts with its first user.
pub struct Process {
    settings: OnceLock<Result<Arc<Settings>>>,
    job: OnceLock<Job>,
    engine: OnceLock<&'static Engine>,
    users: Mutex<Users>,
}

impl Process {
    /// One that will take the place that the environment describes.
    pub const fn unjoined() -> Self {
        let users = Mutex::new(Users { phase: Phase::Before, sessions: 0 });
        Self { settings: OnceLock::new(), job: OnceLock::new(), engine: OnceLock::new(), users }
    }

    pub fn in_job(job: Job) -> Self {
        Self { job: job.into(), ..Self::unjoined() }
    }

    pub fn settings(&self) -> Result<&Arc<Settings>> {
        self.settings.get_or_init(|| Settings::read(std::env::vars_os()).map(Arc::new)).as_ref().map_err(String::clone)
    }

    #[inline(always)]
    pub fn engine(&self) -> Option<&'static Engine> {
        self.engine.get().copied()
    }

    pub fn phase(&self) -> Phase {
        self.users.lock().phase
    }

    /// If in doubt, it has.
    pub fn has_sessions(&self) -> bool {
        self.users.try_lock().is_none_or(|users| users.sessions > 0)
    }

    /// Gives nothing if the world model has begun before.
    pub fn begin_world(&'static self, interface: &'static dyn Interface) -> Result<Option<&'static Engine>> {
        let mut is_first = false;
        let engine = self.update(interface, |users| {
            is_first = users.phase == Phase::Before;
            users.phase = if is_first { Phase::During } else { users.phase };
        })?;
        Ok(is_first.then_some(engine))
    }

    pub fn end_world(&'static self, interface: &'static dyn Interface) -> Result<&'static Engine> {
        self.update(interface, |users| users.phase = Phase::After)
    }

    /// Counts a session as opened or as closed.
    pub fn count_session(&'static self, interface: &'static dyn Interface, change: isize) -> Result<&'static Engine> {
        self.update(interface, |users| users.sessions = users.sessions.wrapping_add_signed(change))
    }

    /// Records a change in who uses MPI. Once the last has finished, the process may exit.
    fn update(&self, interface: &'static dyn Interface, change: impl FnOnce(&mut Users)) -> Result<&'static Engine> {
        let mut users = self.users.lock();
        let started = self.engine().map_or_else(|| self.start(interface), Ok)?;
        let engine = *self.engine.get_or_init(|| started);
        change(&mut users);
        if users.phase != Phase::During && users.sessions == 0 {
            interface.before_parting();
            engine.part();
        }
        engine.job().set_stage(match *users {
            Users { phase: Phase::During, .. } => Stage::InWorld,
            Users { sessions: 1.., .. } => Stage::InSession,
            Users { phase: Phase::After, .. } => Stage::Finalized,
            Users { phase: Phase::Before, .. } => Stage::Idle,
        });
        Ok(engine)
    }

    fn start(&self, interface: &'static dyn Interface) -> Result<&'static Engine> {
        interface.before_start()?;
        let job = self.job.get().cloned().map_or_else(Job::join, Ok).map_err(|error| error.to_string())?;
        let (job, settings) = (self.job.get_or_init(|| job), self.settings()?);
        let on_failure = Arc::new(|problem: String| interface.give_up(&problem));
        let transport = Transport::open(job, settings, on_failure).map_err(|error| error.to_string())?;
        let engine = Engine::start(job.clone(), settings.clone(), transport)?;
        engine.set_narrator(interface);
        interface.after_start(engine);
        Ok(engine)
    }

    /// This process, as messages name it.
    pub fn who(&self) -> String {
        let host = tutti_job::host_name();
        match self.job.get() {
            Some(job) => format!("rank {} on {host}", job.rank),
            None => format!("process {} on {host}", std::process::id()),
        }
    }

    /// Ends the job with `code`. Of ranks that fail together, only the first on each host is heard.
    pub fn abort(&self, code: i64, message: &str) -> ! {
        system::flush_c_streams();
        let job = self.job.get();
        if job.is_some_and(|job| !job.roster.claim_failure()) {
            // The launcher ends this process as soon as the first has spoken.
            std::thread::sleep(Duration::from_secs(2));
        }
        complain(message);
        // A code that is not 0 must not turn into a status that is.
        let status = if code as u8 == 0 { (code != 0).into() } else { code as u8 };
        if let Some(job) = job {
            job.set_stage(Stage::Aborted);
            job.launcher.abort(status);
        }
        system::exit_now(status)
    }

    /// Does what `mpirun` would with a `finding`.
    pub fn announce(&self, finding: Finding) {
        let ends_job = self.settings().is_ok_and(|settings| settings.show(Setting::Deadlock) == "end");
        match finding {
            Finding::Proven(report) if ends_job => self.abort(1, &report),
            Finding::Proven(report) | Finding::Likely(report) => complain(&report),
            Finding::Survey(_) => {}
        }
    }
}

fn complain(message: &str) {
    let _ = std::io::stderr().write_all(format!("tutti: {message}\n").as_bytes());
}

/// The sets of processes that every session knows (MPI 5.0, section 11.3.2).
pub const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

impl Engine {
    pub fn process_set(&self, name: &[u8]) -> Option<Group> {
        let index = PROCESS_SETS.iter().position(|set| set.as_bytes().eq_ignore_ascii_case(name))?;
        Some(if index == 0 { Group::span(0, self.job().size()) } else { Group::span(self.job().rank, 1) })
    }
}
