//! Runs copy plans. Any range of the packed stream can be copied, so a transport takes what fits and resumes later.

use std::mem::MaybeUninit;
use std::ptr;

use crate::plan::{Plan, Run, Steps};

/// Records with up to this many runs are copied field by field, in tiles of [`TILE`] that stay in the nearest cache.
const RECORD_RUNS: usize = 8;
const TILE: usize = 32;

/// `memcpy` without the call, for the short lengths where the call would cost more than the copy.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`], except that the pointers may be anything when `len` is 0.
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm's lengths lie within what `both_ends` accepts; the rest is the caller's promise.
    unsafe {
        match len {
            8..=16 => both_ends::<8>(from, to, len),
            17..=32 => both_ends::<16>(from, to, len),
            33..=64 => both_ends::<32>(from, to, len),
            65..LONG => ptr::copy_nonoverlapping(from, to, len),
            LONG.. => copy_long(from, to, len),
            4..=7 => both_ends::<4>(from, to, len),
            2..=3 => both_ends::<2>(from, to, len),
            1 => both_ends::<1>(from, to, 1),
            0 => {}
        }
    }
}

/// About the size of a core's own cache.
const LONG: usize = 512 << 10;

/// On AMD's processors glibc gives up the string instruction at this length, though between addresses that are aligned
/// alike it stays the fastest, until the data outgrows the shared cache too.
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len <= 16 << 20 && (from.addr() ^ to.addr()).is_multiple_of(64) && is_x86_feature_detected!("ermsb") {
        // SAFETY: it copies just those bytes, forwards, since the ABI keeps the direction flag clear.
        return unsafe {
            std::arch::asm!(
                "rep movsb",
                inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
                options(nostack, preserves_flags)
            )
        };
    }
    // SAFETY: the caller's promise.
    unsafe { ptr::copy_nonoverlapping(from, to, len) }
}

/// Copies from `N` to `2 * N` bytes as two moves that may overlap.
#[inline(always)]
unsafe fn both_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    type Bytes<const N: usize> = MaybeUninit<[u8; N]>;
    // SAFETY: both moves lie within the `len` bytes that the caller vouches for.
    unsafe {
        let (head, tail) = (from.cast::<Bytes<N>>().read(), from.add(len - N).cast::<Bytes<N>>().read());
        to.cast::<Bytes<N>>().write(head);
        to.add(len - N).cast::<Bytes<N>>().write(tail);
    }
}

/// Packs four 8-byte values that lie `stride` apart with two stores, since stores are what limits such a loop. The
/// compiler would make four.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn gather_four(from: *const u8, stride: isize, to: *mut u8) {
    // SAFETY: the caller vouches for the four values, and for 32 bytes at `to`. Every x86-64 has these instructions.
    unsafe {
        std::arch::asm!(
            "movq {low}, [{from}]",
            "movhps {low}, [{from} + {stride}]",
            "movq {high}, [{from} + 2 * {stride}]",
            "movhps {high}, [{from} + {thrice}]",
            "movups [{to}], {low}",
            "movups [{to} + 16], {high}",
            from = in(reg) from,
            stride = in(reg) stride,
            thrice = in(reg) stride.wrapping_mul(3),
            to = in(reg) to,
            low = out(xmm_reg) _,
            high = out(xmm_reg) _,
            options(nostack, preserves_flags),
        );
    }
}

/// The plain version, whose stores AArch64 pairs.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
unsafe fn gather_four(from: *const u8, stride: isize, to: *mut u8) {
    type Value = MaybeUninit<[u8; 8]>;
    // SAFETY: the caller vouches for the four values, and for 32 bytes at `to`.
    unsafe {
        let values = [0, 1, 2, 3].map(|index| from.wrapping_offset(stride.wrapping_mul(index)).cast::<Value>().read());
        to.cast::<[Value; 4]>().write(values);
    }
}

/// A place in the user's memory and its place in the packed stream. `PACK` gives the direction of the copy.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<const PACK: bool> {
    pub memory: *mut u8,
    pub packed: *mut u8,
}

impl<const PACK: bool> Cursor<PACK> {
    /// Wraps, because the base of a type with absolute addresses is the null pointer.
    #[inline(always)]
    fn step(self, memory: isize, packed: usize) -> Self {
        Self { memory: self.memory.wrapping_offset(memory), packed: self.packed.wrapping_add(packed) }
    }

    #[inline(always)]
    fn ends(self) -> (*const u8, *mut u8) {
        if PACK { (self.memory, self.packed) } else { (self.packed, self.memory) }
    }

