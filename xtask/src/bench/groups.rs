//! The groups of `bench/groups.txt`, each with its goal.

use std::collections::HashMap;
use std::{fs, iter};

use anyhow::{Context, Result, bail, ensure};
use tutti_job::Abi;

use super::cases::{Cases, Interface};
use super::contender::Contender;
use super::{NOISE, geometric_mean, median};
use crate::{Bed, source};

/// The case that times a whole empty job.
pub const START: &str = "start";

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Plain,
    Threads,
    /// Two ranks on two test hosts, over TCP.
    Hosts,
    /// It starts further jobs, for which the peers use the network. It runs on one test host.
    Spawning,
}

#[derive(Clone)]
pub struct Group<'a> {
    pub name: &'a str,
    pub goal: f64,
    pub ranks: usize,
    pub setting: Setting,
    pub cases: Vec<&'a str>,
}

impl<'a> Group<'a> {
    pub fn of(cases: Vec<&'a str>, ranks: usize) -> Self {
        Self { name: "cases", goal: 1.0, ranks, setting: Setting::Plain, cases }
    }

    pub fn all() -> Result<Vec<Self>> {
        let table = fs::read_to_string(source("bench/groups.txt"))?.leak();
        let read = |row: &'a str| {
            let words: Vec<_> = row.split_whitespace().collect();
            let [name, goal, ranks, setting, cases @ ..] = &words[..] else { bail!("in groups.txt: {words:?}") };
            let setting = match *setting {
                "single" => Setting::Plain,
                "multiple" => Setting::Threads,
                "hosts" => Setting::Hosts,
                "spawning" => Setting::Spawning,
                _ => bail!("in groups.txt, {name} has the setting {setting}"),
            };
            Ok(Self { name, goal: goal.parse()?, ranks: ranks.parse()?, setting, cases: cases.into() })
        };
        table.split("\n\n").filter(|row| !row.starts_with('#')).map(read).collect()
    }

    pub fn needs_bed(&self) -> bool {
        matches!(self.setting, Setting::Hosts | Setting::Spawning)
    }

    pub fn bed(&self) -> Result<Option<Bed>> {
        self.needs_bed().then(|| Bed::up(2, false)).transpose()
    }

    /// Prints its table, and returns for each case the best peer's figure over ours. Ours comes last.
    fn run(&self, programs: &[Cases], rounds: usize) -> Result<Vec<f64>> {
        let running: Vec<_> =
            programs.iter().filter(|cases| cases.contender.flags(self.setting, self.ranks).is_some()).collect();
        let (bed, mut samples) = (self.bed()?, HashMap::<_, Vec<f64>>::new());
        for cases in iter::repeat_n(&running, rounds).flatten() {
            for (case, figure) in cases.measure(self, bed.as_ref())? {
                samples.entry((cases.contender.name, case)).or_default().push(figure);
            }
        }
        let names: String = running.iter().map(|cases| format!("{:>12}", cases.contender.name)).collect();
        println!("\n{:28}{names}   ratio", format!("{}, {} ranks", self.name, self.ranks));
        let ratio = |case: &&str| {
            let figures =
                |cases: &&Cases| samples.remove(&(cases.contender.name, case.to_string())).unwrap_or_default();
            let medians: Vec<_> = running.iter().map(figures).map(median).collect();
            let (ours, peers) = medians.split_last().context("nothing ran")?;
            let best = peers.iter().copied().fold(f64::INFINITY, f64::min);
            ensure!(best.is_finite(), "no peer ran {case}");
            let figures: String = medians.iter().map(|figure| format!("{figure:12.3}")).collect();
            println!("{case:28}{figures}{:8.2}", best / ours);
            Ok(best / ours)
        };
        self.cases.iter().map(ratio).collect()
    }
}

pub fn run(groups: &[Group], abi: Abi, rounds: usize) -> Result<()> {
    let contenders = Contender::all(&[abi])?;
    let programs = contenders.iter().map(|contender| Cases::build(contender, Interface::C(abi)));
    let (programs, mut rows) = (programs.collect::<Result<Vec<_>>>()?, Vec::new());
    for group in groups {
        let ratios = group.run(&programs, rounds)?;
        rows.push((group, geometric_mean(&ratios), ratios.into_iter().fold(f64::INFINITY, f64::min)));
    }
    rows.sort_by(|a, b| a.2.total_cmp(&b.2));
    println!();
    for (group, mean, worst) in &rows {
        println!("{:10} {mean:6.2}x of {}x, worst case {worst:.2}x", group.name, group.goal);
    }
    let short = rows.iter().filter(|&&(group, mean, worst)| mean < group.goal || worst < NOISE);
    let short: Vec<_> = short.map(|row| row.0.name).collect();
    ensure!(short.is_empty(), "these groups fall short: {}", short.join(", "));
    Ok(())
}
