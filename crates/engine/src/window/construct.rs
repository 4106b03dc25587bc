//! Makes and frees windows. A process keeps a record for each member on its host, and for the others only if they differ.

use std::sync::{Arc, OnceLock};

use tutti_datatype::Buffer;
use tutti_job::{Invitation, Mapping, Segment, Ticket};

use super::exposure::{LOCK_BYTES, Locks};
use super::space::{Extent, Extents, Neighbor};
use super::{Exposure, Space, WindowFault, gate};
use crate::coll::{Bcast, Root};
use crate::scratch::view_of_segment;
use crate::{Comm, Fault, Group, Result, Scratch};

const NO_SEGMENT: u64 = u64::MAX;
/// The unit of a member whose arguments are wrong.
const REFUSAL: usize = 0;

/// What one member brings to a window.
#[derive(Clone, Debug)]
pub enum Memory {
    Own(Buffer),
    Allocated(usize),
    /// Allocated so that all members can reach it. Unless it is `spread`, each part starts where the one before ends.
    Shared {
        size: usize,
        spread: bool,
    },
    Dynamic,
}

impl Memory {
    fn size(&self) -> usize {
        match *self {
            Self::Own(ref memory) => memory.len(),
            Self::Allocated(size) | Self::Shared { size, .. } => size,
            Self::Dynamic => 0,
        }
    }

    fn is_allocated(&self) -> bool {
        matches!(self, Self::Allocated(_) | Self::Shared { .. })
    }
}

/// What a member tells the others on its host.
#[derive(Clone, Copy)]
struct Card {
    extent: Extent,
    is_packed: bool,
    can_pass_gates: bool,
    address: usize,
    ticket: Ticket,
}

impl Card {
    /// Every member's, by rank.
    fn swap(self, near: &Comm) -> Result<Vec<Self>> {
        let Self { extent: Extent { size, unit }, is_packed, can_pass_gates, address, ticket: [a, b, c] } = self;
        let words = [size as u64, unit as u64, is_packed.into(), can_pass_gates.into(), address as u64, a, b, c];
        let decode = |[size, unit, is_packed, can_pass_gates, address, ticket @ ..]: [u64; 8]| Self {
            extent: Extent { size: size as usize, unit: unit as usize },
            is_packed: is_packed != 0,
            can_pass_gates: can_pass_gates != 0,
            address: address as usize,
            ticket,
        };
        Ok(near.gather_words(words)?.into_iter().map(decode).collect())
    }
}

/// The members that this one shares memory with, in the order of their ranks.
fn neighborhood(comm: &Comm, memory: &Memory) -> Result<Comm> {
    let is_shared = matches!(memory, Memory::Shared { .. });
    let ranks = comm.neighbors(!is_shared);
    if is_shared && ranks.len() < comm.size() {
        return Err(WindowFault::NotOnOneHost.into());
    }
    let group: Group = ranks.into_iter().map(|rank| comm.group().member(rank)).collect();
    Ok(comm.create(&group)?.expect("this process is on its own host"))
}

/// Nothing, in a process that can't have it.
fn share_segment(near: &Comm, len: usize) -> Result<Option<Segment>> {
    let roster = near.engine.directory.roster_of(near.group().member(0)).ok();
    let made = roster.as_ref().filter(|_| near.rank() == 0).and_then(|roster| Segment::create(roster, len).ok());
    let offset = Scratch::of_words(&[made.as_ref().map_or(NO_SEGMENT, |segment| segment.offset() as u64)]);
    near.run(&Bcast { data: offset.view(), root: Root::Rank(0) })?;
    let offset = Some(offset.word(0)).filter(|&offset| offset != NO_SEGMENT);
    Ok(made.or_else(|| Segment::open(&roster?, offset? as usize, len).ok()))
}

impl Space {
    /// All members of `parent` call this. `unit` is the bytes in one step of a displacement.
    pub fn create(parent: &Comm, memory: Memory, unit: usize) -> Result<Self> {
        parent.require_intra()?;
        let (comm, mut exposed) = (parent.private_dup(), None);
        let key = comm.context.0[0];
        Self::assemble(comm, key, memory, unit, &mut exposed).inspect_err(|error| {
            parent.engine.lock().close_window(key);
            // After a failure, some members may have their window, and use its memory.
            if !matches!(**error, Fault::Window(_)) {
                std::mem::forget(exposed);
            }
        })
    }

    /// Stands in for [`Self::create`] on a member whose arguments are wrong, so that the others learn of that. `empty`
    /// is of the kind that they bring.
    pub fn refuse(parent: &Comm, empty: Memory) {
        let _ = Self::create(parent, empty, REFUSAL);
    }

