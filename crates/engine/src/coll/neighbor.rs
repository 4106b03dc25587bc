use std::sync::Arc;

use super::{Blocks, Collective, Confirmed, Name, Signature, Team};
use crate::topology::{Form, Topology};
use crate::{Comm, Fault, Result};

/// Every neighbourhood collective (MPI 5.0, section 8.6): a block to each destination and one from each source.
pub struct NeighborExchange {
    topology: Arc<Topology>,
    pub send: Blocks,
    pub recv: Blocks,
}

impl NeighborExchange {
    /// An exchange whose blocks the caller has yet to set.
    #[inline]
    pub fn on(comm: &Comm) -> Result<Self> {
        let Some(topology) = comm.topology.clone() else { return Fault::NeedsTopology("Cartesian or graph").err() };
        Ok(Self { topology, send: Blocks::NONE, recv: Blocks::NONE })
    }

    pub fn sources(&self) -> usize {
        self.topology.sources.len()
    }

    pub fn destinations(&self) -> usize {
        self.topology.destinations.len()
    }
}

impl Collective for NeighborExchange {
    #[inline(always)]
    fn signature(&self) -> Signature {
        Signature::new(Name::Neighbors)
    }

    fn confirm(&self) -> Confirmed {
        self.send.confirm().and(self.recv.confirm())
    }

    #[inline(always)]
    fn within(&self, team: &mut Team<'_>) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            let Topology { form, sources, destinations } = &*self.topology;
            team.allow_short_messages(self.recv.is_listed());
            for (index, to) in destinations.iter().enumerate() {
                to.inspect(|&to| team.send(to, &self.send.get(index)));
            }
            // On a grid, what a neighbour sends downwards comes from above. Taking each pair in reverse keeps that true
            // when both neighbours are the same process.
            let flip = usize::from(matches!(form, Form::Grid(_)));
            for index in (0..sources.len()).map(|index| index ^ flip) {
                if let Some(from) = sources[index] {
                    team.collect(from, self.recv.get(index));
                }
            }
        }
    }

    async fn across(&self, _: &mut Team<'_>, _: &mut Team<'_>) {
        unreachable!("an intercommunicator has no topology");
    }
}
