//! One process of the launcher's tree: `mpirun` at the root, or a daemon on another host. It carries out orders on its
//! own ranks and passes them down, and gives its owner the reports from its whole branch.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;
use tutti_job::HostMap;
use tutti_job::stall::Vigil;
use tutti_job::wire::CardMessage;

use super::agent::Child;
use super::cards::{Asker, Cards, Next};
use super::messages::{Branch, Launch, Message, Order, Report};
use super::neighbor::Neighbor;
use super::offspring::Offspring;
use super::os::{self, Signals};
use super::placement::Machine;
use super::ranks::Ranks;
use super::stdio::{Input, Output, Relay};

/// The most daemons that one process starts. Three levels of them reach 33,824 hosts.
const FAN_OUT: usize = 32;
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How often to look for a rank in the world model, once there is a roll call.
const ROLL_CALL: Duration = Duration::from_millis(100);

pub enum Event {
    Signal(Signal),
    Report(Report),
    /// From the parent.
    Order(Order),
    Orphaned,
    /// Someone asks what the ranks are doing.
    Inquiry(UnixStream),
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Signals,
    Newcomers,
    Offspring,
    Elder,
    Inquirers,
    Parent,
    Child(usize),
    Rank(usize),
}

pub struct Node {
    /// Its number in the job, unless the root's host has no part in that.
    host: Option<usize>,
    machine: Machine,
    branch: Branch,
    pub signals: Signals,
    pub parent: Option<Neighbor>,
    children: Vec<Option<Child>>,
    cards: Cards,
    offspring: Offspring,
    /// At the root of a spawned job.
    pub elder: Option<UnixStream>,
    /// At the root.
    pub inquirers: Option<UnixListener>,
    hosts: HostMap,
    ranks: Option<Ranks>,
    pub output: Option<Output>,
    events: VecDeque<Event>,
    next_heartbeat: Instant,
    calls_the_roll: bool,
    /// The root is stopped, and so silent.
    is_suspended: bool,
    is_finishing: bool,
}

impl Node {
    /// Starts daemons on the hosts of `branch`, which doesn't have this one.
    pub fn grow(host: Option<usize>, machine: Machine, branch: Branch, parent: Option<Neighbor>) -> Result<Self> {
        let signals = Signals::take_over()?;
        let parts = branch.hosts.chunks(if branch.is_flat { 1 } else { branch.hosts.len().div_ceil(FAN_OUT).max(1) });
        let start = |hosts: &[_]| {
            let (agent, placement) = (branch.agent.clone(), branch.placement.clone());
            Child::start(Branch { hosts: hosts.into(), agent, placement, ..branch }).map(Some)
        };
        let children = parts.map(start).collect::<Result<_>>()?;
        Ok(Self {
            host,
            machine,
            branch,
            signals,
            parent,
            children,
            cards: Cards::default(),
            offspring: Offspring::default(),
            elder: None,
            inquirers: None,
            hosts: HostMap::default(),
            ranks: None,
            output: None,
            events: VecDeque::new(),
            next_heartbeat: Instant::now() + HEARTBEAT,
            calls_the_roll: false,
            is_suspended: false,
            is_finishing: false,
        })
    }

    /// `sinks` take the output of the whole branch.
    pub fn launch(&mut self, launch: Box<Launch>, input: Input, sinks: [OwnedFd; 2]) -> Result<()> {
        self.pass_down(Order::Launch(launch.clone()));
        let (mut relay, mut input) = (Relay::new(sinks, launch.terminals)?, Some(input));
        for child in self.children.iter_mut().flatten() {
            relay.add_host([child.neighbor.receive_stream(1)?, child.neighbor.receive_stream(2)?])?;
            if let Some(input) =
                input.take_if(|_| launch.routing.reader.is_some_and(|rank| child.has(launch.hosts.host_of(rank))))
            {
                child.neighbor.send_stream(0, relay.open_input(input)?);
            }
        }
        if let Some(host) = self.host.filter(|&host| launch.hosts.ranks_on(host).next().is_some()) {
            // A job on one host has no use for cards unless it asks for a network, and is then told what is wrong.
            self.cards
                .listen(launch.id, host)
                .and_then(|()| self.offspring.listen(&launch, host))
                .or_else(|error| if self.is_alone() { Ok(()) } else { Err(error) })?;
            self.ranks = Some(Ranks::start(&launch, host, &self.branch.placement, &self.machine, input, &mut relay)?);
        }
        (self.hosts, self.output) = (launch.hosts, Some(relay.start()?));
        self.attend(Source::Parent)
    }

    fn is_alone(&self) -> bool {
        self.parent.is_none() && self.children.is_empty()
    }

    pub fn has_children(&self) -> bool {
        self.children.iter().any(Option::is_some)
    }

    /// The hosts of its branch, its own first.
    pub fn hosts(&self) -> Vec<usize> {
        self.host.into_iter().chain(self.branch.hosts.iter().map(|host| host.0)).collect()
    }

