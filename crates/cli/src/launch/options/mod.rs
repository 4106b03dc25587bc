//! Turns `mpirun`'s command line, and the variables that stand for options, into a plan.

mod parameters;
pub mod table;
mod words;

use std::collections::HashMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tutti_job::MAX_RANKS;
use tutti_job::settings::{INITIAL_ERRHANDLERS, Setting};
use tutti_job::spawn::App;

pub use self::parameters::Parameters;
use self::table::{COMMON, Flag, OPTIONS};
use self::words::{Given, Part, split_assignment};
use super::agent::Access;
use super::hosts::Hosts;
use super::pick;
use super::placement::{Listing, Placement};
use super::profile::Wishes;
use super::rankfile::{self, Pin};
use super::routing::{Routing, Style};
use crate::usage;

pub const SYNOPSIS: &str = "[OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM ...]...";

pub enum Request {
    Help(String),
    Version,
    Launch(Box<Plan>),
}

#[derive(Debug, Default)]
pub struct Plan {
    pub apps: Vec<App>,
    /// For every rank. Of two with one name, the later holds.
    pub variables: Vec<(OsString, OsString)>,
    /// For each app, the hosts that it lists and those in its hostfiles.
    pub hosts: Vec<(Hosts, Hosts)>,
    pub default_hostfile: Option<PathBuf>,
    /// By rank, if a file says where each goes.
    pub pins: Vec<Pin>,
    pub placement: Placement,
    pub access: Access,
    pub routing: Routing,
    pub reports_bindings: bool,
    pub wishes: Wishes,
    pub time_limit: Option<Duration>,
}

fn help(shows_all: bool) -> String {
    let (options, more) = match shows_all {
        true => (usage::paragraphs(OPTIONS), ""),
        false => (usage::columns(&OPTIONS[..COMMON]), " `mpirun --help all` has the rest."),
    };
    format!("Usage: mpirun {SYNOPSIS}\n\n{options}\nOptions take one dash or two.{more}\n")
}

pub fn parse(arguments: &[OsString]) -> Result<Request> {
    let mut parts = words::parts(arguments, "")?;
    if let Some(part) = parts.iter().find(|part| part.has(Flag::Help)) {
        return Ok(Request::Help(help(!part.words.is_empty())));
    } else if parts.iter().any(|part| part.has(Flag::Version)) {
        return Ok(Request::Version);
    }
    // With an appfile, the command line has what its lines fall back on.
    let mut common = Part::default();
    if let Some(given) = parts.iter().flat_map(|part| &part.options).rfind(|given| given.flag == Flag::Appfile) {
        ensure!(parts.len() == 1 && parts[0].words.is_empty(), "{}, so give no program beside it", given.origin);
        let lines = words::appfile(given.values[0].as_ref())?;
        common = std::mem::replace(&mut parts, lines).remove(0);
    }

    let all = || [&common].into_iter().chain(&parts).flat_map(|part| &part.options);
    let mut parameters = Parameters::of_the_user()?;
    all().try_for_each(|given| parameters.add(given))?;
    let mut defaults = parameters.options()?;
    defaults.retain(|default| !all().any(|given| given.flag == default.flag));
    let mut reader = Reader::default();
    reader.plan.variables = parameters.variables();
    defaults.iter().chain(&common.options).try_for_each(|given| reader.take(given))?;
    let fallback = std::mem::take(&mut reader.program);
    for Part { options, words } in parts {
        ensure!(!words.is_empty(), "there is no program to run; try `mpirun -n 2 ./program`, or `mpirun --help`");
        reader.program.app = App { words, ..fallback.app.clone() };
        options.iter().try_for_each(|given| reader.take(given))?;
        reader.end_program(&fallback);
    }
    reader.finish().map(|plan| Request::Launch(plan.into()))
}

/// What the options before one program say of it alone.
#[derive(Default)]
struct Program {
    app: App,
    listed: Hosts,
    filed: Hosts,
}

#[derive(Default)]
struct Reader {
    plan: Plan,
    program: Program,
    /// For each name, the first program whose `-x` sets it.
    exporters: HashMap<OsString, usize>,
    listing: Option<Listing>,
    /// The file that the listing is in.
    listing_file: Option<PathBuf>,
    first_hostfile: Option<PathBuf>,
    style: Style,
}

