//! Partitioned communication (MPI 5.0, chapter 4).
//!
//! The two sides may partition differently. So the sender tells the receiver its length, once, and both cut that many
//! bytes into the same few parcels. A parcel leaves as an ordinary message once every partition that touches it is
//! ready, so small partitions cost no message each.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use tutti_datatype::Buffer;
use tutti_transport::Peer;

use crate::envelope::{Context, Envelope, Pattern};
use crate::lock::BiasedLock;
use crate::protocol::Sink;
use crate::resilience::Dependent;
use crate::{Comm, Engine, Error, Fault, Group, Mode, Outcome, Partner, Request, Requests, Result, Scratch, Status};

const SMALLEST_PARCEL: usize = 16 << 10;
const MOST_PARCELS: usize = 64;

/// The tag of the message with the sender's length. A parcel's tag is its number.
const LENGTH_TAG: u32 = MOST_PARCELS as u32;
/// No message has this tag.
const SENTINEL_TAG: u32 = LENGTH_TAG + 1;

/// How the sender's bytes are cut. There is a parcel even for none, unless the partner is the null process.
#[derive(Clone, Copy, Default)]
struct Parcels {
    count: usize,
    /// All but the last have 2 to this power bytes.
    len_bits: u32,
}

impl Parcels {
    fn of(bytes: usize) -> Self {
        let len_bits = bytes.div_ceil(MOST_PARCELS).max(SMALLEST_PARCEL).next_power_of_two().ilog2();
        Self { count: bytes.div_ceil(1 << len_bits).max(1), len_bits }
    }
}

/// What either side has.
struct End {
    engine: &'static Engine,
    owner: u32,
    /// Its own context, so requests match by the order in which they were made, not started.
    context: Context,
    /// Present in a job that tolerates faults.
    dependent: Option<Dependent>,
    /// Keeps the partner's number, since the request may outlast the communicator.
    _peers: Group,
    buffer: Buffer,
    partitions: usize,
    partition_len: usize,
}

impl End {
    fn new(comm: &Comm, buffer: Buffer, partitions: usize, sending: bool, partner: u32, tag: u32) -> Self {
        let mut made = comm.partitioned.get_or_init(Box::default).lock();
        let number = made.entry((sending, partner, tag)).or_default();
        *number += 1;
        let context = Context::meeting(("partitioned", comm.context, tag, *number));
        let partition_len = buffer.len().checked_div(partitions).unwrap_or(0);
        Self {
            engine: comm.engine,
            owner: comm.owner(),
            context,
            dependent: comm.adopt(context),
            _peers: comm.peers.clone(),
            buffer,
            partitions,
            partition_len,
        }
    }

    fn view(&self, parcels: Parcels, parcel: usize) -> Buffer {
        let start = self.buffer.len().min(parcel << parcels.len_bits);
        self.buffer.slice(start, (self.buffer.len() - start).min(1 << parcels.len_bits))
    }

    #[inline(always)]
    fn check(&self, index: i64) -> Result<usize> {
        let found = usize::try_from(index).ok().filter(|&index| index < self.partitions);
        found.map_or_else(|| Fault::Partition { index, partitions: self.partitions }.err(), Ok)
    }

    #[inline(always)]
    fn touched_by(&self, parcels: Parcels, partition: usize) -> Range<usize> {
        let start = partition * self.partition_len;
        let last = start + self.partition_len.saturating_sub(1);
        start >> parcels.len_bits..parcels.count.min((last >> parcels.len_bits) + 1)
    }
}

pub struct PartitionedSend {
    end: End,
    parcels: Parcels,
    source: u32,
    to: Peer,
    /// By parcel: the partitions that touch it.
    needed: Vec<usize>,
    round: BiasedLock<Round>,
}

/// The state since the last start. Its lock also lets the thread that sends a parcel see what others wrote to it.
struct Round {
    /// By partition.
    waiting: Vec<bool>,
    /// By parcel: its partitions that are not ready.
    missing: Vec<usize>,
    unsent: usize,
    sends: Vec<Request>,
    /// What the last parcel ends: a promise or, where faults are tolerated, a receive that otherwise only a fault can end.
    promise: Request,
}

