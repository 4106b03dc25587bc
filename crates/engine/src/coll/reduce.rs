use tutti_datatype::Buffer;

use super::layered::{lanes, leaders};
use super::reducer::Operands;
use super::tree::Tree;
use super::{
    Algorithm, Blocks, Call, Collective, Confirmed, Kind, Name, Reducer, Root, Signature, Team, gather, reduce_scatter,
};
use crate::protocol::Side;

pub struct Reduce {
    pub input: Buffer,
    /// Used at the root only.
    pub output: Buffer,
    pub reducer: Reducer,
    pub root: Root,
}

impl Reduce {
    /// The part of a process in the root's group of an intercommunicator, none of whose other arguments matter.
    pub fn bystander() -> Self {
        Self { input: Buffer::EMPTY, output: Buffer::EMPTY, reducer: Reducer::bitwise_or(), root: Root::Neighbor }
    }
}

impl Collective for Reduce {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(Name::Reduce).rooted(self.root).reducing(&self.reducer)
    }

    fn confirm(&self) -> Confirmed {
        self.input.confirm().and(self.output.confirm())
    }

    #[inline(always)]
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            if !self.input.is_empty() {
                let operands = Operands::stage(team, &self.input, &self.output, &self.reducer);
                reduce(team, &operands.input, &operands.output, &self.reducer, self.root.rank()).await;
                operands.unstage(team, &self.output).await;
            }
        }
    }

    async fn across(&self, local: &mut Team<'_>, remote: &mut Team<'_>) {
        match self.root {
            Root::ThisProcess => remote.recv(0, &self.output).await,
            Root::Neighbor => {}
            Root::Rank(root) => for_other_group(local, remote, &self.input, &self.reducer, root).await,
        }
    }
}

/// Reduces within this group, and has its first member send the result to member `to` of the other.
pub(super) async fn for_other_group(
    local: &mut Team<'_>,
    remote: &mut Team<'_>,
    input: &Buffer,
    reducer: &Reducer,
    to: usize,
) {
    let (input, result) = (local.copy_of(input), remote.scratch(if local.rank() == 0 { input.len() } else { 0 }));
    if !input.is_empty() {
        reduce(local, &input, &result, reducer, 0).await;
    }
    if local.rank() == 0 {
        remote.send(to, &result);
    }
}

/// Here and below, the operands are staged and not empty, and `output` is used at the root only.
#[inline(always)]
pub(super) fn reduce(
    team: &mut Team<'_>,
    input: &Buffer,
    output: &Buffer,
    reducer: &Reducer,
    root: usize,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let algorithm = team.choose(Call { kind: Kind::Reduce, bytes: input.len(), regular: reducer.commutes() });
        if algorithm == Algorithm::Split {
            Box::pin(split(team, input, output, reducer, root)).await;
        } else if algorithm == Algorithm::Leaders {
            leaders::reduce(team, input, output, reducer, root).await;
        } else if algorithm == Algorithm::Lanes {
            lanes::reduce(team, input, output, reducer, Some(root)).await;
        } else if root == 0 || reducer.commutes() {
            let output = (team.rank() == root).then_some(output);
            up_tree(team, Tree::new(team, root, algorithm, input.len()), input, output, reducer).await;
        } else {
            Box::pin(through_first(team, algorithm, input, output, reducer, root)).await;
        }
    }
}

/// Operands are combined in order of place. Partial results go in `room`, which the root must have.
#[inline(always)]
pub(super) fn up_tree(
    team: &mut Team<'_>,
    tree: Tree,
    input: &Buffer,
    room: Option<&Buffer>,
    reducer: &Reducer,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let is_leaf = tree.subtree().len() == 1;
        let room = room.cloned().unwrap_or_else(|| if is_leaf { Buffer::EMPTY } else { team.scratch(input.len()) });
        let mut partial = input;
        for child in tree.children() {
            team.recv_reduced(tree.rank_at(child.start), Side::Right, partial, &room, reducer).await;
            partial = &room;
        }
        match tree.parent() {
            Some(parent) => team.send(parent, partial),
            None => room.write(0, partial),
        }
    }
}

/// Only a tree whose root is rank 0 keeps the order of ranks.
async fn through_first(
    team: &mut Team<'_>,
    algorithm: Algorithm,
    input: &Buffer,
    output: &Buffer,
    reducer: &Reducer,
    root: usize,
) {
    let result = (team.rank() == 0).then(|| team.scratch(input.len()));
    up_tree(team, Tree::new(team, 0, algorithm, input.len()), input, result.as_ref(), reducer).await;
    if let Some(result) = result {
        team.send(root, &result);
    } else if team.rank() == root {
        team.settle().await;
        team.recv(0, output).await;
    }
}

/// Each member reduces a p-th of the vector and sends it to the root.
async fn split(team: &mut Team<'_>, input: &Buffer, output: &Buffer, reducer: &Reducer, root: usize) {
    let (rank, size) = (team.rank(), team.size());
    let inputs = Blocks::split(input.clone(), size, reducer.unit());
    let outputs = if rank == root { Blocks::split(output.clone(), size, reducer.unit()) } else { Blocks::NONE };
    let own = if rank == root { outputs.get(rank) } else { team.scratch(inputs.get(rank).len()) };
    reduce_scatter::pairwise(team, &inputs, &own, reducer).await;
    team.settle().await;
    gather::gather_direct(team, &own, &outputs, root);
}
