//! How a communicator's survivors agree, as the ULFM proposal has it.
//!
//! An agreement is led by the first member that is alive. It takes every member's ballot and sends the decision back. A
//! member whose leader dies turns to the next, and brings any decision that it has, which then stands. Since that may be
//! needed after its call has returned, it stays on in the background until its leader has seen that all have decided.

use std::sync::Arc;

use tutti_datatype::Buffer;
use tutti_transport::Peer;

use crate::coll::Barrier;
use crate::envelope::{Channel, Context, Envelope, Pattern};
use crate::{Comm, Engine, Fault, Group, Request, Result, Scratch};

/// The steps of an agreement, which are the low bits of its tags.
const BALLOT: u32 = 0;
const DECISION: u32 = 1;
const RECEIPT: u32 = 2;
const RELEASE: u32 = 3;

/// Ballots combine with AND throughout: whether it is still open, a flag for each group, then for each member whether it
/// is believed alive, and whether its failure is acknowledged.
#[derive(Clone)]
struct Ballot(Vec<u8>);

impl Ballot {
    const OPEN: usize = 0;
    const FLAGS: usize = 1;
    const MEMBERS: usize = 9;
    const ALIVE: u8 = 1;
    const ACKNOWLEDGED: u8 = 2;

    fn is_open(&self) -> bool {
        self.0[Self::OPEN] != 0
    }

    fn members(&mut self) -> &mut [u8] {
        &mut self.0[Self::MEMBERS..]
    }
}

struct Agreement {
    engine: &'static Engine,
    context: Context,
    number: u32,
    members: Group,
    /// Each with the copy that it is sent from.
    sends: Vec<(Request, Option<Scratch>)>,
}

impl Agreement {
    fn tag(&self, step: u32) -> u32 {
        self.number << 2 | step
    }

    fn others(&self) -> Vec<Peer> {
        self.members.members().filter(|&member| member != self.engine.process()).collect()
    }

    fn send(&mut self, to: Peer, step: u32, bytes: &[u8]) {
        let envelope = Envelope::by_process(self.context, self.tag(step));
        self.sends.push(crate::scratch::with_view(bytes, |view| self.engine.start_send_of_copy(to, envelope, view)));
    }

    /// Says whether the sender was alive for long enough.
    async fn receive(&self, from: Peer, step: u32, room: Buffer) -> bool {
        let request = self.engine.lock().receive(
            Pattern::by_process(self.context, from, self.tag(step)),
            Some(from),
            room.into(),
            0,
        );
        self.engine.outcome(request).await.error.is_none()
    }

    async fn receive_ballot(&self, from: Peer, step: u32) -> Option<Ballot> {
        let room = Scratch::new(Ballot::MEMBERS + self.members.size());
        self.receive(from, step, room.view()).await.then(|| Ballot(room.view().to_vec()))
    }

    async fn gather(&self, mut ballot: Ballot) -> Ballot {
        let mut decided = None;
        for (rank, member) in self.members.members().enumerate().filter(|&(_, member)| member != self.engine.process())
        {
            match self.receive_ballot(member, BALLOT).await {
                Some(other) if other.is_open() => {
                    ballot.0.iter_mut().zip(other.0).for_each(|(own, other)| *own &= other)
                }
                Some(other) => decided = Some(other),
                None => ballot.members()[rank] &= !Ballot::ALIVE,
            }
        }
        ballot.0[Ballot::OPEN] = 0;
        decided.unwrap_or(ballot)
    }

    async fn run(mut self, mut ballot: Ballot, on_decision: impl FnOnce(Ballot)) {
        let (mut on_decision, lingers) = (Some(on_decision), self.engine.tolerates_faults());
        let mut report = |decision: &Ballot| on_decision.take().into_iter().for_each(|once| once(decision.clone()));
        for leader in self.members.clone().members() {
            if leader == self.engine.process() {
                ballot = if ballot.is_open() { self.gather(ballot).await } else { ballot };
                self.others().into_iter().for_each(|member| self.send(member, DECISION, &ballot.0));
                report(&ballot);
                if lingers {
                    for member in self.others() {
                        self.receive(member, RECEIPT, Buffer::EMPTY).await;
                    }
                    self.others().into_iter().for_each(|member| self.send(member, RELEASE, &[]));
                }
                break;
            }
            self.send(leader, BALLOT, &ballot.0);
            let Some(decision) = self.receive_ballot(leader, DECISION).await else { continue };
            ballot = decision;
            if lingers {
                self.send(leader, RECEIPT, &[]);
            }
            report(&ballot);
            if !lingers || self.receive(leader, RELEASE, Buffer::EMPTY).await {
                break;
            }
        }
        for (send, _copy) in self.sends {
            self.engine.outcome(send).await;
        }
    }
}

