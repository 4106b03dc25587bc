//! How messages become frames and back. This module never blocks.
//!
//! A short message is one `WHOLE` frame. Any other is an `OPENING` with its envelope, then `DATA` frames. Data up to
//! the eager limit follows at once, which hides the round trip; the rest waits for the receiver's `GO`, as does the
//! completion of a synchronous send. A receiver that holds too much unexpected data asks its senders to `PAUSE`, and
//! until `RESUME` they send bare openings.
//!
//! Over a network, `GO` may name a landing. The sender then puts the rest of the data there, and says it has `LANDED`.
//! On a host, an opening may offer data that is on a device. A receiver that reads it from there says so in its `GO`.
//! [`fetching`] describes how it gets other data from a sender that has left MPI.

mod conveyor;
mod faults;
mod fetching;
mod inbound;
mod labels;
mod one_sided;
mod outbound;
mod pending;
mod sink;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use tutti_datatype::device::Offer;
use tutti_job::record::Traffic;
use tutti_job::settings::Settings;
use tutti_job::{Job, Roster};
use tutti_transport::{COPIED, Contact, Frame, GREETING, Header, MOVED, PUT_DONE, Peer, Tie, Transport};

use self::conveyor::Conveyor;
use self::faults::Faults;
pub(crate) use self::faults::Health;
use self::fetching::Source;
pub(crate) use self::inbound::Watched;
use self::inbound::{Arrival, Inflow};
pub use self::labels::Inspector;
use self::labels::Labels;
use self::one_sided::OneSided;
pub(crate) use self::one_sided::{Command, MOST_STRIDES, Mishap};
use self::outbound::Outbox;
pub(crate) use self::outbound::{SHORT, Sending};
pub(crate) use self::pending::Pending;
pub(crate) use self::sink::{Combine, Side, Sink};
use crate::HashMap;
use crate::envelope::{Context, Envelope};
use crate::matching::{Posted, Unexpected};
use crate::request::{Operation, Request, Requests, Status};
use crate::slab::Slab;

/// The header words are the envelope.
const WHOLE: u8 = 0;
/// The header words are the envelope, and the payload is an [`Opening`], any [`Offer`] or [`Source`], and any label.
const OPENING: u8 = 1;
/// In this and the next four, the first header word is the sender's id for the message. Here the second is an offset.
const DATA: u8 = 2;
/// With [`HAS_LANDING`] in the first word, the other two are a landing.
const GO: u8 = 3;
const HAS_LANDING: u64 = 1 << 32;
const HAS_TAKEN_OFFER: u64 = 1 << 33;
const CANCEL: u8 = 4;
const CANCELLED: u8 = 5;
const LANDED: u8 = 6;
const PAUSE: u8 = 7;
const RESUME: u8 = 8;
/// These are described in [`one_sided`].
const COMMAND: u8 = 9;
const ANSWER: u8 = 10;
const REFUSAL: u8 = 11;
/// The words are a context.
const REVOKED: u8 = 12;
/// The words are the name of a process.
const FAILED: u8 = 13;
/// The first word is an id, as in `GO`.
const FETCHED: u8 = 14;

/// What an unexpected message takes besides its data: its record, its queue entries and the allocator's share.
const RECORD_BYTES: usize = 192;

/// Announces a message whose data comes in later frames.
#[derive(Clone, Copy, Debug)]
struct Opening {
    total: usize,
    /// The bytes that are sent without waiting.
    eager: usize,
    id: u32,
    wants_go: bool,
    has_offer: bool,
    has_source: bool,
}

impl Opening {
    const BYTES: usize = 24;

    fn encode(self) -> [u8; Self::BYTES] {
        let last = [self.has_source, self.has_offer, self.wants_go]
            .into_iter()
            .fold(self.id.into(), |word, flag| word << 1 | u64::from(flag));
        let words = [self.total as u64, self.eager as u64, last];
        words.map(u64::to_le_bytes).as_flattened().try_into().expect("three words")
    }