/// The first error of any of `sends`, once all have ended.
async fn error_of(engine: &Engine, sends: Vec<Request>) -> Option<Error> {
    let mut error = None;
    for send in sends {
        error = error.or(engine.outcome(send).await.error);
    }
    error
}

impl PartitionedSend {
    pub fn new(comm: &Comm, buffer: Buffer, partitions: usize, to: Partner, tag: u32) -> Self {
        let (rank, bytes) = (to.rank(), buffer.len());
        let end = End::new(comm, buffer, partitions, true, rank.unwrap_or(Status::NOBODY), tag);
        let (parcels, to) = rank.map(|rank| (Parcels::of(bytes), comm.peers.member(rank as usize))).unwrap_or_default();
        if rank.is_some() {
            let (engine, length) = (end.engine, Scratch::of_words(&[bytes as u64]));
            let envelope = Envelope::new(end.context, comm.rank, LENGTH_TAG);
            let send = engine.lock().start_send(to, envelope, &length.view(), Mode::Standard);
            let keeper = engine.spawn(0, async move { (engine.outcome(send).await, length).0 });
            engine.with_requests(|requests| requests.abandon(keeper));
        }
        let mut needed = vec![0; parcels.count];
        (0..partitions).flat_map(|partition| end.touched_by(parcels, partition)).for_each(|parcel| needed[parcel] += 1);
        let (waiting, missing) = (vec![false; partitions], needed.clone());
        let round = BiasedLock::new(Round { waiting, missing, unsent: 0, sends: Vec::new(), promise: Request::DONE });
        Self { end, parcels, source: comm.rank, to, needed, round }
    }

    pub fn start(self: &Arc<Self>) -> Request {
        let (engine, is_watched) = (self.end.engine, self.end.dependent.is_some() && self.parcels.count > 0);
        let mut round = self.round.lock();
        round.waiting.fill(true);
        round.missing.copy_from_slice(&self.needed);
        round.unsent = self.parcels.count;
        round.promise = match round.unsent {
            0 => Request::DONE,
            _ if is_watched => {
                let pattern = Pattern::by_process(self.end.context, self.to, SENTINEL_TAG);
                engine.lock().receive(pattern, Some(self.to), Buffer::EMPTY.into(), 0)
            }
            _ => engine.promise(),
        };
        if self.needed == [0] {
            self.send(0, &mut round);
        }
        let promise = round.promise;
        drop(round);
        if is_watched { engine.spawn(self.end.owner, self.clone().watch(promise)) } else { promise }
    }

    /// Ends the round after a fault even if some partitions are never marked ready.
    async fn watch(self: Arc<Self>, sentinel: Request) -> Outcome {
        let fault = self.end.engine.outcome(sentinel).await.error;
        let sends = {
            let mut round = self.round.lock();
            round.unsent = 0;
            std::mem::take(&mut round.sends)
        };
        Outcome { status: Status::EMPTY, error: fault.or(error_of(self.end.engine, sends).await) }
    }

