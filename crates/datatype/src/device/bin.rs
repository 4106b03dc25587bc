use std::mem::MaybeUninit;

use super::cuda::Queue;
use super::kit::Kit;
use super::{Paths, Residence, Result};
use crate::Buffer;

/// For each context. Messages beyond these make do with ordinary memory.
const MOST_PINNED: usize = 64;

/// Host memory in which a part of a long message waits on its way to or from a device. If it is pinned, its copies go on
/// in the background.
pub struct Bin {
    /// A view of either of the next two.
    memory: Buffer,
    pinned_by: Option<&'static Kit>,
    _ordinary: Vec<MaybeUninit<u8>>,
    /// The other end of a copy that may be under way.
    partner: Option<Buffer>,
}

impl Bin {
    /// Long enough to hide the cost of a call to the driver.
    pub const CAPACITY: usize = 512 << 10;

    /// For parts of `data`.
    pub fn new(data: &Buffer) -> Self {
        let (len, mut ordinary) = (Self::CAPACITY.min(data.len()), Vec::new());
        let pinned = data.residence().and_then(|residence| pin(residence));
        ordinary.reserve(if pinned.is_some() { 0 } else { len });
        let start = pinned.map_or(ordinary.as_mut_ptr(), |(_, address)| address as *mut MaybeUninit<u8>);
        // SAFETY: the memory is this bin's, and its views must not outlive it.
        let memory = unsafe { Buffer::from_bytes(start.cast(), len) };
        Self { memory, pinned_by: pinned.map(|(kit, _)| kit), _ordinary: ordinary, partner: None }
    }

    /// Its memory, once the latest copy is done. The view must not be used after the next has started.
    pub fn settled(&mut self) -> &Buffer {
        if let (Some(partner), Some(kit)) = (self.partner.take(), self.pinned_by) {
            let residence = partner.residence().expect("only a device copies in the background");
            residence.note(queue_of(kit, residence).and_then(|queue| queue.wait()));
        }
        &self.memory
    }

    /// Starts copying all of `part`, a slice of the data that the bin was made for, to the start of the bin.
    pub fn start_filling(&mut self, part: Buffer) {
        let own = self.settled().slice(0, part.len());
        self.start(&part, &own, &part);
    }

    /// The same the other way round.
    pub fn start_emptying(&mut self, part: Buffer) {
        let own = self.settled().slice(0, part.len());
        self.start(&own, &part, &part);
    }

    fn start(&mut self, source: &Buffer, target: &Buffer, partner: &Buffer) {
        let (Some(kit), Some(residence), Some(from), Some(to)) =
            (self.pinned_by, partner.residence(), source.address(), target.address())
        else {
            return target.write(0, source);
        };
        // SAFETY: both are buffers, and the bin waits for the copy before it is used again or dropped.
        let copy = |queue: Queue| unsafe { queue.copy(from as usize, to as usize, source.len()) };
        self.partner = residence.note(queue_of(kit, residence).and_then(copy)).map(|()| partner.clone());
    }
}

impl Drop for Bin {
    fn drop(&mut self) {
        let address = self.settled().address().expect("it has no gaps") as usize;
        self.pinned_by.inspect(|kit| kit.bins.lock().0.push(address));
    }
}

fn pin(residence: &Residence) -> Option<(&'static Kit, usize)> {
    let kit = Kit::for_paths(Paths::Pinned, residence)?;
    let (free, count) = &mut *kit.bins.lock();
    if free.is_empty() && *count < MOST_PINNED {
        free.push(residence.enter().ok()?.allocate_pinned(Bin::CAPACITY).ok()?);
        *count += 1;
    }
    Some((kit, free.pop()?))
}

/// One thread may start a copy and another wait for it, so bins have a stream of their own.
fn queue_of(kit: &Kit, residence: &Residence) -> Result<Queue> {
    let (mut queue, mut stream) = (residence.enter()?, kit.stream.lock());
    queue.stream = stream.map_or_else(|| queue.new_stream(), Ok)?;
    *stream = Some(queue.stream);
    Ok(queue)
}