/// What all surviving members know alike.
struct Decision {
    flag: u32,
    failed: Group,
    /// A failed member that not all have acknowledged.
    surprise: Option<Peer>,
    /// For a communicator of the survivors.
    context: Context,
}

impl Comm {
    /// The request ends as `conclude` says, which may be called on any thread.
    fn start_agreement(&self, flag: u32, conclude: impl FnOnce(Decision) -> Result<()> + Send + 'static) -> Request {
        let (engine, context, members) = (self.engine, self.context, self.all_members());
        let (number, is_second) = (self.next_tag(Channel::Agreement), !self.group().contains(members.member(0)));
        let mut ballot = Ballot(vec![u8::MAX; Ballot::MEMBERS + members.size()]);
        ballot.0[Ballot::FLAGS + 4 * usize::from(is_second)..][..4].copy_from_slice(&flag.to_le_bytes());
        ballot.members().fill(Ballot::ALIVE);
        self.with_health(|health| {
            for (index, &peer) in health.failed.iter().enumerate() {
                let standing = if index < health.acknowledged { Ballot::ACKNOWLEDGED } else { 0 };
                ballot.members()[members.rank_of(peer).expect("it is a member")] = standing;
            }
        });
        // Each group of an intercommunicator gets the other's flag.
        let side = usize::from(is_second != self.is_inter());
        let promise = engine.lock().requests.insert(crate::request::Operation::Promise, self.owner());
        let agreement = Agreement {
            engine,
            context: context.channel(Channel::Agreement),
            number,
            members: members.clone(),
            sends: Vec::new(),
        };
        let on_decision = move |mut ballot: Ballot| {
            let flag = u32::from_le_bytes(ballot.0[Ballot::FLAGS..].as_chunks().0[side]);
            let standings = || members.members().zip(ballot.0[Ballot::MEMBERS..].iter().copied());
            let failed: Group =
                standings().filter(|(_, bits)| bits & Ballot::ALIVE == 0).map(|(member, _)| member).collect();
            let surprise = standings().find(|&(_, bits)| bits == 0).map(|(member, _)| member);
            failed.members().for_each(|peer| engine.lock().note_failure(peer));
            let context = Context::meeting(("shrink", context, number, ballot.members()));
            engine.end_promise(promise, conclude(Decision { flag, failed, surprise, context }).into());
        };
        let task = engine.spawn(0, async move {
            agreement.run(ballot, on_decision).await;
            Ok(()).into()
        });
        engine.with_requests(|requests| requests.abandon(task));
        promise
    }

    /// `deliver` is given the AND of the survivors' flags, even if the request then fails.
    pub fn start_agree(&self, flag: u32, deliver: impl FnOnce(u32) + Send + 'static) -> Request {
        let engine = self.engine;
        self.start_agreement(flag, move |decision| {
            deliver(decision.flag);
            decision.surprise.map_or(Ok(()), |peer| Fault::Failed(engine.directory.describe(peer).into()).err())
        })
    }

    /// `deliver` is given a communicator of the members that are not known to have failed.
    pub fn start_shrink(self: &Arc<Self>, deliver: impl FnOnce(Self) + Send + 'static) -> Request {
        let this = self.clone();
        self.start_agreement(0, move |Decision { failed, context, .. }| {
            let remote = this.is_inter().then(|| this.peers.difference(&failed));
            deliver(Self::new(this.engine, context, this.group().difference(&failed), remote));
            Ok(())
        })
    }

    /// Waits until every member that is alive has called this.
    pub fn converge(&self) -> Result<()> {
        if self.followed.is_none() {
            return self.run(&Barrier);
        }
        self.engine.finish(self.start_agreement(0, |_| Ok(()))).into_result().map(drop)
    }
}
