use tutti_datatype::Buffer;

use super::layered::leaders;
use super::team::Pairwise;
use super::tree::Tree;
use super::{Algorithm, Blocks, Call, Collective, Confirmed, Kind, Name, Signature, Team, alltoall, bcast};

pub struct Allgather {
    pub own: Buffer,
    pub all: Blocks,
}

impl Collective for Allgather {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(Name::Allgather)
    }

    fn confirm(&self) -> Confirmed {
        self.own.confirm().and(self.all.confirm())
    }

    #[inline(always)]
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            allgather(team, &self.own, &self.all).await;
        }
    }

    async fn across(&self, _: &mut Team<'_>, remote: &mut Team<'_>) {
        alltoall::with_other_group(remote, &Blocks::Same(self.own.clone()), &self.all);
    }
}

/// Every member knows every block's length, so the choice can rest on their mean even when they differ.
#[inline(always)]
pub(crate) fn allgather(team: &mut Team<'_>, own: &Buffer, all: &Blocks) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let bytes = if all.is_listed() { all.bytes(0..team.size()) / team.size() } else { all.get(0).len() };
        team.allow_short_messages(all.is_listed());
        match team.choose(Call { kind: Kind::Allgather, bytes, regular: true }) {
            Algorithm::Direct => direct(team, own, all).await,
            algorithm => Box::pin(relayed(team, algorithm, own, all)).await,
        }
    }
}

#[inline(always)]
fn direct(team: &mut Team<'_>, own: &Buffer, all: &Blocks) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let mut sends = Pairwise::new();
        sends.feed(team, 1, |_| own.clone());
        team.copy(own, &all.get(team.rank()));
        for step in 1..team.size() {
            sends.feed(team, step, |_| own.clone());
            let (from, block) = (team.below(step), all.get(team.below(step)));
            if !block.is_empty() {
                team.recv(from, &block).await;
            }
        }
    }
}

async fn relayed(team: &mut Team<'_>, algorithm: Algorithm, own: &Buffer, all: &Blocks) {
    team.copy(own, &all.get(team.rank()));
    match algorithm {
        Algorithm::Chain => ring(team, all, None).await,
        Algorithm::Leaders => leaders::allgather(team, all).await,
        Algorithm::Tree => tree(team, all).await,
        _ => bruck(team, all).await,
    }
}

/// p - 1 rounds with the same two neighbours. A `complete` member has all blocks already, and is sent none.
pub(super) async fn ring(team: &mut Team<'_>, all: &Blocks, complete: Option<usize>) {
    let (next, previous) = (team.above(1), team.below(1));
    for step in 1..team.size() {
        if complete != Some(next) {
            team.send(next, &all.get(team.below(step - 1)));
        }
        if complete != Some(team.rank()) {
            team.recv(previous, &all.get(team.below(step))).await;
        }
    }
}

/// Bruck's algorithm: each member holds a run of blocks starting with its own, which doubles each round.
async fn bruck(team: &mut Team<'_>, all: &Blocks) {
    let (rank, size) = (team.rank(), team.size());
    let run = move |from: usize, to: usize| (from..to).map(move |step| (rank + step) % size);
    let packed = team.scratch(all.bytes(0..size));
    all.pack(run(0, 1), &packed);
    let mut held = 1;
    while held < size {
        let more = held.min(size - held);
        team.send(team.below(held), &packed.slice(0, all.bytes(run(0, more))));
        team.recv(team.above(held), &packed.slice(all.bytes(run(0, held)), all.bytes(run(held, held + more)))).await;
        held += more;
    }
    all.unpack(run(0, size), &packed);
}

/// Gathers the blocks up a tree and broadcasts them down it.
async fn tree(team: &mut Team<'_>, all: &Blocks) {
    let (tree, packed) = (Tree::new(team, 0, Algorithm::Tree, 0), team.scratch(all.bytes(0..team.size())));
    let part = |members: std::ops::Range<usize>| packed.slice(all.bytes(0..members.start), all.bytes(members));
    part(tree.subtree()).write(0, &all.get(team.rank()));
    for child in tree.children() {
        team.recv(child.start, &part(child)).await;
    }
    if let Some(parent) = tree.parent() {
        team.send(parent, &part(tree.subtree()));
        team.settle().await;
    }
    bcast::down_tree(team, tree, &packed).await;
    all.unpack(0..team.size(), &packed);
}
