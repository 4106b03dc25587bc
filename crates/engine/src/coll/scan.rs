use tutti_datatype::Buffer;

use super::reducer::Operands;
use super::{Algorithm, Call, Collective, Confirmed, Kind, Name, Reducer, Signature, Team};
use crate::protocol::Side;

/// The chain passes on pieces this long, so that all members work at once.
const PIECE_BYTES: usize = 64 << 10;

/// A prefix reduction. It exists on intracommunicators only.
pub struct Scan {
    pub input: Buffer,
    pub output: Buffer,
    pub reducer: Reducer,
    /// Whether a member's own input is left out of its result. Rank 0 then gets none.
    pub exclusive: bool,
}

impl Collective for Scan {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(if self.exclusive { Name::Exscan } else { Name::Scan }).reducing(&self.reducer)
    }

    fn confirm(&self) -> Confirmed {
        self.input.confirm().and(self.output.confirm())
    }

    #[inline(always)]
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            if self.input.is_empty() {
                return;
            }
            let operands = Operands::stage(team, &self.input, &self.output, &self.reducer);
            let (mut input, output, rank) = (&operands.input, &operands.output, team.rank());
            // An exclusive scan is an inclusive one of inputs that have moved up by one member.
            if self.exclusive {
                if rank + 1 < team.size() {
                    team.send_before_writing(rank + 1, input, output);
                }
                if rank == 0 {
                    return;
                }
                team.recv(rank - 1, output).await;
                input = output;
            }
            let before = rank - usize::from(self.exclusive);
            match team.choose(Call { kind: Kind::Scan, bytes: input.len(), regular: true }) {
                Algorithm::Chain => chain(team, before, input, output, &self.reducer).await,
                _ => doubling(team, before, input, output, &self.reducer).await,
            }
            operands.unstage(team, &self.output).await;
        }
    }

    async fn across(&self, _: &mut Team<'_>, _: &mut Team<'_>) {
        unreachable!("callers refuse a scan on an intercommunicator");
    }
}

/// Hillis and Steele's scan. `before` members below this one take part.
async fn doubling(team: &mut Team<'_>, before: usize, input: &Buffer, output: &Buffer, reducer: &Reducer) {
    let (mut partial, rank, mut distance) = (input, team.rank(), 1);
    while distance < team.size() {
        if rank + distance < team.size() {
            team.send_before_writing(rank + distance, partial, output);
        }
        if distance <= before {
            team.recv_reduced(rank - distance, Side::Left, partial, output, reducer).await;
            partial = output;
        }
        distance *= 2;
    }
    output.write(0, partial);
}

#[inline(always)]
fn chain(
    team: &mut Team<'_>,
    before: usize,
    input: &Buffer,
    output: &Buffer,
    reducer: &Reducer,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let (rank, mut at) = (team.rank(), 0);
        while at < input.len() {
            let rest = input.len() - at;
            let len = if rest <= PIECE_BYTES { rest } else { PIECE_BYTES.next_multiple_of(reducer.unit()) };
            let (own, result) = (input.slice(at, len), output.slice(at, len));
            if before > 0 {
                team.recv_reduced(rank - 1, Side::Left, &own, &result, reducer).await;
            }
            if rank + 1 < team.size() {
                team.send(rank + 1, if before > 0 { &result } else { &own });
            }
            if before == 0 {
                result.write(0, &own);
            }
            at += len;
        }
    }
}
