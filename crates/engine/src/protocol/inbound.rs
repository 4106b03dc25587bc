//! The receiver's half of the protocol.

use tutti_datatype::Buffer;
use tutti_job::settings::Setting;
use tutti_transport::{Header, Landing, Peer};

use super::{
    CANCELLED, Conveyor, GO, HAS_LANDING, HAS_TAKEN_OFFER, Opening, PAUSE, RECORD_BYTES, RESUME, Sink, State, WHOLE,
};
use crate::envelope::{Envelope, Pattern};
use crate::request::{Operation, Request, Requests, Status};
use crate::{Error, Scratch, pacing};

/// Less than this is cheaper to copy from frames than to expose.
const LEAST_LANDING: usize = 32 << 10;

/// A message that no receive has taken yet.
#[derive(Debug)]
pub struct Arrival {
    pub(super) from: Peer,
    status: Status,
    /// Room for the eager data, of which `received` bytes have come.
    data: Scratch,
    received: usize,
    /// Present while the sender has more to send or awaits an answer.
    opening: Option<Opening>,
}

#[derive(Clone, Copy, Debug)]
pub enum Inflow {
    Receive { index: u32, status: Status, received: usize, landing: Option<Landing> },
    Arrival(u32),
}

#[inline(always)]
fn status_of(envelope: Envelope, bytes: usize) -> Status {
    Status { source: envelope.source(), tag: envelope.tag(), bytes, cancelled: false }
}

#[inline(always)]
pub(super) fn sink_of(requests: &mut Requests, index: u32) -> &Sink {
    let Operation::Receiving(sink) = requests.operation(index) else { unreachable!("a receive's index names one") };
    sink
}

/// How watching for a message ended.
pub enum Watched {
    /// A message that fitted.
    Received(Status),
    /// Nothing came.
    Silence,
    /// Something came, or is under way, that needs a posted receive and full progress.
    Other,
}

impl State {
    /// Takes the next frame straight into `sink` if it is a whole message that `pattern` accepts, polling up to
    /// `polls` times. This skips the request and both queues, and so is only for a process with nothing else under way.
    #[inline(always)]
    pub fn watch(&mut self, from: Option<Peer>, pattern: &Pattern, sink: &Sink, mut polls: u32) -> Watched {
        if self.requests.incomplete() > 0
            || self.has_backlog()
            || self.unheard_limit == 0
            || self.unexpected.find(pattern).is_some()
        {
            return Watched::Other;
        }
        self.transport.push();
        let frame = loop {
            match self.transport.peek_from(from.unwrap_or(self.me)) {
                Some(frame) => break frame,
                None if polls == 0 => return Watched::Silence,
                None => polls -= 1,
            }
            pacing::pause();
        };
        let (envelope, data) = (Envelope::arriving(frame.header().words, frame.from()), frame.payload());
        if frame.header().kind != WHOLE || !pattern.accepts(envelope) || !sink.surely_takes(data.len()) {
            return Watched::Other;
        }
        sink.put(0, &data);
        self.transport.release(frame);
        Watched::Received(status_of(envelope, data.len()))
    }

    /// Starts a receive. `from` is the process that the pattern names, if it names one.
    #[inline(always)]
    pub fn receive(&mut self, pattern: Pattern, from: Option<Peer>, sink: Sink, owner: u32) -> Request {
        let is_troubled = self.faults.is_troubled;
        let found =
            if is_troubled && self.obstacle(pattern.context(), None).is_some() { None } else { self.claim(&pattern) };
        let request = self.requests.insert(Operation::Receiving(sink), owner);
        match found {
            Some(arrival) => self.deliver_arrival(arrival, request.index),
            None => {
                self.posted.push(pattern, request.index);
                self.requests.set_source(request.index, from);
                if is_troubled {
                    self.reconsider_receive(pattern.context(), request.index);
                }
            }
        }
        request
    }

