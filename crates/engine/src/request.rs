//! The table of operations that have started and whose outcome nobody has collected yet.

use std::collections::VecDeque;
use std::mem;

use tutti_datatype::Buffer;
use tutti_transport::Peer;

use crate::Error;
use crate::protocol::{Sending, Sink};
use crate::task::Task;

/// Names an operation until its outcome is taken. The generation tells a stale name from the slot's next user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub index: u32,
    pub generation: u8,
}

impl Request {
    /// Stands for any operation that succeeded at once with nothing to report. It takes no slot.
    pub const DONE: Self = Self { index: 0, generation: 0 };
    pub const GENERATION_BITS: u32 = 6;
}

/// What a receive or a probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: u32,
    pub tag: u32,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    /// As a source or a tag: no message was involved.
    pub const ANY: u32 = u32::MAX;
    /// As a source: the null process.
    pub const NOBODY: u32 = u32::MAX - 1;

    pub const EMPTY: Self = Self { source: Self::ANY, tag: Self::ANY, bytes: 0, cancelled: false };
    pub const FROM_NOBODY: Self = Self { source: Self::NOBODY, ..Self::EMPTY };
    pub const CANCELLED: Self = Self { cancelled: true, ..Self::EMPTY };
}

/// How an operation ended. A truncated receive has both a status and an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub status: Status,
    pub error: Option<Error>,
}

impl Outcome {
    #[inline(always)]
    pub fn into_result(self) -> crate::Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

impl From<Status> for Outcome {
    #[inline(always)]
    fn from(status: Status) -> Self {
        Self { status, error: None }
    }
}

impl From<crate::Result<()>> for Outcome {
    #[inline(always)]
    fn from(result: crate::Result<()>) -> Self {
        Self { status: Status::EMPTY, error: result.err() }
    }
}

pub(crate) enum Operation {
    Vacant {
        next: u32,
    },
    Sending(Sending),
    Receiving(Sink),
    /// Empty while some thread polls it.
    Task(Option<Task>),
    /// Completed by hand.
    Promise,
    Done(Outcome),
}

impl Operation {
    /// Drops what it holds. Returns the failure that a device has had with a send's data.
    #[inline(never)]
    fn end(&mut self) -> Option<Error> {
        let Self::Sending(send) = mem::replace(self, Self::Promise) else { return None };
        send.data().confirm().err().map(Error::from)
    }
}

/// Who learns that an operation has completed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Watcher {
    /// Whoever asks.
    Caller,
    Task(u32),
    Nobody,
}

struct Slot {
    operation: Operation,
    watcher: Watcher,
    generation: u8,
    /// For a task: something it waits for completed while it was being polled.
    woken: bool,
    owner: u32,
    /// For a posted receive: its sender, or one of the two below.
    source: Peer,
}

const ANYONE: Peer = Peer::MAX;
/// Anyone, of whom one has failed without the program acknowledging that.
const STALLED: Peer = Peer::MAX - 1;

pub struct Requests {
    slots: Vec<Slot>,
    /// The newest vacant slot, or 0 for none.
    vacant: u32,
    incomplete: usize,
    completions: u64,
    /// Sends that nobody will wait for.
    abandoned_sends: usize,
    /// Tasks that can go on.
    ready: VecDeque<u32>,
}

impl Slot {
    fn new(operation: Operation) -> Self {
        Self { operation, watcher: Watcher::Caller, generation: 0, woken: false, owner: 0, source: ANYONE }
    }
}

impl Default for Requests {
    fn default() -> Self {
        let slots = vec![Slot::new(Operation::Done(Status::EMPTY.into()))];
        Self { slots, vacant: 0, incomplete: 0, completions: 0, abandoned_sends: 0, ready: VecDeque::new() }
    }
}

impl Requests {
    /// Whether `request` names an operation. The methods below expect that it does.
    #[inline(always)]
    pub fn is_valid(&self, request: Request) -> bool {
        self.slots
            .get(request.index as usize)
            .is_some_and(|slot| slot.generation == request.generation && slot.watcher != Watcher::Nobody)
    }

