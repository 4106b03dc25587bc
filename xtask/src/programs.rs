//! Installs `tutti`, and the links and files that it describes.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::Result;
use tutti_job::Installation;

use crate::Run;
use crate::install::{build, place};

pub fn install(installation: &Installation) -> Result<()> {
    let program = build(&["--package", "tutti-cli"], "tutti")?;
    place(&installation.program("tutti"), |path| Ok(fs::copy(&program, path).map(drop)?))?;
    let generate = |path: Option<&str>| Command::new(&program).arg("generate").args(path).read();
    for line in generate(None)?.lines() {
        match line.split_once(' ') {
            Some((link, target)) => place(&installation.prefix.join(link), |path| Ok(symlink(target, path)?))?,
            None => place(&installation.prefix.join(line), |path| Ok(fs::write(path, generate(Some(line))?)?))?,
        }
    }
    Ok(())
}
