//! What a message is matched by.

use std::hash::{Hash, Hasher};

use siphasher::sip128::{Hasher128, SipHasher13};
use tutti_transport::Peer;

use crate::coll::Signature;

/// Names one communicator's traffic. It is either a process and a number that this process never uses again, or the
/// hash of facts that never recur. Neither takes any agreement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub [u64; 2]);

/// The kinds of traffic on one communicator, which never match each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    PointToPoint,
    Collective,
    PersistentCollective,
    /// It stays open whatever has failed.
    Agreement,
}

/// A channel takes the low bits of a context's second word, with one more for an intercommunicator's two sides.
const CHANNEL_BITS: u32 = 3;
const ACROSS: u64 = 1 << 2;
/// The high bits of that word are for a collective call's signature.
const SIGNATURE_SHIFT: u32 = u64::BITS - Signature::BITS;
const SERIAL_BITS: u32 = SIGNATURE_SHIFT - CHANNEL_BITS;
/// In a source: it is not a rank but a process, which only the receiver can fill in, since each numbers them its own way.
pub const BY_PROCESS: u32 = 1 << 31;

impl Context {
    pub fn new(minter: u64, serial: u64) -> Self {
        // Minters are consecutive within a job, so the bits that don't fit go to the far end of the word.
        Self([minter ^ (serial >> SERIAL_BITS).reverse_bits(), (serial % (1 << SERIAL_BITS)) << CHANNEL_BITS])
    }

    /// The context of processes that all know `facts`. It is their hash, whose 89 bits rule out a collision in practice.
    pub fn meeting(facts: impl Hash) -> Self {
        let mut hasher = SipHasher13::new();
        facts.hash(&mut hasher);
        let (first, second) = hasher.finish128().as_u64();
        Self::new(first, second)
    }

    #[inline(always)]
    pub fn channel(self, channel: Channel) -> Self {
        Self([self.0[0], self.0[1] | channel as u64])
    }

    /// The communicator's own context, and the channel.
    pub fn split(self) -> (Self, Channel) {
        use Channel::*;
        let channel = [PointToPoint, Collective, PersistentCollective, Agreement][(self.0[1] % ACROSS) as usize];
        (Self([self.0[0], self.unsigned().0[1] >> CHANNEL_BITS << CHANNEL_BITS]), channel)
    }

    #[inline(always)]
    pub fn signed(self, signature: Signature) -> Self {
        Self([self.0[0], self.0[1] | signature.0 << SIGNATURE_SHIFT])
    }

    pub fn signature(self) -> Signature {
        Signature(self.0[1] >> SIGNATURE_SHIFT)
    }

    pub fn unsigned(self) -> Self {
        Self([self.0[0], self.0[1] % (1 << SIGNATURE_SHIFT)])
    }

    /// The same channel, for collective traffic between the two groups of an intercommunicator.
    pub fn across(self) -> Self {
        Self([self.0[0], self.0[1] | ACROSS])
    }
}

/// The context, then the sender's rank and the tag in one word. These are a frame's header words as they stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope(pub [u64; 3]);

impl Envelope {
    #[inline(always)]
    pub fn new(Context([minter, serial]): Context, source: u32, tag: u32) -> Self {
        Self([minter, serial, u64::from(source) << 32 | u64::from(tag)])
    }

    #[inline(always)]
    pub fn by_process(context: Context, tag: u32) -> Self {
        Self::new(context, BY_PROCESS, tag)
    }

    /// The envelope that these header words stand for when they come `from` that peer.
    #[inline(always)]
    pub fn arriving([minter, serial, last]: [u64; 3], from: Peer) -> Self {
        Self([minter, serial, last | (last as i64 >> 63) as u64 & u64::from(from) << 32])
    }

    pub fn context(self) -> Context {
        Context([self.0[0], self.0[1]])
    }

    #[inline(always)]
    pub fn source(self) -> u32 {
        (self.0[2] >> 32) as u32
    }

    #[inline(always)]
    pub fn tag(self) -> u32 {
        self.0[2] as u32
    }

    /// A copy to pass to a slow path. Passing the original would keep it in memory on the fast path too, where copying
    /// it stalls until every earlier store, such as one to a peer's cache line, has completed.
    #[inline(always)]
    pub fn rebuilt(self) -> Self {
        Self([self.0[0], self.0[1], self.0[2]])
    }

    /// The pattern of the given shape that this envelope matches.
    #[inline]
    pub fn widen(self, shape: usize) -> Pattern {
        let (Self([minter, serial, last]), mask) = (self, Pattern::MASKS[shape]);
        Pattern { words: [minter, serial, last & mask], mask }
    }
}

/// The envelopes that a receive or a probe accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    words: [u64; 3],
    mask: u64,
}

impl Pattern {
    /// Exact, any tag, any source, and both.
    pub const SHAPES: usize = 4;
    const MASKS: [u64; Self::SHAPES] = [!0, !0 << 32, !0 >> 32, 0];

    #[inline(always)]
    pub fn new(context: Context, source: Option<u32>, tag: Option<u32>) -> Self {
        let mask = if source.is_some() { Self::MASKS[1] } else { 0 } | if tag.is_some() { Self::MASKS[2] } else { 0 };
        Self { words: Envelope::new(context, source.unwrap_or(0), tag.unwrap_or(0)).0, mask }
    }

    #[inline(always)]
    pub fn by_process(context: Context, from: Peer, tag: u32) -> Self {
        Self::new(context, Some(BY_PROCESS | from), Some(tag))
    }

    #[inline(always)]
    pub fn context(&self) -> Context {
        Envelope(self.words).context()
    }

    pub fn tag(&self) -> Option<u32> {
        (self.mask & 1 != 0).then(|| Envelope(self.words).tag())
    }

    /// As [`Envelope::rebuilt`].
    #[inline(always)]
    pub fn rebuilt(&self) -> Self {
        Self { words: Envelope(self.words).rebuilt().0, mask: self.mask }
    }

    #[inline]
    pub fn shape(&self) -> usize {
        (!self.mask & 1 | !self.mask >> 31 & 2) as usize
    }

    #[inline(always)]
    pub fn accepts(&self, Envelope([minter, serial, last]): Envelope) -> bool {
        (self.words[0] ^ minter) | (self.words[1] ^ serial) | (self.words[2] ^ last & self.mask) == 0
    }
}

impl Hash for Pattern {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.words[0] ^ self.words[1]);
        state.write_u64(self.words[2]);
    }
}