    fn decode(bytes: [u8; Self::BYTES]) -> Self {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let [wants_go, has_offer, has_source] = [1, 2, 4].map(|bit| word(2) & bit != 0);
        Self {
            total: word(0) as usize,
            eager: word(1) as usize,
            id: (word(2) >> 3) as u32,
            wants_go,
            has_offer,
            has_source,
        }
    }
}

/// Figures for tools. None is counted on the path of an expected short message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub unexpected_messages: u64,
    /// What the unexpected messages take now, their records included.
    pub unexpected_bytes: u64,
    pub long_sends: u64,
    /// Only once traffic is counted.
    pub bytes_sent: u64,
    pub gpu_ipc_receives: u64,
    pub pauses: u64,
    pub sleeps: u64,
    pub incomplete_requests: u64,
}

/// Everything that the engine's lock guards.
pub(crate) struct State {
    pub requests: Requests,
    pub transport: Transport,
    roster: Arc<Roster>,
    me: Peer,
    settings: Arc<Settings>,
    posted: Posted,
    unexpected: Unexpected,
    arrivals: Slab<Arrival>,
    /// Where the data of each opened message goes, by its sender and the sender's id.
    inflows: HashMap<(Peer, u32), Inflow>,
    sources: HashMap<(Peer, u32), Source>,
    /// When the data of some inflow was first found to be late.
    starved_since: Option<Instant>,
    /// A rank that shares its core is away most of the time even while it is in MPI.
    lends_data: bool,
    /// These are for data on a device. The first two have the keys of the inflows.
    offers: HashMap<(Peer, u32), Offer>,
    conveyors_in: HashMap<(Peer, u32), Conveyor>,
    conveyors_out: HashMap<Peer, Conveyor>,
    /// The peers that were asked to pause.
    paused: Vec<Peer>,
    /// By peer, made at first need.
    outboxes: Vec<Option<Box<Outbox>>>,
    /// The peers whose outbox has something to send.
    backlog: Vec<Peer>,
    /// What has been sent without waiting, since the last look for a `PAUSE`.
    unheard: usize,
    /// 0 once some channel is closed or sends are observed, which keeps them off the fast path with no extra test there.
    unheard_limit: usize,
    /// What a blocking probe is looking for.
    pub probed: Option<Pending>,
    pub faults: Faults,
    pub one_sided: OneSided,
    pub counters: Counters,
    pub traffic: Option<Box<Traffic>>,
    labels: Option<Box<Labels>>,
}

impl State {
    pub fn new(transport: Transport, job: &Job, settings: Arc<Settings>) -> Self {
        let (me, mut outboxes): (_, Vec<_>) = (job.rank as Peer, vec![None; job.size()]);
        outboxes[me as usize] = Some(Box::new(Outbox::to_self()));
        let mut faults = Faults::default();
        faults.is_watchful = transport.directory().tolerates_faults;
        Self {
            requests: Requests::default(),
            transport,
            roster: job.roster.clone(),
            me,
            settings,
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            arrivals: Slab::default(),
            inflows: HashMap::default(),
            sources: HashMap::default(),
            starved_since: None,
            lends_data: !job.is_crowded(),
            offers: HashMap::default(),
            conveyors_in: HashMap::default(),
            conveyors_out: HashMap::default(),
            paused: Vec::new(),
            outboxes,
            backlog: Vec::new(),
            unheard: 0,
            unheard_limit: outbound::UNHEARD_BYTES,
            probed: None,
            faults,
            one_sided: OneSided::default(),
            counters: Counters::default(),
            traffic: None,
            labels: None,
        }
    }

    pub fn meet(&mut self, contacts: &[Contact]) -> std::io::Result<(Vec<Peer>, Tie)> {
        self.reclaim_numbers();
        let met = self.transport.meet(contacts);
        self.outboxes.resize(self.transport.directory().peers(), None);
        self.faults.is_watchful = true;
        met
    }

