//! Handles in an ABI where each is one number, in C, in Fortran and in the library.

use crate::handles::Handle;

impl Handle {
    #[inline(always)]
    pub fn from_c(value: u64) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn of_comm(value: u64) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn to_c(self) -> u64 {
        self.0
    }

    /// The first argument is the null handle of the kind that is meant.
    #[inline(always)]
    pub fn from_fortran(_: Self, value: i32) -> Self {
        Self((value as u32).into())
    }

    #[inline(always)]
    pub fn to_fortran(self) -> i32 {
        self.0 as i32
    }
}
