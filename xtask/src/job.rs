use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use anyhow::{Context, Result};
use tutti_job::Installation;

/// A time limit. Add the program and its arguments.
pub fn limited(seconds: u32) -> Command {
    let mut command = Command::new("timeout");
    command.args(["-k", "5", &seconds.to_string()]);
    command
}

/// An `mpirun` under a time limit. Add the program and its arguments, then [`Finish::finish`] it.
pub fn mpirun(installation: &Installation, ranks: usize, seconds: u32) -> Command {
    let mut command = limited(seconds);
    command.arg(installation.program("mpirun")).args(["-n", &ranks.to_string()]);
    command
}

/// How a command ended.
#[derive(Debug)]
pub struct Ended {
    /// As a shell gives it.
    pub status: i32,
    pub output: String,
    pub errors: String,
}

pub trait Finish {
    /// Runs a command that may fail.
    fn finish(&mut self) -> Result<Ended>;
}

impl Finish for Command {
    fn finish(&mut self) -> Result<Ended> {
        let ended = self.output().with_context(|| format!("can't run {:?}", self.get_program()))?;
        let [output, errors] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ok(Ended { status: ended.status.code().unwrap_or(128 + ended.status.signal().unwrap_or(0)), output, errors })
    }
}

impl Ended {
    pub fn timed_out(&self) -> bool {
        self.status == 124
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}exit status {}", self.output, self.errors, self.status)
    }
}
