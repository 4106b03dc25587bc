//! The operations that are under way, and the memory that they hold.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use tutti_datatype::{Buffer, Signature};
use tutti_job::record::Mistake;

use super::findings;
use super::region::{Region, Use, span_of};
use crate::boundary::Trail;
use crate::handles::Handle;
use crate::objects::plain_request;

/// One operation. A persistent one takes off at each start.
pub struct Flight {
    pub trail: Trail,
    /// Present if it sends a message.
    pub label: Option<Signature>,
    regions: Vec<Region>,
    /// Whether the program runs while it is under way.
    outlasts_call: bool,
}

impl Flight {
    pub fn new(trail: Trail, mut regions: Vec<Region>, label: Option<Signature>, outlasts_call: bool) -> Self {
        regions.retain(|region| !region.span.is_empty());
        Self { trail, label, regions, outlasts_call }
    }

    fn id(&self) -> usize {
        &raw const *self as usize
    }

    /// Of the data that must not change.
    fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let guarded = self.regions.iter().filter(|region| region.usage == Use::Read && self.outlasts_call);
        guarded.for_each(|region| region.hash_data(&mut hasher));
        hasher.finish()
    }
}

/// Regions by their lowest address, then by their flight and their place in it.
#[derive(Default)]
struct Index {
    regions: BTreeMap<(isize, usize, usize), Arc<Flight>>,
    /// No span is longer.
    longest: usize,
}

impl Index {
    fn starting_in(&self, addresses: std::ops::Range<isize>) -> impl Iterator<Item = (&Arc<Flight>, &Region)> {
        let found = self.regions.range((addresses.start, 0, 0)..(addresses.end, 0, 0));
        found.map(|(&(_, _, place), flight)| (flight, &flight.regions[place]))
    }

    fn overlap_with(&self, new: &Region) -> Option<(&Arc<Flight>, &Region, isize)> {
        self.starting_in(new.span.start.saturating_sub_unsigned(self.longest)..new.span.end)
            .find_map(|(flight, held)| Some((flight, held, held.shared_byte(new)?)))
    }
}

#[derive(Default)]
pub struct Flights {
    /// By [`Use`].
    held: [Index; 2],
    /// By the id of each flight that is under way: its digest at the start.
    digests: HashMap<usize, u64>,
    by_request: HashMap<u64, Arc<Flight>>,
}

impl Flights {
    pub fn take_off(&mut self, flight: &Arc<Flight>) {
        let mut has_overlap = false;
        for (place, region) in flight.regions.iter().enumerate() {
            // Any number of operations may read the same memory.
            let rivals = &self.held[usize::from(region.usage == Use::Read)..];
            let overlap = rivals.iter().filter(|_| !has_overlap).find_map(|index| index.overlap_with(region));
            if let Some((other, held, address)) = overlap {
                let (name, verb) =
                    (region.name, if held.usage == Use::Read { "sending from" } else { "receiving into" });
                let (text, other) = if Arc::ptr_eq(flight, other) {
                    (format!("{name} overlaps {} at {address:#x}, in the same call", held.name), None)
                } else {
                    (
                        format!("{name} has the byte at {address:#x}, which another call is still {verb}"),
                        Some(&other.trail),
                    )
                };
                findings::add(Mistake::Overlap, &flight.trail, text, other);
                has_overlap = true;
            }
            let index = &mut self.held[region.usage as usize];
            index.longest = region.span.len().max(if index.regions.is_empty() { 0 } else { index.longest });
            index.regions.insert((region.span.start, flight.id(), place), flight.clone());
        }
        self.digests.insert(flight.id(), flight.digest());
    }

    /// Does nothing unless it is under way.
    pub fn land(&mut self, flight: &Flight, compares_data: bool) {
        let Some(digest) = self.digests.remove(&flight.id()) else { return };
        for (place, region) in flight.regions.iter().enumerate() {
            self.held[region.usage as usize].regions.remove(&(region.span.start, flight.id(), place));
        }
        if compares_data && digest != flight.digest() {
            let text = "the data to send changed before the request was complete".into();
            findings::add(Mistake::Changed, &flight.trail, text, Some(&Trail::here()));
        }
    }

    pub fn assign(&mut self, request: Handle, flight: Arc<Flight>) {
        self.by_request.insert(request.0, flight);
    }

    pub fn of_requests(&self, requests: impl Iterator<Item = Handle>) -> Vec<(Handle, Arc<Flight>)> {
        requests.filter_map(|request| Some((request, self.by_request.get(&request.0)?.clone()))).collect()
    }

    /// Another thread may already have been given the same handle.
    pub fn forget(&mut self, request: Handle, flight: &Arc<Flight>) {
        if self.by_request.get(&request.0).is_some_and(|known| Arc::ptr_eq(known, flight)) {
            self.by_request.remove(&request.0);
        }
    }

    /// Forgets everything, and gives the nonblocking operations that nobody has waited for.
    pub fn take_unfinished(&mut self) -> Vec<Arc<Flight>> {
        let Self { by_request, digests, .. } = std::mem::take(self);
        let is_unfinished = |(request, flight): &(u64, Arc<Flight>)| {
            plain_request(Handle(*request)).is_some() && digests.contains_key(&flight.id())
        };
        by_request.into_iter().filter(is_unfinished).map(|(_, flight)| flight).collect()
    }

    /// The receive into `room` and what it expects, if that is not what was `sent`.
    pub fn receiver_at_odds(&self, room: &Buffer, sent: &Signature) -> Option<(&Arc<Flight>, Signature)> {
        let (start, mut found) = (span_of(room).start, None);
        // There are several only if they overlap, and then any of them may be the one.
        for (flight, region) in self.held[Use::Written as usize].starting_in(start..start + 1) {
            let expected = region.signature_of_start(sent.bytes());
            found = Some((flight, Some(expected).filter(|expected| !expected.matches(sent))?));
        }
        found
    }
}
