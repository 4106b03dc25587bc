//! What each MPI function does, given checked arguments. A function here has the name of the one that it serves, in
//! lower case, and the same parameters less those that the table folds into others.

#![allow(clippy::too_many_arguments, reason = "the standard chose them")]

mod attributes;
mod buffered;
mod collectives;
mod communicators;
mod completion;
mod datatypes;
mod environment;
mod errors;
mod file_access;
mod files;
mod groups;
mod info;
mod named_types;
mod one_sided;
mod packing;
mod partitioned;
mod point_to_point;
mod ports;
mod requests;
mod resilience;
mod sessions;
mod spawn;
mod statuses;
mod tools;
mod topologies;
mod windows;

pub use self::{
    attributes::*, buffered::*, collectives::*, communicators::*, completion::*, datatypes::*, environment::*,
    errors::*, file_access::*, files::*, groups::*, info::*, named_types::*, one_sided::*, packing::*, partitioned::*,
    point_to_point::*, ports::*, requests::*, resilience::*, sessions::*, spawn::*, statuses::*, tools::*,
    topologies::*, windows::*,
};

/// What nearly every call needs.
mod prelude {
    pub use crate::boundary::{Address, Array, Language, Named, Out, StatusOut, TextOut, Unsized, check};
    pub use crate::error::{Error, Result, choose, quoted};
    pub use crate::handles::{Entry, Handle, Object};
    pub use crate::objects::*;
    pub(crate) use crate::{c, process};

    pub type Comm = Entry<CommObject>;
    pub type Type = Entry<TypeObject>;
    pub type Hints<'a> = Option<&'a Info>;

    /// Hands a new object to the program.
    pub fn give(object: impl Object, out: Out) -> Result<()> {
        out.answer(object.register()?)
    }

    /// Takes back the program's reference to the object that `handle` names, and nulls it.
    pub fn free<T: Object>(handle: Out) -> Result<()> {
        check::object::<T>(handle.named())?.release(handle.name)?;
        handle.answer(T::KIND.null.0)
    }

    #[inline(always)]
    pub fn give_request(request: tutti_engine::Request, out: Out) -> Result<()> {
        out.answer(plain_handle(request)?)
    }
}
