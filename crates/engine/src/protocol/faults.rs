//! What happens to operations when a peer has gone or a communicator is revoked.
//!
//! A failure closes the collective channels of every communicator that has the process. Each member hears of it by
//! itself, and from then on neither sends nor receives there. So nobody waits for ever, and nobody passes on a wrong result.

use std::collections::VecDeque;
use std::sync::Arc;

use tutti_datatype::Buffer;
use tutti_job::Exit;
use tutti_transport::{Header, Name, Peer};

use super::{FAILED, REVOKED, State};
use crate::envelope::{Channel, Context};
use crate::request::Operation;
use crate::{Error, Fault, Group, HashMap, Outcome, Status};

/// News of a revocation is known to be late, not early, if it is about one of the last so many communicators to be freed.
const FREED_KEPT: usize = 1024;

/// What is known of one communicator in a job that tolerates faults.
pub struct Health {
    /// Those of both groups, in an order that all agree on.
    pub members: Group,
    /// Whether a failure closes its channel for messages too, as in those that windows and files use.
    pub is_fragile: bool,
    pub is_revoked: bool,
    /// In the order in which this process has heard of them, and how many of them the program has acknowledged.
    pub failed: Vec<Peer>,
    pub acknowledged: usize,
}

#[derive(Default)]
pub struct Faults {
    /// Whether a peer can go without ending the job.
    pub is_watchful: bool,
    /// Whether a receive may be in vain from the start.
    pub is_troubled: bool,
    pub health: HashMap<Context, Health>,
    pub(super) failed: Vec<Peer>,
    /// The news may come before the communicator does.
    revoked: HashMap<Context, ()>,
    /// The newest first.
    freed: VecDeque<Context>,
    /// The contexts that fare as the messages of some communicator do, each with that one's and its number of users.
    dependents: HashMap<Context, (Context, usize)>,
}

impl Faults {
    pub fn forget_health(&mut self, context: Context) {
        self.health.remove(&context);
        self.freed.truncate(FREED_KEPT - 1);
        self.freed.push_front(context);
    }

    pub fn add_dependent(&mut self, context: Context, comm: Context) {
        self.dependents.entry(context).or_insert((comm, 0)).1 += 1;
    }

    pub fn remove_dependent(&mut self, context: Context) {
        let (_, users) = self.dependents.get_mut(&context).expect("it was added");
        *users -= 1;
        if *users == 0 {
            self.dependents.remove(&context);
        }
    }
}

/// Each member passes news to those a power of two away, so it reaches all unless most of one's partners have died.
fn partners(members: &Group, me: Peer) -> Vec<Peer> {
    let (size, rank) = (members.size(), members.rank_of(me).unwrap_or(0));
    let distances = (0..usize::BITS).map(|bit| 1 << bit).take_while(|&distance| distance < size);
    distances
        .flat_map(|distance| [distance, size - distance])
        .map(|step| members.member((rank + step) % size))
        .collect()
}

impl State {
    pub fn follow_health(&mut self, context: Context, members: Group) {
        let failed = self.faults.failed.iter().copied().filter(|&peer| members.contains(peer)).collect();
        let health = Health { members, is_fragile: false, is_revoked: false, failed, acknowledged: 0 };
        self.faults.health.insert(context, health);
        if self.faults.revoked.remove(&context).is_some() {
            self.revoke(context, false);
        }
    }

    pub(super) fn loss_of(&self, peer: Peer) -> Error {
        let who: Arc<str> = self.transport.directory().describe(peer).into();
        if self.faults.failed.contains(&peer) { Fault::Failed(who) } else { Fault::Departed(who) }.into()
    }

    /// Why nothing more can pass on that channel, or between this process and `peer`.
    pub fn obstacle(&self, context: Context, peer: Option<Peer>) -> Option<Error> {
        let own = context.split();
        let (comm, channel) =
            self.faults.dependents.get(&own.0).map_or(own, |&(comm, _)| (comm, Channel::PointToPoint));
        let closure = match self.faults.health.get(&comm).filter(|_| channel != Channel::Agreement) {
            Some(Health { is_revoked: true, .. }) => Some(Fault::Revoked.into()),
            Some(health) if channel != Channel::PointToPoint || health.is_fragile => {
                health.failed.first().map(|&peer| self.loss_of(peer))
            }
            _ => None,
        };
        closure.or_else(|| peer.filter(|&peer| self.transport.is_gone(peer)).map(|peer| self.loss_of(peer)))
    }

