use std::fmt::Display;

use tutti_engine::Fault;
use tutti_engine::dynamic::Cause;
use tutti_engine::file::FileFault;
use tutti_engine::window::WindowFault;

use crate::c;
use crate::raise::Blame;

pub type Result<T> = std::result::Result<T, Error>;

/// Boxed, so that a result fits in registers.
pub struct Error(pub Box<Failure>);

pub struct Failure {
    /// An error class, or the code that one of the program's callbacks returned.
    pub code: i64,
    /// The values at fault and what to try. [`crate::raise`] adds the rank and the call.
    pub text: String,
    /// Present where the call's own arguments don't say.
    pub blame: Option<Blame>,
}

impl Error {
    #[cold]
    pub fn new(code: i64, text: impl Display) -> Self {
        Self(Box::new(Failure { code, text: text.to_string(), blame: None }))
    }

    /// The argument `name` has a value that it must not have.
    #[cold]
    #[inline(never)]
    pub fn invalid(class: i64, name: impl Display, value: impl Display, expected: impl Display) -> Self {
        Self::new(class, format_args!("{name} is {value}, but must be {expected}"))
    }

    /// What a callback's return value means.
    pub fn from_callback(code: i32, callback: &str) -> Result<()> {
        if code == 0 {
            Ok(())
        } else {
            Err(Self::new(code.into(), format_args!("the program's {callback} callback returned {code}")))
        }
    }

    /// Blames the communicator, window or file that the engine knows as `owner`.
    #[cold]
    pub fn on(self, owner: u32) -> Self {
        self.blaming(Blame::of_owner(owner))
    }

    #[cold]
    pub fn blaming(mut self, blame: Blame) -> Self {
        self.0.blame = Some(blame);
        self
    }

    #[cold]
    pub fn with_class(mut self, class: i64) -> Self {
        self.0.code = class;
        self
    }
}

impl From<tutti_engine::Error> for Error {
    #[cold]
    fn from(fault: tutti_engine::Error) -> Self {
        let class = match *fault {
            Fault::Window(ref fault) => window_class(fault),
            Fault::File(ref fault) => file_class(fault),
            Fault::Refused(ref refusal) => match refusal.cause {
                Cause::Port => c::ERR_PORT,
                Cause::Spawn => c::ERR_SPAWN,
                Cause::Groups => c::ERR_COMM,
                Cause::ProcessFailure => c::MPIX_ERR_PROC_FAILED,
                Cause::Revoked => c::MPIX_ERR_REVOKED,
                Cause::Other => c::ERR_OTHER,
            },
            Fault::Failed(_) => c::MPIX_ERR_PROC_FAILED,
            Fault::Departed(_) | Fault::Device(_) => c::ERR_OTHER,
            Fault::Revoked => c::MPIX_ERR_REVOKED,
            Fault::Stalled => c::MPIX_ERR_PROC_FAILED_PENDING,
            Fault::NotTolerant => c::ERR_UNSUPPORTED_OPERATION,
            Fault::Truncated { .. } => c::ERR_TRUNCATE,
            Fault::Mismatch { sent, expected, .. } if sent > expected => c::ERR_TRUNCATE,
            Fault::Mismatch { .. } | Fault::Disagreement(_) => c::ERR_NOT_SAME,
            Fault::Rank { .. } | Fault::RepeatedRank(_) => c::ERR_RANK,
            Fault::NotASubgroup | Fault::NotAMember | Fault::Stranger => c::ERR_GROUP,
            Fault::NeedsIntercomm | Fault::NeedsIntracomm => c::ERR_COMM,
            Fault::NeedsTopology(_) => c::ERR_TOPOLOGY,
            Fault::Dimensions { .. } => c::ERR_DIMS,
            Fault::BufferFull { .. } => c::ERR_BUFFER,
            Fault::PartitionNotWaiting(_) => c::ERR_REQUEST,
            Fault::TooFewProcesses { .. } | Fault::Coordinate { .. } | Fault::Partition { .. } => c::ERR_ARG,
        };
        Self::new(class, fault)
    }
}

fn window_class(fault: &WindowFault) -> i64 {
    use WindowFault::*;
    match fault {
        Range { .. } | Unattached { .. } => c::ERR_RMA_RANGE,
        TooLong { .. } => c::ERR_TRUNCATE,
        NoEpoch { .. } | Epoch(_) | AlreadyLocked { .. } | NotLocked { .. } => c::ERR_RMA_SYNC,
        Flavor(_) => c::ERR_RMA_FLAVOR,
        Overlap { .. } => c::ERR_RMA_ATTACH,
        NotAttached { .. } => c::ERR_BASE,
        NotOnOneHost => c::ERR_RMA_SHARED,
        Elsewhere { .. } => c::ERR_ARG,
        NoMemory { .. } => c::ERR_NO_MEM,
    }
}

fn file_class(fault: &FileFault) -> i64 {
    use FileFault::*;
    match fault {
        System { number, .. } => match *number {
            libc::ENOENT => c::ERR_NO_SUCH_FILE,
            libc::EEXIST => c::ERR_FILE_EXISTS,
            libc::EACCES | libc::EPERM => c::ERR_ACCESS,
            libc::ENOSPC => c::ERR_NO_SPACE,
            libc::EDQUOT => c::ERR_QUOTA,
            libc::EROFS => c::ERR_READ_ONLY,
            libc::EBUSY | libc::ETXTBSY => c::ERR_FILE_IN_USE,
            libc::ENAMETOOLONG | libc::EISDIR | libc::ENOTDIR | libc::ELOOP => c::ERR_BAD_FILE,
            _ => c::ERR_IO,
        },
        Elsewhere { .. } | View(_) => c::ERR_IO,
        NotSame(_) => c::ERR_NOT_SAME,
        ReadOnly => c::ERR_READ_ONLY,
        WriteOnly => c::ERR_ACCESS,
        Sequential => c::ERR_UNSUPPORTED_OPERATION,
        PartOfEtype { .. } => c::ERR_TYPE,
        Position(_) => c::ERR_ARG,
        Conversion(_) => c::ERR_CONVERSION,
    }
}

impl From<tutti_datatype::Error> for Error {
    #[cold]
    fn from(error: tutti_datatype::Error) -> Self {
        use tutti_datatype::Error::*;
        let class = match error {
            TooLarge => c::ERR_COUNT,
            TooDeep | Uncommitted => c::ERR_TYPE,
            Dimension { .. } | Grid { .. } => c::ERR_ARG,
            Unrepresentable { .. } => c::ERR_CONVERSION,
            Device(_) => c::ERR_OTHER,
        };
        Self::new(class, error)
    }
}

impl From<tutti_datatype::device::Failure> for Error {
    #[cold]
    fn from(failure: tutti_datatype::device::Failure) -> Self {
        Self::new(c::ERR_OTHER, failure)
    }
}

/// The one of `choices` whose constant is `value`.
pub fn choose<T: Copy>(name: &str, value: i64, choices: &[(i64, &str, T)]) -> Result<T> {
    choices.iter().find(|choice| choice.0 == value).map(|choice| choice.2).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.1).collect();
        Error::invalid(c::ERR_ARG, name, value, format_args!("one of {}", names.join(", ")))
    })
}

/// How messages show a string that the program gave.
pub fn quoted(name: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(name))
}
