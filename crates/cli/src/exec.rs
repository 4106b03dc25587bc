//! `tutti exec`: gives one process Tutti's library, as `mpirun` does for ranks, and becomes that process.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Error, Result};
use tutti_job::settings::Settings;

use crate::launch::{NOT_RUNNABLE, Parameters};
use crate::loader::{Redirect, Surroundings};

pub fn run(words: &[OsString]) -> Result<u8> {
    let words = words.strip_prefix(&["--".into()]).unwrap_or(words);
    let name = words.first().context("there is no program to run; try `tutti exec ./program`")?;
    let variables = Parameters::of_the_user()?.variables();
    let settings = Settings::read(env::vars_os().chain(variables.clone())).map_err(Error::msg)?;
    let surroundings = Surroundings { variables: &variables, ..Surroundings::default() };
    let (program, redirection) = (surroundings.find(name)?, surroundings.redirection(words, Redirect::of(&settings))?);
    let error = Command::new(&program).arg0(name).args(&words[1..]).envs(variables).envs(redirection).exec();
    crate::complain("tutti", format_args!("can't start {}: {error}", program.display()));
    Ok(NOT_RUNNABLE)
}
