//! One-sided operations as frames, for the memory that an origin can't reach by itself.
//!
//! A `COMMAND` is complete in one frame, and is served as it arrives. Frames keep their order, so accumulates do, and an
//! `ANSWER` needs no name: it is to the oldest command that awaits one, and shows that all before that are done.

use std::collections::{BTreeMap, VecDeque};

use tutti_datatype::device::Failure;
use tutti_datatype::{Buffer, Kernel, Op, Predefined, Stride};
use tutti_transport::{Direction, Header, Landing, Peer};

use super::{ANSWER, COMMAND, REFUSAL, SHORT, State};
use crate::request::Operation;
use crate::scratch::with_view;
use crate::window::{Access, Change, Exposure, LockKind};
use crate::{Engine, Error, HashMap, Request, Scratch, Status};

/// In one command.
pub const MOST_STRIDES: usize = 256;
/// What an origin may await from one target. It bounds the answers that the target holds for lack of room.
const MOST_AWAITED_BYTES: usize = 4 << 20;
const BYTES_PER_ANSWER: usize = 256;

/// A command's header is its window, a word of details, and the offset of its bytes if it lists no strides.
/// The details are one of these, the type of atomic values plus one, the number of strides, and the bytes.
const PING: u8 = 0;
const LOCK: u8 = 1;
const UNLOCK: u8 = 2;
const KEEP: u8 = 3;
const REPLACE: u8 = 4;
const REPLACE_IF_EQUAL: u8 = 5;
/// Plus the operation's number.
const REDUCE: u8 = 6;
const WANTS_ANSWER: u8 = 0x80;

pub struct Command {
    header: Header,
    payload: Buffer,
    _memory: Option<Scratch>,
    answer: Option<Buffer>,
}

impl Command {
    fn new(window: u64, verb: u8, details: u64, last: u64, answer: Option<Buffer>) -> Self {
        let verb = if answer.is_some() { verb | WANTS_ANSWER } else { verb };
        let header = Header { kind: COMMAND, words: [window, details << 8 | u64::from(verb), last] };
        Self { header, payload: Buffer::EMPTY, _memory: None, answer }
    }

    pub fn access(window: u64, strides: &[Stride], access: &Access) -> Self {
        let verb = match access.change {
            Change::Nothing => KEEP,
            Change::Replace => REPLACE,
            Change::ReplaceIfEqual => REPLACE_IF_EQUAL,
            Change::Reduce(op, _) => REDUCE + op as u8,
        };
        let listed = if let [Stride { count: 1, .. }] = strides { &[] } else { strides };
        let details = access.atomic.map_or(0, |basis| basis as usize + 1) | listed.len() << 8 | access.len() << 24;
        let answer = (!access.result.is_empty()).then(|| access.result.clone());
        let command = Self::new(window, verb, details as u64, strides[0].offset as u64, answer);
        if listed.is_empty() {
            return Self { payload: access.operand.clone(), ..command };
        }
        let list = Stride::encode(listed);
        let memory = Scratch::new(list.len() + access.operand.len());
        memory.view().write_bytes(0, &list);
        memory.view().write(list.len(), &access.operand);
        Self { payload: memory.view(), _memory: Some(memory), ..command }
    }

    /// The answer is one byte, which says whether the lock was taken.
    pub fn lock(window: u64, kind: LockKind, granted: Buffer) -> Self {
        Self::new(window, LOCK, 0, kind as u64, Some(granted))
    }

    pub fn unlock(window: u64, kind: LockKind) -> Self {
        Self::new(window, UNLOCK, 0, kind as u64, Some(Buffer::EMPTY))
    }
}

/// What is under way to one target, for all windows.
#[derive(Default)]
struct Debt {
    awaited: VecDeque<Awaited>,
    awaited_bytes: usize,
    /// Whether a command has followed the last that will be answered.
    is_unconfirmed: bool,
    /// Those that the network's hardware is making.
    copies: usize,
}

enum Awaited {
    /// The room for it, and the window.
    Answer(Buffer, u64),
    /// Completes with the answer before it.
    Promise(u32),
}

/// What has gone wrong with an operation after its call has returned.
pub enum Mishap {
    Unattached { peer: Peer, address: isize, bytes: usize },
    Device(Failure),
}

#[derive(Default)]
pub struct OneSided {
    pub windows: HashMap<u64, Exposure>,
    /// By window: the first since the last flush.
    pub mishaps: BTreeMap<u64, Mishap>,
    debts: HashMap<Peer, Debt>,
    /// The memory of the latest queue to empty, which saves most flushes an allocation.
    spare: VecDeque<Awaited>,
}

impl OneSided {
    pub fn debtors(&self) -> impl Iterator<Item = Peer> {
        self.debts.keys().copied()
    }

