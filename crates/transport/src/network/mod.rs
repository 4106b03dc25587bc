//! What reaches the peers that shared memory doesn't, and how it is chosen.

mod both;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use tutti_datatype::Buffer;
use tutti_job::settings::Settings;
use tutti_job::{Job, system};

pub(crate) use self::both::Both;
use crate::card::{Card, Key};
use crate::fabric::{Fabric, Providers};
use crate::tcp::Tcp;
use crate::{Directory, Frame, Header, Peer, frame};

/// Names memory that one peer may put data into.
pub type Landing = [u64; 2];

/// Of a copy, as its starter sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Outward,
    Inward,
}

/// Is told, on any thread, why a peer can no longer be reached. The text is a sentence for the user.
pub type OnFailure = Arc<dyn Fn(String) + Send + Sync>;

/// What a network needs of a process that has nothing else to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    /// The doorbell will ring.
    Nothing,
    /// Something may happen without its ringing.
    Glances,
    /// Data moves only while it is looked at.
    Attention,
}

/// It keeps the crate's contract. The methods are described on [`crate::Transport`].
pub trait Network: Send {
    fn try_send(&mut self, to: Peer, header: Header, payload: &Buffer, more: bool) -> bool;
    fn peek(&mut self) -> Option<Frame>;
    fn release(&mut self, frame: Frame);

    fn reaches(&self, _peer: Peer) -> bool {
        true
    }

    /// Drops all that waits for a peer that has gone, and uses its buffers no more.
    fn forget(&mut self, _peer: Peer) {}

    /// The payload that suits long messages, if it is not what suits shared memory.
    fn longest_payload(&self, _to: Peer) -> Option<usize> {
        None
    }

    fn expose(&mut self, _from: Peer, _room: &Buffer) -> Option<Landing> {
        None
    }

    fn withdraw(&mut self, _from: Peer, _landing: Landing) {}

    fn try_put(&mut self, _to: Peer, _landing: Landing, _data: &Buffer, _then: Header) -> bool {
        unreachable!("this network exposes nothing")
    }

    fn open_region(&mut self, _name: u64, _memory: &Buffer) -> Option<Landing> {
        None
    }

    fn close_region(&mut self, _name: u64) {}

    fn try_copy(&mut self, _peer: Peer, _: Landing, _own: &Buffer, _: Direction, _token: u32) -> Option<bool> {
        Some(false)
    }

    /// Sends what it was holding back in the hope of more.
    fn push(&mut self) {}

    fn arm(&mut self) {}

    fn needs(&self) -> Needs {
        Needs::Nothing
    }

    fn try_part(&mut self) -> bool {
        true
    }
}

/// The frames that a network makes for its own process.
#[derive(Default)]
pub(crate) struct Notices(VecDeque<(Peer, [u8; frame::LONGEST_HEAD])>);

impl Notices {
    pub fn push(&mut self, about: Peer, kind: u8, words: [u64; 3]) {
        self.0.push_back((about, frame::head(Header { kind, words }, 0)));
    }

    pub fn peek(&self) -> Option<Frame> {
        self.0.front().and_then(|(about, bytes)| Frame::parse(bytes, *about))
    }

    /// Says whether `frame` was the first of these.
    pub fn release(&mut self, frame: Frame) -> bool {
        frame.header().kind >= crate::COPIED && self.0.pop_front().is_some()
    }
}

/// What every kind of network starts from.
#[derive(Clone)]
pub(crate) struct Origin {
    pub job: Job,
    pub settings: Arc<Settings>,
    pub directory: Arc<Directory>,
}

impl Origin {
    pub fn look_up(&self, peer: Peer) {
        self.job.launcher.look_up(peer).unwrap_or_else(|error| self.lack_card(peer, &error));
    }

    fn lack_card(&self, peer: Peer, error: &io::Error) {
        (self.directory.fail)(format!("the launcher can't say how to reach rank {peer}: {error}"));
    }
}

fn open_tcp(origin: &Origin, key: Key, is_for_other_jobs: bool) -> io::Result<Tcp> {
    Tcp::open(origin, key, is_for_other_jobs).map_err(|error| io::Error::other(format!("can't use TCP: {error}")))
}

/// Opens libfabric if it has one of `providers`, and TCP if asked, and publishes how to reach them.
pub(crate) fn open(origin: Origin, providers: Option<Providers>, with_tcp: bool) -> io::Result<Box<dyn Network>> {
    let key = system::random_bytes()?;
    let fabric = match providers.map(|providers| Fabric::open(&origin, key, providers, with_tcp)).transpose() {
        Err(_) if with_tcp => None,
        opened => opened.map_err(|error| io::Error::other(format!("can't use libfabric: {error}")))?,
    };
    let tcp = with_tcp.then(|| open_tcp(&origin, key, false)).transpose()?;
    let card = Card::new(key, tcp.as_ref().map(Tcp::sockets).unwrap_or_default(), fabric.as_ref().map(Fabric::address));
    let readers: Vec<_> = tcp.iter().map(Tcp::card_reader).chain(fabric.iter().map(Fabric::card_reader)).collect();
    let launcher = origin.job.launcher;
    let deliver = move |peer, bytes: io::Result<Vec<u8>>| match bytes.and_then(|bytes| Card::decode(&bytes)) {
        Ok(card) => readers.iter().for_each(|read| read(peer, card.clone())),
        Err(error) => origin.lack_card(peer, &error),
    };
    let published = launcher.publish(&card.encode(), Box::new(deliver));
    published.map_err(|error| io::Error::other(format!("can't give the launcher this rank's addresses: {error}")))?;
    Ok(match (fabric, tcp) {
        (Some(fabric), Some(tcp)) => Box::new(Both::new(Box::new(fabric), Box::new(tcp))),
        (Some(fabric), None) => Box::new(fabric),
        (None, tcp) => Box::new(tcp.expect("one of the two was asked for")),
    })
}

pub(crate) type CardReader = Box<dyn Fn(Peer, Card) + Send + Sync>;

/// TCP for the processes of other jobs, with the card that leads to it.
pub(crate) fn open_for_other_jobs(origin: &Origin) -> io::Result<(Box<dyn Network>, Card)> {
    let key = system::random_bytes()?;
    let tcp = open_tcp(origin, key, true)?;
    let card = Card::new(key, tcp.sockets(), None);
    Ok((Box::new(tcp), card))
}

#[cfg(test)]
mod tests;
