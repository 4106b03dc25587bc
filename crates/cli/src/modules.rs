//! Fortran's modules. A compiled one suits only one compiler, so they are built for the user's at first use, and kept.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tutti_api::{Api, Compiler};
use tutti_job::Abi;

/// With `mpif.h`, calls pass buffers of all types to one routine, which gfortran 10 and later refuse without this.
const LENIENCE: &str = "-fallow-argument-mismatch";

pub struct Modules {
    pub compile_flags: Vec<OsString>,
    pub link_flags: Vec<OsString>,
}

pub fn for_compiler(compiler: &[OsString], abi: Abi) -> Result<Modules> {
    let version = command(compiler).arg("--version").output().with_context(|| {
        format!("can't run the compiler {:?}; install it, or name another in TUTTI_FC", compiler[0])
    })?;
    let gcc = major_version_of_gcc(&String::from_utf8_lossy(&version.stdout));
    let source = Api::new(abi).fortran_modules(match gcc {
        Some(12..) => Compiler::Gfortran,
        Some(8..) => Compiler::OldGfortran,
        _ => Compiler::Other,
    });
    let mut hasher = DefaultHasher::new();
    (compiler, &version.stdout, &source).hash(&mut hasher);

    let directory = cache()?.join(format!("{}-{:016x}", abi.name(), hasher.finish()));
    if !directory.exists() {
        build(compiler, &source, &directory)
            .with_context(|| format!("can't build the Fortran modules in {directory:?}, which XDG_CACHE_HOME moves"))?;
    }
    let flag = |start: &str| OsString::from_iter([start.as_ref(), directory.as_os_str()]);
    let lenience = (gcc >= Some(10)).then(|| LENIENCE.into());
    Ok(Modules {
        compile_flags: [flag("-I")].into_iter().chain(lenience).collect(),
        link_flags: vec![flag("-L"), "-ltutti_modules".into()],
    })
}

/// From a first line such as "GNU Fortran (GCC) 11.4.1 20231218 (Red Hat 11.4.1-3)".
fn major_version_of_gcc(version: &str) -> Option<u32> {
    version.strip_prefix("GNU Fortran")?.split_once(") ")?.1.split('.').next()?.parse().ok()
}

fn cache() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let home = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(home.context("there is no place to keep the Fortran modules; set HOME or XDG_CACHE_HOME")?.join("tutti/modules"))
}

fn command(words: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// The directory appears whole or not at all.
fn build(compiler: &[OsString], source: &str, directory: &Path) -> Result<()> {
    let parent = directory.parent().expect("it is in the cache");
    fs::create_dir_all(parent)?;
    // The lock only saves a parallel make from doing the work many times, so a file system may refuse it.
    let lock = fs::File::create(directory.with_extension("lock"))?;
    let _ = lock.lock();
    if directory.exists() {
        return Ok(());
    }
    let staging = tempfile::tempdir_in(parent)?;
    let run = |command: &mut Command| -> Result<()> {
        let output = command.current_dir(&staging).output().with_context(|| format!("can't run {command:?}"))?;
        ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    // The work is done elsewhere, so a compiler that is named from here needs its whole path.
    let mut compiler = compiler.to_vec();
    if Path::new(&compiler[0]).components().count() > 1 {
        compiler[0] = std::path::absolute(&compiler[0])?.into();
    }
    fs::write(staging.path().join("modules.f90"), source)?;
    run(command(&compiler).args(["-c", "-fPIC", "modules.f90"]))?;
    run(&mut command(&["ar", "rcs", "libtutti_modules.a", "modules.o"]))?;
    fs::rename(&staging, directory).or_else(|error| if directory.exists() { Ok(()) } else { Err(error.into()) })
}
