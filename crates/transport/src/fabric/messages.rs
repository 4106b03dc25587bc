//! What a message holds, and the order in which frames are offered. It owns no endpoint.
//!
//! Providers buffer without limit what a receiver is slow to take, so a sender may be only so far ahead of its credit.
//! They needn't complete messages in order, so frames are numbered, and one that is early waits in a copy.

use std::collections::VecDeque;

use tutti_datatype::Buffer;

use crate::card::Key;
use crate::{Frame, HashMap, Header, MAX_PAYLOAD, Peer, RESERVED_KINDS, frame};

/// A message starts with the first half of the receiver's key, which keeps out strays, the sender and the number.
const PREFIX_BYTES: usize = 16;
pub const LONGEST_MESSAGE: usize = PREFIX_BYTES + frame::LONGEST_HEAD + MAX_PAYLOAD;
/// The most frames beyond the credit. A credit is sent for each half of that.
pub const WINDOW: u32 = 128;

#[derive(Clone, Copy)]
pub struct Prefix {
    pub from: Peer,
    /// In a credit, which has no frame, that of the frames that have been taken.
    pub number: u32,
}

impl Prefix {
    /// Puts a message for the owner of `key` at the start of `room`, and gives that part.
    pub fn write(self, key: &Key, frame: Option<(Header, &Buffer)>, room: &Buffer) -> Buffer {
        room.write_bytes(0, &key[..8]);
        room.write_bytes(8, [self.from, self.number].map(u32::to_ne_bytes).as_flattened());
        let Some((header, payload)) = frame else { return room.slice(0, PREFIX_BYTES) };
        let offset = frame::payload_offset(payload.len());
        room.write_bytes(PREFIX_BYTES, &frame::head(header, payload.len())[..offset]);
        room.write(PREFIX_BYTES + offset, payload);
        room.slice(0, PREFIX_BYTES + offset + payload.len())
    }

    /// Nothing unless the message is a frame or a credit for the owner of `key`, from one of its job's `ranks`.
    pub fn of(message: &[u8], key: &Key, ranks: usize) -> Option<Self> {
        let (prefix, rest) = message.split_first_chunk::<PREFIX_BYTES>()?;
        let [from, number] = [2, 3].map(|index| u32::from_ne_bytes(prefix.as_chunks().0[index]));
        let is_ours = prefix[..8] == key[..8] && (from as usize) < ranks;
        (is_ours && (rest.is_empty() || Frame::parse(rest, from)?.header().kind < RESERVED_KINDS))
            .then_some(Self { from, number })
    }
}

pub fn is_credit(message: &[u8]) -> bool {
    message.len() == PREFIX_BYTES
}

/// Where the bytes of a frame that has come are.
enum Arrived {
    Slot { slot: usize, len: usize },
    Copy(Vec<u8>),
}

#[derive(Default)]
pub struct Arrivals {
    expected: HashMap<Peer, u32>,
    early: HashMap<(Peer, u32), Vec<u8>>,
    ready: VecDeque<(Peer, Arrived)>,
    /// The peers that are owed a credit.
    pub creditors: Vec<Peer>,
}

impl Arrivals {
    /// Takes in the frame that has come to `slot`, and says whether it stays there.
    pub fn add(&mut self, Prefix { from, number }: Prefix, slot: usize, message: &[u8]) -> bool {
        let expected = self.expected.entry(from).or_default();
        if number != *expected {
            self.early.insert((from, number), message.into());
            return false;
        }
        let mut next = Some(Arrived::Slot { slot, len: message.len() });
        while let Some(arrived) = next {
            self.ready.push_back((from, arrived));
            *expected = expected.wrapping_add(1);
            if expected.is_multiple_of(WINDOW / 2) && !self.creditors.contains(&from) {
                self.creditors.push(from);
            }
            next = self.early.remove(&(from, *expected)).map(Arrived::Copy);
        }
        true
    }

    pub fn credit_for(&self, creditor: Peer) -> u32 {
        self.expected[&creditor]
    }

    /// `received` gives the message of some length in a slot.
    pub fn peek<'a>(&'a self, received: impl FnOnce(usize, usize) -> &'a [u8]) -> Option<Frame> {
        let (from, arrived) = self.ready.front()?;
        let message = match arrived {
            &Arrived::Slot { slot, len } => received(slot, len),
            Arrived::Copy(bytes) => bytes,
        };
        Frame::parse(&message[PREFIX_BYTES..], *from)
    }

    /// Drops the first frame, and gives its slot if it had one.
    pub fn release(&mut self) -> Option<usize> {
        match self.ready.pop_front()?.1 {
            Arrived::Slot { slot, .. } => Some(slot),
            Arrived::Copy(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_that_overtake_each_other_are_offered_in_order_and_credited() {
        let (key, mut arrivals) = ([7; _], Arrivals::default());
        let message = |(from, number): (Peer, u32)| {
            let mut bytes = [&key[..8], &from.to_ne_bytes(), &number.to_ne_bytes()].concat();
            Frame::encode(Header { kind: 1, words: [number.into(); 3] }, &Buffer::EMPTY, &mut bytes);
            bytes
        };
        let mut slots: Vec<_> = (0..WINDOW).flat_map(|number| [(0, number), (1, number)]).map(message).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut slots);
        let mut next = [0; 2];
        for (slot, message) in slots.iter().enumerate() {
            assert!(Prefix::of(message, &[8; _], 2).is_none() && Prefix::of(message, &key, 0).is_none());
            let mut held = arrivals.add(Prefix::of(message, &key, 2).unwrap(), slot, message).then_some(slot);
            while let Some(frame) = arrivals.peek(|slot, len| &slots[slot][..len]) {
                assert_eq!(frame.header().words[0], next[frame.from() as usize]);
                next[frame.from() as usize] += 1;
                assert_eq!(arrivals.release(), held.take());
            }
        }
        assert_eq!((next, arrivals.creditors.len(), arrivals.credit_for(1)), ([WINDOW.into(); 2], 2, WINDOW));
    }
}
