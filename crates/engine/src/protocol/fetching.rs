//! Lets a long message arrive while its sender computes.
//!
//! Frames are far quicker than the kernel's copy, but need the sender. So on a host its opening lends the data too. A
//! receiver that has waited in vain copies it from the end backwards, and says it has `FETCHED` it on meeting what came in frames.

use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::{Duration, Instant};

use tutti_datatype::Buffer;
use tutti_job::{Invitation, OtherProcess, Ticket};
use tutti_transport::Direction;

use super::inbound::{Inflow, sink_of};
use super::{FETCHED, Sink, State};
use crate::scratch::{Scratch, copy_across};

/// A sender that is in MPI answers well within this.
const PATIENCE: Duration = Duration::from_micros(50);
/// Between pieces, frames get their turn.
const PIECE: usize = 512 << 10;

/// The sender's side.
#[derive(Debug)]
pub(super) struct Loan {
    invitation: Option<Invitation>,
    since: Instant,
    copy: Option<Scratch>,
}

impl Loan {
    /// With what [`Source::decode`] reads.
    pub fn of(data: &Buffer) -> Option<(Box<Self>, [u8; Source::BYTES])> {
        let (address, (invitation, [a, b, c])) = (data.contiguous()?, Invitation::issue()?);
        let source = [a, b, c, address as u64].map(u64::to_le_bytes).as_flattened().try_into().expect("four words");
        Some((Box::new(Self { invitation: Some(invitation), since: Instant::now(), copy: None }), source))
    }

    /// Ends the loan for a send that nobody will wait for. Its program may free the `data` on hearing that it has arrived,
    /// which can be before `FETCHED` is read. So if it may have been fetched already, what is not yet `sent` goes from a copy.
    pub fn recall(&mut self, data: &mut Buffer, sent: usize) {
        self.invitation = None;
        fence(SeqCst);
        if self.since.elapsed() >= PATIENCE {
            let copy = self.copy.insert(Scratch::new(data.len())).view();
            copy.write(sent, &data.slice(sent, data.len() - sent));
            *data = copy;
        }
    }
}

/// Where a message's data is in its sender's memory.
pub(super) struct Source {
    ticket: Ticket,
    address: usize,
    /// How much of the end has been copied.
    fetched: usize,
}

impl Source {
    pub const BYTES: usize = 32;

    pub fn decode(bytes: [u8; Self::BYTES]) -> Self {
        let [a, b, c, address] = [0, 1, 2, 3].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        Self { ticket: [a, b, c], address: address as usize, fetched: 0 }
    }

    /// If this fails the room may hold anything, but then the sender has frames or an error for all of it.
    fn fetch_piece(&mut self, sink: &Sink, received: usize, total: usize) -> Option<()> {
        (sink.combine.is_none() && total <= sink.buffer.len()).then(|| sink.buffer.contiguous())??;
        let end = total - self.fetched;
        let start = end.saturating_sub(PIECE).max(received).min(end);
        let (sender, room) = (OtherProcess::accept(self.ticket)?, sink.buffer.slice(start, end - start));
        copy_across(sender, &room, self.address + start, Direction::Inward).then_some(())?;
        // The sender's program may have had its buffer back in the meantime.
        OtherProcess::accept(self.ticket).map(|_| self.fetched = total - start)
    }
}

impl State {
    /// Is called when nothing else moves. Says whether this did.
    #[inline(always)]
    pub fn fetch_stalled(&mut self) -> bool {
        self.may_fetch() && self.fetch_one_piece()
    }

    #[inline(always)]
    pub fn may_fetch(&self) -> bool {
        !self.sources.is_empty()
    }

    #[inline(never)]
    fn fetch_one_piece(&mut self) -> bool {
        if self.starved_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            return false;
        }
        let stalled = self.sources.iter_mut().find_map(|(&key, source)| match self.inflows.get(&key)? {
            &Inflow::Receive { index, status, received, .. } => {
                let is_fetched =
                    source.fetch_piece(sink_of(&mut self.requests, index), received, status.bytes).is_some();
                Some((key, is_fetched, received + source.fetched >= status.bytes))
            }
            Inflow::Arrival(_) => None,
        });
        let Some(((from, id), is_fetched, is_whole)) = stalled else {
            self.starved_since = None;
            return false;
        };
        if !is_fetched {
            self.sources.remove(&(from, id));
        } else if is_whole {
            self.on_landed(from, id);
            self.note(from, FETCHED, id);
            self.transport.wake_self();
        }
        true
    }
}
