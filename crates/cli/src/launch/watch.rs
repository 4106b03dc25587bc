//! Follows a running job: passes on signals, and decides what each rank's end means for the others.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustix::process::{self, Signal};
use tutti_job::record::Record;
use tutti_job::settings::{Setting, Settings};
use tutti_job::stall::{Finding, Inquest};
use tutti_job::{Exit, HostMap, Stage};

use super::findings::{Findings, NO_BUFFERING};
use super::inquiry::Inquiries;
use super::messages::{Order, Report};
use super::node::{Event, Node};
use super::os::{ENDING, describe};
use super::profile::Profile;

/// When a rank exits with an error, the others have this long to print theirs: often only rank 0 explains.
const TIME_TO_EXPLAIN: Duration = Duration::from_millis(250);
/// When a rank exits cleanly but without finalizing, the others have this long to do the same.
const TIME_TO_FOLLOW: Duration = Duration::from_secs(2);
/// From SIGTERM to SIGKILL, once a rank has failed.
const TIME_TO_DIE: Duration = Duration::from_secs(1);

/// As Open MPI has it.
const TIMED_OUT: u8 = libc::ETIMEDOUT as u8;

/// How the job ended. The first cause stands, since later ones follow from it.
#[derive(Default)]
pub struct Verdict {
    pub status: u8,
    pub message: Option<String>,
}

/// What is followed in a job that tolerates faults.
#[derive(Default)]
struct Survival {
    /// By rank.
    has_exited: Vec<bool>,
    has_finisher: bool,
    /// For the job, if no rank finishes.
    first_status: Option<u8>,
}

/// By host, for those that have any: the ranks and the spawned jobs that are running.
#[derive(Default)]
struct Running(HashMap<usize, isize>);

impl Running {
    fn add(&mut self, host: usize, change: isize) {
        let count = self.0.entry(host).or_default();
        *count += change;
        if *count == 0 {
            self.0.remove(&host);
        }
    }
}

struct Watch<'a> {
    node: &'a mut Node,
    verdict: Option<Verdict>,
    /// The next signal that ends the job, and when it is due.
    ending: Option<(Instant, Signal)>,
    ends_deadlock: bool,
    is_checking: bool,
    /// Spawned jobs find out about a failure by themselves, if it concerns them.
    ends_offspring: bool,
    survival: Option<Survival>,
    /// Whether a rank has failed, or been made to end, as opposed to merely skipping its finalize.
    has_failed: bool,
    /// A rank that exited cleanly without entering the world model.
    absentee: Option<usize>,
    /// The first signal that asked the launcher to end, and when it came.
    interrupted: Option<(Signal, Instant)>,
}