    /// Copies `len` bytes of the plan's packed stream, leaving out the first `skip`.
    ///
    /// # Safety
    /// The range is not empty and lies within the plan. `packed` has `len` bytes, and `memory` is the base of what the
    /// plan describes. The same holds for the functions below.
    pub unsafe fn copy(self, plan: &Plan, skip: usize, len: usize) {
        match &plan.steps {
            Steps::Runs(runs) => {
                let first = runs.partition_point(|run| run.at <= skip) - 1;
                split(
                    &runs[first..],
                    skip - runs[first].at,
                    len,
                    |run| run.len,
                    |run, skip, done, len| {
                        let (from, to) = self.step(run.offset + skip as isize, done).ends();
                        // SAFETY: a part of one run, within the range.
                        unsafe { copy_bytes(from, to, len) }
                    },
                );
            }
            Steps::Sequence(sections) => {
                let first = sections.partition_point(|section| section.at <= skip) - 1;
                split(
                    &sections[first..],
                    skip - sections[first].at,
                    len,
                    |s| s.plan.size,
                    |section, skip, done, len| {
                        // SAFETY: a part of one section, within the range.
                        unsafe { self.step(0, done).copy(&section.plan, skip, len) }
                    },
                );
            }
            // SAFETY: the same range.
            Steps::Repeat { offset, stride, each } => unsafe { self.step(*offset, 0).repeat(each, *stride, skip, len) },
        }
    }

    unsafe fn repeat(self, each: &Plan, stride: isize, skip: usize, mut len: usize) {
        let mut at = self.step(stride.wrapping_mul((skip / each.size) as isize), 0);
        let inside = skip % each.size;
        if inside > 0 {
            let head = len.min(each.size - inside);
            // SAFETY: the end of the item where the range starts.
            unsafe { at.copy(each, inside, head) };
            (at, len) = (at.step(stride, head), len - head);
        }
        let (whole, tail) = (len / each.size, len % each.size);
        // SAFETY: the items that lie wholly in the range, then the start of the one where it ends.
        unsafe {
            match &each.steps {
                Steps::Runs(runs) if runs.len() <= RECORD_RUNS => at.records(runs, whole, stride, each.size),
                _ => (0..whole).for_each(|item| at.item(item, stride, each.size).copy(each, 0, each.size)),
            }
            if tail > 0 {
                at.item(whole, stride, each.size).copy(each, 0, tail);
            }
        }
    }

    #[inline(always)]
    fn item(self, index: usize, stride: isize, size: usize) -> Self {
        self.step(stride.wrapping_mul(index as isize), index * size)
    }

    #[inline(never)]
    unsafe fn records(self, runs: &[Run], count: usize, stride: isize, size: usize) {
        let tile = if runs.len() == 1 { count.max(1) } else { TILE };
        for first in (0..count).step_by(tile) {
            for run in runs {
                let at = self.item(first, stride, size).step(run.offset, run.at);
                // SAFETY: one field of some of the `count` records.
                unsafe { at.field(run.len, tile.min(count - first), stride, size) }
            }
        }
    }

    /// The length is tested once, outside the loop, which then is bare loads and stores.
    #[inline(always)]
    unsafe fn field(self, len: usize, count: usize, stride: isize, size: usize) {
        let gathered = if PACK && size == 8 && len == 8 { count - count % 4 } else { 0 };
        for first in (0..gathered).step_by(4) {
            let (from, to) = self.item(first, stride, 8).ends();
            // SAFETY: four of the items, which are adjacent when packed.
            unsafe { gather_four(from, stride, to) }
        }
        macro_rules! each {
            ($copy:expr, $len:expr) => {
                for item in gathered..count {
                    let (from, to) = self.item(item, stride, size).ends();
                    // SAFETY: the field is `len` bytes long on both sides, and the arm's copy accepts that length.
                    unsafe { $copy(from, to, $len) }
                }
            };
        }
        match len {
            1 => each!(both_ends::<1>, 1),
            4 => each!(both_ends::<4>, 4),
            8 => each!(both_ends::<8>, 8),
            16 => each!(both_ends::<16>, 16),
            2..=3 => each!(both_ends::<2>, len),
            5..=7 => each!(both_ends::<4>, len),
            9..=15 => each!(both_ends::<8>, len),
            17..=32 => each!(both_ends::<16>, len),
            33..=64 => each!(both_ends::<32>, len),
            _ => each!(ptr::copy_nonoverlapping, len),
        }
    }
}

/// Visits the pieces that `len` bytes cover, from `skip` bytes into the first, with the bytes done before each.
#[inline(always)]
fn split<P>(pieces: &[P], mut skip: usize, len: usize, size: fn(&P) -> usize, visit: impl Fn(&P, usize, usize, usize)) {
    let mut done = 0;
    for piece in pieces {
        let part = (size(piece) - skip).min(len - done);
        visit(piece, skip, done, part);
        (skip, done) = (0, done + part);
        if done == len {
            break;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_copy_moves_just_its_bytes_at_any_alignment() {
        let source: Vec<_> = (0..LONG + 200).map(|at| (at % 251 + 1) as u8).collect();
        for shift in 0..64 {
            let (mut target, len) = (vec![0; source.len()], LONG + 7);
            // SAFETY: both have that many bytes.
            unsafe { copy_bytes(source.as_ptr(), target.as_mut_ptr().add(shift), len) };
            assert!(target[shift..shift + len] == source[..len]);
            assert!(target[..shift].iter().chain(&target[shift + len..]).all(|&byte| byte == 0));
        }
    }
}
