//! Sends each frame by shared memory or by the network, and takes turns in looking at the two.

mod changes;

use std::io;
use std::sync::Arc;

use tutti_datatype::Buffer;
use tutti_job::settings::{Setting, Settings};
use tutti_job::{Exit, Job};

use crate::card::Card;
use crate::fabric::Providers;
use crate::network::{self, Origin};
use crate::shm::SharedMemory;
use crate::{
    Direction, Directory, Doorbell, Frame, GREETING, Header, Landing, MOVED, Needs, Network, OnFailure, Peer, frame,
};

/// A look at the network is a system call. While frames come through shared memory, it is taken once in this many.
const LOOKS_PER_NETWORK_LOOK: u32 = 16;

const GONE: u32 = u32::MAX;

pub struct Transport {
    shm: SharedMemory,
    /// By peer: its link in shared memory plus one, 0 if the network reaches it, or [`GONE`]. Pages that stay zero take
    /// no memory.
    places: Vec<u32>,
    network: Option<Box<dyn Network>>,
    /// Whether the latest frame came by the network, and the looks left before it must be looked at.
    expects_network: bool,
    countdown: u32,
    balance: u64,
    origin: Origin,
    shares_memory: bool,
    card_for_others: Option<Card>,
    /// How much of the roster's list of exits has been read.
    exits_seen: usize,
    /// The peers that have exited, each with the position in the inbox before which its last frame is.
    leaving: Vec<(Exit, u64)>,
}

impl Transport {
    /// Opens what the job's layout and `TUTTI_TRANSPORT` call for.
    pub fn open(job: &Job, settings: &Arc<Settings>, fail: OnFailure) -> io::Result<Self> {
        let tolerates_faults = settings.get(Setting::FaultTolerance) != 0;
        let (shares_memory, providers, with_tcp) = match &*settings.show(Setting::Transport) {
            "tcp" => (false, None, true),
            "shm+tcp" => (true, None, true),
            "ofi" if tolerates_faults => {
                return Err(io::Error::other("fault tolerance needs shared memory or TCP; unset TUTTI_TRANSPORT"));
            }
            "ofi" => (false, Some(Providers::Any), false),
            "shm" if !job.is_on_one_host() => {
                return Err(io::Error::other("TUTTI_TRANSPORT is shm, but the job has several hosts; unset it"));
            }
            // A provider may never give back what was on its way to a dead peer.
            _ if tolerates_faults => (true, None, true),
            _ => (true, Some(Providers::Rdma), true),
        };
        Self::open_chosen(job, settings, fail, shares_memory, providers, with_tcp)
    }

    pub(crate) fn open_chosen(
        job: &Job,
        settings: &Arc<Settings>,
        fail: OnFailure,
        shares_memory: bool,
        providers: Option<Providers>,
        with_tcp: bool,
    ) -> io::Result<Self> {
        let mut transport = Self::without_network(job, settings, fail, shares_memory)?;
        if job.size() > 1 && !(shares_memory && job.is_on_one_host()) {
            transport.network = Some(network::open(transport.origin.clone(), providers, with_tcp)?);
        }
        Ok(transport)
    }

    /// Reaches every peer through `network`.
    pub fn over(job: &Job, network: Box<dyn Network>) -> io::Result<Self> {
        Ok(Self { network: Some(network), ..Self::without_network(job, &Arc::default(), Arc::new(drop), false)? })
    }

    fn without_network(job: &Job, settings: &Arc<Settings>, fail: OnFailure, shares_memory: bool) -> io::Result<Self> {
        let shm = SharedMemory::new(job)
            .map_err(|error| io::Error::other(format!("can't map the job's shared memory: {error}")))?;
        let mut places = vec![0; job.size()];
        for (&rank, place) in job.roster.ranks().iter().zip(1..).filter(|_| shares_memory) {
            places[rank as usize] = place;
        }
        let directory = Directory::new(job, settings.get(Setting::FaultTolerance) != 0, shm.doorbell.clone(), fail);
        let origin = Origin { job: job.clone(), settings: settings.clone(), directory };
        let (network, countdown, card_for_others, exits_seen, leaving) = Default::default();
        Ok(Self {
            shm,
            places,
            network,
            expects_network: true,
            countdown,
            balance: 0,
            origin,
            shares_memory,
            card_for_others,
            exits_seen,
            leaving,
        })
    }

