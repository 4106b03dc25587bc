//! Serves the ranks' cards. A question travels through the tree towards the owner's host, and the answer is remembered
//! all the way back.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::unix::net::UnixListener;

use rustix::event::{PollFd, PollFlags};
use tutti_job::wire::{self, CardMessage};

use super::link::Link;
use super::messages::Report;

#[derive(Clone, Copy, Debug)]
pub enum Asker {
    Parent,
    Child(usize),
    /// By the order in which they connected.
    Rank(usize),
}

#[derive(Default)]
pub struct Cards {
    listener: Option<UnixListener>,
    pub ranks: BTreeMap<usize, Link>,
    admitted: usize,
    known: HashMap<u32, Vec<u8>>,
    wanted: HashMap<u32, Vec<Asker>>,
}

pub enum Next {
    Tell(Vec<Asker>, CardMessage),
    /// Nobody had asked for this rank's card before.
    AskFor(u32),
    Wait,
    /// It is no card, and goes to the root.
    Report(Report),
}

impl Cards {
    pub fn listen(&mut self, job: u64, host: usize) -> io::Result<()> {
        self.listener = Some(wire::listen(job, host)?);
        Ok(())
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.listener.as_ref().map(|listener| PollFd::new(listener, PollFlags::IN))
    }

    pub fn admit(&mut self) -> io::Result<()> {
        match self.listener.as_ref().map(UnixListener::accept) {
            Some(Ok((stream, _))) => {
                if let Ok(stream) = wire::of_this_user(stream) {
                    self.ranks.insert(self.admitted, Link::new(stream.into(), None)?);
                    self.admitted += 1;
                }
            }
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        Ok(())
    }

    pub fn hear(&mut self, from: Asker, message: CardMessage) -> Next {
        match message {
            CardMessage::Wanted(rank) if let Some(card) = self.known.get(&rank) => {
                Next::Tell(vec![from], CardMessage::Card(rank, card.clone()))
            }
            CardMessage::Wanted(rank) => {
                let askers = self.wanted.entry(rank).or_default();
                askers.push(from);
                if askers.len() == 1 { Next::AskFor(rank) } else { Next::Wait }
            }
            CardMessage::Record(rank, record) => Next::Report(Report::Record(rank, record)),
            CardMessage::Card(rank, ref card) => {
                self.known.insert(rank, card.clone());
                Next::Tell(self.wanted.remove(&rank).unwrap_or_default(), message)
            }
        }
    }
}
