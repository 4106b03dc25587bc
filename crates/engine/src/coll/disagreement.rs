//! Finds the messages that calls with different [`Signature`]s leave behind: during a long wait, every few calls, and at
//! the end of the job.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Signature;
use crate::envelope::Channel;
use crate::protocol::Pending;
use crate::{Comm, Engine, Fault, Result};

/// The unexpected messages that a long wait looks through, and a routine check.
pub(crate) const MANY_MESSAGES: usize = 4096;
const FEW_MESSAGES: usize = 16;

/// A communicator's last few blocking calls, by their tags, which are even.
#[derive(Default)]
pub(crate) struct RecentCalls([AtomicU64; 8]);

impl RecentCalls {
    /// Says whether the calls that it has will now begin to be replaced.
    #[inline(always)]
    pub fn record(&self, tag: u32, signature: Signature) -> bool {
        let place = tag as usize / 2 % self.0.len();
        self.0[place].store(u64::from(tag) << Signature::BITS | signature.0, Relaxed);
        place + 1 == self.0.len()
    }

    pub fn find(&self, tag: u32) -> Option<Signature> {
        let entry = self.0[tag as usize / 2 % self.0.len()].load(Relaxed) ^ u64::from(tag) << Signature::BITS;
        (entry != 0 && entry >> Signature::BITS == 0).then_some(Signature(entry))
    }
}

/// A member's message that belongs to no call of this process's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disagreement {
    /// Its rank in the communicator, or if that is gone, in the job.
    pub from: usize,
    pub theirs: Signature,
    pub bytes: usize,
    pub ours: Option<Signature>,
}

impl Disagreement {
    pub(crate) fn over(message: &Pending, comm: Option<&Comm>, ours: Option<Signature>) -> Self {
        let process = message.peer.unwrap_or(0);
        let from = comm.and_then(|comm| comm.peers().rank_of(process)).unwrap_or(process as usize);
        Self { from, theirs: message.context.signature(), bytes: message.bytes.unwrap_or(0), ours }
    }
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, theirs, bytes, ours } = self;
        write!(f, "collective calls do not match: rank {from} ")?;
        match ours {
            Some(ours) if ours != theirs => write!(f, "called {theirs} where this rank called {ours}")?,
            Some(_) => write!(f, "sent {bytes} bytes in {theirs} where this rank expected none")?,
            None => write!(f, "sent {bytes} bytes in {theirs}, which no call of this rank's took")?,
        }
        write!(f, "; all members must make the same calls, in the same order")
    }
}

/// One of the `operations`, and a message that would be of the same collective call if their signatures agreed.
pub(crate) fn find_rivals<'a>(
    operations: &'a [Pending],
    messages: &'a [Pending],
) -> Option<(&'a Pending, &'a Pending)> {
    let call = |pending: &Pending| (pending.context.unsigned(), pending.tag);
    operations.iter().filter(|ours| ours.is_collective()).take(FEW_MESSAGES).find_map(|ours| {
        Some((ours, messages.iter().find(|theirs| call(theirs) == call(ours) && theirs.context != ours.context)?))
    })
}

impl Engine {
    /// For when all members have made their last collective call. Gives the communicator's name with the fault.
    pub fn find_leftover(&self) -> Option<(Option<String>, Disagreement)> {
        self.look_around();
        let state = self.lock();
        let message =
            state.unexpected_messages(MANY_MESSAGES).find(Pending::is_signed).filter(|_| !state.faults.is_troubled)?;
        drop(state);
        let (comm, name) = self.stalls.narrator.get()?.comm_of(&message).unzip();
        let ours = comm.as_ref().and_then(|comm| comm.recent_calls.find(message.tag?));
        Some((name, Disagreement::over(&message, comm.as_deref(), ours)))
    }
}

impl Comm {
    /// Looks for a message of one of the blocking calls up to that with `tag`, all of which have ended here.
    #[inline(never)]
    pub(super) fn check_for_leftovers(&self, tag: u32) -> Result<()> {
        let state = self.engine.lock();
        let is_left_over = |message: &Pending| {
            let age = tag.wrapping_sub(message.tag.unwrap_or(0));
            let is_ours =
                message.is_signed() && message.context.unsigned() == self.context.channel(Channel::Collective);
            is_ours && age.is_multiple_of(2) && age < 1 << 30 && !state.faults.is_troubled
        };
        let Some(message) = state.unexpected_messages(FEW_MESSAGES).find(is_left_over) else { return Ok(()) };
        let ours = message.tag.and_then(|tag| self.recent_calls.find(tag));
        Fault::Disagreement(Disagreement::over(&message, Some(self), ours)).err()
    }
}
