//! Peers that come from other jobs, and peers that go.

use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use tutti_job::Exit;
use tutti_job::system::machine;

use super::{GONE, Transport};
use crate::network::{self, Both};
use crate::{Contact, Header, Peer, Tie};

impl Transport {
    /// With `by_network`, this process starts listening for those of other jobs, if it doesn't yet.
    pub fn contact(&mut self, by_network: bool) -> io::Result<Contact> {
        if by_network && self.card_for_others.is_none() {
            let (tcp, card) = network::open_for_other_jobs(&self.origin)?;
            self.network = Some(match self.network.take() {
                Some(own) => Box::new(Both::new(own, tcp)),
                None => tcp,
            });
            self.card_for_others = Some(card);
        }
        let (job, roster) = (&self.origin.job, &self.origin.job.roster);
        Ok(Contact {
            name: self.origin.directory.name_of(job.rank as Peer),
            job_size: job.size() as u32,
            machine: machine(),
            cores: roster.cores(),
            shares_memory: self.shares_memory,
            host: roster.host(),
            process: std::process::id(),
            descriptor: roster.descriptor().as_raw_fd() as u32,
            card: self.card_for_others.clone().filter(|_| by_network),
        })
    }

    /// Call it before each meeting. Gives the numbers that now stand for nobody, and spares those that `is_busy` names.
    pub fn reclaim(&mut self, is_busy: impl Fn(&Range<Peer>) -> bool) -> Vec<Range<Peer>> {
        let is_leaving = |range: &Range<Peer>| self.leaving.iter().any(|(exit, _)| range.contains(&exit.rank));
        let ranges = self.origin.directory.reclaim(|range| is_leaving(range) || is_busy(range));
        ranges.iter().for_each(|range| self.places[range.start as usize..range.end as usize].fill(0));
        ranges
    }

    /// Makes ready to exchange frames with these, and gives their numbers. None may send until all have done this.
    pub fn meet(&mut self, contacts: &[Contact]) -> io::Result<(Vec<Peer>, Tie)> {
        let (own, directory) = (self.contact(false)?, self.origin.directory.clone());
        let mut tie = directory.tie(std::iter::empty()).expect("there is nobody to miss");
        let peers = contacts.iter().map(|contact| directory.enter(contact, &mut tie)).collect::<io::Result<Vec<_>>>();
        self.places.resize(directory.peers(), 0);
        let peers = peers?;
        for (&peer, contact) in peers.iter().zip(contacts) {
            if !directory.is_of_this_job(peer) && contact.is_beside(&own) && self.places[peer as usize] == 0 {
                let roster = directory.roster_of(peer).map_err(|error| {
                    let who = directory.describe(peer);
                    io::Error::other(format!("can't map the memory of {who}: {error}; try TUTTI_TRANSPORT=tcp"))
                })?;
                directory.watch(peer, contact.process)?;
                self.places[peer as usize] =
                    self.shm.add_link(peer, &roster, contact.name.rank, contact.process)? as u32 + 1;
            }
        }
        Ok((peers, tie))
    }

    /// Connects to a peer on a network, so that each end will notice if the other fails.
    pub fn greet(&mut self, peer: Peer) {
        if let Some(network) = self.network_to(peer) {
            let _ = network.try_send(
                peer,
                Header { kind: crate::GREETING, words: [0; 3] },
                &tutti_datatype::Buffer::EMPTY,
                false,
            );
        }
    }

    /// Takes another's word for a failure, unless this process has its own way of knowing. Only what is certain may
    /// lead to a repair of shared memory.
    pub fn hear_of_failure(&mut self, peer: Peer) {
        if !self.origin.directory.is_of_this_job(peer) && self.places[peer as usize] == 0 {
            self.leaving.push((Exit { rank: peer, has_failed: true }, 0));
        }
    }

    /// A peer that has exited, once all that it sent through memory has been taken. Nothing can be sent to it afterwards.
    #[inline]
    pub fn next_exit(&mut self) -> Option<Exit> {
        let (own, others) = (self.origin.job.roster.exits(self.exits_seen), self.origin.directory.take_exits());
        if own.is_empty() && others.is_empty() && self.leaving.is_empty() {
            return None;
        }
        self.exits_seen += own.len();
        for exit in own.into_iter().chain(others) {
            self.local_rank(exit.rank).inspect(|&link| self.shm.note_exit(link));
            self.leaving.push((exit, self.shm.inbox_end()));
        }
        self.shm.skip_abandoned_room();
        // A peer's second connection may have been completed after its first had ended.
        for (exit, _) in self.leaving.extract_if(.., |(exit, _)| self.places[exit.rank as usize] == GONE) {
            self.network.iter_mut().for_each(|network| network.forget(exit.rank));
        }
        let is_drained =
            |&(exit, end): &(Exit, u64)| self.local_rank(exit.rank).is_none_or(|link| self.shm.is_drained(link, end));
        let (exit, _) = self.leaving.remove(self.leaving.iter().position(is_drained)?);
        match self.local_rank(exit.rank) {
            Some(link) => self.shm.remove_link(link),
            None => self.network.iter_mut().for_each(|network| network.forget(exit.rank)),
        }
        self.places[exit.rank as usize] = GONE;
        Some(exit)
    }

    #[inline]
    pub fn is_gone(&self, peer: Peer) -> bool {
        self.places[peer as usize] == GONE
    }
}
