use std::fmt;

use crate::MAX_DEPTH;
use crate::device::Failure;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a datatype can't be built or used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    TooLarge,
    TooDeep,
    Uncommitted,
    /// Entry `index` of the array argument `name` is outside what `expected` describes.
    Dimension {
        name: &'static str,
        index: usize,
        value: i128,
        expected: String,
    },
    /// A process grid whose size differs from the number of processes.
    Grid {
        cells: u128,
        processes: usize,
    },
    /// A value that its external32 form is too narrow for.
    Unrepresentable {
        value: i128,
        bytes: usize,
    },
    Device(Failure),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Device(failure)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => write!(f, "the data would span more than 2^63 bytes; check the counts and strides"),
            Self::TooDeep => {
                write!(f, "datatypes nest at most {MAX_DEPTH} deep; list the parts in one MPI_Type_create_struct")
            }
            Self::Uncommitted => write!(f, "the datatype is not committed; call MPI_Type_commit first"),
            Self::Dimension { name, index, value, expected } => {
                write!(f, "{name}[{index}] is {value}, but must be {expected}")
            }
            Self::Grid { cells, processes } => {
                write!(f, "the product of array_of_psizes is {cells}, but must equal size, which is {processes}")
            }
            Self::Unrepresentable { value, bytes } => {
                write!(f, "{value} does not fit the {bytes} bytes that external32 gives its type; use MPI_INT64_T")
            }
            Self::Device(failure) => failure.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
