use std::{fmt, io};

use tutti_engine::Fault;
use tutti_engine::dynamic::Cause;
use tutti_engine::file::FileFault;
use tutti_engine::window::WindowFault;

/// What every call that can fail returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. Its text names the rank, the call and its place in the source, the values at fault, and what to try.
#[derive(Clone)]
pub struct Error(Box<(ErrorKind, String)>);

/// The errors that a program might tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is out of range, or the call doesn't apply to this object.
    Argument,
    /// A message was longer than the buffer. It has been received, and the buffer has its start.
    Truncated,
    /// Ranks disagree about a call, a length or a type.
    Mismatch,
    /// Linux refused an operation on a file.
    Io(io::ErrorKind),
    /// A new job could not be started.
    Spawn,
    /// A process that the call needs has failed or left.
    PeerLost,
    /// Anything else.
    Other,
}

impl Error {
    /// What sort of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

/// The same text, since that is what `unwrap` and `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// An error that has yet to be given its rank and its call.
pub(crate) struct Problem(Error);

pub(crate) type Attempt<T> = Result<T, Problem>;

impl Problem {
    #[cold]
    pub fn new(kind: ErrorKind, text: impl fmt::Display) -> Self {
        Self(Error(Box::new((kind, text.to_string()))))
    }

    #[cold]
    #[inline(never)]
    pub fn invalid(name: impl fmt::Display, value: impl fmt::Debug, expected: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Argument, format_args!("{name} is {value:?}, but must be {expected}"))
    }

    pub fn in_context(self, context: fmt::Arguments) -> Error {
        Self::new(self.0.kind(), format_args!("{context}: {}", self.0)).0
    }
}

/// A sentence from the engine's start.
impl From<String> for Problem {
    fn from(text: String) -> Self {
        Self::new(ErrorKind::Other, text)
    }
}

impl From<tutti_engine::Error> for Problem {
    #[cold]
    fn from(fault: tutti_engine::Error) -> Self {
        let kind = match *fault {
            Fault::Truncated { from, tag, sent, room } => {
                let text = format_args!(
                    "rank {from} sent {sent} bytes with tag {tag}, but the buffer holds {room}; \
                     lengthen it, or use recv_vec"
                );
                return Self::new(ErrorKind::Truncated, text);
            }
            Fault::Mismatch { .. } | Fault::Disagreement(_) | Fault::File(FileFault::NotSame(_)) => ErrorKind::Mismatch,
            Fault::File(FileFault::System { number, .. }) => ErrorKind::Io(io::Error::from_raw_os_error(number).kind()),
            Fault::Refused(ref refusal) if refusal.cause == Cause::Spawn => ErrorKind::Spawn,
            Fault::Failed(_) | Fault::Departed(_) | Fault::Stalled => ErrorKind::PeerLost,
            Fault::Refused(_) | Fault::Revoked | Fault::Device(_) | Fault::Window(WindowFault::NoMemory { .. }) => {
                ErrorKind::Other
            }
            _ => ErrorKind::Argument,
        };
        Self::new(kind, fault)
    }
}
