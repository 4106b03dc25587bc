//! The tests of GPU memory. `make test` runs them with a stand-in for the driver, and `make gpu-test` with the real one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use tutti_job::settings::{Setting, Values};
use tutti_job::{Abi, Installation};

use crate::conformance::MPI4PY;
use crate::install::stage;
use crate::packages::python;
use crate::{Finish, Run, mpirun, source, work_directory};

/// The programs of `tests/gpu` that any driver can run with any paths, with their arguments and ranks.
pub const JOBS: [(&str, usize); 4] = [("calls long", 2), ("calls", 4), ("values", 1), ("lifetimes", 2)];

/// The programs, built in a directory.
pub struct Programs<'a> {
    tutti: &'a Installation,
    pub directory: PathBuf,
}

/// The choices of `TUTTI_GPU`.
pub fn all_paths() -> &'static [&'static str] {
    let Values::Choice(paths) = Setting::Gpu.declaration().values else { unreachable!("it is a choice") };
    paths
}

impl<'a> Programs<'a> {
    /// They are linked with the stand-in, but use it only if the loader is shown the directory.
    pub fn build(tutti: &'a Installation, directory: &Path, names: &[&str]) -> Result<Self> {
        let (stand_in, flags) = (directory.join("libcuda.so.1"), ["-pthread", "-Wall", "-Werror", "-o"]);
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]).args(flags).arg(&stand_in);
        cc.arg(source("tests/gpu/stand_in.c")).run()?;
        for name in names {
            let mut mpicc = Command::new(tutti.program("mpicc"));
            mpicc.args(flags).arg(directory.join(name)).arg(source(&format!("tests/gpu/{name}.c")));
            mpicc.args((*name != "late").then_some(&stand_in)).run()?;
        }
        Ok(Self { tutti, directory: directory.into() })
    }

    /// Add any options of `mpirun`, then [`Self::check`] it.
    pub fn mpirun(&self, ranks: usize, paths: &str) -> Command {
        let mut job = mpirun(self.tutti, ranks, 300);
        job.env("TUTTI_GPU", paths).current_dir(&self.directory);
        job
    }

    /// Runs a program, given with its arguments, in an empty directory.
    pub fn check(&self, mpirun: &mut Command, program: &str) -> Result<()> {
        let (mut words, place) = (program.split(' '), tempfile::tempdir_in(&self.directory)?);
        mpirun.arg(self.directory.join(words.next().unwrap_or_default())).args(words);
        passes(mpirun.current_dir(&place))
    }
}

fn passes(job: &mut Command) -> Result<()> {
    let ended = job.finish()?;
    ensure!((ended.status, &*ended.output) == (0, "ok\n"), "{job:?}: {ended}");
    Ok(())
}

/// The major version of CUDA that the driver supports.
fn cuda_version() -> Option<u32> {
    let report = Command::new("nvidia-smi").finish().ok().filter(|ended| ended.status == 0)?.output;
    Regex::new(r"CUDA [A-Z ]*Version: *(\d+)").ok()?.captures(&report)?[1].parse().ok()
}

pub fn run() -> Result<()> {
    let version = cuda_version().context(
        "`nvidia-smi` finds no NVIDIA GPU here; without one, `make test` runs the same tests with a stand-in",
    )?;
    let (tutti, directory) = (stage(&Abi::ALL)?, work_directory("gpu")?);
    let programs = Programs::build(&tutti, &directory, &["calls", "values", "lifetimes", "late", "timing"])?;
    fs::remove_file(directory.join("libcuda.so.1"))?;
    let requirements = [MPI4PY.into(), format!("cupy-cuda{version}x[ctk]")];
    let python = python(&format!("cupy-{version}"), &requirements).map(|prefix| prefix.join("bin/python"));
    let mut failures = 0;
    let mut report = |name: String, outcome: Result<()>| {
        failures += usize::from(outcome.is_err());
        println!("{name}: {}", outcome.map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into()));
    };
    for &paths in all_paths() {
        for (program, ranks) in JOBS.into_iter().chain([("late 1", 2)]) {
            report(
                format!("{paths}: {program} on {ranks}"),
                programs.check(&mut programs.mpirun(ranks, paths), program),
            );
        }
        if let Ok(python) = &python {
            let script = source("tests/gpu/arrays.py");
            report(format!("{paths}: CuPy"), passes(programs.mpirun(3, paths).arg(python).arg(script)));
        }
        let timed = programs.mpirun(2, paths).args(["./timing", "20"]).read().and_then(|figures| {
            print!("{figures}");
            ensure!(paths != "ipc" || !figures.contains("missed"), "a goal is missed");
            Ok(())
        });
        report(format!("{paths}: timing"), timed);
    }
    ensure!(failures == 0, "{failures} of the runs failed");
    python.map(drop)
}