impl Reader {
    fn take(&mut self, Given { flag, values, origin }: &Given) -> Result<()> {
        match (flag, &values[..]) {
            // The message has the file's name already.
            (Flag::Hostfile, [file]) => {
                self.first_hostfile.get_or_insert(file.into());
                self.program.filed.add_file(file.as_ref())
            }
            (Flag::SetForAll | Flag::SetForApp, [name, value]) => {
                ensure!(!name.is_empty(), "{origin} must be followed by NAME VALUE");
                let is_for_all = *flag == Flag::SetForAll;
                let variables = if is_for_all { &mut self.plan.variables } else { &mut self.program.app.variables };
                variables.push((name.clone(), value.clone()));
                Ok(())
            }
            _ => self.obey(*flag, values.first().map_or("".as_ref(), |value| value)).with_context(|| origin.clone()),
        }
    }

    fn obey(&mut self, flag: Flag, value: &OsStr) -> Result<()> {
        let (plan, program, text) = (&mut self.plan, &mut self.program, value.to_string_lossy());
        let word = &*text.trim().to_ascii_lowercase();
        match flag {
            Flag::Ranks => program.app.ranks = Some(count(word)?),
            Flag::Directory => program.app.directory = Some(value.into()),
            Flag::Path => program.app.path = Some(value.into()),
            Flag::Export => self.export(value)?,
            Flag::ExportList(separator) => {
                let words =
                    value.as_bytes().split(|&byte| char::from(byte) == separator).filter(|word| !word.is_empty());
                words
                    .map(OsStr::from_bytes)
                    .try_for_each(|word| exported(word).map(|set| plan.variables.extend(set)))?;
            }
            Flag::Hosts => program.listed.add_list(&text)?,
            Flag::DefaultHostfile => plan.default_hostfile = (word != "none").then(|| value.into()),
            Flag::DefaultSlots => plan.placement.set_default_slots(word)?,
            Flag::Rankfile => (self.listing, self.listing_file) = (Some(Listing::Rankfile), Some(value.into())),
            Flag::Mapper => self.listing = self.listing.or((word == "seq").then_some(Listing::Sequence)),
            Flag::MapBy => self.map_by(text.trim())?,
            Flag::Modifies(_) => plan.placement.modify(word)?,
            Flag::InRounds => plan.placement.deal_in_rounds(word)?,
            Flag::RankBy => plan.placement.rank_by(word)?,
            Flag::BindTo => plan.placement.bind_to(word)?,
            Flag::ReportBindings => plan.reports_bindings = true,
            Flag::ProfileFile => plan.wishes.page = Some(value.into()),
            Flag::TraceFile => plan.wishes.timeline = Some(value.into()),
            Flag::Method => plan.access.method = Some(word.into()),
            Flag::Agent => plan.access.command = Some(text.into()),
            Flag::AgentArguments => plan.access.arguments = text.into(),
            Flag::NoTree => plan.access.is_flat = true,
            Flag::Input => plan.routing.give_input_to(word)?,
            Flag::Output => plan.routing.direct(value, &mut self.style)?,
            Flag::Tag => self.style.tag(),
            Flag::Timestamp => self.style.has_date = true,
            Flag::Label => plan.routing.label_with(value)?,
            Flag::OutputDirectory => plan.routing.keep_under(value)?,
            Flag::OutputFile(stream) => plan.routing.write_to(stream, value)?,
            Flag::Timeout => plan.time_limit = time_limit(word)?,
            Flag::Check => self.set(Setting::Check, "on"),
            Flag::FaultTolerance => {
                let is_on = ["ulfm", "mpi"].contains(&word)
                    || parameters::is_on(word).ok().context("it must be ulfm or off")?;
                self.set(Setting::FaultTolerance, if is_on { "ulfm" } else { "off" });
            }
            Flag::UniverseSize if ["system", "infinite"].contains(&word) => self.set(Setting::UniverseSize, "0"),
            Flag::UniverseSize => self.set(Setting::UniverseSize, &count(word)?.to_string()),
            Flag::InitialErrhandler => {
                let handlers: Vec<_> = INITIAL_ERRHANDLERS.iter().map(|&name| (last_word(name), name)).collect();
                self.set(Setting::InitialErrhandler, pick("handler", last_word(word), &handlers)?);
            }
            Flag::Hostfile | Flag::SetForAll | Flag::SetForApp | Flag::Parameter(_) | Flag::ParameterFiles => {}
            Flag::Appfile | Flag::Means(_) | Flag::Needless | Flag::Refused | Flag::Help | Flag::Version => {}
        }
        Ok(())
    }

