//! A long message's way between a device and its frames. A frame is too short to be worth a call to the driver, so the
//! data waits in one bin while the other is being copied.

use std::ops::Range;

use tutti_datatype::Buffer;
use tutti_datatype::device::Bin;

use super::Sink;

pub struct Conveyor {
    /// The first is the one that frames use.
    bins: [Bin; 2],
    /// What it has of the message, and on the way out, what the other is getting.
    held: Range<usize>,
    next: Range<usize>,
}

impl Conveyor {
    pub fn new(data: &Buffer) -> Self {
        Self { bins: [Bin::new(data), Bin::new(data)], held: 0..0, next: 0..0 }
    }

    /// The start of the `wanted` bytes of `data`, of which there are some. Each call wants what follows the last frame.
    pub fn fetch(&mut self, data: &Buffer, wanted: Range<usize>) -> Buffer {
        if !self.held.contains(&wanted.start) {
            if self.next.is_empty() {
                self.look_ahead(data, wanted.clone());
            }
            self.bins.swap(0, 1);
            self.bins[0].settled();
            self.held = self.next.clone();
            self.look_ahead(data, self.held.end..wanted.end);
        }
        self.bins[0].settled().slice(wanted.start - self.held.start, self.held.end - wanted.start)
    }

    fn look_ahead(&mut self, data: &Buffer, wanted: Range<usize>) {
        self.next = wanted.start..wanted.end.min(wanted.start + Bin::CAPACITY);
        if !self.next.is_empty() {
            self.bins[1].start_filling(data.slice(self.next.start, self.next.len()));
        }
    }

    /// Takes the part of a message that starts at `at`, where the last has ended. It all fits in the sink.
    pub fn put(&mut self, sink: &Sink, at: usize, data: &Buffer) {
        if self.held.len() + data.len() > Bin::CAPACITY {
            self.pass_on(sink);
        }
        if data.len() > Bin::CAPACITY {
            return sink.put(at, data);
        }
        self.bins[0].settled().write(self.held.len(), data);
        self.held = at - self.held.len()..at + data.len();
    }

    /// The sink has it all once the conveyor has been dropped.
    pub fn pass_on(&mut self, sink: &Sink) {
        let held = std::mem::take(&mut self.held);
        self.bins[1].settled();
        match sink.combine {
            None => self.bins[0].start_emptying(sink.buffer.slice(held.start, held.len())),
            Some(_) => sink.put(held.start, &self.bins[0].settled().slice(0, held.len())),
        }
        self.bins.swap(0, 1);
    }
}
