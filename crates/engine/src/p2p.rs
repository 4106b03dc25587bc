//! Point-to-point operations (MPI 5.0, chapter 3). Ranks given here have been checked with [`Group::check_rank`].
//!
//! [`Group::check_rank`]: crate::Group::check_rank

use tutti_datatype::Buffer;
use tutti_transport::Peer;

use crate::envelope::{Channel, Envelope, Pattern};
use crate::protocol::{Pending, Sink, State};
use crate::{Comm, Engine, Outcome, Request, Result, Scratch, Status};

/// The other end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partner {
    Rank(u32),
    /// Only for receiving.
    Any,
    /// The null process: the operation completes at once and does nothing.
    Nobody,
}

impl Partner {
    #[inline(always)]
    pub(crate) fn rank(self) -> Option<u32> {
        if let Self::Rank(rank) = self { Some(rank) } else { None }
    }
}

/// A ready send is a standard one, and a buffered send goes through a [`crate::SendBuffer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    Synchronous,
}

/// A message that a matched probe has set aside. It must be received.
#[derive(Debug)]
pub struct Message {
    /// Absent for the null process.
    arrival: Option<u32>,
    owner: u32,
    pub status: Status,
}

impl Message {
    pub const FROM_NOBODY: Self = Self { arrival: None, owner: 0, status: Status::FROM_NOBODY };

    pub fn owner(&self) -> u32 {
        self.owner
    }

    pub fn start_recv(self, engine: &Engine, buffer: Buffer) -> Request {
        let mut state = engine.lock();
        match self.arrival {
            Some(arrival) => state.receive_claimed(arrival, buffer.into(), self.owner),
            None => state.requests.insert_done(self.status.into(), 0),
        }
    }
}

impl Comm {
    #[inline(always)]
    pub(crate) fn envelope(&self, tag: u32) -> Envelope {
        Envelope::new(self.context.channel(Channel::PointToPoint), self.rank, tag)
    }

    #[inline(always)]
    fn pattern(&self, from: Partner, tag: Option<u32>) -> Pattern {
        Pattern::new(self.context.channel(Channel::PointToPoint), from.rank(), tag)
    }

    #[inline(always)]
    pub(crate) fn process_of(&self, partner: Partner) -> Option<Peer> {
        partner.rank().map(|rank| self.peers.member(rank as usize))
    }

    /// How an operation with the null process ends.
    fn with_nobody(&self) -> Outcome {
        Outcome { status: Status::FROM_NOBODY, error: self.require_health(false).err() }
    }

    #[inline(never)]
    fn start_with_nobody(&self) -> Request {
        let outcome = self.with_nobody();
        self.engine.lock().requests.insert_done(outcome, self.owner())
    }

    #[inline(always)]
    pub fn start_send(&self, data: &Buffer, to: Partner, tag: u32, mode: Mode) -> Request {
        let Some(peer) = self.process_of(to) else { return self.start_with_nobody() };
        let mut state = self.engine.lock();
        let request = state.start_send(peer, self.envelope(tag), data, mode);
        if request != Request::DONE {
            state.requests.set_owner(request, self.owner());
        }
        request
    }

    #[inline(always)]
    pub fn send(&self, data: &Buffer, to: Partner, tag: u32, mode: Mode) -> Result<()> {
        self.finish_send(self.start_send(data, to, tag, mode))
    }

    #[inline(always)]
    fn finish_send(&self, request: Request) -> Result<()> {
        if request == Request::DONE { Ok(()) } else { self.engine.finish(request).into_result().map(drop) }
    }

    /// With no `tag`, any tag matches.
    #[inline(always)]
    pub fn start_recv(&self, buffer: Buffer, from: Partner, tag: Option<u32>) -> Request {
        match from {
            Partner::Nobody => self.start_with_nobody(),
            _ => {
                self.engine.lock().receive(self.pattern(from, tag), self.process_of(from), buffer.into(), self.owner())
            }
        }
    }

    #[inline(always)]
    pub fn recv(&self, buffer: Buffer, from: Partner, tag: Option<u32>) -> Outcome {
        let sink = Sink::from(buffer);
        let pattern = self.pattern(from, tag);
        match (from != Partner::Nobody).then(
            #[inline(always)]
            || self.engine.try_receive(self.process_of(from), &pattern, &sink),
        ) {
            Some(Some(status)) => status.into(),
            _ => {
                let Outcome { status: Status { source, tag, bytes, cancelled }, error } =
                    self.post_and_wait(sink.buffer, from, tag);
                Outcome { status: Status { source, tag, bytes, cancelled }, error }
            }
        }
    }

