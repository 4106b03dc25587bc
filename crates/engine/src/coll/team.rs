//! What an algorithm sees: numbered members, and messages to and from them.

use std::future::poll_fn;
use std::task::{self, Poll, ready};

use smallvec::SmallVec;
use tutti_datatype::device::Paths;
use tutti_datatype::{Buffer, Kernel};
use tutti_transport::Peer;

use super::{Algorithm, Call, Circle, Reach, Reducer, Signature};
use crate::envelope::{BY_PROCESS, Context, Envelope, Pattern};
use crate::protocol::{Combine, SHORT, Side, Sink};
use crate::{Engine, Error, Fault, Group, Mode, Outcome, Request, Result, Scratch};

/// How much an exchange among all members sends before it starts to receive.
const WINDOW: usize = 128 << 10;

/// The members of one collective call. Messages between two of them match in order.
///
/// An algorithm sees only the circle that the team is in. Messages name their sender by process, so circles can't be confused.
///
/// A failed step is remembered and the algorithm goes on, so that no other member is left waiting.
pub struct Team<'a> {
    engine: &'static Engine,
    everyone: &'a Group,
    circle: Circle<'a>,
    context: Context,
    tag: u32,
    /// Whether a message may be shorter than its buffer, as in the calls that give each member its own count.
    lenient: bool,
    error: Option<Error>,
    /// Made at first need: short calls have nothing outstanding.
    outstanding: Option<Box<Outstanding>>,
}

#[derive(Default)]
struct Outstanding {
    /// Each with the bytes that it must report, which are 0 for a send.
    requests: SmallVec<[(Request, usize); 8]>,
    memory: Vec<Scratch>,
}

#[cold]
fn closure(engine: &Engine, context: Context) -> Option<Error> {
    engine.lock().obstacle(context, None)
}

impl<'a> Team<'a> {
    #[inline(always)]
    pub(crate) fn new(
        engine: &'static Engine,
        members: &'a Group,
        rank: usize,
        context: Context,
        tag: u32,
        reach: Reach,
    ) -> Self {
        let circle = Circle::flat(members, rank, reach);
        // A team learns that its channel is closed from its messages, of which a sole member has none.
        let error = if members.size() == 1 && engine.tolerates_faults() { closure(engine, context) } else { None };
        Self { engine, everyone: members, circle, context, tag, lenient: false, error, outstanding: None }
    }

    #[inline(always)]
    pub(super) fn signed(mut self, signature: Signature) -> Self {
        self.context = self.context.signed(signature);
        self
    }

