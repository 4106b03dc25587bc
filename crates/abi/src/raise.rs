//! Takes an error to its handler (MPI 5.0, section 9.3).

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::calls::{self, Event};
use crate::error::{Error, Failure};
use crate::handles::{Entry, Handle, Held, Object, PREFIX};
use crate::objects::{CommObject, Errhandler, FileObject, Labelled, Scoped, Session, WindowObject};
use crate::{c, process};

/// What the arguments of a call say about whose handler applies.
pub enum Blame {
    Comm(Handle),
    Session(Handle),
    /// That of an object still being made.
    Handler(Handle),
    Process,
    Window(Handle),
    /// If it names no file, the handler is that of `MPI_FILE_NULL`.
    File(Handle),
    /// A file whose handle the program no longer has.
    Closed(Held<FileObject>),
    /// Likewise a window.
    Freed(Held<WindowObject>),
    /// `MPI_T` always returns its errors.
    Tool,
}

/// The engine keeps 32 bits for an operation's owner. They are its handle, with the kind in place of the prefix.
/// A predefined handle may have any bits, so it gets a small number instead. 0 is nobody.
impl Blame {
    const FILE: u64 = 0b10;
    const WINDOW: u64 = 0b01;
    const WORLD: u32 = 1;
    const ALONE: u32 = 2;

    pub fn owner(self) -> u32 {
        let (kind, handle) = match self {
            Self::Comm(c::COMM_WORLD) => return Self::WORLD,
            Self::Comm(c::COMM_SELF) => return Self::ALONE,
            Self::Comm(handle) => (PREFIX, handle),
            Self::File(handle) => (Self::FILE, handle),
            Self::Window(handle) => (Self::WINDOW, handle),
            _ => unreachable!("nothing else has operations"),
        };
        Handle::compose(kind, handle.generation(), handle.index()).0 as u32
    }

    pub fn of_owner(owner: u32) -> Self {
        let bits = Handle(owner.into());
        let handle = Handle::compose(PREFIX, bits.generation(), bits.index());
        match (bits.prefix(), owner) {
            (PREFIX, _) => Self::Comm(handle),
            (Self::FILE, _) => Self::File(handle),
            (Self::WINDOW, _) => Self::Window(handle),
            (_, Self::WORLD) => Self::Comm(c::COMM_WORLD),
            (_, Self::ALONE) => Self::Comm(c::COMM_SELF),
            _ => Self::Process,
        }
    }
}

/// The whole message of the latest error in each class, for `MPI_Error_string`. Codes are bare classes, because many
/// programs compare them without calling `MPI_Error_class`.
static LATEST: Mutex<BTreeMap<i64, String>> = Mutex::new(BTreeMap::new());

pub fn latest_message(code: i64) -> Option<String> {
    LATEST.lock().get(&code).cloned()
}

pub fn has_raised() -> bool {
    !LATEST.lock().is_empty()
}

pub fn class_name(code: i64) -> Option<&'static str> {
    c::ERROR_CLASSES.iter().find(|class| class.1 == code).map(|class| class.0)
}

#[cold]
#[inline(never)]
pub fn raise(call: &str, blame: Blame, error: Error) -> i32 {
    let Failure { code, text, blame: found } = *error.0;
    let (place, handler, handle) = match found.unwrap_or(blame) {
        Blame::Tool if class_name(code).is_some_and(|name| name.starts_with("MPI_T_")) => return code as i32,
        Blame::Tool => return c::T_ERR_INVALID as i32,
        Blame::File(handle) if let Some(file) = FileObject::find(handle) => held_by(file, &file.name),
        Blame::File(_) => (String::new(), FileObject::default_scope().errhandler(), c::FILE_NULL),
        Blame::Closed(file) => held_by(&file, &file.name),
        Blame::Comm(handle) if let Some(comm) = CommObject::find(handle) => held_by(comm, &comm.labels().name()),
        Blame::Window(handle) if let Some(window) = WindowObject::find(handle) => {
            held_by(window, &window.labels().name())
        }
        Blame::Freed(window) => held_by(&window, &window.labels().name()),
        Blame::Session(handle) if let Some(session) = Session::find(handle) => held_by(session, b""),
        Blame::Handler(handle) if let Some(handler) = Errhandler::find(handle) => {
            (String::new(), handler.hold(), handler.null_object())
        }
        _ => {
            let (handler, comm) = default_handler().unwrap_or_else(|| (Errhandler::initial(), c::COMM_NULL));
            (String::new(), handler, comm)
        }
    };
    let message = format!("{}: {call}{place}: {}: {text}", process::who(), calls::describe_code(code));
    calls::emit(Event::Error, code);
    LATEST.lock().insert(code, message.clone());
    invoke(&handler, handle, code, &message)
}

/// How a message names the object, its handler, and its handle.
fn held_by(object: &Entry<impl Scoped>, name: &[u8]) -> (String, Held<Errhandler>, Handle) {
    let place = if name.is_empty() { String::new() } else { format!(" on {}", String::from_utf8_lossy(name)) };
    (place, object.scope().errhandler(), object.handle())
}

/// Errors that belong to no object go to `MPI_COMM_SELF`. Until the program sets a handler there, they go to
/// `MPI_COMM_WORLD`, as programs written before MPI 4.0 expect.
fn default_handler() -> Option<(Held<Errhandler>, Handle)> {
    let own = CommObject::find(c::COMM_SELF)?;
    let comm = if own.scope().has_chosen_errhandler() { own } else { CommObject::find(c::COMM_WORLD)? };
    Some((comm.scope().errhandler(), comm.handle()))
}

/// Returns what the call does.
pub fn invoke(handler: &Errhandler, object: Handle, code: i64, message: &str) -> i32 {
    match handler {
        Errhandler::Return => code as i32,
        Errhandler::User { function, .. } => function.call(object, code),
        Errhandler::Fatal => process::abort(code, message),
    }
}
