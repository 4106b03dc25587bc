//! A view of memory as a stream of packed bytes.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use crate::copy::{Cursor, copy_bytes};
use crate::device::{self, Failure, Residence};
use crate::plan::Plan;
use crate::strides::strides_of;
use crate::{Datatype, Result, Stride};

/// A range of the packed form of some typed memory, which the buffer neither owns nor borrows.
///
/// Whoever makes one promises that the memory outlives every use of it and of its clones, and that it is written only
/// if it is writable. That promise is what lets the methods here, and the layers above, be safe code.
///
/// It is two words, so it travels in registers.
#[derive(Debug)]
pub struct Buffer {
    /// The first byte or, with [`INDIRECT`], a counted reference to an [`Indirect`].
    base: *mut u8,
    len_and_flag: usize,
}

const INDIRECT: usize = 1 << (usize::BITS - 1);

/// Items that have gaps or are on a device, from `start` packed bytes in.
#[derive(Clone)]
struct Indirect {
    first_item: *mut u8,
    /// Without one there are no gaps, and `start` is 0.
    plan: Option<Arc<Plan>>,
    start: usize,
    residence: Option<Arc<Residence>>,
}

// SAFETY: the maker's promise covers whichever thread carries out the operation.
unsafe impl Send for Buffer {}
// SAFETY: as above; the view itself is never changed through a shared reference.
unsafe impl Sync for Buffer {}
// SAFETY: as for the buffers that refer to it.
unsafe impl Send for Indirect {}
// SAFETY: as above.
unsafe impl Sync for Indirect {}

impl Clone for Buffer {
    #[inline(always)]
    fn clone(&self) -> Self {
        if self.is_indirect() {
            // SAFETY: this buffer holds a reference.
            unsafe { Arc::increment_strong_count(self.base.cast::<Indirect>()) };
        }
        Self { base: self.base, len_and_flag: self.len_and_flag }
    }
}

impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        unsafe fn release(indirect: *const Indirect) {
            // SAFETY: the caller gives up its reference.
            unsafe { Arc::decrement_strong_count(indirect) }
        }
        if self.is_indirect() {
            // SAFETY: this buffer holds a reference.
            unsafe { release(self.base.cast()) }
        }
    }
}

impl Buffer {
    pub const EMPTY: Self = Self { base: ptr::null_mut(), len_and_flag: 0 };

    /// # Safety
    /// `len` bytes at `base` are in the host's memory, and keep the promise described on [`Buffer`].
    #[inline(always)]
    pub const unsafe fn from_bytes(base: *mut u8, len: usize) -> Self {
        Self { base, len_and_flag: len & !INDIRECT }
    }

    /// Finds out whether the items are on a device.
    ///
    /// # Safety
    /// `count` items of `datatype` at `base` keep the promise described on [`Buffer`].
    #[inline]
    pub unsafe fn from_items(base: *mut u8, count: usize, datatype: &Datatype) -> Result<Self> {
        datatype.bytes_in(count)?;
        let residence = if device::may_be_in_use() { Residence::of(base as usize, count, datatype)? } else { None };
        Self::of_items(base, count, datatype, residence)
    }

    #[inline(always)]
    fn of_items(base: *mut u8, count: usize, datatype: &Datatype, residence: Option<Arc<Residence>>) -> Result<Self> {
        let (compiled, len) = (datatype.compiled()?, datatype.bytes_in(count)?);
        Ok(match compiled.run {
            Some(offset) if len <= datatype.size() || datatype.extent() == datatype.size() as isize => {
                Self::new(base.wrapping_offset(offset), None, residence, len)
            }
            _ => Self::new(base, Some(compiled.array.clone()), residence, len),
        })
    }

    #[inline(always)]
    fn new(first_item: *mut u8, plan: Option<Arc<Plan>>, residence: Option<Arc<Residence>>, len: usize) -> Self {
        if plan.is_none() && residence.is_none() {
            return Self { base: first_item, len_and_flag: len };
        }
        Self::of_indirect(Indirect { first_item, plan, start: 0, residence }, len)
    }

    /// # Safety
    /// `len` bytes at `base` live where this buffer does, and keep the promise described on [`Buffer`].
    pub(crate) unsafe fn beside(&self, base: *mut u8, len: usize) -> Self {
        Self::new(base, None, self.residence().cloned(), len)
    }

    /// Gives `work` uninitialised bytes on the host, of which it must keep no view.
    pub(crate) fn with_stage(len: usize, work: impl FnOnce(&Self)) {
        let mut stage = Vec::<u8>::with_capacity(len);
        work(&Self { base: stage.as_mut_ptr(), len_and_flag: len });
    }

    /// Whether this buffer has no gaps, and has the bytes of `span` when it is taken to start at `start`.
    fn holds(&self, start: isize, span: Option<Range<isize>>) -> bool {
        let fits = |span: Range<isize>| span.start >= start && span.end.abs_diff(start) <= self.len();
        self.address().is_some() && span.is_some_and(fits)
    }

    /// `count` items of a committed type from `at` bytes in, if they are all inside.
    pub fn items(&self, at: isize, count: usize, datatype: &Datatype) -> Option<Self> {
        self.holds(at.checked_neg()?, datatype.span(count)).then_some(())?;
        Self::of_items(self.address()?.wrapping_offset(at), count, datatype, self.residence().cloned()).ok()
    }

