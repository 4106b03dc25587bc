use std::fmt;
use std::sync::Arc;

use tutti_datatype::device::Failure;

use crate::coll::Disagreement;
use crate::dynamic::Refusal;
use crate::file::FileFault;
use crate::window::WindowFault;

pub type Result<T> = std::result::Result<T, Error>;

/// Boxed, so that a result fits in registers.
pub type Error = Box<Fault>;

/// What went wrong, with the values that the message quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Truncated {
        from: u32,
        tag: u32,
        sent: usize,
        room: usize,
    },
    /// Two members of a collective call disagree about how much passes between them.
    Mismatch {
        from: usize,
        sent: usize,
        expected: usize,
    },
    Disagreement(Disagreement),
    Rank {
        name: &'static str,
        value: i64,
        size: usize,
    },
    RepeatedRank(usize),
    NotASubgroup,
    NotAMember,
    NeedsIntercomm,
    NeedsIntracomm,
    NeedsTopology(&'static str),
    /// A topology with more places than the communicator has processes.
    TooFewProcesses {
        places: usize,
        size: usize,
    },
    Dimensions {
        processes: usize,
        fixed: usize,
    },
    Coordinate {
        dimension: usize,
        value: i64,
        size: usize,
    },
    BufferFull {
        needed: usize,
        capacity: usize,
        used: usize,
    },
    Partition {
        index: i64,
        partitions: usize,
    },
    PartitionNotWaiting(usize),
    Refused(Refusal),
    Stranger,
    /// In this and the next: who.
    Failed(Arc<str>),
    Departed(Arc<str>),
    Revoked,
    Stalled,
    NotTolerant,
    Window(WindowFault),
    File(FileFault),
    Device(Failure),
}

impl From<Failure> for Error {
    #[cold]
    fn from(failure: Failure) -> Self {
        Box::new(Fault::Device(failure))
    }
}

impl Fault {
    #[cold]
    pub(crate) fn err<T>(self) -> Result<T> {
        Err(Box::new(self))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated { from, tag, sent, room } => write!(
                f,
                "rank {from} sent {sent} bytes with tag {tag}, but the buffer holds {room}; \
                 raise the count, or size it with MPI_Probe"
            ),
            Self::Mismatch { from, sent, expected } => write!(
                f,
                "rank {from} sent {sent} bytes where this rank expected {expected}, so the calls do not match; \
                 check the counts and datatypes on every rank"
            ),
            Self::Rank { name, value, size: 0 } => write!(f, "{name} is {value}, but the group is empty"),
            Self::Rank { name, value, size } => write!(f, "{name} is {value}, but the ranks are 0 to {}", size - 1),
            Self::Disagreement(disagreement) => disagreement.fmt(f),
            Self::Window(fault) => fault.fmt(f),
            Self::File(fault) => fault.fmt(f),
            Self::Device(failure) => failure.fmt(f),
            Self::RepeatedRank(rank) => write!(f, "rank {rank} is listed twice; list each rank once"),
            Self::NotASubgroup => write!(f, "the group has a process that the communicator lacks; pass a subgroup"),
            Self::NotAMember => write!(f, "this process is not in local_group; only the groups' members call"),
            Self::Refused(refusal) => f.write_str(&refusal.text),
            Self::Stranger => write!(f, "the group has a process of a job that is not connected; connect it again"),
            Self::Failed(who) => write!(f, "{who} has failed; see MPIX_Comm_revoke and MPIX_Comm_shrink"),
            Self::Departed(who) => write!(f, "{who} has finalized and exited without its part in this operation"),
            Self::Revoked => write!(f, "the communicator has been revoked; make another with MPIX_Comm_shrink"),
            Self::Stalled => write!(
                f,
                "a member has failed, and this wildcard receive might be waiting for it; see MPIX_Comm_ack_failed"
            ),
            Self::NotTolerant => write!(f, "this job doesn't tolerate faults; start it with `mpirun --with-ft ulfm`"),
            Self::NeedsIntercomm => write!(f, "this is an intracommunicator, but the call needs an intercommunicator"),
            Self::NeedsIntracomm => {
                write!(
                    f,
                    "this is an intercommunicator, but the call needs an intracommunicator; see MPI_Intercomm_merge"
                )
            }
            Self::NeedsTopology(kind) => write!(f, "the communicator has no {kind} topology; see MPI_Topo_test"),
            Self::TooFewProcesses { places, size } => {
                write!(f, "the topology has {places} places, but the communicator has only {size} processes")
            }
            Self::Dimensions { processes, fixed } => {
                write!(f, "no grid of {processes} processes fits the given dimensions, whose product is {fixed}")
            }
            Self::Coordinate { dimension, value, size } => {
                write!(f, "coords[{dimension}] is {value}, but that dimension has {size} places and is not periodic")
            }
            Self::BufferFull { needed, capacity, used } => write!(
                f,
                "the message has {needed} bytes, but the attached buffer has {capacity} and {used} are in use; \
                 attach a larger one, or MPI_BUFFER_AUTOMATIC"
            ),
            Self::Partition { index, partitions } => {
                write!(f, "there is no partition {index}: the request has {partitions}, numbered from 0")
            }
            Self::PartitionNotWaiting(index) => {
                write!(f, "partition {index} is not waiting; mark each one ready once after each MPI_Start")
            }
        }
    }
}

impl std::error::Error for Fault {}
