//! Builds the libraries and programs, and lays them out under a prefix.

use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use tutti_api::Api;
use tutti_job::{Abi, Installation};

use crate::{Run, programs, source, target, work_directory};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The installation that the demo, the tests and the benchmarks use.
pub fn stage(abis: &[Abi]) -> Result<Installation> {
    install(&target("stage"), abis, Abi::DEFAULT)
}

/// `PROFILE=quick` in the environment chooses cargo's profile of that name.
pub fn install(prefix: &Path, abis: &[Abi], default: Abi) -> Result<Installation> {
    // cargo gives each ABI's archive the same name.
    let lock = fs::File::create(work_directory("")?.join("install.lock"))?;
    lock.lock()?;
    let installation = Installation { prefix: path::absolute(prefix)? };
    let libraries = installation.libraries();

    let products = build(abis[0])?;
    // This comes first, since it decides where headers go.
    let (script, text) = installation.default_script(default);
    write(&script, &text)?;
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
        let extensions = "/* Programs written for Open MPI look here for the MPIX functions. */\n#include \"mpi.h\"\n\
                          #define OMPI_HAVE_MPI_EXT_CUDA 1\n#define MPIX_CUDA_AWARE_SUPPORT 1\n\
                          #define MPIX_ROCM_AWARE_SUPPORT 0\n";
        for (name, text) in [
            ("mpi.h", api.header()),
            ("mpi-ext.h", extensions.into()),
            ("mpif.h", api.fortran_header()),
            ("mpif-ext.h", "! mpif.h has all of Tutti's extensions.\n".into()),
        ] {
            write(&installation.headers(abi).join(name), &text)?;
        }
    }
    for (original, copy) in [
        ("LICENSE-MIT", "share/doc/tutti/LICENSE-MIT"),
        ("LICENSE-APACHE", "share/doc/tutti/LICENSE-APACHE"),
        ("packaging/modulefile", &format!("share/modulefiles/tutti/{VERSION}")),
    ] {
        write(&installation.prefix.join(copy), &fs::read_to_string(source(original))?)?;
    }
    Ok(installation)
}

/// Packs an installation in `target/dist`, and returns the archive.
pub fn dist() -> Result<PathBuf> {
    let (name, tree) = (format!("tutti-{VERSION}-linux-{}", env::consts::ARCH), tempfile::tempdir()?);
    install(&tree.path().join(&name), &Abi::ALL, Abi::DEFAULT)?;
    let archive = target("dist").join(format!("{name}.tar.gz"));
    place(&archive, |path| {
        let for_everyone = ["--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX"];
        Command::new("tar").args(for_everyone).arg("-czf").arg(path).arg(&name).current_dir(&tree).run()
    })?;
    Ok(archive)
}

/// Has cargo build everything, with the library in that ABI, and returns the directory of the products. The packages are
/// always named together, so that what they share is built once.
fn build(abi: Abi) -> Result<PathBuf> {
    let profile = env::var("PROFILE").ok().filter(|profile| profile == "quick").unwrap_or("release".into());
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(source("")).args(["build", "--locked", "--profile", &profile]);
    // The user's configuration may name another.
    cargo.arg("--target-dir").arg(target(""));
    cargo.args(["commands", "redirect", "abi"].map(|package| format!("--package=tutti-{package}")));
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

/// An unchanged file keeps its date, so that programs are not rebuilt.
fn write(path: &Path, text: &str) -> Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    place(path, |path| Ok(fs::write(path, text)?))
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