    /// The bytes that `strides` name, if they are all inside when this buffer is taken to start at `start`.
    pub fn select(&self, start: isize, strides: &[Stride]) -> Option<Self> {
        let add =
            |len: usize, stride: &Stride| self.holds(start, stride.span()).then(|| len.checked_add(stride.bytes()))?;
        let len = strides.iter().try_fold(0, add).filter(|&len| len < INDIRECT)?;
        Some(match strides {
            [] => Self::EMPTY,
            [Stride { offset, count: 1, .. }] => self.slice(offset.abs_diff(start), len),
            _ => {
                let first_item = self.address()?.wrapping_offset(start.wrapping_neg());
                Self::new(first_item, Some(Arc::new(Plan::of_strides(strides))), self.residence().cloned(), len)
            }
        })
    }

    fn of_indirect(indirect: Indirect, len: usize) -> Self {
        Self { base: Arc::into_raw(Arc::new(indirect)).cast_mut().cast(), len_and_flag: len | INDIRECT }
    }

    #[inline(always)]
    fn is_indirect(&self) -> bool {
        self.len_and_flag & INDIRECT != 0
    }

    #[inline(always)]
    fn indirect(&self) -> Option<&Indirect> {
        // SAFETY: this buffer holds a reference.
        self.is_indirect().then(|| unsafe { &*self.base.cast() })
    }

    /// Stands in for `&self` in a call that is not inlined, which would force this buffer out of its registers.
    #[inline(always)]
    pub(crate) fn lend(&self) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self { base: self.base, len_and_flag: self.len_and_flag })
    }

    /// The number of packed bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len_and_flag & !INDIRECT
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The address of the bytes, if they lie side by side in the host's memory.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<*mut u8> {
        (!self.is_indirect()).then_some(self.base)
    }

    /// The same wherever they live, so it may be an address that the host can't use.
    #[inline(always)]
    pub fn address(&self) -> Option<*mut u8> {
        self.indirect().map_or(Some(self.base), |view| view.plan.is_none().then_some(view.first_item))
    }

    #[inline(always)]
    pub(crate) fn residence(&self) -> Option<&Arc<Residence>> {
        self.indirect()?.residence.as_ref()
    }

    #[inline(always)]
    pub fn is_on_device(&self) -> bool {
        self.residence().is_some()
    }

    /// Takes the failure, if a device has had one with this buffer or any other view of the same items.
    #[inline(always)]
    pub fn confirm(&self) -> std::result::Result<(), Failure> {
        self.residence().map_or(Ok(()), |residence| residence.confirm())
    }

    /// As [`Self::strides`] for the `packed` bytes, or as many of them as the `most` strides cover.
    pub(crate) fn strides_in(&self, packed: Range<usize>, most: usize) -> Vec<Stride> {
        match self.indirect() {
            Some(Indirect { first_item, plan: Some(plan), start, .. }) => {
                strides_of(plan, *first_item as isize, start + packed.start..start + packed.end, most)
            }
            _ => Vec::from_iter(
                self.address().map(|first| Stride::run(first as isize + packed.start as isize, packed.len())),
            ),
        }
    }

    /// Where its bytes are, with addresses for offsets.
    pub fn strides(&self) -> Vec<Stride> {
        self.strides_in(0..self.len(), usize::MAX)
    }

    /// Whether both views start at the same byte of the same items.
    #[inline(always)]
    pub fn starts_with(&self, other: &Self) -> bool {
        let place = |view: &Indirect| (view.first_item, view.start, view.plan.as_ref().map(Arc::as_ptr));
        match (self.indirect(), other.indirect()) {
            (Some(own), Some(other)) => place(own) == place(other),
            _ => self.base == other.base,
        }
    }

    /// The `len` packed bytes from `at`.
    #[inline(always)]
    pub fn slice(&self, at: usize, len: usize) -> Self {
        #[inline(never)]
        fn part(whole: &Indirect, at: usize, len: usize) -> Buffer {
            let mut part = whole.clone();
            match part.plan {
                Some(_) => part.start += at,
                None => part.first_item = part.first_item.wrapping_add(at),
            }
            Buffer::of_indirect(part, len)
        }
        self.check(at, len);
        match self.indirect() {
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
        if self.is_indirect() || source.is_indirect() {
            copy_indirect(source.lend(), 0, self.lend(), at, source.len());
        } else if !ptr::eq(self.base.wrapping_add(at), source.base) {
            // SAFETY: both ranges are within their buffers.
            unsafe { copy_bytes(source.base, self.base.wrapping_add(at), source.len()) }
        }
    }

    /// Fills `target` from this buffer, starting `at` packed bytes in.
    #[inline(always)]
    pub fn read(&self, at: usize, target: &Self) {
        self.check(at, target.len());
        if self.is_indirect() || target.is_indirect() {
            copy_indirect(self.lend(), at, target.lend(), 0, target.len());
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

/// Copies `len` bytes between ranges that the caller has checked, of which at least one is indirect.
#[inline(never)]
fn copy_indirect(source: ManuallyDrop<Buffer>, from: usize, target: ManuallyDrop<Buffer>, to: usize, len: usize) {
    const STAGE: usize = 8192;
    match (source.indirect(), target.indirect()) {
        _ if len == 0 || (from == to && source.starts_with(&target)) => {}
        _ if source.is_on_device() || target.is_on_device() => {
            device::copy(&source.slice(from, len), &target.slice(to, len));
        }
        // SAFETY: both ranges are within their buffers.
        (None, Some(Indirect { first_item, plan: Some(plan), start, .. })) => unsafe {
            Cursor::<false> { memory: *first_item, packed: source.base.add(from) }.copy(plan, start + to, len);
        },
        // SAFETY: as above.
        (Some(Indirect { first_item, plan: Some(plan), start, .. }), None) => unsafe {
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
