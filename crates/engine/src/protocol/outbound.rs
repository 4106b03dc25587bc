//! The sender's half of the protocol.

use std::collections::VecDeque;

use tutti_datatype::Buffer;
use tutti_datatype::device::{Failure, Offer};
use tutti_job::record::Traffic;
use tutti_job::settings::Setting;
use tutti_transport::{Header, Landing, MAX_PAYLOAD, Peer};

use super::fetching::Loan;
use super::{CANCEL, Conveyor, DATA, LANDED, OPENING, Opening, Pending, RECORD_BYTES, State, WHOLE};
use crate::envelope::{Context, Envelope};
use crate::request::{Operation, Request, Requests, Status};
use crate::scratch::with_view;

/// The longest message that goes as one frame. Longer ones gain from the receiver copying while the sender does.
pub const SHORT: usize = 16 << 10;
/// The same for data with gaps, which takes far longer to copy.
const SHORT_SCATTERED: usize = 2 << 10;

/// The most bytes for one peer before the others, and incoming frames, get a turn.
const TURN: usize = 128 << 10;

/// Sends that never wait would never hear a `PAUSE`. So once they may have cost their receivers this much, the next
/// first handles up to that many steps of what has come.
pub(super) const UNHEARD_BYTES: usize = 4 << 20;
const LISTENING_STEPS: usize = 4096;

/// Data on a device is packed before it gets to a frame.
fn is_quick_to_copy(data: &Buffer) -> bool {
    data.contiguous().is_some() || data.is_on_device()
}

fn longest_whole(data: &Buffer) -> usize {
    if is_quick_to_copy(data) { SHORT } else { SHORT_SCATTERED }
}

/// The payload of each frame of a longer message: enough frames for both sides to copy at once, but no more.
fn frame_len(data: &Buffer) -> usize {
    let frames = if is_quick_to_copy(data) { 2 } else { 8 };
    (data.len() / frames).next_power_of_two().clamp(longest_whole(data), MAX_PAYLOAD)
}

#[derive(Debug)]
pub struct Sending {
    to: Peer,
    envelope: Envelope,
    data: Buffer,
    sent: usize,
    /// How much may be sent so far.
    allowed: usize,
    /// Whether it can't complete until the receiver says so.
    wants_go: bool,
    cancelling: bool,
    /// Where the data beyond `allowed` is to be put.
    landing: Option<Box<Landing>>,
    /// Lets the receiver fetch the data.
    loan: Option<Box<Loan>>,
    is_abandoned: bool,
    phase: Phase,
}

impl Sending {
    pub(super) fn destination(&self) -> (Context, Peer) {
        (self.envelope.context(), self.to)
    }

    pub(crate) fn data(&self) -> &Buffer {
        &self.data
    }

    pub(crate) fn abandon(&mut self) {
        self.is_abandoned = true;
        self.loan.iter_mut().for_each(|loan| loan.recall(&mut self.data, self.sent));
    }

