//! Fortran's array sections with gaps, which MPI uses as if they had none (MPI 5.0, section 19.1.12).
//!
//! C has only an address for a buffer. So for the length of one call, a section is given an address in the kernel's
//! half, where no real buffer is, and whatever is made of that address becomes a view of the section itself. Thus every
//! routine takes sections, with any datatype, and nothing is copied.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use tutti_datatype::{Buffer, Datatype, Predefined, Stride};

use crate::c;
use crate::error::{Error, Result};

/// Stand-ins are among the last this many addresses.
pub(super) const ROOM: usize = 1 << 48;
/// Each is in the middle of this many, so that displacements from it stay inside.
const ROOM_OF_ONE: usize = 1 << 42;

thread_local! {
    /// The sections of the calls under way: the first element of each, and a type that has its bytes.
    static IN_USE: RefCell<Vec<(*mut u8, Arc<Datatype>)>> = const { RefCell::new(Vec::new()) };
}

pub struct Axis {
    pub count: usize,
    /// In bytes.
    pub step: isize,
}

/// They must be dropped in the reverse of the order in which they were made, as variables are.
pub struct Section {
    index: usize,
    on_one_thread: PhantomData<*const ()>,
}

impl Section {
    /// # Safety
    /// The elements keep the promise described on [`Buffer`].
    pub unsafe fn new(first: *mut u8, element_len: usize, axes: impl Iterator<Item = Axis>) -> Self {
        let element = Datatype::contiguous(element_len, Datatype::predefined(Predefined::Byte));
        let layout = axes.fold(element, |inner, Axis { count, step }| Datatype::vector(count, 1, step, &inner?));
        let layout = layout.expect("an array fits in memory");
        layout.commit();
        IN_USE.with_borrow_mut(|in_use| {
            in_use.push((first, layout));
            Self { index: in_use.len() - 1, on_one_thread: PhantomData }
        })
    }

    #[inline(never)]
    pub fn stand_in(&self) -> usize {
        assert!(self.index < ROOM / ROOM_OF_ONE - 1, "callbacks are nested too deeply");
        ROOM.wrapping_neg() + self.index * ROOM_OF_ONE + ROOM_OF_ONE / 2
    }
}

impl Drop for Section {
    #[inline(never)]
    fn drop(&mut self) {
        IN_USE.with_borrow_mut(|in_use| in_use.truncate(self.index));
    }
}

/// A place in a section.
pub(super) struct Place {
    first: *mut u8,
    layout: Arc<Datatype>,
    /// In bytes, not counting the gaps.
    offset: isize,
}

impl Place {
    /// The place that `address` stands for, if it is a stand-in.
    #[inline]
    pub fn at(address: usize) -> Option<Self> {
        let within = address.checked_sub(ROOM.wrapping_neg())?;
        let (first, layout) = IN_USE.with_borrow(|in_use| in_use.get(within / ROOM_OF_ONE).cloned())?;
        Some(Self { first, layout, offset: (within % ROOM_OF_ONE) as isize - (ROOM_OF_ONE / 2) as isize })
    }

    /// `count` items from here on. `name` is that of the argument.
    pub fn items(&self, name: &str, count: usize, datatype: &Datatype) -> Result<Buffer> {
        let (len, room) = (datatype.bytes_in(count)?, self.layout.size());
        if len == 0 {
            return Ok(Buffer::EMPTY);
        }
        // SAFETY: this view is not used. Making it checks the type and says whether the items have gaps.
        let packed = unsafe { Buffer::from_items(std::ptr::null_mut(), count, datatype) }?;
        let span = datatype.span(count).ok_or(tutti_datatype::Error::TooLarge)?;
        let (start, end) = (span.start.saturating_add(self.offset), span.end.saturating_add(self.offset));
        if start < 0 || end as usize > room {
            let text = format_args!(
                "{name} is an array section of {room} bytes, but the call uses bytes {start} to {end} of it"
            );
            return Err(Error::new(c::ERR_BUFFER, format_args!("{text}; check the count and the datatype")));
        }
        if packed.contiguous().is_some() {
            // SAFETY: the promise made for the section.
            return Ok(unsafe { Buffer::from_items(self.first, 1, &self.layout) }?.slice(start as usize, len));
        }
        let in_memory = |run: Stride| {
            run.offsets().flat_map(move |at| self.layout.strides(0, at as usize..at as usize + run.len, usize::MAX))
        };
        let strides: Vec<_> =
            datatype.strides(self.offset, 0..len, usize::MAX).into_iter().flat_map(in_memory).collect();
        let (lowest, extent) = (self.layout.true_lower_bound(), self.layout.true_extent() as usize);
        // SAFETY: the promise made for the section, of which alone the view is narrowed to parts.
        let whole = unsafe {
            Buffer::from_items(self.first.wrapping_offset(lowest), extent, Datatype::predefined(Predefined::Byte))
        }?;
        Ok(whole.select(lowest, &strides).expect("the strides are the section's"))
    }
}
