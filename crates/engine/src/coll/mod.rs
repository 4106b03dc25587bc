//! Collective operations (MPI 5.0, chapter 6).
//!
//! Each operation is a value that implements [`Collective`], and each algorithm is one `async fn` over a [`Team`].
//! [`Comm::run`], [`Comm::start`] and [`Comm::plan`] make of it the blocking, nonblocking and persistent call.
//!
//! Algorithms see packed bytes, never datatypes. `MPI_IN_PLACE` is two views of the same memory.
//!
//! Those that short calls use return an inlined `async` block, because `inline` on an `async fn` misses its body.

#![allow(clippy::manual_async_fn, reason = "see above")]

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod blocks;
mod choice;
mod disagreement;
mod gather;
mod hierarchy;
mod layered;
mod neighbor;
mod reduce;
mod reduce_scatter;
mod reducer;
pub mod rules;
mod scan;
mod signature;
mod team;
mod tree;
mod words;

use std::sync::{Arc, OnceLock};

use tutti_datatype::device;

pub use self::allgather::Allgather;
pub use self::allreduce::Allreduce;
pub use self::alltoall::Alltoall;
pub use self::barrier::Barrier;
pub use self::bcast::Bcast;
pub use self::blocks::Blocks;
pub use self::choice::{Algorithm, Call, Division, Kind, Reach, Reason, Shape};
pub use self::disagreement::Disagreement;
pub(crate) use self::disagreement::{MANY_MESSAGES, RecentCalls, find_rivals};
pub use self::gather::{Gather, Scatter};
pub use self::hierarchy::{Circle, Hierarchy, Layer, Places, Roles};
pub use self::neighbor::NeighborExchange;
pub use self::reduce::Reduce;
pub use self::reduce_scatter::ReduceScatter;
pub use self::reducer::{Reducer, UserOp};
pub use self::scan::Scan;
pub(crate) use self::signature::Name;
pub use self::signature::Signature;
pub use self::team::Team;
pub(crate) use self::words::{share, swap};
pub(crate) use self::{allgather::allgather, bcast::bcast};
use crate::envelope::Channel;
use crate::{Comm, Request, Result};

pub type Confirmed = std::result::Result<(), device::Failure>;

/// One collective call, with its arguments.
pub trait Collective: Send + Sync + 'static {
    fn signature(&self) -> Signature;

    /// Takes any failure that a device has had with the call's buffers.
    fn confirm(&self) -> Confirmed;

    /// Carries it out on an intracommunicator.
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> + Send;

    /// Carries it out on an intercommunicator, given a team for each group.
    fn across(&self, local: &mut Team<'_>, remote: &mut Team<'_>) -> impl Future<Output = ()> + Send;
}

/// The root of a call. On an intracommunicator it is always a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// On an intercommunicator, a rank of the remote group.
    Rank(usize),
    ThisProcess,
    /// Another process of this group.
    Neighbor,
}

impl Root {
    /// Whether this process has data of its own in the call, as all have but the root's group of an intercommunicator.
    #[inline(always)]
    pub fn expects_a_part(self) -> bool {
        matches!(self, Self::Rank(_))
    }

    #[inline(always)]
    fn rank(self) -> usize {
        let Self::Rank(rank) = self else { unreachable!("an intracommunicator's root is a rank") };
        rank
    }
}

/// A persistent collective: each call starts it again.
pub type Planned = Box<dyn Fn() -> Request + Send + Sync>;

/// A team hears of failures in its messages, but not of those in the copies that a member makes by itself.
#[inline(always)]
fn confirmed(call: &impl Collective, finished: Result<()>) -> Result<()> {
    if device::may_be_in_use()
        && let Err(failure) = call.confirm()
    {
        return finished.and(Err(failure.into()));
    }
    finished
}

impl Comm {
    #[inline(always)]
    pub fn is_root(&self, root: Root) -> bool {
        root == if self.is_inter() { Root::ThisProcess } else { Root::Rank(self.rank()) }
    }