    fn assemble(comm: Comm, key: u64, memory: Memory, unit: usize, exposed: &mut Option<Arc<Segment>>) -> Result<Self> {
        let (engine, size) = (comm.engine, memory.size());
        let near = neighborhood(&comm, &memory)?;
        let own = if let Memory::Own(own) = &memory { Some(own.clone()) } else { None };
        let address = own.as_ref().and_then(Buffer::contiguous).map_or(0, |base| base as usize);
        let (invitation, ticket) = (address != 0 && near.size() > 1).then(Invitation::issue).flatten().unzip();
        let card = Card {
            extent: Extent { size, unit },
            is_packed: matches!(memory, Memory::Shared { spread: false, .. }),
            can_pass_gates: gate::is_possible(),
            address,
            ticket: ticket.unwrap_or_default(),
        };
        let cards = card.swap(&near)?;

        // Parts that have pages of their own end up in their owners' NUMA nodes.
        let page = Mapping::page_size();
        let alignment = if cards.iter().any(|card| card.is_packed) { 1 } else { page };
        let mut len = (near.size() * LOCK_BYTES).next_multiple_of(page);
        let mut reserve = |size: usize| {
            let room = if memory.is_allocated() { size.next_multiple_of(alignment) } else { 0 };
            let start = len;
            len = len.saturating_add(room);
            start
        };
        let starts: Vec<_> = cards.iter().map(|card| reserve(card.extent.size)).collect();
        let segment = share_segment(&near, len)?.map(Arc::new);
        exposed.clone_from(&segment);

        let neighbor = |(number, &Card { extent, address, ticket, .. }): (usize, &Card)| Neighbor {
            memory: match &segment {
                Some(_) if memory.is_allocated() && extent.size == 0 && alignment > 1 => Some(Buffer::EMPTY),
                Some(segment) if memory.is_allocated() => {
                    Some(view_of_segment(segment).slice(starts[number], extent.size))
                }
                _ => own.clone().filter(|_| number == near.rank()),
            },
            extent,
            number,
            rank: comm.group().rank_of(near.group().member(number)).expect("a neighbor is a member"),
            address,
            ticket,
            process: OnceLock::new(),
        };
        let neighbors: Box<[_]> = cards.iter().enumerate().map(neighbor).collect();
        let own = neighbors[near.rank()].memory.clone();
        if let Some(segment) = segment.clone() {
            let regions = own.iter().map(|own| (0, own.clone())).collect();
            let exposure =
                Exposure { segment, number: near.rank(), members: near.size(), regions, empty_regions: Vec::new() };
            engine.lock().one_sided.windows.insert(key, exposure);
        }
        let is_dynamic = matches!(memory, Memory::Dynamic);
        let all_reach_it = comm.size() == if memory.is_allocated() { near.size() } else { 1 };
        let duty = (!all_reach_it && (size > 0 || is_dynamic)).then(|| engine.appoint_deputy()).transpose();
        let landing =
            own.filter(|_| near.size() < comm.size()).and_then(|own| engine.lock().transport.open_region(key, &own));

        // This also keeps operations from arriving before their window is there.
        let failed = if segment.is_some() && duty.is_ok() { 0 } else { comm.rank() + 1 };
        let refused = if unit == REFUSAL { comm.rank() + 1 } else { 0 };
        let mut most = [failed, landing.is_some().into(), size, !size, unit, !unit, refused].map(|word| word as u64);
        comm.combine_words(&mut most, |_, a, b| a.max(b))?;
        let [failed, has_landings, most_size, not_least_size, most_unit, not_least_unit, refused] =
            most.map(|word| word as usize);
        if let Some(rank) = refused.checked_sub(1) {
            return Err(WindowFault::Elsewhere { rank }.into());
        }
        let (0, Some(segment), Ok(duty)) = (failed, segment, duty) else {
            let rank = failed - 1;
            return Err(
                WindowFault::NoMemory { rank, bytes: comm.gather_words([len as u64])?[rank][0] as usize }.into()
            );
        };
        let extents = if near.size() == comm.size() || (most_size, most_unit) == (!not_least_size, !not_least_unit) {
            Extents::Alike(card.extent)
        } else {
            let all = comm.gather_words([size as u64, unit as u64])?;
            Extents::Listed(
                all.iter().map(|&[size, unit]| Extent { size: size as usize, unit: unit as usize }).collect(),
            )
        };
        let [base, token] = landing.unwrap_or_default();
        let landings =
            if has_landings == 0 { Vec::new() } else { comm.gather_words([landing.is_some().into(), base, token])? };
        let landings =
            landings.into_iter().map(|[exists, base, token]| (exists != 0).then_some([base, token])).collect();

        let mut places: Box<[u32]> = vec![0; comm.size()].into();
        neighbors.iter().zip(1..).for_each(|(neighbor, place)| places[neighbor.rank] = place);
        let (uses_frames, flushes) = (!all_reach_it || engine.tolerates_faults(), 0.into());
        let has_gates = memory.is_allocated() && near.size() > 1 && cards.iter().all(|card| card.can_pass_gates);
        let pass =
            has_gates.then(|| Locks { segment: &segment, number: near.rank(), members: near.size() }.issue_pass());
        Ok(Self {
            comm,
            key,
            memory,
            segment,
            places,
            neighbors,
            pass,
            extents,
            landings,
            uses_frames,
            is_dynamic,
            flushes,
            _invitation: invitation,
            duty: duty.into(),
        })
    }

    /// All members that are alive call this, and nothing afterwards. Allocated memory goes when the space is dropped.
    pub fn close(&self) -> Result<()> {
        let flushed = self.flush_all();
        self.comm.converge()?;
        self.comm.engine.lock().close_window(self.key);
        self.duty.lock().take();
        if self.comm.require_health(true).is_ok() { flushed } else { Ok(()) }
    }
}
