//! Memory that some of a host's ranks share for a while. It is a range of the roster's file, which they all hold.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, MutexGuard};

use rustix::fs::{FallocateFlags, fallocate};

use crate::memory::LARGEST_PAGE;
use crate::{Mapping, Roster};

const LEAST_ROOM: usize = LARGEST_PAGE;
/// A process keeps this many segments of the least room mapped, since mapping one costs more than all else in a window.
const MOST_KEPT: usize = 16;

/// What a process has finished with, for it to use again.
#[derive(Debug, Default)]
pub(crate) struct Spares {
    /// The offsets and lengths of its own ranges. All their bytes are zero.
    ranges: Vec<(usize, usize)>,
    /// By offset, the newest last.
    mappings: VecDeque<(usize, Arc<Mapping>)>,
}

/// It starts as zeroes. One process makes it, and the others map it by its offset.
#[derive(Debug)]
pub struct Segment {
    mapping: Arc<Mapping>,
    len: usize,
    offset: usize,
    roster: Arc<Roster>,
    /// When the maker drops it, nobody may use it any more.
    is_own: bool,
}

/// The file is sparse, so rounding costs nothing, and lets ranges be used again.
fn room_for(len: usize) -> usize {
    len.next_power_of_two().max(LEAST_ROOM)
}

fn spares(roster: &Roster) -> MutexGuard<'_, Spares> {
    roster.spares.lock().expect("nothing panics with it held")
}

impl Segment {
    pub fn create(roster: &Arc<Roster>, len: usize) -> io::Result<Self> {
        // Linux would promise any amount of shared memory, and kill a process when it is touched.
        let is_too_much = || {
            let system = rustix::system::sysinfo();
            len as u64 > (system.totalram + system.totalswap) * u64::from(system.mem_unit)
        };
        if len > LEAST_ROOM && is_too_much() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let (room, mut spares) = (room_for(len), spares(roster));
        let spare = spares.ranges.iter().rposition(|range| range.1 == room).map(|index| spares.ranges.remove(index).0);
        drop(spares);
        let mut segment = Self::open(roster, spare.map_or_else(|| roster.reserve(room), Ok)?, len)?;
        segment.is_own = true;
        Ok(segment)
    }

    pub fn open(roster: &Arc<Roster>, offset: usize, len: usize) -> io::Result<Self> {
        let mut spares = spares(roster);
        let kept =
            spares.mappings.iter().rposition(|kept| kept.0 == offset).and_then(|index| spares.mappings.remove(index));
        let mapping = match kept {
            Some((_, mapping)) => mapping,
            None => Mapping::of_file(roster.descriptor(), offset, len.max(LEAST_ROOM))?.into(),
        };
        Ok(Self { mapping, len, offset, roster: roster.clone(), is_own: false })
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn bytes(&self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.mapping.base(), self.len)
    }

    /// The word `at` that many bytes, which all processes use only in this way.
    #[inline(always)]
    pub fn word(&self, at: usize) -> &AtomicU32 {
        assert!(at.is_multiple_of(4) && at / 4 < self.len / 4);
        // SAFETY: within the mapping, and aligned.
        unsafe { AtomicU32::from_ptr(self.mapping.base().add(at).cast()) }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        let (room, mut spares) = (room_for(self.len), spares(&self.roster));
        let erase = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if self.is_own && room == LEAST_ROOM && spares.ranges.iter().filter(|range| range.1 == room).count() < MOST_KEPT
        {
            // SAFETY: within the mapping, which nobody else uses now.
            unsafe { self.mapping.base().write_bytes(0, self.len) };
            spares.ranges.push((self.offset, room));
        } else if self.is_own && fallocate(self.roster.descriptor(), erase, self.offset as u64, room as u64).is_ok() {
            spares.ranges.push((self.offset, room));
        }
        if room == LEAST_ROOM {
            spares.mappings.push_back((self.offset, self.mapping.clone()));
            let excess = spares.mappings.len().saturating_sub(MOST_KEPT);
            spares.mappings.drain(..excess);
        }
    }
}
