//! Short accumulates as processor atomics, one for each value.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};

use tutti_datatype::{Buffer, Form, Op};

use super::{Access, Change};

/// Each takes a locked instruction, so more are quicker under the guard.
const MOST_VALUES: usize = 4;

impl Access {
    /// Whether it is an accumulate of a few values in `memory`, each of which the processor can change in one step.
    #[inline(always)]
    pub(super) fn is_short(&self, memory: &Buffer) -> bool {
        let Some(basis) = self.atomic else { return false };
        let (width, len) = (basis.size(), self.len());
        let is_aligned = |base: *mut u8| (base.addr() | len) & (width - 1) == 0;
        matches!(width, 1 | 2 | 4 | 8) && len <= MOST_VALUES * width && memory.contiguous().is_some_and(is_aligned)
    }

    /// For one that [`Self::is_short`], while nothing else than atomics is at work on `memory`.
    #[inline(always)]
    pub(super) fn apply_atomically(&self, memory: &Buffer) {
        let (basis, len) = (self.atomic.expect("it is short"), self.len());
        let base = memory.slice(0, len).contiguous().expect("it is short");
        macro_rules! each_value {
            ($atomic:ty, $bits:ty) => {
                for index in 0..len / size_of::<$bits>() {
                    let (at, width) = (index * size_of::<$bits>(), size_of::<$bits>());
                    // SAFETY: it is within the buffer, and aligned.
                    let cell = unsafe { <$atomic>::from_ptr(base.add(at).cast()) };
                    let operand = |at| <$bits>::from_ne_bytes(self.operand.read_array(at));
                    let (Ok(before) | Err(before)) = match self.change {
                        _ if at >= self.operand.len() => Ok(cell.load(SeqCst)),
                        Change::Nothing => Ok(cell.load(SeqCst)),
                        Change::Replace => Ok(cell.swap(operand(at), SeqCst)),
                        Change::ReplaceIfEqual => cell.compare_exchange(operand(width), operand(0), SeqCst, SeqCst),
                        Change::Reduce(Op::Sum, _) if matches!(basis.form(), Form::Integer(_)) => {
                            Ok(cell.fetch_add(operand(at), SeqCst))
                        }
                        Change::Reduce(_, kernel) => {
                            let operand = operand(at).to_ne_bytes();
                            let reduce = |value: $bits| {
                                Some(<$bits>::from_ne_bytes(kernel.combine(value.to_ne_bytes(), operand)))
                            };
                            cell.fetch_update(SeqCst, SeqCst, reduce)
                        }
                    };
                    if at < self.result.len() {
                        self.result.write_bytes(at, &before.to_ne_bytes());
                    }
                }
            };
        }
        match basis.size() {
            8 => each_value!(AtomicU64, u64),
            4 => each_value!(AtomicU32, u32),
            2 => each_value!(AtomicU16, u16),
            _ => each_value!(AtomicU8, u8),
        }
    }
}
