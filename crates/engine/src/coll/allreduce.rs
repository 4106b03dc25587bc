//! In every algorithm here, all members get the same bits: either one member computes a value and the others copy it,
//! or all compute it from the same operands in the same order.

use smallvec::SmallVec;
use tutti_datatype::Buffer;

use super::layered::{lanes, leaders};
use super::reducer::Operands;
use super::tree::Tree;
use super::{
    Algorithm, Blocks, Call, Collective, Confirmed, Kind, Name, Reducer, Signature, Team, allgather, bcast, reduce,
    reduce_scatter,
};
use crate::protocol::Side;

/// A long vector is split in rounds of this much for each member, so that a part is still in cache when it is sent on.
const PART_BYTES: usize = 128 << 10;
/// Between devices, a shorter part would take less time than its handshake.
const DEVICE_PART_BYTES: usize = 32 << 20;

pub struct Allreduce {
    pub input: Buffer,
    pub output: Buffer,
    pub reducer: Reducer,
}

impl Collective for Allreduce {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(Name::Allreduce).reducing(&self.reducer)
    }

    fn confirm(&self) -> Confirmed {
        self.input.confirm().and(self.output.confirm())
    }

    #[inline(always)]
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            if self.input.is_empty() || team.size() == 1 {
                return self.output.write(0, &self.input);
            }
            let operands = Operands::stage(team, &self.input, &self.output, &self.reducer);
            allreduce(team, &operands.input, &operands.output, &self.reducer).await;
            operands.unstage(team, &self.output).await;
        }
    }

    async fn across(&self, local: &mut Team<'_>, remote: &mut Team<'_>) {
        reduce::for_other_group(local, remote, &self.input, &self.reducer, 0).await;
        if local.rank() == 0 {
            remote.recv(0, &self.output).await;
        }
        bcast(local, &self.output, 0).await;
    }
}

/// The operands are staged and not empty, and there are several members.
#[inline(always)]
pub(super) fn allreduce(
    team: &mut Team<'_>,
    input: &Buffer,
    output: &Buffer,
    reducer: &Reducer,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        match team.choose(Call { kind: Kind::Allreduce, bytes: input.len(), regular: reducer.commutes() }) {
            Algorithm::Doubling if team.size().is_power_of_two() => {
                doubling(team, Fold::new(team), input, output, reducer).await;
            }
            Algorithm::Direct => direct(team, input, output, reducer).await,
            algorithm => Box::pin(in_phases(team, algorithm, input, output, reducer)).await,
        }
    }
}

async fn in_phases(team: &mut Team<'_>, algorithm: Algorithm, input: &Buffer, output: &Buffer, reducer: &Reducer) {
    match algorithm {
        Algorithm::Split => split(team, input, output, reducer).await,
        Algorithm::Leaders => leaders::allreduce(team, input, output, reducer).await,
        Algorithm::Lanes => lanes::reduce(team, input, output, reducer, None).await,
        Algorithm::Tree => {
            let tree = Tree::new(team, 0, algorithm, input.len());
            reduce::up_tree(team, tree, input, Some(output), reducer).await;
            team.settle().await;
            bcast::down_tree(team, tree, output).await;
        }
        _ => folded(team, algorithm, input, output, reducer).await,
    }
}

/// Everyone sends its input to everyone, and reduces them all in rank order.
#[inline(always)]
fn direct(team: &mut Team<'_>, input: &Buffer, output: &Buffer, reducer: &Reducer) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let rank = team.rank();
        let input = if input.starts_with(output) { team.copy_of(input) } else { input.clone() };
        for step in 1..team.size() {
            team.send(team.above(step), &input);
        }
        if rank == 0 {
            output.write(0, &input);
        } else {
            team.recv(0, output).await;
        }
        for member in 1..team.size() {
            if member == rank {
                reducer.extend(output, &input);
            } else {
                team.recv_reduced(member, Side::Right, output, output, reducer).await;
            }
        }
    }
}

