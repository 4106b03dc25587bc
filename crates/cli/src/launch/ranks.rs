//! The ranks on this host.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{self, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;
use tutti_job::spawn::App;
use tutti_job::stall::{Activity, Vigil};
use tutti_job::{Roster, Stage, host_name};

use super::messages::{Launch, Report};
use super::os::Family;
use super::placement::{Machine, Placement};
use super::routing::Source;
use super::stdio::{Input, Relay};
use super::{NOT_RUNNABLE, report};
use crate::loader::Surroundings;

/// Its output, its errors, and its connection for cards if the job has several hosts.
const DESCRIPTORS_PER_RANK: [usize; 2] = [2, 3];
/// As under Hydra, what a Fortran rank has printed is not lost when the job is ended.
const UNBUFFERED_FORTRAN: &str = "GFORTRAN_UNBUFFERED_PRECONNECTED";

pub struct Ranks {
    pub roster: Roster,
    pub family: Family,
    pub vigil: Vigil,
    next_look: Instant,
}

impl Ranks {
    /// `input` is for the rank that reads it, if that is here.
    pub fn start(
        launch: &Launch,
        host: usize,
        placement: &Placement,
        machine: &Machine,
        mut input: Option<Input>,
        relay: &mut Relay,
    ) -> Result<Self> {
        let roster = Roster::create(launch.id, launch.hosts.clone(), host, machine.usable_cores);
        let roster = roster.context("can't make the job's shared memory")?;
        let (ranks, mut programs, mut first) = (roster.ranks(), Vec::new(), 0);
        for (number, app) in launch.apps.iter().enumerate() {
            let end = first + app.ranks.unwrap_or(0) as u32;
            let count = ranks.iter().filter(|rank| (first..end).contains(rank)).count();
            // An app's program need only be on its own hosts.
            programs.extend(
                (count > 0)
                    .then(|| Program::prepare(app, launch))
                    .transpose()?
                    .map(|program| (app.number.unwrap_or(number), program, count)),
            );
            first = end;
        }
        let pinned: Vec<_> = ranks.iter().map(|&rank| launch.cores.get(rank as usize)?.as_ref()).collect();
        let shares = placement.bind(&pinned, &machine.topology)?;
        for (local_rank, share) in shares.iter().enumerate() {
            roster.set_locality(local_rank, machine.topology.locality(|processor| share.contains(&processor)));
        }

        let (routing, size, start) = (&launch.routing, launch.hosts.size(), Instant::now());
        let is_recorded = launch.variables.iter().any(|(name, _)| name == tutti_job::record::VARIABLE);
        let descriptors =
            DESCRIPTORS_PER_RANK[usize::from(ranks.len() < size)] + routing.own_files() + usize::from(is_recorded);
        let mut family = Family::new(roster.descriptor(), descriptors * ranks.len())?;
        let programs =
            programs.iter().flat_map(|(number, program, count)| std::iter::repeat_n((*number, program), *count));
        for (local_rank, ((app_number, program), share)) in programs.zip(&shares).enumerate() {
            let (rank, mut command) = (ranks[local_rank] as usize, program.command());
            if launch.reports_bindings {
                report(format_args!("rank {rank} on {} has {}", host_name(), describe(share)), 0);
            }
            let place =
                roster.environment(rank, app_number).into_iter().chain(peers_variables(launch, &roster, local_rank));
            let variables =
                program.variables.iter().cloned().chain(place.map(|(name, value)| (name.into(), value.into())));
            let failure = || format!("can't start {} as rank {rank}", program.path.display());
            let explain = |error| {
                roster.set_stage(local_rank, Stage::Aborted);
                if roster.claim_failure() {
                    report(format_args!("{}: {error}", failure()), NOT_RUNNABLE)
                } else {
                    NOT_RUNNABLE
                }
            };
            let route = |stream| routing.route(Source { rank, size, host, stream, start });
            let input = input.take_if(|_| Some(rank) == routing.reader);
            relay.connect(input, routing.merges, route, &mut command).with_context(failure)?;
            family.spawn(command, variables, share, explain).with_context(failure)?;
        }
        Ok(Self { roster, family, vigil: Vigil::default(), next_look: start + Vigil::PERIOD })
    }

