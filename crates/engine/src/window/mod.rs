//! One-sided communication (MPI 5.0, chapter 12).
//!
//! A [`Space`] carries out operations, and a [`Window`] adds the epochs that say when a program may.

mod access;
#[allow(unsafe_code)]
mod atomics;
mod construct;
mod epochs;
mod exposure;
mod fault;
mod gate;
mod habit;
mod locks;
mod space;

pub use self::access::{Access, Change, Target};
pub use self::construct::Memory;
pub use self::epochs::Window;
pub(crate) use self::exposure::Exposure;
pub use self::fault::WindowFault;
pub(crate) use self::habit::Habit;
pub use self::locks::LockKind;
pub(crate) use self::locks::sign_guards;
pub use self::space::Space;
