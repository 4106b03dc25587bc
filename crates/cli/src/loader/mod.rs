//! Has the dynamic loader give a program Tutti's library, whichever MPI it was linked with.
//!
//! `LD_LIBRARY_PATH` is enough for a program that is seen to load our library with it. Any other may come by an MPI
//! past that, through an RPATH, a full path or a script, and so runs under the auditor in `crates/redirect`.

pub mod elf;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tutti_job::settings::{Setting, Settings};
use tutti_job::{Abi, Installation};

use self::elf::{Binary, Needed};

/// How far into a command line the MPI program is looked for, as in `numactl ./solver`.
const WORDS_EXAMINED: usize = 16;
/// These lead to no MPI, so a program that needs no others is not traced.
const PLAIN_LIBRARIES: [&str; 5] = ["libc.so.6", "libm.so.6", "libstdc++.so.6", "libgcc_s.so.1", "libgfortran.so.5"];
/// It replaces `free` in the auditor's C library too, and then aborts.
const AVERSE_TO_AUDITORS: &str = "valgrind";
/// An auditor makes the loader fix the size of static TLS before it has seen the program's libraries. This much is
/// kept for those that we haven't seen either.
const ROOM_FOR_TLS: u64 = 256 << 10;

pub type Variables = Vec<(OsString, OsString)>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Redirect {
    Auto,
    Always,
    Never,
}

impl Redirect {
    pub fn of(settings: &Settings) -> Self {
        [Self::Auto, Self::Always, Self::Never][settings.get(Setting::Redirect) as usize]
    }
}

/// The program to run is missing.
#[derive(Debug)]
pub struct Missing(OsString);

impl std::fmt::Display for Missing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "can't find the program {:?}; give its path, or add its directory to PATH", self.0)
    }
}

fn abi_of(soname: &OsStr) -> Option<Abi> {
    Abi::ALL.into_iter().find(|abi| abi.sonames().iter().any(|known| soname == *known))
}

/// Where a command is to run.
#[derive(Default)]
pub struct Surroundings<'a> {
    /// What is set besides this process's own.
    pub variables: &'a [(OsString, OsString)],
    /// Directories in which to look for a program first.
    pub path: Option<&'a OsStr>,
    pub directory: Option<&'a Path>,
}

/// What a file would load with `LD_LIBRARY_PATH` alone.
#[derive(Default)]
struct Findings {
    /// It needs an MPI, and gets ours.
    is_served: bool,
    tls: u64,
}

impl Surroundings<'_> {
    fn variable(&self, name: &str) -> Option<OsString> {
        let set = self.variables.iter().rfind(|variable| variable.0 == name);
        set.map(|variable| variable.1.clone()).or_else(|| env::var_os(name)).filter(|value| !value.is_empty())
    }

    /// Looks in the own path and in `PATH` for a bare name, then in the directory, then in ours.
    pub fn find(&self, word: &OsStr) -> Result<PathBuf> {
        let (name, is_bare) = (Path::new(word), !word.as_encoded_bytes().contains(&b'/'));
        let lists: Vec<_> =
            self.path.map(Into::into).into_iter().chain(self.variable("PATH").filter(|_| is_bare)).collect();
        let in_path = lists
            .iter()
            .flat_map(env::split_paths)
            .map(|directory| directory.join(name))
            .find(|path| is_runnable(path));
        let nearby = || {
            self.directory.iter().map(|directory| directory.join(name)).chain([name.into()]).find(|path| path.is_file())
        };
        in_path.or_else(nearby).and_then(|path| path::absolute(path).ok()).with_context(|| Missing(word.into()))
    }

    /// The variable, with `first` at the start of its list.
    fn prepended(&self, name: &str, mut first: OsString) -> (OsString, OsString) {
        match self.variable(name) {
            // In a spawned job, an earlier launcher has put it there.
            Some(rest) if env::split_paths(&rest).next().is_some_and(|earlier| earlier == first) => first = rest,
            Some(rest) => first.extend([":".into(), rest]),
            None => {}
        }
        (name.into(), first)
    }

    /// What to set for the command that is `words`.
    pub fn redirection(&self, words: &[OsString], redirect: Redirect) -> Result<Variables> {
        let installation = Installation::of_this_program()?;
        let mut variables = vec![self.prepended("LD_LIBRARY_PATH", installation.libraries().into())];
        if redirect == Redirect::Never {
            return Ok(variables);
        }
        let (mut tls, mut decides) = (0, true);
        let programs =
            words.iter().take(WORDS_EXAMINED).flat_map(|word| self.find(word)).filter(|path| is_runnable(path));
        for program in programs {
            let findings = examine(&program, &variables, &installation, redirect == Redirect::Auto)?;
            if decides && findings.is_served && redirect == Redirect::Auto {
                return Ok(variables);
            }
            tls = tls.max(findings.tls);
            decides = program.file_name().is_some_and(|name| name == AVERSE_TO_AUDITORS);
        }
        let tunable = format!("glibc.rtld.optional_static_tls={}", ROOM_FOR_TLS + tls);
        variables.push(self.prepended("LD_AUDIT", installation.redirector().into()));
        variables.push(self.prepended("GLIBC_TUNABLES", tunable.into()));
        Ok(variables)
    }
}

fn is_runnable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Whether it is the main library of an MPI whose ABI we lack, such as Open MPI 2's.
pub fn is_unserved(soname: &OsStr) -> bool {
    let version = soname.to_str().and_then(|name| name.strip_prefix("libmpi.so."));
    version.is_some_and(|version| version.parse::<u32>().is_ok()) && abi_of(soname).is_none()
}

fn examine(program: &Path, variables: &Variables, installation: &Installation, is_strict: bool) -> Result<Findings> {
    let Some(binary) = Binary::read(program) else { return Ok(Findings::default()) };
    let is_mpi = |name: &OsString| abi_of(name).is_some();
    if binary.needed.iter().all(|name| is_mpi(name) || PLAIN_LIBRARIES.iter().any(|plain| name == plain)) {
        return Ok(Findings { is_served: !binary.has_rpath && binary.needed.iter().any(is_mpi), tls: 0 });
    }
    let all = elf::trace(program, variables).unwrap_or_default();
    // Its library would take each rank for a job of its own.
    if let Some(Needed { name, .. }) = all.iter().find(|needed| is_strict && is_unserved(&needed.name)) {
        let (program, name) = (program.display(), name.display());
        bail!("{program} was built for {name}, an MPI that Tutti can't stand in for; build it again with mpicc");
    }
    let mut mpis = all.iter().filter(|needed| is_mpi(&needed.name)).peekable();
    let is_served =
        !binary.has_rpath && mpis.peek().is_some() && mpis.all(|needed| needed.abi_in(installation).is_some());
    let libraries = all.iter().filter_map(|needed| Binary::read(needed.path.as_ref()?));
    Ok(Findings { is_served, tls: libraries.map(|library| library.tls).sum() })
}
