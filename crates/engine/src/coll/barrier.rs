use tutti_datatype::Buffer;

use super::layered::leaders;
use super::tree::Tree;
use super::{Algorithm, Call, Collective, Confirmed, Kind, Name, Signature, Team, bcast};

const SIGNAL: &Buffer = &Buffer::EMPTY;

pub struct Barrier;

impl Collective for Barrier {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(Name::Barrier)
    }

    fn confirm(&self) -> Confirmed {
        Ok(())
    }

    #[inline(always)]
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            match team.choose(Call { kind: Kind::Barrier, bytes: 0, regular: true }) {
                Algorithm::Direct => direct(team).await,
                Algorithm::Tree => tree(team).await,
                Algorithm::Leaders => leaders::barrier(team).await,
                _ => dissemination(team).await,
            }
        }
    }

    async fn across(&self, local: &mut Team<'_>, remote: &mut Team<'_>) {
        self.within(local).await;
        if local.rank() == 0 {
            remote.send(0, SIGNAL);
            remote.recv(0, SIGNAL).await;
        }
        bcast(local, SIGNAL, 0).await;
    }
}

#[inline(always)]
fn direct(team: &mut Team<'_>) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        for step in 1..team.size() {
            team.send(team.above(step), SIGNAL);
        }
        for step in 1..team.size() {
            team.recv(team.below(step), SIGNAL).await;
        }
    }
}

/// After the round at distance d, a member has heard, through others, from the 2d - 1 below it.
async fn dissemination(team: &mut Team<'_>) {
    let mut distance = 1;
    while distance < team.size() {
        team.send(team.above(distance), SIGNAL);
        team.recv(team.below(distance), SIGNAL).await;
        distance *= 2;
    }
}

async fn tree(team: &mut Team<'_>) {
    let tree = Tree::new(team, 0, Algorithm::Tree, 0);
    for child in tree.children() {
        team.recv(child.start, SIGNAL).await;
    }
    if let Some(parent) = tree.parent() {
        team.send(parent, SIGNAL);
    }
    bcast::down_tree(team, tree, SIGNAL).await;
}
