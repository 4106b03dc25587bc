//! What a process is waiting for, and the messages that wait for it. Only reports use this.

use tutti_transport::Peer;

use super::State;
use crate::envelope::{Channel, Context, Envelope};
use crate::request::Operation;

/// An operation that has not completed, or a message that no receive has taken.
#[derive(Clone, Copy)]
pub(crate) struct Pending {
    pub context: Context,
    /// This and the next are absent for a wildcard.
    pub peer: Option<Peer>,
    pub tag: Option<u32>,
    /// Absent for a receive.
    pub bytes: Option<usize>,
}

impl Pending {
    pub fn is_collective(&self) -> bool {
        matches!(self.context.split().1, Channel::Collective | Channel::PersistentCollective)
    }

    /// Whether it is of a collective call that the program made, whose members all have the same tag.
    pub fn is_signed(&self) -> bool {
        self.context.signature() != Default::default()
    }
}

impl State {
    /// The newest receives come first, since a blocking one is the newest.
    pub fn pending_operations(&mut self) -> Vec<Pending> {
        let mut all = Vec::from_iter(self.probed);
        for (pattern, index) in self.posted.all().into_iter().rev() {
            all.push(Pending {
                context: pattern.context(),
                peer: self.requests.source(index),
                tag: pattern.tag(),
                bytes: None,
            });
        }
        for index in self.requests.indices() {
            if let Operation::Sending(send) = self.requests.operation(index) {
                all.push(send.pending());
            }
        }
        all
    }

    /// At most `most` of them.
    pub fn unexpected_messages(&self, most: usize) -> impl Iterator<Item = Pending> {
        let describe = |(envelope, arrival): (Envelope, u32)| {
            let (from, bytes) = (self.arrivals[arrival].from, self.status_of_arrival(arrival).bytes);
            Pending { context: envelope.context(), peer: Some(from), tag: Some(envelope.tag()), bytes: Some(bytes) }
        };
        self.unexpected.some(most).map(describe)
    }
}
