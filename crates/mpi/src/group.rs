use std::fmt;

use tutti_engine::Likeness;

use crate::comm::signed;
use crate::error::Problem;
use crate::{Comm, ErrorKind, Result, Session};

/// An ordered set of processes. Making one involves no other rank.
#[derive(Clone)]
pub struct Group {
    pub(crate) raw: tutti_engine::Group,
    pub(crate) session: Session,
}

impl Group {
    fn like_this(&self, raw: tutti_engine::Group) -> Self {
        Self { raw, session: self.session.clone() }
    }

    /// How many members it has.
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.raw.rank_of(self.session.engine.process())
    }

    /// The rank in `other` of the member that has `rank` here, if there is one in both.
    pub fn translate(&self, rank: usize, other: &Self) -> Option<usize> {
        other.raw.rank_of((rank < self.size()).then(|| self.raw.member(rank))?)
    }

    /// The members with those `ranks`, in that order.
    #[track_caller]
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        let included = self.raw.include(ranks.into_iter().map(signed));
        self.session.runtime.call("Group::include", || Ok(self.like_this(included?)))
    }

    /// These members, then those that only `other` has.
    pub fn union(&self, other: &Self) -> Self {
        self.like_this(self.raw.union(&other.raw))
    }

    /// The members that `other` has too.
    pub fn intersection(&self, other: &Self) -> Self {
        self.like_this(self.raw.intersection(&other.raw))
    }

    /// The members that `other` lacks.
    pub fn difference(&self, other: &Self) -> Self {
        self.like_this(self.raw.difference(&other.raw))
    }

    /// `MPI_Comm_create_from_group`. All members call it, and only they, with a `tag` that no concurrent call has.
    #[track_caller]
    pub fn comm(&self, tag: &str) -> Result<Comm> {
        self.session.runtime.call("Group::comm", || {
            let outsider =
                || Problem::new(ErrorKind::Argument, "this process is not in the group; only the group's members call");
            let made = tutti_engine::Comm::from_group(self.session.engine, &self.raw, tag.as_bytes())?;
            Ok(self.session.adopt(made.ok_or_else(outsider)?))
        })
    }
}

/// The same members in the same order.
impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.raw.compare(&other.raw) == Likeness::Identical
    }
}

impl Eq for Group {}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