    pub fn is_copying(&self, peer: Peer) -> bool {
        self.debts.get(&peer).is_some_and(|debt| debt.copies > 0)
    }

    fn debt(&mut self, peer: Peer) -> &mut Debt {
        self.debts.entry(peer).or_insert_with(|| Debt { awaited: std::mem::take(&mut self.spare), ..Debt::default() })
    }

    fn forget_if_paid(&mut self, peer: Peer) {
        let debt = self.debt(peer);
        if debt.awaited.is_empty() && !debt.is_unconfirmed && debt.copies == 0 {
            self.spare = self.debts.remove(&peer).unwrap_or_default().awaited;
        }
    }
}

/// The origin's half.
impl State {
    /// The most bytes that one command to `peer` may be about.
    pub fn longest_access(&self, peer: Peer) -> usize {
        self.transport.network_frame(peer).map_or(SHORT, |frame| frame - MOST_STRIDES * Stride::ENCODED_BYTES)
    }

    /// Sends it if there is room.
    pub fn try_command(&mut self, to: Peer, Command { header, payload, answer, .. }: &Command) -> Option<()> {
        if self.transport.is_gone(to) {
            return Some(());
        }
        let debt = self.one_sided.debt(to);
        (debt.awaited_bytes < MOST_AWAITED_BYTES && self.transport.try_send(to, *header, payload, 0, payload.len()))
            .then(|| {
                debt.is_unconfirmed = answer.is_none();
                if let Some(room) = answer {
                    debt.awaited_bytes += room.len() + BYTES_PER_ANSWER;
                    debt.awaited.push_back(Awaited::Answer(room.clone(), header.words[0]));
                }
            })
    }

    /// A request that completes with the last answer that is now awaited from `peer`.
    pub fn after_answers(&mut self, peer: Peer, owner: u32) -> Request {
        let Some(debt) = self.one_sided.debts.get_mut(&peer).filter(|debt| !debt.awaited.is_empty()) else {
            return Request::DONE;
        };
        let promise = self.requests.insert(Operation::Promise, owner);
        debt.awaited.push_back(Awaited::Promise(promise.index));
        promise
    }

    /// Has the network's hardware copy. Gives nothing while there is no room, and no request if it never will.
    pub fn try_copy(
        &mut self,
        peer: Peer,
        landing: Landing,
        own: &Buffer,
        direction: Direction,
        track: bool,
    ) -> Option<Option<Request>> {
        let promise = self.requests.insert(Operation::Promise, 0);
        let started = self.transport.try_copy(peer, landing, own, direction, promise.index);
        if started != Some(true) || !track {
            self.requests.abandon(promise);
        }
        if started != Some(true) {
            self.requests.complete(promise.index, Status::EMPTY.into());
            return started.map(|_| None);
        }
        self.one_sided.debt(peer).copies += 1;
        Some(Some(if track { promise } else { Request::DONE }))
    }

    pub(super) fn on_copied(&mut self, peer: Peer, promise: u32) {
        self.one_sided.debt(peer).copies -= 1;
        self.one_sided.forget_if_paid(peer);
        self.requests.complete(promise, Status::EMPTY.into());
    }

    pub(super) fn on_answer(&mut self, from: Peer, data: &Buffer) {
        let debt = self.one_sided.debt(from);
        let Some(Awaited::Answer(room, window)) = debt.awaited.pop_front() else {
            unreachable!("an answer is awaited")
        };
        debt.awaited_bytes -= room.len() + BYTES_PER_ANSWER;
        room.write(0, data);
        let confirmed = room.confirm();
        while let Some(&Awaited::Promise(promise)) = debt.awaited.front() {
            debt.awaited.pop_front();
            self.requests.complete(promise, confirmed.clone().map_err(Error::from).into());
        }
        if let Err(failure) = confirmed {
            self.one_sided.mishaps.entry(window).or_insert(Mishap::Device(failure));
        }
        self.one_sided.forget_if_paid(from);
    }

    pub(super) fn drop_debt(&mut self, peer: Peer, loss: &Error) {
        for awaited in self.one_sided.debts.remove(&peer).unwrap_or_default().awaited {
            if let Awaited::Promise(promise) = awaited {
                self.requests.complete(promise, Err(loss.clone()).into());
            }
        }
    }

    /// The payload, if there is one, is what the target's device had to say.
    pub(super) fn on_refusal(&mut self, from: Peer, [window, offset, bytes]: [u64; 3], failure: &Buffer) {
        let mishap = if failure.is_empty() {
            Mishap::Unattached { peer: from, address: offset as isize, bytes: bytes as usize }
        } else {
            let (target, failure) = (self.transport.directory().describe(from), failure.to_vec());
            Mishap::Device(Failure(format!("at the target, {target}, {}", String::from_utf8_lossy(&failure)).into()))
        };
        self.one_sided.mishaps.entry(window).or_insert(mishap);
    }
}

