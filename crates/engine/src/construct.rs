//! Makes communicators. Nothing is locked and nothing is retried, so constructors can't get in each other's way.
//!
//! Where all of a parent's members take part, each works out the new context alone, and a duplicate costs no message
//! at all. Otherwise the first member mints one and sends it to the rest.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use crate::coll::{Blocks, Reach, Team, allgather, bcast};
use crate::envelope::{Channel, Context};
use crate::{Comm, Engine, Fault, Group, Result, Scratch};

/// Stands in a split's exchange for "no color".
const NO_COLOR: u64 = u64::MAX;

/// The members of `group` that have `color`, in the order of their keys. Each has a `word` for either.
fn select(word: impl Fn(usize) -> u64, group: &Group, color: u64) -> Group {
    let mut ranks: SmallVec<[_; 16]> = (0..group.size()).filter(|&rank| word(2 * rank) == color).collect();
    ranks.sort_by_key(|&rank| word(2 * rank + 1) as i32);
    ranks.into_iter().map(|rank| group.member(rank)).collect()
}

impl Comm {
    /// The context for one `part` of the next constructor that all members call, which they do in the same order.
    fn next_context(&self, part: u64) -> Context {
        let number = self.children.load(Relaxed);
        self.children.store(number + 1, Relaxed);
        Context::meeting((self.context, number, part))
    }

    pub fn dup(&self) -> Self {
        let remote = self.is_inter().then(|| self.peers.clone());
        let copy = Self::new(self.engine, self.next_context(0), self.group().clone(), remote);
        Self { topology: self.topology.clone(), hierarchy: self.hierarchy.clone(), ..copy }
    }

    /// A duplicate for the engine's own messages, all of which are in vain once a member has failed.
    pub(crate) fn private_dup(&self) -> Self {
        let copy = self.dup();
        copy.with_health(|health| health.is_fragile = true);
        copy
    }

    /// A communicator for each color, ordered by key and then by rank. On an intercommunicator, a color must occur in
    /// both groups.
    pub fn split(&self, color: Option<u64>, key: i32) -> Result<Option<Self>> {
        let (engine, tag, color) = (self.engine, self.next_tag(Channel::Collective), color.unwrap_or(NO_COLOR));
        let (mut team, entries) = (self.local_team(Channel::Collective, tag), Scratch::new(16 * self.size()));
        let (context, all) = (self.next_context(color), Blocks::Even { all: entries.view(), each: 16 });
        all.get(self.rank()).write_bytes(0, &(u128::from(key as u32) << 64 | u128::from(color)).to_le_bytes());
        engine.block_on(allgather(&mut team, &all.get(self.rank()), &all));
        engine.block_on(team.finish())?;

        let mut remote = None;
        if self.is_inter() {
            let theirs = engine.block_on(self.words_of_other_group(&entries.words().collect::<Vec<_>>(), tag))?;
            remote = Some(select(|index| theirs[index], self.peers(), color));
        }
        let exists = color != NO_COLOR && remote.as_ref().is_none_or(|remote| remote.size() > 0);
        Ok(exists.then(|| Self::new(engine, context, select(|index| entries.word(index), self.group(), color), remote)))
    }

    /// `MPI_Comm_create`: all members call, and those in `group` get a communicator.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        if self.is_inter() {
            let rank = self.place_in(group)?;
            return self.split(rank.map(|_| 0), rank.unwrap_or(0) as i32);
        }
        // Members may give different groups if those are disjoint, and then their first members differ.
        let context =
            self.next_context(group.members().next().and_then(|first| self.group().rank_of(first)).unwrap_or(0) as u64);
        Ok(self.place_in(group)?.map(|_| Self::new(self.engine, context, group.clone(), None)))
    }

    /// `MPI_Comm_create_group`: only the members of `group` need call.
    pub fn create_group(&self, group: &Group, tag: u32) -> Result<Option<Self>> {
        self.require_intra()?;
        self.place_in(group)?;
        Self::meet(self.engine, group, self.engine.meeting_of(group, ("create_group", self.context, tag)))
    }

    fn place_in(&self, group: &Group) -> Result<Option<usize>> {
        if group.is_within(self.group()) { Ok(group.rank_of(self.engine.process())) } else { Fault::NotASubgroup.err() }
    }

    /// `MPI_Comm_create_from_group`: there is no parent, and `tag` tells concurrent calls apart.
    pub fn from_group(engine: &'static Engine, group: &Group, tag: &[u8]) -> Result<Option<Self>> {
        Self::meet(engine, group, engine.meeting_of(group, ("from_group", tag)))
    }

    fn meet(engine: &'static Engine, group: &Group, place: Context) -> Result<Option<Self>> {
        let Some(rank) = group.rank_of(engine.process()) else { return Ok(None) };
        let spans_jobs = engine.spans_jobs(group);
        if spans_jobs && group.members().any(|member| engine.directory.contact(member).is_none()) {
            return Fault::Stranger.err();
        }
        let (_followed, reach) =
            (engine.follow(place, || group.clone()), if spans_jobs { Reach::Hosts } else { engine.reach() });
        let mut team = Team::new(engine, group, rank, place.channel(Channel::Collective), 0, reach);
        let minted = Scratch::of_words(&engine.mint().0);
        engine.block_on(bcast(&mut team, &minted.view(), 0));
        engine.block_on(team.finish())?;
        Ok(Some(Self::new(engine, Context([minted.word(0), minted.word(1)]), group.clone(), None)))
    }

    /// `MPI_Intercomm_merge`. A group that is `high` goes last, unless both are.
    pub fn merge(&self, high: bool) -> Result<Self> {
        let (local, remote, tag) = (self.group(), self.remote_group()?, self.next_tag(Channel::Collective));
        let context = self.next_context(0);
        let other_is_high = self.engine.block_on(self.words_of_other_group(&[high.into()], tag))?[0] != 0;
        let is_first = if high == other_is_high { self.engine.comes_first(local, remote) } else { other_is_high };
        Ok(Self::new(self.engine, context, if is_first { local.union(remote) } else { remote.union(local) }, None))
    }
}
