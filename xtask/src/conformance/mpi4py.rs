//! mpi4py's test suite. Its wheel has modules for the two vendors' ABIs, and a build from source uses the standard one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use tutti_job::{Abi, Installation};

use super::{Tally, Verdict};
use crate::packages::{cached, python, unpack};
use crate::{Finish, Run, mpirun};

pub const REQUIREMENT: &str = "mpi4py==4.1.2";

/// Its tests are among the demonstrations.
const FUTURES: &str = "futures";

pub fn run_wheel(tutti: &Installation, tally: &mut Tally) -> Result<()> {
    run(tutti, Abi::Mpich, &wheel()?, tally)
}

pub fn run_open_mpi(tutti: &Installation, tally: &mut Tally) -> Result<()> {
    run(tutti, Abi::OpenMpi, &wheel()?, tally)
}

/// A virtual environment that has it.
pub fn wheel() -> Result<PathBuf> {
    python("mpi4py-wheel", &[REQUIREMENT, "numpy", "cffi"])
}

pub fn run_source(tutti: &Installation, tally: &mut Tally) -> Result<()> {
    let environment = python("mpi4py-standard", &["numpy", "cffi"])?;
    // pip does nothing if an earlier run has built it.
    let mut pip = Command::new(environment.join("bin/pip"));
    pip.args(["install", "-q", "--no-cache-dir", "--no-binary", "mpi4py", REQUIREMENT]);
    // mpi4py looks for the ULFM calls only in Open MPI, unless it is told of each.
    let calls = ["revoke", "is_revoked", "get_failed", "ack_failed", "agree", "iagree", "shrink", "ishrink"]
        .map(|call| format!("Comm_{call}"));
    let classes = ["REVOKED", "PROC_FAILED", "PROC_FAILED_PENDING"].map(|class| format!("ERR_{class}"));
    let flags: String = calls.iter().chain(&classes).map(|name| format!(" -DPyMPI_HAVE_MPIX_{name}=1")).collect();
    pip.env("MPICC", tutti.program("mpicc")).env("CFLAGS", format!("-O0 -g0{flags}")).run()?;
    run(tutti, Abi::Standard, &environment, tally)
}

fn launch(tutti: &Installation, abi: Abi, ranks: usize) -> Command {
    let mut job = mpirun(tutti, ranks, 240);
    // The wheel takes the first library that it finds, and it looks for MPICH's first.
    job.envs((abi == Abi::OpenMpi).then_some(("MPI4PY_LIBMPI", abi.sonames()[0])));
    job
}

/// The suite switches tests off for the vendors that it knows, and passes under any MPI.
fn check_identity(tutti: &Installation, abi: Abi, python: &Path) -> Result<()> {
    let script = "from mpi4py import MPI; print(MPI.get_vendor()[0], MPI.Get_library_version())";
    let said = launch(tutti, abi, 1).arg(python).args(["-c", script]).read()?;
    let is_ours = said.starts_with("unknown Tutti") && said.contains(&format!("{} ABI", abi.name()));
    ensure!(is_ours, "mpi4py should have an unknown vendor and Tutti's {} ABI, but has {said}", abi.name());
    Ok(())
}

fn run(tutti: &Installation, abi: Abi, environment: &Path, tally: &mut Tally) -> Result<()> {
    let python = environment.join("bin/python");
    check_identity(tutti, abi, &python)?;
    let source = cached("mpi4py-source", |into| {
        let download = ["download", "-q", "--no-deps", "--no-binary", "mpi4py", REQUIREMENT];
        Command::new(wheel()?.join("bin/pip")).args(download).current_dir(into).run()?;
        unpack(into, ".tar", into)
    })?;
    let module =
        |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_prefix("test_")?.strip_suffix(".py")?.to_string());
    let mut areas: Vec<_> =
        fs::read_dir(source.join("test"))?.flatten().filter_map(module).filter(|area| tally.wants(area)).collect();
    areas.sort();
    areas.extend(tally.wants(FUTURES).then(|| FUTURES.into()));
    for (area, ranks) in areas.iter().flat_map(|area| (1..=3).map(move |ranks| (area, ranks))) {
        if let Some(verdict) = tally.exemption(area) {
            tally.add(area, verdict, 1);
            continue;
        }
        let mut job = launch(tutti, abi, ranks);
        // Each rank reports to its own file, so that their tracebacks don't mix.
        let reports = tempfile::tempdir()?;
        job.args((area == "ulfm").then_some(["--with-ft", "ulfm"]).iter().flatten());
        job.args(["sh", "-c", "exec \"$@\" 2>\"$0/$TUTTI_RANK\""]).arg(reports.path());
        job.arg(&python);
        match &**area {
            FUTURES => job.arg("demo/futures/test_futures.py"),
            _ => job.args(["test/main.py", &format!("test_{area}")]),
        };
        let mut ended = job
            .env("MPI4PY_TEST_SPAWN", "1")
            .env("TUTTI_NAMES", reports.path().join("names"))
            .env("OMP_NUM_THREADS", "1")
            .current_dir(&source)
            .finish()?;
        ended.errors.extend((0..ranks).flat_map(|rank| fs::read_to_string(reports.path().join(rank.to_string()))));
        let Some(report) =
            Report::read(&ended.errors, ranks).filter(|report| ended.status == 0 || !report.failures.is_empty())
        else {
            tally.judge(area, &format!("on {ranks}"), false, &ended.to_string())?;
            continue;
        };
        tally.add(area, Verdict::Passed, report.ran.saturating_sub(report.skipped + report.failures.len()));
        tally.add(area, Verdict::Skipped, report.skipped);
        for (name, text) in report.failures {
            match tally.exemption(name) {
                Some(verdict) => tally.add(area, verdict, 1),
                None => tally.judge(area, &format!("{name} on {ranks}"), false, text)?,
            }
        }
    }
    Ok(())
}

/// What unittest printed, on all ranks together.
struct Report<'a> {
    ran: usize,
    skipped: usize,
    /// By the test's full name.
    failures: BTreeMap<&'a str, &'a str>,
}

impl<'a> Report<'a> {
    /// Nothing, unless every rank came to its summary.
    fn read(text: &'a str, ranks: usize) -> Option<Self> {
        let numbers = |before| {
            text.split(before).skip(1).filter_map(|rest: &str| rest.split([' ', ',', ')']).next()?.parse().ok())
        };
        let failure = |block: &'a str| {
            let title = block.strip_prefix("ERROR: ").or(block.strip_prefix("FAIL: "))?;
            Some((title.split(['(', ')']).nth(1)?, block))
        };
        let failures = text.split("==========\n").filter_map(failure).collect();
        let (ran, skipped) = (numbers("\nRan ").max()?, numbers("skipped=").min().unwrap_or(0));
        (numbers("\nRan ").count() >= ranks).then_some(Self { ran, skipped, failures })
    }
}
