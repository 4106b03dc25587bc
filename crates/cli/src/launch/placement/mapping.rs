//! Decides which host each rank goes to.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tutti_job::{MAX_LOCAL_RANKS, MAX_RANKS};

use super::{DefaultSlots, Machine, Numbering, Placement};
use crate::launch::hosts::Slots;

/// The slots that a host's hardware gives it, where the placement depends on that.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Capacity(usize);

/// A host that an app may use.
pub struct Candidate<'a> {
    pub name: &'a str,
    pub slots: Slots,
    pub capacity: Capacity,
    /// The ranks of earlier apps.
    pub taken: usize,
}

impl Placement {
    /// A host's slots, unless they depend on its hardware.
    pub fn fixed_slots(&self, slots: Slots) -> Option<usize> {
        match (self.each, self.default_slots) {
            (Some(each), _) => self.level.is_none().then_some(each),
            (None, Some(DefaultSlots::Count(count))) => slots.count.or(Some(count)),
            (None, _) => slots.count,
        }
    }

    pub fn capacity(&self, machine: &Machine) -> Capacity {
        let count = |level| machine.topology.instances(level).len();
        Capacity(match (self.each.zip(self.level), self.default_slots) {
            (Some((each, level)), _) => each * count(level).max(1),
            (None, Some(DefaultSlots::OneForEach(level))) => count(level).max(1),
            (None, _) => (count(self.unit()).min(machine.usable_cores) / self.cores_each.unwrap_or(1)).max(1),
        })
    }

    fn slots(&self, host: &Candidate<'_>) -> usize {
        self.fixed_slots(host.slots).unwrap_or(host.capacity.0)
    }

