//! Joins two groups. Each learns the other's members from the other's own list, so both have the same two lists, and
//! whatever needs one order for the two takes that of their first members' names.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tutti_job::settings::Setting;
use tutti_transport::{Contact, Name, Peer, Tie};

use super::{Cause, Refusal};
use crate::coll::{Blocks, Team, allgather, share, swap};
use crate::envelope::{Channel, Context};
use crate::{Comm, Engine, Error, Fault, Group, Result, Scratch};

/// Room for a contact without a card.
const CONTACT_BYTES: usize = 64;

/// How a leader swaps a message with the other.
pub(super) type Talk<'a> = Box<dyn FnMut(&[u8]) -> Result<Vec<u8>> + 'a>;

#[derive(Serialize, Deserialize)]
struct Offer {
    context: [u64; 2],
    /// Runs of members that are of one job.
    members: Vec<(u64, Vec<u32>)>,
    preferences: Vec<String>,
}

impl Offer {
    fn names(&self) -> impl Iterator<Item = Name> {
        self.members.iter().flat_map(|(job, ranks)| ranks.iter().map(|&rank| Name { job: *job, rank }))
    }
}

struct Bridge<'a> {
    engine: &'static Engine,
    team: Team<'a>,
    leader: usize,
    /// At the leader.
    talk: Option<Result<Talk<'a>>>,
    /// What has cut the leader off from its own group. It stays for the next exchange, in which the other awaits it.
    loss: Option<Error>,
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("it is plain data")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| Cause::Other.error("the other side is not this version of Tutti"))
}

impl Bridge<'_> {
    /// Gives every member what both leaders have, its own leader's first. A leader that has an error still talks, so
    /// that the other group hears of it.
    fn exchange<T: Serialize + DeserializeOwned>(&mut self, own: impl FnOnce() -> Result<T>) -> Result<[T; 2]> {
        let both = self.talk.as_mut().map(|talk| {
            let own = self.loss.clone().map_or_else(own, Err).map_err(Refusal::from);
            let heard = talk.as_mut().map_err(|error| error.clone()).and_then(|talk| talk(&encode(&own)));
            let theirs =
                heard.and_then(|bytes| decode::<std::result::Result<T, Refusal>>(&bytes)).map_err(Refusal::from);
            encode(&own.and_then(|own| Ok([own, theirs??])))
        });
        let shared = self.engine.block_on(share(&mut self.team, both.as_deref().unwrap_or_default(), self.leader));
        let finished = self.engine.block_on(self.team.finish());
        self.loss = self.loss.take().or(finished.clone().err());
        let both = both.map_or(finished.map(|()| shared), Ok)?;
        decode::<std::result::Result<[T; 2], Refusal>>(&both)?.map_err(|refusal| Fault::Refused(refusal).into())
    }

    /// Every member's `own`, which fits in `room`, or the first error, which is cut to fit.
    fn gather<T: Serialize + DeserializeOwned>(&mut self, own: std::io::Result<T>, room: usize) -> Result<Vec<T>> {
        let brief =
            |error: std::io::Error| error.to_string().chars().take(room - 8).filter(char::is_ascii).collect::<String>();
        let (mut bytes, all) = (encode(&own.map_err(brief)), Scratch::new(room * self.team.size()));
        bytes.resize(room, 0);
        let (own, blocks) = (Scratch::of_bytes(&bytes), Blocks::Even { all: all.view(), each: room });
        self.engine.block_on(allgather(&mut self.team, &own.view(), &blocks));
        self.engine.block_on(self.team.finish())?;
        let read =
            |bytes| decode::<std::result::Result<T, String>>(bytes)?.map_err(|problem| Cause::Other.error(problem));
        all.view().to_vec().chunks(room).map(read).collect()
    }

    /// Makes every member of both groups ready for every other. Gives the other group, and keeps all of them known.
    fn introduce(&mut self) -> Result<(Group, Tie)> {
        let mut contacts = |by_network| {
            let own = self.engine.lock().transport.contact(by_network);
            let all = self.gather(own, CONTACT_BYTES + if by_network { tutti_job::MAX_CARD } else { 0 });
            self.exchange(|| all).map(|both| (both[0].len(), both.concat()))
        };
        let (mut own_size, mut all): (_, Vec<Contact>) = contacts(false)?;
        if !all.iter().all(|contact| contact.is_beside(&all[0])) {
            (own_size, all) = contacts(true)?;
        }
        let met = self.engine.lock().meet(&all);
        let verdicts =
            self.gather(met.as_ref().map(drop).map_err(|error| std::io::Error::other(error.to_string())), 256);
        self.exchange(|| verdicts.map(drop))?;
        let (peers, tie) = met.expect("all have succeeded");
        // Each process on a network is watched by some process of another job.
        let others: Vec<_> =
            peers.iter().copied().filter(|&peer| !self.engine.directory.is_of_this_job(peer)).collect();
        // After a failure only one group may have the result, so then each must also watch all of the other.
        let most = if self.engine.tolerates_faults() { others.len() } else { 1 };
        let watched = others[self.team.rank() % others.len()..].iter().step_by(self.team.size()).take(most);
        watched.for_each(|&peer| self.engine.lock().transport.greet(peer));
        Ok((peers[own_size..].iter().copied().collect(), tie))
    }

    fn build(mut self, group: &Group) -> Result<Comm> {
        let (engine, directory) = (self.engine, &self.engine.directory);
        let [own, theirs] = self.exchange(|| {
            let names: Vec<_> = group.members().map(|member| directory.name_of(member)).collect();
            let run = |run: &[Name]| (run[0].job, run.iter().map(|name| name.rank).collect());
            let shared = [Setting::Algorithm, Setting::Rules, Setting::Reproducible, Setting::FaultTolerance];
            let preferences =
                shared.map(|setting| format!("{}={}", setting.declaration().variable, engine.settings().show(setting)));
            Ok(Offer {
                context: engine.mint().0,
                members: names.chunk_by(|a, b| a.job == b.job).map(run).collect(),
                preferences: preferences.into(),
            })
        })?;
        if let Some((ours, theirs)) =
            own.preferences.iter().zip(&theirs.preferences).find(|(ours, theirs)| ours != theirs)
        {
            return Err(
                Cause::Other.error(format_args!("this side has {ours} and the other {theirs}; give both the same"))
            );
        }
        if theirs.names().filter_map(|name| directory.peer_named(name)).any(|peer| group.contains(peer)) {
            return Err(overlap());
        }
        let (remote, _tie) = if own.members.iter().chain(&theirs.members).all(|run| run.0 == own.members[0].0) {
            (theirs.names().map(|name| name.rank).collect(), None)
        } else {
            self.introduce().map(|(remote, tie)| (remote, Some(tie)))?
        };
        self.loss.map_or(Ok(()), Err)?;
        let first = if own.names().next() < theirs.names().next() { own } else { theirs };
        Ok(Comm::new(engine, Context(first.context), group.clone(), Some(remote)))
    }
}

