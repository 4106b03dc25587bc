//! Numbers, handles and special addresses, on their way to C and back.

use std::ptr;

use smallvec::SmallVec;
use tutti_engine::coll::NeighborExchange;

use super::Reference;
use super::generated::{
    is_bottom, is_buffer_automatic, is_errcodes_ignore, is_in_place, is_status_ignore, is_statuses_ignore,
    is_unweighted, is_weights_empty,
};
use crate::abi::{self, CHandle};
use crate::c;
use crate::handles::{Entry, Handle, Object};
use crate::objects::CommObject;

/// `ierror` is optional in `mpi_f08`.
#[inline(always)]
pub fn report(ierror: Option<&mut i32>, code: i32) {
    if let Some(ierror) = ierror {
        *ierror = code;
    }
}

#[inline(always)]
pub unsafe fn integer(argument: Reference) -> i32 {
    // SAFETY: the caller's integer.
    unsafe { argument.cast::<i32>().read() }
}

#[inline(always)]
pub unsafe fn long(argument: Reference) -> i64 {
    // SAFETY: the caller's integer, which in a common block need not be aligned.
    unsafe { argument.cast::<i64>().read_unaligned() }
}

/// `null` is the null handle of its kind, here and below.
#[inline(always)]
pub unsafe fn handle(null: Handle, argument: Reference) -> Handle {
    // SAFETY: the caller's handle.
    Handle::from_fortran(null, unsafe { integer(argument) })
}

/// In MPICH's ABI, each predefined keyval is one more than in C.
#[cfg(feature = "mpich")]
pub unsafe fn mpichs_keyval(argument: Reference) -> i32 {
    // SAFETY: the caller's keyval.
    let keyval = unsafe { integer(argument) };
    if keyval >= 1 << 30 { (keyval - 1) | 1 } else { keyval }
}

#[inline(always)]
pub fn buffer(argument: Reference) -> usize {
    match argument {
        _ if is_bottom(argument) => c::BOTTOM,
        _ if is_in_place(argument) => c::IN_PLACE,
        _ if is_buffer_automatic(argument) => c::BUFFER_AUTOMATIC,
        _ => argument as usize,
    }
}

#[inline(always)]
pub fn status(argument: Reference) -> usize {
    if is_status_ignore(argument) || is_statuses_ignore(argument) { c::STATUS_IGNORE } else { argument as usize }
}

pub fn weights(argument: Reference) -> usize {
    match argument {
        _ if is_unweighted(argument) => abi::UNWEIGHTED,
        _ if is_weights_empty(argument) => abi::WEIGHTS_EMPTY,
        _ => argument as usize,
    }
}

pub fn error_codes(argument: Reference) -> usize {
    if is_errcodes_ignore(argument) { c::ERRCODES_IGNORE } else { argument as usize }
}

/// C has null for `MPI_CONVERSION_FN_NULL`. An executable may give each name of a function its own address.
pub fn callback(argument: Reference) -> usize {
    unsafe extern "C" {
        fn mpi_conversion_fn_null_();
        fn mpi_conversion_fn_null_f08_();
        fn mpi_conversion_fn_null_c_f08_();
        #[cfg(feature = "vendor")]
        fn __mpi_f08_callbacks_MOD_mpi_conversion_fn_null();
        #[cfg(feature = "vendor")]
        fn __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c();
    }
    let nulls: &[unsafe extern "C" fn()] = &[
        mpi_conversion_fn_null_,
        mpi_conversion_fn_null_f08_,
        mpi_conversion_fn_null_c_f08_,
        #[cfg(feature = "vendor")]
        __mpi_f08_callbacks_MOD_mpi_conversion_fn_null,
        #[cfg(feature = "vendor")]
        __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c,
    ];
    if nulls.iter().any(|&null| null as usize == argument as usize) { 0 } else { argument as usize }
}

/// Turns `count` of C's indices into Fortran's.
#[inline(always)]
pub unsafe fn count_from_one(indices: Reference, count: i32) {
    for at in 0..count.max(0) as usize {
        // SAFETY: the caller's array, of which C has set that many.
        let index = unsafe { &mut *indices.cast::<i32>().add(at) };
        *index = index.wrapping_add((i64::from(*index) != c::UNDEFINED).into());
    }
}

/// The C function will report a bad communicator, before it looks at the arrays whose lengths come from this.
unsafe fn communicator<'call>(comm: Reference) -> Option<&'call Entry<CommObject>> {
    // SAFETY: the caller's handle.
    CommObject::find(unsafe { handle(c::COMM_NULL, comm) })
}