    fn set(&mut self, setting: Setting, value: &str) {
        self.plan.variables.push((setting.declaration().variable.into(), value.into()));
    }

    /// The programs that don't set a variable have the value of the first one that does.
    fn export(&mut self, word: &OsStr) -> Result<()> {
        for variable in exported(word)? {
            if *self.exporters.entry(variable.0.clone()).or_insert(self.plan.apps.len()) == self.plan.apps.len() {
                self.plan.variables.push(variable);
            } else {
                self.program.app.variables.push(variable);
            }
        }
        Ok(())
    }

    fn map_by(&mut self, value: &str) -> Result<()> {
        let is_file = |word: &&str| word.get(..5).is_some_and(|key| key.eq_ignore_ascii_case("file="));
        let (files, rest): (Vec<_>, Vec<_>) = value.split(':').partition(is_file);
        files.last().inspect(|file| self.listing_file = Some(file[5..].into()));
        self.listing = self.plan.placement.map_by(&rest.join(":").to_ascii_lowercase())?.or(self.listing);
        Ok(())
    }

    fn end_program(&mut self, fallback: &Program) {
        let Program { app, mut listed, mut filed } = std::mem::take(&mut self.program);
        if filed.0.is_empty() {
            filed = fallback.filed.clone();
            listed = if listed.0.is_empty() { fallback.listed.clone() } else { listed };
        }
        self.plan.apps.push(app);
        self.plan.hosts.push((listed, filed));
    }

    fn finish(self) -> Result<Plan> {
        let Self { mut plan, listing, listing_file, first_hostfile, style, .. } = self;
        plan.routing.label_in(style);
        let read: fn(&Path) -> Result<Vec<Pin>> = match listing {
            None => return Ok(plan),
            Some(Listing::Rankfile) => rankfile::read,
            Some(Listing::Sequence) => rankfile::read_sequence,
        };
        let hostfile = first_hostfile.or(plan.default_hostfile.clone()).filter(|_| listing == Some(Listing::Sequence));
        plan.pins = read(&listing_file.or(hostfile).context("that mapping needs a file; add :FILE=PATH to --map-by")?)?;
        Ok(plan)
    }
}

fn last_word(name: &str) -> &str {
    name.rsplit('_').next().unwrap_or(name)
}

fn count(word: &str) -> Result<usize> {
    let count = word.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.with_context(|| format!("it must be a number from 1 to {MAX_RANKS}"))
}

/// As with other launchers, a limit that is not positive is none.
fn time_limit(word: &str) -> Result<Option<Duration>> {
    let seconds = word.parse::<i32>().ok().context("it must be a whole number of seconds")?;
    Ok((seconds > 0).then(|| Duration::from_secs(seconds as u64)))
}

/// What `NAME=VALUE`, `NAME` or `START*` sets. Without a value, it overrides what a host would keep of its own.
fn exported(word: &OsStr) -> Result<Vec<(OsString, OsString)>> {
    Ok(match split_assignment(word) {
        (name, _) if name.is_empty() => bail!("it must be NAME or NAME=VALUE"),
        (name, Some(value)) => vec![(name.into(), value.into())],
        (name, None) => match name.as_bytes().strip_suffix(b"*") {
            Some(start) => env::vars_os().filter(|variable| variable.0.as_bytes().starts_with(start)).collect(),
            None => Vec::from_iter(env::var_os(name).map(|value| (name.into(), value))),
        },
    })
}

#[cfg(test)]
mod tests;
