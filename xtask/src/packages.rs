//! Other people's programs, which the benchmarks, the ladder and the conformance suites install on first use.
//!
//! Debian's packages go into the system, and the rest under `$MPI_PEERS`, or else `~/.cache/mpi-peers`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use tutti_job::Abi;

use crate::{Finish, Run};

/// The directory `name`, which `fill` is asked to create unless an earlier run has finished doing so.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let default = || Some(env::home_dir()?.join(".cache/mpi-peers"));
    let directory =
        env::var_os("MPI_PEERS").map(PathBuf::from).or_else(default).context("set MPI_PEERS or HOME")?.join(name);
    let complete = directory.join(".complete");
    if !complete.exists() {
        eprintln!("installing {name} in {}", directory.display());
        if directory.exists() {
            fs::remove_dir_all(&directory)?;
        }
        fs::create_dir_all(&directory)?;
        fill(&directory).with_context(|| format!("can't install {name}"))?;
        fs::write(complete, "")?;
    }
    Ok(directory)
}

/// An environment of packages from conda-forge.
pub fn conda(name: &str, packages: &[impl AsRef<OsStr>]) -> Result<PathBuf> {
    cached(name, |prefix| {
        fs::remove_dir(prefix)?;
        Command::new("micromamba").args(["create", "-yq", "-c", "conda-forge", "-p"]).arg(prefix).args(packages).run()
    })
}

/// A virtual environment.
pub fn python(name: &str, requirements: &[impl AsRef<OsStr>]) -> Result<PathBuf> {
    cached(name, |prefix| {
        Command::new("python3").args(["-m", "venv"]).arg(prefix).run()?;
        Command::new(prefix.join("bin/pip")).args(["install", "-q"]).args(requirements).run()
    })
}

pub fn open_mpi() -> Result<PathBuf> {
    conda("openmpi", &["openmpi=5"])
}

pub fn mpich() -> Result<PathBuf> {
    conda("mpich", &["mpich=5"])
}

/// It brings the OSU benchmarks. Its library has MPICH's ABI, and here gets that name too.
pub fn mvapich() -> Result<PathBuf> {
    let prefix = conda("mvapich", &["mvapich=4.1"])?;
    let alias = prefix.join("lib").join(Abi::Mpich.sonames()[0]);
    if !alias.exists() {
        symlink("libmpi.so", alias)?;
    }
    Ok(prefix)
}

/// It brings the Intel MPI Benchmarks.
pub fn intel_mpi() -> Result<PathBuf> {
    python("impi", &["impi-rt", "impi-devel"])
}

/// Installs those of Debian's `packages` that are missing, which needs root.
pub fn debian(packages: impl IntoIterator<Item = String>) -> Result<()> {
    let mut missing: BTreeSet<_> = packages.into_iter().collect();
    let query = ["--show", "--showformat=${db:Status-Status} ${Package}\n"];
    let known = Command::new("dpkg-query").args(query).args(&missing).finish()?.output;
    missing.retain(|package| !known.lines().any(|line| line.strip_prefix("installed ") == Some(package)));
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("installing {missing:?}");
    let mut apt = Command::new("apt-get");
    apt.args(["install", "-yqq", "--no-install-recommends", "--no-remove"]).args(missing);
    apt.env("DEBIAN_FRONTEND", "noninteractive").read().map(drop).context("run `apt-get update`, then this, as root")
}

/// Unpacks the upstream source of a package in a Debian `release`, from the mirror that this system uses. It needs
/// no privileges, since apt is given lists of its own.
pub fn debian_source(package: &str, release: &str, into: &Path) -> Result<()> {
    let query = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"];
    let mirrors = Command::new("apt-get").args(query).read()?;
    let mirror = mirrors.lines().next().context("apt knows no Debian mirror; run `apt-get update`")?;
    let state = tempfile::tempdir()?;
    fs::create_dir_all(state.path().join("lists/partial"))?;
    let keys = "/usr/share/keyrings/debian-archive-keyring.gpg";
    fs::write(state.path().join("sources.list"), format!("deb-src [signed-by={keys}] {mirror} {release} main\n"))?;
    let here = state.path().display();
    let options = [
        format!("-oDir::Etc::SourceList={here}/sources.list"),
        format!("-oDir::State::Lists={here}/lists"),
        format!("-oDir::Cache={here}"),
        "-oDir::Etc::SourceParts=/dev/null".into(),
        "-oDir::State::Status=/dev/null".into(),
    ];
    for action in [&["update"][..], &["source", "--download-only", package]] {
        Command::new("apt-get").arg("-qq").args(&options).args(action).current_dir(&state).run()?;
    }
    unpack(state.path(), ".orig.tar", into)
}

/// Unpacks the archive in `directory` whose name has `part` in it, without its top directory.
pub fn unpack(directory: &Path, part: &str, into: &Path) -> Result<()> {
    let archive = fs::read_dir(directory)?.flatten().find(|entry| entry.file_name().to_string_lossy().contains(part));
    let archive = archive.with_context(|| format!("no {part} file was downloaded"))?.path();
    Command::new("tar").args(["--strip-components=1", "-xf"]).arg(archive).arg("-C").arg(into).run()
}
