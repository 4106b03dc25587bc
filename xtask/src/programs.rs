//! Installs `tutti`, and the links and files that it generates.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tutti_job::Installation;

use crate::install::place;
use crate::{Run, work_directory};

pub fn install(installation: &Installation, program: &Path) -> Result<()> {
    place(&installation.program("tutti"), |path| Ok(fs::copy(program, path).map(drop)?))?;
    let (generated, mut tutti) = (tempfile::tempdir()?, Command::new(program));
    tutti
        .arg("generate")
        .arg(&installation.prefix)
        .arg(generated.path())
        .env("XDG_CACHE_HOME", work_directory("cache")?);
    for name in tutti.read()?.lines() {
        let (file, destination) = (generated.path().join(name), installation.prefix.join(name));
        match fs::read_link(&file) {
            Ok(target) => place(&destination, |path| Ok(symlink(target, path)?))?,
            // An unchanged module keeps its date, so that programs are not rebuilt.
            Err(_) if fs::read(&destination).ok() == Some(fs::read(&file)?) => {}
            Err(_) => place(&destination, |path| Ok(fs::copy(file, path).map(drop)?))?,
        }
    }
    Ok(())
}
