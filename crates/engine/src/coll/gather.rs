//! Gather and scatter, which mirror each other.

use tutti_datatype::Buffer;

use super::layered::relay::{self, Flow};
use super::tree::Tree;
use super::{Algorithm, Blocks, Call, Collective, Confirmed, Kind, Name, Root, Signature, Team};

pub struct Gather {
    pub own: Buffer,
    /// Used at the root only.
    pub all: Blocks,
    pub root: Root,
    /// Whether this is the form in which members' blocks may differ in length.
    pub varying: bool,
}

/// The fields are as for [`Gather`], and the data goes the other way.
pub struct Scatter(pub Gather);

impl Gather {
    #[inline(always)]
    fn call(&self) -> Call {
        Call { kind: Kind::Gather, bytes: if self.varying { 0 } else { self.own.len() }, regular: !self.varying }
    }

    #[inline(always)]
    fn choose(&self, team: &mut Team<'_>) -> Algorithm {
        team.allow_short_messages(self.varying);
        team.choose(self.call())
    }

    fn tree(&self, team: &Team<'_>) -> Tree {
        Tree::new(team, self.root.rank(), Algorithm::Tree, self.own.len())
    }
}

impl Collective for Gather {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(if self.varying { Name::Gatherv } else { Name::Gather }).rooted(self.root)
    }

    fn confirm(&self) -> Confirmed {
        self.own.confirm().and(self.all.confirm())
    }

    #[inline(always)]
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            match self.choose(team) {
                Algorithm::Tree => Box::pin(gather_tree(team, self.tree(team), &self.own, &self.all)).await,
                Algorithm::Leaders => {
                    let flow = Flow::To(self.root.rank());
                    relay::exchange(team, self.call(), flow, |_| self.own.clone(), |from| self.all.get(from)).await;
                }
                _ => gather_direct(team, &self.own, &self.all, self.root.rank()),
            }
        }
    }

    async fn across(&self, _: &mut Team<'_>, remote: &mut Team<'_>) {
        remote.allow_short_messages(self.varying);
        match self.root {
            Root::ThisProcess => (0..remote.size()).for_each(|member| remote.post(member, self.all.get(member))),
            Root::Neighbor => {}
            Root::Rank(root) => remote.send(root, &self.own),
        }
    }
}

impl Collective for Scatter {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(if self.0.varying { Name::Scatterv } else { Name::Scatter }).rooted(self.0.root)
    }

    fn confirm(&self) -> Confirmed {
        self.0.confirm()
    }

    #[inline(always)]
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            let Self(call) = self;
            match call.choose(team) {
                Algorithm::Tree => Box::pin(scatter_tree(team, call.tree(team), &call.all, &call.own)).await,
                Algorithm::Leaders => {
                    let flow = Flow::From(call.root.rank());
                    relay::exchange(team, call.call(), flow, |to| call.all.get(to), |_| call.own.clone()).await;
                }
                _ => scatter_direct(team, &call.all, &call.own, call.root.rank()).await,
            }
        }
    }

    async fn across(&self, _: &mut Team<'_>, remote: &mut Team<'_>) {
        let Self(call) = self;
        remote.allow_short_messages(call.varying);
        match call.root {
            Root::ThisProcess => (0..remote.size()).for_each(|member| remote.send(member, &call.all.get(member))),
            Root::Neighbor => {}
            Root::Rank(root) => remote.recv(root, &call.own).await,
        }
    }
}

#[inline(always)]
pub(super) fn gather_direct(team: &mut Team<'_>, own: &Buffer, all: &Blocks, root: usize) {
    if team.rank() != root {
        return team.send(root, own);
    }
    team.copy(own, &all.get(root));
    for step in 1..team.size() {
        let member = team.above(step);
        team.collect(member, all.get(member));
    }
}

#[inline(always)]
pub(super) fn scatter_direct(team: &mut Team<'_>, all: &Blocks, own: &Buffer, root: usize) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        if team.rank() != root {
            return team.recv(root, own).await;
        }
        for step in 1..team.size() {
            team.send(team.above(step), &all.get(team.above(step)));
        }
        team.copy(&all.get(root), own);
    }
}

/// Room for the blocks of this member's subtree, in order of place, and the view of a child's part of it.
fn subtree_room(
    team: &mut Team<'_>,
    tree: Tree,
    each: usize,
) -> (Buffer, impl Fn(std::ops::Range<usize>) -> Buffer + use<>) {
    let room = team.scratch(tree.subtree().len() * each);
    (room.clone(), move |places| room.slice((places.start - tree.subtree().start) * each, places.len() * each))
}

/// Each member passes up the blocks of its whole subtree as one message.
async fn gather_tree(team: &mut Team<'_>, tree: Tree, own: &Buffer, all: &Blocks) {
    let (room, part) = subtree_room(team, tree, own.len());
    room.write(0, own);
    for child in tree.children() {
        team.recv(tree.rank_at(child.start), &part(child)).await;
    }
    match tree.parent() {
        Some(parent) => team.send(parent, &room),
        None => tree.subtree().for_each(|place| team.copy(&part(place..place + 1), &all.get(tree.rank_at(place)))),
    }
}

async fn scatter_tree(team: &mut Team<'_>, tree: Tree, all: &Blocks, own: &Buffer) {
    let (room, part) = subtree_room(team, tree, own.len());
    match tree.parent() {
        Some(parent) => team.recv(parent, &room).await,
        None => tree.subtree().for_each(|place| team.copy(&all.get(tree.rank_at(place)), &part(place..place + 1))),
    }
    for child in tree.children_reversed() {
        team.send(tree.rank_at(child.start), &part(child));
    }
    // In place, the root's own block is part of what it sends, which may be read-only.
    if tree.parent().is_some() || !own.starts_with(&all.get(team.rank())) {
        room.read(0, own);
    }
}
