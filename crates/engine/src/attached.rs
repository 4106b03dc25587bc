//! Buffered sends (MPI 5.0, section 3.6).

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tutti_datatype::Buffer;

use crate::{Comm, Engine, Fault, Partner, Request, Result};

/// An allowance of memory for messages that wait to be sent. The copies come from the heap, so the memory that a
/// program attaches only sets the size, and a message costs nothing beyond its data.
#[derive(Debug)]
pub struct SendBuffer {
    capacity: usize,
    ledger: Mutex<Ledger>,
}

#[derive(Debug, Default)]
struct Ledger {
    used: usize,
    next_ticket: u64,
    unsent: BTreeSet<u64>,
    /// Each completes once all tickets below its number have gone.
    flushes: Vec<(u64, Request)>,
}

impl SendBuffer {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, ledger: Mutex::default() })
    }

    /// Sends a copy of `data`, without waiting.
    pub fn send(self: &Arc<Self>, comm: &Comm, data: &Buffer, to: Partner, tag: u32) -> Result<()> {
        let (Partner::Rank(rank), engine, needed) = (to, comm.engine, data.len()) else { return Ok(()) };
        comm.require_health(false)?;
        // Earlier messages may only need progress to leave.
        let ticket = self.reserve(needed).or_else(|_| {
            engine.test(|_| None::<()>);
            self.reserve(needed)
        })?;
        let (request, copy) = engine.start_send_of_copy(comm.peers.member(rank as usize), comm.envelope(tag), data);
        if request == Request::DONE {
            self.release(engine, ticket, needed);
            return Ok(data.confirm()?);
        }
        let buffer = self.clone();
        let task = engine.spawn(0, async move {
            let outcome = engine.outcome(request).await;
            drop(copy);
            buffer.release(engine, ticket, needed);
            outcome
        });
        engine.with_requests(|requests| requests.abandon(task));
        Ok(data.confirm()?)
    }

    fn reserve(&self, needed: usize) -> Result<u64> {
        let mut ledger = self.ledger.lock();
        if needed > self.capacity - ledger.used {
            return Fault::BufferFull { needed, capacity: self.capacity, used: ledger.used }.err();
        }
        let ticket = ledger.next_ticket;
        (ledger.used, ledger.next_ticket) = (ledger.used + needed, ticket + 1);
        ledger.unsent.insert(ticket);
        Ok(ticket)
    }

    fn release(&self, engine: &Engine, ticket: u64, bytes: usize) {
        let mut ledger = self.ledger.lock();
        ledger.used -= bytes;
        ledger.unsent.remove(&ticket);
        let oldest = ledger.unsent.first().copied().unwrap_or(u64::MAX);
        ledger.flushes.extract_if(.., |(below, _)| *below <= oldest).for_each(|(_, flush)| engine.fulfil(flush));
    }

    /// A request that completes when the messages buffered so far have left.
    pub fn start_flush(&self, engine: &Engine) -> Request {
        let mut ledger = self.ledger.lock();
        if ledger.unsent.is_empty() {
            return Request::DONE;
        }
        let flush = (ledger.next_ticket, engine.promise());
        ledger.flushes.push(flush);
        flush.1
    }
}
