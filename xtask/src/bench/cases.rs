//! Builds and runs the programs `bench/cases.*`, through any interface and under any MPI.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::Result;
use tutti_job::Abi;

use super::contender::{Contender, OURS};
use super::groups::{Group, START, Setting};
use super::steady::steadily;
use crate::conformance::mpi4py;
use crate::{Bed, Finish, Run, limited, source, target, work_directory};

/// In seconds.
const LIMIT: u32 = 180;

/// Prints the time of a command as that case's, without the time that it takes to get onto a test host.
const TIMED: &str = r#"began=${EPOCHREALTIME/./}; "$@" && echo start $((${EPOCHREALTIME/./} - began))"#;
/// The test hosts share this machine's cores, and must not both choose the first.
const PINNED: &str = "exec taskset -c $(($(hostname | tr -dc 0-9) - 1)) \"$@\"\n";

#[derive(Clone, Copy, PartialEq)]
pub enum Interface {
    C(Abi),
    /// With a module, or `mpif.h`.
    Fortran(Abi, &'static str),
    /// With `buffers` or `objects`.
    Python(&'static str),
    Rust,
}

impl Interface {
    pub const HEADER: &str = "mpif.h";

    pub fn name(self) -> String {
        match self {
            Self::C(abi) => format!("{} C", abi.name()),
            Self::Fortran(abi, binding) => format!("{} {binding}", abi.name()),
            Self::Python(form) => format!("mpi4py {form}"),
            Self::Rust => "Rust".into(),
        }
    }

    /// What the peers run in its place. Their modules may be another compiler's, and Rust is held against their C.
    pub fn for_peers(self) -> Self {
        match self {
            Self::C(_) | Self::Rust => Self::C(Abi::DEFAULT),
            Self::Fortran(..) => Self::Fortran(Abi::DEFAULT, Self::HEADER),
            Self::Python(_) => self,
        }
    }
}

/// The cases, ready for one MPI to run.
pub struct Cases<'a> {
    pub contender: &'a Contender,
    command: Vec<OsString>,
}

/// It is built as a user's crate would be, with no link-time optimization.
fn rust_program() -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--quiet", "--locked", "--profile=user", "--package=tutti-tests", "--bin=cases"]);
    cargo.current_dir(source("")).run().map(|()| target("user/cases"))
}

impl<'a> Cases<'a> {
    pub fn build(contender: &'a Contender, interface: Interface) -> Result<Self> {
        let program =
            work_directory("bench")?.join(format!("{} {}", contender.name, interface.name()).replace(' ', "-"));
        let compile = |wrapper, abi: Abi, file, flag: &str| {
            let mut compiler = Command::new(contender.installation.program(wrapper));
            compiler.args((contender.name == OURS).then(|| format!("--abi={}", abi.name()))).args(["-O2", "-w", flag]);
            compiler.arg(source(file)).arg("-o").arg(&program).envs(contender.variables.clone()).run()?;
            anyhow::Ok(vec![program.clone().into()])
        };
        let command = match interface {
            Interface::C(abi) => compile("mpicc", abi, "bench/cases.c", "-pthread")?,
            Interface::Fortran(abi, Interface::HEADER) => compile("mpif90", abi, "bench/cases.F90", "-UMODULE")?,
            Interface::Fortran(abi, module) => {
                compile("mpif90", abi, "bench/cases.F90", &format!("-DMODULE={module}"))?
            }
            Interface::Python(form) => {
                let library = format!("MPI4PY_LIBMPI={}", contender.library(contender.abi).display());
                let python = mpi4py::wheel()?.join("bin/python");
                vec!["env".into(), library.into(), python.into(), source("bench/cases.py").into(), form.into()]
            }
            Interface::Rust => vec![rust_program()?.into()],
        };
        Ok(Self { contender, command })
    }

    /// The figure of each case that it finished, which is none if this MPI sits the group out.
    pub fn measure(&self, group: &Group, bed: Option<&Bed>) -> Result<Vec<(String, f64)>> {
        let Some(flags) = self.contender.flags(group.setting, group.ranks) else { return Ok(Vec::new()) };
        let (is_start, mpirun) = (group.cases == [START], self.contender.installation.program("mpirun"));
        let mut job = match bed {
            // A start takes a few milliseconds, so it is timed with nothing in front of the launcher.
            None if is_start => Command::new(&mpirun),
            None => limited(LIMIT),
            Some(bed) => bed.on("host1", LIMIT),
        };
        if bed.is_some() || !is_start {
            job.args(is_start.then_some(["bash", "-c", TIMED, "bash"]).iter().flatten()).arg(&mpirun);
        }
        job.args(flags.split_whitespace()).args(["-n", &group.ranks.to_string()]);
        if group.setting == Setting::Hosts && !is_start {
            let pinned = work_directory("bench")?.join("pinned");
            fs::write(&pinned, PINNED)?;
            job.arg("sh").arg(pinned);
        }
        job.args(&self.command).args(group.cases.iter().filter(|&&case| case != START));
        job.env_remove("LD_LIBRARY_PATH").envs(self.contender.variables.clone());
        job.envs((group.setting == Setting::Threads).then_some(("CASES_THREADS", "1")));
        steadily(|| {
            let (began, ended) = (Instant::now(), job.finish()?);
            let whole = (is_start && bed.is_none() && ended.status == 0)
                .then(|| (START.into(), 1e6 * began.elapsed().as_secs_f64()));
            let row =
                |line: &str| line.split_once(' ').and_then(|(case, figure)| Some((case.into(), figure.parse().ok()?)));
            Ok(ended.output.lines().filter_map(row).chain(whole).collect())
        })
    }
}
