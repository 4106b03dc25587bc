//! Tests of an installation, as its users meet it: real compilers, real processes.

mod checking;
mod cluster;
mod commands;
mod debuggers;
mod docs;
mod dynamic;
mod fortran;
mod gpu;
mod hostile;
mod hosts;
mod launcher;
mod layout;
mod migrating;
mod packages;
mod profile;
mod programs;
mod redirection;
mod rust;
mod stalls;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tutti_job::{Abi, Installation};
use xtask::{Ended, Finish, Run, source};

static TUTTI: LazyLock<Installation> = LazyLock::new(|| xtask::install::stage(&Abi::ALL).unwrap());

/// An empty directory to build and run in, which the test hosts can see.
struct Workshop(TempDir);

impl Workshop {
    fn new() -> Self {
        Self(TempDir::new_in(xtask::work_directory("workshops").unwrap()).unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Compiles a file of the repository, and returns the program.
    fn compile(&self, file: &str, abi: Abi, flags: &[&str]) -> PathBuf {
        let (file, mut mpicc) = (source(file), Command::new(TUTTI.program("mpicc")));
        let program = self.0.path().join(file.file_stem().unwrap());
        mpicc.arg(format!("--abi={}", abi.name())).args(["-O1", "-pthread", "-Wall", "-Werror"]).arg(file).args(flags);
        mpicc.arg("-o").arg(&program).run().unwrap();
        program
    }

    fn mpirun(&self, ranks: usize) -> Command {
        let mut mpirun = xtask::mpirun(&TUTTI, ranks, 120);
        mpirun.current_dir(&self.0);
        mpirun
    }

    /// Runs a shell script on each rank.
    fn script(&self, ranks: usize, script: &str) -> Ended {
        self.mpirun(ranks).args(["sh", "-c", script]).finish().unwrap()
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The lines of a job that succeeded in silence, sorted.
#[track_caller]
fn lines(ended: Ended) -> Vec<String> {
    assert!(ended.status == 0 && ended.errors.is_empty(), "{ended}");
    let mut lines: Vec<_> = ended.output.lines().map(String::from).collect();
    lines.sort();
    lines
}

#[track_caller]
fn assert_fails(ended: &Ended, status: i32, words: &[&str]) {
    assert!(ended.status == status && words.iter().all(|words| ended.errors.contains(words)), "{ended}");
}
