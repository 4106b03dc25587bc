//! A host's processors as sysfs describes them, and how ranks share them out.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::thread::{CpuSet, sched_getaffinity};

/// The things that processors share, from the widest to the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, serde::Serialize, serde::Deserialize)]
pub enum Level {
    Package,
    NumaNode,
    L3Cache,
    Core,
    Thread,
}

impl Level {
    pub const ALL: [Self; 5] = [Self::Package, Self::NumaNode, Self::L3Cache, Self::Core, Self::Thread];

    /// The name that hwloc, and so MPI programs, use.
    pub fn name(self) -> &'static str {
        ["Package", "NUMANode", "L3Cache", "Core", "PU"][self as usize]
    }
}

/// How many threads of this process can run at once, after affinity and cgroup quota.
pub fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The cores that `ranks` ranks have between them, where another launcher may have bound each to some of its own.
pub(crate) fn cores_of_guests(ranks: usize) -> usize {
    let (usable, bound) = (usable_cores(), sched_getaffinity(None).map_or(0, |set| set.count() as usize));
    // What cuts the cores down further is a quota, which they share.
    if usable < bound { usable } else { (usable * ranks).min(crate::system::online_processors()) }
}

/// The package, NUMA node and shared cache that a rank stays within. Each is 0 if there is none, or else its number
/// plus one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Locality(pub [u16; 3]);

impl Locality {
    pub const LEVELS: [Level; 3] = [Level::Package, Level::NumaNode, Level::L3Cache];

    /// Never 0.
    pub(crate) fn to_word(self) -> u64 {
        self.0.into_iter().fold(1, |word, number| word << 16 | u64::from(number))
    }

    pub(crate) fn from_word(word: u64) -> Option<Self> {
        (word != 0).then(|| Self([32, 16, 0].map(|shift| (word >> shift) as u16)))
    }
}

/// A hardware thread: for each [`Level`], a number that it has in common with those it shares that level with.
type Processor = [usize; Level::ALL.len()];

/// The processors that this process may run on, ordered so that those which share anything are adjacent.
#[derive(Clone, Debug)]
pub struct Topology(Vec<Processor>);

impl Topology {
    pub fn of_this_process() -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        Self::read(Path::new("/sys/devices/system/cpu"), (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)))
    }

    /// A machine with that many packages, NUMA nodes in each, caches in each of those, cores in each and threads in each.
    pub fn described(counts: [usize; Level::ALL.len()]) -> Self {
        let processor = |cpu| std::array::from_fn(|level| cpu / counts[level + 1..].iter().product::<usize>());
        Self((0..counts.iter().product()).map(processor).collect())
    }

    /// Where sysfs is silent, as in some containers, processors count as separate cores that share all else.
    fn read(sysfs: &Path, cpus: impl Iterator<Item = usize>) -> Self {
        // A list such as "0-3,8-11" is named by its first member.
        let first = |path: PathBuf| fs::read_to_string(path).ok()?.split(['-', ',', '\n']).next()?.parse().ok();
        let mut processors: Vec<_> = cpus
            .map(|cpu| {
                let directory = sysfs.join(format!("cpu{cpu}"));
                let mut entries = fs::read_dir(&directory).into_iter().flatten().flatten();
                let node = entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok());
                [
                    first(directory.join("topology/core_siblings_list")).unwrap_or(0),
                    node.unwrap_or(0),
                    first(directory.join("cache/index3/shared_cpu_list")).unwrap_or(0),
                    first(directory.join("topology/thread_siblings_list")).unwrap_or(cpu),
                    cpu,
                ]
            })
            .collect();
        processors.sort_unstable();
        Self(processors)
    }

    pub fn count(&self, level: Level) -> usize {
        self.0.iter().map(|processor| processor[level as usize]).collect::<BTreeSet<_>>().len()
    }

    /// The one instance of `level` that holds all these processors, if there is one.
    pub fn confined_to(&self, level: Level) -> Option<usize> {
        self.holder(level, |_| true)
    }

    fn holder(&self, level: Level, has: impl Fn(usize) -> bool) -> Option<usize> {
        let chosen = self.0.iter().filter(|processor| has(processor[Level::Thread as usize]));
        let mut instances = chosen.map(|processor| processor[level as usize]);
        instances.next().filter(|&first| instances.all(|instance| instance == first))
    }

    /// That of a rank which `has` some of these processors.
    pub fn locality(&self, has: impl Fn(usize) -> bool) -> Locality {
        Locality(Locality::LEVELS.map(|level| self.holder(level, &has).map_or(0, |instance| instance as u16 + 1)))
    }

    /// Those of `ranks` ranks that share out the processors.
    pub fn localities(&self, ranks: usize) -> Vec<Locality> {
        self.share_out(ranks).iter().map(|share| self.locality(|processor| share.contains(&processor))).collect()
    }

    /// The processors of each instance of `level`.
    pub fn instances(&self, level: Level) -> Vec<Self> {
        self.0.chunk_by(|a, b| a[..=level as usize] == b[..=level as usize]).map(|part| Self(part.into())).collect()
    }

    pub fn processors(&self) -> Vec<usize> {
        self.0.iter().map(|processor| processor[Level::Thread as usize]).collect()
    }

    /// The processors for each of `ranks` ranks.
    ///
    /// Ranks are dealt to packages in proportion to their cores, and so on down, so a share never straddles a
    /// boundary that it could have stayed within. Shares overlap only when ranks outnumber processors.
    pub fn share_out(&self, ranks: usize) -> Vec<Vec<usize>> {
        let mut shares = Vec::with_capacity(ranks);
        deal(&self.0, 0, ranks, &mut shares);
        shares
    }
}

