//! MPI type maps compiled to copy plans, and reduction kernels. Nothing here knows of processes.
//!
//! A [`Datatype`] describes where one item's values lie. Committing it compiles a copy plan, and a [`Buffer`] joins
//! that plan to an address: from then on the rest of Tutti sees only a stream of packed bytes.

#![deny(unsafe_code)]

mod array;
#[allow(unsafe_code)]
mod buffer;
#[allow(unsafe_code)]
mod copy;
mod datatype;
pub mod device;
mod error;
mod external;
mod plan;
mod predefined;
#[allow(unsafe_code)]
mod reduce;
mod sequence;
mod signature;
mod strides;
#[allow(unsafe_code)]
mod wide_float;

pub use array::{Distribution, Order, Share, Slab};
pub use buffer::Buffer;
pub use datatype::{Datatype, MAX_DEPTH};
pub use error::{Error, Result};
pub use predefined::{Form, Number, Predefined};
pub use reduce::{Kernel, Op};
pub use sequence::Sequence;
pub use signature::Signature;
pub use strides::Stride;
