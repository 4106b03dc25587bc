//! The hosts of a job, and which of them each app may use.

use anyhow::{Context, Result, ensure};
use indexmap::{IndexMap, IndexSet};
use tutti_job::{HostMap, MAX_LOCAL_RANKS, MAX_RANKS};

use super::hosts::{Hosts, Slots, is_this_host};
use super::offspring::Pool;
use super::options::Plan;
use super::placement::{Candidate, Capacity};
use super::rankfile::{Host, Pin};

/// Hosts go by their places in `names`.
#[derive(Default)]
pub struct Choices {
    pub names: IndexSet<String>,
    pub by_app: Vec<Vec<(usize, Slots)>>,
    pub here: Option<usize>,
    /// By host: the ranks of the jobs that have spawned this one.
    pub taken: Vec<usize>,
    /// By rank, if a file gives each its host.
    pinned: Vec<usize>,
}

impl Choices {
    /// An app that names no hosts has those of the app before it, or the allocation's, or this one.
    pub fn new(plan: &Plan, allocation: Option<&Hosts>) -> Result<Self> {
        let (mut choices, this_host) = (Self::default(), Hosts([(tutti_job::host_name(), Slots::default())].into()));
        for (listed, filed) in &plan.hosts {
            let hosts = if !listed.0.is_empty() {
                // A host on the command line has one slot, unless the hostfile or the allocation says otherwise.
                let known = |name| [Some(filed), allocation].into_iter().find_map(|known| known?.0.get(name).copied());
                let slots = |name, own: Slots| {
                    own.count.map(|_| own).or(known(name)).unwrap_or(Slots { count: Some(1), ..own })
                };
                choices
                    .number_all(&Hosts(listed.0.iter().map(|(name, &own)| (name.clone(), slots(name, own))).collect()))
            } else if !filed.0.is_empty() {
                choices.number_all(filed)
            } else {
                let before = choices.by_app.last().cloned();
                before.unwrap_or_else(|| choices.number_all(allocation.unwrap_or(&this_host)))
            };
            choices.by_app.push(hosts);
        }
        if !plan.pins.is_empty() {
            choices.pin(&plan.pins)?;
        } else if plan.placement.spares_this_host {
            for hosts in &mut choices.by_app {
                hosts.retain(|host| Some(host.0) != choices.here);
                ensure!(!hosts.is_empty(), "with --nolocal there is no host left; name others with -H or --hostfile");
            }
        }
        Ok(choices)
    }

    /// This host may have several names, but has one number.
    fn number(&mut self, name: &str) -> usize {
        if let Some(number) = self.names.get_index_of(name) {
            return number;
        }
        let mut insert = || self.names.insert_full(name.into()).0;
        if is_this_host(name) { *self.here.get_or_insert_with(insert) } else { insert() }
    }

    fn number_all(&mut self, hosts: &Hosts) -> Vec<(usize, Slots)> {
        let mut numbered = IndexMap::<_, Slots>::new();
        for (name, &slots) in &hosts.0 {
            numbered.entry(self.number(name)).and_modify(|earlier| earlier.join(slots)).or_insert(slots);
        }
        numbered.into_iter().collect()
    }

    /// The job's hosts become those of the `pins`, with a slot for each.
    fn pin(&mut self, pins: &[Pin]) -> Result<()> {
        let (given, mut counts) = (self.names.len(), IndexMap::<_, usize>::new());
        for (rank, pin) in pins.iter().enumerate() {
            let host = match &pin.host {
                Host::Named(name) => self.number(name),
                &Host::Nth(host) => Some(host).filter(|&host| host < given).with_context(|| {
                    format!("rank {rank} is to be on the host +n{host}, but the last is +n{}", given - 1)
                })?,
            };
            let count = counts.entry(host).or_default();
            *count += 1;
            ensure!(*count <= MAX_LOCAL_RANKS, "{} can run at most {MAX_LOCAL_RANKS} ranks", self.names[host]);
            self.pinned.push(host);
        }
        self.by_app =
            vec![counts.into_iter().map(|(host, count)| (host, Slots { count: Some(count), most: None })).collect()];
        Ok(())
    }

    pub fn pool(&self, hosts: &HostMap) -> Pool {
        let mut taken = self.taken.clone();
        (0..hosts.size()).for_each(|rank| taken[hosts.host_of(rank)] += 1);
        let slots: IndexMap<_, _> = self.by_app.iter().flatten().copied().collect();
        Pool(slots.into_iter().map(|(host, slots)| (self.names[host].clone(), slots, taken[host])).collect())
    }

    /// Gives each app its count of ranks, and each rank its host.
    pub fn map(&self, plan: &mut Plan, capacities: &[Capacity]) -> Result<HostMap> {
        if plan.apps.len() > 1 {
            plan.apps.iter_mut().for_each(|app| _ = app.ranks.get_or_insert(1));
        }
        if let listed @ 1.. = self.pinned.len() {
            let ranks = plan.apps.iter_mut().map(|app| *app.ranks.get_or_insert(listed)).sum();
            ensure!(ranks <= listed, "there are {ranks} ranks, but the file that places them has only {listed}");
            return Ok(self.pinned[..ranks].iter().copied().collect());
        }
        let (mut taken, mut all) = (self.taken.clone(), Vec::new());
        for (app, hosts) in plan.apps.iter_mut().zip(&self.by_app) {
            let candidate = |&(host, slots): &(usize, Slots)| Candidate {
                name: &self.names[host],
                slots,
                capacity: capacities[host],
                taken: taken[host],
            };
            let mapped = plan.placement.map(&hosts.iter().map(candidate).collect::<Vec<_>>(), app.ranks)?;
            app.ranks = Some(mapped.len());
            all.extend(mapped.into_iter().map(|index| hosts[index].0).inspect(|&host| taken[host] += 1));
            ensure!(all.len() <= MAX_RANKS, "a job has at most {MAX_RANKS} ranks");
        }
        Ok(all.into_iter().collect())
    }
}
