//! Open MPI's ABI.

pub use crate::c::{T_PVAR_ALL_HANDLES, UNWEIGHTED, WEIGHTS_EMPTY};
use crate::{c, process};

pub const ABI: tutti_job::Abi = tutti_job::Abi::OpenMpi;

pub type CHandle = usize;

/// One that Fortran passes is aligned as an integer only.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct CStatus {
    pub source: i32,
    pub tag: i32,
    pub error: i32,
    cancelled: i32,
    bytes: usize,
}

impl CStatus {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled != 0
    }

    #[inline(always)]
    pub fn set_private(&mut self, bytes: usize, cancelled: bool) {
        (self.bytes, self.cancelled) = (bytes, cancelled.into());
    }
}

#[unsafe(no_mangle)]
extern "C" fn tutti_refuse_cxx_binding() {
    let problem = "the program uses the classes of namespace MPI, which MPI 3.0 removed; call the C functions instead";
    process::abort(c::ERR_UNSUPPORTED_OPERATION, &format!("{}: {problem}", process::who()))
}
