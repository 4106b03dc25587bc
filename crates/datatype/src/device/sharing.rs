//! Lets another process on the host read a buffer straight from its device.
//!
//! Mapping an allocation is slow, so readers keep their mappings. The owner may free it meanwhile, and get the same
//! addresses again. So every offer names its allocation by an id that never recurs, and only that finds a mapping.

use std::ops::Range;

use super::Paths;
use super::cuda::{Queue, SharedHandle};
use super::kit::Kit;
use crate::Buffer;

/// For each context. A mapping keeps memory in use that its owner may have freed.
const MOST_MAPPINGS: usize = 32;

/// An allocation as its owner has it.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Origin {
    handle: SharedHandle,
    id: u64,
    addresses: Range<usize>,
}

pub struct Mapping {
    owner: u32,
    origin: Origin,
    start: usize,
}

/// Where a buffer is. The owner must leave it alone until it has heard from the reader.
#[derive(Debug)]
pub struct Offer {
    origin: Origin,
    address: usize,
}

impl Offer {
    pub const BYTES: usize = 32 + size_of::<SharedHandle>();

    pub fn of(data: &Buffer) -> Option<Self> {
        let (residence, address) = (data.residence()?, data.address()? as usize);
        let allocation = &residence.allocation;
        Kit::for_paths(Paths::Ipc, residence).filter(|_| allocation.is_shareable)?;
        let handle = residence.enter().ok()?.share(allocation).ok()?;
        Some(Self { origin: Origin { handle, id: allocation.id, addresses: allocation.addresses.clone() }, address })
    }

    pub fn encode(&self) -> Vec<u8> {
        let Origin { handle, id, addresses } = &self.origin;
        let words = [*id as usize, addresses.start, addresses.end, self.address].map(usize::to_le_bytes);
        [words.as_flattened(), &handle.0].concat()
    }

    pub fn decode(bytes: [u8; Self::BYTES]) -> Self {
        let [id, start, end, address] = std::array::from_fn(|index| usize::from_le_bytes(bytes.as_chunks().0[index]));
        let handle = SharedHandle(*bytes.last_chunk().expect("it is part of them"));
        Self { origin: Origin { handle, id: id as u64, addresses: start..end }, address }
    }

    /// Gives `read` the `len` bytes that are offered, as if they were memory beside `room`, which hears of any failure.
    /// Gives nothing if the device of `room` can't reach them. `owner` tells the processes that make offers apart.
    pub fn read<T>(&self, owner: u32, len: usize, room: &Buffer, read: impl FnOnce(&Buffer) -> T) -> Option<T> {
        let (residence, addresses) = (room.residence()?, &self.origin.addresses);
        let offset = self.address.checked_sub(addresses.start)?;
        (len <= addresses.len().checked_sub(offset)?).then_some(())?;
        let mut mappings = Kit::for_paths(Paths::Ipc, residence)?.mappings.lock();
        let mapping = match mappings.iter().position(|mapping| mapping.origin == self.origin) {
            Some(index) => mappings.remove(index),
            None => self.map(&residence.enter().ok()?, owner, &mut mappings)?,
        };
        let start = mappings.push_mut(mapping).start + offset;
        // SAFETY: the mapping lasts while the list is locked, and has those bytes.
        Some(read(&unsafe { room.beside(start as *mut u8, len) }))
    }

    fn map(&self, queue: &Queue, owner: u32, mappings: &mut Vec<Mapping>) -> Option<Mapping> {
        // SAFETY: a mapping is only used while the list is locked.
        let unmap = |mapping: Mapping| unsafe { queue.unmap(mapping.start) };
        // What had these addresses before has been freed, and the driver won't map them while that is mapped.
        let Range { start, end } = self.origin.addresses;
        let is_stale = |old: &mut Mapping| {
            old.owner == owner && old.origin.addresses.start < end && start < old.origin.addresses.end
        };
        mappings.extract_if(.., is_stale).for_each(unmap);
        mappings.drain(..(mappings.len() + 1).saturating_sub(MOST_MAPPINGS)).for_each(unmap);
        Some(Mapping { owner, origin: self.origin.clone(), start: queue.map(self.origin.handle).ok()? })
    }
}
