//! Lists of cores, by the logical numbers that hwloc would give them.

use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};
use tutti_job::topology::{Level, Topology};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cores(Vec<Run>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    /// The one that the numbers count within.
    package: Option<u16>,
    /// The first core and the last, unless it has all.
    numbers: Option<(u16, u16)>,
}

impl FromStr for Cores {
    type Err = Error;

    /// From such as `0,2-3`, `1:*` or `0:0-1;1:2`. A package holds until the next one, or a semicolon.
    fn from_str(text: &str) -> Result<Self> {
        let mut runs = Vec::new();
        for group in text.split(';') {
            let mut package = None;
            for item in group.split(',') {
                let mut read = || {
                    if let Some((number, _)) = item.split_once(':') {
                        package = Some(number.trim_start_matches('s').parse().ok()?);
                    }
                    let range = item.split_once(':').map_or(item, |halves| halves.1);
                    let (first, last) = range.split_once('-').unwrap_or((range, range));
                    let numbers = first.parse().ok().zip(last.parse().ok()).filter(|(first, last)| first <= last);
                    (numbers.is_some() || range == "*").then_some(Run { package, numbers })
                };
                runs.push(read().with_context(|| format!("{item:?} is not a core such as 2, 2-5 or 1:2-5"))?);
            }
        }
        Ok(Self(runs))
    }
}

impl Cores {
    /// Their processors, where a core is an instance of `unit`.
    pub fn processors(&self, topology: &Topology, unit: Level) -> Result<Vec<usize>> {
        let (packages, mut processors) = (topology.instances(Level::Package), Vec::new());
        for &Run { package, numbers } in &self.0 {
            let missing = |number| format!("there is no package {number} among the {} that are usable", packages.len());
            let find = |number| packages.get(usize::from(number)).with_context(|| missing(number));
            let cores = package.map_or(Ok(topology), find)?.instances(unit);
            let (first, last) = numbers.map_or((0, cores.len() - 1), |(first, last)| (first.into(), last.into()));
            ensure!(last < cores.len(), "there is no core {last} among the {} that are usable", cores.len());
            processors.extend(cores[first..=last].iter().flat_map(Topology::processors));
        }
        Ok(processors)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_count_cores_or_threads_in_the_host_or_a_package() {
        let processors = |text: &str, unit| {
            let found = text.parse::<Cores>().unwrap().processors(&Topology::described([2, 1, 1, 3, 2]), unit);
            found.map_or_else(|error| error.to_string(), |found| format!("{found:?}"))
        };
        assert_eq!(processors("0,4-5", Level::Core), "[0, 1, 8, 9, 10, 11]");
        assert_eq!(processors("0,4-5", Level::Thread), "[0, 4, 5]");
        assert_eq!(processors("1:0,2;1", Level::Core), "[6, 7, 10, 11, 2, 3]");
        assert_eq!(processors("s0:*", Level::Core), "[0, 1, 2, 3, 4, 5]");
        assert_eq!(processors("1:3", Level::Core), "there is no core 3 among the 3 that are usable");
        assert_eq!(processors("2:0", Level::Core), "there is no package 2 among the 2 that are usable");
    }
}
