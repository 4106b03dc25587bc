use super::layered::relay::{self, Flow, RELAYED_BYTES};
use super::team::Pairwise;
use super::{Algorithm, Blocks, Call, Collective, Confirmed, Kind, Name, Signature, Team};
use crate::Scratch;
use crate::protocol::SHORT;

pub struct Alltoall {
    /// Absent in place: then each received block replaces the one that was sent.
    pub send: Option<Blocks>,
    pub recv: Blocks,
}

impl Collective for Alltoall {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(Name::Alltoall)
    }

    fn confirm(&self) -> Confirmed {
        self.send.as_ref().map_or(Ok(()), Blocks::confirm).and(self.recv.confirm())
    }

    #[inline(always)]
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            let regular = !self.recv.is_listed();
            let bytes = if regular { self.recv.get(0).len() } else { 0 };
            team.allow_short_messages(!regular);
            let call = Call { kind: Kind::Alltoall, bytes, regular };
            match (team.choose(call), &self.send) {
                (Algorithm::Direct, Some(send)) if bytes > SHORT && team.is_crowded() => {
                    all_at_once(team, send, &self.recv)
                }
                (Algorithm::Direct, Some(send)) => direct(team, send, &self.recv).await,
                // A block that is too long for a record would be overwritten before it had left.
                (Algorithm::Leaders, send) if send.is_some() || regular && bytes <= RELAYED_BYTES => {
                    let send = send.as_ref().unwrap_or(&self.recv);
                    relay::exchange(team, call, Flow::All, |to| send.get(to), |from| self.recv.get(from)).await;
                }
                (Algorithm::Direct | Algorithm::Leaders, None) => Box::pin(in_place(team, &self.recv)).await,
                (_, send) => Box::pin(bruck(team, send.as_ref().unwrap_or(&self.recv), &self.recv, bytes)).await,
            }
        }
    }

    async fn across(&self, _: &mut Team<'_>, remote: &mut Team<'_>) {
        with_other_group(remote, self.send.as_ref().unwrap_or(&self.recv), &self.recv);
    }
}

pub(super) fn with_other_group(remote: &mut Team<'_>, send: &Blocks, recv: &Blocks) {
    remote.allow_short_messages(recv.is_listed());
    (0..remote.size()).for_each(|member| remote.post(member, recv.get(member)));
    (0..remote.size()).for_each(|member| remote.send(member, &send.get(member)));
}

/// Members that take turns on a core can't keep in step, and a block that came before its receive would be copied again.
#[inline(never)]
fn all_at_once(team: &mut Team<'_>, send: &Blocks, recv: &Blocks) {
    (1..team.size()).for_each(|step| team.post(team.below(step), recv.get(team.below(step))));
    (1..team.size()).for_each(|step| team.send(team.above(step), &send.get(team.above(step))));
    team.copy(&send.get(team.rank()), &recv.get(team.rank()));
}

#[inline(always)]
fn direct(team: &mut Team<'_>, send: &Blocks, recv: &Blocks) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let mut sends = Pairwise::new();
        sends.feed(team, 1, |to| send.get(to));
        team.copy(&send.get(team.rank()), &recv.get(team.rank()));
        for step in 1..team.size() {
            sends.feed(team, step, |to| send.get(to));
            let (from, block) = (team.below(step), recv.get(team.below(step)));
            if !block.is_empty() {
                team.recv(from, &block).await;
            }
        }
    }
}

/// In each round, members whose ranks have the same sum swap blocks. It takes room for one block only.
async fn in_place(team: &mut Team<'_>, blocks: &Blocks) {
    for sum in 0..team.size() {
        let partner = (sum + team.size() - team.rank()) % team.size();
        let block = blocks.get(partner);
        if partner != team.rank() && !block.is_empty() {
            let copy = Scratch::copy_of(&block);
            team.send(partner, &copy.view());
            team.recv(partner, &block).await;
            team.settle().await;
        }
    }
}

/// Bruck's algorithm: a block that must go d members up takes one hop for each set bit of d.
async fn bruck(team: &mut Team<'_>, send: &Blocks, recv: &Blocks, each: usize) {
    let size = team.size();
    let by_distance = Blocks::Even { all: team.scratch(size * each), each };
    let (outgoing, incoming) = (team.scratch(size / 2 * each), team.scratch(size / 2 * each));
    (0..size).for_each(|distance| team.copy(&send.get(team.above(distance)), &by_distance.get(distance)));
    for hop in (0..usize::BITS).map(|bit| 1 << bit).take_while(|&hop| hop < size) {
        let moving = || (0..size).filter(move |distance| distance & hop != 0);
        let bytes = by_distance.bytes(moving());
        by_distance.pack(moving(), &outgoing);
        team.send(team.above(hop), &outgoing.slice(0, bytes));
        team.recv(team.below(hop), &incoming.slice(0, bytes)).await;
        team.settle().await;
        by_distance.unpack(moving(), &incoming);
    }
    (0..size).for_each(|distance| recv.get(team.below(distance)).write(0, &by_distance.get(distance)));
}
