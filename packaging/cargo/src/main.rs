//! `cargo install` keeps only programs, so this one holds a whole installation. It lays that out at first use, and then
//! becomes its `tutti`. Compiled programs load the library from there, so it is among the user's data, not in a cache.

#![forbid(unsafe_code)]

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use self::Entry::{Directory, File, Link};

enum Entry {
    Directory,
    File { mode: u32, bytes: &'static [u8] },
    Link(&'static str),
}

/// A directory comes before what it holds.
static ENTRIES: &[(&str, Entry)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

fn main() -> ExitCode {
    let Err(problem) = run();
    eprintln!("tutti: {problem}");
    ExitCode::FAILURE
}

fn run() -> Result<Infallible, String> {
    let chosen = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let data = chosen.or_else(|| Some(env::home_dir()?.join(".local/share")));
    let builds = data.ok_or("there is no place for the libraries; set HOME or XDG_DATA_HOME")?.join("tutti");
    let prefix = builds.join(env!("TUTTI_BUILD"));
    if !prefix.exists() {
        lay_out(&builds, &prefix).map_err(|error| {
            format!("can't write the libraries to {}: {error}; name another place in XDG_DATA_HOME", builds.display())
        })?;
    }
    let (tutti, mut arguments) = (prefix.join("bin/tutti"), env::args_os());
    let error = Command::new(&tutti).arg0(arguments.next().unwrap_or_default()).args(arguments).exec();
    Err(format!("can't run {}: {error}; remove {} to have it written again", tutti.display(), prefix.display()))
}

/// The prefix appears whole or not at all, however many processes and hosts try at once.
fn lay_out(builds: &Path, prefix: &Path) -> io::Result<()> {
    fs::create_dir_all(builds)?;
    // The lock only saves a parallel make from doing the work many times, so a file system may refuse it.
    let lock = fs::File::create(builds.join(".lock"))?;
    let _ = lock.lock();
    if prefix.exists() {
        return Ok(());
    }
    let staging = builds.join(format!(".{:x}", RandomState::new().hash_one(())));
    let outcome = fs::create_dir(&staging).and_then(|()| write(&staging)).and_then(|()| fs::rename(&staging, prefix));
    let _ = fs::remove_dir_all(&staging);
    outcome.or_else(|error| if prefix.exists() { Ok(()) } else { Err(error) })
}

fn write(prefix: &Path) -> io::Result<()> {
    ENTRIES.iter().try_for_each(|(name, entry)| match (prefix.join(name), entry) {
        (path, Directory) => fs::create_dir(path),
        (path, Link(target)) => symlink(target, path),
        (path, File { mode, bytes }) => {
            fs::File::options().write(true).create_new(true).mode(*mode).open(path)?.write_all(bytes)
        }
    })
}