    /// A failure that the program has yet to acknowledge, and that a wildcard might be waiting for.
    pub fn unacknowledged(&self, context: Context) -> Option<Error> {
        let health = self.faults.health.get(&context.split().0)?;
        health.failed.get(health.acknowledged).map(|&peer| self.loss_of(peer))
    }

    /// Takes in the exits that have become certain.
    #[inline(never)]
    pub fn review(&mut self) {
        while let Some(Exit { rank: peer, has_failed }) = self.transport.next_exit() {
            let directory = self.transport.directory().clone();
            self.faults.is_troubled = true;
            if has_failed && (directory.is_of_this_job(peer) || directory.contact(peer).is_some()) {
                self.note_failure(peer);
            }
            let loss = self.loss_of(peer);
            self.drop_outbox(peer);
            self.drop_inflows(peer, &loss);
            self.drop_debt(peer, &loss);
            self.reconsider();
        }
    }

    /// This process may know of a failure before the transport has finished with the peer.
    pub fn note_failure(&mut self, peer: Peer) {
        if self.faults.failed.contains(&peer) {
            return;
        }
        self.faults.failed.push(peer);
        self.transport.hear_of_failure(peer);
        let (directory, mut told) = (self.transport.directory().clone(), Vec::new());
        for health in self.faults.health.values_mut().filter(|health| health.members.contains(peer)) {
            health.failed.push(peer);
            // A launcher tells only its own job.
            if !health.members.is_below(directory.ranks()) {
                told.extend(partners(&health.members, self.me));
            }
        }
        told.sort_unstable();
        told.dedup();
        let Name { job, rank } = directory.name_of(peer);
        told.into_iter()
            .for_each(|to| self.signal(to, Header { kind: FAILED, words: [job, rank.into(), 0] }, &Buffer::EMPTY));
        if directory.tolerates_faults {
            self.close_channels();
        }
    }

    pub(super) fn on_failed(&mut self, [job, rank, _]: [u64; 3]) {
        let peer = self.transport.directory().peer_named(Name { job, rank: rank as u32 });
        peer.filter(|&peer| peer != self.me).into_iter().for_each(|peer| self.note_failure(peer));
    }

    /// The process that decides to tells all members itself. Others pass it on, in case that one dies while telling.
    pub fn revoke(&mut self, context: Context, is_own_decision: bool) {
        let Some(health) = self.faults.health.get_mut(&context) else {
            return self.faults.revoked.extend((!self.faults.freed.contains(&context)).then_some((context, ())));
        };
        if std::mem::replace(&mut health.is_revoked, true) {
            return;
        }
        let me = self.me;
        let told = if is_own_decision { health.members.members().collect() } else { partners(&health.members, me) };
        for to in told.into_iter().filter(|&to| to != me) {
            self.signal(to, Header { kind: REVOKED, words: [context.0[0], context.0[1], 0] }, &Buffer::EMPTY);
        }
        self.close_channels();
    }

    fn close_channels(&mut self) {
        (self.faults.is_troubled, self.unheard_limit) = (true, 0);
        self.reconsider();
    }

    /// Ends the operations that are now in vain. Those that a living partner has matched run their course.
    pub fn reconsider(&mut self) {
        for (pattern, index) in self.posted.all() {
            self.reconsider_receive(pattern.context(), index);
        }
        for index in self.requests.indices() {
            if let Operation::Sending(send) = self.requests.operation(index) {
                let (context, to) = send.destination();
                match self.obstacle(context, Some(to)) {
                    Some(error) if self.transport.is_gone(to) => self.requests.complete(index, Err(error).into()),
                    Some(_) => self.cancel_send(index),
                    None => {}
                }
            }
        }
        self.transport.wake_self();
    }

    /// For one that is posted.
    #[cold]
    pub(super) fn reconsider_receive(&mut self, context: Context, index: u32) {
        let source = self.requests.source(index);
        if let Some(error) = self.obstacle(context, source) {
            self.posted.remove(index);
            self.requests.complete(index, Err(error).into());
        } else if source.is_none() {
            self.requests.set_stalled(index, self.unacknowledged(context).is_some());
        }
    }

    /// Completes a send that has been withdrawn, whether by the program or for an obstacle.
    pub(super) fn end_withdrawn(&mut self, id: u32) {
        let Operation::Sending(send) = self.requests.operation(id) else { unreachable!("a send's id names a send") };
        let (context, _) = send.destination();
        let outcome = self.obstacle(context, None).map_or(Outcome::from(Status::CANCELLED), |error| Err(error).into());
        self.requests.complete(id, outcome);
    }
}