    pub(super) fn circle(&self) -> Circle<'a> {
        self.circle
    }

    #[inline(always)]
    pub(super) fn enter(&mut self, circle: Circle<'a>) -> &mut Self {
        self.circle = circle;
        self
    }

    /// This process's rank in its own group.
    #[inline(always)]
    pub(crate) fn rank(&self) -> usize {
        self.circle.rank
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.circle.members.size()
    }

    /// The member `steps` ranks above this one, round the ring. `steps` is at most the size.
    #[inline(always)]
    pub(crate) fn above(&self, steps: usize) -> usize {
        let rank = self.rank() + steps;
        if rank >= self.size() { rank - self.size() } else { rank }
    }

    #[inline(always)]
    pub(crate) fn below(&self, steps: usize) -> usize {
        self.above(self.size() - steps)
    }

    #[inline(always)]
    pub(crate) fn is_crowded(&self) -> bool {
        self.circle.reach == Reach::CrowdedHost
    }

    /// Whether a long message may go from one member's device to another's. All members know this alike.
    pub(crate) fn may_link_devices(&self) -> bool {
        self.engine.device_paths == Paths::Ipc
    }

    #[inline(always)]
    pub(crate) fn choose(&mut self, call: Call) -> Algorithm {
        if self.circle.layer.is_none() && !self.engine.has_preferences() {
            return call.flat_rule(self.size(), self.circle.reach).algorithm;
        }
        self.deliberate(call.kind, call.bytes, call.regular)
    }

    #[inline(never)]
    fn deliberate(&mut self, kind: super::Kind, bytes: usize, regular: bool) -> Algorithm {
        let call = Call { kind, bytes, regular };
        self.circle = self.circle.for_call(call, self.engine.settings());
        call.choose(self.circle.shape(), self.engine.settings(), &self.engine.rules).0
    }

    #[inline(always)]
    pub(crate) fn allow_short_messages(&mut self, allow: bool) {
        self.lenient = allow;
    }

    #[inline(always)]
    fn envelope(&self) -> Envelope {
        Envelope::by_process(self.context, self.tag)
    }

    #[inline(always)]
    fn pattern(&self, from: Peer) -> Pattern {
        Pattern::by_process(self.context, from, self.tag)
    }

    /// Starts a send. `data` must stay as it is until the team has settled.
    #[inline(always)]
    pub(crate) fn send(&mut self, to: usize, data: &Buffer) {
        let request = self.engine.lock().start_send(self.circle.member(to), self.envelope(), data, Mode::Standard);
        if request != Request::DONE {
            self.track(request, 0);
        }
    }

    /// Starts a send after which `data` may change at once.
    #[inline(always)]
    fn send_copy(&mut self, to: usize, data: &Buffer) {
        if let (request, Some(copy)) = self.engine.start_send_of_copy(self.circle.member(to), self.envelope(), data) {
            self.track(request, 0);
            self.keep(copy);
        }
    }

    /// Sends `data`, which the caller is about to overwrite if it is `next`.
    #[inline(always)]
    pub(crate) fn send_before_writing(&mut self, to: usize, data: &Buffer, next: &Buffer) {
        if data.starts_with(next) { self.send_copy(to, data) } else { self.send(to, data) }
    }

    /// Starts a receive, which has ended once the team has settled.
    pub(crate) fn post(&mut self, from: usize, buffer: Buffer) {
        let expected = buffer.len();
        let request = self.start_receive(self.circle.member(from), buffer, None, Buffer::EMPTY, Side::Left);
        self.track(request, expected);
    }

    #[inline(never)]
    fn track(&mut self, request: Request, expected: usize) {
        self.outstanding.get_or_insert_default().requests.push((request, expected));
    }

    /// `len` bytes that last until the team is finished.
    pub(crate) fn scratch(&mut self, len: usize) -> Buffer {
        self.keep(Scratch::new(len))
    }

    #[inline(always)]
    pub(crate) fn copy_of(&mut self, data: &Buffer) -> Buffer {
        self.keep(Scratch::copy_of(data))
    }

    pub(super) fn keep_bytes(&mut self, bytes: &[u8]) -> Buffer {
        self.keep(Scratch::of_bytes(bytes))
    }

    fn keep(&mut self, scratch: Scratch) -> Buffer {
        let view = scratch.view();
        self.outstanding.get_or_insert_default().memory.push(scratch);
        view
    }

    /// Here and below, a step starts when it is called. One that ends at once then costs no more than a plain function.
    #[inline(always)]
    pub(crate) fn recv(&mut self, from: usize, buffer: &Buffer) -> impl Future<Output = ()> {
        let pending = self.receive(from, buffer.clone().into());
        self.until(pending, buffer.len())
    }

    /// Receives a message that nothing needs before the team has settled. Long ones then arrive side by side.
    #[inline(always)]
    pub(crate) fn collect(&mut self, from: usize, buffer: Buffer) {
        let expected = buffer.len();
        self.receive(from, buffer.into()).inspect(|&request| self.track(request, expected));
    }

    /// Returns the request to wait for, unless the message is short and comes soon.
    #[inline(always)]
    fn receive(&mut self, from: usize, sink: Sink) -> Option<Request> {
        let (expected, from) = (sink.buffer.len(), self.circle.member(from));
        if expected <= SHORT
            && let Some(status) = self.engine.try_receive(Some(from), &self.pattern(from), &sink)
        {
            self.check_length(from, status.bytes, expected);
            return None;
        }
        let (kernel, own, incoming) = match sink.combine {
            Some(Combine { kernel, own, incoming }) => (Some(kernel), own, incoming),
            None => (None, Buffer::EMPTY, Side::Left),
        };
        Some(self.start_receive(from, sink.buffer, kernel, own, incoming))
    }

    /// Takes a sink in pieces, so that the fast path need not gather them in memory.
    #[inline(never)]
    fn start_receive(
        &self,
        from: Peer,
        buffer: Buffer,
        kernel: Option<Kernel>,
        own: Buffer,
        incoming: Side,
    ) -> Request {
        let combine = kernel.map(|kernel| Combine { kernel, own, incoming });
        self.engine.lock().receive(self.pattern(from), Some(from), Sink { buffer, combine }, 0)
    }

    #[inline(always)]
    fn until(&mut self, pending: Option<Request>, expected: usize) -> impl Future<Output = ()> {
        poll_fn(
            #[inline(always)]
            move |context| pending.map_or(Poll::Ready(()), |request| self.poll(request, expected, context)),
        )
    }

    #[inline(never)]
    fn poll(&mut self, request: Request, expected: usize, context: &task::Context<'_>) -> Poll<()> {
        let Outcome { status, error } = ready!(self.engine.poll_outcome(request, context));
        match error.as_deref() {
            None => self.check_length(status.source & !BY_PROCESS, status.bytes, expected),
            Some(&Fault::Truncated { sent, .. }) => self.on_mismatch(status.source & !BY_PROCESS, sent, expected),
            Some(Fault::Device(_)) => self.error = self.error.take().or(error),
            Some(_) => self.error = error,
        }
        Poll::Ready(())
    }

    /// Sets `out` to the reduction of `own` and a message, which is the `incoming` operand. `out` may be `own`.
    #[inline(always)]
    pub(crate) fn recv_reduced(
        &mut self,
        from: usize,
        incoming: Side,
        own: &Buffer,
        out: &Buffer,
        reducer: &Reducer,
    ) -> impl Future<Output = ()> {
        let (staged, sink) = match reducer.streaming() {
            Some(kernel) => {
                (None, Sink { buffer: out.clone(), combine: Some(Combine { kernel, own: own.clone(), incoming }) })
            }
            None => {
                let staged = Scratch::new(out.len());
                let sink = staged.view().into();
                (Some(staged), sink)
            }
        };
        let pending = self.receive(from, sink);
        poll_fn(
            #[inline(always)]
            move |context| {
                if let Some(request) = pending {
                    ready!(self.poll(request, out.len(), context));
                }
                staged.as_ref().inspect(|staged| reducer.apply_staged(&staged.view(), incoming, own, out));
                Poll::Ready(())
            },
        )
    }

    /// Whether what has been received may be garbage.
    pub(crate) fn has_lost_a_member(&self) -> bool {
        self.error.as_deref().is_some_and(|fault| !matches!(fault, Fault::Mismatch { .. } | Fault::Device(_)))
    }

    /// Copies this member's own block, as a message to itself would.
    #[inline(always)]
    pub(crate) fn copy(&mut self, from: &Buffer, to: &Buffer) {
        self.deliver(self.rank(), from, to);
    }

    /// Copies data that has come from a member by some other way, as a message from it would.
    #[inline(always)]
    pub(crate) fn deliver(&mut self, from: usize, data: &Buffer, to: &Buffer) {
        if data.len() <= to.len() {
            to.write(0, data);
        }
        if data.len() != to.len() {
            self.on_mismatch(self.circle.member(from), data.len(), to.len());
        }
    }

    #[inline(always)]
    fn check_length(&mut self, from: Peer, sent: usize, expected: usize) {
        if sent != expected {
            self.on_mismatch(from, sent, expected);
        }
    }

    #[cold]
    fn on_mismatch(&mut self, from: Peer, sent: usize, expected: usize) {
        if sent > expected || !self.lenient {
            let from = self.everyone.rank_of(from).expect("a message is from a member");
            self.error.get_or_insert(Fault::Mismatch { from, sent, expected }.into());
        }
    }

    /// Waits for every send and posted receive.
    #[inline(always)]
    pub(crate) fn settle(&mut self) -> impl Future<Output = ()> {
        poll_fn(
            #[inline(always)]
            |context| self.poll_settled(context),
        )
    }

    #[inline(always)]
    fn poll_settled(&mut self, context: &task::Context<'_>) -> Poll<()> {
        while let Some(&(request, expected)) = self.outstanding.as_ref().and_then(|all| all.requests.last()) {
            ready!(self.poll(request, expected, context));
            self.outstanding.as_mut().map(|all| all.requests.pop());
        }
        Poll::Ready(())
    }

    #[inline(always)]
    pub(crate) fn finish(&mut self) -> impl Future<Output = Result<()>> {
        poll_fn(
            #[inline(always)]
            |context| self.poll_settled(context).map(|()| self.error.take().map_or(Ok(()), Err)),
        )
    }
}

/// Paces an exchange in which, at step `s`, each member hears from the one `s` below it.
///
/// Short blocks all leave at once, so the exchange takes one round. Long ones leave one step at a time, so that each
/// finds its receive posted. Members need not agree on this.
pub(crate) struct Pairwise {
    sent: usize,
}

impl Pairwise {
    #[inline(always)]
    pub fn new() -> Self {
        Self { sent: 0 }
    }

    /// Sends what is due by `step`. `block` gives the data for a member; an empty block is not sent.
    #[inline(always)]
    pub fn feed(&mut self, team: &mut Team<'_>, step: usize, block: impl Fn(usize) -> Buffer) {
        let mut room = if self.sent < step { WINDOW } else { 0 };
        while room > 0 && self.sent + 1 < team.size() {
            self.sent += 1;
            let to = team.above(self.sent);
            let block = block(to);
            if !block.is_empty() {
                team.send(to, &block);
            }
            room = room.saturating_sub(if team.is_crowded() || block.len() <= SHORT { block.len() } else { WINDOW });
        }
    }
}
