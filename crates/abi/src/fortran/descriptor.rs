//! Buffers that come as array descriptors.

use super::Reference;
use super::arguments::buffer;
use crate::boundary::{Axis, Section};
use crate::c;
use crate::error::{Error, Result};

/// Every kind starts with the address of the first element, and is followed by three words for each dimension.
pub trait Descriptor: Sized {
    fn element_len(&self) -> usize;
    fn rank(&self) -> u8;
    fn axis(&self, dimension: [isize; 3]) -> Axis;
}

/// As in `libgfortran.h`, since GCC 8.
#[repr(C)]
pub struct Gfortran {
    first: Reference,
    offset: isize,
    element_len: usize,
    version: i32,
    rank: u8,
    kind_and_attributes: [u8; 3],
    /// The bytes that strides count in.
    span: isize,
}

impl Descriptor for Gfortran {
    fn element_len(&self) -> usize {
        self.element_len
    }

    fn rank(&self) -> u8 {
        self.rank
    }

    fn axis(&self, [stride, lower, upper]: [isize; 3]) -> Axis {
        Axis { count: (upper - lower + 1).max(0) as usize, step: stride * self.span }
    }
}

/// `CFI_cdesc_t`, as in gfortran's `ISO_Fortran_binding.h`.
#[repr(C)]
pub struct Interoperable {
    first: Reference,
    element_len: usize,
    version: i32,
    rank: u8,
    kind_and_attributes: [u8; 3],
}

impl Descriptor for Interoperable {
    fn element_len(&self) -> usize {
        self.element_len
    }

    fn rank(&self) -> u8 {
        self.rank
    }

    fn axis(&self, [_lower, extent, step]: [isize; 3]) -> Axis {
        Axis { count: extent.max(0) as usize, step }
    }
}

/// The bytes of an element, and the axes. An array of assumed size counts as empty: neither has gaps.
#[inline(always)]
unsafe fn shape<D: Descriptor>(argument: Reference) -> (usize, impl Iterator<Item = Axis>) {
    let descriptor = argument.cast::<D>();
    // SAFETY: the caller's descriptor, with its dimensions.
    unsafe {
        let axis = move |at: u8| (*descriptor).axis(descriptor.add(1).cast::<[isize; 3]>().add(at.into()).read());
        ((*descriptor).element_len(), (0..(*descriptor).rank()).map(axis))
    }
}

#[inline(always)]
unsafe fn has_gaps<D: Descriptor>(argument: Reference) -> bool {
    // SAFETY: the caller's descriptor.
    let ((mut run, axes), mut has_gaps) = (unsafe { shape::<D>(argument) }, false);
    for Axis { count, step } in axes {
        has_gaps |= count > 1 && step != run as isize;
        run *= count;
    }
    has_gaps && run > 0
}

#[inline(always)]
pub unsafe fn first_element(argument: Reference) -> usize {
    // SAFETY: the caller's descriptor.
    buffer(unsafe { argument.cast::<Reference>().read() })
}

pub unsafe fn require_contiguous<D: Descriptor>(name: &str, argument: Reference) -> Result<()> {
    // SAFETY: the caller's descriptor.
    if unsafe { has_gaps::<D>(argument) } {
        return Err(Error::invalid(c::ERR_BUFFER, name, "an array section with gaps", "contiguous"));
    }
    Ok(())
}

/// A buffer that may have gaps.
pub struct Described {
    first: usize,
    section: Option<Section>,
}

impl Described {
    #[inline(always)]
    pub unsafe fn new<D: Descriptor>(argument: Reference) -> Self {
        #[inline(never)]
        unsafe fn section<D: Descriptor>(argument: Reference) -> Section {
            // SAFETY: the caller's descriptor, and the memory that it describes.
            unsafe {
                let (element_len, axes) = shape::<D>(argument);
                Section::new(first_element(argument) as *mut u8, element_len, axes)
            }
        }
        // SAFETY: as above.
        unsafe {
            Self { first: first_element(argument), section: has_gaps::<D>(argument).then(|| section::<D>(argument)) }
        }
    }

    #[inline(always)]
    pub fn pass(&self) -> usize {
        self.section.as_ref().map_or(self.first, Section::stand_in)
    }
}