impl Engine {
    /// Waits until the operations on `peers` need their buffers no more and, if `there`, are done at their targets.
    pub(crate) fn settle(&self, peers: &[Peer], there: bool) {
        let ping = Command::new(0, PING, 0, 0, Some(Buffer::EMPTY));
        let mut answers = smallvec::SmallVec::<[_; 8]>::new();
        for &peer in peers {
            answers.push(self.glance_until(|state| {
                if there && state.one_sided.debts.get(&peer).is_some_and(|debt| debt.is_unconfirmed) {
                    state.try_command(peer, &ping)?;
                }
                Some(state.after_answers(peer, 0))
            }));
        }
        for (&peer, answer) in peers.iter().zip(answers) {
            self.wait_state(|state| (!state.one_sided.is_copying(peer)).then(|| state.requests.take(answer))?);
        }
    }
}

/// The target's half.
impl State {
    pub fn close_window(&mut self, window: u64) {
        self.one_sided.windows.remove(&window);
        self.one_sided.mishaps.remove(&window);
        self.transport.close_region(window);
    }

    pub(super) fn on_command(&mut self, from: Peer, words @ [window, details, last]: [u64; 3], payload: &Buffer) {
        let (verb, wants_answer) = (details as u8 & !WANTS_ANSWER, details as u8 & WANTS_ANSWER != 0);
        let kind = if last == LockKind::Shared as u64 { LockKind::Shared } else { LockKind::Exclusive };
        let mut memory = None;
        let served = match (verb, self.one_sided.windows.get(&window)) {
            (PING, _) => Some(Ok(Buffer::EMPTY)),
            (LOCK, Some(exposure)) => {
                let granted = kind.try_take(exposure.locks().word(), true);
                Some(Ok(memory.insert(Scratch::of_bytes(&[granted.into()])).view()))
            }
            (UNLOCK, Some(exposure)) => {
                kind.release(exposure.locks().word());
                Some(Ok(Buffer::EMPTY))
            }
            (_, exposure) => exposure.and_then(|exposure| serve(exposure, words, payload, &mut memory)),
        };
        let mut refuse = |reason: &str| {
            let refusal = Header { kind: REFUSAL, words: [window, last, details >> 32] };
            with_view(reason.as_bytes(), |reason| self.signal(from, refusal, reason));
            Buffer::EMPTY
        };
        let answer = match served {
            Some(Ok(answer)) => answer,
            Some(Err(Failure(reason))) => refuse(&reason),
            None => refuse(""),
        };
        if wants_answer {
            self.signal(from, Header { kind: ANSWER, words: [0; 3] }, &answer);
        }
    }
}

/// Carries out an access and returns its answer, which may be in `memory`.
fn serve(
    exposure: &Exposure,
    [_, details, offset]: [u64; 3],
    payload: &Buffer,
    memory: &mut Option<Scratch>,
) -> Option<Result<Buffer, Failure>> {
    let (verb, basis, len) = (details as u8, (details >> 8) as u8, (details >> 32) as usize);
    let list_len = usize::from((details >> 16) as u16) * Stride::ENCODED_BYTES;
    let operand = (list_len <= payload.len()).then(|| payload.slice(list_len, payload.len() - list_len))?;
    let listed = if list_len > 0 { Stride::decode(&payload.slice(0, list_len).to_vec()) } else { Vec::new() };
    let strides = if listed.is_empty() { &[Stride::run(offset as isize, len)][..] } else { &listed };
    let atomic = Predefined::ALL.get(usize::from(basis).wrapping_sub(1)).copied();
    let change = match verb & !WANTS_ANSWER {
        KEEP if atomic.is_none()
            && let Some(memory) = exposure.select(strides).filter(|memory| !memory.is_on_device()) =>
        {
            return Some(Ok(memory));
        }
        KEEP => Change::Nothing,
        REPLACE => Change::Replace,
        REPLACE_IF_EQUAL => Change::ReplaceIfEqual,
        reduction => {
            let op = *Op::ALL.get(usize::from(reduction.checked_sub(REDUCE)?))?;
            Change::Reduce(op, Kernel::select(op, atomic?)?)
        }
    };
    let result = if verb & WANTS_ANSWER != 0 { memory.insert(Scratch::new(len)).view() } else { Buffer::EMPTY };
    exposure
        .apply(strides, &Access { change, atomic, operand, result: result.clone() })
        .map(|applied| applied.map(|()| result))
}
