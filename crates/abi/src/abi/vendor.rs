//! What MPICH's ABI and Open MPI's have in common. The table of exports gives these functions their vendors' names.

use super::CHandle;
use crate::c;

/// What `MPI_Abi_get_version` must answer outside the standard ABI.
pub const VERSION: [i64; 2] = [-1, -1];
/// No program passes this: `MPI_COMM_DUP_FN` is the real function below.
pub const COMM_DUP_FN: usize = 1;

#[unsafe(no_mangle)]
extern "C" fn tutti_copy_attribute(
    _: CHandle,
    _: i32,
    _: usize,
    value: usize,
    copy: &mut usize,
    flag: &mut i32,
) -> i32 {
    (*copy, *flag) = (value, 1);
    0
}

#[unsafe(no_mangle)]
extern "C" fn tutti_drop_attribute(_: CHandle, _: i32, _: usize, _: usize, _: usize, flag: &mut i32) -> i32 {
    *flag = 0;
    0
}

#[unsafe(no_mangle)]
extern "C" fn tutti_succeed() -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn tutti_not_offered() -> i32 {
    let text = "Tutti doesn't offer this; have the program use the standard's functions";
    crate::raise::raise(
        "a vendor's extension",
        crate::raise::Blame::Process,
        crate::error::Error::new(c::ERR_UNSUPPORTED_OPERATION, text),
    )
}
