//! Every read and write (MPI 5.0, section 15.4). They differ in direction, place, company and whether they block.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tutti_datatype::Buffer;

use super::fault::Verdict;
use super::two_phase::{Call, Share};
use super::{File, FileFault, Tuning, View, independent};
use crate::window::LockKind;
use crate::{Comm, Outcome, Request, Result, Scratch, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In etypes.
    At(u64),
    OwnPointer,
    SharedPointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    Alone,
    /// All members call. At the shared pointer they take their turns by rank.
    Together,
}

/// Items whose representation in the file is not that in memory.
pub trait Conversion: Send {
    fn file_bytes(&self) -> usize;
    /// Fills `stored` for a write, or takes in what a read has put there, which may end early. Returns the bytes of
    /// memory that it stands for. The error is a sentence for the user.
    fn convert(&self, stored: &Buffer, direction: Direction) -> std::result::Result<usize, String>;
}

pub enum Payload {
    Native(Buffer),
    Converted(Box<dyn Conversion>),
    /// The call is wrong on this member, which takes part only so that the others learn of that.
    Invalid,
}

pub struct Order {
    pub direction: Direction,
    pub place: Place,
    pub company: Company,
    pub payload: Payload,
}

/// An order that has its place, with the settings of the moment when it was given.
struct Transfer {
    order: Order,
    view: Arc<View>,
    range: Result<Range<usize>>,
    tuning: Tuning,
    is_atomic: bool,
}

impl File {
    /// The bytes in the file that `order` is about, if it may be carried out.
    fn length_of(&self, order: &Order, view: &View) -> Result<usize> {
        self.require(order.direction)?;
        if order.place != Place::SharedPointer {
            self.require_random_access()?;
        }
        let bytes = match &order.payload {
            Payload::Native(data) => data.len(),
            Payload::Converted(items) => items.file_bytes(),
            Payload::Invalid => return Err(FileFault::Elsewhere { rank: self.comm.rank() }.into()),
        };
        match bytes.is_multiple_of(view.etype) {
            true if view.is_empty() && order.direction == Direction::Read => Ok(0),
            true => Ok(bytes),
            false => Err(FileFault::PartOfEtype { bytes, etype: view.etype }.into()),
        }
    }

    /// Moves the pointer at once, as nonblocking calls must.
    fn place(&self, order: Order) -> Transfer {
        let (view, tuning) = (self.view(), self.tuning());
        let len = self.length_of(&order, &view);
        let etypes = (len.as_ref().unwrap_or(&0) / view.etype) as u64;
        let position = match (order.place, order.company) {
            (Place::At(position), _) => Ok(position),
            (Place::OwnPointer, _) => Ok(self.position.fetch_add(etypes, Relaxed)),
            (Place::SharedPointer, Company::Alone) => self.shared.advance(etypes),
            (Place::SharedPointer, Company::Together) => self.shared.advance_in_order(&self.comm, etypes),
        };
        let range = len.and_then(|len| view.range(position?, len));
        Transfer { order, view, range, tuning, is_atomic: self.is_atomic() }
    }

    /// Returns the bytes of memory that were read or written.
    pub fn transfer(&self, order: Order) -> Result<usize> {
        let transfer = self.place(order);
        let (stored, in_memory) = self.carry_out(&transfer, &self.comm)?;
        if transfer.order.place == Place::OwnPointer {
            self.position.fetch_sub(((transfer.range?.len() - stored) / transfer.view.etype) as u64, Relaxed);
        }
        Ok(in_memory)
    }

    pub fn start_transfer(self: &Arc<Self>, order: Order) -> Result<Request> {
        let (transfer, file, engine) = (self.place(order), self.clone(), self.comm.engine);
        // A collective call waits for other processes, so it must not hold up one that doesn't.
        let (worker, refusal) = (&self.workers[transfer.order.company as usize], transfer.range.clone().err());
        let work = move || match file.carry_out(&transfer, &file.background) {
            Ok((_, bytes)) => Status { bytes, ..Status::EMPTY }.into(),
            Err(error) => Outcome::from(Err(error)),
        };
        let request = worker.start(engine, self.comm.owner(), work);
        let request = request.map_err(|error| FileFault::system("start a thread for", &self.disk.path, error))?;
        refusal.inspect(|_| engine.with_requests(|requests| requests.abandon(request))).map_or(Ok(request), Err)
    }

    /// Returns the bytes moved, in the file and in memory.
    fn carry_out(&self, transfer: &Transfer, comm: &Comm) -> Result<(usize, usize)> {
        let (Order { direction, payload, .. }, range) = (&transfer.order, transfer.range.clone());
        let len = range.as_ref().map_or(0, Range::len);
        let Payload::Converted(items) = payload else {
            let data = if let Payload::Native(data) = payload { data.slice(0, len) } else { Buffer::EMPTY };
            let done = self.move_bytes(transfer, range, &data, comm)?;
            data.confirm()?;
            return Ok((done, done));
        };
        let stored = Scratch::new(len);
        let convert = |len| {
            items
                .convert(&stored.view().slice(0, len), *direction)
                .map_err(|problem| FileFault::Conversion(problem).into())
        };
        if *direction == Direction::Read {
            let done = self.move_bytes(transfer, range, &stored.view(), comm)?;
            return Ok((done, convert(done)?));
        }
        let converted = convert(len);
        let done = self.move_bytes(transfer, converted.clone().and(range), &stored.view(), comm)?;
        Ok((done, converted?))
    }

    fn move_bytes(
        &self,
        transfer: &Transfer,
        range: Result<Range<usize>>,
        data: &Buffer,
        comm: &Comm,
    ) -> Result<usize> {
        let &Transfer { order: Order { direction, company, .. }, ref view, tuning, is_atomic, .. } = transfer;
        let (action, kind, access): (_, _, fn(_, _, _, _) -> _) = match direction {
            Direction::Read => ("read", LockKind::Shared, independent::read),
            Direction::Write => ("write", LockKind::Exclusive, independent::write),
        };
        let alone = |range: Range<usize>| match is_atomic && !range.is_empty() {
            true => self.shared.holding(kind, || access(&self.disk, view, range, data)),
            false => access(&self.disk, view, range, data),
        };
        if company == Company::Alone || comm.size() == 1 {
            return alone(range?);
        }
        let mut call =
            Call { comm, disk: &self.disk, tuning, direction, verdict: Verdict::new(comm, action, &self.disk.path) };
        let range = call.verdict.note(range).unwrap_or(0..0);
        // Aggregators would mix members' overlapping writes.
        let aggregated = if is_atomic { None } else { call.run(Share { view, range: range.clone(), data })? };
        let done = aggregated.or_else(|| call.verdict.note(alone(range)));
        call.verdict.conclude().map(|()| done.unwrap_or(0))
    }
}