    /// For each of an app's ranks, which of `hosts` it goes to. With no count of `ranks`, it fills every slot.
    pub fn map(&self, hosts: &[Candidate<'_>], ranks: Option<usize>) -> Result<Vec<usize>> {
        let free: Vec<_> = hosts.iter().map(|host| self.slots(host).saturating_sub(host.taken)).collect();
        let all_free = free.iter().sum::<usize>();
        let ranks = ranks.unwrap_or(all_free);
        ensure!(ranks <= MAX_RANKS, "that makes {ranks} ranks, but a job has at most {MAX_RANKS}");
        ensure!(ranks > 0, "the hosts have no free slot; give -n, or more slots");
        let places = if self.each.is_some() { "places that the ranks per host make" } else { "free slots" };
        let may_exceed = (self.each.is_none() || self.is_in_rounds) && !self.keeps_to_slots;
        ensure!(may_exceed || ranks <= all_free, "there are {ranks} ranks, but only {all_free} {places}");
        let mapped: Vec<_> = if self.is_in_rounds {
            let round = in_order(hosts.iter().map(|host| self.slots(host)).collect());
            in_order(free).chain(round.cycle()).take(ranks).collect()
        } else {
            let mut counts = tally(deal(free, self.by_host).take(ranks), hosts.len());
            self.oversubscribe(hosts, &mut counts, ranks)?;
            deal(counts, self.numbering.map_or(self.by_host, |numbering| numbering == Numbering::Node)).collect()
        };
        for (Candidate { name, taken, slots, .. }, count) in
            hosts.iter().zip(tally(mapped.iter().copied(), hosts.len()))
        {
            let (count, most) = (taken + count, MAX_LOCAL_RANKS);
            ensure!(count <= most, "{name} would have {count} ranks, but one host can run at most {most}");
            let most = slots.most.unwrap_or(most);
            ensure!(count <= most, "{name} would have {count} ranks, but its max_slots is {most}");
        }
        Ok(mapped)
    }

    /// Raises the `counts` to `ranks` in all: each host takes as many as its slots again, until it has its most.
    fn oversubscribe(&self, hosts: &[Candidate<'_>], counts: &mut [usize], ranks: usize) -> Result<()> {
        let room = |(host, count): (&Candidate<'_>, &usize)| {
            host.slots.most.map_or(usize::MAX, |most| most.saturating_sub(host.taken + count)).min(self.slots(host))
        };
        let mut placed = counts.iter().sum::<usize>();
        while placed < ranks {
            let before = placed;
            for host in in_turn(hosts.iter().zip(&*counts).map(room).collect()).take(ranks - before) {
                (counts[host], placed) = (counts[host] + 1, placed + 1);
            }
            ensure!(placed > before, "there are {ranks} ranks, but the hosts' slots and max_slots allow only {placed}");
        }
        Ok(())
    }
}

/// How often each index below `len` comes up.
fn tally(indices: impl Iterator<Item = usize>, len: usize) -> Vec<usize> {
    let mut counts = vec![0; len];
    indices.for_each(|index| counts[index] += 1);
    counts
}

/// Each index as often as its count says.
fn deal(counts: Vec<usize>, takes_turns: bool) -> Box<dyn Iterator<Item = usize>> {
    if takes_turns { Box::new(in_turn(counts)) } else { Box::new(in_order(counts)) }
}

fn in_order(counts: Vec<usize>) -> impl Iterator<Item = usize> + Clone {
    counts.into_iter().enumerate().flat_map(|(index, count)| std::iter::repeat_n(index, count))
}

fn in_turn(counts: Vec<usize>) -> impl Iterator<Item = usize> {
    let mut waiting: VecDeque<_> = counts.into_iter().enumerate().filter(|entry| entry.1 > 0).collect();
    std::iter::from_fn(move || {
        let (index, count) = waiting.pop_front()?;
        waiting.extend((count > 1).then_some((index, count - 1)));
        Some(index)
    })
}

#[cfg(test)]
mod tests {
    use tutti_job::topology::Topology;

    use super::*;
    use crate::launch::placement::placement;

    /// On a host with 1 slot and at most 2, one with 3 slots, and one with 2 packages of 2 cores of 2 threads.
    fn map(placement: Placement, ranks: Option<usize>) -> String {
        let capacity = placement.capacity(&Machine { usable_cores: 8, topology: Topology::described([2, 1, 1, 2, 2]) });
        let hosts = [(Some(1), Some(2)), (Some(3), None), (None, None)].map(|(count, most)| Candidate {
            name: "h",
            slots: Slots { count, most },
            capacity,
            taken: 0,
        });
        let mapped = placement.map(&hosts, ranks);
        mapped.map_or_else(|error| error.to_string(), |hosts| hosts.iter().map(usize::to_string).collect())
    }

    #[test]
    fn ranks_go_to_hosts_as_asked() {
        let hosts = |map_by, rank_by, ranks| map(placement(map_by, rank_by, "share"), ranks);
        assert_eq!(hosts("slot", "", None), "01112222");
        assert_eq!(hosts("slot:hwtcpus", "", None), "011122222222");
        assert_eq!(hosts("slot", "", Some(3)), "011");
        assert_eq!(hosts("slot", "", Some(18)), "001111111222222222");
        assert_eq!(hosts("slot", "node", Some(6)), "012121");
        assert_eq!(hosts("node", "", Some(5)), "01212");
        assert_eq!(hosts("node", "slot", Some(5)), "01122");
        assert_eq!(hosts("socket:span", "", Some(5)), "01122");
        assert_eq!(hosts("slot:pe=2", "", None), "011122");
        assert_eq!(hosts("ppr:2:node", "", None), "001122");
        assert_eq!(hosts("ppr:1:socket", "", Some(5)), "00112");
        assert_eq!(hosts("ppn 1", "", Some(5)), "01201");
        assert!(hosts("ppn 2", "", Some(9)).contains("would have 4 ranks, but its max_slots is 2"));
        assert!(hosts("ppr:3:node", "", None).contains("its max_slots is 2"));
        assert!(hosts("ppr:1:node", "", Some(4)).contains("only 3 places"));
        assert!(hosts(":nooversubscribe", "", Some(9)).contains("only 8 free slots"));
    }

    #[test]
    fn only_a_host_with_no_count_gets_the_default_slots() {
        for (slots, expected) in [("5", "011122222"), ("sockets", "011122"), ("none", "01112")] {
            let mut placement = Placement::default();
            placement.set_default_slots(slots).unwrap();
            assert_eq!(map(placement, None), expected);
        }
    }
}
