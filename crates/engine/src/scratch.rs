use std::mem::MaybeUninit;
use std::ptr::NonNull;

use tutti_datatype::Buffer;
use tutti_job::{OtherProcess, Segment};
use tutti_transport::Direction;

/// Aligned for any C type, since a user's reduction may be given it.
type Memory = [MaybeUninit<u128>];

/// Uninitialised memory for data on its way. Every operation that is given its view must end before it is dropped.
#[derive(Debug)]
pub struct Scratch {
    memory: NonNull<Memory>,
    len: usize,
}

// SAFETY: it owns its memory, as a box would.
unsafe impl Send for Scratch {}
// SAFETY: as above; writes go through views, whose users take turns.
unsafe impl Sync for Scratch {}

impl Scratch {
    #[inline]
    pub fn new(len: usize) -> Self {
        let memory: NonNull<Memory> = Box::leak(Box::new_uninit_slice(len.div_ceil(16))).into();
        // After a message that is too short, the rest may reach a Rust program. It must be arbitrary, not undefined.
        // SAFETY: it does nothing, but the compiler has to assume that it has written the memory.
        unsafe { std::arch::asm!("/* {} */", in(reg) memory.as_ptr().cast::<u8>(), options(nostack, preserves_flags)) };
        Self { memory, len }
    }

    /// A packed copy of `data`.
    #[inline(always)]
    pub fn copy_of(data: &Buffer) -> Self {
        let copy = Self::new(data.len());
        copy.view().write(0, data);
        copy
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        with_view(bytes, Self::copy_of)
    }

    /// The words' bytes, for the engine's own messages.
    pub(crate) fn of_words(words: &[u64]) -> Self {
        let scratch = Self::new(8 * words.len());
        words.iter().enumerate().for_each(|(index, word)| scratch.view().write_bytes(8 * index, &word.to_le_bytes()));
        scratch
    }

    pub(crate) fn word(&self, index: usize) -> u64 {
        u64::from_le_bytes(self.view().read_array(8 * index))
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = u64> {
        (0..self.len / 8).map(|index| self.word(index))
    }

    #[inline]
    pub fn view(&self) -> Buffer {
        // SAFETY: see the type's description.
        unsafe { Buffer::from_bytes(self.memory.as_ptr().cast(), self.len) }
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it came from a box in `new`.
        drop(unsafe { Box::from_raw(self.memory.as_ptr()) });
    }
}

/// A view of `bytes` for the duration of `read`, which must not write to it or keep it.
#[inline(always)]
pub(crate) fn with_view<T>(bytes: &[u8], read: impl FnOnce(&Buffer) -> T) -> T {
    // SAFETY: as described above.
    read(&unsafe { Buffer::from_bytes(bytes.as_ptr().cast_mut(), bytes.len()) })
}

/// A view that must not be used once the segment has gone.
pub(crate) fn view_of_segment(segment: &Segment) -> Buffer {
    // SAFETY: as described above.
    unsafe { Buffer::from_bytes(segment.bytes().cast(), segment.bytes().len()) }
}

/// Copies between contiguous `own` memory and an `address` in a window of `process`. Says whether the kernel did.
pub(crate) fn copy_across(process: OtherProcess, own: &Buffer, address: usize, direction: Direction) -> bool {
    let own = std::ptr::slice_from_raw_parts_mut(own.contiguous().expect("it is contiguous"), own.len());
    // SAFETY: one side is a buffer, and the other process has exposed the other.
    unsafe { process.copy(own, address, direction == Direction::Outward) }.is_ok()
}
