use tutti_datatype::Buffer;

use super::layered::{lanes, leaders};
use super::tree::Tree;
use super::{Algorithm, Blocks, Call, Collective, Confirmed, Kind, Name, Root, Signature, Team, allgather, gather};

pub struct Bcast {
    pub data: Buffer,
    pub root: Root,
}

impl Collective for Bcast {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(Name::Bcast).rooted(self.root)
    }

    fn confirm(&self) -> Confirmed {
        self.data.confirm()
    }

    #[inline(always)]
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            if !self.data.is_empty() {
                bcast(team, &self.data, self.root.rank()).await;
            }
        }
    }

    async fn across(&self, local: &mut Team<'_>, remote: &mut Team<'_>) {
        match self.root {
            Root::ThisProcess => remote.send(0, &self.data),
            Root::Neighbor => {}
            Root::Rank(root) => {
                if local.rank() == 0 {
                    remote.recv(root, &self.data).await;
                }
                bcast(local, &self.data, 0).await;
            }
        }
    }
}

#[inline(always)]
pub(crate) fn bcast(team: &mut Team<'_>, data: &Buffer, root: usize) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        match team.choose(Call { kind: Kind::Bcast, bytes: data.len(), regular: true }) {
            Algorithm::Split if !data.is_empty() => Box::pin(split(team, data, root)).await,
            Algorithm::Leaders => leaders::bcast(team, data, root).await,
            Algorithm::Lanes if !data.is_empty() => lanes::bcast(team, data, root).await,
            algorithm => down_tree(team, Tree::new(team, root, algorithm, data.len()), data).await,
        }
    }
}

#[inline(always)]
pub(super) fn down_tree(team: &mut Team<'_>, tree: Tree, data: &Buffer) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        if let Some(parent) = tree.parent() {
            team.recv(parent, data).await;
        }
        for child in tree.children_reversed() {
            team.send(tree.rank_at(child.start), data);
        }
    }
}

/// Scatters the data and passes the pieces round a ring (van de Geijn). The root only sends.
async fn split(team: &mut Team<'_>, data: &Buffer, root: usize) {
    let blocks = Blocks::split(data.clone(), team.size(), 1);
    gather::scatter_direct(team, &blocks, &blocks.get(team.rank()), root).await;
    allgather::ring(team, &blocks, Some(root)).await;
}
