use std::fmt;

use crate::{Error, Fault};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WindowFault {
    Range {
        rank: usize,
        displacement: i64,
        unit: usize,
        bytes: usize,
        size: usize,
    },
    Unattached {
        rank: usize,
        address: isize,
        bytes: usize,
    },
    /// More data than the other end of the operation has room for.
    TooLong {
        bytes: usize,
        room: usize,
    },
    NoEpoch {
        rank: usize,
    },
    /// What is wrong, and what to try.
    Epoch(&'static str),
    AlreadyLocked {
        rank: usize,
    },
    NotLocked {
        rank: usize,
    },
    /// The kind of window that the call needs.
    Flavor(&'static str),
    Overlap {
        address: isize,
        len: usize,
        other: isize,
        other_len: usize,
    },
    NotAttached {
        address: isize,
    },
    NotOnOneHost,
    /// The arguments for a new window were wrong on this other rank.
    Elsewhere {
        rank: usize,
    },
    NoMemory {
        rank: usize,
        bytes: usize,
    },
}

impl From<WindowFault> for Error {
    #[cold]
    fn from(fault: WindowFault) -> Self {
        Fault::Window(fault).into()
    }
}

impl fmt::Display for WindowFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range { rank, displacement, unit, bytes, size } => write!(
                f,
                "{bytes} bytes at displacement {displacement} reach outside rank {rank}'s window, which has {size} \
                 bytes and a disp_unit of {unit}; check target_disp and the target's count and datatype"
            ),
            Self::Unattached { rank, address, bytes } => write!(
                f,
                "an operation on {bytes} bytes at {address:#x} was left undone, since rank {rank} has not attached \
                 them all; see MPI_Win_attach"
            ),
            Self::TooLong { bytes, room } => {
                write!(f, "{bytes} bytes don't fit the {room} that they go to; check the counts and datatypes")
            }
            Self::NoEpoch { rank } => write!(
                f,
                "no epoch gives access to rank {rank}; open one with MPI_Win_fence, MPI_Win_start, MPI_Win_lock or \
                 MPI_Win_lock_all"
            ),
            Self::Epoch(problem) => f.write_str(problem),
            Self::AlreadyLocked { rank } => write!(f, "this process has already locked rank {rank}; unlock it first"),
            Self::NotLocked { rank } => write!(f, "this process has not locked rank {rank} with MPI_Win_lock"),
            Self::Flavor(needed) => write!(f, "the call needs a window {needed}"),
            Self::Overlap { address, len, other, other_len } => write!(
                f,
                "the {len} bytes at {address:#x} overlap the {other_len} at {other:#x}, which are attached; detach those first"
            ),
            Self::NotAttached { address } => write!(f, "no memory was attached at {address:#x}; pass the same base"),
            Self::NotOnOneHost => {
                write!(f, "the processes can't all share memory; divide them with MPI_Comm_split_type first")
            }
            Self::Elsewhere { rank } => {
                write!(f, "rank {rank} has given a wrong base, size or disp_unit; its error says which")
            }
            Self::NoMemory { rank, bytes } => {
                write!(f, "rank {rank} can't get the {bytes} bytes that the window needs on its host; ask for less")
            }
        }
    }
}
