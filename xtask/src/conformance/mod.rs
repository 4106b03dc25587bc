//! `make conformance`: other people's headers, files and test suites, run against Tutti.

mod builders;
mod formats;
mod fortran;
mod headers;
pub mod mpi4py;
mod mpich;

use anyhow::{Context, Result, ensure};
use tutti_job::{Abi, Installation};

pub(crate) use self::mpi4py::REQUIREMENT as MPI4PY;
use self::mpich::Vendor;
use crate::install::stage;
use crate::tally::{Tally, Verdict};

type Suite = fn(&Installation, &mut Tally) -> Result<()>;

const SUITES: &[(&str, Suite)] = &[
    ("headers", headers::run),
    ("builders", builders::run),
    ("fortran", fortran::run),
    ("formats", formats::run),
    ("mpi4py-wheel", mpi4py::run_wheel),
    ("mpi4py-openmpi", mpi4py::run_open_mpi),
    ("mpi4py-source", mpi4py::run_source),
    ("mpich", mpich::run),
    ("mpich-for-mpich4", |tutti, tally| mpich::run_for(Vendor::Debian(Abi::Mpich), tutti, tally)),
    ("mpich-for-mpich5", |tutti, tally| mpich::run_for(Vendor::Conda(Abi::Mpich), tutti, tally)),
    ("mpich-for-openmpi4", |tutti, tally| mpich::run_for(Vendor::Debian(Abi::OpenMpi), tutti, tally)),
    ("mpich-for-openmpi5", |tutti, tally| mpich::run_for(Vendor::Conda(Abi::OpenMpi), tutti, tally)),
];

/// Each of `chosen` is `SUITE` or `SUITE:AREA`. With none, all suites run.
pub fn run(chosen: &[&str]) -> Result<()> {
    let (tutti, names) = (stage(&Abi::ALL)?, SUITES.iter().map(|suite| suite.0).collect::<Vec<_>>());
    let mut failed = Vec::new();
    for choice in if chosen.is_empty() { &names } else { chosen } {
        let (name, filter) = choice.split_once(':').unwrap_or((choice, ""));
        let found = SUITES.iter().copied().find(|suite| suite.0 == name);
        let (suite, run) = found.with_context(|| format!("{name} is not one of the suites: {}", names.join(", ")))?;
        let mut tally = Tally::new(suite, filter);
        run(&tutti, &mut tally)?;
        failed.extend((!tally.conclude()).then_some(suite));
    }
    ensure!(failed.is_empty(), "these suites did not pass: {}", failed.join(", "));
    Ok(())
}
