//! One program under several names: the launcher, the compiler wrappers and `tutti`.

#![deny(unsafe_code)]

mod doctor;
mod exec;
mod explain;
mod generated;
mod info;
mod launch;
mod loader;
mod modules;
mod tune;
mod usage;
mod wrapper;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Error, Result, bail};
use tutti_job::{Abi, suggestion};

use self::usage::{Entry, entry};
use self::wrapper::Language;

const VERSION: &str = concat!("Tutti ", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Launcher,
    /// With no ABI, it has the installation's default.
    Wrapper(Language, Option<Abi>),
}

/// This program's names besides `tutti`.
const NAMES: [(&str, Role); 13] = [
    ("mpirun", Role::Launcher),
    ("mpiexec", Role::Launcher),
    ("mpiexec.hydra", Role::Launcher),
    ("orterun", Role::Launcher),
    ("mpicc", Role::Wrapper(Language::C, None)),
    ("mpicxx", Role::Wrapper(Language::Cxx, None)),
    ("mpic++", Role::Wrapper(Language::Cxx, None)),
    ("mpiCC", Role::Wrapper(Language::Cxx, None)),
    ("mpifort", Role::Wrapper(Language::Fortran, None)),
    ("mpif77", Role::Wrapper(Language::Fortran, None)),
    ("mpif90", Role::Wrapper(Language::Fortran, None)),
    ("mpicc_abi", Role::Wrapper(Language::C, Some(Abi::Standard))),
    ("mpicxx_abi", Role::Wrapper(Language::Cxx, Some(Abi::Standard))),
];

#[derive(Clone, Copy)]
enum Command {
    Exec,
    Doctor,
    Ps,
    Status,
    Info,
    Explain,
    Tune,
    Version,
    Help,
}

#[rustfmt::skip]
const COMMANDS: [Entry<Command>; 9] = [
    entry(Command::Exec, &["exec"], "PROGRAM...", "Run a program with Tutti as its MPI. Use it under another launcher, or with none."),
    entry(Command::Doctor, &["doctor"], "[PROGRAM]", "Check a program's MPI imports, and what this machine offers. The status is 1 unless Tutti serves the program in full."),
    entry(Command::Ps, &["ps"], "", "List your jobs whose mpirun is on this host."),
    entry(Command::Status, &["status"], "[JOB]", "Show what each rank of a running job is doing."),
    entry(Command::Info, &["info"], "", "Show the installation, the processors and every setting."),
    entry(Command::Explain, &["explain"], "CALL...", "Say which algorithm a collective call uses, and why. With no call, it shows its options."),
    entry(Command::Tune, &["tune"], "FILE", "Write rules for TUTTI_RULES, when run as a job. It measures the algorithms on its ranks, as in `mpirun -n 64 tutti tune FILE`."),
    entry(Command::Version, &["version", "-V"], "", "Show the version."),
    entry(Command::Help, &["help", "-h"], "", "Show the commands."),
];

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
    ExitCode::from(status.unwrap_or_else(|error| {
        complain(&name, format_args!("{error:#}"));
        launch::status_for(&error)
    }))
}

fn tutti(arguments: Vec<OsString>) -> Result<u8> {
    let words: Vec<_> = arguments.iter().map(|argument| argument.to_string_lossy()).collect();
    let words: Vec<_> = words.iter().map(|word| &**word).collect();
    let usage = || {
        let commands = usage::columns(&COMMANDS);
        format!(
            "Usage: tutti COMMAND\n\n{commands}\nCompile with mpicc, mpicxx or mpifort, and start jobs with mpirun.\n"
        )
    };
    let (name, rest) = words.split_first().unwrap_or((&"help", &[]));
    match (usage::find(&COMMANDS, name).map(|entry| entry.meaning), rest) {
        (Some(Command::Exec), _) => exec::run(&arguments[1..]),
        (Some(Command::Doctor), [] | [_]) => doctor::run(arguments.get(1)),
        (Some(Command::Ps), []) => answer(launch::inquiry::list()?),
        (Some(Command::Status), [] | [_]) => answer(launch::inquiry::status(rest.first().copied())?),
        (Some(Command::Info), []) => answer(info::report()?),
        (Some(Command::Explain), _) => answer(explain::report(rest)?),
        (Some(Command::Tune), [_]) => tune::run(arguments[1].as_ref()),
        (Some(Command::Version), []) => answer(format!("{VERSION}\n")),
        (Some(Command::Help), _) => answer(usage()),
        (Some(_), _) => bail!("{name} doesn't take those arguments\n\n{}", usage()),
        // Tutti runs these itself.
        (None, []) if *name == "daemon" => launch::daemon::run(),
        (None, []) if *name == "spawn" => launch::spawn(),
        (None, [_, _]) if *name == "generate" => generated::write(arguments[1].as_ref(), arguments[2].as_ref()),
        (None, _) => bail!("{name:?} is not a command{}\n\n{}", suggestion(name, usage::names(&COMMANDS)), usage()),
    }
}

/// What `word` stands for among `known`.
fn pick<T: Copy>(what: &str, word: &str, known: &[(&str, T)]) -> Result<T> {
    tutti_engine::coll::rules::pick(what, word, known).map_err(Error::msg)
}

/// Prints all that a command has to say, and gives its exit status.
fn answer(text: impl AsRef<[u8]>) -> Result<u8> {
    io::stdout().write_all(text.as_ref())?;
    Ok(0)
}

/// One write, so that the line stays whole among the ranks' output.
fn complain(name: &str, message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("{name}: {message}\n").as_bytes());
}
