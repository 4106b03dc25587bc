//! Communicators (MPI 5.0, section 7.4). Each takes constant memory beyond its groups, and nothing shared.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tutti_transport::Tie;

use crate::coll::{Hierarchy, Reach, RecentCalls};
use crate::deputy::Duty;
use crate::envelope::{Channel, Context};
use crate::resilience::Followed;
use crate::topology::Topology;
use crate::{Engine, Fault, Group, HashMap, Likeness, Result};

pub struct Comm {
    pub(crate) engine: &'static Engine,
    pub(crate) context: Context,
    pub(crate) rank: u32,
    /// Whom ranks in messages refer to: the remote group of an intercommunicator, otherwise the only one.
    pub(crate) peers: Group,
    /// Present in an intercommunicator.
    pub(crate) local: Option<Group>,
    pub(crate) topology: Option<Arc<Topology>>,
    /// Absent where it is sure to divide nothing. Duplicates share it.
    pub(crate) hierarchy: Option<Arc<OnceLock<Hierarchy>>>,
    /// The next tag for a collective call, a persistent one, an agreement and a nonblocking one. Members make the calls
    /// of each kind in the same order.
    pub(crate) tags: [AtomicU32; 4],
    pub(crate) recent_calls: RecentCalls,
    /// How many constructors all members have called on it.
    pub(crate) children: AtomicU64,
    pub(crate) owner: AtomicU32,
    /// What the choice of algorithms assumes of its own group where there is no hierarchy.
    pub(crate) reach: Reach,
    /// Whether it has processes of other jobs, and its ties to those.
    pub(crate) is_mixed: bool,
    pub(crate) tie: Mutex<Option<(Tie, Option<Duty>)>>,
    /// Present in a job that tolerates faults.
    pub(crate) followed: Option<Followed>,
    /// How many partitioned requests there have been, by direction, partner and tag.
    pub(crate) partitioned: OnceLock<Box<Mutex<PartitionedCounts>>>,
}

type PartitionedCounts = HashMap<(bool, u32, u32), u64>;

impl Comm {
    /// All the processes of the job. Make it once.
    pub fn world(engine: &'static Engine) -> Self {
        Self::new(engine, engine.world_context(), Group::span(0, engine.job().size()), None)
    }

    /// This process alone.
    pub fn alone(engine: &'static Engine) -> Self {
        Self::new(engine, engine.mint(), Group::span(engine.job().rank, 1), None)
    }

    pub(crate) fn new(engine: &'static Engine, context: Context, group: Group, remote: Option<Group>) -> Self {
        let rank = group.rank_of(engine.process()).expect("a communicator is made by its members") as u32;
        let (peers, local) = match remote {
            Some(remote) => (remote, Some(group)),
            None => (group, None),
        };
        let (tags, recent_calls, children, owner, partitioned) = Default::default();
        let spans_jobs = engine.spans_jobs(local.as_ref().unwrap_or(&peers));
        let reach = if spans_jobs { Reach::Hosts } else { engine.reach() };
        let is_mixed = spans_jobs || local.is_some() && engine.spans_jobs(&peers);
        let leased = |group: Group| if is_mixed { group.leased(&engine.directory) } else { group };
        let (peers, local) = (leased(peers), local.map(leased));
        let hierarchy = ((engine.may_have_layers() || spans_jobs) && local.is_none()).then(Arc::default);
        let tie =
            is_mixed.then(|| engine.directory.tie(local.iter().chain([&peers]).flat_map(Group::members))).flatten();
        // A job must end with one that it is tied to even while it computes. Without the thread, it ends a little later.
        let duty = tie
            .as_ref()
            .filter(|tie| tie.needs_looks() && !engine.tolerates_faults())
            .and_then(|_| engine.appoint_deputy().ok());
        let tie = tie.map(|tie| (tie, duty)).into();
        let (topology, followed) = (None, None);
        let mut comm = Self {
            engine,
            context,
            rank,
            peers,
            local,
            topology,
            hierarchy,
            tags,
            recent_calls,
            children,
            owner,
            reach,
            is_mixed,
            tie,
            followed,
            partitioned,
        };
        comm.followed = engine.follow(context, || comm.all_members());
        comm
    }

    /// `MPI_Comm_disconnect`. A member may end in any way as soon as it has left the barrier, even before its last
    /// message has left, and that concerns nobody.
    pub fn disconnect(&self) -> Result<()> {
        self.engine.flush();
        self.tie.lock().iter_mut().for_each(|(tie, _)| tie.loosen());
        self.converge().or_else(|error| if matches!(*error, Fault::Failed(_)) { Ok(()) } else { Err(error) })
    }

    #[inline(always)]
    pub fn engine(&self) -> &'static Engine {
        self.engine
    }

    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.rank as usize
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.group().size()
    }

    /// The group that this process is in.
    #[inline(always)]
    pub fn group(&self) -> &Group {
        self.local.as_ref().unwrap_or(&self.peers)
    }

    /// The group that this process sends to: the remote one if there is one, otherwise its own.
    #[inline(always)]
    pub fn peers(&self) -> &Group {
        &self.peers
    }

    #[inline(always)]
    pub fn is_inter(&self) -> bool {
        self.local.is_some()
    }

    /// Whether it has processes of other jobs.
    pub fn is_mixed(&self) -> bool {
        self.is_mixed
    }

    pub fn remote_group(&self) -> Result<&Group> {
        if self.is_inter() { Ok(&self.peers) } else { Fault::NeedsIntercomm.err() }
    }

    pub fn require_intra(&self) -> Result<()> {
        if self.is_inter() { Fault::NeedsIntracomm.err() } else { Ok(()) }
    }

    pub fn topology(&self) -> Option<&Topology> {
        self.topology.as_deref()
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if self.context == other.context {
            Likeness::Identical
        } else if self.is_inter() != other.is_inter() {
            Likeness::Unequal
        } else {
            self.group().compare(other.group()).max(self.peers.compare(&other.peers)).max(Likeness::Congruent)
        }
    }

    /// Sets the number that [`crate::Requests::owner`] gives for this communicator's operations.
    pub fn set_owner(&self, owner: u32) {
        self.owner.store(owner, Relaxed);
    }

    #[inline(always)]
    pub fn owner(&self) -> u32 {
        self.owner.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn next_tag(&self, channel: Channel) -> u32 {
        self.next_even_tag(channel as usize - Channel::Collective as usize)
    }

    /// Nonblocking calls are counted apart, since some programs order them differently among the blocking ones.
    pub(crate) fn next_nonblocking_tag(&self) -> u32 {
        self.next_even_tag(self.tags.len() - 1) + 1
    }

    /// No two threads make collective calls on one communicator at once, so this needs no atomic step.
    #[inline(always)]
    fn next_even_tag(&self, kind: usize) -> u32 {
        let tag = self.tags[kind].load(Relaxed);
        self.tags[kind].store(tag.wrapping_add(2), Relaxed);
        tag
    }
}
