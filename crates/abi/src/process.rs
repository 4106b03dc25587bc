//! The process's one engine, and its standing in the job.

use std::sync::Arc;

use tutti_engine::Engine;
pub use tutti_engine::process::Phase;
use tutti_engine::process::{Interface, Process};
use tutti_job::Abi;
use tutti_job::settings::Settings;

use crate::abi::ABI;
use crate::c;
use crate::error::{Error, Result};
use crate::narrator::Narrator;

pub static PROCESS: Process = Process::unjoined();

impl Interface for Narrator {
    fn before_start(&self) -> std::result::Result<(), String> {
        std::panic::set_hook(Box::new(|panic| {
            let text = format!("{}: MPI_ERR_INTERN: this is a fault in Tutti, please report it: {panic}", who());
            abort(c::ERR_INTERN, &text)
        }));
        let Some(other) = Abi::ALL.into_iter().find(|&other| other != ABI && other.is_loaded()) else { return Ok(()) };
        let (own, other) = (ABI.name(), other.name());
        Err(format!(
            "the program has parts built for the {own} ABI and for the {other} one; build all with one `mpicc --abi`"
        ))
    }

    fn after_start(&self, engine: &'static Engine) {
        crate::observer::start(engine);
    }

    fn before_parting(&self) {
        crate::checker::conclude();
        crate::calls::close_ports();
    }

    fn give_up(&self, problem: &str) -> ! {
        abort(c::ERR_OTHER, &format!("{}: {problem}", who()))
    }
}

fn other(problem: String) -> Error {
    Error::new(c::ERR_OTHER, problem)
}

pub fn settings() -> Result<&'static Arc<Settings>> {
    PROCESS.settings().map_err(other)
}

#[inline(always)]
pub fn engine() -> Result<&'static Engine> {
    PROCESS.engine().ok_or_else(not_running)
}

#[cold]
pub fn not_running() -> Error {
    match phase() {
        Phase::After => Error::new(c::ERR_OTHER, "MPI_Finalize has already been called; move the call before it"),
        _ => Error::new(c::ERR_OTHER, "MPI is not initialized; call MPI_Init first"),
    }
}

pub fn phase() -> Phase {
    PROCESS.phase()
}

pub fn has_sessions() -> bool {
    PROCESS.has_sessions()
}

pub fn begin_world() -> Result<&'static Engine> {
    let again = || other("MPI_Init has already been called; use MPI_Initialized, or MPI_Session_init".into());
    PROCESS.begin_world(&Narrator).map_err(other)?.ok_or_else(again)
}

pub fn end_world() -> Result<()> {
    PROCESS.end_world(&Narrator).map(drop).map_err(other)
}

/// Counts a session as opened or as closed.
pub fn count_session(change: isize) -> Result<()> {
    PROCESS.count_session(&Narrator, change).map(drop).map_err(other)
}

pub fn who() -> String {
    PROCESS.who()
}

pub fn abort(code: i64, message: &str) -> ! {
    PROCESS.abort(code, message)
}
