//! Many rows of figures from each MPI, reported with Tutti's worst first.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};

use super::contender::OURS;
use super::{NOISE, geometric_mean, median};
use crate::work_directory;

const WORST_SHOWN: usize = 30;

/// What was timed, and its bytes or ranks.
pub type Row = (String, u64);

/// The costs of each row, by the name of the MPI.
#[derive(Default)]
pub struct Comparison(BTreeMap<Row, BTreeMap<&'static str, Vec<f64>>>);

/// For each row, the fastest peer's cost over ours. It is 0 where only peers finished.
pub struct Ratios(Vec<(f64, Row)>);

impl Comparison {
    pub fn add(&mut self, row: Row, name: &'static str, cost: f64) {
        self.0.entry(row).or_default().entry(name).or_default().push(cost);
    }

    /// Prints the worst rows, and keeps all in a file named after the `subject`.
    pub fn report(self, subject: &str) -> Result<Ratios> {
        let judge = |(row, mut costs): (Row, BTreeMap<_, _>)| {
            let ours = median(costs.remove(OURS).unwrap_or_default());
            let peers = costs.into_iter().map(|(name, costs)| (median(costs), name));
            let (best, peer) = peers.min_by(|a, b| a.0.total_cmp(&b.0))?;
            let line = format!("{:7.2}  {:52}{:>9}{ours:12.3}{best:12.3}  {peer}\n", best / ours, row.0, row.1);
            Some(((best / ours, row), line))
        };
        let mut rows: Vec<_> = self.0.into_iter().filter_map(judge).collect();
        ensure!(!rows.is_empty(), "nothing has such a name, or no peer ran it");
        rows.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
        let (ratios, lines): (_, Vec<_>) = rows.into_iter().unzip();
        let file = work_directory("bench")?.join(format!("{subject}.txt"));
        fs::write(&file, lines.concat())?;
        println!("\n{:>7}  {subject:61}{OURS:>12}{:>12}", "ratio", "best peer");
        println!("{}All rows are in {}", lines[..lines.len().min(WORST_SHOWN)].concat(), file.display());
        Ok(Ratios(ratios))
    }
}

impl Ratios {
    /// Prints a summary of the rows that are `chosen`, and says whether they reach the goal with none slower.
    pub fn hold(&self, title: &str, goal: f64, chosen: impl Fn(&Row) -> bool) -> bool {
        let ratios: Vec<_> = self.0.iter().filter(|(_, row)| chosen(row)).map(|&(ratio, _)| ratio).collect();
        let Some(worst) = ratios.first() else { return true };
        let (mean, slower) = (geometric_mean(&ratios), ratios.iter().filter(|&&ratio| ratio < NOISE).count());
        println!(
            "{title:32}{mean:6.2}x of {goal}x; {slower} of {} rows below {NOISE}, the worst {worst:.2}x",
            ratios.len()
        );
        mean >= goal && slower == 0
    }
}
