//! The process's one engine, and its standing in the job.

use std::io::Write;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tutti_engine::{Engine, Transport};
use tutti_job::settings::Settings;
use tutti_job::{Abi, Job, Stage};

use crate::abi::ABI;
use crate::error::{Error, Result};
use crate::narrator::Narrator;
use crate::{boundary, c};

static JOB: OnceLock<Job> = OnceLock::new();
static ENGINE: OnceLock<&'static Engine> = OnceLock::new();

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

static USERS: Mutex<Users> = Mutex::new(Users { phase: Phase::Before, sessions: 0 });

pub fn settings() -> Result<&'static Arc<Settings>> {
    static SETTINGS: OnceLock<std::result::Result<Arc<Settings>, String>> = OnceLock::new();
    let settings = SETTINGS.get_or_init(|| Settings::read(std::env::vars_os()).map(Arc::new));
    settings.as_ref().map_err(|problem| Error::new(c::ERR_OTHER, problem))
}

#[inline(always)]
pub fn engine() -> Result<&'static Engine> {
    ENGINE.get().copied().ok_or_else(not_running)
}

#[cold]
pub fn not_running() -> Error {
    match phase() {
        Phase::After => Error::new(c::ERR_OTHER, "MPI_Finalize has already been called; move the call before it"),
        _ => Error::new(c::ERR_OTHER, "MPI is not initialized; call MPI_Init first"),
    }
}

pub fn phase() -> Phase {
    USERS.lock().phase
}

pub fn has_sessions() -> bool {
    USERS.try_lock().is_none_or(|users| users.sessions > 0)
}

/// Records a change in who uses MPI, starting the engine if this is the first. Once the last has finished,
/// the process may exit.
fn update(change: impl FnOnce(&mut Users) -> Result<()>) -> Result<&'static Engine> {
    let mut users = USERS.lock();
    if ENGINE.get().is_none() {
        let started = start()?;
        ENGINE.get_or_init(|| started);
    }
    change(&mut users)?;
    let engine = ENGINE.wait();
    if users.phase != Phase::During && users.sessions == 0 {
        crate::calls::close_ports();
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

fn start() -> Result<&'static Engine> {
    std::panic::set_hook(Box::new(|panic| {
        abort(c::ERR_INTERN, &format!("{}: MPI_ERR_INTERN: this is a fault in Tutti, please report it: {panic}", who()))
    }));
    if let Some(other) = Abi::ALL.into_iter().find(|&other| other != ABI && boundary::has_loaded(other.sonames()[0])) {
        let (own, other) = (ABI.name(), other.name());
        let text = format_args!(
            "the program has parts built for the {own} ABI and for the {other} one; build all with one `mpicc --abi`"
        );
        return Err(Error::new(c::ERR_OTHER, text));
    }
    let job = JOB.get().cloned().map_or_else(Job::join, Ok).map_err(|error| Error::new(c::ERR_OTHER, error))?;
    let (job, settings) = (JOB.get_or_init(|| job), settings()?);
    let on_failure = Arc::new(|problem| abort(c::ERR_OTHER, &format!("{}: {problem}", who())));
    let transport = Transport::open(job, settings, on_failure).map_err(|error| Error::new(c::ERR_OTHER, error))?;
    let engine = Engine::start(job.clone(), settings.clone(), transport);
    let engine = engine.map_err(|problem| Error::new(c::ERR_OTHER, problem))?;
    engine.set_narrator(&Narrator);
    crate::recorder::start(engine);
    Ok(engine)
}

pub fn begin_world() -> Result<&'static Engine> {
    update(|users| match users.phase {
        Phase::Before => {
            users.phase = Phase::During;
            Ok(())
        }
        _ => {
            Err(Error::new(c::ERR_OTHER, "MPI_Init has already been called; use MPI_Initialized, or MPI_Session_init"))
        }
    })
}

pub fn end_world() -> Result<&'static Engine> {
    update(|users| {
        users.phase = Phase::After;
        Ok(())
    })
}

/// Counts a session as opened or as closed.
pub fn count_session(change: isize) -> Result<&'static Engine> {
    update(|users| {
        users.sessions = users.sessions.wrapping_add_signed(change);
        Ok(())
    })
}

/// This process, as messages name it.
pub fn who() -> String {
    let host = tutti_job::host_name();
    match JOB.get() {
        Some(job) => format!("rank {} on {host}", job.rank),
        None => format!("process {} on {host}", std::process::id()),
    }
}

/// Ends the job with `code`. Of ranks that fail together, only the first on each host is heard.
pub fn abort(code: i64, message: &str) -> ! {
    boundary::flush_c_streams();
    let job = JOB.get();
    if job.is_some_and(|job| !job.roster.claim_failure()) {
        // The launcher ends this process as soon as the first has spoken.
        std::thread::sleep(Duration::from_secs(2));
    }
    let _ = std::io::stderr().write_all(format!("tutti: {message}\n").as_bytes());
    // A code that is not 0 must not turn into a status that is.
    let status = if code as u8 == 0 { (code != 0).into() } else { code as u8 };
    if let Some(job) = job {
        job.set_stage(Stage::Aborted);
        job.launcher.abort(status);
    }
    boundary::exit_now(status)
}