    pub fn directory(&self) -> &Arc<Directory> {
        &self.origin.directory
    }

    pub fn doorbell(&self) -> Doorbell {
        self.shm.doorbell.clone()
    }

    /// Wakes this process's sleeping threads, for news that didn't come in a frame.
    #[inline]
    pub fn wake_self(&self) {
        self.shm.doorbell.ring();
    }

    #[inline(always)]
    fn local_rank(&self, peer: Peer) -> Option<usize> {
        Some(self.places[peer as usize].wrapping_sub(1) as usize).filter(|&rank| rank < self.shm.ranks())
    }

    /// Whether frames reach it through shared memory.
    pub fn is_near(&self, peer: Peer) -> bool {
        self.local_rank(peer).is_some()
    }

    fn network_to(&mut self, peer: Peer) -> Option<&mut dyn Network> {
        if self.places[peer as usize] != 0 { None } else { Some(self.network.as_deref_mut()?) }
    }

    /// Sends a frame whose payload is the `len` packed bytes of `data` from `at`, unless there is no room for it yet.
    #[inline(always)]
    #[must_use]
    pub fn try_send(&mut self, to: Peer, header: Header, data: &Buffer, at: usize, len: usize) -> bool {
        match self.local_rank(to) {
            Some(rank) => self.shm.try_send(rank, header, data, at, len),
            None => self.try_send_afar(to, header.rebuilt(), data.slice(at, len), false),
        }
    }

    /// As [`Self::try_send`]. With `more`, the caller will at once follow it with another frame to the same peer.
    #[must_use]
    pub fn try_send_first(&mut self, to: Peer, header: Header, payload: &Buffer, more: bool) -> bool {
        match self.local_rank(to) {
            Some(rank) => self.shm.try_send(rank, header, payload, 0, payload.len()),
            None => self.try_send_afar(to, header, payload.clone(), more),
        }
    }

    #[inline(never)]
    fn try_send_afar(&mut self, to: Peer, header: Header, payload: Buffer, more: bool) -> bool {
        let is_sent = self.network_to(to).is_some_and(|network| network.try_send(to, header, &payload, more));
        self.owe(is_sent, 1)
    }

    /// Counts the frames that something has set on their way, if it has.
    fn owe(&mut self, has_started: bool, frames: u64) -> bool {
        self.balance = self.balance.wrapping_add(u64::from(has_started) * frames);
        has_started
    }

    /// The frames that this process has set on their way by a network, less those that it has had so. In a job that has
    /// met no other, these add up to 0, modulo 2^64, just when none is in flight.
    pub fn balance(&self) -> u64 {
        self.balance
    }

    /// The payload that suits long messages to `peer`, if a network reaches it.
    #[inline]
    pub fn network_frame(&self, peer: Peer) -> Option<usize> {
        self.network.as_ref().filter(|_| self.local_rank(peer).is_none())?.longest_payload(peer)
    }

