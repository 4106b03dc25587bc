//! What handles stand for: the engine's values, with the names, attributes and handlers that only C programs have.

mod attachment;
mod comm;
mod datatype;
mod file;
mod info;
mod labels;
mod op;
mod recipe;
mod representation;
mod request;
mod scope;
mod window;

pub use attachment::Attachment;
pub use comm::{CommObject, GroupObject, Session};
pub use datatype::{TypeObject, quick_named_type};
pub use file::{FileObject, GivenView};
pub use info::{Info, MEMORY_KINDS_KEY, environment_info, memory_kinds};
pub use labels::{Keyval, Labelled, Labels};
pub use op::{OpObject, Reduction, predefined_op};
pub use recipe::Recipe;
pub use representation::Representation;
pub use request::{
    Generalized, MessageObject, Partitioned, Persistent, RichRequest, operation, plain_handle, plain_request,
};
pub use scope::{Errhandler, Scope, Scoped};
pub use window::WindowObject;