    /// Nothing, if `process` was not a rank.
    pub fn on_end(&mut self, process: Pid, status: i32) -> Option<Report> {
        let local_rank = self.family.forget(process)?;
        Some(Report::Ended {
            rank: self.roster.ranks()[local_rank] as usize,
            status,
            stage: self.roster.stage(local_rank),
        })
    }

    /// Call it at least once in each of the vigil's periods.
    pub fn keep_vigil(&mut self) -> Option<Report> {
        let now = Some(Instant::now()).filter(|&now| now >= self.next_look)?;
        self.next_look = now + Vigil::PERIOD / 2;
        let news = self.vigil.look(&self.roster, |local_rank| self.family.has_ended(local_rank))?;
        Some(Report::Vigil { host: self.roster.host(), news })
    }

    pub fn activities(&self) -> Vec<(u32, Activity)> {
        let activity = |local_rank| match self.roster.wait_of(local_rank) {
            _ if self.family.has_ended(local_rank) => Activity::Ended,
            Some(wait) => Activity::Waiting(wait),
            None => Activity::Running(self.roster.stage(local_rank)),
        };
        self.roster.ranks().iter().enumerate().map(|(local_rank, &rank)| (rank, activity(local_rank))).collect()
    }

    pub fn one_in_world(&self) -> Option<usize> {
        let mut ranks = self.roster.ranks().iter().enumerate();
        ranks.find(|&(local_rank, _)| self.roster.stage(local_rank) == Stage::InWorld).map(|(_, &rank)| rank as usize)
    }
}

/// What Open MPI's and Hydra's launchers tell a rank.
fn peers_variables(
    launch: &Launch,
    roster: &Roster,
    local_rank: usize,
) -> impl Iterator<Item = (&'static str, String)> {
    let size = launch.hosts.size();
    let facts: [(&[&str], _); 6] = [
        (&["OMPI_COMM_WORLD_RANK", "PMI_RANK"], roster.ranks()[local_rank] as usize),
        (&["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"], size),
        (&["OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK", "MPI_LOCALRANKID"], local_rank),
        (&["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"], roster.ranks().len()),
        (&["OMPI_UNIVERSE_SIZE"], size.max(if launch.universe > 0 { launch.universe } else { roster.cores() })),
        (&["OMPI_NUM_APP_CTX"], launch.apps.len()),
    ];
    facts.into_iter().flat_map(|(names, value)| names.iter().map(move |&name| (name, value.to_string())))
}

/// Such as "processors 0-3,8".
fn describe(share: &[usize]) -> String {
    let mut sorted = share.to_vec();
    sorted.sort_unstable();
    let run = |run: &[usize]| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
    let runs: Vec<_> = sorted.chunk_by(|a, b| a + 1 == *b).map(run).collect();
    if runs.is_empty() { "all processors".into() } else { format!("processors {}", runs.join(",")) }
}

/// What the ranks of one app have in common.
struct Program<'a> {
    app: &'a App,
    path: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl<'a> Program<'a> {
    fn prepare(app: &'a App, launch: &Launch) -> Result<Self> {
        let unbuffered =
            std::env::var_os(UNBUFFERED_FORTRAN).is_none().then(|| (UNBUFFERED_FORTRAN.into(), "y".into()));
        let mut variables = [unbuffered.as_slice(), &launch.variables, &app.variables].concat();
        if let Some(directory) = &app.directory {
            ensure!(directory.is_dir(), "-wdir is {directory:?}, which is not a directory");
            variables.push(("PWD".into(), path::absolute(directory)?.into()));
        }
        let surroundings =
            Surroundings { variables: &variables, path: app.path.as_deref(), directory: app.directory.as_deref() };
        let path = surroundings.find(&app.words[0])?;
        variables.extend(surroundings.redirection(&app.words, launch.redirect)?);
        Ok(Self { app, path, variables })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        // A program that finds its files by its name must get one that still holds in another directory.
        command.arg0(if self.app.directory.is_some() { self.path.as_os_str() } else { &self.app.words[0] });
        command.args(&self.app.words[1..]);
        if let Some(directory) = &self.app.directory {
            command.current_dir(directory);
        }
        command
    }
}
