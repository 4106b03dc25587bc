//! Who the peers are. A job's ranks are the first. Each job that this process meets gets a further range of numbers,
//! and its processes have an entry while a communicator has them or they share this host.

use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::epoll;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::{Deserialize, Serialize};
use tutti_job::system::spawn_helper;
use tutti_job::{Exit, Job, MAX_RANKS, Roster, Stage};

use crate::card::Card;
use crate::numbering::Numbering;
use crate::{Doorbell, HashMap, Lease, OnFailure, Peer};

/// When a peer vanishes, the launcher has this long to give its own, better account.
const LAUNCHERS_TURN: Duration = Duration::from_secs(3);

/// What all processes call one. Where two sides must agree on an order, it is that of the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    pub job: u64,
    pub rank: u32,
}

/// What a process of another job needs in order to reach one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contact {
    pub name: Name,
    pub(crate) job_size: u32,
    pub machine: u64,
    pub cores: usize,
    pub shares_memory: bool,
    /// Its host in its job, its process id, and its descriptor for the roster there.
    pub(crate) host: usize,
    pub(crate) process: u32,
    pub(crate) descriptor: u32,
    pub(crate) card: Option<Card>,
}

impl Contact {
    /// Whether frames between the two go through memory.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.machine == other.machine && self.shares_memory && other.shares_memory
    }
}

struct Entry {
    contact: Contact,
    _lease: Lease,
    ties: usize,
    tight_ties: usize,
    roster: Option<Arc<Roster>>,
    /// Turns readable when a process on this host exits.
    watch: Option<OwnedFd>,
}

struct Book {
    numbering: Numbering,
    entries: HashMap<Peer, Entry>,
    exits: Vec<Exit>,
}

pub struct Directory {
    pub(crate) job: Job,
    ranks: usize,
    book: Mutex<Book>,
    has_met_others: AtomicBool,
    has_exits: AtomicBool,
    /// The epoll of the entries' watches.
    watches: OnceLock<OwnedFd>,
    /// Whether the program is to survive the failure of a peer.
    pub tolerates_faults: bool,
    pub(crate) doorbell: Doorbell,
    pub(crate) fail: OnFailure,
}

/// Keeps the entries of some processes of other jobs. Until it is loosened, their failure concerns this process.
pub struct Tie {
    directory: Arc<Directory>,
    peers: Vec<Peer>,
    is_tight: bool,
}

impl Tie {
    fn add(&mut self, peer: Peer, entry: &mut Entry) {
        (entry.ties, entry.tight_ties) = (entry.ties + 1, entry.tight_ties + 1);
        self.peers.push(peer);
    }

    /// Whether the exit of some of them shows only to a process that looks at the network.
    pub fn needs_looks(&self) -> bool {
        let entries = &self.directory.book.lock().entries;
        self.peers.iter().any(|peer| entries[peer].watch.is_none())
    }

    pub fn loosen(&mut self) {
        if std::mem::take(&mut self.is_tight) {
            let entries = &mut self.directory.book.lock().entries;
            self.peers.iter().for_each(|peer| entries.get_mut(peer).expect("it is tied").tight_ties -= 1);
        }
    }
}

impl Drop for Tie {
    fn drop(&mut self) {
        self.loosen();
        let entries = &mut self.directory.book.lock().entries;
        for peer in &self.peers {
            let entry = entries.get_mut(peer).expect("it is tied");
            entry.ties -= 1;
            if entry.ties == 0 && entry.watch.is_none() {
                entries.remove(peer);
            }
        }
    }
}

impl Directory {
    pub(crate) fn new(job: &Job, tolerates_faults: bool, doorbell: Doorbell, fail: OnFailure) -> Arc<Self> {
        let (entries, exits, has_met_others, has_exits, watches) = Default::default();
        let book = Book { numbering: Numbering::new(job.roster.id(), job.size()), entries, exits }.into();
        Arc::new(Self {
            job: job.clone(),
            ranks: job.size(),
            book,
            has_met_others,
            has_exits,
            watches,
            tolerates_faults,
            doorbell,
            fail,
        })
    }