    /// What `find` gives of the messages that `pattern` accepts, or why there will be none.
    #[inline(always)]
    pub fn look_for<T>(
        &mut self,
        pattern: &Pattern,
        from: Option<Peer>,
        find: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<crate::Result<T>> {
        if !self.faults.is_troubled {
            return find(self).map(Ok);
        }
        let context = pattern.context();
        let loss =
            |state: &Self| if from.is_some() { state.obstacle(context, from) } else { state.unacknowledged(context) };
        self.obstacle(context, None).map(Err).or_else(|| find(self).map(Ok)).or_else(|| loss(self).map(Err))
    }

    /// Starts the receive of a message that [`Self::claim`] returned.
    pub fn receive_claimed(&mut self, arrival: u32, sink: Sink, owner: u32) -> Request {
        let request = self.requests.insert(Operation::Receiving(sink), owner);
        self.deliver_arrival(arrival, request.index);
        request
    }

    #[inline]
    pub fn probe(&mut self, pattern: &Pattern) -> Option<Status> {
        self.unexpected.find(pattern).map(|arrival| self.status_of_arrival(arrival))
    }

    /// Takes the oldest unexpected message that `pattern` accepts out of matching.
    #[inline(always)]
    pub fn claim(&mut self, pattern: &Pattern) -> Option<u32> {
        let arrival = self.unexpected.find(pattern)?;
        self.unexpected.remove(arrival);
        Some(arrival)
    }

    pub fn status_of_arrival(&self, arrival: u32) -> Status {
        self.arrivals[arrival].status
    }

    /// Says whether a receive was waiting for it.
    #[inline(always)]
    pub(super) fn on_whole(&mut self, from: Peer, envelope: Envelope, data: &Buffer) -> bool {
        let found = self.posted.take(envelope);
        match found {
            Some(index) => self.fill(index, status_of(envelope, data.len()), 0, data),
            None => self.hold_whole(from, envelope.rebuilt(), &data.clone()),
        }
        found.is_some()
    }

    /// Gives a receive the last of its data.
    #[inline(always)]
    fn fill(&mut self, index: u32, status: Status, at: usize, data: &Buffer) {
        let sink = sink_of(&mut self.requests, index);
        sink.put(at, data);
        if sink.surely_takes(status.bytes) {
            self.requests.complete(index, status.into());
        } else {
            let outcome = sink.outcome(status);
            self.requests.complete(index, outcome);
        }
    }

    #[inline(never)]
    fn hold_whole(&mut self, from: Peer, envelope: Envelope, data: &Buffer) {
        let (status, received) = (status_of(envelope, data.len()), data.len());
        self.hold(envelope, Arrival { from, status, data: Scratch::copy_of(data), received, opening: None });
    }

    pub(super) fn on_opening(
        &mut self,
        from: Peer,
        envelope: Envelope,
        opening: Opening,
        label: impl FnOnce() -> Vec<u8>,
    ) {
        if let Some(labels) = &mut self.labels {
            labels.incoming.insert((from, opening.id), label());
        }
        let status = status_of(envelope, opening.total);
        match self.posted.take(envelope) {
            Some(index) => self.accept(index, from, status, opening, &Buffer::EMPTY),
            None => {
                let arrival =
                    Arrival { from, status, data: Scratch::new(opening.eager), received: 0, opening: Some(opening) };
                let arrival = self.hold(envelope, arrival);
                self.inflows.insert((from, opening.id), Inflow::Arrival(arrival));
            }
        }
    }

    /// Joins a receive to an opened message, of which `start` has already come.
    fn accept(&mut self, index: u32, from: Peer, status: Status, opening: Opening, start: &Buffer) {
        self.requests.set_source(index, Some(from));
        if let Some(labels) = &mut self.labels
            && let Some(label) = labels.incoming.remove(&(from, opening.id))
        {
            labels.inspector.on_match(&label, status, &sink_of(&mut self.requests, index).buffer);
        }
        if self.transport.is_gone(from) && start.len() < opening.total {
            return self.requests.complete(index, Err(self.loss_of(from)).into());
        }
        if from == self.me {
            self.transport.wake_self();
            return self.finish_send_to_self(opening.id, |state, data| state.fill(index, status, 0, data));
        }
        if opening.has_offer && self.take_offer(index, from, status, opening.id) {
            let words = [u64::from(opening.id) | HAS_TAKEN_OFFER, 0, 0];
            return self.signal(from, Header { kind: GO, words }, &Buffer::EMPTY);
        }
        let (Sink { buffer, combine }, rest) = (sink_of(&mut self.requests, index), opening.total - opening.eager);
        let can_land = rest >= LEAST_LANDING && combine.is_none() && opening.total <= buffer.len();
        let landing = can_land.then(|| self.transport.expose(from, &buffer.slice(opening.eager, rest))).flatten();
        if opening.wants_go {
            let id = opening.id.into();
            self.signal(
                from,
                Header { kind: GO, words: landing.map_or([id, 0, 0], |[a, b]| [id | HAS_LANDING, a, b]) },
                &Buffer::EMPTY,
            );
        }
        if start.len() == opening.total {
            return self.fill(index, status, 0, start);
        }
        let sink = sink_of(&mut self.requests, index);
        if !start.is_empty() {
            sink.put(0, start);
        }
        if sink.involves_device() && opening.total <= sink.buffer.len() {
            self.conveyors_in.insert((from, opening.id), Conveyor::new(&sink.buffer));
        }
        self.inflows.insert((from, opening.id), Inflow::Receive { index, status, received: start.len(), landing });
        self.starved_since = None;
    }

    /// Completes a receive with data from the sender's device, if its own can reach that.
    fn take_offer(&mut self, index: u32, from: Peer, status: Status, id: u32) -> bool {
        let offer = self.offers.remove(&(from, id)).expect("it came with the opening");
        let room = sink_of(&mut self.requests, index).buffer.clone();
        let is_taken = offer.read(from, status.bytes, &room, |data| self.fill(index, status, 0, data)).is_some();
        self.counters.gpu_ipc_receives += u64::from(is_taken);
        is_taken
    }

    pub(super) fn on_data(&mut self, from: Peer, id: u32, at: usize, data: &Buffer) {
        self.starved_since = None;
        // Frames that were under way follow a message that has been fetched.
        let Some(inflow) = self.inflows.get_mut(&(from, id)) else { return };
        match *inflow {
            Inflow::Receive { index, status, .. } if let Some(conveyor) = self.conveyors_in.get_mut(&(from, id)) => {
                let sink = sink_of(&mut self.requests, index);
                conveyor.put(sink, at, data);
                if at + data.len() == status.bytes {
                    conveyor.pass_on(sink);
                    self.conveyors_in.remove(&(from, id));
                    self.on_data(from, id, status.bytes, &Buffer::EMPTY);
                }
            }
            Inflow::Receive { index, status, ref mut received, .. } if at + data.len() < status.bytes => {
                *received = at + data.len();
                sink_of(&mut self.requests, index).put(at, data);
            }
            Inflow::Receive { index, status, landing, .. } => {
                landing.inspect(|&landing| self.transport.withdraw(from, landing));
                self.sources.remove(&(from, id));
                self.inflows.remove(&(from, id));
                self.fill(index, status, at, data);
            }
            Inflow::Arrival(arrival) => {
                let arrival = &mut self.arrivals[arrival];
                arrival.data.view().write(at, data);
                arrival.received += data.len();
                // The sender is now free to use the id again.
                if arrival.opening.take_if(|opening| arrival.received == opening.total && !opening.wants_go).is_some() {
                    self.inflows.remove(&(from, id));
                }
            }
        }
    }

    pub(super) fn on_landed(&mut self, from: Peer, id: u32) {
        let Inflow::Receive { status, .. } = self.inflows[&(from, id)] else {
            unreachable!("a landing is a receive's")
        };
        self.on_data(from, id, status.bytes, &Buffer::EMPTY);
    }

    #[inline(never)]
    fn deliver_arrival(&mut self, arrival: u32, index: u32) {
        let Arrival { from, status, data, received, opening } = self.discharge(arrival);
        let start = data.view().slice(0, received);
        match opening {
            Some(opening) => self.accept(index, from, status, opening, &start),
            None => self.fill(index, status, 0, &start),
        }
    }

    /// Ends the receives of what a peer that has gone had yet to send.
    pub(super) fn drop_inflows(&mut self, peer: Peer, loss: &Error) {
        self.conveyors_in.retain(|&(from, _), _| from != peer);
        self.sources.retain(|&(from, _), _| from != peer);
        for (_, inflow) in self.inflows.extract_if(|&(from, _), _| from == peer) {
            if let Inflow::Receive { index, landing, .. } = inflow {
                landing.inspect(|&landing| self.transport.withdraw(peer, landing));
                self.requests.complete(index, Err(loss.clone()).into());
            }
        }
    }

    pub(super) fn on_cancel(&mut self, from: Peer, id: u32) {
        if let Some(&Inflow::Arrival(arrival)) = self.inflows.get(&(from, id))
            && self.unexpected.remove(arrival)
        {
            self.discharge(arrival);
            self.sources.remove(&(from, id));
            self.offers.remove(&(from, id));
            self.labels.as_mut().map(|labels| labels.incoming.remove(&(from, id)));
            if from == self.me {
                self.end_withdrawn(id);
            } else {
                self.note(from, CANCELLED, id);
            }
        }
    }

    #[inline]
    fn hold(&mut self, envelope: Envelope, arrival: Arrival) -> u32 {
        let from = arrival.from;
        self.counters.unexpected_messages += 1;
        self.counters.unexpected_bytes += (arrival.data.view().len() + RECORD_BYTES) as u64;
        let arrival = self.arrivals.insert(arrival);
        self.unexpected.push(envelope, arrival);
        if self.counters.unexpected_bytes > self.settings.get(Setting::UnexpectedBudget)
            && from != self.me
            && !std::mem::replace(&mut self.outbox(from).asked_to_pause, true)
        {
            self.counters.pauses += 1;
            self.paused.push(from);
            self.note(from, PAUSE, 0);
        }
        arrival
    }

    /// Undoes [`Self::hold`], for a message that is already out of matching.
    #[inline]
    fn discharge(&mut self, arrival: u32) -> Arrival {
        let arrival = self.arrivals.remove(arrival);
        if let Some(opening) = arrival.opening {
            self.inflows.remove(&(arrival.from, opening.id));
        }
        self.counters.unexpected_bytes -= (arrival.data.view().len() + RECORD_BYTES) as u64;
        while self.counters.unexpected_bytes <= self.settings.get(Setting::UnexpectedBudget) / 2
            && let Some(peer) = self.paused.pop()
        {
            self.outbox(peer).asked_to_pause = false;
            self.note(peer, RESUME, 0);
        }
        arrival
    }
}