    fn pass_down(&mut self, order: Order) {
        let message = Message::Order(order);
        self.children.iter_mut().flatten().for_each(|child| child.neighbor.link.send(&message));
    }

    /// Any order but a launch.
    pub fn obey(&mut self, order: Order) {
        match order {
            Order::Signal(number, is_for_offspring) if let Some(signal) = Signal::from_named_raw(number) => {
                self.is_suspended = signal == Signal::TSTP;
                self.signal_own_ranks(signal);
                if is_for_offspring {
                    self.offspring.signal(signal);
                }
            }
            Order::Exit(exit)
                if let Some(Err(error)) = self.ranks.as_ref().map(|ranks| ranks.roster.record_exit(exit)) =>
            {
                let message = format!("can't tell the ranks on {} of an exit: {error}", tutti_job::host_name());
                self.signal_own_ranks(Signal::KILL);
                crate::complain("mpirun", message);
            }
            Order::RollCall => self.calls_the_roll = true,
            Order::Survey(survey) if let Some(ranks) = &mut self.ranks => {
                ranks.vigil.begin_survey(&ranks.roster, survey)
            }
            Order::Count(count) if let Some(ranks) = &self.ranks => {
                self.events.push_back(Event::Report(Report::Count(count, ranks.activities())));
            }
            Order::Finish(releases) => {
                self.is_finishing = true;
                self.ranks.iter().filter(|_| releases).for_each(|ranks| ranks.family.release());
            }
            _ => {}
        }
        self.pass_down(order);
    }

    pub fn signal_own_ranks(&self, signal: Signal) {
        self.ranks.iter().for_each(|ranks| ranks.family.signal(signal));
    }

    /// Waits once, for at most `limit`, unless there is an event already.
    pub fn next(&mut self, limit: Option<Duration>) -> Result<Option<Event>> {
        if self.events.is_empty() {
            let heartbeat = (!self.is_alone()).then(|| self.next_heartbeat.saturating_duration_since(Instant::now()));
            let vigil = self.ranks.is_some().then_some(Vigil::PERIOD);
            let limit = [limit, heartbeat, vigil, self.calls_the_roll.then_some(ROLL_CALL)].into_iter().flatten().min();
            for source in self.wait(limit)? {
                self.attend(source)?;
            }
            self.keep_time();
        }
        Ok(self.events.pop_front())
    }

    fn wait(&self, limit: Option<Duration>) -> Result<Vec<Source>> {
        let mut all = vec![(Source::Signals, PollFd::new(&self.signals, PollFlags::IN))];
        all.extend(self.cards.interest().map(|interest| (Source::Newcomers, interest)));
        all.extend(self.offspring.interests().map(|interest| (Source::Offspring, interest)));
        all.extend(self.elder.iter().map(|elder| (Source::Elder, PollFd::new(elder, PollFlags::IN))));
        all.extend(self.inquirers.iter().map(|listener| (Source::Inquirers, PollFd::new(listener, PollFlags::IN))));
        all.extend(self.parent.iter().flat_map(Neighbor::interests).map(|interest| (Source::Parent, interest)));
        for (index, child) in self.children.iter().enumerate() {
            all.extend(
                child
                    .iter()
                    .flat_map(|child| child.neighbor.interests())
                    .map(|interest| (Source::Child(index), interest)),
            );
        }
        for (&index, link) in &self.cards.ranks {
            all.extend(link.interests().map(|interest| (Source::Rank(index), interest)));
        }
        let (sources, mut interests): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        let limit = limit.map(TryInto::try_into).transpose()?;
        rustix::io::retry_on_intr(|| poll(&mut interests, limit.as_ref()))?;
        let mut ready: Vec<_> = sources
            .into_iter()
            .zip(interests)
            .filter(|entry| !entry.1.revents().is_empty())
            .map(|entry| entry.0)
            .collect();
        ready.dedup();
        Ok(ready)
    }