    #[inline(always)]
    pub fn is_of_this_job(&self, peer: Peer) -> bool {
        (peer as usize) < self.ranks
    }

    /// Those of this job.
    #[inline(always)]
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    #[inline(always)]
    pub fn has_met_others(&self) -> bool {
        self.has_met_others.load(Relaxed)
    }

    /// All numbers are below this.
    pub fn peers(&self) -> usize {
        self.book.lock().numbering.end
    }

    pub fn name_of(&self, peer: Peer) -> Name {
        if self.is_of_this_job(peer) {
            return Name { job: self.job.roster.id(), rank: peer };
        }
        self.book.lock().numbering.name_of(peer)
    }

    pub fn peer_named(&self, name: Name) -> Option<Peer> {
        self.book.lock().numbering.peer_named(name)
    }

    /// The same for a helper thread, under which the number could otherwise change hands.
    pub(crate) fn lease_named(&self, name: Name) -> Option<(Peer, Lease)> {
        let numbering = &self.book.lock().numbering;
        numbering.peer_named(name).map(|peer| (peer, numbering.lease([peer].into_iter())))
    }

    pub fn lease(&self, peers: impl Iterator<Item = Peer>) -> Lease {
        self.book.lock().numbering.lease(peers)
    }

    pub(crate) fn reclaim(&self, is_busy: impl Fn(&Range<Peer>) -> bool) -> Vec<Range<Peer>> {
        let Book { numbering, exits, .. } = &mut *self.book.lock();
        numbering.reclaim(|range| exits.iter().any(|exit| range.contains(&exit.rank)) || is_busy(range))
    }

    /// Such as "rank 3", for messages.
    pub fn describe(&self, peer: Peer) -> String {
        format!(
            "rank {}{}",
            self.name_of(peer).rank,
            if self.is_of_this_job(peer) { "" } else { " of a connected job" }
        )
    }

    /// Known for each member of a communicator that spans jobs.
    pub fn contact(&self, peer: Peer) -> Option<Contact> {
        self.book.lock().entries.get(&peer).map(|entry| entry.contact.clone())
    }

    /// The roster of a process on this machine.
    pub fn roster_of(&self, peer: Peer) -> io::Result<Arc<Roster>> {
        if self.job.roster.local_rank_of(peer as usize).is_some() {
            return Ok(self.job.roster.clone());
        }
        let entries = &mut self.book.lock().entries;
        let Contact { name, host, process, descriptor, .. } =
            entries.get(&peer).ok_or(io::ErrorKind::NotFound)?.contact;
        let is_its = |roster: &&Arc<Roster>| (roster.id(), roster.host()) == (name.job, host);
        let known = entries.values().filter_map(|entry| entry.roster.as_ref()).find(is_its).cloned();
        let roster = known.map_or_else(|| Roster::of_process(process, descriptor, name.job).map(Arc::new), Ok)?;
        Ok(entries.get_mut(&peer).expect("it was found").roster.insert(roster).clone())
    }

    /// Nothing if one of `peers` is of another job and has no entry.
    pub fn tie(self: &Arc<Self>, peers: impl Iterator<Item = Peer>) -> Option<Tie> {
        let mut tie = Tie { directory: self.clone(), peers: Vec::new(), is_tight: true };
        for peer in peers.filter(|&peer| !self.is_of_this_job(peer)) {
            self.book.lock().entries.get_mut(&peer).map(|entry| tie.add(peer, entry))?;
        }
        Some(tie)
    }

    /// Enters a process, and ties it if it is of another job. That is `tie`'s to undo.
    pub(crate) fn enter(&self, contact: &Contact, tie: &mut Tie) -> io::Result<Peer> {
        let (mut book, size) = (self.book.lock(), contact.job_size as usize);
        if size > MAX_RANKS || book.numbering.admit(contact.name.job, size).is_none() {
            return Err(io::Error::other(format!("this process already knows {} others", book.numbering.end)));
        }
        self.has_met_others.store(true, Relaxed);
        let peer = book.numbering.peer_named(contact.name).ok_or(io::ErrorKind::InvalidData)?;
        let _lease = book.numbering.lease([peer].into_iter());
        let new = || Entry { contact: contact.clone(), _lease, ties: 0, tight_ties: 0, roster: None, watch: None };
        let entry = book.entries.entry(peer).or_insert_with(new);
        entry.contact.card = contact.card.clone().or(entry.contact.card.take());
        if !self.is_of_this_job(peer) {
            tie.add(peer, entry);
        }
        Ok(peer)
    }

