//! Builds the libraries and programs, and lays them out under a prefix.

use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use tutti_api::Api;
use tutti_job::{Abi, Installation};

use crate::{Run, programs, source, target, work_directory};

/// The installation that the demo, the tests and the benchmarks use.
pub fn stage(abis: &[Abi]) -> Result<Installation> {
    let lock = fs::File::create(work_directory("stage")?.with_extension("lock"))?;
    lock.lock()?;
    install(&target("stage"), abis)
}

/// `PROFILE=quick` in the environment chooses cargo's profile of that name.
pub fn install(prefix: &Path, abis: &[Abi]) -> Result<Installation> {
    let installation = Installation { prefix: path::absolute(prefix)? };
    let libraries = installation.libraries();

    let products = build(abis[0])?;
    programs::install(&installation, &products.join("tutti"))?;

    let archive = products.join("libtutti_redirect.a");
    let script = "VERSION { { global: la_*; local: *; }; }";
    link_archive(&installation.redirector(), &archive, script)?;

    for &abi in abis {
        let (api, library) = (Api::new(abi), abi.sonames()[0]);
        let archive = build(abi)?.join("libtutti_abi.a");
        link_archive(&libraries.join(library), &archive, &api.linker_script())?;
        for alias in &abi.sonames()[1..] {
            link(&libraries.join(alias), |cc| {
                cc.args(["-nostdlib", "-Wl,--no-as-needed,-rpath,$ORIGIN"]).arg(libraries.join(library))
            })?;
        }
        place(&libraries.join(format!("lib{}.so", abi.link_name())), |path| Ok(symlink(library, path)?))?;
        let extensions = "/* Programs written for Open MPI look here for the MPIX functions. */\n#include \"mpi.h\"\n";
        for (name, text) in [
            ("mpi.h", api.header()),
            ("mpi-ext.h", extensions.into()),
            ("mpif.h", api.fortran_header()),
            ("mpif-ext.h", "! mpif.h has all of Tutti's extensions.\n".into()),
        ] {
            // An unchanged header keeps its date, so that programs are not rebuilt.
            let header = installation.headers(abi).join(name);
            if fs::read_to_string(&header).ok().as_ref() != Some(&text) {
                place(&header, |path| Ok(fs::write(path, text)?))?;
            }
        }
    }
    // Linkers follow a script, but dlopen refuses it, so mpi4py's wheel goes on to an ABI that it has a module for.
    place(&libraries.join("libmpi.so"), |path| {
        Ok(fs::write(path, format!("INPUT(-l{})\n", Abi::DEFAULT.link_name()))?)
    })?;
    Ok(installation)
}

/// Has cargo build everything, with the library in that ABI, and returns the directory of the products. The packages are
/// always named together, so that what they share is built once.
fn build(abi: Abi) -> Result<PathBuf> {
    let profile = env::var("PROFILE").ok().filter(|profile| profile == "quick").unwrap_or("release".into());
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(source("")).args(["build", "--locked", "--profile", &profile]);
    cargo.args(["cli", "redirect", "abi"].map(|package| format!("--package=tutti-{package}")));
    cargo.args((abi != Abi::Standard).then(|| format!("--features=tutti-abi/{}", abi.name()))).run()?;
    Ok(target(&profile))
}

/// Has `make` create a file beside `path`, then renames it, so that a running job keeps the file that it has mapped.
pub(crate) fn place(path: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        let directory = path.parent().context("it has no directory")?;
        fs::create_dir_all(directory)?;
        let staging = tempfile::tempdir_in(directory)?;
        let new = staging.path().join("new");
        make(&new)?;
        Ok(fs::rename(new, path)?)
    };
    attempt().with_context(|| format!("can't install {}", path.display()))
}

/// Links a shared library whose soname is its file's name.
fn link(library: &Path, inputs: impl FnOnce(&mut Command) -> &mut Command) -> Result<()> {
    let soname = library.file_name().context("a library has a name")?.to_string_lossy();
    place(library, |path| {
        let mut cc = Command::new(env::var_os("CC").unwrap_or("cc".into()));
        inputs(cc.args(["-shared", &format!("-Wl,-soname,{soname}"), "-o"]).arg(path)).run()
    })
}

/// The linker `script` says what to export, and all that this doesn't need is left out.
fn link_archive(library: &Path, archive: &Path, script: &str) -> Result<()> {
    let script_file = tempfile::NamedTempFile::new()?;
    fs::write(&script_file, script)?;
    // The library stays loaded, since peers and exit handlers may use it after a dlclose.
    let flags = ["-static-libgcc", "-Wl,--gc-sections,--as-needed,-z,defs,-z,nodelete,-z,relro,-z,now,-O1"];
    let debug_info = if archive.starts_with(target("release")) { &["-Wl,--strip-debug"][..] } else { &[] };
    link(library, |cc| {
        cc.args(flags).args(debug_info).arg(script_file.path()).arg("-Wl,--whole-archive").arg(archive).args([
            "-Wl,--no-whole-archive",
            "-lpthread",
            "-ldl",
            "-lm",
        ])
    })
}