    pub(super) fn pending(&self) -> Pending {
        let (context, tag) = (self.envelope.context(), Some(self.envelope.tag()));
        Pending { context, peer: Some(self.to), tag, bytes: Some(self.data.len()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Unopened,
    Streaming,
    /// Out of the outbox until the receiver answers.
    Waiting,
    /// The transport has the rest of the data.
    Putting,
}

/// What waits for room on the way to one peer.
#[derive(Clone, Debug, Default)]
pub struct Outbox {
    /// Frames that are not part of a message, which pass everything else.
    notes: VecDeque<(Header, Vec<u8>)>,
    /// Sends, in the order in which they must be matched.
    unopened: VecDeque<u32>,
    streaming: VecDeque<u32>,
    /// In a process's own outbox: local ranks that have yet to start, each with the promise that waits for it.
    awaited: Vec<(usize, u32)>,
    /// The peer has asked this process to pause.
    pub paused: bool,
    /// This process has asked the peer to.
    pub asked_to_pause: bool,
    in_backlog: bool,
}

impl Outbox {
    /// A process's own outbox is always paused, which keeps its messages off the fast path with no extra test there.
    pub fn to_self() -> Self {
        Self { paused: true, ..Self::default() }
    }

    fn is_empty(&self) -> bool {
        self.notes.is_empty() && self.unopened.is_empty() && self.streaming.is_empty() && self.awaited.is_empty()
    }
}

fn sending(requests: &mut Requests, id: u32) -> &mut Sending {
    let Operation::Sending(sending) = requests.operation(id) else { unreachable!("a send's id names a send") };
    sending
}

impl State {
    pub(super) fn outbox(&mut self, peer: Peer) -> &mut Outbox {
        self.outboxes[peer as usize].get_or_insert_default()
    }

    #[inline(always)]
    fn eager_limit(&self) -> usize {
        self.settings.get(Setting::EagerLimit) as usize
    }

    /// Sends a short message at once if nothing is in its way. One on a device needs a request, to tell of any failure.
    #[inline(always)]
    pub fn try_send(&mut self, to: Peer, envelope: Envelope, data: &Buffer) -> bool {
        if data.len() > self.eager_limit() {
            return false;
        }
        self.unheard += data.len() + RECORD_BYTES;
        let is_short = match data.contiguous() {
            Some(_) => data.len() <= SHORT,
            None => data.len() <= SHORT_SCATTERED && !data.is_on_device(),
        };
        is_short
            && self.unheard < self.unheard_limit
            && self.outboxes[to as usize].as_ref().is_none_or(|outbox| !outbox.paused && outbox.unopened.is_empty())
            && self.transport.try_send(to, Header { kind: WHOLE, words: envelope.0 }, data, 0, data.len())
    }

    pub fn count_traffic(&mut self) {
        let sizes = vec![0; usize::BITS as usize];
        (self.traffic, self.unheard_limit) = (Some(Box::new(Traffic { sizes, ..Traffic::default() })), 0);
    }

    /// Starts any send. A synchronous one completes only once it has been matched.
    #[inline(never)]
    pub fn send(&mut self, to: Peer, envelope: Envelope, data: Buffer, synchronous: bool) -> Request {
        let label = self.label_for(envelope);
        let synchronous = synchronous || label.is_some();
        if self.unheard >= UNHEARD_BYTES {
            self.unheard = 0;
            self.transport.attend();
            (0..LISTENING_STEPS).all(|_| self.advance());
        }
        if self.faults.is_watchful
            && let Some(error) = self.obstacle(envelope.context(), Some(to))
        {
            return self.requests.insert_done(Err(error).into(), 0);
        }
        if let Some(traffic) = &mut self.traffic {
            self.counters.bytes_sent += data.len() as u64;
            *traffic.bytes.entry(to).or_default() += data.len() as u64;
            traffic.sizes[(usize::BITS - data.len().leading_zeros()) as usize] += 1;
        }
        let envelope = if to == self.me { Envelope::arriving(envelope.0, to) } else { envelope };
        if to == self.me && !synchronous && data.len() <= self.eager_limit() {
            self.on_whole(to, envelope, &data);
            self.transport.wake_self();
            let failed = |failure: Failure| self.requests.insert_done(Err(failure.into()).into(), 0);
            return data.confirm().map_or_else(failed, |()| Request::DONE);
        }
        let (total, wants_go, phase) = (data.len(), synchronous, Phase::Unopened);
        let send = Sending {
            to,
            envelope,
            data,
            sent: 0,
            allowed: 0,
            wants_go,
            cancelling: false,
            landing: None,
            loan: None,
            is_abandoned: false,
            phase,
        };
        let request = self.requests.insert(Operation::Sending(send), 0);
        if to == self.me {
            sending(&mut self.requests, request.index).phase = Phase::Waiting;
            self.on_opening(
                to,
                envelope,
                Opening { total, eager: 0, id: request.index, wants_go: true, has_offer: false, has_source: false },
                || label.unwrap_or_default(),
            );
            self.transport.wake_self();
        } else {
            self.labels.as_mut().map(|labels| labels.outgoing.insert(request.index, label.unwrap_or_default()));
            self.outbox(to).unopened.push_back(request.index);
            self.push_out(to);
        }
        self.requests.take_success(request).map_or(request, |_| Request::DONE)
    }

    /// Completes a send to this process, whose data the matching receive copies directly.
    pub(super) fn finish_send_to_self(&mut self, id: u32, receive: impl FnOnce(&mut Self, &Buffer)) {
        let data = sending(&mut self.requests, id).data.clone();
        receive(self, &data);
        self.requests.complete(id, Status::EMPTY.into());
    }

    pub(super) fn note(&mut self, to: Peer, kind: u8, id: u32) {
        self.signal(to, Header { kind, words: [id.into(), 0, 0] }, &Buffer::EMPTY);
    }

    pub(super) fn signal(&mut self, to: Peer, note: Header, payload: &Buffer) {
        if self.transport.is_gone(to) {
            return;
        }
        if !(self.outbox(to).notes.is_empty() && self.transport.try_send(to, note, payload, 0, payload.len())) {
            self.outbox(to).notes.push_back((note, payload.to_vec()));
            self.push_out(to);
        }
    }

    pub(super) fn drop_outbox(&mut self, peer: Peer) {
        self.outboxes[peer as usize] = None;
        self.conveyors_out.remove(&peer);
        self.backlog.retain(|&other| other != peer);
        self.paused.retain(|&other| other != peer);
    }

    /// A request that completes once a rank on this host has said where it is. Nothing rings for that, as nothing does
    /// for room in a queue, so it counts as backlog.
    pub fn await_start_of(&mut self, local_rank: usize) -> Request {
        let promise = self.requests.insert(Operation::Promise, 0);
        self.outbox(self.me).awaited.push((local_rank, promise.index));
        self.push_out(self.me);
        promise
    }

    fn notice_start(&mut self, local_rank: usize, promise: u32) -> Option<usize> {
        self.roster.locality(local_rank)?;
        self.outbox(self.me).awaited.pop();
        self.requests.complete(promise, Status::EMPTY.into());
        self.transport.wake_self();
        Some(0)
    }

    /// Sends what it can to `peer` now, and leaves the rest to later progress.
    fn push_out(&mut self, peer: Peer) {
        self.flush(peer);
        let outbox = self.outbox(peer);
        if !outbox.is_empty() && !std::mem::replace(&mut outbox.in_backlog, true) {
            self.backlog.push(peer);
        }
    }

    #[inline(never)]
    pub(super) fn flush_backlog(&mut self) -> bool {
        let mut moved = false;
        for at in (0..self.backlog.len()).rev() {
            let peer = self.backlog[at];
            moved |= self.flush(peer);
            let outbox = self.outbox(peer);
            if outbox.is_empty() {
                outbox.in_backlog = false;
                self.backlog.swap_remove(at);
            }
        }
        moved
    }

    /// Sends frames until the outbox is empty, the transport is full or the peer has had its turn.
    fn flush(&mut self, peer: Peer) -> bool {
        let (mut spent, mut moved) = (0, false);
        while spent < TURN {
            let outbox = self.outbox(peer);
            let sent = if !outbox.notes.is_empty() {
                self.send_note(peer)
            } else if let Some(&id) = outbox.unopened.front() {
                self.open(id)
            } else if let Some(&id) = outbox.streaming.front() {
                self.stream(id)
            } else {
                outbox.awaited.last().copied().and_then(|(rank, promise)| self.notice_start(rank, promise))
            };
            let Some(bytes) = sent else { break };
            (spent, moved) = (spent + bytes, true);
        }
        moved
    }

    /// This and the next two send one frame and return its payload's length, or nothing if there is no room.
    fn send_note(&mut self, peer: Peer) -> Option<usize> {
        let notes = &mut self.outboxes[peer as usize].as_mut()?.notes;
        let send = |(note, payload): &mut (Header, Vec<u8>)| {
            with_view(payload, |payload| self.transport.try_send(peer, *note, payload, 0, payload.len()))
        };
        notes.pop_front_if(send).map(|(_, payload)| payload.len())
    }

    fn open(&mut self, id: u32) -> Option<usize> {
        let limit = self.eager_limit();
        let send = sending(&mut self.requests, id);
        let outbox = self.outboxes[send.to as usize].as_mut()?;
        let (total, words) = (send.data.len(), send.envelope.0);
        let may_offer = total > limit.max(SHORT) && send.data.is_on_device() && self.transport.is_near(send.to);
        let offer = may_offer.then(|| Offer::of(&send.data)).flatten();
        let eager = if outbox.paused || offer.is_some() {
            0
        } else if total <= limit {
            total
        } else {
            limit & !63
        };
        let wants_go = send.wants_go || eager < total || outbox.paused;
        if total <= self.transport.network_frame(send.to).unwrap_or(longest_whole(&send.data)) && !wants_go {
            self.transport.try_send(send.to, Header { kind: WHOLE, words }, &send.data, 0, total).then_some(())?;
            outbox.unopened.pop_front();
            self.requests.complete(id, Status::EMPTY.into());
            return Some(total);
        }
        let may_lend =
            self.lends_data && total > limit.max(SHORT) && !send.is_abandoned && self.transport.is_near(send.to);
        let (loan, source) = may_lend.then(|| Loan::of(&send.data)).flatten().unzip();
        let opening =
            Opening { total, eager, id, wants_go, has_offer: offer.is_some(), has_source: source.is_some() }.encode();
        let header = Header { kind: OPENING, words };
        let mut annex = offer.map_or(Vec::new(), |offer| offer.encode());
        annex.extend(source.iter().flatten());
        self.labels.as_ref().inspect(|labels| annex.extend(&labels.outgoing[&id]));
        let longer = (!annex.is_empty()).then(|| [&opening, &annex[..]].concat());
        with_view(longer.as_deref().unwrap_or(&opening), |view| {
            self.transport.try_send_first(send.to, header, view, eager > 0)
        })
        .then_some(())?;
        (send.allowed, send.wants_go, send.loan, send.phase) = (eager, wants_go, loan, Phase::Streaming);
        outbox.unopened.pop_front();
        outbox.streaming.push_back(id);
        self.counters.long_sends += 1;
        Some(0)
    }

    fn stream(&mut self, id: u32) -> Option<usize> {
        let send = sending(&mut self.requests, id);
        let outbox = self.outboxes[send.to as usize].as_mut()?;
        if let Some(landing) = send.landing.as_deref().filter(|_| send.sent == send.allowed) {
            let rest = send.data.slice(send.sent, send.data.len() - send.sent);
            self.transport
                .try_put(send.to, *landing, &rest, Header { kind: LANDED, words: [id.into(), 0, 0] })
                .then_some(())?;
            outbox.streaming.pop_front();
            send.phase = Phase::Putting;
            return Some(0);
        }
        let longest = self.transport.network_frame(send.to).unwrap_or_else(|| frame_len(&send.data));
        let mut len = longest.min(send.allowed - send.sent);
        let header = Header { kind: DATA, words: [id.into(), send.sent as u64, 0] };
        if len > 0 && send.data.is_on_device() {
            let conveyor = self.conveyors_out.entry(send.to).or_insert_with(|| Conveyor::new(&send.data));
            let fetched = conveyor.fetch(&send.data, send.sent..send.allowed);
            len = len.min(fetched.len());
            self.transport.try_send(send.to, header, &fetched, 0, len).then_some(())?;
        } else {
            (len == 0 || self.transport.try_send(send.to, header, &send.data, send.sent, len)).then_some(())?;
        }
        send.sent += len;
        if send.sent == send.allowed && send.landing.is_none() {
            if send.data.is_on_device() {
                self.conveyors_out.remove(&send.to);
            }
            outbox.streaming.pop_front();
            send.phase = Phase::Waiting;
            if !send.wants_go {
                self.requests.complete(id, Status::EMPTY.into());
            } else if send.cancelling {
                outbox.notes.push_back((Header { kind: CANCEL, ..header }, Vec::new()));
            }
        }
        Some(len)
    }

    pub(super) fn on_go(&mut self, from: Peer, id: u32, landing: Option<Landing>) {
        let send = sending(&mut self.requests, id);
        send.wants_go = false;
        match landing.filter(|_| send.data.contiguous().is_some()) {
            Some(landing) => send.landing = Some(landing.into()),
            None => send.allowed = send.data.len(),
        }
        if std::mem::replace(&mut send.phase, Phase::Streaming) == Phase::Waiting {
            self.outbox(from).streaming.push_back(id);
            self.push_out(from);
        }
    }

    pub(super) fn on_offer_taken(&mut self, from: Peer, id: u32) {
        let send = sending(&mut self.requests, id);
        send.sent = send.data.len();
        self.on_go(from, id, None);
    }

    /// The send may have ended, and another have its id. But that one's `GO` would come after this.
    pub(super) fn on_fetched(&mut self, from: Peer, id: u32) {
        if let Operation::Sending(send) = self.requests.operation(id)
            && send.to == from
            && send.loan.is_some()
            && !send.wants_go
        {
            self.outbox(from).streaming.retain(|&other| other != id);
            self.requests.complete(id, Status::EMPTY.into());
        }
    }

    /// The receiver is asked only once the eager data is out, so that no frame of the message follows the request.
    pub(super) fn cancel_send(&mut self, id: u32) {
        let send = sending(&mut self.requests, id);
        let (to, again) = (send.to, std::mem::replace(&mut send.cancelling, true));
        match send.phase {
            Phase::Unopened => {
                self.outbox(to).unopened.retain(|&other| other != id);
                self.end_withdrawn(id);
            }
            Phase::Waiting if to == self.me => self.on_cancel(to, id),
            Phase::Waiting if !again => self.note(to, CANCEL, id),
            _ => {}
        }
    }
}
