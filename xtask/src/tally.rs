//! The results of a suite of outside tests.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;

use crate::{source, target, work_directory};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed,
    /// By the suite itself.
    Skipped,
    /// By `tests/exclusions.txt`.
    Excluded,
}

/// Counts a suite's results by area.
pub struct Tally {
    pub suite: &'static str,
    /// Only the areas that start with this are run.
    filter: String,
    counts: BTreeMap<String, [usize; 4]>,
    exclusions: String,
}

impl Tally {
    /// Throws away the outputs that the suite's last run kept.
    pub fn new(suite: &'static str, filter: &str) -> Self {
        let _ = fs::remove_dir_all(target("failures").join(suite));
        let exclusions = fs::read_to_string(source("tests/exclusions.txt")).expect("the repository has it");
        Self { suite, filter: filter.into(), counts: BTreeMap::new(), exclusions }
    }

    pub fn wants(&self, area: &str) -> bool {
        area.starts_with(&self.filter)
    }

    /// What `tests/exclusions.txt` says of a test or an area, if anything.
    pub fn exemption(&self, name: &str) -> Option<Verdict> {
        let is_this =
            |suite: &str| suite.strip_suffix('*').map_or(suite == self.suite, |start| self.suite.starts_with(start));
        self.exclusions.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [suite, listed, ..] if is_this(suite) && listed == name => Some(Verdict::Excluded),
            _ => None,
        })
    }

    pub fn add(&mut self, area: &str, result: Verdict, count: usize) {
        self.counts.entry(area.into()).or_default()[result as usize] += count;
    }

    /// Counts one test. The output of one that failed is kept.
    pub fn judge(&mut self, area: &str, name: &str, passed: bool, output: &str) -> Result<()> {
        let result = match passed {
            true => Verdict::Passed,
            false => {
                let file: String = format!("{area}-{name}").chars().take(200).collect();
                let log = work_directory(&format!("failures/{}", self.suite))?.join(file.replace(['/', ' '], "_"));
                fs::write(&log, output)?;
                println!("FAILED {area}: {name}; its output is in {}", log.display());
                Verdict::Failed
            }
        };
        self.add(area, result, 1);
        Ok(())
    }

    pub fn failures(&self) -> usize {
        self.counts.values().map(|counts| counts[Verdict::Failed as usize]).sum()
    }

    /// Prints the table, and says whether the suite passed.
    pub fn conclude(self) -> bool {
        let totals = std::array::from_fn(|column| self.counts.values().map(|counts| counts[column]).sum());
        println!("\n{:34}   passed   failed  skipped excluded", self.suite);
        for (area, counts) in self.counts.into_iter().chain([("total".into(), totals)]) {
            println!("{area:34}{}", counts.map(|count| format!("{count:9}")).concat());
        }
        totals[Verdict::Failed as usize] == 0 && totals[Verdict::Passed as usize] > 0
    }
}