/// `names` are those of the hosts.
pub fn until_all_end(
    node: &mut Node,
    hosts: &HostMap,
    names: &[String],
    time_limit: Option<Duration>,
    settings: &Settings,
    inquiries: &mut Inquiries,
    profile: &mut Profile,
) -> Result<Verdict> {
    let (start, mut running) = (Instant::now(), Running::default());
    (0..hosts.size()).for_each(|rank| running.add(hosts.host_of(rank), 1));
    let (mut inquest, mut is_out_of_time) = (Inquest::new(running.0.len()), false);
    let mut findings = Findings::default();
    let tolerates_faults = settings.get(Setting::FaultTolerance) != 0;
    let survival = tolerates_faults.then(|| Survival { has_exited: vec![false; hosts.size()], ..Survival::default() });
    let mut watch = Watch {
        node,
        verdict: None,
        ending: None,
        ends_deadlock: settings.show(Setting::Deadlock) == "end",
        is_checking: settings.get(Setting::Check) != 0,
        ends_offspring: false,
        has_failed: false,
        absentee: None,
        interrupted: None,
        survival,
    };
    while !running.0.is_empty() {
        let due = watch.ending.map(|(due, _)| due.saturating_duration_since(Instant::now()));
        let left = time_limit.filter(|_| !is_out_of_time).map(|limit| limit.saturating_sub(start.elapsed()));
        match watch.node.next(due.or(left))? {
            Some(Event::Report(Report::Ended { rank, status, stage })) => {
                running.add(hosts.host_of(rank), -1);
                watch.on_end(rank, &names[hosts.host_of(rank)], ExitStatus::from_raw(status), stage);
            }
            Some(Event::Report(Report::Offspring { host, change })) => running.add(host, change),
            Some(Event::Report(Report::Lost { hosts: lost, status, message })) => {
                lost.iter().for_each(|host| _ = running.0.remove(host));
                if !watch.survive(lost.iter().flat_map(|&host| hosts.ranks_on(host)), status, &message) {
                    watch.on_loss(status, message);
                }
            }
            Some(Event::Report(Report::InWorld { rank })) => watch.on_presence(rank),
            Some(Event::Report(Report::Vigil { host, news })) => watch.on_finding(inquest.hear(host, news)),
            Some(Event::Report(Report::Count(count, ranks))) => inquiries.hear(count, ranks),
            Some(Event::Report(Report::Record(rank, record))) if (rank as usize) < hosts.size() => {
                match (record, &names[hosts.host_of(rank as usize)]) {
                    (Record::Finding(finding), host) => findings.hear(rank, host, finding),
                    (record, host) => profile.hear(rank, host, record),
                }
            }
            Some(Event::Inquiry(caller)) => watch.order_count(inquiries.begin(Some(caller))),
            Some(Event::Signal(signal)) => watch.on_signal(signal),
            Some(Event::Orphaned) => bail!("the launcher of the spawning job has gone"),
            _ => {}
        }
        watch.on_finding(inquest.keep_time());
        if !is_out_of_time && time_limit.is_some_and(|limit| start.elapsed() >= limit) {
            is_out_of_time = true;
            watch.order_count(inquiries.begin(None));
        }
        if let (Some(ranks), Some(limit)) = (inquiries.conclude(), time_limit.filter(|_| is_out_of_time)) {
            watch.ends_offspring = true;
            let message = format!("the job reached its time limit of {} s\n{}", limit.as_secs(), ranks.trim_end());
            watch.fail(TIMED_OUT, Some(message), Duration::ZERO);
        }
        if let Some((_, signal)) = watch.ending.take_if(|(due, _)| *due <= Instant::now()) {
            watch.has_failed = true;
            watch.node.obey(Order::Signal(signal.as_raw(), watch.ends_offspring));
            watch.ending = Some((Instant::now() + TIME_TO_DIE, Signal::KILL));
        }
    }
    watch.finish(&findings)
}