    /// The outcome, if the operation has completed.
    #[inline(always)]
    pub fn peek(&self, request: Request) -> Option<&Outcome> {
        match &self.slots[request.index as usize].operation {
            Operation::Done(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// Takes the outcome, if the operation has completed. The request then names nothing.
    #[inline(always)]
    pub fn take(&mut self, request: Request) -> Option<Outcome> {
        let Operation::Done(outcome) = &mut self.slots[request.index as usize].operation else { return None };
        let Status { source, tag, bytes, cancelled } = outcome.status;
        let outcome = Outcome { status: Status { source, tag, bytes, cancelled }, error: outcome.error.take() };
        if request.index != Request::DONE.index {
            self.vacate(request.index);
        }
        Some(outcome)
    }

    /// As [`Self::take`], but only if `request` is valid and has succeeded. This is all that most waits need.
    #[inline(always)]
    pub fn take_success(&mut self, request: Request) -> Option<Status> {
        let slot = self.slots.get(request.index as usize).filter(|slot| slot.generation == request.generation)?;
        let Operation::Done(Outcome { status, error: None }) = slot.operation else { return None };
        if request.index != Request::DONE.index {
            self.vacate(request.index);
        }
        Some(status)
    }

    /// The number that the communicator which started the operation was given by its user, or 0.
    pub fn owner(&self, request: Request) -> u32 {
        self.slots[request.index as usize].owner
    }

    pub(crate) fn set_owner(&mut self, request: Request, owner: u32) {
        self.slots[request.index as usize].owner = owner;
    }

    pub(crate) fn indices(&self) -> std::ops::Range<u32> {
        0..self.slots.len() as u32
    }

    #[inline(always)]
    pub(crate) fn set_source(&mut self, index: u32, source: Option<Peer>) {
        self.slots[index as usize].source = source.unwrap_or(ANYONE);
    }

    pub(crate) fn source(&self, index: u32) -> Option<Peer> {
        Some(self.slots[index as usize].source).filter(|&source| source < STALLED)
    }

    pub(crate) fn set_stalled(&mut self, index: u32, is_stalled: bool) {
        self.slots[index as usize].source = if is_stalled { STALLED } else { ANYONE };
        self.completions += 1;
    }

    /// Whether it is a wildcard receive that may be waiting for a failed process. It is still under way.
    #[inline(always)]
    pub fn is_stalled(&self, request: Request) -> bool {
        let slot = &self.slots[request.index as usize];
        slot.source == STALLED && matches!(slot.operation, Operation::Receiving(_))
    }

    /// Grows with every completion, so a waiter can skip a search that would find nothing new.
    #[inline(always)]
    pub fn completions(&self) -> u64 {
        self.completions
    }

    /// Lets the operation run to its end unobserved.
    pub fn abandon(&mut self, request: Request) {
        if self.take(request).is_none() {
            let slot = &mut self.slots[request.index as usize];
            slot.watcher = Watcher::Nobody;
            if let Operation::Sending(send) = &mut slot.operation {
                send.abandon();
                self.abandoned_sends += 1;
            }
        }
    }

    pub(crate) fn has_abandoned_sends(&self) -> bool {
        self.abandoned_sends > 0
    }

    #[inline(always)]
    pub(crate) fn incomplete(&self) -> usize {
        self.incomplete
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, operation: Operation, owner: u32) -> Request {
        if self.vacant == 0 {
            self.grow();
        }
        let index = self.vacant;
        let slot = &mut self.slots[index as usize];
        let Operation::Vacant { next } = slot.operation else { unreachable!("the vacant list holds vacant slots") };
        mem::forget(mem::replace(&mut slot.operation, operation));
        (slot.watcher, slot.owner) = (Watcher::Caller, owner);
        (self.vacant, self.incomplete) = (next, self.incomplete + 1);
        Request { index, generation: slot.generation }
    }

    #[cold]
    fn grow(&mut self) {
        self.vacant = u32::try_from(self.slots.len()).expect("fewer than 2^32 requests");
        self.slots.push(Slot::new(Operation::Vacant { next: 0 }));
    }

    /// The slot holds nothing that needs dropping.
    #[inline(always)]
    fn vacate(&mut self, index: u32) {
        let slot = &mut self.slots[index as usize];
        mem::forget(mem::replace(&mut slot.operation, Operation::Vacant { next: self.vacant }));
        slot.generation = (slot.generation + 1) % (1 << Request::GENERATION_BITS);
        (slot.watcher, self.vacant) = (Watcher::Nobody, index);
    }

    /// A request for an operation that has already ended.
    #[inline]
    pub(crate) fn insert_done(&mut self, outcome: Outcome, owner: u32) -> Request {
        let request = self.insert(Operation::Done(outcome), owner);
        self.incomplete -= 1;
        request
    }

    #[inline(always)]
    pub(crate) fn operation(&mut self, index: u32) -> &mut Operation {
        &mut self.slots[index as usize].operation
    }

    #[inline(always)]
    pub(crate) fn complete(&mut self, index: u32, mut outcome: Outcome) {
        let slot = &mut self.slots[index as usize];
        let was_send = matches!(slot.operation, Operation::Sending(_));
        match &mut slot.operation {
            // These spare the commonest cases a call to drop the operation.
            Operation::Receiving(Sink { buffer, combine }) => (*buffer, *combine) = (Buffer::EMPTY, None),
            Operation::Task(None) => {}
            other => outcome.error = outcome.error.or(other.end()),
        }
        mem::forget(mem::replace(&mut slot.operation, Operation::Done(outcome)));
        (self.incomplete, self.completions) = (self.incomplete - 1, self.completions + 1);
        match slot.watcher {
            Watcher::Caller => {}
            Watcher::Task(task) => self.wake(task),
            Watcher::Nobody => self.discard(index, was_send),
        }
    }

    #[cold]
    fn discard(&mut self, index: u32, was_send: bool) {
        self.abandoned_sends -= usize::from(was_send);
        self.take(Request { index, generation: 0 });
    }

    /// Has `task` polled again when `request` completes. A task waits for one request at a time.
    pub(crate) fn watch(&mut self, request: Request, task: u32) {
        self.slots[request.index as usize].watcher = Watcher::Task(task);
    }

    fn wake(&mut self, task: u32) {
        let slot = &mut self.slots[task as usize];
        match slot.operation {
            Operation::Task(Some(_)) => self.ready.push_back(task),
            _ => slot.woken = true,
        }
    }

    #[inline(always)]
    pub(crate) fn has_ready_task(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(crate) fn take_ready_task(&mut self) -> Option<(u32, Task)> {
        let index = self.ready.pop_front()?;
        let Operation::Task(task) = self.operation(index) else { unreachable!("only tasks are woken") };
        Some((index, task.take()?))
    }

    /// Puts back a task that has more to do.
    pub(crate) fn park(&mut self, index: u32, task: Task) {
        let slot = &mut self.slots[index as usize];
        slot.operation = Operation::Task(Some(task));
        if mem::take(&mut slot.woken) {
            self.ready.push_back(index);
        }
    }
}
