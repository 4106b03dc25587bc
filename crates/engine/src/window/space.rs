//! Takes each operation to its target by the quickest way there is: loads and stores, a copy by the kernel or the
//! network's hardware, or frames that the target serves.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use tutti_datatype::{Buffer, Stride};
use tutti_job::{Invitation, OtherProcess, Segment, Ticket};
use tutti_transport::{Direction, Landing, Peer};

use super::exposure::{Locks, Pass};
use super::locks::complete_stores;
use super::{Access, Change, LockKind, Memory, Target, WindowFault};
use crate::deputy::Duty;
use crate::protocol::{Command, MOST_STRIDES, Mishap};
use crate::scratch::copy_across;
use crate::{Comm, Request, Result, Scratch};

/// Shorter data goes quicker in a frame than through a system call, or than by registering it.
const LEAST_KERNEL_COPY: usize = 8 << 10;
const LEAST_HARDWARE_COPY: usize = 16 << 10;
/// How long one waits for a lock on this host before it has priority. One on another host has it at once, and must try
/// again well within this.
const COURTESY: Duration = Duration::from_millis(1);
/// A program may poll a window and call nothing else, so one flush in this many makes progress and offers its core.
const FLUSHES_PER_PROGRESS: u32 = 512;

#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub size: usize,
    pub unit: usize,
}

/// Those of the members on other hosts.
pub(super) enum Extents {
    Alike(Extent),
    Listed(Vec<Extent>),
}

/// A member on this host, which may be this process.
pub(super) struct Neighbor {
    /// Its part, if this process can load and store there.
    pub memory: Option<Buffer>,
    pub extent: Extent,
    /// Its place among the neighbors.
    pub number: usize,
    pub rank: usize,
    /// Where its part is in its own memory.
    pub address: usize,
    pub ticket: Ticket,
    pub process: OnceLock<Option<OtherProcess>>,
}

/// The memory of a window's members.
pub struct Space {
    pub(super) comm: Comm,
    /// Names the window in frames.
    pub(super) key: u64,
    pub(super) memory: Memory,
    pub(super) segment: Arc<Segment>,
    /// By rank: its number among the neighbors plus one, or 0. Pages that stay zero take no memory.
    pub(super) places: Box<[u32]>,
    pub(super) neighbors: Box<[Neighbor]>,
    /// Present where members update each other's parts themselves, and the kernel has what gates need.
    pub(super) pass: Option<Pass>,
    pub(super) extents: Extents,
    /// By rank, if the network's hardware can reach any member's part.
    pub(super) landings: Vec<Option<Landing>>,
    /// Whether a flush must ask the engine: for the frames under way, or for failures.
    pub(super) uses_frames: bool,
    pub(super) is_dynamic: bool,
    pub(super) flushes: AtomicU32,
    pub(super) _invitation: Option<Invitation>,
    pub(super) duty: Mutex<Option<Duty>>,
}

impl Extent {
    /// The offset of `target`'s items, all of which must be inside.
    #[inline(always)]
    fn locate(self, target: Target) -> Result<isize> {
        let span = target.items.map_or(Some(0..target.bytes as isize), |(datatype, count)| datatype.span(count));
        let found = (target.displacement as isize).checked_mul(self.unit as isize).zip(span).filter(|(at, span)| {
            at.checked_add(span.start).is_some_and(|first| first >= 0)
                && at.checked_add(span.end).is_some_and(|end| end as usize <= self.size)
        });
        let (Target { rank, displacement, bytes, .. }, Self { size, unit }) = (target, self);
        found.map(|(at, _)| at).ok_or_else(|| WindowFault::Range { rank, displacement, unit, bytes, size }.into())
    }
}

/// Where `len` of the `target`'s bytes are, from `at`, if its items start at `offset`. The list may end early.
#[inline(always)]
fn strides_of(target: Target, offset: isize, at: usize, len: usize) -> SmallVec<[Stride; 1]> {
    match target.items {
        None => smallvec![Stride::run(offset + at as isize, len)],
        Some((datatype, _)) => datatype.strides(offset, at..at + len, MOST_STRIDES).into(),
    }
}

impl Space {
    #[inline(always)]
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    #[inline(always)]
    pub(super) fn neighbor(&self, rank: usize) -> Option<&Neighbor> {
        self.neighbors.get(self.places[rank].wrapping_sub(1) as usize)
    }

