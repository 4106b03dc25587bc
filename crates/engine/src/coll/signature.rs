//! What all members of a collective call must agree on, besides sizes. It travels in the context of each of the call's
//! messages, so calls that disagree never match, and a message that is left waiting says what its sender had called.

use std::fmt;

use tutti_datatype::Op;

use super::{Reducer, Root};

#[derive(Clone, Copy)]
pub enum Name {
    Barrier = 1,
    Bcast,
    Reduce,
    Allreduce,
    Scan,
    Exscan,
    ReduceScatter,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Alltoall,
    Neighbors,
}

/// Each with whether it has a root.
const NAMES: [(&str, bool); 15] = [
    ("a call that makes a communicator", false),
    ("MPI_Barrier", false),
    ("MPI_Bcast", true),
    ("MPI_Reduce", true),
    ("MPI_Allreduce", false),
    ("MPI_Scan", false),
    ("MPI_Exscan", false),
    ("MPI_Reduce_scatter", false),
    ("MPI_Gather", true),
    ("MPI_Gatherv", true),
    ("MPI_Scatter", true),
    ("MPI_Scatterv", true),
    ("MPI_Allgather", false),
    ("MPI_Alltoall", false),
    ("a neighbourhood collective", false),
];

const OPS: [&str; Op::ALL.len()] =
    ["SUM", "PROD", "MIN", "MAX", "LAND", "LOR", "LXOR", "BAND", "BOR", "BXOR", "MINLOC", "MAXLOC"];

/// From the low bits up: 4 for the name, 4 for the reduction, 4 for its values, and 24 for the root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signature(pub(crate) u64);

const USERS_OP: u64 = 15;

impl Signature {
    pub(crate) const BITS: u32 = 36;

    #[inline(always)]
    pub fn new(name: Name) -> Self {
        Self(name as u64)
    }

    #[inline(always)]
    pub fn rooted(self, root: Root) -> Self {
        if let Root::Rank(rank) = root { Self(self.0 | (rank as u64) << 12) } else { self }
    }

    #[inline(always)]
    pub fn reducing(self, reducer: &Reducer) -> Self {
        let Reducer::Builtin(kernel) = reducer else { return Self(self.0 | USERS_OP << 4) };
        Self(self.0 | u64::from(kernel.code()) << 4)
    }

    /// What the two groups of an intercommunicator have in common. They name their root differently, and some of one
    /// have no reduction.
    pub(super) fn name_alone(self) -> Self {
        Self((self.0 % 16) | NO_ROOT << 12)
    }
}

const NO_ROOT: u64 = (1 << 24) - 1;

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = |place: u32| self.0 >> (4 * place) & 15;
        let (name, has_root) = NAMES.get(field(0) as usize).copied().unwrap_or(NAMES[0]);
        f.write_str(name)?;
        match OPS.get((field(1) as usize).wrapping_sub(1)) {
            Some(op) if op.ends_with("LOC") => write!(f, " by MPI_{op}")?,
            Some(op) => {
                let (bytes, values) = (1 << (field(2) % 8), if field(2) < 8 { "integers" } else { "reals" });
                write!(f, " of {bytes}-byte {values} by MPI_{op}")?;
            }
            None if field(1) == USERS_OP => write!(f, " by the program's own operation")?,
            None => {}
        }
        if has_root && self.0 >> 12 != NO_ROOT { write!(f, " with root {}", self.0 >> 12) } else { Ok(()) }
    }
}
