//! The procedures that have no C function behind them. The table of exports gives them their names.

use super::Reference;
use super::arguments::report;
use crate::abi::CStatus;

#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_copy_attribute(
    _object: Reference,
    _keyval: Reference,
    _state: Reference,
    value: &i64,
    copy: &mut i64,
    flag: &mut i32,
    ierror: &mut i32,
) {
    (*copy, *flag, *ierror) = (*value, 1, 0);
}

#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_copy_integer_attribute(
    _object: Reference,
    _keyval: Reference,
    _state: Reference,
    value: &i32,
    copy: &mut i32,
    flag: &mut i32,
    ierror: &mut i32,
) {
    (*copy, *flag, *ierror) = (*value, 1, 0);
}

#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_drop_attribute(
    _object: Reference,
    _keyval: Reference,
    _state: Reference,
    _value: Reference,
    _copy: Reference,
    flag: &mut i32,
    ierror: &mut i32,
) {
    (*flag, *ierror) = (0, 0);
}

#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_delete_attribute(_: Reference, _: Reference, _: Reference, _: Reference, ierror: &mut i32) {
    *ierror = 0;
}

/// Only its address matters, which must differ from every other callback's.
#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_no_conversion() {
    crate::process::abort(
        crate::c::ERR_ARG,
        "MPI_CONVERSION_FN_NULL is for passing to MPI_Register_datarep, not for calling",
    )
}

/// All that `MPI_F_sync_reg` needs is to be a call that the compiler can't see into.
#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_sync() {}

#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_copy_status(from: &CStatus, to: &mut CStatus, ierror: Option<&mut i32>) {
    *to = *from;
    report(ierror, 0);
}

#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_eq(left: &i32, right: &i32) -> i32 {
    (left == right).into()
}

#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_ne(left: &i32, right: &i32) -> i32 {
    (left != right).into()
}

/// `MPI_Sizeof`, for each type. Complex types are named for the bits of one part.
macro_rules! sizes {
    ($($name:ident $bytes:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("tutti_fortran_size_of_", stringify!($name)))]
            extern "C" fn size_of(_: Reference, size: &mut i32, ierror: Option<&mut i32>) {
                *size = $bytes;
                report(ierror, 0);
            }
        };
    )*};
}

sizes!(character 1 logical 4 int8 1 int16 2 int32 4 int64 8 real32 4 real64 8 real128 16 complex32 8 complex64 16 complex128 32);

#[cfg(feature = "vendor")]
#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_assign_handle(from: &i32, to: &mut i32) {
    *to = *from;
}

#[cfg(feature = "vendor")]
#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_assign_status(from: &CStatus, to: &mut CStatus) {
    *to = *from;
}