pub unsafe fn peers(comm: Reference) -> i64 {
    // SAFETY: the caller's handle.
    unsafe { communicator(comm) }.map_or(0, |comm| comm.peers().size() as i64)
}

/// How many sources, and how many destinations.
pub unsafe fn neighbors(comm: Reference) -> (i64, i64) {
    // SAFETY: the caller's handle.
    let exchange = unsafe { communicator(comm) }.and_then(|comm| NeighborExchange::on(comm).ok());
    exchange.map_or((0, 0), |exchange| (exchange.sources() as i64, exchange.destinations() as i64))
}

pub unsafe fn is_root(root: Reference, comm: Reference) -> bool {
    // SAFETY: the caller's arguments.
    unsafe { communicator(comm).is_some_and(|comm| comm.rank() as i64 == integer(root).into()) }
}

/// An argument that matters only at the root, or null elsewhere, where it may hold anything.
pub unsafe fn at_root(argument: Reference, root: Reference, comm: Reference) -> Reference {
    // SAFETY: the caller's arguments.
    if unsafe { is_root(root, comm) } { argument } else { ptr::null_mut() }
}

/// What C has left alone may be a constant, which can't be written.
#[inline(always)]
unsafe fn update(place: *mut i32, value: i32) {
    // SAFETY: the caller's integer.
    unsafe {
        if place.read() != value {
            place.write(value);
        }
    }
}

/// A handle that C may set. Where C's has 32 bits, it uses the low half, which comes first.
pub struct OneHandle {
    place: *mut i32,
    given: u64,
    in_c: u64,
}

impl OneHandle {
    /// It starts as a value that is no handle in any ABI.
    #[inline(always)]
    pub unsafe fn unset(argument: Reference) -> Self {
        Self { place: argument.cast(), given: 1, in_c: 1 }
    }

    #[inline(always)]
    pub unsafe fn new(null: Handle, argument: Reference) -> Self {
        // SAFETY: the caller's handle.
        let given = unsafe { handle(null, argument) }.to_c();
        Self { place: argument.cast(), given, in_c: given }
    }

    #[inline(always)]
    pub fn pass(&mut self) -> *mut u64 {
        &mut self.in_c
    }

    #[inline(always)]
    pub fn store(self) {
        if self.in_c != self.given {
            // SAFETY: the caller's handle.
            unsafe { self.place.write(Handle::from_c(self.in_c).to_fortran()) }
        }
    }
}

/// An array of handles, which is copied unless C's have the size of Fortran's.
pub struct Handles {
    first: *mut i32,
    in_c: SmallVec<[CHandle; 16]>,
}

const HANDLES_ARE_ALIKE: bool = size_of::<CHandle>() == size_of::<i32>();

impl Handles {
    #[inline(always)]
    pub unsafe fn new(null: Handle, argument: Reference, len: impl FnOnce() -> i64) -> Self {
        let (first, len) = (argument.cast::<i32>(), if HANDLES_ARE_ALIKE { 0 } else { len().max(0) as usize });
        // SAFETY: the caller's array, which the standard says has that many.
        let in_c = (0..len).map(|at| unsafe { handle(null, first.add(at).cast()) }.to_c() as CHandle).collect();
        Self { first, in_c }
    }

    #[inline(always)]
    pub fn pass(&mut self) -> *mut CHandle {
        if HANDLES_ARE_ALIKE { self.first.cast() } else { self.in_c.as_mut_ptr() }
    }

    #[inline(always)]
    pub fn store(&self) {
        for (at, &in_c) in self.in_c.iter().enumerate() {
            // SAFETY: as when it was read.
            unsafe { update(self.first.add(at), Handle::from_c(in_c as u64).to_fortran()) }
        }
    }
}

/// Default integers, where MPI-1's routines have them for C's addresses. Differences of addresses survive that.
pub struct Widened {
    first: *mut i32,
    in_c: Vec<i64>,
}

impl Widened {
    pub unsafe fn new(argument: Reference, len: i64) -> Self {
        let first = argument.cast::<i32>();
        // SAFETY: the caller's array, which the standard says has that many.
        Self { first, in_c: (0..len).map(|at| unsafe { first.add(at as usize).read() }.into()).collect() }
    }

    pub fn pass(&mut self) -> *mut i64 {
        self.in_c.as_mut_ptr()
    }

    pub fn store(self) {
        for (place, wide) in (0..).map(|at| self.first.wrapping_add(at)).zip(self.in_c) {
            // SAFETY: as when it was read.
            unsafe { update(place, wide as i32) }
        }
    }
}