    /// Marks a partition ready. Threads may do so at once.
    #[inline(always)]
    pub fn ready(&self, partition: i64) -> Result<()> {
        let (partition, mut round) = (self.end.check(partition)?, self.round.lock());
        if !std::mem::take(&mut round.waiting[partition]) {
            return Fault::PartitionNotWaiting(partition).err();
        }
        for parcel in self.end.touched_by(self.parcels, partition) {
            round.missing[parcel] -= 1;
            if round.missing[parcel] == 0 && round.unsent > 0 {
                self.send(parcel, &mut round);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn send(&self, parcel: usize, round: &mut Round) {
        let (engine, envelope) = (self.end.engine, Envelope::new(self.end.context, self.source, parcel as u32));
        let send = engine.lock().start_send(self.to, envelope, &self.end.view(self.parcels, parcel), Mode::Standard);
        round.sends.extend((send != Request::DONE).then_some(send));
        round.unsent -= 1;
        match round.unsent {
            0 if self.end.dependent.is_some() => {
                let mut state = engine.lock();
                if state.requests.is_valid(round.promise) {
                    state.cancel(round.promise);
                    state.transport.wake_self();
                }
            }
            0 if round.sends.is_empty() => engine.fulfil(round.promise),
            0 => {
                let sends = std::mem::take(&mut round.sends);
                engine.fulfil_with(round.promise, async move {
                    Outcome { status: Status::EMPTY, error: error_of(engine, sends).await }
                });
            }
            _ => {}
        }
    }
}

pub struct PartitionedRecv {
    end: End,
    status: Status,
    from: Option<tutti_transport::Peer>,
    /// The sender's length, known from the first round on.
    sent: OnceLock<usize>,
    /// The receives of the parcels that have not been collected, the last parcel's first.
    receives: BiasedLock<Vec<Request>>,
}

impl PartitionedRecv {
    pub fn new(comm: &Comm, buffer: Buffer, partitions: usize, from: Partner, tag: u32) -> Self {
        let status = from.rank().map_or(Status::FROM_NOBODY, |source| Status { source, tag, ..Status::EMPTY });
        let end = End::new(comm, buffer, partitions, false, status.source, tag);
        Self { end, status, from: comm.process_of(from), sent: OnceLock::new(), receives: BiasedLock::new(Vec::new()) }
    }

    pub fn start(self: &Arc<Self>) -> Request {
        let this = self.clone();
        self.end.engine.spawn(self.end.owner, async move { this.receive().await })
    }

    fn post(&self, tag: u32, buffer: Buffer) -> Request {
        let pattern = Pattern::new(self.end.context, Some(self.status.source), Some(tag));
        self.end.engine.lock().receive(pattern, self.from, buffer.into(), 0)
    }

    async fn receive(&self) -> Outcome {
        let engine = self.end.engine;
        let sent = match self.sent.get() {
            _ if self.status == Status::FROM_NOBODY => return self.status.into(),
            Some(&sent) => sent,
            None => {
                let length = Scratch::new(8);
                if let Some(error) = engine.outcome(self.post(LENGTH_TAG, length.view())).await.error {
                    return Err(error).into();
                }
                length.word(0) as usize
            }
        };
        let parcels = Parcels::of(sent);
        let mut next = {
            let mut receives = self.receives.lock();
            receives.extend((0..parcels.count).map(|parcel| self.post(parcel as u32, self.end.view(parcels, parcel))));
            receives.reverse();
            self.sent.get_or_init(|| sent);
            receives.last().copied()
        };
        let mut loss = None;
        while let Some(receive) = next {
            loss = loss.or(engine
                .outcome(receive)
                .await
                .error
                .filter(|error| !matches!(**error, Fault::Truncated { .. })));
            let mut receives = self.receives.lock();
            receives.pop();
            next = receives.last().copied();
        }
        let Outcome { status, error } =
            Sink::from(self.end.buffer.clone()).outcome(Status { bytes: sent, ..self.status });
        Outcome { status, error: loss.or(error) }
    }

    /// Makes progress, and says whether a partition of the round under way is complete.
    pub fn has_arrived(&self, partition: i64) -> Result<bool> {
        let partition = self.end.check(partition)?;
        let look = || {
            let (receives, parcels) = (self.receives.lock(), Parcels::of(*self.sent.get()?));
            let touched = self.end.touched_by(parcels, partition);
            let mut awaited = touched.filter_map(|parcel| receives.get(parcels.count - 1 - parcel));
            let is_done = |all: &Requests, receive| !all.is_valid(receive) || all.peek(receive).is_some();
            self.end.engine.with_requests(|all| awaited.all(|&receive| is_done(all, receive))).then_some(())
        };
        let after_progress = || self.end.engine.test(|_| None).or_else(look);
        let has_ended = self.status == Status::FROM_NOBODY || look().or_else(after_progress).is_some();
        // A parcel's receive also ends if it is in vain.
        let obstacle = |_| self.end.engine.lock().obstacle(self.end.context, self.from);
        self.end.dependent.as_ref().and_then(obstacle).map_or(Ok(has_ended), Err)
    }
}
