//! A view of memory as a stream of packed bytes.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use crate::copy::Cursor;
use crate::plan::Plan;
use crate::{Datatype, Result, Stride, copy_bytes};

/// A range of the packed form of some typed memory, which the buffer neither owns nor borrows.
///
/// Whoever makes one promises that the memory outlives every use of it and of its clones, and that it is written only
/// if it is writable. That promise is what lets the methods here, and the layers above, be safe code.
///
/// It is two words, so it travels in registers.
#[derive(Debug)]
pub struct Buffer {
    /// The first byte or, with [`SCATTERED`], a counted reference to a [`Scattered`].
    base: *mut u8,
    len_and_flag: usize,
}

const SCATTERED: usize = 1 << (usize::BITS - 1);

/// Items with gaps, from `start` packed bytes in.
struct Scattered {
    first_item: *mut u8,
    plan: Arc<Plan>,
    start: usize,
}

// SAFETY: the maker's promise covers whichever thread carries out the operation.
unsafe impl Send for Buffer {}
// SAFETY: as above; the view itself is never changed through a shared reference.
unsafe impl Sync for Buffer {}
// SAFETY: as for the buffers that refer to it.
unsafe impl Send for Scattered {}
// SAFETY: as above.
unsafe impl Sync for Scattered {}

impl Clone for Buffer {
    #[inline(always)]
    fn clone(&self) -> Self {
        if self.is_scattered() {
            // SAFETY: this buffer holds a reference.
            unsafe { Arc::increment_strong_count(self.base.cast::<Scattered>()) };
        }
        Self { base: self.base, len_and_flag: self.len_and_flag }
    }
}

impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        unsafe fn release(scattered: *const Scattered) {
            // SAFETY: the caller gives up its reference.
            unsafe { Arc::decrement_strong_count(scattered) }
        }
        if self.is_scattered() {
            // SAFETY: this buffer holds a reference.
            unsafe { release(self.base.cast()) }
        }
    }
}

impl Buffer {
    pub const EMPTY: Self = Self { base: ptr::null_mut(), len_and_flag: 0 };

    /// # Safety
    /// `len` bytes at `base` keep the promise described on [`Buffer`].
    #[inline(always)]
    pub const unsafe fn from_bytes(base: *mut u8, len: usize) -> Self {
        Self { base, len_and_flag: len & !SCATTERED }
    }

    /// # Safety
    /// `count` items of `datatype` at `base` keep the promise described on [`Buffer`].
    #[inline]
    pub unsafe fn from_items(base: *mut u8, count: usize, datatype: &Datatype) -> Result<Self> {
        let (compiled, len) = (datatype.compiled()?, datatype.bytes_in(count)?);
        Ok(match compiled.run {
            Some(offset) if len <= datatype.size() || datatype.extent() == datatype.size() as isize => {
                Self { base: base.wrapping_offset(offset), len_and_flag: len }
            }
            _ => Self::of_scattered(Scattered { first_item: base, plan: compiled.array.clone(), start: 0 }, len),
        })
    }

    /// Whether this buffer has no gaps, and has the bytes of `span` when it is taken to start at `start`.
    fn holds(&self, start: isize, span: Option<Range<isize>>) -> bool {
        let fits = |span: Range<isize>| span.start >= start && span.end.abs_diff(start) <= self.len();
        !self.is_scattered() && span.is_some_and(fits)
    }

    /// `count` items of a committed type from `at` bytes in, if they are all inside.
    pub fn items(&self, at: isize, count: usize, datatype: &Datatype) -> Option<Self> {
        self.holds(at.checked_neg()?, datatype.span(count)).then_some(())?;
        // SAFETY: they are part of this buffer's memory.
        unsafe { Self::from_items(self.base.wrapping_offset(at), count, datatype) }.ok()
    }

    /// The bytes that `strides` name, if they are all inside when this buffer is taken to start at `start`.
    pub fn select(&self, start: isize, strides: &[Stride]) -> Option<Self> {
        let add =
            |len: usize, stride: &Stride| self.holds(start, stride.span()).then(|| len.checked_add(stride.bytes()))?;
        let len = strides.iter().try_fold(0, add).filter(|&len| len < SCATTERED)?;
        let first_item = self.base.wrapping_offset(start.wrapping_neg());
        Some(match strides {
            [] => Self::EMPTY,
            [Stride { offset, count: 1, .. }] => self.slice(offset.abs_diff(start), len),
            _ => Self::of_scattered(Scattered { first_item, plan: Arc::new(Plan::of_strides(strides)), start: 0 }, len),
        })
    }

    fn of_scattered(scattered: Scattered, len: usize) -> Self {
        Self { base: Arc::into_raw(Arc::new(scattered)).cast_mut().cast(), len_and_flag: len | SCATTERED }
    }

    #[inline(always)]
    fn is_scattered(&self) -> bool {
        self.len_and_flag & SCATTERED != 0
    }

    #[inline(always)]
    fn scattered(&self) -> Option<&Scattered> {
        // SAFETY: this buffer holds a reference.
        self.is_scattered().then(|| unsafe { &*self.base.cast() })
    }

