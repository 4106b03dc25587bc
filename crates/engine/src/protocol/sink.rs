use tutti_datatype::{Buffer, Kernel};

use crate::Fault;
use crate::request::{Outcome, Status};

/// Where a message's data goes.
#[derive(Clone, Debug)]
pub struct Sink {
    pub buffer: Buffer,
    pub combine: Option<Combine>,
}

/// Has the data reduced with `own` on its way from the transport to the buffer, which saves a copy.
#[derive(Clone, Debug)]
pub struct Combine {
    /// Its width divides 64, so no frame ends inside a value.
    pub kernel: Kernel,
    pub own: Buffer,
    pub incoming: Side,
}

/// An operand's place in a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

impl From<Buffer> for Sink {
    #[inline(always)]
    fn from(buffer: Buffer) -> Self {
        Self { buffer, combine: None }
    }
}

impl Sink {
    /// Takes the part of a message that starts at `at`. What doesn't fit is dropped.
    #[inline(always)]
    pub fn put(&self, at: usize, data: &Buffer) {
        let room = self.buffer.len().saturating_sub(at);
        let (at, data) =
            (at.min(self.buffer.len()), &if data.len() <= room { data.clone() } else { data.slice(0, room) });
        let Some(Combine { kernel, own, incoming }) = &self.combine else { return self.buffer.write(at, data) };
        let (own, out) = (own.slice(at, data.len()), self.buffer.slice(at, data.len()));
        let (left, right) = if *incoming == Side::Left { (data.clone(), own) } else { (own, data.clone()) };
        kernel.apply(&left, &right, &out);
    }

    /// Whether each put would call a device's driver.
    pub fn involves_device(&self) -> bool {
        self.buffer.is_on_device() || self.combine.as_ref().is_some_and(|combine| combine.own.is_on_device())
    }

    /// Whether nothing can go wrong with a message of that length.
    #[inline(always)]
    pub fn surely_takes(&self, bytes: usize) -> bool {
        bytes <= self.buffer.len() && !self.buffer.is_on_device()
    }

    /// How the receive of the message that `status` describes ends.
    #[inline(always)]
    pub fn outcome(&self, status: Status) -> Outcome {
        if let Err(failure) = self.buffer.confirm() {
            Outcome { status, error: Some(failure.into()) }
        } else if status.bytes <= self.buffer.len() {
            status.into()
        } else {
            truncated(status.source, status.tag, status.bytes, self.buffer.len())
        }
    }
}

#[cold]
fn truncated(source: u32, tag: u32, sent: usize, room: usize) -> Outcome {
    let error = Fault::Truncated { from: source, tag, sent, room };
    Outcome { status: Status { source, tag, bytes: room, cancelled: false }, error: Some(error.into()) }
}