    #[inline(always)]
    fn locks(&self, number: usize) -> Locks<'_> {
        Locks { segment: &self.segment, number, members: self.neighbors.len() }
    }

    fn extent(&self, rank: usize) -> Extent {
        match (self.neighbor(rank), &self.extents) {
            _ if self.is_dynamic => Extent { size: isize::MAX as usize, unit: 1 },
            (Some(neighbor), _) => neighbor.extent,
            (None, Extents::Alike(extent)) => *extent,
            (None, Extents::Listed(extents)) => extents[rank],
        }
    }

    fn peer(&self, rank: usize) -> Peer {
        self.comm.group().member(rank)
    }

    pub fn size_of(&self, rank: usize) -> usize {
        self.extent(rank).size
    }

    /// A member's part if this process can load and store there, and its unit.
    pub fn part_of(&self, rank: usize) -> (Option<Buffer>, usize) {
        (self.neighbor(rank).and_then(|neighbor| neighbor.memory.clone()), self.extent(rank).unit)
    }

    /// Starts an operation. With `track`, the request completes once its buffers are free.
    #[inline(always)]
    pub fn access(&self, target: Target, access: Access, track: bool) -> Result<Request> {
        let len = access.len();
        if len > target.bytes {
            return Err(WindowFault::TooLong { bytes: len, room: target.bytes }.into());
        }
        match self.neighbor(target.rank) {
            _ if len == 0 => {}
            Some(Neighbor { memory: Some(memory), extent, number, .. }) => {
                let at = extent.locate(target)?;
                let items = match target.items {
                    None => memory.slice(at as usize, len),
                    Some((datatype, count)) => memory.items(at, count, datatype).expect("they were located"),
                };
                access.apply(&items, self.locks(*number), self.pass.as_ref());
                access.confirm(&items)?;
            }
            _ => {
                let Access { change, atomic, operand, result } = access;
                return self.access_afar(Target { ..target }, Access { change, atomic, operand, result }, track);
            }
        }
        Ok(Request::DONE)
    }

    #[inline(never)]
    fn access_afar(&self, target: Target, access: Access, track: bool) -> Result<Request> {
        let (offset, len) = (self.extent(target.rank).locate(target)?, access.len());
        let by_frames = || self.access_by_frames(target, offset, &access, track);
        if len >= LEAST_KERNEL_COPY
            && access.atomic.is_none()
            && let [Stride { offset, len: run, count: 1, .. }] = strides_of(target, offset, 0, len)[..]
            && run == len
        {
            // The wait for a request can't be told from the program's other waits, and in a crowded job a target is seldom running.
            let has_choice = self.neighbor(target.rank).is_some() && !track && !self.comm.engine.is_crowded();
            if has_choice && let Some(started) = self.comm.engine.habit.try_frames(len, by_frames) {
                return started;
            }
            if let Some(request) = self.copy_directly(target.rank, offset as usize, &access, track) {
                return Ok(request);
            }
        }
        by_frames()
    }

    fn access_by_frames(&self, target: Target, offset: isize, access: &Access, track: bool) -> Result<Request> {
        let (engine, peer, len) = (self.comm.engine, self.peer(target.rank), access.len());
        let strides = |at, len| strides_of(target, offset, at, len);
        let (longest, width) = (engine.lock().longest_access(peer), access.atomic.map_or(1, |basis| basis.size()));
        let mut at = 0;
        while at < len {
            let mut part = strides(at, (len - at).min(longest / width * width));
            let mut part_len: usize = part.iter().map(Stride::bytes).sum();
            if !part_len.is_multiple_of(width) {
                part_len -= part_len % width;
                part = strides(at, part_len);
            }
            self.send(target.rank, &part, &access.part(at, part_len))?;
            at += part_len;
        }
        access.operand.confirm()?;
        Ok(if track && !access.result.is_empty() {
            engine.lock().after_answers(peer, self.comm.owner())
        } else {
            Request::DONE
        })
    }

    /// A put or a get of adjacent bytes that needs nothing of the target.
    fn copy_directly(&self, rank: usize, offset: usize, access: &Access, track: bool) -> Option<Request> {
        let (direction, own) = match access.change {
            Change::Nothing => (Direction::Inward, &access.result),
            _ => (Direction::Outward, &access.operand),
        };
        own.contiguous()?;
        if let Some(neighbor) = self.neighbor(rank) {
            let process = (*neighbor.process.get_or_init(|| OtherProcess::accept(neighbor.ticket)))?;
            return copy_across(process, own, neighbor.address + offset, direction).then_some(Request::DONE);
        }
        let [base, token] = (*self.landings.get(rank)?).filter(|_| own.len() >= LEAST_HARDWARE_COPY)?;
        let (peer, landing) = (self.peer(rank), [base + offset as u64, token]);
        self.comm.engine.glance_until(|state| state.try_copy(peer, landing, own, direction, track))
    }

    fn send(&self, rank: usize, strides: &[Stride], access: &Access) -> Result<()> {
        let (engine, peer) = (self.comm.engine, self.peer(rank));
        if rank == self.comm.rank() {
            let served = engine.lock().one_sided.windows[&self.key].apply(strides, access);
            let unattached = WindowFault::Unattached { rank, address: strides[0].offset, bytes: access.len() };
            return Ok(served.ok_or(unattached)??);
        }
        let command = Command::access(self.key, strides, access);
        engine.glance_until(|state| state.try_command(peer, &command));
        Ok(())
    }

    /// Waits until the operations on `rank` are complete here and, if `there`, at the target too.
    #[inline(always)]
    pub fn flush(&self, rank: usize, there: bool) -> Result<()> {
        self.synchronize();
        if self.uses_frames { self.flush_frames(Some(rank), there) } else { Ok(()) }
    }

    #[inline(always)]
    pub fn flush_everyone(&self, there: bool) -> Result<()> {
        self.synchronize();
        if self.uses_frames { self.flush_frames(None, there) } else { Ok(()) }
    }

    pub(super) fn flush_all(&self) -> Result<()> {
        self.flush_everyone(true)
    }

    /// Completes this thread's loads and stores.
    #[inline(always)]
    pub fn synchronize(&self) {
        complete_stores();
        // Threads may lose each other's counts, which does no harm.
        let flushes = self.flushes.load(Relaxed).wrapping_add(1);
        self.flushes.store(flushes, Relaxed);
        if flushes.is_multiple_of(FLUSHES_PER_PROGRESS) {
            self.comm.engine.look_around();
        }
    }

    #[inline(never)]
    fn flush_frames(&self, rank: Option<usize>, there: bool) -> Result<()> {
        let engine = self.comm.engine;
        engine.habit.watch(|| match rank {
            Some(rank) => engine.settle(&[self.peer(rank)], there),
            None => {
                let peers: SmallVec<[_; 8]> = engine.lock().one_sided.debtors().collect();
                engine.settle(&peers, there);
            }
        });
        self.comm.require_health(true)?;
        let rank_of = |peer| self.comm.group().rank_of(peer).expect("a member refused");
        let mishap = engine.lock().one_sided.mishaps.remove(&self.key);
        match mishap {
            None => Ok(()),
            Some(Mishap::Unattached { peer, address, bytes }) => {
                Err(WindowFault::Unattached { rank: rank_of(peer), address, bytes }.into())
            }
            Some(Mishap::Device(failure)) => Err(failure.into()),
        }
    }

    /// Nobody serves the lock of an empty part on another host, and it would protect nothing.
    fn has_remote_lock(&self, rank: usize) -> bool {
        self.size_of(rank) > 0
    }

    #[inline]
    pub fn lock(&self, rank: usize, kind: LockKind) -> Result<()> {
        let word = self.neighbor(rank).map(|neighbor| self.locks(neighbor.number).word());
        if word.is_some_and(|word| kind.try_take(word, false)) { Ok(()) } else { self.wait_for_lock(rank, word, kind) }
    }

    #[inline(never)]
    fn wait_for_lock(&self, rank: usize, word: Option<&AtomicU32>, kind: LockKind) -> Result<()> {
        let (engine, start) = (self.comm.engine, Instant::now());
        if let Some(word) = word {
            let is_taken = || kind.try_take(word, start.elapsed() > COURTESY);
            return engine.glance_until(|state| {
                if is_taken() { Some(Ok(())) } else { state.obstacle(self.comm.context, None).map(Err) }
            });
        }
        let (peer, granted) = (self.peer(rank), Scratch::of_bytes(&[0]));
        while self.has_remote_lock(rank) {
            let command = Command::lock(self.key, kind, granted.view());
            engine.glance_until(|state| state.try_command(peer, &command));
            engine.settle(&[peer], false);
            if granted.view().read_array(0) == [1] {
                break;
            }
            engine.lock().obstacle(self.comm.context, Some(peer)).map_or(Ok(()), Err)?;
            let again = Instant::now() + COURTESY.min(start.elapsed()) / 4;
            engine.glance_until(|_| (Instant::now() >= again).then_some(()));
        }
        Ok(())
    }

    /// Completes the operations on `rank` first.
    #[inline]
    pub fn unlock(&self, rank: usize, kind: LockKind) -> Result<()> {
        let Some(neighbor) = self.neighbor(rank) else {
            self.start_unlock(rank, kind);
            return self.flush(rank, true);
        };
        let flushed = self.flush(rank, true);
        kind.release(self.locks(neighbor.number).word());
        flushed
    }

    /// For a rank on another host. A flush ends it.
    pub(super) fn start_unlock(&self, rank: usize, kind: LockKind) {
        let (peer, command) = (self.peer(rank), Command::unlock(self.key, kind));
        if self.has_remote_lock(rank) {
            // Frames stay in order, but could pass the hardware's copies.
            self.comm.engine.glance_until(|state| {
                (!state.one_sided.is_copying(peer)).then(|| state.try_command(peer, &command))?
            });
        }
    }

    fn require_dynamic(&self) -> Result<()> {
        if self.is_dynamic { Ok(()) } else { Err(WindowFault::Flavor("from MPI_Win_create_dynamic").into()) }
    }

    pub fn attach(&self, address: isize, memory: Buffer) -> Result<()> {
        self.require_dynamic()?;
        let mut state = self.comm.engine.lock();
        Ok(state.one_sided.windows.get_mut(&self.key).expect("it is open").attach(address, memory)?)
    }

    pub fn detach(&self, address: isize) -> Result<()> {
        self.require_dynamic()?;
        let mut state = self.comm.engine.lock();
        Ok(state.one_sided.windows.get_mut(&self.key).expect("it is open").detach(address)?)
    }
}
