//! The numbers that this process gives to those of other jobs. A job has a range of them, which goes to a later job once
//! nothing has needed it for a while.

use std::ops::Range;
use std::sync::Arc;

use crate::{Name, Peer};

/// The numbers above this are the engine's.
const LAST_PEER: usize = (1 << 31) - 3;
/// A job's numbers outlast this many meetings after their last use, since one of its processes may still be connecting.
const GRACE: u32 = 32;

/// Keeps some jobs' numbers from being given to others.
#[derive(Clone, Debug, Default)]
pub struct Lease(Option<Arc<Ranges>>);

#[derive(Debug)]
struct Ranges(Vec<Arc<Range<Peer>>>);

impl Lease {
    pub const NONE: Self = Self(None);

    fn of(mut ranges: Vec<Arc<Range<Peer>>>) -> Self {
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup();
        Self((!ranges.is_empty()).then(|| Arc::new(Ranges(ranges))))
    }

    /// As much of `leases` as `is_needed`.
    pub fn part_of(leases: &[&Self], is_needed: impl Fn(&Range<Peer>) -> bool) -> Self {
        let ranges = leases.iter().flat_map(|lease| &lease.0).flat_map(|ranges| &ranges.0);
        Self::of(ranges.filter(|range| is_needed(range)).cloned().collect())
    }
}

struct Numbered {
    job: u64,
    range: Arc<Range<Peer>>,
    idle_meetings: u32,
}

pub struct Numbering {
    /// In the order of their numbers. The first is this process's own.
    jobs: Vec<Numbered>,
    /// No number has ever been as high.
    pub end: usize,
}

impl Numbering {
    pub fn new(job: u64, size: usize) -> Self {
        Self { jobs: vec![Numbered { job, range: Arc::new(0..size as Peer), idle_meetings: 0 }], end: size }
    }

    fn job_of(&self, peer: Peer) -> &Numbered {
        &self.jobs[self.jobs.partition_point(|known| known.range.start <= peer) - 1]
    }

    pub fn name_of(&self, peer: Peer) -> Name {
        let Numbered { job, range, .. } = self.job_of(peer);
        Name { job: *job, rank: peer - range.start }
    }

    pub fn peer_named(&self, Name { job, rank }: Name) -> Option<Peer> {
        Range::clone(&self.jobs.iter().find(|known| known.job == job)?.range).nth(rank as usize)
    }

    pub fn lease(&self, peers: impl Iterator<Item = Peer>) -> Lease {
        let mut ranges: Vec<Arc<Range<Peer>>> = Vec::new();
        for peer in peers.filter(|peer| !self.jobs[0].range.contains(peer)) {
            if ranges.last().is_none_or(|last| !last.contains(&peer)) {
                ranges.push(self.job_of(peer).range.clone());
            }
        }
        Lease::of(ranges)
    }

    /// Gives a job the first gap that it fits, unless it has its numbers or there is none.
    pub fn admit(&mut self, job: u64, size: usize) -> Option<()> {
        if self.jobs.iter().all(|known| known.job != job) {
            let fits = |&index: &usize| {
                let limit = self.jobs.get(index + 1).map_or(LAST_PEER, |next| next.range.start as usize);
                self.jobs[index].range.end as usize + size <= limit
            };
            let before = (0..self.jobs.len()).find(fits).filter(|_| size > 0)?;
            let first = self.jobs[before].range.end;
            self.jobs
                .insert(before + 1, Numbered { job, range: Arc::new(first..first + size as Peer), idle_meetings: 0 });
            self.end = self.end.max(first as usize + size);
        }
        Some(())
    }

    /// Counts a meeting, and takes back the ranges that have long had no lease, unless one `is_busy` in some other way.
    pub fn reclaim(&mut self, is_busy: impl Fn(&Range<Peer>) -> bool) -> Vec<Range<Peer>> {
        let is_spent = |known: &mut Numbered| {
            known.idle_meetings = if Arc::strong_count(&known.range) > 1 { 0 } else { known.idle_meetings + 1 };
            known.idle_meetings > GRACE && !is_busy(&known.range)
        };
        self.jobs.extract_if(1.., is_spent).map(|known| Range::clone(&known.range)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_stay_few_and_leased_ones_keep_their_names() {
        let (mut random, mut numbering, mut kept) = (fastrand::Rng::with_seed(1), Numbering::new(0, 3), Vec::new());
        for job in 1..5000 {
            numbering.reclaim(|_| false);
            let size = random.u32(1..10);
            numbering.admit(job, size as usize).unwrap();
            let name = Name { job, rank: random.u32(..size) };
            let peer = numbering.peer_named(name).unwrap();
            assert_eq!(numbering.peer_named(Name { job, rank: size }), None);
            kept.push((name, peer, numbering.lease([0, peer].into_iter())));
            if kept.len() > 10 {
                kept.swap_remove(random.usize(..kept.len()));
            }
            for &(name, peer, _) in &kept {
                assert_eq!((numbering.name_of(peer), numbering.peer_named(name)), (name, Some(peer)));
            }
        }
        assert!(numbering.end < 500, "{}", numbering.end);
    }
}