    /// Stands in for `&self` in a call that is not inlined, which would force this buffer out of its registers.
    #[inline(always)]
    fn lend(&self) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self { base: self.base, len_and_flag: self.len_and_flag })
    }

    /// The number of packed bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len_and_flag & !SCATTERED
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The address of the bytes, if they lie side by side.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<*mut u8> {
        (!self.is_scattered()).then_some(self.base)
    }

    /// Where its bytes are, with addresses for offsets.
    pub fn strides(&self) -> Vec<Stride> {
        match self.scattered() {
            Some(&Scattered { first_item, ref plan, start }) => {
                crate::strides::strides_of(plan, first_item as isize, start..start + self.len(), usize::MAX)
            }
            None => vec![Stride::run(self.base as isize, self.len())],
        }
    }

    /// Whether both views start at the same byte of the same items.
    #[inline(always)]
    pub fn starts_with(&self, other: &Self) -> bool {
        let place = |view: &Scattered| (view.first_item, view.start, Arc::as_ptr(&view.plan));
        match (self.scattered(), other.scattered()) {
            (Some(own), Some(other)) => place(own) == place(other),
            _ => self.base == other.base,
        }
    }

    /// The `len` packed bytes from `at`.
    #[inline(always)]
    pub fn slice(&self, at: usize, len: usize) -> Self {
        #[inline(never)]
        fn part(whole: &Scattered, at: usize, len: usize) -> Buffer {
            Buffer::of_scattered(Scattered { plan: whole.plan.clone(), start: whole.start + at, ..*whole }, len)
        }
        self.check(at, len);
        match self.scattered() {
            None => Self { base: self.base.wrapping_add(at), len_and_flag: len },
            Some(whole) => part(whole, at, len),
        }
    }

    #[inline(always)]
    fn check(&self, at: usize, len: usize) {
        assert!(at <= self.len() && len <= self.len() - at, "a range beyond the end of a buffer");
    }

    /// Copies all of `source` to this buffer, `at` packed bytes in. Copying a view onto itself does nothing.
    #[inline(always)]
    pub fn write(&self, at: usize, source: &Self) {
        self.check(at, source.len());
        if self.is_scattered() || source.is_scattered() {
            copy_scattered(source.lend(), 0, self.lend(), at, source.len());
        } else if !ptr::eq(self.base.wrapping_add(at), source.base) {
            // SAFETY: both ranges are within their buffers.
            unsafe { copy_bytes(source.base, self.base.wrapping_add(at), source.len()) }
        }
    }

    /// Fills `target` from this buffer, starting `at` packed bytes in.
    #[inline(always)]
    pub fn read(&self, at: usize, target: &Self) {
        self.check(at, target.len());
        if self.is_scattered() || target.is_scattered() {
            copy_scattered(self.lend(), at, target.lend(), 0, target.len());
        } else {
            // SAFETY: both ranges are within their buffers.
            unsafe { copy_bytes(self.base.wrapping_add(at), target.base, target.len()) }
        }
    }

    /// Copies `bytes` to this buffer, `at` packed bytes in.
    #[inline(always)]
    pub fn write_bytes(&self, at: usize, bytes: &[u8]) {
        // SAFETY: the view is only read, and only during this call.
        self.write(at, &unsafe { Self::from_bytes(bytes.as_ptr().cast_mut(), bytes.len()) });
    }

    /// The `N` packed bytes from `at`.
    #[inline(always)]
    pub fn read_array<const N: usize>(&self, at: usize) -> [u8; N] {
        let mut bytes = [0; N];
        // SAFETY: the view is used only during this call.
        self.read(at, &unsafe { Self::from_bytes(bytes.as_mut_ptr(), N) });
        bytes
    }

    /// The packed bytes, of which there are at most 16, as a little-endian number.
    #[inline(always)]
    pub fn to_number(&self) -> u128 {
        let mut bytes = [0; 16];
        // SAFETY: the view is used only during this call.
        unsafe { Self::from_bytes(bytes.as_mut_ptr(), bytes.len()) }.write(0, self);
        u128::from_le_bytes(bytes)
    }

    /// The packed bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes);
        bytes
    }

    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        bytes.reserve(self.len());
        // SAFETY: the view is of the room just reserved, which the copy fills.
        unsafe {
            self.read(0, &Self::from_bytes(bytes.as_mut_ptr().add(bytes.len()), self.len()));
            bytes.set_len(bytes.len() + self.len());
        }
    }
}

/// Copies `len` bytes between ranges that the caller has checked, of which at least one has gaps.
#[inline(never)]
fn copy_scattered(source: ManuallyDrop<Buffer>, from: usize, target: ManuallyDrop<Buffer>, to: usize, len: usize) {
    const STAGE: usize = 8192;
    match (source.scattered(), target.scattered()) {
        _ if len == 0 || (from == to && source.starts_with(&target)) => {}
        // SAFETY: both ranges are within their buffers.
        (None, Some(Scattered { first_item, plan, start })) => unsafe {
            Cursor::<false> { memory: *first_item, packed: source.base.add(from) }.copy(plan, start + to, len);
        },
        // SAFETY: as above.
        (Some(Scattered { first_item, plan, start }), None) => unsafe {
            Cursor::<true> { memory: *first_item, packed: target.base.add(to) }.copy(plan, start + from, len);
        },
        _ => {
            let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
            for done in (0..len).step_by(STAGE) {
                // SAFETY: the stage outlives this view of it.
                let stage = unsafe { Buffer::from_bytes(stage.as_mut_ptr().cast(), STAGE.min(len - done)) };
                source.read(from + done, &stage);
                target.write(to + done, &stage);
            }
        }
    }
}
