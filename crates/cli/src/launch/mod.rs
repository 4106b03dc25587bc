//! `mpirun`: starts a job's ranks on their hosts, carries their input and output, and ends the job as one.

mod agent;
mod cards;
mod choices;
pub mod daemon;
mod findings;
mod hosts;
pub mod inquiry;
mod link;
mod messages;
mod neighbor;
mod node;
mod offspring;
pub mod options;
#[allow(unsafe_code)]
mod os;
mod placement;
mod profile;
mod rankfile;
mod ranks;
mod routing;
mod stdio;
mod watch;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use tutti_job::settings::{Setting, Settings};

use self::choices::Choices;
use self::hosts::{Hosts, Slots};
use self::messages::{Branch, Launch, Report};
use self::node::{Event, Node};
use self::offspring::{Pool, Spawner};
pub use self::options::Parameters;
use self::options::{Plan, Request};
pub use self::placement::words_for;
use self::placement::{Capacity, Machine, Placement};
use self::routing::Routing;
use self::stdio::{Input, Terminals};
use self::watch::Verdict;
use crate::loader::{Missing, Redirect};
use crate::{VERSION, answer, complain};

/// The status that shells give when a program can't be run.
pub const NOT_RUNNABLE: u8 = 126;
/// In MiB. A line for each core of a million is well within it.
const LONGEST_FILE: u64 = 64;

pub fn run(arguments: Vec<OsString>) -> Result<u8> {
    match options::parse(&arguments)? {
        Request::Help(text) => answer(text),
        // Horovod and others look for Open MPI's name here, to know which options to pass.
        Request::Version => answer(format!("mpirun ({VERSION}), compatible with Open MPI 4.1 and 5\n")),
        Request::Launch(plan) => Ok(conclude(launch(*plan, None))),
    }
}

/// `tutti spawn`: the launcher of a job that another has spawned.
pub fn spawn() -> Result<u8> {
    let mut spawner = Spawner::new()?;
    let verdict = spawner.plan().and_then(|plan| launch(plan, Some(&mut spawner)));
    Ok(match verdict {
        Err(error) if spawner.tell(format!("{error:#}")) => status_for(&error),
        Ok(Verdict { status, message: Some(message) }) if spawner.tell(message.clone()) => status,
        Ok(Verdict { status, message: Some(message) }) => report(format_args!("in a spawned job, {message}"), status),
        verdict => conclude(verdict),
    })
}

fn conclude(verdict: Result<Verdict>) -> u8 {
    match verdict {
        Ok(Verdict { status, message }) => message.map_or(status, |message| report(message, status)),
        Err(error) => report(&error, status_for(&error)),
    }
}

/// As shells have it.
pub fn status_for(error: &Error) -> u8 {
    if error.is::<Missing>() { 127 } else { 1 }
}

fn report(message: impl std::fmt::Display, status: u8) -> u8 {
    complain("mpirun", format_args!("{message:#}"));
    status
}

/// Reads one of the user's files, which is a `kind`.
fn read_text(kind: &str, path: &Path) -> Result<String> {
    let (mut text, most) = (String::new(), LONGEST_FILE << 20);
    let read = File::open(path).and_then(|file| file.take(most + 1).read_to_string(&mut text));
    let len = read.with_context(|| format!("can't read the {kind} {}", path.display()))?;
    ensure!(len as u64 <= most, "the {kind} {} is longer than {LONGEST_FILE} MiB", path.display());
    ensure!(!text.contains('\0'), "the {kind} {} has a null byte; save it as UTF-8 text", path.display());
    Ok(text)
}

/// What `word` stands for among `known`. As in Open MPI, the start of a name is enough if it has no other.
fn pick<T: Copy>(what: &str, word: &str, known: &[(&str, T)]) -> Result<T> {
    match known.iter().filter(|known| known.0.starts_with(&word.to_ascii_lowercase())).collect::<Vec<_>>()[..] {
        [only] => Ok(only.1),
        _ => crate::pick(what, word, known),
    }
}

/// A spawned job has the hosts of its elders in `pool`.
fn choose_hosts(plan: &Plan, pool: Option<&Pool>, allocation: Option<Hosts>) -> Result<Choices> {
    let mut usual = pool.map(Pool::hosts).or(allocation);
    let is_wanted = usual.is_none() && plan.hosts.first().is_some_and(|(_, filed)| filed.0.is_empty());
    if let Some(file) = plan.default_hostfile.as_ref().filter(|_| is_wanted) {
        usual.insert(Hosts::default()).add_file(file)?;
    }
    let mut choices = Choices::new(plan, usual.as_ref())?;
    choices.taken = choices.names.iter().map(|name| pool.map_or(0, |pool| pool.taken_on(name))).collect();
    Ok(choices)
}

/// Notes the `capacities` of `unready` daemons' hosts. Gives a verdict if the job ends before they are all there.
fn await_daemons(node: &mut Node, mut unready: usize, capacities: &mut [Capacity]) -> Result<Option<Verdict>> {
    while unready > 0 {
        match node.next(None)? {
            Some(Event::Report(Report::Ready { host, capacity })) => {
                (capacities[host], unready) = (capacity, unready - 1)
            }
            Some(Event::Report(Report::Lost { status, message, .. })) => {
                return Ok(Some(Verdict { status, message: Some(message) }));
            }
            Some(Event::Signal(signal)) if os::ENDING.contains(&signal) => {
                return Ok(Some(Verdict { status: 128 + signal.as_raw() as u8, message: None }));
            }
            _ => {}
        }
    }
    Ok(None)
}

