//! MPICH's ABI.

use crate::handles::Handle;

pub const ABI: tutti_job::Abi = tutti_job::Abi::Mpich;

pub type CHandle = u32;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CStatus {
    bytes_low: u32,
    bytes_high_and_cancelled: u32,
    pub source: i32,
    pub tag: i32,
    pub error: i32,
}

impl CStatus {
    pub fn bytes(&self) -> usize {
        self.bytes_low as usize | (self.bytes_high_and_cancelled as usize >> 1) << 32
    }

    pub fn is_cancelled(&self) -> bool {
        self.bytes_high_and_cancelled & 1 != 0
    }

    #[inline(always)]
    pub fn set_private(&mut self, bytes: usize, cancelled: bool) {
        (self.bytes_low, self.bytes_high_and_cancelled) =
            (bytes as u32, ((bytes >> 32) as u32) << 1 | u32::from(cancelled));
    }
}

// Programs read these special pointers from variables, so any address that is not real memory will do.
pub const UNWEIGHTED: usize = 10;
pub const WEIGHTS_EMPTY: usize = 11;
pub const T_PVAR_ALL_HANDLES: Handle = Handle(1);

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: usize = UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: usize = WEIGHTS_EMPTY;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: u64 = T_PVAR_ALL_HANDLES.0;
