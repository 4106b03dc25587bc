//! For checking a program: a message may carry a label, which is shown to an inspector when a receive is matched.

use tutti_datatype::Buffer;
use tutti_transport::Peer;

use super::State;
use crate::envelope::{Channel, Envelope};
use crate::{HashMap, Status};

/// It is asked with the engine's lock held, so it must not call the engine.
pub trait Inspector: Send + Sync {
    /// For the point-to-point send that this thread is starting. A send with a label waits for its receive.
    fn label(&self) -> Option<Vec<u8>>;

    fn on_match(&self, label: &[u8], message: Status, room: &Buffer);
}

pub(super) struct Labels {
    pub inspector: &'static dyn Inspector,
    /// By the id of each send, until the next has that id.
    pub outgoing: HashMap<u32, Vec<u8>>,
    /// Until it is matched, by the sender and the sender's id.
    pub incoming: HashMap<(Peer, u32), Vec<u8>>,
}

impl State {
    pub fn set_inspector(&mut self, inspector: &'static dyn Inspector) {
        let labels = Labels { inspector, outgoing: HashMap::default(), incoming: HashMap::default() };
        (self.labels, self.unheard_limit) = (Some(Box::new(labels)), 0);
    }

    pub(super) fn label_for(&self, envelope: Envelope) -> Option<Vec<u8>> {
        self.labels.as_ref().filter(|_| envelope.context().split().1 == Channel::PointToPoint)?.inspector.label()
    }
}
