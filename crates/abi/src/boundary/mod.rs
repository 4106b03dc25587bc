//! Everything that touches the program's memory or calls its code.
//!
//! Only the generated entry points make these types. Each wraps a pointer that the caller vouched for by making the
//! MPI call, so using one is safe for as long as the standard says that the argument is in use.

mod attributes;
mod buffers;
mod callbacks;
mod caller;
pub mod check;
mod pointers;
mod sections;

use std::ffi::c_int;
use std::os::fd::{BorrowedFd, OwnedFd};

pub use attributes::{Attribute, AttributeFunctions};
pub use buffers::{Items, Parts, Typed, Varying, with_room};
pub use callbacks::*;
pub use caller::Trail;
pub use pointers::{Address, Array, Out, StatusOut, TextOut, Unsized, Value};
pub use sections::{Axis, Section};

use crate::handles::Handle;

/// An argument with its name, for error messages.
#[derive(Clone, Copy, Debug)]
pub struct Named<T>(pub &'static str, pub T);

/// What a callback is written in, or an attribute was set from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Fortran,
    /// Through the routines of MPI-1, whose attributes are default integers.
    OldFortran,
}

impl Language {
    /// Handles differ in width, and on a little-endian machine one variable serves for all.
    fn handle(self, handle: Handle) -> u64 {
        if self == Self::C { handle.to_c() } else { handle.to_fortran() as u64 }
    }
}

/// `len` bytes for the program, which gives them back to [`Address::free`]. `alignment` is a power of two, at least 8.
pub fn allocate(len: usize, alignment: usize) -> Option<usize> {
    let mut memory = std::ptr::null_mut();
    // SAFETY: it only writes the pointer.
    (unsafe { libc::posix_memalign(&mut memory, alignment, len.max(1)) } == 0).then_some(memory as usize)
}

/// A copy of one of the program's descriptors.
pub fn duplicate(descriptor: c_int) -> std::io::Result<OwnedFd> {
    // SAFETY: it is only duplicated, which fails harmlessly if it is closed. Any negative number is closed.
    unsafe { BorrowedFd::borrow_raw(if descriptor < 0 { c_int::MAX } else { descriptor }) }.try_clone_to_owned()
}
