//! Starting jobs from inside one (MPI 5.0, section 11.8).

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tutti_engine::dynamic::Cause;
use tutti_job::settings::Setting;
use tutti_job::spawn::{App, Whereabouts, soft_count};
use tutti_job::{MAX_RANKS, meaningful_lines};

use super::communicators::give_derived;
use super::prelude::*;

static PARENT: AtomicU64 = AtomicU64::new(c::COMM_NULL.0);

const LONGEST_FILE: u64 = 1 << 20;

/// One command, and the processes that were asked of it, which may be more than it gets.
struct Command {
    app: App,
    whereabouts: Whereabouts,
    asked: usize,
}

/// `hints` on top of those in the file that they name, whose format the standard leaves to us.
fn with_file(hints: Hints) -> Result<Info> {
    let given = hints.cloned().unwrap_or_default();
    let Some(path) = given.get("file").map(|path| OsString::from_vec(path.trim_ascii().into())) else {
        return Ok(given);
    };
    let wrong = |problem: &dyn std::fmt::Display| {
        Error::new(c::ERR_SPAWN, format_args!("can't use {path:?}, which the hint file names: {problem}"))
    };
    let (all, mut text) = (Info::default(), String::new());
    let read = std::fs::File::open(&path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_string(&mut text));
    if read.map_err(|error| wrong(&error))? as u64 > LONGEST_FILE {
        return Err(wrong(&format_args!("it has more than {LONGEST_FILE} bytes")));
    }
    for (number, line) in meaningful_lines(&text) {
        let unfit = || wrong(&format_args!("line {number} is {line:?}, but must be key=value, such as wdir=/tmp"));
        let (key, value) = line.split_once('=').ok_or_else(unfit)?;
        let (key, value) = (key.trim().to_ascii_lowercase(), value.trim().bytes());
        if key == "env" {
            all.entries().entry(key.into()).or_default().extend(value.chain(*b"\n"));
        } else {
            all.set(key, value.collect::<Vec<_>>());
        }
    }
    all.entries().extend(given.entries().drain(..));
    Ok(all)
}

fn describe(words: Vec<Vec<u8>>, asked: i64, hints: Named<Handle>) -> Result<Command> {
    if !(1..=MAX_RANKS as i64).contains(&asked) {
        return Err(Error::invalid(c::ERR_ARG, "maxprocs", asked, format_args!("from 1 to {MAX_RANKS}")));
    }
    let (hints, asked) = (Some(&with_file(check::hints(hints)?)?), asked as usize);
    let (text, raw) =
        (|key| Info::hint(hints, key), |key| Some(OsString::from_vec(hints?.get(key)?.trim_ascii().into())));
    let wrong = |key: &str, value: String, expected: &str| {
        Error::invalid(c::ERR_SPAWN, format_args!("the hint {key}"), format_args!("{value:?}"), expected)
    };
    if let Some(arch) = text("arch").filter(|arch| !arch.eq_ignore_ascii_case(std::env::consts::ARCH)) {
        return Err(wrong("arch", arch, std::env::consts::ARCH));
    }
    let soft = text("soft").map(|list| {
        soft_count(&list, asked)
            .ok_or_else(|| wrong("soft", list, "a list such as 1,4:16:4 that allows some count up to maxprocs"))
    });
    let number =
        text("appnum").map(|number| number.parse().map_err(|_| wrong("appnum", number, "a number, at least 0")));
    let assignments = text("env").unwrap_or_default();
    let variables = assignments.lines().filter_map(|line| line.split_once('=')).filter(|(name, _)| !name.is_empty());
    let errhandler = text("mpi_initial_errhandler")
        .map(|name| (Setting::InitialErrhandler.declaration().variable.into(), name.into()));
    let app = App {
        ranks: Some(soft.transpose()?.unwrap_or(asked)),
        directory: raw("wdir").map(Into::into),
        words: words.into_iter().map(OsString::from_vec).collect(),
        path: raw("path"),
        variables: variables.map(|(name, value)| (name.into(), value.into())).chain(errhandler).collect(),
        number: number.transpose()?,
    };
    Ok(Command { app, whereabouts: Whereabouts { list: text("host"), file: raw("hostfile").map(Into::into) }, asked })
}

/// Only the root's `commands` mean anything, so it tells the others how many error codes there are.
fn spawn(
    commands: impl FnOnce() -> Result<Vec<Command>>,
    root: i64,
    comm: &Comm,
    out: Out,
    codes: Unsized,
) -> Result<()> {
    out.set(c::COMM_NULL);
    comm.require_intra()?;
    let root = check::local_root(root, comm)?;
    let commands = if comm.rank() == root { commands() } else { Ok(Vec::new()) };
    let starts = |command: &Command| {
        let started = command.app.ranks.unwrap_or(0);
        (0..command.asked).map(move |index| u8::from(index < started))
    };
    let started = comm.share_bytes(&commands.iter().flatten().flat_map(starts).collect::<Vec<_>>(), root)?;
    let apps = || match &commands {
        Ok(commands) => Ok(commands.iter().map(|command| (command.app.clone(), command.whereabouts.clone())).collect()),
        Err(error) => Err(Cause::Spawn.error(&error.0.text)),
    };
    let spawned = comm.spawn(root, apps);
    if codes.address() != c::ERRCODES_IGNORE {
        let code = |&has_started| if has_started != 0 && spawned.is_ok() { c::SUCCESS } else { c::ERR_SPAWN };
        codes.take(started.len())?.fill(started.iter().map(code));
    }
    commands?;
    give_derived(comm, Some(spawned?), None, out)
}

pub fn comm_spawn(
    command: Address,
    arguments: Address,
    asked: i64,
    hints: Named<Handle>,
    root: i64,
    comm: &Comm,
    out: Out,
    codes: Unsized,
) -> Result<()> {
    let commands =
        || Ok(vec![describe([vec![command.string()?], arguments.strings(usize::MAX)].concat(), asked, hints)?]);
    spawn(commands, root, comm, out, codes)
}

pub fn comm_spawn_multiple(
    count: i64,
    commands: Address,
    arguments: Address,
    asked: Unsized,
    hints: Unsized,
    root: i64,
    comm: &Comm,
    out: Out,
    codes: Unsized,
) -> Result<()> {
    let commands = || {
        let count = usize::try_from(count)
            .ok()
            .filter(|&count| count > 0)
            .ok_or_else(|| Error::invalid(c::ERR_ARG, "count", count, "at least 1"))?;
        let (asked, hints) = (asked.take(count)?, hints.take(count)?);
        let one = |index| {
            let words =
                [vec![commands.element(index).string()?], arguments.element(index).strings(usize::MAX)].concat();
            describe(words, asked.get(index), hints.handle(index))
        };
        (0..count).map(one).collect()
    };
    spawn(commands, root, comm, out, codes)
}

/// In a spawned job, `MPI_Init` ends with this.
pub(super) fn meet_parent(world: &Comm) -> Result<()> {
    let Some(parent) = world.meet_parent()?.map(|parent| world.derive(parent)) else { return Ok(()) };
    parent.labels.set_name(b"MPI_COMM_PARENT");
    PARENT.store(parent.install()?.0, Relaxed);
    Ok(())
}

pub(super) fn forget_if_parent(comm: Handle) {
    let _ = PARENT.compare_exchange(comm.0, c::COMM_NULL.0, Relaxed, Relaxed);
}

pub fn comm_get_parent(parent: Out) -> Result<()> {
    parent.answer(Handle(PARENT.load(Relaxed)))
}