impl Watch<'_> {
    /// Call it once nothing is running.
    fn finish(mut self, findings: &Findings) -> Result<Verdict> {
        if let Some(Survival { has_finisher: false, first_status: Some(status), .. }) = self.survival {
            self.on_loss(status, "no rank has survived".into());
        }
        self.node.obey(Order::Finish(!self.has_failed));
        // The other hosts' output is still on its way.
        while self.node.has_children() {
            match self.node.next(None)? {
                Some(Event::Report(Report::Lost { status, message, .. })) => self.on_loss(status, message),
                Some(Event::Signal(signal)) if ENDING.contains(&signal) => {
                    bail!("the job's output was cut short by {}", describe(signal.as_raw()))
                }
                _ => {}
            }
        }
        // If every rank ended by itself with status 0, then none missed anything from one that didn't finalize.
        if let Some(summary) = findings.summary().filter(|_| !self.has_failed) {
            return Ok(Verdict { status: 1, message: Some(summary) });
        }
        let verdict = self.verdict.unwrap_or_default();
        Ok(Verdict { status: if self.has_failed { verdict.status } else { 0 }, ..verdict })
    }

    fn order_count(&mut self, count: Option<u32>) {
        count.into_iter().for_each(|count| self.node.obey(Order::Count(count)));
    }

    fn on_finding(&mut self, finding: Option<Finding>) {
        // What a failed rank had sent and received is unknown, so nothing can be proven.
        let has_casualties = self.survival.as_ref().is_some_and(|survival| survival.first_status.is_some());
        let explain = |report: String| if self.is_checking { report + "\n" + NO_BUFFERING } else { report };
        match finding {
            Some(Finding::Survey(survey)) => self.node.obey(Order::Survey(survey)),
            _ if self.ending.is_some() || has_casualties => {}
            Some(Finding::Proven(report)) if self.ends_deadlock => self.on_loss(1, explain(report)),
            Some(Finding::Proven(report) | Finding::Likely(report)) => crate::complain("mpirun", explain(report)),
            None => {}
        }
    }

    fn on_loss(&mut self, status: u8, message: String) {
        self.has_failed = true;
        self.fail(status, Some(message), Duration::ZERO);
    }

    /// Tells the others of failed ranks, if the job is to go on without them.
    fn survive(&mut self, ranks: impl Iterator<Item = u32>, status: u8, message: &str) -> bool {
        let is_ending = self.ending.is_some() || self.interrupted.is_some();
        let Some(survival) = self.survival.as_mut().filter(|_| !is_ending) else { return false };
        survival.first_status.get_or_insert(status);
        for rank in ranks.filter(|&rank| !std::mem::replace(&mut survival.has_exited[rank as usize], true)) {
            self.node.obey(Order::Exit(Exit { rank, has_failed: true }));
        }
        crate::complain("mpirun", format_args!("{message}; the other ranks go on"));
        true
    }

    /// The job's status and the message, if that is not how a rank should end, and how long the others then get.
    fn judge(&self, who: String, status: ExitStatus, stage: Stage) -> Option<(u8, String, Duration)> {
        let Some(code) = status.code().map(|code| code as u8) else {
            let signal = status.signal().unwrap_or_default();
            let message = match self.interrupted {
                Some((sent, _)) if [sent.as_raw(), libc::SIGKILL].contains(&signal) => {
                    format!("the job was ended by {}", describe(sent.as_raw()))
                }
                _ if signal == libc::SIGKILL && self.survival.is_none() => {
                    format!("{who} was killed by {}; check that it didn't run out of memory", describe(signal))
                }
                _ => format!("{who} was killed by {}", describe(signal)),
            };
            return Some((128 + signal as u8, message, Duration::ZERO));
        };
        let omission = match stage {
            Stage::InWorld => " without calling MPI_Finalize",
            Stage::InSession => " without calling MPI_Session_finalize",
            _ if code == 0 => return None,
            _ => "",
        };
        Some((
            code.max(1),
            format!("{who} exited with status {code}{omission}"),
            if code == 0 { TIME_TO_FOLLOW } else { TIME_TO_EXPLAIN },
        ))
    }

    fn on_end(&mut self, rank: usize, host: &str, status: ExitStatus, stage: Stage) {
        let failure = self.judge(format!("rank {rank} on {host}"), status, stage);
        if let Some((status, message, _)) =
            failure.as_ref().filter(|_| !matches!(stage, Stage::Aborted | Stage::Finalized))
            && self.survive([rank as u32].into_iter(), *status, message)
        {
            return;
        }
        self.has_failed |= !status.success();
        if let Some(survival) = self.survival.as_mut().filter(|_| stage != Stage::Aborted) {
            (survival.has_exited[rank], survival.has_finisher) = (true, true);
            self.node.obey(Order::Exit(Exit { rank: rank as u32, has_failed: stage == Stage::Absent }));
        }
        match (stage, failure, status.code()) {
            (Stage::Aborted, _, Some(code)) => self.fail(code as u8, None, TIME_TO_EXPLAIN),
            // Nobody waits for it, so the others may finish their work.
            (Stage::Finalized, Some((status, message, _)), code) if code.is_some() || self.survival.is_some() => {
                self.verdict.get_or_insert(Verdict { status, message: Some(message) });
            }
            (_, Some((status, message, grace)), _) => self.fail(status, Some(message), grace),
            (Stage::Absent | Stage::Idle, None, _)
                if self.survival.is_none() && self.absentee.replace(rank).is_none() =>
            {
                self.node.obey(Order::RollCall);
            }
            _ => {}
        }
    }

    fn fail(&mut self, status: u8, message: Option<String>, grace: Duration) {
        self.verdict.get_or_insert(Verdict { status, message });
        self.ending.get_or_insert((Instant::now() + grace, Signal::TERM));
    }

    fn on_presence(&mut self, present: usize) {
        if let Some(absentee) = self.absentee {
            let message = format!(
                "rank {absentee} exited without calling MPI_Init, so rank {present}, which called it, can't finalize"
            );
            self.fail(1, Some(message), Duration::ZERO);
        }
    }

    /// Ranks that catch a signal take as long as they need, perhaps to write a checkpoint, until the user insists.
    fn on_signal(&mut self, signal: Signal) {
        // `timeout` signals both its child and its own group, which must not count as insisting.
        let insists = ENDING.contains(&signal)
            && self.interrupted.get_or_insert((signal, Instant::now())).1.elapsed() > TIME_TO_EXPLAIN;
        self.node.obey(Order::Signal(if insists { Signal::KILL } else { signal }.as_raw(), true));
        if signal == Signal::TSTP {
            let _ = process::kill_process(process::getpid(), Signal::STOP);
        }
    }
}