    /// Has a helper thread notice when a process on this machine exits. Only the holder of the transport calls this.
    pub(crate) fn watch(self: &Arc<Self>, peer: Peer, process: u32) -> io::Result<()> {
        if self.watches.get().is_none() {
            let (watches, directory) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, self.clone());
            spawn_helper("tutti-watch", move || directory.follow_exits())?;
            self.watches.get_or_init(|| watches);
        }
        let watch = pidfd_open(Pid::from_raw(process as i32).ok_or(io::ErrorKind::InvalidData)?, PidfdFlags::empty())?;
        let (mut book, once) = (self.book.lock(), epoll::EventFlags::IN | epoll::EventFlags::ONESHOT);
        epoll::add(self.watches.wait(), &watch, epoll::EventData::new_u64(peer.into()), once)?;
        book.entries.get_mut(&peer).expect("it is tied").watch = Some(watch);
        Ok(())
    }

    fn follow_exits(&self) {
        let mut events = [MaybeUninit::uninit(); 16];
        loop {
            let ready = epoll::wait(self.watches.wait(), &mut events, None);
            for peer in ready.iter().flat_map(|ready| ready.0.iter()).map(|event| event.data.u64() as Peer) {
                let stage =
                    |roster: Arc<Roster>| Some(roster.stage(roster.local_rank_of(self.name_of(peer).rank as usize)?));
                let has_finished =
                    matches!(self.roster_of(peer).ok().and_then(stage), Some(Stage::Finalized | Stage::Idle));
                self.on_exit(
                    peer,
                    (!has_finished).then(|| format!("{} has ended without finalizing", self.describe(peer))),
                );
            }
        }
    }

    /// Notes that a process of another job has gone. It has failed if there is a `problem`.
    pub(crate) fn on_exit(&self, peer: Peer, problem: Option<String>) {
        let mut book = self.book.lock();
        let (ties, tight_ties) = book.entries.get_mut(&peer).map_or((0, 0), |entry| {
            (entry.watch, entry.roster) = (None, None);
            (entry.ties, entry.tight_ties)
        });
        if ties == 0 {
            book.entries.remove(&peer);
        }
        let has_failed = problem.is_some();
        if let Some(problem) = problem.filter(|_| tight_ties > 0 && !self.tolerates_faults) {
            drop(book);
            return (self.fail)(format!("{problem}; jobs end together unless they have called MPI_Comm_disconnect"));
        }
        book.exits.push(Exit { rank: peer, has_failed });
        self.has_exits.store(true, Release);
        self.doorbell.ring();
    }

    /// Is told that a network can't reach `peer` any more. With `has_vanished`, the launcher probably knows why.
    pub(crate) fn lose(self: &Arc<Self>, peer: Peer, problem: String, has_vanished: bool) {
        if !self.is_of_this_job(peer) {
            return self.on_exit(peer, Some(problem));
        }
        let (directory, report) = (self.clone(), problem.clone());
        let later = move || {
            std::thread::sleep(LAUNCHERS_TURN);
            // If the peer is alive after all, ending the job is the only way to keep everyone's view the same.
            if !directory.job.roster.exits(0).iter().any(|exit| exit.rank == peer) {
                (directory.fail)(report);
            }
        };
        if !(has_vanished || self.tolerates_faults) || spawn_helper("tutti-loss", later).is_err() {
            (self.fail)(problem);
        }
    }

    /// Those of other jobs' processes since the last call.
    pub(crate) fn take_exits(&self) -> Vec<Exit> {
        let has_any = self.has_exits.load(Relaxed) && self.has_exits.swap(false, Acquire);
        if has_any { std::mem::take(&mut self.book.lock().exits) } else { Vec::new() }
    }
}
