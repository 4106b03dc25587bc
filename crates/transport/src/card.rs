use std::io;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

pub type Key = [u8; 16];

/// How to reach a process. The launcher shows it to the job's other processes only, so knowing the key proves that
/// one is of the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub key: Key,
    pub host: String,
    /// The best first.
    pub sockets: Vec<SocketAddr>,
    pub fabric: Option<FabricAddress>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FabricAddress {
    pub provider: String,
    pub address: Vec<u8>,
}

impl Card {
    /// For this process.
    pub fn new(key: Key, sockets: Vec<SocketAddr>, fabric: Option<FabricAddress>) -> Self {
        let mut card = Self { key, host: tutti_job::host_name(), sockets, fabric };
        // The worst sockets are left out, if they don't all fit.
        while card.encode().len() > tutti_job::MAX_CARD && card.sockets.pop().is_some() {}
        card
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a card is plain data")
    }

    pub fn decode(bytes: &[u8]) -> io::Result<Self> {
        postcard::from_bytes(bytes).map_err(io::Error::other)
    }
}