    #[inline(never)]
    fn post_and_wait(&self, buffer: Buffer, from: Partner, tag: Option<u32>) -> Outcome {
        if from == Partner::Nobody {
            return self.with_nobody();
        }
        let request = self.start_recv(buffer, from, tag);
        self.engine.wait_state(
            #[inline(always)]
            |state| {
                if state.requests.is_stalled(request) {
                    state.cancel(request);
                    state.requests.take(request);
                    return state.unacknowledged(self.context).map(|error| Err(error).into());
                }
                state.requests.take(request)
            },
        )
    }

    /// Sends and receives at once. The two buffers may be the same one.
    #[inline(always)]
    pub fn exchange(&self, data: &Buffer, to: (Partner, u32), buffer: Buffer, from: (Partner, Option<u32>)) -> Outcome {
        let (send, _copy) = self.start_send_apart(data, to, &buffer);
        let Outcome { status, error } = self.recv(buffer, from.0, from.1);
        Outcome { status, error: error.or(self.finish_send(send).err()) }
    }

    pub fn start_exchange(
        &self,
        data: &Buffer,
        to: (Partner, u32),
        buffer: Buffer,
        from: (Partner, Option<u32>),
    ) -> Request {
        let (send, copy) = self.start_send_apart(data, to, &buffer);
        let (engine, recv) = (self.engine, self.start_recv(buffer, from.0, from.1));
        if send == Request::DONE {
            return recv;
        }
        engine.spawn(self.owner(), async move {
            let sent = engine.outcome(send).await;
            drop(copy);
            let Outcome { status, error } = engine.outcome(recv).await;
            Outcome { status, error: error.or(sent.error) }
        })
    }

    /// Starts a send that a receive into `buffer` can't disturb, from a copy if need be.
    #[inline(always)]
    fn start_send_apart(
        &self,
        data: &Buffer,
        (to, tag): (Partner, u32),
        buffer: &Buffer,
    ) -> (Request, Option<Scratch>) {
        match to {
            Partner::Rank(rank) if data.starts_with(buffer) => {
                self.engine.start_send_of_copy(self.peers.member(rank as usize), self.envelope(tag), data)
            }
            _ => (self.start_send(data, to, tag, Mode::Standard), None),
        }
    }

    /// Looks for a message without receiving it. With `block`, waits until there is one.
    pub fn probe(&self, from: Partner, tag: Option<u32>, block: bool) -> Result<Option<Status>> {
        if from == Partner::Nobody {
            return self.with_nobody().into_result().map(Some);
        }
        self.look(from, tag, block, |state, pattern| state.probe(pattern))
    }

    /// As [`Self::probe`], but no other receive can take the message that it finds.
    pub fn matched_probe(&self, from: Partner, tag: Option<u32>, block: bool) -> Result<Option<Message>> {
        if from == Partner::Nobody {
            return self.with_nobody().into_result().map(|_| Some(Message::FROM_NOBODY));
        }
        self.look(from, tag, block, |state, pattern| {
            let arrival = state.claim(pattern)?;
            Some(Message { arrival: Some(arrival), owner: self.owner(), status: state.status_of_arrival(arrival) })
        })
    }

    #[inline(always)]
    fn look<T>(
        &self,
        from: Partner,
        tag: Option<u32>,
        block: bool,
        find: impl Fn(&mut State, &Pattern) -> Option<T>,
    ) -> Result<Option<T>> {
        let (pattern, from) = (self.pattern(from, tag), self.process_of(from));
        let look = |state: &mut State| state.look_for(&pattern, from, |state| find(state, &pattern));
        if !block {
            return self.engine.test_state(look).transpose();
        }
        self.engine
            .wait_state(|state| {
                let found = look(state);
                state.probed =
                    found.is_none().then_some(Pending { context: pattern.context(), peer: from, tag, bytes: None });
                found
            })
            .map(Some)
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn start_send(&mut self, to: Peer, envelope: Envelope, data: &Buffer, mode: Mode) -> Request {
        if mode == Mode::Standard && self.try_send(to, envelope, data) {
            return Request::DONE;
        }
        self.send(to, envelope.rebuilt(), data.clone(), mode == Mode::Synchronous)
    }
}

impl Engine {
    /// Starts a send after which `data` may change at once. The copy, if one was needed, must outlive the request.
    #[inline(always)]
    pub(crate) fn start_send_of_copy(&self, to: Peer, envelope: Envelope, data: &Buffer) -> (Request, Option<Scratch>) {
        if self.lock().try_send(to, envelope, data) {
            return (Request::DONE, None);
        }
        let copy = Scratch::copy_of(data);
        let request = self.lock().send(to, envelope.rebuilt(), copy.view(), false);
        (request, Some(copy))
    }
}
