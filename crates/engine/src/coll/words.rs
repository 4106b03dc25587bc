//! Collectives on numbers and bytes, for the engine's own agreements.

use std::sync::Arc;

use tutti_datatype::Buffer;

use super::{Allgather, Allreduce, Alltoall, Blocks, Reducer, Team, UserOp, bcast};
use crate::envelope::Channel;
use crate::{Comm, Result, Scratch};

/// Given a word's index and two values for it. It commutes.
type Rule = fn(usize, u64, u64) -> u64;

struct ByWord {
    words: usize,
    rule: Rule,
}

impl UserOp for ByWord {
    fn unit(&self) -> usize {
        8 * self.words
    }

    fn commutes(&self) -> bool {
        true
    }

    fn apply(&self, left: &Buffer, right: &Buffer) {
        for index in 0..right.len() / 8 {
            let [a, b] = [left, right].map(|words| u64::from_le_bytes(words.read_array(8 * index)));
            right.write_bytes(8 * index, &(self.rule)(index, a, b).to_le_bytes());
        }
    }
}

/// Room for as many bytes as `count` says, unless that may be garbage.
fn room_for(team: &Team<'_>, count: &Scratch) -> Scratch {
    Scratch::new(if team.has_lost_a_member() { 0 } else { count.word(0) as usize })
}

/// Shares the bytes that member `root` has, whose number the others don't know.
pub(crate) async fn share(team: &mut Team<'_>, bytes: &[u8], root: usize) -> Vec<u8> {
    let count = Scratch::of_words(&[bytes.len() as u64]);
    bcast(team, &count.view(), root).await;
    let shared = if team.rank() == root { Scratch::of_bytes(bytes) } else { room_for(team, &count) };
    bcast(team, &shared.view(), root).await;
    team.settle().await;
    if team.has_lost_a_member() { Vec::new() } else { shared.view().to_vec() }
}

/// Swaps bytes with `partner`. Neither knows how many the other has.
pub(crate) async fn swap(team: &mut Team<'_>, bytes: &[u8], partner: usize) -> Vec<u8> {
    let (own_count, own, count) = (Scratch::of_words(&[bytes.len() as u64]), Scratch::of_bytes(bytes), Scratch::new(8));
    team.send(partner, &own_count.view());
    team.send(partner, &own.view());
    team.recv(partner, &count.view()).await;
    let theirs = room_for(team, &count);
    team.recv(partner, &theirs.view()).await;
    team.settle().await;
    if team.has_lost_a_member() { Vec::new() } else { theirs.view().to_vec() }
}

impl Comm {
    /// Replaces each of `words` with what `rule` makes of all members' values for it.
    pub(crate) fn combine_words(&self, words: &mut [u64], rule: Rule) -> Result<()> {
        let (all, reducer) = (Scratch::of_words(words), Reducer::User(Arc::new(ByWord { words: words.len(), rule })));
        self.run(&Allreduce { input: all.view(), output: all.view(), reducer })?;
        words.iter_mut().zip(all.words()).for_each(|(word, combined)| *word = combined);
        Ok(())
    }

    /// Every member's `words`, by rank.
    pub(crate) fn gather_words<const N: usize>(&self, words: [u64; N]) -> Result<Vec<[u64; N]>> {
        let (own, all) = (Scratch::of_words(&words), Scratch::new(8 * N * self.size()));
        self.run(&Allgather { own: own.view(), all: Blocks::Even { all: all.view(), each: 8 * N } })?;
        Ok((0..self.size()).map(|rank| std::array::from_fn(|index| all.word(N * rank + index))).collect())
    }

    /// Gives every member the `bytes` of `root`.
    pub fn share_bytes(&self, bytes: &[u8], root: usize) -> Result<Vec<u8>> {
        let mut team = self.local_team(Channel::Collective, self.next_tag(Channel::Collective));
        let shared = self.engine.block_on(share(&mut team, bytes, root));
        self.engine.block_on(team.finish()).map(|()| shared)
    }

    /// Gives every member of an intercommunicator the `words` of the other group's first member.
    pub(crate) async fn words_of_other_group(&self, words: &[u64], tag: u32) -> Result<Vec<u64>> {
        let (mut local, mut remote) =
            (self.local_team(Channel::Collective, tag), self.remote_team(Channel::Collective, tag));
        let theirs = if self.rank == 0 {
            swap(&mut remote, &Scratch::of_words(words).view().to_vec(), 0).await
        } else {
            Vec::new()
        };
        let theirs = share(&mut local, &theirs, 0).await;
        local.finish().await.and(remote.finish().await).map(|()| Scratch::of_bytes(&theirs).words().collect())
    }

    /// Gives each member the words that the others address to it, in the order of their ranks.
    pub(crate) fn deliver_words(&self, by_member: &[Vec<u64>]) -> Result<Vec<u64>> {
        let own_counts = Scratch::of_words(&by_member.iter().map(|words| words.len() as u64).collect::<Vec<_>>());
        let counts = Scratch::new(8 * self.size());
        let even = |scratch: &Scratch| Blocks::Even { all: scratch.view(), each: 8 };
        self.run(&Alltoall { send: Some(even(&own_counts)), recv: even(&counts) })?;
        let own: Vec<_> = by_member.iter().map(|words| Scratch::of_words(words)).collect();
        let theirs: Vec<_> = counts.words().map(|count| Scratch::new(8 * count as usize)).collect();
        let listed = |blocks: &[Scratch]| Blocks::Listed(blocks.iter().map(Scratch::view).collect());
        self.run(&Alltoall { send: Some(listed(&own)), recv: listed(&theirs) })?;
        Ok(theirs.iter().flat_map(Scratch::words).collect())
    }
}