fn deal(processors: &[Processor], depth: usize, ranks: usize, shares: &mut Vec<Vec<usize>>) {
    let cpus = |of: &[Processor]| of.iter().map(|processor| processor[Level::Thread as usize]).collect::<Vec<_>>();
    if ranks <= 1 || processors.len() <= 1 {
        shares.extend(std::iter::repeat_n(cpus(processors), ranks));
        return;
    }
    let parts: Vec<_> = processors.chunk_by(|a, b| a[depth] == b[depth]).collect();
    if ranks < parts.len() {
        let edge = |rank: usize| rank * parts.len() / ranks;
        shares.extend((0..ranks).map(|rank| cpus(&parts[edge(rank)..edge(rank + 1)].concat())));
        return;
    }
    // Second hardware threads count only once every core has a rank.
    let cores = |of: &[Processor]| of.chunk_by(|a, b| a[Level::Core as usize] == b[Level::Core as usize]).count();
    let weight = |of: &[Processor]| if ranks <= cores(processors) { cores(of) } else { of.len() };
    // Every part gets one rank, and the rest go by what each has room for beyond that.
    let room = |of: &[Processor]| weight(of) - usize::from(ranks <= processors.len());
    let (spare, total) = (ranks - parts.len(), parts.iter().map(|part| room(part)).sum::<usize>().max(1));
    let mut before = 0;
    for part in parts {
        let upto = before + room(part);
        deal(part, depth + 1, 1 + (spare * upto).div_ceil(total) - (spare * before).div_ceil(total), shares);
        before = upto;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages, each a NUMA node of two caches of four cores; a core's second thread is numbered 16 higher.
    fn server(cpus: impl Iterator<Item = usize>) -> Topology {
        let sysfs = tempfile::tempdir().unwrap();
        for cpu in 0..32 {
            let (core, directory) = (cpu % 16, sysfs.path().join(format!("cpu{cpu}")));
            let span = |width: usize| format!("{}-{}\n", core / width * width, core / width * width + width - 1);
            for (file, text) in [
                ("topology/core_siblings_list".into(), span(8)),
                (format!("node{}/cpulist", core / 8), span(8)),
                ("cache/index3/shared_cpu_list".into(), span(4)),
                ("topology/thread_siblings_list".into(), format!("{core},{}\n", core + 16)),
            ] {
                fs::create_dir_all(directory.join(&file).parent().unwrap()).unwrap();
                fs::write(directory.join(file), text).unwrap();
            }
        }
        Topology::read(sysfs.path(), cpus)
    }

    #[test]
    fn shares_follow_packages_caches_and_cores() {
        let topology = server(0..32);
        assert_eq!(topology.share_out(4)[1], [4, 20, 5, 21, 6, 22, 7, 23]);
        assert_eq!(topology.share_out(16)[9], [9, 25]);
        assert_eq!(topology.share_out(32)[1], [16]);
        let sizes: Vec<_> = topology.share_out(3).iter().map(Vec::len).collect();
        assert_eq!(sizes, [8, 8, 16]);
    }

    #[test]
    fn every_processor_is_used_and_none_twice_while_there_are_enough() {
        for cpus in [(0..32).collect(), vec![0, 1, 2, 3, 4, 5, 8], vec![0, 16, 1, 9, 25, 12]] {
            let topology = server(cpus.iter().copied());
            for ranks in 1..=70 {
                let shares = topology.share_out(ranks);
                assert_eq!(shares.len(), ranks);
                let mut used = shares.concat();
                assert_eq!(used.len(), cpus.len().max(ranks), "{ranks} ranks on {cpus:?}");
                used.sort_unstable();
                used.dedup();
                assert_eq!(used.len(), cpus.len());
            }
        }
    }

    #[test]
    fn a_share_knows_what_it_is_confined_to() {
        let topology = server([8, 13].into_iter());
        assert_eq!((topology.confined_to(Level::NumaNode), topology.confined_to(Level::L3Cache)), (Some(1), None));
    }
}
