//! One program under several names: the launcher, the compiler wrappers and `tutti`.

#![deny(unsafe_code)]

mod explain;
mod generated;
mod info;
mod launch;
mod modules;
mod tune;
mod usage;
mod wrapper;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use tutti_job::{Abi, suggestion};

use self::wrapper::Language;

const VERSION: &str = concat!("Tutti ", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Launcher,
    Wrapper(Language, Abi),
}

/// This program's names besides `tutti`.
const NAMES: [(&str, Role); 13] = [
    ("mpirun", Role::Launcher),
    ("mpiexec", Role::Launcher),
    ("mpiexec.hydra", Role::Launcher),
    ("orterun", Role::Launcher),
    ("mpicc", Role::Wrapper(Language::C, Abi::DEFAULT)),
    ("mpicxx", Role::Wrapper(Language::Cxx, Abi::DEFAULT)),
    ("mpic++", Role::Wrapper(Language::Cxx, Abi::DEFAULT)),
    ("mpiCC", Role::Wrapper(Language::Cxx, Abi::DEFAULT)),
    ("mpifort", Role::Wrapper(Language::Fortran, Abi::DEFAULT)),
    ("mpif77", Role::Wrapper(Language::Fortran, Abi::DEFAULT)),
    ("mpif90", Role::Wrapper(Language::Fortran, Abi::DEFAULT)),
    ("mpicc_abi", Role::Wrapper(Language::C, Abi::Standard)),
    ("mpicxx_abi", Role::Wrapper(Language::Cxx, Abi::Standard)),
];

const USAGE: &str = "\
Usage: tutti COMMAND

  info       Show the installation, the usable processors and every setting
  explain    Say which algorithm a collective call uses, and why
  tune FILE  Measure the algorithms and write rules for TUTTI_RULES. Run it as a job: mpirun -n 64 tutti tune FILE
  version    Show the version

Compile with mpicc or mpicxx, and start jobs with mpirun.
";

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let path = arguments.next().unwrap_or_default();
    let name = Path::new(&path).file_name().unwrap_or_default().to_string_lossy();
    let arguments = arguments.collect();
    let status = match NAMES.iter().find(|known| known.0 == name).map(|known| known.1) {
        Some(Role::Launcher) => launch::run(arguments),
        Some(Role::Wrapper(language, abi)) => wrapper::run(language, abi, arguments),
        None => tutti(arguments),
    };
    status.map_or_else(|error| complain(&name, format_args!("{error:#}")), ExitCode::from)
}

fn tutti(arguments: Vec<OsString>) -> Result<u8> {
    let words: Vec<_> = arguments.iter().map(|argument| argument.to_string_lossy()).collect();
    let words: Vec<_> = words.iter().map(|word| &**word).collect();
    match (words.first().map_or("help", |command| command.trim_start_matches('-')), words.get(1..).unwrap_or_default())
    {
        ("info", []) => answer(info::report()?),
        ("explain", words) => answer(explain::report(words)?),
        ("tune", [_]) => tune::run(arguments[1].as_ref()),
        ("generate", []) => answer(generated::list()),
        ("daemon", []) => launch::daemon::run(),
        ("spawn", []) => launch::spawn(),
        ("version" | "V", []) => answer(format!("{VERSION}\n")),
        ("help" | "h", _) => answer(USAGE),
        (other, _) => {
            let hint = suggestion(other, ["info", "explain", "tune FILE", "version", "help"]);
            bail!("{:?} is not a command{hint}\n\n{USAGE}", words.join(" "))
        }
    }
}

/// Prints all that a command has to say, and gives its exit status.
fn answer(text: impl AsRef<[u8]>) -> Result<u8> {
    io::stdout().write_all(text.as_ref())?;
    Ok(0)
}

/// One write, so that the line stays whole among the ranks' output.
fn complain(name: &str, message: impl std::fmt::Display) -> ExitCode {
    let _ = io::stderr().write_all(format!("{name}: {message}\n").as_bytes());
    ExitCode::FAILURE
}
