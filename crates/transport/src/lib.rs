//! Ordered, reliable frames between the processes of a job, and of the jobs that it meets. Nothing here knows of tags or communicators.
//!
//! The contract, which every way of reaching a peer keeps:
//! - Frames from one process to another arrive once, whole and in order.
//! - Nothing blocks. A send either copies the frame out or reports that there is no room yet.
//! - A frame is read where it arrived, and holds its room until it is released.
//! - A process that has armed its [`Doorbell`] and its transport is woken by the next frame, unless its
//!   [`Transport::needs`] say otherwise.

#![deny(unsafe_code)]

mod card;
mod directory;
pub mod fabric;
#[allow(unsafe_code)]
mod frame;
mod network;
mod numbering;
mod port;
mod routes;
#[allow(unsafe_code)]
mod shm;
mod tcp;

pub use directory::{Contact, Directory, Name, Tie};
pub use frame::Frame;
pub use network::{Direction, Landing, Needs, Network, OnFailure};
pub use numbering::Lease;
pub use port::{Port, Stream};
pub use routes::Transport;
pub use shm::doorbell::{Armed, Doorbell};

/// A process's number among those that this one can reach.
pub type Peer = u32;

/// The most bytes that a frame may carry to any peer. [`Transport::network_frame`] may allow more.
pub const MAX_PAYLOAD: usize = 32 << 10;

/// A frame of this kind only makes a connection, and means nothing.
pub const GREETING: u8 = RESERVED_KINDS - 1;
/// The kinds from this one up are the transport's own.
pub const RESERVED_KINDS: u8 = 0xf0;
/// From the transport itself: the copy whose token is the first word is complete at both ends.
pub const COPIED: u8 = 0xfd;
/// From the transport itself: the put whose header had these words has finished with its data.
pub const PUT_DONE: u8 = 0xfe;
/// From the transport itself: a put has moved on, so this is no time to sleep.
pub const MOVED: u8 = 0xff;

/// What a frame carries besides its payload. Its meaning is the sender's business.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: u8,
    pub words: [u64; 3],
}

impl Header {
    /// A copy to pass to a slow path, so that the fast path's header can stay in registers.
    #[inline(always)]
    fn rebuilt(self) -> Self {
        Self { kind: self.kind, words: [self.words[0], self.words[1], self.words[2]] }
    }
}

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