/// Where the job's output and errors go.
fn sinks(routing: &Routing) -> Result<[OwnedFd; 2]> {
    let sink = |stream, own: std::os::fd::BorrowedFd<'_>| {
        anyhow::Ok(routing.common_file(stream)?.map_or_else(|| own.try_clone_to_owned(), |file| Ok(file.into()))?)
    };
    Ok([sink(0, io::stdout().as_fd())?, sink(1, io::stderr().as_fd())?])
}

fn launch(mut plan: Plan, mut spawner: Option<&mut Spawner>) -> Result<Verdict> {
    let settings = Settings::read(std::env::vars_os().chain(plan.variables.clone())).map_err(Error::msg)?;
    tutti_engine::coll::rules::Rules::read(&settings).map_err(Error::msg)?;
    let allocation = Hosts::of_slurm()?;
    let is_in_allocation = allocation.is_some();
    let pool = spawner.as_mut().map(|spawner| std::mem::take(&mut spawner.pool)).filter(|pool| !pool.0.is_empty());
    let (mut choices, placement) = (choose_hosts(&plan, pool.as_ref(), allocation)?, plan.placement.clone());
    // What srun has started can have cores for a new job only in a step of its own.
    if spawner.is_some() && pool.is_none() && is_in_allocation && std::env::var_os("SLURM_STEP_ID").is_some() {
        choices.here = None;
    }
    let has_part = choices.by_app.iter().flatten().any(|host| Some(host.0) == choices.here);
    let machine = if has_part { Machine::survey(&placement) } else { Machine::survey(&Placement::default()) }?;
    let mut capacities = vec![Capacity::default(); choices.names.len()];
    choices.here.inspect(|&here| capacities[here] = placement.capacity(&machine));

    // Where the ranks go may depend on the other hosts' hardware. If it doesn't, only those that get some are started.
    let must_ask =
        |&(host, slots): &(usize, Slots)| Some(host) != choices.here && placement.fixed_slots(slots).is_none();
    let known =
        (!choices.by_app.iter().flatten().any(must_ask)).then(|| choices.map(&mut plan, &capacities)).transpose()?;
    let is_started = |&(host, _): &(usize, String)| {
        Some(host) != choices.here && known.as_ref().is_none_or(|map| map.ranks_on(host).next().is_some())
    };
    let others: Vec<_> = choices.names.iter().cloned().enumerate().filter(is_started).collect();
    let (daemons, has_others) = (others.len(), !others.is_empty());
    let agent = plan.access.agent(&settings, is_in_allocation, has_others)?;
    plan.variables.extend(agent.for_offspring());
    let (is_flat, patience) = (plan.access.is_flat, settings.get(Setting::HostTimeout));
    let mut node =
        Node::grow(choices.here, machine, Branch { hosts: others, agent, is_flat, placement, patience }, None)?;
    if let Some(verdict) = await_daemons(&mut node, daemons, &mut capacities)? {
        return Ok(verdict);
    }
    let hosts = known.map_or_else(|| choices.map(&mut plan, &capacities), Ok)?;
    if let Some(reader) = plan.routing.reader.filter(|&reader| reader >= hosts.size()) {
        anyhow::bail!("--stdin is {reader}, but the last rank is {}", hosts.size() - 1);
    }

    let sinks = sinks(&plan.routing)?;
    plan.variables.extend(plan.wishes.variable().map(|(name, value)| (name.into(), value.into())));
    let mut profile = profile::Profile::new(plan.wishes)?;
    let mut launch = Launch {
        pool: choices.pool(&hosts),
        id: u64::from_ne_bytes(tutti_job::system::random_bytes()?),
        hosts: hosts.clone(),
        apps: plan.apps,
        cores: plan.pins.into_iter().map(|pin| pin.cores).collect(),
        variables: plan.variables,
        environment: if has_others { std::env::vars_os().collect() } else { Vec::new() },
        directory: has_others.then(std::env::current_dir).transpose().context("can't tell the current directory")?,
        terminals: Terminals::of_this_process(&plan.routing),
        routing: plan.routing,
        redirect: Redirect::of(&settings),
        universe: settings.get(Setting::UniverseSize) as usize,
        reports_bindings: plan.reports_bindings,
    };
    let input = match spawner {
        Some(spawner) => {
            spawner.introduce(&mut launch, has_others)?;
            node.elder = spawner.elder.take();
            Input::Pipe(File::open("/dev/null")?.into())
        }
        None => Input::Own,
    };
    let mut inquiries = inquiry::Inquiries::new(&launch);
    node.inquirers = inquiry::listen(launch.id);
    node.launch(launch.into(), input, sinks)?;
    let names: Vec<_> = choices.names.into_iter().collect();
    let verdict =
        watch::until_all_end(&mut node, &hosts, &names, plan.time_limit, &settings, &mut inquiries, &mut profile)?;
    node.inquirers = None;
    node.signals.give_back();
    let delivered = node.output.take().map_or(Ok(()), |output| output.finish());
    let written = profile.finish(&inquiries.command, hosts.size());
    if verdict.status == 0 {
        delivered.context("some of the ranks' output is lost").and(written)?;
    }
    Ok(verdict)
}
