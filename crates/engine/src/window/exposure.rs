//! One process's part of a window, as those who serve operations on it see it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tutti_datatype::device::Failure;
use tutti_datatype::{Buffer, Stride};
use tutti_job::Segment;

use super::gate::{self, Gate};
use super::locks::{Guard, has_died, signature};
use super::{Access, WindowFault};
use crate::lock::BiasedLock;

/// Each member has three pairs of lines at the start of the segment: for the standard's lock, for the guard and the gate
/// of its part, and for what only it writes.
pub const LOCK_BYTES: usize = 384;
const GUARD: usize = 128;
const GATE: usize = GUARD + 4;
const PATIENCE: usize = GUARD + 8;
const NOTICE: usize = 256;
const SIGNATURE: usize = NOTICE + 4;

/// The locks of the member with this `number`, among so many `members` on the host.
#[derive(Clone, Copy)]
pub struct Locks<'a> {
    pub segment: &'a Segment,
    pub number: usize,
    pub members: usize,
}

/// Lets this process through a window's gates, one thread at a time.
pub struct Pass {
    number: usize,
    has_enlisted: BiasedLock<bool>,
}

impl<'a> Locks<'a> {
    #[inline(always)]
    fn cell(self, number: usize, at: usize) -> &'a AtomicU32 {
        self.segment.word(number * LOCK_BYTES + at)
    }

    #[inline(always)]
    pub fn word(self) -> &'a AtomicU32 {
        self.cell(self.number, 0)
    }

    #[inline(always)]
    pub fn guard(self) -> Guard<'a> {
        Guard::take(self.cell(self.number, GUARD))
    }

    #[inline(always)]
    pub fn gate(self) -> Gate<'a, AtomicU32> {
        let (state, patience) = (self.cell(self.number, GATE), self.cell(self.number, PATIENCE));
        Gate { state, patience, name: self.number as u32 + 1 }
    }

    /// They must be this process's own.
    pub fn issue_pass(self) -> Pass {
        self.cell(self.number, SIGNATURE).store(signature(), Relaxed);
        Pass { number: self.number, has_enlisted: BiasedLock::new(false) }
    }

    #[inline(always)]
    pub fn try_pass(self, pass: &Pass, atomics: impl FnOnce()) -> bool {
        let mut has_enlisted = pass.has_enlisted.lock();
        if !*has_enlisted {
            gate::enlist();
            *has_enlisted = true;
        }
        self.gate().try_pass(self.cell(pass.number, NOTICE), atomics)
    }

    /// A notice that is still there after the fence is that of a process which has lost its core, or died.
    #[inline(always)]
    pub fn close_gate(self) {
        self.gate().close((0..self.members).map(|number| self.cell(number, NOTICE)), |number| {
            std::thread::yield_now();
            !has_died(self.cell(number, SIGNATURE).load(Relaxed))
        });
    }
}

pub struct Exposure {
    pub segment: Arc<Segment>,
    pub number: usize,
    pub members: usize,
    /// By the offset that operations give for the first byte: 0, or in a dynamic window its address.
    pub regions: BTreeMap<isize, Buffer>,
    /// The addresses of attached regions without bytes, which would hide the ones that they lie in.
    pub empty_regions: Vec<isize>,
}

impl Exposure {
    pub fn locks(&self) -> Locks<'_> {
        Locks { segment: &self.segment, number: self.number, members: self.members }
    }

    /// The bytes that `strides` name, if all are in one region.
    pub fn select(&self, strides: &[Stride]) -> Option<Buffer> {
        let (&start, region) = self.regions.range(..=strides.first()?.offset).next_back()?;
        region.select(start, strides)
    }

    /// The same in parts, since one datatype may reach into many.
    fn select_each(&self, strides: &[Stride]) -> Option<Vec<Buffer>> {
        let (mut parts, end) = (Vec::new(), |start: isize, len| start.checked_add_unsigned(len));
        for stride in strides {
            stride.span()?;
            for mut at in stride.offsets() {
                let run_end = end(at, stride.len)?;
                while at < run_end {
                    let (&start, region) = self.regions.range(..=at).next_back()?;
                    let part_end = end(start, region.len()).filter(|&end| end > at)?.min(run_end);
                    parts.push(region.slice((at - start) as usize, (part_end - at) as usize));
                    at = part_end;
                }
            }
        }
        Some(parts)
    }

    /// Carries out `access` on the bytes that `strides` name, or nothing unless all are exposed.
    pub fn apply(&self, strides: &[Stride], access: &Access) -> Option<Result<(), Failure>> {
        let len = access.len();
        strides
            .iter()
            .try_fold(len, |left, stride| left.checked_sub(stride.len.checked_mul(stride.count)?))
            .filter(|&left| left == 0)?;
        if let Some(memory) = self.select(strides) {
            access.apply(&memory, self.locks(), None);
            return Some(access.confirm(&memory));
        }
        let (parts, width) = (self.select_each(strides)?, access.atomic.map_or(1, |basis| basis.size()));
        parts.iter().all(|part| part.len().is_multiple_of(width)).then_some(())?;
        parts.iter().fold(0, |at, part| {
            access.part(at, part.len()).apply(part, self.locks(), None);
            at + part.len()
        });
        Some(parts.iter().try_for_each(|part| access.confirm(part)))
    }

    pub fn attach(&mut self, address: isize, memory: Buffer) -> Result<(), WindowFault> {
        let overlaps = |&(&start, other): &(&isize, &Buffer)| start.saturating_add_unsigned(other.len()) > address;
        let before_end = self.regions.range(..address.saturating_add_unsigned(memory.len())).next_back();
        if let Some((&start, other)) = before_end.filter(overlaps).filter(|_| !memory.is_empty()) {
            return Err(WindowFault::Overlap { address, len: memory.len(), other: start, other_len: other.len() });
        }
        if memory.is_empty() {
            self.empty_regions.push(address);
        } else {
            self.regions.insert(address, memory);
        }
        Ok(())
    }

    pub fn detach(&mut self, address: isize) -> Result<(), WindowFault> {
        match self.empty_regions.iter().rposition(|&empty| empty == address) {
            Some(index) => _ = self.empty_regions.swap_remove(index),
            None => _ = self.regions.remove(&address).ok_or(WindowFault::NotAttached { address })?,
        }
        Ok(())
    }
}
