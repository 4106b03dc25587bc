//! The MPI 5.0 standard ABI (chapter 20).

use crate::c;
pub use crate::c::{COMM_DUP_FN, T_PVAR_ALL_HANDLES, UNWEIGHTED, WEIGHTS_EMPTY};

pub const ABI: tutti_job::Abi = tutti_job::Abi::Standard;
pub const VERSION: [i64; 2] = [c::ABI_VERSION, c::ABI_SUBVERSION];

pub type CHandle = usize;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CStatus {
    pub source: i32,
    pub tag: i32,
    pub error: i32,
    /// The low and the high half of the bytes, then whether it was cancelled.
    private: [u32; 5],
}

impl CStatus {
    pub fn bytes(&self) -> usize {
        self.private[0] as usize | (self.private[1] as usize) << 32
    }

    pub fn is_cancelled(&self) -> bool {
        self.private[2] != 0
    }

    #[inline(always)]
    pub fn set_private(&mut self, bytes: usize, cancelled: bool) {
        self.private[..3].copy_from_slice(&[bytes as u32, (bytes >> 32) as u32, cancelled.into()]);
    }
}
