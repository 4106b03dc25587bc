//! What the tables don't say of the ABI that this build serves.

#[cfg_attr(feature = "mpich", path = "mpich.rs")]
#[cfg_attr(feature = "openmpi", path = "openmpi.rs")]
#[cfg_attr(not(feature = "vendor"), path = "standard.rs")]
mod chosen;
#[cfg_attr(feature = "openmpi", path = "addressed_handles.rs")]
#[cfg_attr(not(feature = "openmpi"), path = "numbered_handles.rs")]
mod handles;
#[cfg(feature = "vendor")]
mod vendor;

pub use chosen::*;
#[cfg(feature = "vendor")]
pub use vendor::{COMM_DUP_FN, VERSION};

std::arch::global_asm!(include_str!(concat!(env!("OUT_DIR"), "/data.s")), options(raw));
