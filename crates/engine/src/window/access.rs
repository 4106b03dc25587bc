//! What a one-sided operation does to the memory that it reaches, whichever process carries it out.

use tutti_datatype::device::Failure;
use tutti_datatype::{Buffer, Datatype, Kernel, Op, Predefined};

use super::exposure::{Locks, Pass};

/// The items in a window that an operation is about.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub rank: usize,
    /// In the target's units or, in a dynamic window, an address.
    pub displacement: i64,
    pub bytes: usize,
    /// Their type and number, unless they are simply the bytes from the displacement on.
    pub items: Option<(&'a Datatype, usize)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Nothing,
    Replace,
    Reduce(Op, Kernel),
    /// The operand is a new value, then the one that it may replace.
    ReplaceIfEqual,
}

pub struct Access {
    pub change: Change,
    /// The type of the values, in an operation that is atomic for each.
    pub atomic: Option<Predefined>,
    pub operand: Buffer,
    /// Gets what was there before, unless it is empty.
    pub result: Buffer,
}

impl Access {
    #[inline(always)]
    pub fn put(data: Buffer) -> Self {
        Self { change: Change::Replace, atomic: None, operand: data, result: Buffer::EMPTY }
    }

    #[inline(always)]
    pub fn get(room: Buffer) -> Self {
        Self { change: Change::Nothing, atomic: None, operand: Buffer::EMPTY, result: room }
    }

    /// The bytes at the target that it needs.
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        match self.change {
            Change::Nothing | Change::ReplaceIfEqual => self.result.len(),
            _ => self.operand.len().max(self.result.len()),
        }
    }

    /// The part of it that concerns the `len` bytes from `at`.
    pub(crate) fn part(&self, at: usize, len: usize) -> Self {
        let cut = |all: &Buffer| all.slice(at.min(all.len()), len.min(all.len().saturating_sub(at)));
        let operand = if let Change::ReplaceIfEqual = self.change { self.operand.clone() } else { cut(&self.operand) };
        Self { operand, result: cut(&self.result), ..*self }
    }

    /// Takes any failure that a device has had with its buffers, or with the `memory` that it was applied to.
    #[inline(always)]
    pub(super) fn confirm(&self, memory: &Buffer) -> Result<(), Failure> {
        if self.operand.contiguous().and(self.result.contiguous()).and(memory.contiguous()).is_some() {
            return Ok(());
        }
        self.operand.confirm().and(self.result.confirm()).and(memory.confirm())
    }

    /// `memory` has at least [`Self::len`] bytes, and `locks` are those of the process whose window it is in.
    #[inline(always)]
    pub(super) fn apply(&self, memory: &Buffer, locks: Locks, pass: Option<&Pass>) {
        let is_short = self.is_short(memory);
        if is_short
            && let Some(pass) = pass
            && locks.try_pass(
                pass,
                #[inline(always)]
                || self.apply_atomically(memory),
            )
        {
            return;
        }
        let held = self.atomic.map(|_| locks.guard());
        if is_short && !locks.gate().is_closed() {
            let copy = Self { operand: self.operand.clone(), result: self.result.clone(), ..*self };
            return copy.apply_beside_passers(memory.clone());
        }
        if held.is_some() && !is_short {
            locks.close_gate();
        }
        self.apply_plainly(memory);
        if is_short && pass.is_some() {
            locks.gate().count_short();
        }
    }

    /// Is given copies, so that the originals can stay in registers.
    #[inline(never)]
    fn apply_beside_passers(self, memory: Buffer) {
        self.apply_atomically(&memory);
    }

    #[inline(always)]
    fn apply_plainly(&self, memory: &Buffer) {
        if !self.result.is_empty() {
            memory.read(0, &self.result);
        }
        match self.change {
            Change::Nothing => {}
            Change::Replace => memory.write(0, &self.operand),
            Change::Reduce(_, kernel) => {
                let values = memory.slice(0, self.operand.len());
                kernel.apply(&values, &self.operand, &values);
            }
            Change::ReplaceIfEqual => {
                let width = self.result.len();
                if self.result.to_number() == self.operand.slice(width, width).to_number() {
                    memory.write(0, &self.operand.slice(0, width));
                }
            }
        }
    }
}
