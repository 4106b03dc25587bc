//! Tutti's C interface: convert, check, call, convert back. Nothing here knows of algorithms or transports.
//!
//! The entry points are generated from the table in the api crate. They turn raw arguments into the types of
//! [`boundary`], after which [`calls`] is safe code. One build serves one ABI, whose facts are in [`abi`] and [`c`].

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod abi;
#[allow(unsafe_code)]
mod boundary;
mod calls;
mod checker;
mod error;
#[allow(unsafe_code)]
mod fortran;
#[allow(unsafe_code)]
mod handles;
mod narrator;
mod objects;
mod observer;
mod process;
mod raise;
mod recorder;

/// The ABI's constants, without `MPI_`.
#[allow(dead_code, unsafe_code, reason = "it has every constant of the standard, some of them addresses")]
mod c {
    use crate::handles::Handle;

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

/// Each function's safety rests on its caller keeping the standard's rules for its arguments.
#[allow(unsafe_code, unused, non_snake_case, clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod entry_points {
    use std::ffi::c_void;

    use crate::abi::{CHandle, CStatus};
    use crate::boundary::*;
    use crate::error::{Error, Result};
    use crate::handles::Handle;
    use crate::objects::{Errhandler, FileObject, GroupObject, Info, OpObject, Session, TypeObject, WindowObject};
    use crate::observer::{self, Arguments, Memory};
    use crate::raise::{Blame, raise};
    use crate::{c, calls};

    #[inline(always)]
    fn attempt(work: impl FnOnce() -> Result<()>) -> Result<()> {
        work()
    }

    include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
}