/// Leaves a power of two of members active: among the lowest ranks, each even one hands its input to the next.
#[derive(Clone, Copy)]
struct Fold {
    active: usize,
    pairs: usize,
    /// This member's number among the active, which keep their order.
    place: usize,
}

impl Fold {
    #[inline(always)]
    fn new(team: &Team<'_>) -> Self {
        let active = 1 << team.size().ilog2();
        let pairs = team.size() - active;
        Self { active, pairs, place: if team.rank() < 2 * pairs { team.rank() / 2 } else { team.rank() - pairs } }
    }

    /// For each round: the partner's rank, and the side that its operand takes.
    #[inline(always)]
    fn rounds(self) -> impl Iterator<Item = (usize, Side)> {
        (0..self.active.trailing_zeros()).map(move |bit| {
            let place = self.place ^ 1 << bit;
            let rank = if place < self.pairs { 2 * place + 1 } else { place + self.pairs };
            (rank, if place < self.place { Side::Left } else { Side::Right })
        })
    }
}

async fn folded(team: &mut Team<'_>, algorithm: Algorithm, input: &Buffer, output: &Buffer, reducer: &Reducer) {
    let (fold, rank) = (Fold::new(team), team.rank());
    let is_paired = rank < 2 * fold.pairs;
    if is_paired && rank % 2 == 0 {
        team.send(rank + 1, input);
        team.settle().await;
        return team.recv(rank + 1, output).await;
    }
    if is_paired {
        team.recv_reduced(rank - 1, Side::Left, input, output, reducer).await;
    }
    let input = if is_paired { output } else { input };
    match algorithm {
        Algorithm::Halving => halving(team, fold, input, output, reducer).await,
        _ => doubling(team, fold, input, output, reducer).await,
    }
    if is_paired {
        team.send(rank - 1, output);
    }
}

/// Recursive doubling: partners swap their whole partial results.
#[inline(always)]
fn doubling(
    team: &mut Team<'_>,
    fold: Fold,
    input: &Buffer,
    output: &Buffer,
    reducer: &Reducer,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let mut partial = input;
        for (partner, side) in fold.rounds() {
            team.send_before_writing(partner, partial, output);
            team.recv_reduced(partner, side, partial, output, reducer).await;
            partial = output;
        }
    }
}

/// Rabenseifner's algorithm: partners each keep half of what they are reducing, then retrace their steps to share it.
async fn halving(team: &mut Team<'_>, fold: Fold, input: &Buffer, output: &Buffer, reducer: &Reducer) {
    let (mut partial, mut result) = (input.clone(), output.clone());
    let mut steps = SmallVec::<[_; 4]>::new();
    for (partner, side) in fold.rounds() {
        let [partials, results] = [partial, result].map(|whole| Blocks::split(whole, 2, reducer.unit()));
        let kept = usize::from(side == Side::Left);
        (partial, result) = (results.get(kept), results.get(kept));
        team.send(partner, &partials.get(1 - kept));
        team.recv_reduced(partner, side, &partials.get(kept), &result, reducer).await;
        steps.push((partner, results.get(kept), results.get(1 - kept)));
    }
    team.settle().await;
    for (partner, kept, given) in steps.into_iter().rev() {
        team.send(partner, &kept);
        team.recv(partner, &given).await;
    }
}

/// A reduce-scatter, then an allgather. No member idles, whatever their number.
async fn split(team: &mut Team<'_>, input: &Buffer, output: &Buffer, reducer: &Reducer) {
    let part = if team.may_link_devices() { DEVICE_PART_BYTES } else { PART_BYTES };
    let round = team.size() * (part / reducer.unit()).max(1) * reducer.unit();
    for at in (0..input.len()).step_by(round) {
        let len = round.min(input.len() - at);
        let [inputs, outputs] =
            [input, output].map(|all| Blocks::split(all.slice(at, len), team.size(), reducer.unit()));
        let own = outputs.get(team.rank());
        reduce_scatter::pairwise(team, &inputs, &own, reducer).await;
        team.settle().await;
        allgather(team, &own, &outputs).await;
    }
}
