//! Decides which processors each rank gets on its host.

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_setaffinity};
use tutti_job::topology::{Level, Topology, usable_cores};

use super::{Binding, Cores, Numbering, Placement};

/// What the job may use of this host.
pub struct Machine {
    pub usable_cores: usize,
    pub topology: Topology,
}

impl Machine {
    /// If the placement lists cores, this process keeps to them, and so does all that it starts.
    pub fn survey(placement: &Placement) -> Result<Self> {
        if let Some(cores) = &placement.cores {
            let (processors, mut set) =
                (cores.processors(&Topology::of_this_process(), placement.unit()), CpuSet::new());
            let confine = |processors: Vec<_>| {
                processors.into_iter().for_each(|processor| set.set(processor));
                Ok(sched_setaffinity(None, &set)?)
            };
            processors.and_then(confine).context("can't keep to the list of cores")?;
        }
        Ok(Self { usable_cores: usable_cores(), topology: Topology::of_this_process() })
    }
}

impl Placement {
    /// The processors for each of a host's ranks, given the cores that each is `pinned` to. None stands for all.
    pub fn bind(&self, pinned: &[Option<&Cores>], topology: &Topology) -> Result<Vec<Vec<usize>>> {
        if self.binding == Binding::None {
            return Ok(vec![Vec::new(); pinned.len()]);
        }
        let units: Vec<_> = match self.binding {
            Binding::To(level) if self.cores_each.is_none() => {
                topology.instances(level).iter().map(Topology::processors).collect()
            }
            _ => Vec::new(),
        };
        let bind = |(share, pinned): (Vec<usize>, &Option<&Cores>)| match pinned {
            Some(cores) => cores.processors(topology, self.unit()).context("can't obey the rankfile"),
            None => {
                let unit = units.iter().find(|unit| share.first().is_some_and(|first| unit.contains(first)));
                Ok(unit.cloned().unwrap_or(share))
            }
        };
        self.shares(pinned.len(), topology).into_iter().zip(pinned).map(bind).collect()
    }

    /// Deals the ranks to the instances of the level, whose processors they then share out.
    fn shares(&self, ranks: usize, topology: &Topology) -> Vec<Vec<usize>> {
        let domains = self.level.map_or_else(|| vec![topology.clone()], |level| topology.instances(level));
        let run = self.each.filter(|_| self.level.is_some() && !self.is_in_rounds).unwrap_or(1);
        let mut order: Vec<_> = (0..ranks).map(|rank| rank / run % domains.len().max(1)).collect();
        if self.numbering == Some(Numbering::Fill) {
            order.sort_unstable();
        }
        let shares_of = |(index, domain): (usize, &Topology)| {
            let ranks = order.iter().filter(|&&other| other == index).count();
            let shares = match self.cores_each {
                None => domain.share_out(ranks),
                // A domain that is one core borrows its neighbours.
                Some(each) if self.level >= Some(Level::Core) => self.runs_of(each, topology, index..index + ranks),
                Some(each) => self.runs_of(each, domain, 0..ranks),
            };
            shares.into_iter()
        };
        let mut shares: Vec<_> = domains.iter().enumerate().map(shares_of).collect();
        order.iter().map(|&domain| shares.get_mut(domain).and_then(Iterator::next).unwrap_or_default()).collect()
    }

    /// The `chosen` ones of the runs of `each` cores.
    fn runs_of(&self, each: usize, topology: &Topology, chosen: std::ops::Range<usize>) -> Vec<Vec<usize>> {
        let cores = topology.instances(self.unit());
        let run =
            |run: usize| cores.iter().cycle().skip(run * each).take(each).flat_map(Topology::processors).collect();
        chosen.map(run).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launch::placement::placement;

    #[test]
    fn ranks_get_processors_as_asked() {
        let bound = |map_by, rank_by, bind_to, ranks| {
            let shares =
                placement(map_by, rank_by, bind_to).bind(&vec![None; ranks], &Topology::described([2, 1, 1, 4, 1]));
            let digits = |share: &Vec<usize>| share.iter().map(usize::to_string).collect();
            shares.unwrap().iter().map(digits).collect::<Vec<String>>().join(" ")
        };
        assert_eq!(bound("slot", "", "share", 4), "01 23 45 67");
        assert_eq!(bound("slot", "", "core", 4), "0 2 4 6");
        assert_eq!(bound("slot", "", "socket", 4), "0123 0123 4567 4567");
        assert_eq!(bound("core", "", "share", 3), "0 1 2");
        assert_eq!(bound("socket", "", "share", 4), "01 45 23 67");
        assert_eq!(bound("socket", "fill", "share", 4), "01 23 45 67");
        assert_eq!(bound("ppr:2:socket", "", "core", 3), "0 2 4");
        assert_eq!(bound("slot:pe=3", "", "core", 2), "012 345");
        assert_eq!(bound("core:pe=2", "", "core", 3), "01 23 45");
        assert_eq!(bound("slot", "", "cpu-list:ordered", 3), "0 1 2");
        assert_eq!(bound("slot", "", "none", 2), " ");
    }
}
