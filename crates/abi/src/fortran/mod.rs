//! Tutti's Fortran interface, a thin layer over its C one.
//!
//! Fortran passes everything by reference, and the lengths of strings last. Statuses, and arrays of integers and
//! logicals, are laid out as in C, and so go through untouched.
//!
//! The safety of each function here rests on its caller keeping the standard's rules for its arguments.

mod arguments;
mod descriptor;
mod procedures;
mod text;

type Reference = *mut std::ffi::c_void;

#[allow(unused, non_snake_case, clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod generated {
    use std::ffi::c_void;

    use super::Reference;
    use super::{arguments::*, descriptor::*, text::*};
    use crate::abi::{CHandle, CStatus};
    use crate::boundary::Language;
    use crate::raise::{Blame, raise};
    use crate::{c, entry_points};

    include!(concat!(env!("OUT_DIR"), "/fortran.rs"));
}