    /// Messages and receives may outlast their communicators, and then keep their senders' numbers in use.
    fn reclaim_numbers(&mut self) {
        let senders = LazyCell::new(|| {
            let awaited = self.posted.all().into_iter().filter_map(|(_, index)| self.requests.source(index));
            awaited.chain(self.arrivals.values().map(|arrival| arrival.from)).collect::<BTreeSet<_>>()
        });
        for range in self.transport.reclaim(|range| senders.range(range.clone()).next().is_some()) {
            self.faults.failed.retain(|peer| !range.contains(peer));
            range.for_each(|peer| self.drop_outbox(peer));
        }
    }

    /// Sends some of what is waiting and handles some frames. Says whether anything moved.
    ///
    /// It goes on only while whole messages find their receives, so that a caller whose wait has ended leaves later
    /// frames where they are, and they need not be copied to the unexpected queue.
    #[inline(always)]
    pub fn advance(&mut self) -> bool {
        let sent = self.has_backlog() && self.flush_backlog();
        let Some(mut frame) = self.transport.peek() else { return sent };
        loop {
            let header = frame.header();
            if header.kind != WHOLE {
                self.dispatch(frame);
            }
            let matched = header.kind == WHOLE
                && self.on_whole(frame.from(), Envelope::arriving(header.words, frame.from()), &frame.payload());
            self.transport.release(frame);
            match (matched && !self.posted.is_empty()).then(
                #[inline(always)]
                || self.transport.peek_after(frame),
            ) {
                Some(Some(next)) => frame = next,
                _ => return true,
            }
        }
    }

    #[inline(never)]
    fn dispatch(&mut self, frame: Frame) {
        let (from, Header { kind, words }) = (frame.from(), frame.header());
        let id = words[0] as u32;
        match kind {
            _ if self.transport.is_gone(from) => {}
            REVOKED => self.revoke(Context([words[0], words[1]]), false),
            FAILED => self.on_failed(words),
            OPENING => {
                let payload = frame.payload();
                let (opening, mut at) = (Opening::decode(payload.read_array(0)), Opening::BYTES);
                if opening.has_offer {
                    self.offers.insert((from, opening.id), Offer::decode(payload.read_array(at)));
                    at += Offer::BYTES;
                }
                if opening.has_source {
                    self.sources.insert((from, opening.id), Source::decode(payload.read_array(at)));
                    at += Source::BYTES;
                }
                let label = || payload.slice(at, payload.len() - at).to_vec();
                self.on_opening(from, Envelope::arriving(words, from), opening, label)
            }
            DATA => self.on_data(from, id, words[1] as usize, &frame.payload()),
            GO if words[0] & HAS_TAKEN_OFFER != 0 => self.on_offer_taken(from, id),
            GO => self.on_go(from, id, (words[0] & HAS_LANDING != 0).then_some([words[1], words[2]])),
            LANDED => self.on_landed(from, id),
            FETCHED => self.on_fetched(from, id),
            PUT_DONE => self.requests.complete(id, Status::EMPTY.into()),
            COMMAND => self.on_command(from, words, &frame.payload()),
            ANSWER => self.on_answer(from, &frame.payload()),
            REFUSAL => self.on_refusal(from, words, &frame.payload()),
            COPIED => self.on_copied(from, id),
            MOVED | GREETING => {}
            CANCEL => self.on_cancel(from, id),
            CANCELLED => self.end_withdrawn(id),
            PAUSE | RESUME => self.outbox(from).paused = kind == PAUSE,
            _ => unreachable!("a frame of unknown kind {kind}"),
        }
    }

    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Withdraws an operation that no partner has matched. Otherwise it completes as it would have.
    pub fn cancel(&mut self, request: Request) {
        match self.requests.operation(request.index) {
            Operation::Sending(_) => self.cancel_send(request.index),
            Operation::Receiving(_) if self.posted.remove(request.index) => {
                self.requests.complete(request.index, Status::CANCELLED.into());
            }
            _ => {}
        }
    }
}
