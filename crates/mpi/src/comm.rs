//! Communicators, and how they are made from one another.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Attempt, Problem};
use crate::messages::checked_tag;
use crate::{ErrorKind, Group, Result, Session};

/// A communicator: a group of ranks, with messages of their own.
///
/// A clone is another handle to the same one, and dropping the last frees it, with no message. Any threads may send and
/// receive on it at once. All ranks must make its collective calls in the same order, so only one thread at a time may make
/// those; [`Self::dup`] gives each thread its own.
#[derive(Clone)]
pub struct Comm {
    pub(crate) raw: Arc<tutti_engine::Comm>,
    pub(crate) is_in_collective: Arc<AtomicBool>,
    pub(crate) session: Session,
}

/// What is too large is as wrong as the largest.
#[inline(always)]
pub(crate) fn signed(value: usize) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

#[inline(always)]
pub(crate) fn checked_rank(group: &tutti_engine::Group, name: &str, rank: usize) -> Attempt<usize> {
    #[cold]
    fn beyond(name: &str, rank: usize, size: usize) -> Problem {
        Problem::invalid(name, rank, format_args!("a rank from 0 to {}", size - 1))
    }
    if rank < group.size() { Ok(rank) } else { Err(beyond(name, rank, group.size())) }
}

impl Comm {
    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> usize {
        self.raw.rank()
    }

    /// How many ranks there are; in an intercommunicator, on this side.
    #[inline]
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    /// The ranks; in an intercommunicator, those on this side.
    pub fn group(&self) -> Group {
        Group { raw: self.raw.group().clone(), session: self.session.clone() }
    }

    /// The other side, if this is an intercommunicator. The ranks in its calls are then those of that side.
    pub fn remote_group(&self) -> Option<Group> {
        Some(Group { raw: self.raw.remote_group().ok()?.clone(), session: self.session.clone() })
    }

    /// A call that all members make. The flag only explains a mistake, which harms no memory, so it needs no atomic step.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn collective<T>(&self, name: &'static str, work: impl FnOnce() -> Attempt<T>) -> Result<T> {
        self.session.runtime.call(
            name,
            #[inline(always)]
            || {
                if self.is_in_collective.load(Relaxed) {
                    let text = "another collective call on this communicator has yet to return; give each thread a dup";
                    return Err(Problem::new(ErrorKind::Argument, text));
                }
                self.is_in_collective.store(true, Relaxed);
                let outcome = work();
                self.is_in_collective.store(false, Relaxed);
                outcome
            },
        )
    }

    #[track_caller]
    pub(crate) fn derive(
        &self,
        name: &'static str,
        make: impl FnOnce() -> Attempt<tutti_engine::Comm>,
    ) -> Result<Self> {
        self.collective(name, || Ok(self.session.adopt(make()?)))
    }

    /// The same ranks, with messages of their own. Like every way of making a communicator, it is collective.
    #[track_caller]
    pub fn dup(&self) -> Result<Self> {
        self.derive("Comm::dup", || Ok(self.raw.dup()))
    }

    /// The ranks that give the same `color`, in the order of their keys and then of their ranks here.
    ///
    /// ```
    /// tutti_mpi::test(5, |world| {
    ///     let half = world.split(world.rank() % 2, 0)?;
    ///     assert_eq!((half.rank(), half.size()), (world.rank() / 2, 3 - world.rank() % 2));
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn split(&self, color: usize, key: usize) -> Result<Self> {
        self.derive("Comm::split", || self.part(color as u64, key))
    }

    /// The ranks on this host: `MPI_COMM_TYPE_SHARED`.
    #[track_caller]
    pub fn split_by_host(&self) -> Result<Self> {
        self.derive("Comm::split_by_host", || self.part(self.raw.color_on_host(0), 0))
    }

    fn part(&self, color: u64, key: usize) -> Attempt<tutti_engine::Comm> {
        let key = key.try_into().map_err(|_| Problem::invalid("key", key, "below 2^31"))?;
        let expected = if self.raw.is_inter() { "one that the other side gives too" } else { "below usize::MAX" };
        self.raw.split(Some(color), key)?.ok_or_else(|| Problem::invalid("color", color, expected))
    }

    /// `MPI_Comm_create`: all ranks call it, and the members of `group` get a communicator.
    #[track_caller]
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        self.collective("Comm::create", || Ok(self.raw.create(&group.raw)?.map(|made| self.session.adopt(made))))
    }

    /// `MPI_Intercomm_create`: an intercommunicator between these ranks and others. Rank 0 of each side leads it, and the other
    /// side's has the rank `other_leader` in `through`.
    #[track_caller]
    pub fn pair_with(&self, through: &Self, other_leader: usize, tag: u32) -> Result<Self> {
        self.derive("Comm::pair_with", || {
            let other_leader = checked_rank(through.raw.peers(), "other_leader", other_leader)?;
            Ok(self.raw.pair_with(0, Some((&through.raw, other_leader)), checked_tag(tag)?)?)
        })
    }

    /// Both sides of an intercommunicator as one group. A side that is `high` comes last.
    #[track_caller]
    pub fn merge(&self, high: bool) -> Result<Self> {
        self.derive("Comm::merge", || Ok(self.raw.merge(high)?))
    }

    /// Ends the whole job, with that exit `status`.
    pub fn abort(&self, status: i32) -> ! {
        let runtime = self.session.runtime;
        runtime.end_job(status, &format!("{} called Comm::abort with status {status}", runtime.process.who()))
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
