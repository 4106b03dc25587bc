//! Matching, requests, progress, communicators, collectives, windows and files. Nothing here knows of C handles or launchers.
//!
//! An [`Engine`] is one process's end of a job. It is a value, so a test can run many in one process. A [`Comm`] is
//! where every operation starts; what doesn't finish at once is named by a [`Request`].

#![deny(unsafe_code)]

mod agreement;
mod attached;
pub mod coll;
mod comm;
mod construct;
mod dekker;
mod deputy;
pub mod dynamic;
mod engine;
mod envelope;
mod error;
pub mod file;
mod group;
#[allow(unsafe_code)]
mod lock;
mod matching;
mod p2p;
mod pacing;
mod partitioned;
pub mod process;
mod protocol;
mod request;
mod resilience;
#[allow(unsafe_code)]
mod scratch;
mod slab;
mod stall;
mod task;
pub mod topology;
mod vicinity;
pub mod window;

pub use attached::SendBuffer;
pub use comm::Comm;
pub use engine::Engine;
pub use error::{Error, Fault, Result};
pub use group::{Group, Likeness};
pub use p2p::{Message, Mode, Partner};
pub use partitioned::{PartitionedRecv, PartitionedSend};
pub use protocol::{Counters, Inspector};
pub use request::{Outcome, Request, Requests, Status};
pub use scratch::Scratch;
pub use stall::{Errand, Narrator};
pub use tutti_transport::Transport;

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
