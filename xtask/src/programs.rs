//! Installs the commands.

use std::fs;
use std::os::unix::fs::symlink;

use anyhow::Result;
use tutti_job::Installation;

use crate::install::{build, place};

const PROGRAM_NAMES: [&str; 5] = ["mpirun", "mpiexec", "mpicc", "mpicxx", "mpic++"];

pub fn install(installation: &Installation) -> Result<()> {
    let program = build(&["--package", "tutti-cli"], "tutti")?;
    place(&installation.program("tutti"), |path| Ok(fs::copy(&program, path).map(drop)?))?;
    for name in PROGRAM_NAMES {
        place(&installation.program(name), |path| Ok(symlink("tutti", path)?))?;
    }
    Ok(())
}