    fn attend(&mut self, source: Source) -> Result<()> {
        match source {
            Source::Signals => match self.signals.take() {
                Some(Signal::CHILD) => self.reap(),
                signal => self.events.extend(signal.map(Event::Signal)),
            },
            Source::Newcomers => self.cards.admit()?,
            Source::Offspring
                if let (Some(host), change) = (self.host, self.offspring.attend()?)
                    && change != 0 =>
            {
                self.events.push_back(Event::Report(Report::Offspring { host, change }));
            }
            Source::Elder => self.events.extend(self.elder.take().map(|_| Event::Orphaned)),
            Source::Inquirers if let Some(Ok((caller, _))) = self.inquirers.as_ref().map(UnixListener::accept) => {
                self.events.push_back(Event::Inquiry(caller));
            }
            Source::Parent if let Some(parent) = &mut self.parent => {
                let is_there = parent.link.exchange();
                // What follows the launch makes sense only once that has been carried out.
                let messages = if self.output.is_some() {
                    parent.messages()?
                } else {
                    parent.until_order()?.into_iter().collect()
                };
                messages.into_iter().for_each(|message| self.hear(Asker::Parent, message));
                self.events.extend((!is_there).then_some(Event::Orphaned));
            }
            Source::Child(index) if let Some(child) = &mut self.children[index] => {
                let is_there = child.neighbor.link.exchange();
                match child.messages() {
                    Ok(messages) => messages.into_iter().for_each(|message| self.hear(Asker::Child(index), message)),
                    Err(error) => self.lose(index, &format!("sent something garbled ({error})")),
                }
                if !is_there {
                    let finished =
                        self.children[index].take_if(|child| self.is_finishing && child.neighbor.has_said_all());
                    // Its agent is about to exit by itself.
                    finished.into_iter().for_each(|mut child| child.process = None);
                    self.lose(index, "has gone");
                }
            }
            Source::Rank(index) if let Some(link) = self.cards.ranks.get_mut(&index) => {
                let (is_there, messages) = (link.exchange(), link.messages());
                if !is_there || messages.is_err() {
                    self.cards.ranks.remove(&index);
                }
                messages.into_iter().flatten().for_each(|message| self.on_card(Asker::Rank(index), message));
            }
            _ => {}
        }
        Ok(())
    }

    fn reap(&mut self) {
        while let Some((process, status)) = os::reap() {
            // As a container's first process, the launcher inherits orphans too.
            self.children.iter_mut().flatten().for_each(|child| _ = child.process.take_if(|agent| *agent == process));
            self.events.extend(self.ranks.as_mut().and_then(|ranks| ranks.on_end(process, status)).map(Event::Report));
        }
    }

    fn lose(&mut self, index: usize, gone: &str) {
        if let Some(child) = self.children[index].take() {
            let hosts = child.branch.hosts.iter().map(|host| host.0).collect();
            self.events.push_back(Event::Report(Report::Lost { hosts, status: 1, message: child.obituary(gone) }));
        }
    }

    fn hear(&mut self, from: Asker, message: Message) {
        match message {
            Message::Order(order) => self.events.push_back(Event::Order(order)),
            Message::Report(report) => self.events.push_back(Event::Report(report)),
            Message::Card(message) => self.on_card(from, message),
            _ => {}
        }
    }

    fn on_card(&mut self, from: Asker, message: CardMessage) {
        match self.cards.hear(from, message) {
            Next::Tell(askers, card) => askers.into_iter().for_each(|asker| self.tell(asker, card.clone())),
            Next::Report(report) => self.events.push_back(Event::Report(report)),
            Next::AskFor(rank) if (rank as usize) < self.hosts.size() => self.ask_for(rank),
            _ => {}
        }
    }

    fn ask_for(&mut self, rank: u32) {
        let host = self.hosts.host_of(rank as usize);
        let below = self.children.iter().position(|child| child.as_ref().is_some_and(|child| child.has(host)));
        if self.host != Some(host) {
            self.tell(below.map_or(Asker::Parent, Asker::Child), CardMessage::Wanted(rank));
        }
    }

    fn tell(&mut self, whom: Asker, message: CardMessage) {
        let neighbor = match whom {
            Asker::Parent => self.parent.as_mut(),
            Asker::Child(index) => self.children[index].as_mut().map(|child| &mut child.neighbor),
            Asker::Rank(index) => {
                return self.cards.ranks.get_mut(&index).into_iter().for_each(|link| link.send(&message));
            }
        };
        neighbor.into_iter().for_each(|neighbor| neighbor.link.send(&Message::Card(message.clone())));
    }

    /// Silence is counted in heartbeats, so time during which this process was stopped is not held against the others.
    fn keep_time(&mut self) {
        if let Some(rank) = self.ranks.as_ref().filter(|_| self.calls_the_roll).and_then(Ranks::one_in_world) {
            self.events.push_back(Event::Report(Report::InWorld { rank }));
            self.calls_the_roll = false;
        }
        self.events.extend(self.ranks.as_mut().and_then(Ranks::keep_vigil).map(Event::Report));
        if Instant::now() < self.next_heartbeat {
            return;
        }
        self.next_heartbeat = Instant::now() + HEARTBEAT;
        let patience = self.branch.patience;
        let is_silent = |neighbor: &mut Neighbor| {
            neighbor.link.send(&Message::Heartbeat);
            neighbor.link.silence += 1;
            patience > 0 && neighbor.link.silence > patience + 1
        };
        if self.parent.as_mut().is_some_and(is_silent) && !self.is_suspended {
            self.events.push_back(Event::Orphaned);
        }
        for index in 0..self.children.len() {
            if self.children[index].as_mut().is_some_and(|child| is_silent(&mut child.neighbor)) {
                self.lose(index, &format!("has not answered for {patience} s"));
            }
        }
    }
}