    #[inline(always)]
    pub fn run(&self, call: &impl Collective) -> Result<()> {
        let (channel, tag) = (Channel::Collective, self.next_tag(Channel::Collective));
        if self.is_inter() {
            return self.engine.block_on(self.perform_across(call, channel, tag));
        }
        let signature = call.signature();
        let is_time_to_check = self.recent_calls.record(tag, signature);
        let mut team = self.local_team(channel, tag).signed(signature);
        self.hierarchy.as_ref().inspect(|hierarchy| _ = team.enter(self.circle(hierarchy)));
        self.engine.block_on(call.within(&mut team));
        confirmed(call, self.engine.block_on(team.finish()))?;
        if is_time_to_check { self.check_for_leftovers(tag) } else { Ok(()) }
    }

    #[inline(never)]
    fn circle<'a>(&'a self, hierarchy: &'a OnceLock<Hierarchy>) -> Circle<'a> {
        hierarchy
            .get()
            .unwrap_or_else(|| self.engine.block_on(self.survey(hierarchy)))
            .circle(self.group(), self.rank())
    }

    /// What the choice of algorithms knows of the members.
    pub fn shape(&self) -> Shape {
        let flat = || Circle::flat(self.group(), self.rank(), self.reach);
        self.hierarchy.as_ref().map_or_else(flat, |hierarchy| self.circle(hierarchy)).shape()
    }

    pub fn start(self: &Arc<Self>, call: impl Collective) -> Request {
        let (comm, tag) = (self.clone(), self.next_nonblocking_tag());
        self.engine.spawn(self.owner(), async move { comm.perform(&call, Channel::Collective, tag).await.into() })
    }

    /// Every start uses the tag that is taken here, so members may start their persistent calls in any order.
    pub fn plan(self: &Arc<Self>, call: impl Collective) -> Planned {
        let (plan, tag) = (Arc::new((self.clone(), call)), self.next_tag(Channel::PersistentCollective));
        Box::new(move || {
            let (engine, owner, plan) = (plan.0.engine, plan.0.owner(), plan.clone());
            engine.spawn(owner, async move { plan.0.perform(&plan.1, Channel::PersistentCollective, tag).await.into() })
        })
    }

    async fn perform(&self, call: &impl Collective, channel: Channel, tag: u32) -> Result<()> {
        if self.is_inter() {
            return self.perform_across(call, channel, tag).await;
        }
        let mut team = self.local_team(channel, tag).signed(call.signature());
        if let Some(hierarchy) = &self.hierarchy {
            let hierarchy = if let Some(known) = hierarchy.get() { known } else { self.survey(hierarchy).await };
            team.enter(hierarchy.circle(self.group(), self.rank()));
        }
        call.within(&mut team).await;
        confirmed(call, team.finish().await)
    }

    /// Boxed, to keep this rare case out of every other future.
    #[inline(never)]
    fn perform_across(&self, call: &impl Collective, channel: Channel, tag: u32) -> impl Future<Output = Result<()>> {
        Box::pin(async move {
            let teams = [self.local_team(channel, tag), self.remote_team(channel, tag)];
            let [mut local, mut remote] = teams.map(|team| team.signed(call.signature().name_alone()));
            call.across(&mut local, &mut remote).await;
            confirmed(call, local.finish().await.and(remote.finish().await))
        })
    }

    #[inline(always)]
    pub(crate) fn local_team(&self, channel: Channel, tag: u32) -> Team<'_> {
        Team::new(self.engine, self.group(), self.rank(), self.context.channel(channel), tag, self.reach)
    }

    pub(crate) fn remote_team(&self, channel: Channel, tag: u32) -> Team<'_> {
        Team::new(self.engine, self.peers(), self.rank(), self.context.channel(channel).across(), tag, self.reach)
    }
}
