//! How the two ends of a new connection prove that they may talk. It owns no socket.
//!
//! 1. The caller says who it is and whom it wants, with a nonce.
//! 2. The listener answers with its own nonce, and a hash of all that under the key on its card.
//! 3. The caller answers with another such hash. The key never travels, and no answer is of use twice.
//!
//! Two ranks may call each other at once, or at several addresses. The lower chooses the one connection that both use,
//! once it knows that the higher is ready on it.

use siphasher::sip128::SipHasher24;

use crate::Name;
use crate::card::Key;

/// It changes whenever anything on the wire does.
const MAGIC: &[u8; 8] = b"tutti\0\0\x02";
const NAME_BYTES: usize = 64;
const HELLO_BYTES: usize = MAGIC.len() + 2 * size_of::<u128>() + size_of::<Nonce>();
const PROOF_BYTES: usize = 16;
/// From the higher rank if it was called, and from the lower on the connection that it has chosen.
pub const READY: u8 = b'!';

pub type Nonce = [u8; 16];

fn encode(Name { job, rank }: Name) -> [u8; 16] {
    (u128::from(rank) << 64 | u128::from(job)).to_le_bytes()
}

fn decode(bytes: [u8; 16]) -> Name {
    let number = u128::from_le_bytes(bytes);
    Name { job: number as u64, rank: (number >> 64) as u32 }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Awaited {
    Hello,
    Challenge,
    Proof,
    Ready,
}

#[derive(Debug)]
pub struct Handshake {
    me: Name,
    /// The listener's.
    key: Key,
    nonce: Nonce,
    transcript: Vec<u8>,
    awaited: Awaited,
    /// On a listener, these mean nothing until the caller is proven.
    pub peer: Name,
    pub host: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Send these bytes, and go on.
    Say(Vec<u8>),
    /// The connection may be used. The lower rank says [`READY`] on it if it chooses to.
    Done,
    Refuse,
}

impl Handshake {
    pub fn listener(me: Name, key: Key, nonce: Nonce) -> Self {
        Self { me, key, nonce, transcript: Vec::new(), awaited: Awaited::Hello, peer: me, host: String::new() }
    }

    /// Also gives what the caller says first.
    pub fn caller(me: Name, peer: Name, host: String, key: Key, nonce: Nonce) -> (Self, Vec<u8>) {
        let hello = [&MAGIC[..], &encode(me), &encode(peer), &nonce].concat();
        (Self { me, key, nonce, transcript: hello.clone(), awaited: Awaited::Challenge, peer, host }, hello)
    }

    /// The length of what must be heard next.
    pub fn expects(&self) -> usize {
        match self.awaited {
            Awaited::Hello => HELLO_BYTES,
            Awaited::Challenge => size_of::<Nonce>() + PROOF_BYTES,
            Awaited::Proof => NAME_BYTES + PROOF_BYTES,
            Awaited::Ready => 1,
        }
    }

    /// Whether it came to a listener and has proved nothing yet.
    pub fn is_stranger(&self) -> bool {
        matches!(self.awaited, Awaited::Hello | Awaited::Proof)
    }

    pub fn has_proof(&self) -> bool {
        self.awaited == Awaited::Ready
    }

    /// Adds `said` to the transcript, and hashes all of that. The two proofs differ because the second covers more.
    fn proof_after(&mut self, said: &[u8]) -> [u8; PROOF_BYTES] {
        self.transcript.extend(said);
        SipHasher24::new_with_key(&self.key).hash(&self.transcript).as_bytes()
    }

    fn proven(&mut self, said: &[u8]) -> Vec<u8> {
        [said, &self.proof_after(said)].concat()
    }

    fn verified<'a>(&mut self, heard: &'a [u8]) -> Option<&'a [u8]> {
        let (said, &proof) = heard.split_last_chunk()?;
        (u128::from_ne_bytes(proof) == u128::from_ne_bytes(self.proof_after(said))).then_some(said)
    }

    pub fn hear(&mut self, heard: &[u8]) -> Step {
        assert_eq!(heard.len(), self.expects());
        self.answer(heard).unwrap_or(Step::Refuse)
    }

    fn answer(&mut self, heard: &[u8]) -> Option<Step> {
        let (awaited, step) = match self.awaited {
            Awaited::Hello => {
                let [from, to] = [0, 1].map(|index| decode(heard[MAGIC.len()..].as_chunks().0[index]));
                (heard.starts_with(MAGIC) && to == self.me && from != to).then_some(())?;
                (self.peer, self.transcript) = (from, heard.into());
                (Awaited::Proof, Step::Say(self.proven(&self.nonce.clone())))
            }
            Awaited::Challenge => {
                self.verified(heard)?;
                let mut name = tutti_job::host_name().into_bytes();
                name.resize(NAME_BYTES, 0);
                (Awaited::Ready, Step::Say(self.proven(&name)))
            }
            Awaited::Proof => {
                self.host = String::from_utf8_lossy(self.verified(heard)?).trim_end_matches('\0').into();
                (Awaited::Ready, if self.me < self.peer { Step::Done } else { Step::Say(vec![READY]) })
            }
            Awaited::Ready => (Awaited::Ready, (heard == [READY]).then_some(Step::Done)?),
        };
        self.awaited = awaited;
        Some(step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether both ends agree to use the connection, when `tamper` may change each message on its way.
    fn succeeds(from: u32, to: u32, callers_key: Key, mut tamper: impl FnMut(&mut Vec<u8>)) -> bool {
        let [from, to, listener] = [from, to, 5].map(|rank| Name { job: 3, rank });
        let (caller, mut said) = Handshake::caller(from, to, "there".into(), callers_key, [1; _]);
        let (mut ends, mut done) = ([Handshake::listener(listener, [9; _], [2; _]), caller], 0);
        for turn in [0, 1].into_iter().cycle() {
            tamper(&mut said);
            said = match ends[turn].hear(&said) {
                Step::Say(bytes) => bytes,
                Step::Refuse => return false,
                Step::Done if done == 1 => break,
                Step::Done => {
                    assert!(ends[turn].me < ends[turn].peer, "the lower rank chooses");
                    done += 1;
                    vec![READY]
                }
            };
        }
        (ends[0].peer, &*ends[0].host) == (from, &*tutti_job::host_name())
    }

    #[test]
    fn only_a_caller_with_the_right_key_and_rank_gets_through() {
        for from in [2, 7] {
            assert!(succeeds(from, 5, [9; _], |_| ()));
            assert!(!succeeds(from, 5, [8; _], |_| ()));
            assert!(!succeeds(from, 6, [9; _], |_| ()));
        }
    }

    #[test]
    fn changing_any_byte_fails_it() {
        let mut total = 0;
        succeeds(2, 5, [9; _], |said| total += said.len());
        for mut at in (0..total).map(Some) {
            assert!(!succeeds(2, 5, [9; _], |said| {
                at.and_then(|at| said.get_mut(at)).into_iter().for_each(|byte| *byte ^= 0x10);
                at = at.and_then(|at| at.checked_sub(said.len()));
            }));
        }
    }
}
