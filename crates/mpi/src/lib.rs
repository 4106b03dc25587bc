//! A safe MPI for Rust, straight over Tutti's engine. It needs no C library, and its ranks can share a job with C, Fortran
//! and Python ones.
//!
//! ```
//! use tutti_mpi::Sum;
//!
//! tutti_mpi::run(|world| {
//!     let own: u64 = (1..=100).skip(world.rank()).step_by(world.size()).sum();
//!     assert_eq!(world.all_reduce_one(own, Sum)?, 5050);
//!     Ok(())
//! });
//! ```
//!
//! Start such a program with `mpirun -n 4`, and test it with [`test()`], which needs no launcher.
//!
//! | For | See |
//! |---|---|
//! | Joining the job | [`run`], [`Session`] |
//! | Messages and collectives | [`Comm`] |
//! | What can be sent, and reduced | [`Data`](trait@Data), [`Op`] |
//! | Operations that don't wait | [`Comm::start`], [`Comm::scope`], [`Request`] |
//! | Other communicators | [`Comm::split`], [`Group`], [`Grid`], [`Comm::graph`], [`Comm::spawn`] |
//! | Remote memory, and files | [`Window`], [`File`] |

#![deny(missing_docs, unsafe_code)]

mod collectives;
mod comm;
#[allow(unsafe_code)]
mod data;
mod error;
mod file;
mod group;
mod harness;
mod messages;
#[allow(unsafe_code)]
mod op;
mod plans;
#[allow(unsafe_code)]
mod request;
mod runtime;
mod session;
mod spawn;
mod topology;
mod wakers;
#[allow(unsafe_code)]
mod window;

pub use collectives::Root;
pub use comm::Comm;
pub use data::{Data, Integer, Number};
#[doc(hidden)]
pub use data::{Field, Layout};
pub use error::{Error, ErrorKind, Result};
pub use file::File;
pub use group::Group;
pub use harness::test;
pub use messages::{Any, Source, Status, Tag};
pub use op::{BitAnd, BitOr, BitXor, Builtin, Commutative, Max, Min, Op, Product, Sum};
pub use request::{Request, Start};
pub use session::{AnyError, Session, run};
pub use spawn::parent;
pub use topology::Grid;
pub use tutti_mpi_derive::Data;
pub use window::{Epoch, Window};
