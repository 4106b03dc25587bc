//! Where a communicator's members are. Within a job the launcher's map says. Across jobs, their contacts do.

use std::hash::Hash;
use std::sync::OnceLock;

use tutti_transport::{Contact, Peer};

use crate::coll::{Hierarchy, Places};
use crate::envelope::Context;
use crate::{Comm, Engine, Group};

impl Engine {
    /// Each member of a group gives the same answer.
    #[inline]
    pub(crate) fn spans_jobs(&self, group: &Group) -> bool {
        self.directory.has_met_others() && !group.is_below(self.directory.ranks())
    }

    /// The context of the members of `group` that all know `facts`.
    pub(crate) fn meeting_of(&self, group: &Group, facts: impl Hash) -> Context {
        match self.spans_jobs(group) {
            true => Context::meeting((
                facts,
                group.members().map(|member| self.directory.name_of(member)).collect::<Vec<_>>(),
            )),
            false => Context::meeting((facts, group)),
        }
    }

    /// Of two disjoint groups, the same one comes first whichever side asks.
    pub(crate) fn comes_first(&self, group: &Group, other: &Group) -> bool {
        let first = |group: &Group| group.members().next().map(|member| self.directory.name_of(member));
        first(group) < first(other)
    }

    fn contact(&self, member: Peer) -> Contact {
        self.directory.contact(member).expect("the members of a group that spans jobs have been introduced")
    }

    fn hierarchy_across_jobs(&self, group: &Group) -> Hierarchy {
        let own = self.contact(self.process());
        let cores: Vec<_> = group
            .members()
            .map(|member| self.contact(member))
            .filter(|other| other.machine == own.machine)
            .map(|other| other.cores)
            .collect();
        let is_crowded = cores.iter().all(|&cores_of_one| cores.len() > cores_of_one);
        let places = Places { host_of: &|member| self.contact(member).machine as usize, locality_of: None, is_crowded };
        Hierarchy::new(group, self.process(), &places)
    }
}

impl Comm {
    /// Works out the hierarchy at the first collective call. Under another launcher, that means waiting until the members
    /// on this host have started and said where they are.
    #[inline(never)]
    pub(crate) fn survey<'a>(&'a self, hierarchy: &'a OnceLock<Hierarchy>) -> impl Future<Output = &'a Hierarchy> {
        Box::pin(async move {
            let (engine, roster) = (self.engine, &self.engine.job().roster);
            if self.is_mixed {
                return hierarchy.get_or_init(|| engine.hierarchy_across_jobs(self.group()));
            }
            for (local_rank, &process) in roster.ranks().iter().enumerate().filter(|_| engine.heeds_localities()) {
                if roster.locality(local_rank).is_none() && self.group().contains(process) {
                    let started = engine.lock().await_start_of(local_rank);
                    engine.outcome(started).await;
                }
            }
            let locality = |process: u32| {
                roster.local_rank_of(process as usize).and_then(|rank| roster.locality(rank)).unwrap_or_default()
            };
            let places = Places {
                host_of: &|process| roster.hosts().host_of(process as usize),
                locality_of: engine.heeds_localities().then_some(&locality),
                is_crowded: engine.is_crowded(),
            };
            hierarchy.get_or_init(|| Hierarchy::new(self.group(), engine.process(), &places))
        })
    }

    /// The members of both groups, in an order that all agree on.
    pub(crate) fn all_members(&self) -> Group {
        match &self.local {
            Some(local) if self.engine.comes_first(local, &self.peers) => local.union(&self.peers),
            Some(local) => self.peers.union(local),
            None => self.peers.clone(),
        }
    }

    /// A number that is the same on just those members that are on one host.
    pub fn host(&self) -> u64 {
        if self.is_mixed { tutti_job::system::machine() } else { self.engine.job().roster.host() as u64 }
    }

    /// A color for the members of this host that give the same `part`. All hosts number their hardware alike, so it has
    /// the host's number too.
    pub fn color_on_host(&self, part: u32) -> u64 {
        (self.host() << 16 | u64::from(part)) & u64::MAX >> 1
    }

    /// The ranks on this host, in order. With `by_memory`, only if their frames go that way.
    pub(crate) fn neighbors(&self, by_memory: bool) -> Vec<usize> {
        let (engine, group) = (self.engine, self.group());
        if by_memory && !engine.shares_memory() {
            return vec![self.rank()];
        }
        if engine.spans_jobs(group) {
            let is_near = |other: Contact| other.machine == self.host() && (other.shares_memory || !by_memory);
            return (0..group.size()).filter(|&rank| is_near(engine.contact(group.member(rank)))).collect();
        }
        let mut ranks: Vec<_> =
            engine.job().roster.ranks().iter().filter_map(|&process| group.rank_of(process)).collect();
        ranks.sort_unstable();
        ranks
    }
}
