//! The registered memory through which messages pass, in slots that each hold one.

use std::io;

use tutti_datatype::Buffer;

use super::declared::{FI_RECV, FI_SEND};
use super::endpoint::{Endpoint, Region};
use super::messages::LONGEST_MESSAGE;

const SLOT_BYTES: usize = LONGEST_MESSAGE.next_multiple_of(64);
const RECEIVE_SLOTS: usize = 32;
const SEND_SLOTS: usize = 128;
pub const SLOTS: usize = RECEIVE_SLOTS + SEND_SLOTS;

/// A slot is in neither list while the provider has it, or while its frame is yet to be released.
pub struct Slots {
    memory: Buffer,
    pub region: Region,
    /// For receiving.
    pub unposted: Vec<usize>,
    /// For sending.
    pub free: Vec<usize>,
}

impl Slots {
    pub fn new<T>(endpoint: &mut Endpoint<T>) -> io::Result<Self> {
        let bytes = vec![0u8; SLOTS * SLOT_BYTES].leak();
        // SAFETY: they are never freed.
        let memory = unsafe { Buffer::from_bytes(bytes.as_mut_ptr(), bytes.len()) };
        let region = endpoint.register(&memory, FI_SEND | FI_RECV)?;
        Ok(Self {
            memory,
            region,
            unposted: (0..RECEIVE_SLOTS).collect(),
            free: (RECEIVE_SLOTS..SLOTS).rev().collect(),
        })
    }

    pub fn room(&self, slot: usize) -> Buffer {
        self.memory.slice(slot * SLOT_BYTES, SLOT_BYTES)
    }

    /// The message in a slot whose receive has completed.
    pub fn received(&self, slot: usize, len: usize) -> &[u8] {
        let start = self.room(slot).slice(0, len).contiguous().expect("a slot has no gaps");
        // SAFETY: the provider gets the slot back only through `unposted`, which can't change while this is borrowed.
        unsafe { std::slice::from_raw_parts(start, len) }
    }
}
