//! What the Makefile's targets do, and what the tests share with them.

#![forbid(unsafe_code)]

mod bed;
pub mod bench;
pub mod chart;
pub mod conformance;
pub mod gpu;
pub mod install;
mod job;
pub mod ladder;
pub mod packages;
mod programs;
pub mod soak;
mod tally;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

pub use self::bed::Bed;
pub use self::job::{Ended, Finish, limited, mpirun};

/// A path in the repository. That is found at run time, since several clones may share one build.
pub fn source(path: &str) -> PathBuf {
    let start = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).or_else(|| env::current_dir().ok());
    let root = start.iter().flat_map(|start| start.ancestors()).find(|directory| directory.join("xtask").is_dir());
    root.expect("this must be run in Tutti's repository").join(path)
}

/// A path among cargo's outputs.
pub fn target(path: &str) -> PathBuf {
    source("").join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into())).join(path)
}

/// Makes a directory among cargo's outputs.
pub fn work_directory(name: &str) -> Result<PathBuf> {
    let directory = target(name);
    fs::create_dir_all(&directory)?;
    Ok(directory)
}

/// Runs a command that must succeed.
pub trait Run {
    fn run(&mut self) -> Result<()>;
    /// Returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output =
            self.stderr(Stdio::inherit()).output().with_context(|| format!("can't run {:?}", self.get_program()))?;
        ensure!(output.status.success(), "{self:?} ended with {}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }
}
