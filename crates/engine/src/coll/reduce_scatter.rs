use tutti_datatype::Buffer;

use super::layered::leaders;
use super::reducer::Operands;
use super::team::Pairwise;
use super::{Algorithm, Blocks, Call, Collective, Confirmed, Kind, Name, Reducer, Signature, Team, gather, reduce};
use crate::protocol::Side;

pub struct ReduceScatter {
    pub input: Buffer,
    /// This member's part of the result. In place, it is the start of `input`.
    pub output: Buffer,
    /// The packed bytes of each member's part, where they are not all those of `output`.
    pub lengths: Option<Vec<usize>>,
    pub reducer: Reducer,
}

impl ReduceScatter {
    #[inline(always)]
    pub(super) fn parts(&self, all: Buffer) -> Blocks {
        let Some(lengths) = &self.lengths else { return Blocks::Even { all, each: self.output.len() } };
        Blocks::cut(&all, lengths.iter().copied())
    }

    /// Room for the whole result, at the first member.
    fn whole(&self, team: &mut Team<'_>) -> (Buffer, Blocks) {
        let whole = team.scratch(if team.rank() == 0 { self.input.len() } else { 0 });
        (whole.clone(), if team.rank() == 0 { self.parts(whole) } else { Blocks::NONE })
    }

    async fn through_first(&self, team: &mut Team<'_>, input: &Buffer, output: &Buffer) {
        let (whole, parts) = self.whole(team);
        reduce::reduce(team, input, &whole, &self.reducer, 0).await;
        team.settle().await;
        gather::scatter_direct(team, &parts, output, 0).await;
    }
}

impl Collective for ReduceScatter {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(Name::ReduceScatter).reducing(&self.reducer)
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
            let Operands { input, mut output } = Operands::stage(team, &self.input, &self.output, &self.reducer);
            if output.starts_with(&input) {
                output = team.scratch(output.len());
            }
            match team.choose(Call { kind: Kind::ReduceScatter, bytes: input.len(), regular: self.reducer.commutes() })
            {
                Algorithm::Direct => pairwise(team, &self.parts(input), &output, &self.reducer).await,
                Algorithm::Leaders => leaders::reduce_scatter(team, self, &input, &output).await,
                _ => Box::pin(self.through_first(team, &input, &output)).await,
            }
            team.settle().await;
            self.output.write(0, &output);
        }
    }

    async fn across(&self, local: &mut Team<'_>, remote: &mut Team<'_>) {
        reduce::for_other_group(local, remote, &self.input, &self.reducer, 0).await;
        let (whole, parts) = self.whole(local);
        if local.rank() == 0 {
            remote.recv(0, &whole).await;
        }
        gather::scatter_direct(local, &parts, &self.output, 0).await;
    }
}

/// Each member is sent its part of every other's input. They come round the ring, so the operation must commute.
#[inline(always)]
pub(super) fn pairwise(
    team: &mut Team<'_>,
    inputs: &Blocks,
    output: &Buffer,
    reducer: &Reducer,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let (mut sends, own) = (Pairwise::new(), inputs.get(team.rank()));
        let mut partial = &own;
        for step in 1..team.size() {
            sends.feed(team, step, |to| inputs.get(to));
            if !own.is_empty() {
                team.recv_reduced(team.below(step), Side::Left, partial, output, reducer).await;
                partial = output;
            }
        }
        output.write(0, partial);
    }
}