fn overlap() -> Error {
    Cause::Groups.error("the two groups share a process; they must be disjoint")
}

/// For leaders that can already send to each other. Revoking the communicator `through` which they do ends the talk.
fn talk_by_messages(
    engine: &'static Engine,
    group: &Group,
    other: Peer,
    through: Option<&Comm>,
    place: Context,
) -> Result<Talk<'static>> {
    if group.contains(other) {
        return Err(overlap());
    }
    let mut pair = [engine.process(), other];
    pair.sort_by_key(|&peer| engine.directory.name_of(peer));
    let (rank, pair): (_, Group) = (usize::from(pair[0] == other), pair.into_iter().collect());
    let context = engine.meeting_of(&pair, place);
    let dependent = through.and_then(|comm| comm.adopt(context));
    Ok(Box::new(move |own| {
        let (context, _kept) = (context.channel(Channel::Collective), &dependent);
        let mut leaders = Team::new(engine, &pair, rank, context, 0, crate::coll::Reach::Hosts);
        let theirs = engine.block_on(swap(&mut leaders, own, 1 - rank));
        engine.block_on(leaders.finish()).map(|()| theirs)
    }))
}

impl Comm {
    /// All members call this, and the leader has a way to `talk`.
    pub(super) fn bridge(&self, leader: usize, talk: impl FnOnce() -> Result<Talk<'static>>) -> Result<Self> {
        self.require_intra()?;
        let team = self.local_team(Channel::Collective, self.next_tag(Channel::Collective));
        Bridge { engine: self.engine, team, leader, talk: (self.rank() == leader).then(talk), loss: None }
            .build(self.group())
    }

    /// `MPI_Intercomm_create`. At `leader`, `through` has a communicator with the other group's leader, and its rank.
    pub fn pair_with(&self, leader: usize, through: Option<(&Self, usize)>, tag: u32) -> Result<Self> {
        self.bridge(leader, || {
            let (comm, rank) = through.expect("the leader has one");
            talk_by_messages(
                self.engine,
                self.group(),
                comm.peers.member(rank),
                Some(comm),
                Context::meeting(("bridge", comm.context, tag)),
            )
        })
    }

    /// `MPI_Intercomm_create_from_groups`. This process is in `group`. `other_leader` is needed at `leader` only.
    pub fn from_groups(
        engine: &'static Engine,
        group: &Group,
        leader: usize,
        other_leader: Option<Peer>,
        tag: &[u8],
    ) -> Result<Self> {
        let place = Context::meeting(("bridge", tag));
        let talk = || talk_by_messages(engine, group, other_leader.expect("the leader has one"), None, place);
        let local = Self::from_group(engine, group, &[b"\0groups", tag].concat()).inspect_err(|error| {
            if group.member(leader) == engine.process() {
                let _ = talk().and_then(|mut talk| talk(&encode(&Err::<Offer, _>(Refusal::from(error.clone())))));
            }
        });
        local?.ok_or(Fault::NotAMember)?.bridge(leader, talk)
    }
}