    /// The next frame from anyone. No peer is starved, however busy the others are. One that is on the network may
    /// take some looks to be seen, unless [`Self::attend`] came first.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<Frame> {
        if self.network.is_some() { self.peek_both() } else { self.shm.peek() }
    }

    /// Has the next look take in everything.
    #[inline(always)]
    pub fn attend(&mut self) {
        self.countdown = 0;
    }

    #[inline(never)]
    fn peek_both(&mut self) -> Option<Frame> {
        let network = self.network.as_deref_mut()?;
        let is_due = self.countdown == 0;
        self.countdown = self.countdown.checked_sub(1).unwrap_or(LOOKS_PER_NETWORK_LOOK);
        let frame = if is_due {
            network.peek().or_else(|| self.shm.peek())
        } else {
            self.shm.peek().or_else(|| if self.expects_network { network.peek() } else { None })
        };
        frame.inspect(|frame| self.expects_network = frame.queue() == frame::NETWORK)
    }

    /// The next frame from `peer` if it has a lane, or else from anyone. Other peers' frames may go unseen.
    #[inline(always)]
    pub fn peek_from(&mut self, peer: Peer) -> Option<Frame> {
        match self.local_rank(peer).and_then(|rank| self.shm.lane_from(rank)) {
            Some(queue) => self.shm.peek_lane(queue),
            None => self.peek_anyone(peer),
        }
    }

    #[inline(never)]
    fn peek_anyone(&mut self, likeliest: Peer) -> Option<Frame> {
        self.expects_network |= self.places[likeliest as usize] == 0;
        self.peek()
    }

    /// The next frame in the queue of one that has been released. It is the quickest way to look, and may find nothing.
    #[inline(always)]
    pub fn peek_after(&self, released: Frame) -> Option<Frame> {
        self.shm.peek_after(released)
    }

    /// Gives back the room of the frame that was last peeked.
    #[inline(always)]
    pub fn release(&mut self, frame: Frame) {
        if !self.shm.try_release_in_lane(frame) {
            self.release_elsewhere(frame);
        }
    }

    #[inline(never)]
    fn release_elsewhere(&mut self, frame: Frame) {
        match &mut self.network {
            Some(network) if frame.queue() == frame::NETWORK => {
                let is_counted = ![MOVED, GREETING].contains(&frame.header().kind);
                self.balance = self.balance.wrapping_sub(is_counted.into());
                network.release(frame);
                // It may be what another thread sleeps for, and no sender has rung.
                self.wake_self();
            }
            _ => self.shm.release_in_inbox(frame),
        }
    }

    /// Sends what the network was holding back in the hope of more. Looking at the network does so too.
    #[inline(always)]
    pub fn push(&mut self) {
        if let Some(network) = &mut self.network {
            network.push();
        }
    }

    /// Lets `from` put data straight into `room`, if that would save a copy, until the landing is withdrawn.
    #[inline]
    pub fn expose(&mut self, from: Peer, room: &Buffer) -> Option<Landing> {
        self.network_to(from).filter(|_| room.contiguous().is_some())?.expose(from, room)
    }

    pub fn withdraw(&mut self, from: Peer, landing: Landing) {
        self.network.as_mut().expect("a network exposed it").withdraw(from, landing);
    }

    /// Starts filling a landing with contiguous `data`, which must stay until a [`crate::PUT_DONE`] frame. The peer gets
    /// a frame with the header `then` once the data is there, and after all earlier frames.
    #[must_use]
    pub fn try_put(&mut self, to: Peer, landing: Landing, data: &Buffer, then: Header) -> bool {
        let has_started = self.network_to(to).expect("a network exposed it").try_put(to, landing, data, then);
        self.owe(has_started, 2)
    }

    /// Lets any peer's hardware copy to and from contiguous `memory` until the region is closed, if the network can do
    /// that. The landing's first word counts bytes.
    pub fn open_region(&mut self, name: u64, memory: &Buffer) -> Option<Landing> {
        self.network.as_mut().filter(|_| !memory.is_empty())?.open_region(name, memory)
    }

    pub fn close_region(&mut self, name: u64) {
        self.network.iter_mut().for_each(|network| network.close_region(name));
    }

    /// Starts a copy between contiguous `own` memory and a peer's region, which ends with a [`crate::COPIED`] frame.
    /// Says whether that is possible, or nothing while there is no room.
    #[must_use]
    pub fn try_copy(
        &mut self,
        peer: Peer,
        landing: Landing,
        own: &Buffer,
        direction: Direction,
        token: u32,
    ) -> Option<bool> {
        let copy = |network: &mut dyn Network| network.try_copy(peer, landing, own, direction, token);
        self.network_to(peer).map_or(Some(false), copy).map(|has_started| self.owe(has_started, 1))
    }

    /// Call it after arming the doorbell.
    pub fn arm(&mut self) {
        self.network.iter_mut().for_each(|network| network.arm());
    }

    pub fn needs(&self) -> Needs {
        self.network.as_ref().map_or(Needs::Nothing, |network| network.needs())
    }

    /// Tells peers that this process may now exit, and says whether all that it has sent would outlast it. Call it
    /// until it does, looking for frames in between.
    pub fn try_part(&mut self) -> bool {
        let is_held = |rank| self.origin.job.roster.stage(rank) != tutti_job::Stage::Absent;
        let is_kept = self.origin.job.launcher.holds_memory() || self.shm.addressees().all(is_held);
        self.network.as_mut().is_none_or(|network| network.try_part()) && is_kept
    }

    /// The peers that have a lane to this process.
    pub fn lane_holders(&self) -> impl Iterator<Item = Peer> {
        self.shm.lane_holders()
    }
}
